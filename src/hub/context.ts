import { problemsOf, type Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import { ConflictError } from '../engine/index.ts';
import type { ExecAllowlist } from '../kube/auth/kubeconfig-secret.ts';
import type { Client } from '../kube/client.ts';
import type { EventRecorder, Runtime, WorkQueue } from '../runtime/index.ts';
import type { HubCache } from './cache.ts';
import type { HubIdentity } from './identity.ts';

export interface HubSettings extends ExecAllowlist {
  /** Where the hub's identity and Lease are. */
  readonly namespace: string;
  readonly probeInterval: number;
  /** The controllers whose overrides run first, in this order. */
  readonly controllerOrder: readonly string[];
  /** For the members' proxies and credential plugins. */
  readonly env: Environment;
  /** Puts a problem in the front end's words, before it goes into a Cluster's status. */
  readonly reword: (problem: Problem) => Problem;
}

/** What the controllers of one hub share. */
export interface HubContext {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly cache: HubCache;
  readonly events: EventRecorder;
  readonly identity: HubIdentity;
  readonly settings: HubSettings;
}

export const QUEUE_BACKOFF = { firstBackoff: 250, longestBackoff: 30_000 };
/** Long enough for the watch to bring the change that a write conflicted with. */
const CONFLICT_RETRY_DELAY = 20;

/** A queue for work on the hub's own objects. A conflict is no failure: the key is queued again shortly. */
export function newHubQueue(
  { runtime, client, signal }: HubContext,
  name: string,
  workers: number,
  handle: (key: string) => Promise<void>,
): WorkQueue {
  const queue: WorkQueue = runtime.queue(`hub-${name}`, {
    ...QUEUE_BACKOFF,
    workers,
    clock: client.clock,
    signal,
    handle: (key) =>
      handle(key).catch((error: unknown) =>
        error instanceof ConflictError ? queue.addAfter(key, CONFLICT_RETRY_DELAY) : Promise.reject(error),
      ),
    onError: (object, error) =>
      runtime.log.write('error', 'failed, and will be repeated', { object, problems: problemsOf(error) }),
  });
  return queue;
}
