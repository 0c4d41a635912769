import type { ObjectRef, Problem } from '../../base/errors.ts';
import type { Change, Counts } from '../model/changes.ts';
import type { PlannedHook } from '../model/hook.ts';

/** The status that `trueup sync` last published, and what has been found out about it since. */
export interface SyncStatus {
  readonly state: 'running' | 'paused' | 'stopped';
  /** The paths, or the repository. */
  readonly source: string;
  /** The commit that is enforced. If the sync is paused or stopped, the one that is in the cluster. */
  readonly commit?: string | undefined;
  /** Why the source's latest version is not enforced. */
  readonly refused?: { readonly commit?: string | undefined; readonly problems: readonly Problem[] } | undefined;
  /** Why the source's latest version, which is sound, is not applied yet. */
  readonly waiting?: WaitingSource | undefined;
  readonly heldPrune?: HeldPrune | undefined;
  /** The problems of the first few objects that fail, or that another controller keeps changing. */
  readonly problems: readonly Problem[];
  readonly protectable?: readonly string[] | undefined;
  /** While paused: the objects that resuming would write or prune. */
  readonly pending?: PendingWrites | undefined;
  /** @internal While paused: the plan of a source that has changed meanwhile. */
  readonly pausedPlan?: PendingPlan | undefined;
  /** The App for which `trueup server` runs the sync. */
  readonly owner?: SyncOwner | undefined;
  /** @internal Of the objects that are enforced, as their revision has it. Undefined if they are only some components. */
  readonly digest?: string | undefined;
  /** @internal Whether the sync renews its Lease for as long as it runs. */
  readonly renewsLease?: boolean | undefined;

  // The rest is never stored.

  /** It has stopped without saying so: it was killed, or cannot reach the cluster. */
  readonly dead?: { readonly lastRenewed?: string | undefined } | undefined;
  /** Why it is not known whether the process still runs. */
  readonly unconfirmed?: string | undefined;
  /** The source was rolled back, or one of the two has changed while the sync was paused or stopped. */
  readonly differsFromSource?: true | undefined;
  /** The commit that the sync last read, if the cluster has another revision. */
  readonly sourceCommit?: string | undefined;
}

/** An App of `trueup server`. */
export interface SyncOwner {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  /** The Lease of the replica that runs it. Undefined if the server is in another cluster. */
  readonly lease?: { readonly namespace: string; readonly name: string } | undefined;
  /** @internal Whether a source of this App has ever been accepted. Until then it only enforces what it found. */
  readonly hasAccepted?: boolean | undefined;
}

/** A version of the source that is held back, while the one before it is enforced. */
export interface WaitingSource {
  readonly commit?: string | undefined;
  /** Such as `AwaitingApproval`. */
  readonly reason: string;
  /** A clause that follows the commit's name, such as "waits for approval". */
  readonly message: string;
  /** @internal */
  readonly plan?: PendingPlan | undefined;
}

/** @internal A plan that waits for approval. */
export interface PendingPlan {
  /** Stands for the source, and for each object that the plan writes as it then was. Approving it approves no other. */
  readonly id: string;
  /** Keys the ID, which covers the values of Secrets. */
  readonly salt: string;
  readonly counts: Counts;
  readonly hooks: readonly PlannedHook[];
  /** All but the unchanged objects. */
  readonly changes: readonly Change[];
  /** The plan is too large to store whole, so it lacks its fields, and perhaps some of its objects. */
  readonly isShortened?: true;
}

/** What a paused sync leaves undone. */
export interface PendingWrites {
  readonly count: number;
  /** The first few of the objects. */
  readonly objects: readonly ObjectRef[];
}

/** A prune that is too large to go ahead until an operator allows it. */
export interface HeldPrune {
  /** A hash of the objects' keys and UIDs, so that allowing it allows no other prune. */
  readonly id: string;
  readonly count: number;
  /** The first few of the objects. */
  readonly objects: readonly ObjectRef[];
  /** How many members the app has before the prune. */
  readonly appSize: number;
}
