// The fields of a chart's object that differ from one render to the next, such as passwords and certificates. Pure.

import { child, locate, valuesAt, type Path } from './data/path.ts';
import { copyOf } from './data/values.ts';

/** A copy in which those fields are blank. */
export function withoutFields<Value>(object: Value, paths: readonly Path[]): Value {
  return withFields(object, paths, () => '');
}

/** A copy in which those fields have the values that they have in `earlier`, where it has them. */
export function withFieldsOf<Value>(object: Value, paths: readonly Path[], earlier: unknown): Value {
  return withFields(object, paths, (path) => valuesAt(earlier, path)[0]);
}

function withFields<Value>(object: Value, paths: readonly Path[], valueFor: (path: Path) => unknown): Value {
  const copy = copyOf(object);
  for (const path of paths) {
    const value = valueFor(path);
    for (const location of value === undefined ? [] : locate(copy, path)) {
      const holder = location.slice(0, -1).reduce<unknown>(child, copy) as Record<string | number, unknown>;
      holder[location.at(-1) as string | number] = value;
    }
  }
  return copy;
}
