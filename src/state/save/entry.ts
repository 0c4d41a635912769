// Turns a live object into its checkpoint entry. Pure.

import { sortedUnique } from '../../base/collections.ts';
import { valuesAt } from '../../objects/data/path.ts';
import { copyOf, isMap, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { dropAssignedFields } from '../../objects/exported.ts';
import { isBuiltInGroup, keyFor, kindKey, splitApiVersion } from '../../objects/identity.ts';
import { annotating, joinPatches, mergePatch, patchAt } from '../../objects/merging/merge-patch.ts';
import { SERVER_METADATA } from '../../objects/normalise.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { APP_ANNOTATION, DIGEST_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import {
  MOVING_ANNOTATION,
  PAUSED_BEFORE,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
  type CheckpointEntry,
} from '../checkpoint.ts';
import type { StateRule } from '../policy/rules.ts';

const UNSAVED_ANNOTATIONS = [
  APP_ANNOTATION,
  DIGEST_ANNOTATION,
  MOVING_ANNOTATION,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
];
/** A merge patch that removes what is not saved. That includes an app's marks, since the app's record stays behind. */
const NOT_SAVED = joinPatches(
  {
    metadata: Object.fromEntries([...SERVER_METADATA, 'namespace', 'ownerReferences'].map((field) => [field, null])),
    status: null,
  },
  annotating(Object.fromEntries(UNSAVED_ANNOTATIONS.map((mark) => [mark, null]))),
  patchAt(['metadata', 'labels', PART_OF_LABEL], null),
);

/** Whether a move or a restore paused the object. Such a pause is not part of the object's state. */
export function isPausedByUs({ metadata: { annotations = {} } }: KubeObject): boolean {
  const mark = annotations[MOVING_ANNOTATION] ?? annotations[RESTORING_ANNOTATION];
  return mark !== undefined && !mark.endsWith(PAUSED_BEFORE);
}

function carriedStatus({ status }: KubeObject, { status: fields }: StateRule): unknown {
  const picked = fields?.flatMap((path) => valuesAt(status, path).map((value) => patchAt(path, value)));
  const carried = picked ? joinPatches(...picked) : status;
  return isMap(carried) && Object.keys(carried).length === 0 ? undefined : carried;
}

export function savedContentOf(live: KubeObject, rule: StateRule): KubeObject {
  const { pause } = rule;
  let object = live;
  if (isBuiltInGroup(splitApiVersion(live.apiVersion).group) && !isSecret(live) && live.kind !== 'ConfigMap')
    dropAssignedFields((object = copyOf(live)));
  const isTransient = pause && (isPausedByUs(live) || pause.isInTransit !== undefined);
  const status = carriedStatus(live, rule);
  const saved = mergePatch(object, isTransient ? joinPatches(NOT_SAVED, pause.cleanup) : NOT_SAVED, true) as KubeObject;
  return status === undefined ? saved : { ...saved, status };
}

/** `outside` has the keys of the objects that it refers to in other namespaces, which are never saved. */
export function checkpointEntryOf(live: KubeObject, rule: StateRule): { entry: CheckpointEntry; outside: string[] } {
  const [references, outside]: [string[], string[]] = [[], []];
  for (const { path, kind: usual } of rule.references) {
    for (const value of valuesAt(live, path)) {
      const name = typeof value === 'string' ? value : stringAt(value, 'name');
      const group = stringAt(value, 'apiGroup') ?? splitApiVersion(stringAt(value, 'apiVersion') ?? '').group;
      const written = stringAt(value, 'kind');
      const kind = written ? kindKey({ group, kind: written }) : usual;
      const namespace = stringAt(value, 'namespace') || live.metadata.namespace;
      if (!name || !kind) continue;
      if (namespace === live.metadata.namespace) references.push(keyFor(kind, '', name));
      else outside.push(keyFor(kind, namespace ?? '', name));
    }
  }
  const { uid = '', ownerReferences: owners = [] } = live.metadata;
  const entry = {
    object: savedContentOf(live, rule),
    uid,
    ...(owners.length > 0 && { owners }),
    ...(references.length > 0 && { references: sortedUnique(references) }),
  };
  return { entry, outside };
}

/** A merge patch with the live object's labels and annotations that are not saved, so that an overwrite keeps them. */
export function unsavedMetadataOf({ metadata: { labels = {}, annotations = {} } }: KubeObject): JsonObject {
  const picked = (map: Record<string, string>, names: readonly string[]): JsonObject =>
    Object.fromEntries(Object.entries(map).filter(([name]) => names.includes(name)));
  return {
    metadata: { labels: picked(labels, [PART_OF_LABEL]), annotations: picked(annotations, UNSAVED_ANNOTATIONS) },
  };
}
