// Finds a parent's children in the informers, adopting and releasing them as Kubernetes' own controllers do.

import { ConflictError, type LiveObject } from '../../engine/index.ts';
import type { IndexFunc } from '../../kube/indexer.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { objectKey } from '../../objects/identity.ts';
import { withoutOwner, withOwner } from '../../objects/metadata.ts';
import { matches, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { byControllerUid, orphansByNamespace, orphansByUidLabel, UID_LABEL } from '../informers.ts';
import type { ParentSync } from './context.ts';
import { DECORATOR_ANNOTATION, selectorOf } from './desired.ts';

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

export async function adoptOrphans(sync: ParentSync, orphans: readonly LiveObject[]): Promise<LiveObject[]> {
  if (orphans.length === 0) return [];
  const { parent, rule, bookkeeper } = sync;
  // If the parent is gone and the cache has yet to show it, the garbage collector would delete whatever it adopts.
  const live = await bookkeeper.client.get(rule.resource, parent.metadata, { metadataOnly: true });
  if (!live || live.metadata.uid !== parent.metadata.uid || live.metadata.deletionTimestamp) throw new ConflictError();
  return Promise.all(
    orphans.map(async (orphan) => ({
      ...orphan,
      object: await bookkeeper.update(orphan.resource, orphan.object, withOwner(orphan.object, parent)),
    })),
  );
}

/** Whether an object that the parent owns is this controller's. An annotation tells which decorator's it is. */
export function claimTest({ context: { definition }, parent }: ParentSync): (metadata: ObjectMeta) => boolean {
  const selector = selectorOf(definition, parent);
  return ({ labels, annotations }) =>
    selector ? matches(selector, labels) : annotations?.[DECORATOR_ANNOTATION] === definition.name;
}

/** Adopts the orphans that match, releases the children that have stopped matching, and returns the rest. */
export async function claimChildren(sync: ParentSync): Promise<LiveObject[]> {
  const { context, parent, bookkeeper } = sync;
  const [selector, isClaimed] = [selectorOf(context.definition, parent), claimTest(sync)];
  const informers = [...new Set(context.children.map(({ informer }) => informer))];
  const owned = informers.flatMap((informer) => ownedIn(informer, parent));
  const claimed = owned.filter(({ object }) => isClaimed(object.metadata));
  // A decorator neither adopts nor releases.
  if (!selector || parent.metadata.deletionTimestamp) return claimed;
  const leaving = owned.filter(({ object }) => !isClaimed(object.metadata));
  const orphans = informers.flatMap((informer) => orphansIn(informer, parent, selector));
  const [adopted] = await Promise.all([
    adoptOrphans(sync, orphans),
    ...leaving.map(({ resource, object }) => bookkeeper.update(resource, object, withoutOwner(object, parent))),
  ]);
  return [...claimed, ...adopted];
}
