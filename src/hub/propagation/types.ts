import type { KubeObject } from '../../objects/types.ts';
import type { CopyStatus, FederatedObject } from '../api/types.ts';

/** One state of a FederatedObject, ready to be carried out. */
export interface FederatedResource {
  readonly federated: FederatedObject;
  /** With a Secret's data. Undefined if that is not to be had. */
  readonly template: KubeObject | undefined;
  readonly targets: readonly string[];
  readonly adopts: boolean;
  /** Copies are left in place instead of being deleted. */
  readonly orphans: boolean;
}

/** What one cluster has to do about it. */
export interface CopyRequest extends FederatedResource {
  readonly entry: CopyStatus;
  /** As the hub's API server has it. Only what is in here survives a crash. */
  readonly stored: CopyStatus | undefined;
}

/** Where a cluster's courier gets its tasks, and reports on them. */
export interface Dispatcher {
  requestFor(key: string, cluster: string): CopyRequest | undefined;
  /** With no entry, the cluster has no copy and is to have none. */
  report(key: string, request: CopyRequest, entry: CopyStatus | undefined): void;
  /** The keys of the FederatedObjects that have to do with a cluster. */
  keysFor(cluster: string, isWanted?: (federated: FederatedObject) => boolean): string[];
  exists(key: string): boolean;
}
