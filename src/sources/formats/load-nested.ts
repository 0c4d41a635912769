// Makes loaded objects of those that were found in a program's result.

import { TrueupError, type Problem } from '../../base/errors.ts';
import { parseJson } from '../../objects/data/json.ts';
import { child, select, type Path } from '../../objects/data/path.ts';
import { isMap } from '../../objects/data/values.ts';
import { CachedDocument, type DocumentLookup } from '../../objects/document-cache.ts';
import { setOrigin, type Origin } from '../../objects/origin.ts';
import { addAnnotations, annotationsCacheKey } from '../annotations.ts';
import type { SourceContext } from '../context.ts';
import { spoiltValuesIn } from '../inputs.ts';
import type { LineTree } from './module-transform.ts';
import type { NestedObject } from './nested.ts';

const MOST_PROBLEMS = 10;

/** With `documentLookup`, an object that the engine knows is not parsed, and is returned as a `CachedDocument`. */
export function loadNested(
  found: readonly NestedObject[],
  context: SourceContext,
  documentLookup?: DocumentLookup,
): object[] {
  const [cacheKey, { annotations = {} }] = [`${annotationsCacheKey(context)}nested`, context];
  const problems: Problem[] = [];
  const objects = found.map(({ json, file, lines }) => {
    const document = documentLookup?.(json, cacheKey);
    const read = (): object => {
      const object = parseJson(json) as object;
      // An item of a list may be anything, and is left for validation.
      if (!isMap(object)) return object;
      const origin: Origin = { file, lineOf: (path) => lines && lineIn(lines, object, path) };
      setOrigin(object, document ? { ...origin, documentId: document.id } : origin);
      addAnnotations(object, context);
      problems.push(...spoiltValuesIn(object, true));
      return object;
    };
    return document?.isKnown ? new CachedDocument(document.id, () => [read()], annotations, { file }) : read();
  });
  if (problems.length > 0) throw new TrueupError(problems.slice(0, MOST_PROBLEMS));
  return objects;
}

/** `value` is needed where the server names a list's item by its key. */
function lineIn(tree: LineTree, value: unknown, [step, ...rest]: Path): number {
  const [key] = step === undefined ? [] : select(value, step);
  const inner = key === undefined ? undefined : tree.inner.get(key);
  return inner && key !== undefined ? lineIn(inner, child(value, key), rest) : tree.line;
}
