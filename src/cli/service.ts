// What the commands that keep running have in common: a log, a runtime, and a server for probes.

import { setFlagsFromString } from 'node:v8';
import { childController, inBackground } from '../base/async.ts';
import { scrubberFor } from '../objects/redact.ts';
import { Log, Runtime, serve, type ListenAddress, type LogLevel, type Service } from '../runtime/index.ts';
import type { Session } from './session.ts';
import { LogView, type Reword } from './views/log.ts';

export interface ServiceFlags {
  output?: string;
  logLevel?: LogLevel;
  listen?: ListenAddress;
  metricsListen?: ListenAddress;
  leaderElect?: boolean;
}

/** A service ends by being told to stop, so an abort is not an error. */
export async function runService(
  session: Session,
  flags: ServiceFlags,
  start: (runtime: Runtime) => Promise<Service>,
  reword?: Reword,
): Promise<0> {
  // V8 lets a heap grow to four times what is live. A process that runs for months should not keep that.
  setFlagsFromString('--heap-growing-percent=25');
  setFlagsFromString('--semi-space-growth-factor=1');
  const isJson = flags.output ? flags.output === 'json' : !session.err.isTerminal;
  const view = new LogView(session.err, isJson, flags.logLevel ?? 'info', reword);
  const runtime = new Runtime(new Log((entry) => view.write(entry)));
  session.onSlowPlugin = (command) => runtime.log.write('warn', 'waiting for the credential plugin', { command });
  // A hook may leave an error unhandled, which ends the process and may quote a Secret that the hook was sent.
  session.scrubCrash = (text) => scrubberFor(runtime.cachedObjects())(text);
  const running = childController(session.signal);
  let service: Service | undefined;
  try {
    const addresses = { address: flags.listen, metricsAddress: flags.metricsListen };
    await serve(runtime, addresses, () => service?.unready() ?? ['starting'], session.signal);
    service = await start(runtime);
    void inBackground(runtime.logOutages(running.signal));
    await service.stopped;
  } catch (error) {
    if (!session.signal.aborted) throw error;
  } finally {
    running.abort();
    if (session.signal.aborted) runtime.log.write('info', 'stopped');
    await view.flushed();
  }
  return 0;
}
