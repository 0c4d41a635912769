// Finds the Kubernetes objects in a program's result. Pure, so that a module's thread can do it.

import { TrueupError, type Problem } from '../../base/errors.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import { formatPath, type Path } from '../../objects/data/path.ts';
import { describeType, drop, isMap } from '../../objects/data/values.ts';
import { flattenLists } from '../../objects/lists.ts';
import type { LineTree } from './module-transform.ts';

/** As text, which passes between threads quickly, and is parsed only if the object has changed. */
export interface NestedObject {
  readonly json: string;
  readonly file: string;
  /** For an object that is written out in a module. */
  readonly lines?: LineTree;
}

const MOST_PROBLEMS = 10;

/**
 * Searches maps and lists nested at any depth. Null and false are skipped. An object for which `literalOf` knows no
 * line is named by its place in the result.
 */
export function findNested(
  root: unknown,
  file: string,
  literalOf?: (object: unknown) => Omit<NestedObject, 'json'> | undefined,
): NestedObject[] {
  const found: NestedObject[] = [];
  const problems: Problem[] = [];
  const visit = (value: unknown, path: Path): void => {
    const where = path.length > 0 ? `${file} (${formatPath(path)})` : file;
    if (value === null || value === undefined || value === false || path.length > LIMITS.nesting) return;
    // ksonnet's libraries leave this field of their own.
    if (isMap(value) && '__ksonnet' in value) drop(value, ['__ksonnet']);
    if (isMap(value) && [value.apiVersion, value.kind].some((field) => typeof field === 'string')) {
      for (const object of flattenLists(value))
        found.push({ json: stringifyJson(object), file: where, ...literalOf?.(object) });
    } else if (typeof value === 'object') {
      for (const [key, item] of Object.entries(value)) visit(item, [...path, Array.isArray(value) ? Number(key) : key]);
    } else {
      problems.push({
        code: 'InvalidObject',
        file: where,
        message: `expected Kubernetes objects, but found ${describeType(value)}`,
        hint: 'the object that contains this value may lack its apiVersion and kind',
      });
    }
  };
  visit(root, []);
  if (problems.length > 0) throw new TrueupError(problems.slice(0, MOST_PROBLEMS));
  return found;
}
