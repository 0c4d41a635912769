import type { App, ApplyOptions, Policy } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Runtime } from '../runtime/index.ts';
import type { MaxPrune } from './plan-filters.ts';

/** How a sync applies its source. */
export interface SyncOptions extends Pick<ApplyOptions, 'wait' | 'timeout' | 'history'> {
  readonly policy: Policy;
  readonly concurrency?: number | undefined;
  /** Report drift, and write nothing at all. */
  readonly reportOnly?: boolean | undefined;
  readonly maxPrune?: MaxPrune | undefined;
  /** Implies `wait`. */
  readonly rollbackOnFailure?: boolean | undefined;
  readonly leaderElect?: boolean | undefined;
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
