// A plan's changes, with what it takes to carry them out. Steps hold Secret values, so they never leave the engine.

import type { Problem } from '../../base/errors.ts';
import type { Resource } from '../../kube/resource.ts';
import type { Field } from '../../objects/fields.ts';
import type { KubeObject, ObjectMeta, ObjectRef } from '../../objects/types.ts';
import type { Change, FieldChange } from './changes.ts';
import type { InventoryEntry } from '../record/inventory.ts';
import type { DesiredObject } from './desired-object.ts';

/** What to do about a declared object. */
export interface Step {
  readonly action: 'create' | 'update' | 'adopt' | 'replace' | 'unchanged';
  readonly desired: DesiredObject;
  /** The object as it was checked. For `create`, one that is terminating and has to go first. */
  readonly live?: KubeObject | undefined;
  /** What an update applies, with our marks on it and without what is ceded. */
  readonly body?: KubeObject;
  readonly takeover?: readonly Field[];
  /** What the object is patched to before the apply, where an apply alone would leave a null. */
  readonly whole?: KubeObject | undefined;
  readonly autoscaled?: boolean;
  /** For `unchanged`. */
  readonly entry?: InventoryEntry;
  /** It is not as declared, but this run neither writes it nor waits for it. */
  readonly isSkipped?: true;
  /** Why it is left alone, if it is protected. */
  readonly protectedBy?: string;
  readonly fields?: readonly FieldChange[];
  readonly notes?: readonly string[];
  readonly unchecked?: string | undefined;
  /** Why the step cannot be carried out. Unless the plan is tolerant, that refuses all of it. */
  readonly problems?: readonly Problem[];
}

/** What to do about a member that is no longer declared. */
export interface Removal {
  /** `linger`: it is terminating already. */
  readonly action: 'delete' | 'keep' | 'release' | 'linger';
  readonly key: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  readonly metadata: ObjectMeta;
  readonly reason?: string | undefined;
  readonly unchecked?: string | undefined;
}

/** The step of an object that is not to be touched after all. */
export function skippedStep({ desired, live }: Pick<Step, 'desired' | 'live'>): Step {
  return { action: 'unchanged', desired, live, isSkipped: true };
}

export function changeOfStep({ action, desired, fields = [], notes = [], unchecked, protectedBy }: Step): Change {
  if (protectedBy)
    return { action: 'keep', object: desired.ref, fields, notes: [`it is not updated, since ${protectedBy}`] };
  return unchecked
    ? { action, object: desired.ref, fields, notes, unchecked }
    : { action, object: desired.ref, fields, notes };
}

export function changeOfRemoval({ action, ref, reason, unchecked }: Removal): Change {
  return {
    action: action === 'linger' ? 'keep' : action,
    object: ref,
    fields: [],
    notes: reason ? [reason] : [],
    ...(unchecked && { unchecked }),
  };
}
