// What an entry becomes in its new home, and how that compares with what is there. Pure.

import { RECORD_ANNOTATION } from '../../engine/resource/children/last-applied.ts';
import { diffObjects, type Difference } from '../../objects/diff.ts';
import { LAST_APPLIED_ANNOTATION } from '../../objects/well-known.ts';
import { valuesAt } from '../../objects/data/path.ts';
import type { KubeObject } from '../../objects/types.ts';
import { copyOf, drop, isMap, listAt, omit } from '../../objects/data/values.ts';
import type { CheckpointEntry } from '../checkpoint.ts';
import type { StateRule } from '../policy/rules.ts';

/** In the namespace `to`, with references that named `from` following, and no claim to have been observed. */
export function relocated({ object }: CheckpointEntry, rule: StateRule, from: string, to: string): KubeObject {
  const moved = { ...object, metadata: { ...object.metadata, namespace: to } };
  if (object.status === undefined && (from === to || rule.references.length === 0)) return moved;
  const copy: KubeObject = copyOf(moved);
  for (const reference of rule.references.flatMap(({ path }) => valuesAt(copy, path)))
    if (isMap(reference) && reference.namespace === from) reference.namespace = to;
  // The new object's generations start again, so the old number would say that changes to come had been seen.
  for (const part of [copy.status, ...listAt(copy, 'status.conditions')]) drop(part, ['observedGeneration']);
  return copy;
}

/** A controller may find its children by their parent's UID in a label. */
export function withNewUids(object: KubeObject, uids: ReadonlyMap<string, string>): KubeObject {
  const renamed = (text: string): string =>
    [...uids].reduce((result, [old, fresh]) => result.replaceAll(old, fresh), text);
  const { labels, annotations } = object.metadata;
  const record = annotations?.[RECORD_ANNOTATION];
  return {
    ...object,
    metadata: {
      ...object.metadata,
      ...(labels && {
        labels: Object.fromEntries(Object.entries(labels).map(([name, value]) => [name, uids.get(value) ?? value])),
      }),
      ...(record && { annotations: { ...annotations, [RECORD_ANNOTATION]: renamed(record) } }),
    },
  };
}

/** Where `live` is not what was `wanted`. It may have more, such as defaults, but a Secret's keys are exact. */
export function unmetFields(wanted: KubeObject, live: KubeObject): Difference[] {
  const isExact = (section: unknown): boolean =>
    wanted.apiVersion === 'v1' && (section === 'data' || section === 'binaryData');
  return diffObjects(live, wanted).filter(({ path: [section, field, key], after }) => {
    const isBookkeeping =
      section === 'metadata' &&
      (field === 'finalizers' || key === LAST_APPLIED_ANNOTATION || key === RECORD_ANNOTATION);
    return !isBookkeeping && ((after !== undefined && after !== null) || isExact(section));
  });
}

export function withoutStatus(object: KubeObject): KubeObject {
  return omit(object, ['status']) as KubeObject;
}
