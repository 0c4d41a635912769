import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { withTimeout } from '../../base/async.ts';
import { describeDuration, systemClock } from '../../base/clock.ts';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { formatPath } from '../../objects/data/path.ts';
import { NotJson, toPlain } from '../../objects/data/plain.ts';
import type { SourceContext } from '../context.ts';
import { codeInputs } from './code-inputs.ts';
import type { ModuleContext } from './module-context.ts';
import { nestedObjects } from './nested.ts';

export interface Evaluation {
  readonly file: string;
  readonly argument: ModuleContext;
}

export type EvaluationResult = { readonly value: unknown } | { readonly problems: readonly Problem[] };

const THREAD_TIMEOUT = 120_000;

/** Runs a TypeScript or JavaScript file, with all the rights of this process. */
export async function loadModule(file: string, context: SourceContext): Promise<object[]> {
  const { access, signal, params, environment, namespace } = context;
  const argument = async (): Promise<ModuleContext> => {
    const { version, apiVersions = [] } = (await context.capabilities()) ?? {};
    return { params: structuredClone(params), env: environment, cluster: { namespace, version, apiVersions } };
  };
  access?.run(file, 'it is code');
  const inputs = codeInputs(file, [], access);
  inputs.addParams(params);
  return inputs.render(async () => {
    const value = await ((access ?? context.isolatesModules)
      ? evaluateInThread({ file, argument: await argument() }, signal)
      : evaluateModule(file, argument));
    return nestedObjects(value, file, context);
  });
}

/** For long-running processes: Node never unloads an ES module, and a module may loop forever or exit. */
async function evaluateInThread(evaluation: Evaluation, signal: AbortSignal | undefined): Promise<unknown> {
  const { Worker } = await import('node:worker_threads');
  // The command and the library are bundled into different folders, and share the thread's entry.
  const manifest = createRequire(import.meta.filename).resolve('trueup/package.json');
  const entry = join(dirname(manifest), 'dist', 'cli', 'module-worker.cjs');
  const worker = new Worker(entry, { workerData: evaluation, stdout: true });
  worker.stdout.pipe(process.stderr, { end: false });
  const failure = (message: string): EvaluationResult => ({
    problems: [{ code: 'RenderFailed', file: evaluation.file, message }],
  });
  const answer = new Promise<EvaluationResult>((settle) => {
    worker.on('message', settle).on('error', (error) => settle(failure(messageOf(error))));
    worker.on('exit', () => settle(failure('ended without a result')));
  });
  const outcome =
    (await withTimeout(systemClock, THREAD_TIMEOUT, signal, () => answer).finally(() => void worker.terminate())) ??
    failure(`did not finish in ${describeDuration(THREAD_TIMEOUT)}`);
  if ('problems' in outcome) throw new TrueupError(outcome.problems);
  return outcome.value;
}

/** Imports a file afresh, past any module cache. `alias` maps package names to paths. */
export async function importModule(file: string, alias?: Record<string, string>): Promise<{ default?: unknown }> {
  const path = resolve(file);
  const { createJiti } = await import('jiti');
  // The caches are off, so that no copy of a file with a secret in it is left in a temporary folder.
  const jiti = createJiti(path, { fsCache: false, moduleCache: false, interopDefault: false, ...(alias && { alias }) });
  try {
    // jiti leaves plain JavaScript to Node, which caches it for good and ignores the aliases.
    const loading = alias
      ? jiti.evalModule(await readFile(path, 'utf8'), { filename: path, async: true, forceTranspile: true })
      : jiti.import(path);
    return (await loading) as object;
  } catch (error) {
    throw failureIn(file, error);
  }
}

function failureIn(file: string, error: unknown): TrueupError {
  const trace = error instanceof Error ? `${error.message}${error.stack}` : '';
  const line = parseInt(trace.split(`${resolve(file)}:`)[1] ?? '', 10);
  const [summary = ''] = messageOf(error).split('\nRequire stack', 1);
  const message = error instanceof NotJson ? `${formatPath(error.path)} ${error.message}` : summary;
  return new TrueupError({ code: 'RenderFailed', file, ...(line > 0 && { line }), message: message.trim() });
}

export async function evaluateModule(file: string, argumentOf: () => Promise<ModuleContext>): Promise<unknown> {
  const exported = await importModule(file);
  const isWholeValue = /\.c[jt]s$/.test(file) || (!('default' in Object(exported)) && isCommonJs(exported));
  const entry = isWholeValue ? (exported.default ?? exported) : exported.default;
  if (entry === undefined)
    throw new TrueupError({
      code: 'RenderFailed',
      file,
      message: 'has no default export',
      hint: 'export objects, a cdk8s App or Chart, or a function that returns those',
    });
  const argument = typeof entry === 'function' ? await argumentOf() : undefined;
  try {
    const result: unknown = await (argument ? (entry as (context: ModuleContext) => unknown)(argument) : entry);
    // A function that forgot to return would otherwise have its component pruned.
    if (result === undefined) throw new Error('its default export returned nothing; return [] for no objects');
    return toPlain(result, false);
  } catch (error) {
    throw failureIn(file, error);
  }
}

/** `module.exports = …` gives the value itself, not a namespace of exports. */
function isCommonJs(exported: unknown): boolean {
  return typeof exported === 'function' || Array.isArray(exported) || 'kind' in Object(exported);
}
