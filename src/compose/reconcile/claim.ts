// Which of the objects in the caches are a parent's children.

import { adopt, release } from '../../engine/resource/edit.ts';
import type { OwnerScope, ObservedChild } from '../../engine/resource/children/types.ts';
import type { Resource } from '../../kube/resource.ts';
import { matches, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { UID_LABEL, type Collection } from '../caches.ts';
import { DECORATOR_ANNOTATION } from './desired.ts';

/** An owner reference does not count across namespaces. */
function isInReach({ metadata }: KubeObject, { metadata: { namespace } }: KubeObject): boolean {
  return !namespace || metadata.namespace === namespace;
}

export function ownedIn(collection: Collection, owner: KubeObject): ObservedChild[] {
  const { resource } = collection.informer;
  return collection
    .controlledBy(owner.metadata.uid)
    .flatMap((object) => (isInReach(object, owner) ? { resource, object } : []));
}

/** A decorator never adopts, and shares its parent with other controllers. */
export function attachmentsIn(
  collections: readonly Collection[],
  owner: KubeObject,
  decorator: string,
): ObservedChild[] {
  return collections
    .flatMap((collection) => ownedIn(collection, owner))
    .filter(({ object }) => object.metadata.annotations?.[DECORATOR_ANNOTATION] === decorator);
}

export function orphansIn(collection: Collection, owner: KubeObject, selector: LabelSelector): ObservedChild[] {
  const { uid, namespace, deletionTimestamp } = owner.metadata;
  if (deletionTimestamp) return [];
  const { resource } = collection.informer;
  const candidates =
    selector.matchLabels?.[UID_LABEL] === uid ? collection.orphansLabelledFor(uid) : collection.orphansIn(namespace);
  const isAdoptable = (object: KubeObject): boolean =>
    isInReach(object, owner) &&
    object.metadata.uid !== uid &&
    !object.metadata.deletionTimestamp &&
    matches(selector, object.metadata.labels);
  return candidates.filter(isAdoptable).map((object) => ({ resource, object }));
}

/** Adopts the orphans that match, and lets go of the children that no longer do. */
export async function claimChildren(
  family: OwnerScope,
  ownerResource: Resource,
  collections: readonly Collection[],
  selector: LabelSelector,
): Promise<ObservedChild[]> {
  const { owner } = family;
  const owned = collections.flatMap((collection) => ownedIn(collection, owner));
  const isMatch = ({ object }: ObservedChild): boolean => matches(selector, object.metadata.labels);
  const leaving = owner.metadata.deletionTimestamp ? [] : owned.filter((child) => !isMatch(child));
  const orphans = collections.flatMap((collection) => orphansIn(collection, owner, selector));
  const [adopted] = await Promise.all([
    adopt(family, ownerResource, orphans),
    Promise.all(leaving.map((child) => release(family, child))),
  ]);
  return [...owned.filter(isMatch), ...adopted];
}
