// Which of the objects in the caches are a parent's children.

import type { ObservedChild, OwnerScope } from '../../engine/resource/children/types.ts';
import { adopt, release } from '../../engine/resource/edit.ts';
import type { Resource } from '../../kube/resource.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { matches, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { byControllerUid, orphansByNamespace, orphansByUidLabel, UID_LABEL } from '../informers.ts';
import { DECORATOR_ANNOTATION } from './desired.ts';

/** An owner reference does not count across namespaces. */
function isInReach({ metadata }: KubeObject, { metadata: { namespace } }: KubeObject): boolean {
  return !namespace || metadata.namespace === namespace;
}

export function ownedIn(informer: SharedInformer, owner: KubeObject): ObservedChild[] {
  const { resource } = informer;
  return informer
    .byIndex(byControllerUid, owner.metadata.uid ?? '')
    .flatMap((object) => (isInReach(object, owner) ? { resource, object } : []));
}

/** A decorator never adopts, and shares its parent with other controllers. */
export function attachmentsIn(
  informers: readonly SharedInformer[],
  owner: KubeObject,
  decorator: string,
): ObservedChild[] {
  return informers
    .flatMap((informer) => ownedIn(informer, owner))
    .filter(({ object }) => object.metadata.annotations?.[DECORATOR_ANNOTATION] === decorator);
}

export function orphansIn(informer: SharedInformer, owner: KubeObject, selector: LabelSelector): ObservedChild[] {
  const { uid, namespace, deletionTimestamp } = owner.metadata;
  if (deletionTimestamp) return [];
  const { resource } = informer;
  const candidates =
    selector.matchLabels?.[UID_LABEL] === uid
      ? informer.byIndex(orphansByUidLabel, uid ?? '')
      : informer.byIndex(orphansByNamespace, namespace ?? '');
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
  informers: readonly SharedInformer[],
  selector: LabelSelector,
): Promise<ObservedChild[]> {
  const { owner } = family;
  const owned = informers.flatMap((informer) => ownedIn(informer, owner));
  const isMatch = ({ object }: ObservedChild): boolean => matches(selector, object.metadata.labels);
  const leaving = owner.metadata.deletionTimestamp ? [] : owned.filter((child) => !isMatch(child));
  const orphans = informers.flatMap((informer) => orphansIn(informer, owner, selector));
  const [adopted] = await Promise.all([
    adopt(family, ownerResource, orphans),
    Promise.all(leaving.map((child) => release(family, child))),
  ]);
  return [...owned.filter(isMatch), ...adopted];
}
