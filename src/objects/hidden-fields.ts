// An object names the fields that hold a secret parameter in an annotation. So they stay hidden where the parameter is
// not at hand: in a rollback, in a repair of drift, and as the old value of a later diff.

import { pathsIn, withListed } from './annotation-lists.ts';
import { EVERY_ITEM, formatPath, valuesAt, type Path } from './data/path.ts';
import { equal, isMap, stringAt } from './data/values.ts';
import type { KubeObject } from './types.ts';
import { HIDDEN_ANNOTATION } from './well-known.ts';

/** With more than this, whole sections are hidden instead, since annotations have a limit. */
const MOST_PATHS = 100;
/** What identifies an object cannot be hidden, and a Secret's data is so anyway. */
const NEVER_LISTED = /^(apiVersion|kind|metadata\.(name|namespace|generateName|annotations\["trueup\.dev\/.*))$/;
const SKIPPED_IN_KIND = new Map([
  ['Secret', /^(data|stringData)$/],
  ['CustomResourceDefinition', /^spec\.versions$/],
]);

export function hiddenPathsOf(object: KubeObject): Path[] {
  return pathsIn(object, HIDDEN_ANNOTATION);
}

export function hiddenValuesOf(object: KubeObject): unknown[] {
  return hiddenPathsOf(object).flatMap((path) => valuesAt(object, path));
}

/** Others may add to a list, so an item is found by its name. Without one, the path is to every item. */
export function stepTo(item: unknown): Path[number] {
  const name = stringAt(item, 'name');
  return name === undefined ? EVERY_ITEM : { name };
}

/** The fields whose text or number passes the test. */
export function fieldsWhere(object: KubeObject, test: (text: string) => boolean): Path[] {
  const skipped = SKIPPED_IN_KIND.get(object.kind);
  const visit = (value: unknown, path: Path): Path[] => {
    if (skipped && path.length <= 2 && skipped.test(formatPath(path))) return [];
    if (Array.isArray(value)) return value.flatMap((item: unknown) => visit(item, [...path, stepTo(item)]));
    if (isMap(value)) return Object.entries(value).flatMap(([key, item]) => visit(item, [...path, key]));
    return ['string', 'number', 'bigint'].includes(typeof value) && test(String(value)) ? [path] : [];
  };
  return visit(object, []);
}

/** A copy in which these fields are hidden too, or the object itself if they are already. */
export function withHiddenFields(object: KubeObject, paths: readonly Path[]): KubeObject {
  const skipped = SKIPPED_IN_KIND.get(object.kind);
  const listed = paths.filter(
    (path) => !NEVER_LISTED.test(formatPath(path)) && !skipped?.test(String(path[0] as string)),
  );
  const texts = new Set(listed.map(formatPath));
  const sectionOf = (path: Path): string => formatPath(path.slice(0, path[0] === 'metadata' ? 2 : 1));
  return withListed(object, HIDDEN_ANNOTATION, texts.size > MOST_PATHS ? listed.map(sectionOf) : [...texts]);
}

/** Whether one of the paths may lead into the other. An index may be that of any item. */
export function overlaps(hidden: Path, changed: Path): boolean {
  return hidden.slice(0, changed.length).every((step, index) => {
    const other = changed[index];
    const mayBeSameItem = typeof step !== 'string' && (typeof other === 'number' || typeof step === 'number');
    return step === EVERY_ITEM || mayBeSameItem || equal(step, other);
  });
}
