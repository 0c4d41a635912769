import { sortedUnique } from '../base/collections.ts';
import type { Path } from './data/path.ts';
import { sameQuantity } from './data/quantity.ts';
import { equal, isMap, omit, own, put } from './data/values.ts';
import type { KubeObject } from './types.ts';

/** One field that differs. A side on which the field is absent is undefined. */
export interface Difference {
  readonly path: Path;
  readonly before: unknown;
  readonly after: unknown;
  /** The list keeps its items in another order; `before` and `after` are their names. */
  readonly reordered?: true;
}

const BOOKKEEPING = ['managedFields', 'resourceVersion', 'generation', 'uid', 'creationTimestamp'];

/** How two states of one object differ, leaving out what the server changes by itself. */
export function diffObjects(before: KubeObject, after: KubeObject): Difference[] {
  const content = (object: KubeObject): unknown => ({
    ...omit(object, ['apiVersion', 'kind']),
    metadata: { labels: {}, annotations: {}, ...omit({ ...object.metadata }, BOOKKEEPING) },
  });
  return diffValues(content(before), content(after), []);
}

export function diffValues(before: unknown, after: unknown, path: Path): Difference[] {
  if (equal(before, after)) return [];
  if (Array.isArray(before) && Array.isArray(after)) return diffLists(before, after, path);
  // A new or removed map is expanded, so that each of its fields has a path and a manager of its own.
  const [left, right] = [before === undefined ? {} : before, after === undefined ? {} : after];
  if (isMap(left) && isMap(right)) {
    const keys = sortedUnique(Object.keys(left), Object.keys(right));
    if (keys.length > 0) return keys.flatMap((key) => diffValues(own(left, key), own(right, key), [...path, key]));
  }
  return [{ path, before, after }];
}

function diffLists(before: unknown[], after: unknown[], path: Path): Difference[] {
  const diffItems = (left: unknown, right: unknown, at: Path): Difference[] =>
    left === undefined || right === undefined
      ? [{ path: at, before: left, after: right }]
      : diffValues(left, right, at);

  const [old, current] = [byName(before), byName(after)];
  if (old && current) {
    const names = [...new Set([...old.keys(), ...current.keys()])];
    const differences = names.flatMap((name) => diffItems(old.get(name), current.get(name), [...path, { name }]));
    const was = [...old.keys()].filter((name) => current.has(name));
    const is = [...current.keys()].filter((name) => old.has(name));
    return equal(was, is) ? differences : [...differences, { path, before: was, after: is, reordered: true }];
  }

  // Without names, line up the two ends, so that one inserted item is not a change to all that follow.
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  while (head < shorter && equal(before[head], after[head])) head++;
  let tail = 0;
  while (tail < shorter - head && equal(before.at(-1 - tail), after.at(-1 - tail))) tail++;
  const [left, right] = [before.slice(head, before.length - tail), after.slice(head, after.length - tail)];
  return (left.length > right.length ? left : right).flatMap((_, i) =>
    diffItems(left[i], right[i], [...path, head + i]),
  );
}

function byName(list: unknown[]): Map<string, unknown> | undefined {
  const named = new Map<string, unknown>();
  for (const item of list) {
    const name = own(item, 'name');
    if (typeof name !== 'string' || named.has(name)) return undefined;
    named.set(name, item);
  }
  return named;
}

/**
 * Makes a locally merged object look as the server would store it, as far as `live` shows how: quantities keep
 * their spelling, empty values vanish and claim templates keep their defaults. Only for display.
 */
export function asStored(merged: unknown, live: unknown, path: readonly string[] = []): unknown {
  if (Array.isArray(merged) && Array.isArray(live))
    return merged.map((item, index) => asStored(item, live[index], path));
  if (!isMap(merged) || !isMap(live)) return path.includes('resources') && sameQuantity(merged, live) ? live : merged;
  const stored = path.includes('volumeClaimTemplates') ? { ...live } : {};
  for (const [key, value] of Object.entries(merged)) {
    const isEmpty = value === false || value === '' || equal(value, {}) || equal(value, []);
    if (isEmpty && own(live, key) === undefined && !path.includes('data')) continue;
    put(stored, key, asStored(value, own(live, key), [...path, key]));
  }
  return stored;
}
