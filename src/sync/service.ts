import type { Target } from '../app/index.ts';
import type { ObjectRef } from '../base/errors.ts';
import type { SyncStatus } from '../engine/index.ts';
import type { Service } from '../runtime/index.ts';

/** A running sync, in one cluster or in a fleet. */
export interface SyncService extends Service {
  /** One for each cluster that has the app, or is to get it. */
  reports(): ClusterReport[];
  /** Plans a source that is waiting again, since it may be free to go. */
  recheck(): void;
  /** Resolves once the source that was last delivered has been planned, and applied if it may be. */
  untilIdle(): Promise<void>;
}

export interface ClusterReport {
  readonly target: Target;
  readonly namespace: string | undefined;
  /** Undefined until the cluster is connected. */
  readonly sync: SyncReport | undefined;
  /** In a fleet: why the cluster has not been given the newest source. */
  readonly obstacle?: { readonly isFailure: boolean; readonly message: string } | undefined;
}

export interface SyncReport {
  readonly status: SyncStatus;
  /** The sync has yet to compare the cluster with the source, or to store what it has found. */
  readonly isProvisional: boolean;
  /** Whether the newest source has yet to be planned, or is in its first run. Any failure is an earlier source's. */
  readonly hasNewSource: boolean;
  /** Whether the newest source has yet to be applied and recorded. */
  readonly isBusy: boolean;
  /** Whether this sync has had a new revision to write, since it started. */
  readonly hasChangedApp: boolean;
  /** What the run that is under way waits for. */
  readonly activity: string | undefined;
  readonly objects: readonly ObjectState[];
  /** The objects that differ from the source, and that the sync may not write. */
  readonly drifted: readonly ObjectRef[];
}

export interface ObjectState {
  readonly object: ObjectRef;
  readonly state: string;
  readonly message?: string;
}
