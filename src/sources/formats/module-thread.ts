// Modules run in a thread. Node never unloads an ES module, so only a new thread sees an edit; and a module that loops
// for ever or exits must not take the process, or its signals, with it.

import type { Worker } from 'node:worker_threads';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { ModuleContext } from './module-context.ts';
import type { NestedObject } from './nested.ts';

/** The argument follows only if the thread asks for it, since making it takes a request to the cluster. */
export type ThreadRequest = { readonly id: number } & (
  | { readonly file: string; readonly cacheFolder: string | undefined }
  | { readonly argument: ModuleContext }
);
export type ThreadReply = { readonly id: number } & (
  | { readonly needsArgument: true }
  | { readonly value: NestedObject[] }
  | { readonly problems: readonly Problem[] }
);

interface Evaluation {
  readonly file: string;
  readonly argumentOf: () => Promise<ModuleContext>;
  readonly resolve: (value: NestedObject[]) => void;
  readonly reject: (error: unknown) => void;
}

/**
 * The thread's code comes as text, since a program that is bundled has no files of ours. These lines run it as CommonJS
 * even under `--input-type=module`, which a thread inherits.
 */
const START = `const { Module } = process.getBuiltinModule('module');
new Module(process.execPath)._compile(process.getBuiltinModule('worker_threads').workerData, process.execPath);`;

/** The modules of one rendering share a thread, which starts when it is first needed. */
export class ModuleThread {
  readonly #evaluations: Evaluation[] = [];
  #worker: Promise<Worker> | undefined;

  async evaluate(file: string, argumentOf: Evaluation['argumentOf'], cacheFolder?: string): Promise<NestedObject[]> {
    const worker = await (this.#worker ??= this.#start());
    return new Promise((resolve, reject) => {
      const id = this.#evaluations.push({ file, argumentOf, resolve, reject }) - 1;
      worker.postMessage({ id, file, cacheFolder } satisfies ThreadRequest);
    });
  }

  stop(): void {
    this.#worker?.then((worker) => worker.terminate()).catch(() => {});
  }

  async #start(): Promise<Worker> {
    const [{ Worker }, { default: code }] = await Promise.all([
      import('node:worker_threads'),
      import('#module-worker'),
    ]);
    // By default, later releases of Node map 512 MiB for each thread's code, which counts against a renderer's limit.
    const resourceLimits = { codeRangeSizeMb: 64 };
    const worker = new Worker(START, { eval: true, workerData: code, stdout: true, resourceLimits });
    // What a module prints must not end up in the result.
    worker.stdout.pipe(process.stderr, { end: false });
    const fail = (message: string): void => {
      this.#worker = undefined;
      for (const { file, reject } of this.#evaluations.splice(0))
        reject(new TrueupError({ code: 'RenderFailed', file, message }));
    };
    let failure = 'ended without a result: the process ended early, or awaited a promise that never settled';
    worker.on('error', (error) => (failure = messageOf(error))).on('exit', () => fail(failure));
    return worker.on('message', (reply: ThreadReply) => {
      const { id } = reply;
      const { argumentOf, resolve, reject } = this.#evaluations[id] as Evaluation;
      if ('value' in reply) resolve(reply.value);
      else if ('problems' in reply) reject(new TrueupError(reply.problems));
      else
        argumentOf()
          .then((argument) => worker.postMessage({ id, argument } satisfies ThreadRequest))
          .catch(reject);
    });
  }
}

/** Runs a task with the caller's thread, or else with one that lasts as long as the task. */
export async function withModuleThread<Result>(
  given: ModuleThread | undefined,
  task: (modules: ModuleThread) => Promise<Result>,
): Promise<Result> {
  if (given) return task(given);
  const thread = new ModuleThread();
  return task(thread).finally(() => thread.stop());
}
