// Ties a command to this process: its streams, its signals and its end.

import { fstatSync, writeFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import type { Worker } from 'node:worker_threads';
import { TrueupError } from '../base/errors.ts';
import { limitHeapGrowthOnceLarge } from './heap.ts';
import { main } from './program.ts';
import { Stream } from './terminal/stream.ts';

const THREAD_LIMIT = 2000;

export async function runAsProcess(argv: readonly string[]): Promise<void> {
  const { env, stderr } = process;
  // A controller's hook runs in this process, and its console.log must not end up in the result.
  console.log = console.info = console.debug = (...values: unknown[]) => console.error(...values);
  limitHeapGrowthOnceLarge();
  const interrupt = new AbortController();
  let received: string | undefined;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    // Only the first is caught, so a second Ctrl-C ends the process at once.
    process.once(signal, () => {
      received = signal;
      interrupt.abort(new TrueupError({ code: 'Interrupted', message: 'interrupted' }));
    });
  }
  const threads = new Set<Worker>();
  process.on('worker', (thread) => threads.add(thread.once('exit', () => threads.delete(thread))));
  // Whatever such a module does, an unfinished command must not look like a result.
  const unfinished = (): void => {
    new Stream(stderr, env).line(
      ['red', 'error: '],
      'the process ended early; a module may have called process.exit, or awaited a promise that never settled',
    );
    process.exitCode = 2;
  };
  process.on('exit', unfinished);
  const code = await main(argv, {
    env,
    // Opening standard input takes time, and most commands never read it.
    get stdin() {
      return process.stdin;
    },
    stdout: fstatSync(1).isFile() ? fileStream(1) : process.stdout,
    stderr,
    signal: interrupt.signal,
    crashed: new Promise((_, reject) => process.on('uncaughtException', reject)),
  });
  process.off('exit', unfinished);
  if (received) {
    // An exit waits for every thread, and nothing stops a module that is inside `execSync`. The signal itself does.
    setTimeout(() => process.kill(process.pid, received), THREAD_LIMIT);
    await Promise.all([...threads].map((thread) => thread.terminate()));
  }
  // Left to end by itself, Node would first clean up its heap, and wait for any timer that a module has left.
  process.exit(code);
}

/** Node's own stream for a file takes a write that a full disk or a quota has cut short for a whole one. */
function fileStream(descriptor: number): Writable {
  return new Writable({
    write(chunk: Buffer, _encoding, done) {
      try {
        writeFileSync(descriptor, chunk);
      } catch (error) {
        return done(error as Error);
      }
      return done();
    },
  });
}
