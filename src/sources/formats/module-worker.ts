// The entry of the thread in which modules are evaluated.

import { parentPort, type MessagePort } from 'node:worker_threads';
import { problemsOf } from '../../base/errors.ts';
import type { ModuleContext } from './module-context.ts';
import { evaluateModule } from './module-evaluation.ts';
import { Literals } from './module-places.ts';
import type { ThreadReply, ThreadRequest } from './module-thread.ts';

const port = parentPort as MessagePort;
const waiting = new Map<number, (argument: ModuleContext) => void>();
const literals = new Literals();
let running = 0;

/** While only modules are at work, the port must not keep the thread alive: what they await may never come. */
function holdPort(): void {
  if (running > 0 && waiting.size === 0) port.unref();
  else port.ref();
}

async function evaluate(id: number, file: string, cacheFolder: string | undefined): Promise<void> {
  const argumentOf = (): Promise<ModuleContext> =>
    new Promise((resolve) => {
      waiting.set(id, resolve);
      holdPort();
      port.postMessage({ id, needsArgument: true } satisfies ThreadReply);
    });
  running++;
  const result = await evaluateModule(file, argumentOf, literals, cacheFolder).then(
    (value) => ({ value }),
    (error: unknown) => ({ problems: problemsOf(error) }),
  );
  running--;
  port.ref();
  // The thread may be stopped as soon as it has answered, and what the module printed would be lost.
  for (const stream of [process.stdout, process.stderr])
    if (stream.writableLength > 0) await new Promise((resolve) => stream.write('', resolve));
  port.postMessage({ id, ...result } satisfies ThreadReply);
  holdPort();
}

port.on('message', (request: ThreadRequest) => {
  if ('file' in request) void evaluate(request.id, request.file, request.cacheFolder);
  else {
    waiting.get(request.id)?.(request.argument);
    waiting.delete(request.id);
  }
  holdPort();
});
