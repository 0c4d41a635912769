// Changes to objects that have been loaded. A known document stays unparsed, and is changed when it is read, so
// whatever a change depends on must be part of that document's cache key.

import { hash } from 'node:crypto';
import { failOn, TrueupError, type Problem } from '../base/errors.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { at, isMap, own, stringAt } from '../objects/data/values.ts';
import { CachedDocument } from '../objects/document-cache.ts';
import { originOf, setOrigin } from '../objects/origin.ts';
import type { KubeObject } from '../objects/types.ts';
import type { SourceContext } from './context.ts';
import { carrying } from './inputs.ts';

const MOST_PROBLEMS = 20;

/** Returns a copy, or the object itself for no change. The clusters of a fleet share what was loaded. */
export type Edit = (object: KubeObject) => KubeObject;

/** Each result keeps its origin, unless the edit gives it one. A malformed object is left for validation. */
export function edited(objects: readonly object[], edit: Edit): object[] {
  const editOne = <Item>(item: Item): Item | KubeObject => {
    if (!isWellFormed(item)) return item;
    const [result, origin] = [edit(item), originOf(item)];
    if (origin && !originOf(result)) setOrigin(result, origin);
    return result;
  };
  const problems: Problem[] = [];
  const results = objects.map((item) => {
    if (item instanceof CachedDocument) return item.map(editOne);
    try {
      return editOne(item);
    } catch (error) {
      if (!(error instanceof TrueupError)) throw error;
      problems.push(...error.problems);
      return item;
    }
  });
  failOn(problems.slice(0, MOST_PROBLEMS));
  return carrying(results, objects);
}

/** A lookup for which a document is known only if it was last edited with the same `inputs`. */
export function keyedBy(lookup: SourceContext['documentLookup'], inputs: unknown): SourceContext['documentLookup'] {
  return lookup?.then((find) => {
    const key = hash('sha256', stringifyJson(inputs));
    return find && ((text, context = '') => find(text, `${context} ${key}`));
  });
}

function isWellFormed(item: unknown): item is KubeObject {
  return (
    ['apiVersion', 'kind'].every((key) => stringAt(item, key)) &&
    isMap(own(item, 'metadata')) &&
    isMap(at(item, 'metadata.annotations') ?? {})
  );
}
