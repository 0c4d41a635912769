// What a checkpoint holds, and the marks that restoring and moving leave on objects. See docs/reference/formats.md.

import { TrueupError, type Problem } from '../base/errors.ts';
import { keyFor, kindKey, kindKeyOf, objectKey, parseRefKey, refOf } from '../objects/identity.ts';
import type { KubeObject, ObjectRef, OwnerReference } from '../objects/types.ts';
import type { ResolvedKindPolicy } from './policy/schema.ts';

/** The newest version of what state stores. */
export const STATE_FORMAT = 2;

/** On an object that a restore has created: the checkpoint's ID. */
export const RESTORED_ANNOTATION = 'trueup.dev/restored-from';
/** On a restored object until it has been verified and resumed: the checkpoint's name. */
export const RESTORING_ANNOTATION = 'trueup.dev/restoring';
/** On an object that a move has paused: the move's name. */
export const MOVING_ANNOTATION = 'trueup.dev/moving';
/** Ends the value of either of those two if the object was paused already, and so must stay paused. */
export const PAUSED_BEFORE = ' (was paused)';
/** On an object that has stayed while its owners were removed: their references, as JSON. */
export const FORMER_OWNERS_ANNOTATION = 'trueup.dev/former-owners';

export interface SavedOwner extends OwnerReference {
  /** Only if the owner is in another namespace than the checkpoint's. */
  readonly namespace?: string;
}

export interface CheckpointEntry {
  /**
   * Without its owners and the fields that the server sets, and with the saved part of its status. It has a namespace
   * only if that is not the checkpoint's.
   */
  readonly object: KubeObject;
  readonly uid: string;
  readonly owners?: readonly SavedOwner[];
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
  /** Where the namespaced kinds were selected. It is empty if every selected kind is cluster-scoped. */
  readonly namespace: string;
  /** With no namespace, the cluster's UID. */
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

/** Whether its objects may be in any namespace, or in none. */
export function isClusterWide({ kinds }: Pick<Checkpoint, 'kinds'>): boolean {
  return kinds.some(({ isClusterScoped }) => isClusterScoped);
}

/** A checkpoint of one namespace keeps the first format, so that earlier releases can still restore it. */
export function formatOf(checkpoint: Checkpoint): number {
  return isClusterWide(checkpoint) ? STATE_FORMAT : 1;
}

export function describeScope(namespace: string): string {
  return namespace ? `the namespace "${namespace}"` : 'the cluster';
}

/** A live object's key. It leaves out the checkpoint's namespace, which may be another at the destination. */
export function keyIn(namespace: string, object: KubeObject): string {
  const { namespace: own = '', name } = object.metadata;
  return keyFor(kindKeyOf(object), own === namespace ? '' : own, name);
}

export function entryKeyOf({ object }: CheckpointEntry): string {
  return objectKey(object);
}

export function ownerKeyOf(owner: SavedOwner): string {
  return keyFor(kindKeyOf(owner), owner.namespace ?? '', owner.name);
}

/** The object that a key stands for. */
export function refIn({ namespace, kinds }: Pick<Checkpoint, 'namespace' | 'kinds'>, key: string): ObjectRef {
  const ref = parseRefKey(key);
  const isClusterScoped = kinds.find(({ kind }) => kind === kindKey(ref))?.isClusterScoped;
  return isClusterScoped || ref.namespace ? ref : { ...ref, namespace };
}

export function problemWith({ object }: { object: KubeObject }, code: string, message: string, hint?: string): Problem {
  return { code, object: refOf(object), message, ...(hint && { hint }) };
}

export class DamagedCheckpointError extends TrueupError {}

export function damaged(why: string): DamagedCheckpointError {
  return new DamagedCheckpointError({ code: 'DamagedData', message: `the checkpoint is damaged: ${why}` });
}
