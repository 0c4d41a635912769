// Named pipes, through which a program reads what must not be on disk, or is not known when the program starts.

import { constants, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { scoped } from '../../base/async.ts';
import { codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import { runProgram } from '../../base/programs.ts';
import type { ProgramContext } from '../context.ts';

const POLL_MILLISECONDS = 3;

/** Puts a named pipe at each path, in place of any file. Node has no call for it. */
export async function makePipes(paths: readonly string[], { env }: ProgramContext): Promise<void> {
  for (const path of paths) rmSync(path, { force: true });
  const options = { env: { PATH: `/usr/bin:/bin:${env.PATH ?? ''}` } };
  const { succeeded, stderr } = await runProgram('mkfifo', ['-m', '600', ...paths], options).catch(
    (error: unknown) => ({
      succeeded: false,
      stderr: messageOf(error),
    }),
  );
  if (!succeeded) throw new TrueupError({ code: 'RenderFailed', message: `cannot make a named pipe: ${stderr}` });
}

/** Waits until the pipe has a reader. It polls, since an `open` that waits cannot be stopped. */
export async function openPipe(path: string, signal: AbortSignal): Promise<Socket> {
  for (;;) {
    try {
      const fd = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
      // A reader that has gone reports its own failure.
      return new Socket({ fd, readable: false, writable: true }).on('error', () => {});
    } catch (error) {
      if (codeOf(error) !== 'ENXIO') throw error;
    }
    await sleep(POLL_MILLISECONDS, undefined, { signal });
  }
}

/** Runs `task`, during which each path gives its content to whoever reads it, as often as it is read. */
export async function withPipedFiles<Context extends ProgramContext, Result>(
  files: ReadonlyMap<string, Buffer | string>,
  context: Context,
  task: (context: Context) => Promise<Result>,
): Promise<Result> {
  if (files.size > 0) await makePipes([...files.keys()], context);
  const serve = async (path: string, content: Buffer | string, signal: AbortSignal): Promise<never> => {
    for (;;) {
      const pipe = await openPipe(path, signal);
      // The next reader gets a new pipe. If this one were opened again, its reader might never see the end.
      await makePipes([path], context).finally(() => pipe.end(content));
    }
  };
  let serving: Promise<never>[] = [];
  return scoped(context.signal, (signal) => {
    const running = task({ ...context, signal });
    serving = [...files].map(([path, content]) => serve(path, content, signal));
    return Promise.race([running, ...serving]);
  }).finally(() => Promise.allSettled(serving));
}
