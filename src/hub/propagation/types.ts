import type { KubeObject } from '../../objects/types.ts';
import type { ConflictBackoff } from '../../runtime/conflict-backoff.ts';
import type { Log } from '../../runtime/log.ts';
import type { CopyStatus, FederatedObject } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { HubContext } from '../context.ts';

/** One version of a FederatedObject, with all that is needed to propagate it. */
export interface FederatedResource {
  readonly federated: FederatedObject;
  /** A Secret's template has its data filled in, and is undefined if the source that holds the data is missing. */
  readonly template: KubeObject | undefined;
  readonly targets: readonly string[];
  readonly adopts: boolean;
  /** Copies are left in place instead of being deleted. */
  readonly orphans: boolean;
}

/** A FederatedObject, as it concerns one cluster. */
export interface CopyRequest extends FederatedResource {
  /** The cluster's status as last reported, which may not be stored yet. */
  readonly entry: CopyStatus;
  /** The cluster's status in the hub's API server. Only this survives a crash. */
  readonly stored: CopyStatus | undefined;
}

/** Where a `CopyWorker` gets its requests, and reports their results. Keys are those of FederatedObjects. */
export interface Dispatcher {
  requestFor(key: string, cluster: string): CopyRequest | undefined;
  /** No entry means that the cluster has no copy, and should have none. */
  report(key: string, request: CopyRequest, entry: CopyStatus | undefined): void;
  /** The FederatedObjects that are placed in a cluster, or have a status for it. */
  keysFor(cluster: string, isWanted?: (federated: FederatedObject) => boolean): string[];
}

/** What one reconcile of one copy works with. */
export interface CopyContext {
  readonly hub: HubContext;
  readonly dispatcher: Dispatcher;
  readonly log: Log;
  readonly conflictBackoff: ConflictBackoff;
  /** The FederatedObject's key. */
  readonly key: string;
  readonly request: CopyRequest;
  /** Undefined while the cluster is not ready. */
  readonly clusterClient: ClusterClient | undefined;
  readonly requeueAfter: (delay: number) => void;
}
