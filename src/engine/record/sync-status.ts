import type { ObjectRef, Problem } from '../../base/errors.ts';

/** The status that `trueup sync` last published. */
export interface SyncStatus {
  /** A sync that was killed keeps the last state that it published. */
  readonly state: 'running' | 'paused' | 'stopped';
  /** The paths, or the repository. */
  readonly source: string;
  /** The commit that is enforced. */
  readonly commit?: string | undefined;
  /** Why the source's latest version is not enforced. */
  readonly refused?: { readonly commit?: string | undefined; readonly problems: readonly Problem[] } | undefined;
  readonly heldPrune?: HeldPrune | undefined;
  /** The problems of the first few objects that fail, or that another controller keeps changing. */
  readonly problems: readonly Problem[];
  readonly protectable?: readonly string[] | undefined;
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
