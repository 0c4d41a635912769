import type { ObjectRef, Problem } from '../../base/errors.ts';

/** What `trueup sync` last said of itself. */
export interface SyncStatus {
  /** A sync that was killed could not say so, and still shows as it last did. */
  readonly state: 'running' | 'paused' | 'stopped';
  /** The paths, or the repository. */
  readonly source: string;
  /** The commit that is enforced. */
  readonly commit?: string | undefined;
  /** Why the source, as it stands now, is not enforced. */
  readonly refused?: { readonly commit?: string | undefined; readonly problems: readonly Problem[] } | undefined;
  readonly heldPrune?: HeldPrune | undefined;
  /** The first of the objects that fail, or that another controller keeps changing. */
  readonly problems: readonly Problem[];
  readonly protectable?: readonly string[] | undefined;
}

/** A prune that is too large to go ahead until an operator allows it. */
export interface HeldPrune {
  /** Stands for exactly these objects. */
  readonly id: string;
  readonly count: number;
  /** The first of them. */
  readonly objects: readonly ObjectRef[];
  /** How many members the app had before. */
  readonly appSize: number;
}
