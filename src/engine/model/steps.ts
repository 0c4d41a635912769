// A plan's changes, with what it takes to carry them out. Steps hold Secret values, so they are never printed.

import type { Problem } from '../../base/errors.ts';
import type { FieldPath } from '../../objects/fields.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Change, FieldChange } from './changes.ts';
import type { DesiredObject } from './desired-object.ts';
import type { InventoryEntry } from './inventory.ts';
import type { DeletionCandidate, SkipReason } from './live-object.ts';

/** Why the server cannot check a change yet. */
export interface Deferral {
  readonly reason: string;
  /** The keys of the members that stand in its way, and that the run must update or prune first. */
  readonly obstacles?: readonly string[];
}

/** A change that the server refuses until one of its `obstacles` has been updated or pruned. */
export interface Blockage {
  readonly obstacles: readonly string[];
  /** The refusal, for if the run leaves them all as they are. */
  readonly problems: readonly Problem[];
}

/** What to do about a desired object. */
export interface Step {
  readonly action: 'create' | 'update' | 'adopt' | 'replace' | 'unchanged';
  readonly desired: DesiredObject;
  /** The object as it was read. For `create`, a terminating object of the same name, which has to go first. */
  readonly live?: KubeObject | undefined;
  /** What an update applies: the desired object with the app's label and annotations, less its ignored fields. */
  readonly body?: KubeObject;
  /** Other managers' fields that become ours first, so that the apply removes them. */
  readonly takeover?: readonly FieldPath[];
  /** What the object is patched to before the apply, where an apply alone would leave a null. */
  readonly whole?: KubeObject | undefined;
  /** `live` has repaired `managedFields`, which must be stored before the apply. */
  readonly repairsManagedFields?: boolean;
  /** For `replace`: what the old object owns stays, for the new one to adopt. */
  readonly orphans?: boolean | undefined;
  readonly autoscaled?: boolean;
  /** For `unchanged`. */
  readonly entry?: InventoryEntry;
  /** The object is not as desired, but this run neither writes it nor waits for it. */
  readonly isSkipped?: true;
  /** A hook of the same name takes the object's place first, so the step is planned again when its turn comes. */
  readonly followsHook?: true;
  readonly protectedBy?: SkipReason | undefined;
  /** The step was reviewed, so it fails if the object has changed since, instead of being planned again. */
  readonly isExact?: true;
  readonly fields?: readonly FieldChange[];
  readonly notes?: readonly string[];
  readonly unchecked?: string | undefined;
  readonly blocked?: Blockage | undefined;
  /** Why the step cannot be carried out. The policy's `onRejection` says whether that fails the whole plan. */
  readonly problems?: readonly Problem[];
}

/** What to do about a member that is no longer declared. */
export interface Removal extends DeletionCandidate {
  /** `terminating`: somebody has deleted it already. */
  readonly action: 'delete' | 'keep' | 'release' | 'terminating';
  readonly reason?: string | undefined;
  /** Of the guard that keeps it. */
  readonly code?: SkipReason['code'] | undefined;
  readonly unchecked?: string | undefined;
  readonly blocked?: Blockage | undefined;
  /** Running Pods still need it, so it is deleted only after the run's wait. */
  readonly followsWait?: true;
  /** It is no member, but the record of a Helm release that is taken over. It goes once the members have. */
  readonly isHelmRecord?: true;
  /** The server's objections to deleting it. */
  readonly problems?: readonly Problem[];
}

export function skippedStep({ desired, live }: Pick<Step, 'desired' | 'live'>): Step {
  return { action: 'unchanged', desired, live, isSkipped: true };
}

export function notUpdated({ message }: SkipReason): string {
  return `it is not updated, since ${message}`;
}

export function changeOfStep({ action, desired, fields = [], notes = [], unchecked, protectedBy }: Step): Change {
  const object = desired.ref;
  if (protectedBy) return { action: 'keep', object, fields, notes: [notUpdated(protectedBy)], code: protectedBy.code };
  return unchecked ? { action, object, fields, notes, unchecked } : { action, object, fields, notes };
}

export function changeOfRemoval({ action, ref, reason, code, unchecked }: Removal): Change {
  return {
    action: action === 'terminating' ? 'keep' : action,
    object: ref,
    fields: [],
    notes: reason ? [reason] : [],
    ...(code && { code }),
    ...(unchecked && { unchecked }),
  };
}
