import type { ObjectRef } from '../../base/errors.ts';
import type { Commit } from '../../objects/commit.ts';

/**
 * - `adopt`: update an object that exists but is not yet the app's.
 * - `replace`: delete it and create it again.
 * - `keep`: it is no longer declared, but a guard spares it; or it differs, but is protected.
 * - `release`: take the app's marks off it, and leave it.
 */
export type Action = 'create' | 'update' | 'adopt' | 'replace' | 'delete' | 'keep' | 'release' | 'unchanged';

/** One field of an object that a plan changes. */
export interface FieldChange {
  /** Such as `spec.template.spec.containers[name=app].image`. */
  readonly path: string;
  readonly type: 'add' | 'remove' | 'change' | 'reorder';
  /** Both are left out when `hidden`. For `reorder` they are the items' names. */
  readonly before?: unknown;
  readonly after?: unknown;
  /** The values are a Secret's. */
  readonly hidden?: true;
  /** A chart makes the value up at each render, so a saved plan will write another. */
  readonly generated?: true;
  /** The field managers that the field is taken from. */
  readonly takenFrom?: readonly string[];
}

/** What a plan does with one object. */
export interface Change {
  readonly action: Action;
  readonly object: ObjectRef;
  readonly fields: readonly FieldChange[];
  /** Why, and whatever else a reviewer should know. */
  readonly notes: readonly string[];
  /** Why the server could not check this change in advance. */
  readonly unchecked?: string;
  /** For `keep`: which guard keeps the object, as the code of a `Problem`. */
  readonly code?: string;
}

/** How an app's last run ended. `running` is also what a killed run leaves behind. */
export type RunState = 'running' | 'succeeded' | 'failed';

/** How many objects have each action. */
export type Counts = Readonly<Record<Action, number>>;

/** One state of an app's declaration, which it can be rolled back to. */
export interface Revision {
  readonly number: number;
  /** The ID of its release. In a fleet it is the same in every cluster, unlike the number. */
  readonly release: string;
  readonly time: string;
  /** `waiting`: it was written, but not yet seen to be ready. */
  readonly state: 'succeeded' | 'failed' | 'waiting';
  /** Whether its objects were seen to become ready. Absent if nothing waited for them or watched them. */
  readonly ready?: boolean;
  readonly objects: number;
  /** What the run that made it did. */
  readonly changed: Counts;
  readonly description?: string;
  /** What its source was taken from. A rollback has the commit of the revision that it restores. */
  readonly commit?: Commit;
  /** Who ran it, as the API server knows them. */
  readonly user?: string;
  readonly rollout?: RolloutMark;
  /** It was rolled back automatically, after a failure. */
  readonly rolledBack?: true;
}

/** On each revision that one rollout across a fleet made. */
export interface RolloutMark {
  /** Sorts by time. */
  readonly id: string;
  /** The clusters that the rollout set out to change. */
  readonly clusters: readonly string[];
}

export function countActions(actions: Iterable<Action>): Counts {
  const counts = { create: 0, update: 0, adopt: 0, replace: 0, delete: 0, keep: 0, release: 0, unchanged: 0 };
  for (const action of actions) counts[action]++;
  return counts;
}

export function isWrite(action: Action): boolean {
  return action !== 'unchanged' && action !== 'keep';
}

export function isDestructive(action: Action): boolean {
  return action === 'delete' || action === 'replace';
}
