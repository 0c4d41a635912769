// An owner and its children. Owner references take the place of an inventory, and a cache the place of a search.

import type { Problem } from '../../../base/errors.ts';
import type { Client, NamespacedName } from '../../../kube/client.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { KubeObject, ObjectMeta, OwnerReference } from '../../../objects/types.ts';

/** Where the family is read from. It is told of every write, so that it is never older than one. */
export interface Cache {
  get(resource: Resource, name: NamespacedName): KubeObject | undefined;
  assume(resource: Resource, object: KubeObject): void;
  assumeDeleted(resource: Resource, metadata: ObjectMeta): void;
}

export interface OwnerScope {
  readonly client: Client;
  readonly cache: Cache;
  readonly owner: KubeObject;
  /** What the server has said of each child, by UID, so that it is not asked twice. It lasts as long as the owner. */
  readonly verdicts: Map<string, Verdicts>;
}

/** By a hash of the question: the fields that would change. */
export type Verdicts = Map<string, readonly string[]>;

export interface ObservedChild {
  readonly resource: Resource;
  readonly object: KubeObject;
}

export interface DesiredChild extends ObservedChild {
  readonly key: string;
  readonly update: 'never' | 'in-place' | 'recreate';
  /** It cannot be written, but it is still wanted, and so is not deleted. */
  readonly problems?: readonly Problem[] | undefined;
}

export interface Comparison {
  /** The paths that a write would change. */
  readonly fields: readonly string[];
  /** If only our record on the object is behind: where it differs. */
  readonly unrecorded?: readonly string[];
}

/** One way of turning a desired child into writes. */
export interface ChildStrategy {
  /** Unless `isExact`, it may list fields that the server would leave as they are, where a write is due anyway. */
  compare(family: OwnerScope, child: DesiredChild, live: KubeObject, isExact: boolean): Promise<Comparison>;
  /** What would be created. */
  creationOf(family: OwnerScope, child: DesiredChild): KubeObject;
  create(family: OwnerScope, child: DesiredChild): Promise<Answer>;
  update(family: OwnerScope, child: DesiredChild, live: KubeObject, recordOnly: boolean): Promise<Answer>;
}

export interface Answer {
  readonly body: KubeObject;
  readonly warnings: readonly string[];
}

/** How soon to reconcile again after a `ConflictError`. */
export const AFTER_CONFLICT = 20;
const VERDICTS_KEPT = 3;

export function remember(
  { verdicts }: OwnerScope,
  { uid = '' }: ObjectMeta,
  question: string,
  fields: readonly string[],
): readonly string[] {
  const recent = [...(verdicts.get(uid) ?? [])].slice(1 - VERDICTS_KEPT);
  verdicts.set(uid, new Map([...recent, [question, fields]]));
  return fields;
}

export function withOwner(
  object: KubeObject,
  { apiVersion, kind, metadata: { name, uid = '' } }: KubeObject,
): KubeObject {
  const reference = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
  const others: OwnerReference[] = object.metadata.ownerReferences?.filter((other) => other.uid !== uid) ?? [];
  return { ...object, metadata: { ...object.metadata, ownerReferences: [...others, reference] } };
}
