import { limiter, type Limiter } from '../../base/async.ts';
import type { ObjectRef } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { Emit } from './events.ts';

/** What every part of one apply shares. */
export interface RunContext {
  readonly client: Client;
  readonly emit: Emit;
  /** When a wait that starts now must give up: at the run's timeout if it has one, else after `patience`. */
  readonly deadline: (patience?: number) => number;
}

export const DEFAULT_WAIT_TIMEOUT = 5 * 60_000;

/** Each object that waits for a request holds kilobytes, so only enough are started to keep the requests busy. */
export function objectsAtOnce(concurrency: number): Limiter {
  return limiter(Math.max(concurrency * 4, 1000));
}

/** Emits `waiting` for one object, but only when there is something new to say. */
export function waitingReporter({ emit }: RunContext, object: ObjectRef): (message: string) => void {
  let last: string | undefined;
  return (message) => {
    if (message !== last) emit({ type: 'waiting', object, message });
    last = message;
  };
}

/** Tells afterwards whether any write left, which is what an aborted run needs to know. */
export function noticingWrites(base: Client): { client: Client; wasSent: () => boolean } {
  let wasSent = false;
  const client = base.fencedBy(async () => void (wasSent = true));
  return { client, wasSent: () => wasSent };
}
