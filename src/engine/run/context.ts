import { limiter, type Limiter } from '../../base/async.ts';
import type { Client } from '../../kube/client.ts';
import type { Progress } from '../model/progress.ts';
import type { ResourceManager } from '../resource/manager.ts';
import type { ApplyEvent } from './events.ts';

/** What every part of one run shares. */
export interface RunContext extends Progress {
  readonly client: Client;
  readonly emit: (event: ApplyEvent) => void;
  /** The most requests at once. */
  readonly concurrency: number;
}

/** Each object that waits for a request holds kilobytes, so only enough are started to keep the requests busy. */
export function objectsAtOnce({ concurrency }: RunContext): Limiter {
  return limiter(Math.max(concurrency * 4, 1000));
}

/** Tells afterwards whether any write was sent, which decides what an aborted run can say about an object. */
export function trackingWrites(base: ResourceManager): { manager: ResourceManager; wasSent: () => boolean } {
  let wasSent = false;
  return { manager: base.using(base.client.fencedBy(async () => void (wasSent = true))), wasSent: () => wasSent };
}
