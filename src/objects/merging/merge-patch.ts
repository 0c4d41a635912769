import { isMap, own, put, type JsonObject } from '../data/values.ts';

/** RFC 7386, on a copy that shares what it leaves alone. With `prunes`, a map that the patch has emptied goes too. */
export function mergePatch(value: unknown, patch: unknown, prunes = false): unknown {
  if (!isMap(patch)) return patch;
  const merged: JsonObject = isMap(value) ? { ...value } : {};
  for (const [key, change] of Object.entries(patch)) {
    const item = mergePatch(own(merged, key), change, prunes);
    const isEmptied = prunes && isMap(item) && Object.keys(item).length === 0 && key !== 'spec';
    if (item === null || isEmptied) delete merged[key];
    else put(merged, key, item);
  }
  return merged;
}

/** One patch that does what these do in turn. */
export function joinPatches(...patches: readonly JsonObject[]): JsonObject {
  const joined: JsonObject = {};
  for (const [key, change] of patches.flatMap((patch) => Object.entries(patch))) {
    const earlier = own(joined, key);
    put(joined, key, isMap(earlier) && isMap(change) ? joinPatches(earlier, change) : change);
  }
  return joined;
}

export function patchAt(path: readonly string[], value: unknown): JsonObject {
  return path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), value) as JsonObject;
}

export function annotating(annotations: Record<string, string | null>): JsonObject {
  return { metadata: { annotations } };
}
