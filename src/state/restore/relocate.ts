// Adapts a saved object to its destination, and compares it with the object that is there. Pure.

import { CHILD_LAST_APPLIED_ANNOTATION } from '../../engine/index.ts';
import { valuesAt } from '../../objects/data/path.ts';
import { copyOf, drop, isMap, listAt, omit } from '../../objects/data/values.ts';
import { diffObjects, type Difference } from '../../objects/diff.ts';
import type { KubeObject } from '../../objects/types.ts';
import { LAST_APPLIED_ANNOTATION } from '../../objects/well-known.ts';
import { ownerKeyOf, type CheckpointEntry } from '../checkpoint.ts';
import type { StateRule } from '../policy/rules.ts';

/** The object in the namespace `to`, with its references to `from` rewritten, and without `observedGeneration`. */
export function relocated({ object }: CheckpointEntry, rule: StateRule, from: string, to: string): KubeObject {
  const moved = { ...object, metadata: { ...object.metadata, namespace: to } };
  if (object.status === undefined && (from === to || rule.references.length === 0)) return moved;
  const copy: KubeObject = copyOf(moved);
  for (const reference of rule.references.flatMap(({ path }) => valuesAt(copy, path)))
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
