// Adapts a saved object to its destination, and compares it with the object that is there. Pure.

import { TrueupError } from '../../base/errors.ts';
import { CHILD_LAST_APPLIED_ANNOTATION } from '../../engine/index.ts';
import { valuesAt } from '../../objects/data/path.ts';
import { copyOf, drop, isMap, listAt, omit, type JsonObject } from '../../objects/data/values.ts';
import { diffObjects, type Difference } from '../../objects/diff.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import { LAST_APPLIED_ANNOTATION } from '../../objects/well-known.ts';
import { isClusterWide, ownerKeyOf, type Checkpoint, type CheckpointEntry } from '../checkpoint.ts';
import type { StateRule } from '../policy/rules.ts';

/** Nothing says where a cluster-scoped object names a namespace, so it could not be made to follow a change of one. */
export function checkRelocatable(checkpoint: Pick<Checkpoint, 'kinds'>, from: string, to: string): void {
  if (from !== to && isClusterWide(checkpoint))
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `the objects cannot go to the namespace "${to}": where a kind is cluster-scoped, each keeps its own`,
    });
}

/**
 * The object as it is when the checkpoint's namespace is `to`: with its references to `from` rewritten, and without
 * `observedGeneration`.
 */
export function relocated({ object }: CheckpointEntry, rule: StateRule, from: string, to: string): KubeObject {
  const { kind, isClusterScoped } = rule.policy;
  const moved = isClusterScoped ? object : { ...object, metadata: { namespace: to, ...object.metadata } };
  if (object.status === undefined && from === to) return moved;
  const copy: KubeObject = copyOf(moved);
  const subjects = kind === 'RoleBinding.rbac.authorization.k8s.io' ? listAt(copy, 'subjects') : [];
  for (const reference of [...rule.references.flatMap(({ path }) => valuesAt(copy, path)), ...subjects])
    if (isMap(reference) && reference.namespace === from) reference.namespace = to;
  // The new object starts at generation 1, so the old number would mark future changes as observed.
  for (const part of [copy.status, ...listAt(copy, 'status.conditions')]) drop(part, ['observedGeneration']);
  return copy;
}

/** Maps the saved UID of each of the entry's owners to the UID that `uidAt` finds for the owner's key. */
export function newOwnerUids(
  { owners = [] }: CheckpointEntry,
  uidAt: (key: string) => string | undefined,
): Map<string, string> {
  return new Map(owners.map((owner) => [owner.uid, uidAt(ownerKeyOf(owner)) ?? owner.uid]));
}

/** Replaces owners' old UIDs in labels and the last-applied record, since a controller may find its children by them. */
export function withNewUids(object: KubeObject, uids: ReadonlyMap<string, string>): KubeObject {
  const renamed = (text: string): string =>
    [...uids].reduce((result, [old, fresh]) => result.replaceAll(old, fresh), text);
  const { labels, annotations } = object.metadata;
  const record = annotations?.[CHILD_LAST_APPLIED_ANNOTATION];
  return {
    ...object,
    metadata: {
      ...object.metadata,
      ...(labels && {
        labels: Object.fromEntries(Object.entries(labels).map(([name, value]) => [name, uids.get(value) ?? value])),
      }),
      ...(record && { annotations: { ...annotations, [CHILD_LAST_APPLIED_ANNOTATION]: renamed(record) } }),
    },
  };
}

/** A merge patch that adds the owners that the object lacks, and replaces their old UIDs. It may have only one controller. */
export function ownersPatch(
  object: KubeObject,
  owners: readonly OwnerReference[],
  uids: ReadonlyMap<string, string>,
): JsonObject {
  const present = object.metadata.ownerReferences ?? [];
  const absent = owners.filter(
    ({ uid, controller }) => !present.some((owner) => owner.uid === uid || (controller && owner.controller)),
  );
  if (absent.length === 0) return {};
  const renamed = withNewUids(object, uids).metadata;
  const changed = (map: 'labels' | 'annotations'): JsonObject =>
    Object.fromEntries(
      Object.entries(renamed[map] ?? {}).filter(([name, value]) => value !== object.metadata[map]?.[name]),
    );
  const ownerReferences = [...present, ...absent];
  return { metadata: { ownerReferences, labels: changed('labels'), annotations: changed('annotations') } };
}

/** The fields of `wanted` that `live` lacks or has otherwise. It may have more, except in a Secret's or ConfigMap's data. */
export function unmetFields(wanted: KubeObject, live: KubeObject): Difference[] {
  const isExact = (section: unknown): boolean =>
    wanted.apiVersion === 'v1' && (section === 'data' || section === 'binaryData');
  return diffObjects(live, wanted).filter(({ path: [section, field, key], after }) => {
    const isBookkeeping =
      section === 'metadata' &&
      (field === 'finalizers' || key === LAST_APPLIED_ANNOTATION || key === CHILD_LAST_APPLIED_ANNOTATION);
    return !isBookkeeping && ((after !== undefined && after !== null) || isExact(section));
  });
}

export function withoutStatus(object: KubeObject): KubeObject {
  return omit(object, ['status']) as KubeObject;
}
