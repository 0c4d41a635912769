// Finds a parent's children in the informers, adopting and releasing them as Kubernetes' own controllers do.

import type { LiveObject } from '../../engine/model/live-object.ts';
import { ConflictError } from '../../engine/model/rejections.ts';
import type { IndexFunc } from '../../kube/indexer.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { objectKey } from '../../objects/identity.ts';
import { withoutOwner, withOwner } from '../../objects/metadata.ts';
import { matches, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { byControllerUid, orphansByNamespace, orphansByUidLabel, UID_LABEL } from '../informers.ts';
import type { ParentScope } from './bookkeeping.ts';
import { DECORATOR_ANNOTATION } from './desired.ts';

/** The objects under one index value that the parent could own. An owner reference does not count across namespaces. */
function candidatesIn(informer: SharedInformer, index: IndexFunc, value: string, parent: KubeObject): LiveObject[] {
  const { namespace } = parent.metadata;
  return informer
    .byIndex(index, value)
    .filter(({ metadata }) => !namespace || metadata.namespace === namespace)
    .map((object) => ({ key: objectKey(object), resource: informer.resource, object }));
}

export function ownedIn(informer: SharedInformer, parent: KubeObject): LiveObject[] {
  return candidatesIn(informer, byControllerUid, parent.metadata.uid ?? '', parent);
}

/** A decorator never adopts, and an annotation tells its children from those of the parent's other controllers. */
export function attachmentsIn(
  informers: readonly SharedInformer[],
  parent: KubeObject,
  decorator: string,
): LiveObject[] {
  return informers
    .flatMap((informer) => ownedIn(informer, parent))
    .filter(({ object }) => object.metadata.annotations?.[DECORATOR_ANNOTATION] === decorator);
}

/** The objects with no controller that the parent should adopt. */
export function orphansIn(informer: SharedInformer, parent: KubeObject, selector: LabelSelector): LiveObject[] {
  const { uid = '', namespace = '', deletionTimestamp } = parent.metadata;
  if (deletionTimestamp) return [];
  const orphans =
    selector.matchLabels?.[UID_LABEL] === uid
      ? candidatesIn(informer, orphansByUidLabel, uid, parent)
      : candidatesIn(informer, orphansByNamespace, namespace, parent);
  return orphans.filter(
    ({ object: { metadata } }) =>
      metadata.uid !== uid && !metadata.deletionTimestamp && matches(selector, metadata.labels),
  );
}

export async function adoptOrphans(scope: ParentScope, orphans: readonly LiveObject[]): Promise<LiveObject[]> {
  if (orphans.length === 0) return [];
  const { parent, bookkeeper } = scope;
  // If the parent is gone and the cache has yet to show it, the garbage collector would delete whatever it adopts.
  const live = await bookkeeper.client.get(scope.resource, parent.metadata, { metadataOnly: true });
  if (!live || live.metadata.uid !== parent.metadata.uid || live.metadata.deletionTimestamp) throw new ConflictError();
  return Promise.all(
    orphans.map(async ({ key, resource, object }) => ({
      key,
      resource,
      object: await bookkeeper.update(resource, object, withOwner(object, parent)),
    })),
  );
}

/** Adopts the orphans that match the selector, releases the children that have stopped matching, and returns the rest. */
export async function claimChildren(
  scope: ParentScope,
  informers: readonly SharedInformer[],
  selector: LabelSelector,
): Promise<LiveObject[]> {
  const { parent, bookkeeper } = scope;
  const owned = informers.flatMap((informer) => ownedIn(informer, parent));
  const isMatch = ({ object }: LiveObject): boolean => matches(selector, object.metadata.labels);
  const leaving = parent.metadata.deletionTimestamp ? [] : owned.filter((child) => !isMatch(child));
  const orphans = informers.flatMap((informer) => orphansIn(informer, parent, selector));
  const [adopted] = await Promise.all([
    adoptOrphans(scope, orphans),
    ...leaving.map(({ resource, object }) => bookkeeper.update(resource, object, withoutOwner(object, parent))),
  ]);
  return [...owned.filter(isMatch), ...adopted];
}
