import { isMap, own, stringAt } from './data/values.ts';
import { originOf, setOrigin } from './origin.ts';

/** The objects in a value: itself, or the items of an array or of any `…List` kind, each with its origin. */
export function flattenLists(value: unknown, origin = originOf(value)): unknown[] {
  const kind = stringAt(value, 'kind') ?? '';
  const items = Array.isArray(value) ? value : own(value, 'items');
  // A custom resource may be called AccessList too, but then it has a name.
  const isList =
    Array.isArray(value) ||
    (kind.endsWith('List') && items !== undefined && (kind === 'List' || !stringAt(value, 'metadata.name')));
  if (!isList || (items !== null && !Array.isArray(items))) {
    if (origin && isMap(value)) setOrigin(value, origin);
    return [value];
  }
  return (items ?? []).flatMap((item: unknown, index) => {
    const prefix = Array.isArray(value) ? [index] : ['items', index];
    // The server leaves the type off the items of a typed list.
    const untyped = isMap(item) && !item.kind && !item.apiVersion && kind.length > 'List'.length;
    const typed = untyped
      ? { apiVersion: own(value, 'apiVersion'), kind: kind.slice(0, -'List'.length), ...item }
      : item;
    if (!origin) return flattenLists(typed, originOf(item));
    const itemPath = [...(origin.itemPath ?? []), ...prefix];
    return flattenLists(typed, { ...origin, itemPath, lineOf: (path) => origin.lineOf([...prefix, ...path]) });
  });
}
