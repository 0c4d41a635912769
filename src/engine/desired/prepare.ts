// Turns whatever the caller passed into validated, normalised copies. Pure.

import { messageOf, type Problem } from '../../base/errors.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import { formatPath } from '../../objects/data/path.ts';
import { NotJson, toPlain, unwrap } from '../../objects/data/plain.ts';
import { isMap, stringAt } from '../../objects/data/values.ts';
import { CachedDocument } from '../../objects/document-cache.ts';
import { generateName, hasGeneratedName } from '../../objects/generated-name.ts';
import { isBuiltInGroup, refOf, splitApiVersion } from '../../objects/identity.ts';
import { flattenLists } from '../../objects/lists.ts';
import { normalise } from '../../objects/normalise.ts';
import { originOf, placeOf } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import { notAnObject, validateObject, type FieldError } from '../../objects/validate.ts';
import type { PreparedObject } from '../model/desired-object.ts';

export interface PreparedObjects {
  readonly objects: readonly (PreparedObject | CachedDocument)[];
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
}

/** `known` caches the copies of valid manifests, for a caller that prepares the same ones for several clusters. */
export function prepare(manifests: Iterable<unknown>, known?: WeakMap<object, PreparedObject>): PreparedObjects {
  const [objects, problems, warnings]: [(PreparedObject | CachedDocument)[], Problem[], Problem[]] = [[], [], []];
  const items = [...manifests].flatMap((manifest) =>
    manifest instanceof CachedDocument ? manifest : flattenLists(opened(manifest)),
  );
  if (items.length > LIMITS.objects) {
    problems.push({ code: 'LimitExceeded', message: `an app can have at most ${LIMITS.objects} objects` });
    return { objects, problems, warnings };
  }

  // A document with a warning stays out of the document cache, so that the warning is shown on every run.
  const warned = new Set<string | undefined>();
  for (const [index, item] of items.entries()) {
    const ready = item instanceof CachedDocument ? item : known?.get(item as object);
    if (ready) {
      objects.push(ready);
      continue;
    }
    const origin = originOf(item);
    const report = (list: Problem[], code: string, errors: readonly FieldError[]): void => {
      for (const { path, ...error } of errors) {
        const about = isIdentified(item) ? { object: refOf(item) } : origin ? {} : { file: `objects[${index}]` };
        list.push({ code, ...about, ...placeOf(origin, path), ...error });
      }
    };
    try {
      const dropsNulls = nullMeansAbsent(item);
      const copy = toPlain(item, dropsNulls);
      const isGenerated = hasGeneratedName(copy);
      // Validation needs a name, and the final one needs a normalised object.
      if (isGenerated) generateName(copy as KubeObject);
      const errors = isMap(copy) ? validateObject(copy) : [{ path: [], message: notAnObject(copy) }];
      report(problems, 'InvalidObject', errors);
      if (errors.length > 0) continue;
      const object = copy as KubeObject;
      if (!dropsNulls) object.metadata = toPlain(object.metadata, true) as KubeObject['metadata'];
      const doubts = normalise(object);
      if (isGenerated) generateName(object);
      report(warnings, 'SuspiciousObject', doubts);
      if (doubts.length > 0) warned.add(origin?.documentId);
      const prepared = { object, origin, documentId: origin?.documentId };
      if (doubts.length === 0) known?.set(item as object, prepared);
      objects.push(prepared);
    } catch (error) {
      const path = error instanceof NotJson ? error.path : [];
      report(problems, 'InvalidObject', [{ path, message: `${formatPath(path)} ${messageOf(error)}`.trim() }]);
    }
  }
  const forgotten = (item: PreparedObject | CachedDocument): PreparedObject | CachedDocument =>
    'object' in item && warned.has(item.documentId) ? { ...item, documentId: undefined } : item;
  return { objects: objects.map(forgotten), problems, warnings };
}

/** A failure to unwrap is ignored here, because copying the manifest fails in the same way and reports it. */
function opened(manifest: unknown): unknown {
  try {
    return isMap(manifest) ? unwrap(manifest) : manifest;
  } catch {
    return manifest;
  }
}

function isIdentified(item: unknown): item is KubeObject {
  return (
    ['apiVersion', 'kind', 'metadata.name'].every((path) => stringAt(item, path)) &&
    typeof (item as KubeObject).metadata.namespace !== 'object'
  );
}

/** A custom resource may mean something by null, as Helm values do. */
function nullMeansAbsent(item: unknown): boolean {
  return isBuiltInGroup(splitApiVersion(stringAt(item, 'apiVersion') ?? '').group);
}
