import type { App, ExecuteOptions, Policy, SyncOwner, WaitingSource } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Runtime } from '../runtime/index.ts';
import type { MaxPrune } from './plan-filters.ts';

/** Milliseconds between two polls of a source. */
export const DEFAULT_INTERVAL = 30_000;

/** How a sync applies its source. */
export interface SyncOptions extends Pick<ExecuteOptions, 'wait' | 'timeout' | 'history'> {
  readonly policy: Policy;
  readonly concurrency?: number | undefined;
  /** Report drift, and write nothing at all. */
  readonly reportOnly?: boolean | undefined;
  readonly maxPrune?: MaxPrune | undefined;
  /** Implies `wait`. */
  readonly rollbackOnFailure?: boolean | undefined;
  readonly leaderElect?: boolean | undefined;
  /** A change of the source is applied only once its plan has been approved. */
  readonly requiresApproval?: boolean | undefined;
  readonly supervisor?: Supervisor | undefined;
}

/**
 * A process that runs many syncs, as each of them sees it. A supervised sync differs from one that runs alone:
 *
 * - It renews no Lease, since the supervisor's Lease shows that it is alive.
 * - It takes up its stored status after a restart, and records no Event for a successful run.
 * - While it is paused, a new source waits, and is accepted only after the pause.
 * - It shares its queues' metrics with the other syncs, and lists a new app from the API server's cache.
 */
export interface Supervisor {
  readonly owner: SyncOwner;
  /** Why a change of the source may not be applied just now. The supervisor calls `recheck` when that may have ended. */
  whyWait(): Pick<WaitingSource, 'reason' | 'message'> | undefined;
  /** Whether it still runs a sync for this other owner. */
  isRunning(other: SyncOwner): boolean;
  /** Asked when the sync stops: whether it will be started again, by this process or another. */
  willResume(): boolean;
  /** What `reports` says may have changed. */
  onChange(): void;
}

/** The options, completed from the source. */
export interface SyncConfig extends SyncOptions {
  /** The paths or the repository, as the log and the status show them. */
  readonly sourceName: string;
  /** The only components that the sync may write, from the source or from a stored revision. */
  readonly components: readonly string[] | undefined;
}

/** One app in one cluster. Its sync runs until the client's signal is aborted. */
export interface SyncTarget {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly app: App;
  /** The cluster's name in a fleet, for logs and metrics. */
  readonly cluster?: string;
  readonly config: SyncConfig;
}
