// What the commands that keep running have in common: a log, a runtime, and a server for probes.

import { setFlagsFromString } from 'node:v8';
import { scrubberFor } from '../objects/redact.ts';
import { Log, Runtime, runUntilAborted, type ListenAddress, type LogLevel, type Service } from '../runtime/index.ts';
import { limitHeapGrowth } from './heap.ts';
import type { Session } from './session.ts';
import { LogView, type Reword } from './views/log.ts';

export interface ServiceFlags {
  output?: string;
  logLevel?: LogLevel;
  listen?: ListenAddress;
  metricsListen?: ListenAddress;
  leaderElect?: boolean;
}

export async function runService(
  session: Session,
  flags: ServiceFlags,
  start: (runtime: Runtime) => Promise<Service>,
  reword?: Reword,
): Promise<0> {
  // A process that runs for months should keep little more than what is live.
  limitHeapGrowth();
  setFlagsFromString('--semi-space-growth-factor=1');
  const isJson = flags.output ? flags.output === 'json' : !session.err.isTerminal;
  const view = new LogView(session.err, isJson, flags.logLevel ?? 'info', reword);
  const runtime = new Runtime(new Log((entry) => view.write(entry)));
  session.onSlowPlugin = (command) => runtime.log.write('warn', 'waiting for the credential plugin', { command });
  // A hook may leave an error unhandled, which ends the process and may quote a Secret that the hook was sent.
  session.scrubCrash = (text) => scrubberFor(runtime.cachedObjects())(text);
  const { listen, metricsListen } = flags;
  await runUntilAborted(runtime, { signal: session.signal, listen, metricsListen }, start).finally(() =>
    view.flushed(),
  );
  return 0;
}
