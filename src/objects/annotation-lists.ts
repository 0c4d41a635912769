// The annotations of trueup that hold a list of paths or names.

import { sortedUnique } from '../base/collections.ts';
import { parsePath, splitPaths, type Path } from './data/path.ts';
import type { KubeObject } from './types.ts';

export function pathsIn(object: KubeObject, annotation: string): Path[] {
  const text = object.metadata?.annotations?.[annotation];
  return typeof text === 'string' ? splitPaths(text).flatMap((one) => [parsePath(one) ?? []]) : [];
}

/** A manager's name may have spaces in it, so only commas separate these. */
export function splitNames(text: string): string[] {
  return text.split(',').flatMap((name) => name.trim() || []);
}

/** A copy whose annotation lists these items too, or the object itself if it does already. */
export function withListed(
  object: KubeObject,
  annotation: string,
  items: readonly string[],
  split = splitPaths,
): KubeObject {
  const { annotations } = object.metadata;
  const text = annotations?.[annotation] ?? '';
  // Anything but text is left for validation.
  if (typeof text !== 'string') return object;
  const listed = split(text);
  if (items.every((item) => listed.includes(item))) return object;
  const list = sortedUnique(listed, items).join(', ');
  return { ...object, metadata: { ...object.metadata, annotations: { ...annotations, [annotation]: list } } };
}
