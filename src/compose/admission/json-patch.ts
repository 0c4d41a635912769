// The RFC 6902 patch from one object to another. fast-json-patch's `compare` throws on a 64-bit integer.

import { equal, isMap } from '../../objects/data/values.ts';

export interface PatchOperation {
  readonly op: 'add' | 'replace' | 'remove';
  readonly path: string;
  readonly value?: unknown;
}

/** Names only what differs. A key is always set with `add`, which holds whether or not the server's object has it. */
export function jsonPatch(before: unknown, after: unknown, path = '', op: 'add' | 'replace' = 'add'): PatchOperation[] {
  const at = (key: string | number): string => `${path}/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`;
  const removal = (key: string | number): PatchOperation => ({ op: 'remove', path: at(key) });
  if (isMap(before) && isMap(after))
    return [
      ...Object.keys(before).flatMap((key) => (Object.hasOwn(after, key) ? [] : removal(key))),
      ...Object.entries(after).flatMap(([key, value]) =>
        jsonPatch(Object.hasOwn(before, key) ? before[key] : undefined, value, at(key)),
      ),
    ];
  if (Array.isArray(before) && Array.isArray(after))
    return [
      ...after.flatMap((item, index) =>
        jsonPatch(before[index], item, at(index), index < before.length ? 'replace' : 'add'),
      ),
      ...before.slice(after.length).map(() => removal(after.length)),
    ];
  return equal(before, after) ? [] : [{ op, path, value: after }];
}
