// What a checkpoint holds, and the marks that restoring and moving leave on objects. See docs/formats.md.

import { TrueupError, type Problem } from '../base/errors.ts';
import { keyFor, kindKeyOf, refOf } from '../objects/identity.ts';
import type { KubeObject, OwnerReference } from '../objects/types.ts';
import type { ResolvedKindPolicy } from './policy/schema.ts';

/** The version of everything that state stores. */
export const STATE_FORMAT = 1;

/** On an object that a restore has created: the checkpoint's ID. */
export const RESTORED_ANNOTATION = 'trueup.dev/restored-from';
/** On a restored object until it has been verified and resumed: the checkpoint's name. */
export const RESTORING_ANNOTATION = 'trueup.dev/restoring';
/** On an object that a move has paused: the move's name. */
export const MOVING_ANNOTATION = 'trueup.dev/moving';
/** Ends the value of either of those two if the object was paused already, and so must stay paused. */
export const PAUSED_BEFORE = ' (was paused)';

export interface CheckpointEntry {
  /** Without its namespace, its owners and the fields that the server sets. It has the saved part of its status. */
  readonly object: KubeObject;
  readonly uid: string;
  readonly owners?: readonly OwnerReference[];
  /** The keys of the objects that it refers to. */
  readonly references?: readonly string[];
  /** The policy selected the object. Any other is saved because a saved object owns it or refers to it. */
  readonly isSelected?: true;
  /** The object was last seen being moved, so the entry stays after the object has gone. */
  readonly isMigrating?: true;
}

/** A reference to an object that does not exist. Both ends are keys. */
export interface MissingReference {
  readonly from: string;
  readonly to: string;
}

export interface Checkpoint {
  /** Changes whenever the checkpoint's content does. */
  readonly id: string;
  readonly name: string;
  readonly time: string;
  readonly namespace: string;
  readonly namespaceUid?: string | undefined;
  readonly kinds: readonly ResolvedKindPolicy[];
  /** If there are any, the checkpoint is incomplete. */
  readonly missing: readonly MissingReference[];

  /** By key. */
  readonly entries: ReadonlyMap<string, CheckpointEntry>;
}

export function isRestoredFrom({ metadata }: KubeObject, checkpointId: string | undefined): boolean {
  return metadata.annotations?.[RESTORED_ANNOTATION] === checkpointId;
}

/** An object's key without its namespace, which is the same at the source and at the destination. */
export function localKeyOf(object: KubeObject): string {
  return keyFor(kindKeyOf(object), '', object.metadata.name);
}

export function ownerKeyOf(owner: OwnerReference): string {
  return keyFor(kindKeyOf(owner), '', owner.name);
}

export function problemWith({ object }: { object: KubeObject }, code: string, message: string, hint?: string): Problem {
  return { code, object: refOf(object), message, ...(hint && { hint }) };
}

export class DamagedCheckpointError extends TrueupError {}

export function damaged(why: string): DamagedCheckpointError {
  return new DamagedCheckpointError({ code: 'DamagedData', message: `the checkpoint is damaged: ${why}` });
}
