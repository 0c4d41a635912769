// Starts a service for a program, which gets a handle on it.

import { deferred } from '../base/async.ts';
import { systemClock } from '../base/clock.ts';
import { TrueupError } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import { Log, type LogEntry } from './log.ts';
import { Runtime } from './runtime.ts';
import { runUntilAborted, type Service } from './service.ts';

interface StartOptions {
  /** Its signal is the service's. It is aborted once the service has ended, for whatever reason. */
  readonly stopping: AbortController;
  readonly log: (entry: LogEntry) => void;
  readonly listen?: { readonly host?: string | undefined; readonly port: number } | undefined;
  readonly onStopped?: () => void;
}

interface StartedService extends Service {
  ready(): Promise<void>;
  stop(): Promise<void>;
}

/** Rejects if the service cannot start, or is stopped before it has. */
export async function startService(
  { stopping, log, listen, onStopped }: StartOptions,
  start: (runtime: Runtime) => Promise<Service>,
): Promise<StartedService> {
  const { signal } = stopping;
  const runtime = new Runtime(new Log(log));
  const address = listen && { host: listen.host ?? '127.0.0.1', port: listen.port };
  const started = deferred<Service>();
  const stopped = runUntilAborted(runtime, { signal, listen: address }, async () => {
    started.resolve(await start(runtime));
    return started.promise;
  }).finally(() => {
    stopping.abort();
    onStopped?.();
  });
  const service = await Promise.race([started.promise, stopped]);
  if (!service) throw signal.reason;

  const unready = (): string[] =>
    signal.aborted ? ['stopped'] : [...runtime.readinessFailures(), ...service.unready()];
  return {
    unready,
    ready: async () => {
      let last = unready();
      const isReady = (): boolean => (last = unready()).length === 0;
      await pollUntil({ clock: systemClock, signal }, { interval: { first: 10, longest: 200 } }, isReady).catch(() => {
        throw new TrueupError({ code: 'NotReady', message: `stopped before it was ready: ${last.join('; ')}` });
      });
    },
    stop: () => {
      stopping.abort();
      return stopped;
    },
    stopped,
  };
}
