// What a checkpoint holds, and the marks that restoring and moving leave on objects. See docs/formats.md.

import { keyFor, kindKeyOf } from '../objects/identity.ts';
import type { KubeObject, OwnerReference } from '../objects/types.ts';
import type { ResolvedKindPolicy } from './policy/rules.ts';

/** On an object that a restore has created: the checkpoint's ID. */
export const RESTORED_ANNOTATION = 'trueup.dev/restored-from';
/** Until its state has been verified, and it has been resumed. */
export const RESTORING_ANNOTATION = 'trueup.dev/restoring';
/** On an object that a move has paused: the move's name. It ends in `PAUSED_BEFORE` if somebody had paused it already. */
export const MOVING_ANNOTATION = 'trueup.dev/moving';
export const PAUSED_BEFORE = ' (was paused)';

export interface CheckpointEntry {
  /** With no namespace, no owners, nothing of the server's, and as much of its status as is carried. */
  readonly object: KubeObject;
  readonly uid: string;
  readonly owners?: readonly OwnerReference[];
  /** The keys of what it refers to. */
  readonly references?: readonly string[];
  /** It was saved for its own sake, and not only for another's. */
  readonly isSelected?: true;
  /** It was last seen being moved, so its going is no deletion. */
  readonly isMigrating?: true;
}

export interface MissingReference {
  readonly from: string;
  readonly to: string;
}

export interface CheckpointManifest {
  /** New whenever anything else is. */
  readonly id: string;
  readonly name: string;
  readonly time: string;
  readonly namespace: string;
  readonly namespaceUid: string | undefined;
  readonly kinds: readonly ResolvedKindPolicy[];
  /** References that lead nowhere. With any, it is incomplete. */
  readonly missing: readonly MissingReference[];
}

export interface Checkpoint extends CheckpointManifest {
  /** By key. */
  readonly entries: ReadonlyMap<string, CheckpointEntry>;
}

/** An object's key, within whichever namespace it is in. */
export function localKey({ apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>, name: string): string {
  return keyFor(kindKeyOf({ apiVersion, kind }), '', name);
}

export function localKeyOf(object: KubeObject): string {
  return localKey(object, object.metadata.name);
}
