// Reading JSON of unknown shape. Keys come from users, so `__proto__` and `constructor` must be ordinary ones.

export type JsonObject = Record<string, unknown>;

export function isMap(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function own(map: unknown, key: string): unknown {
  return isMap(map) && Object.hasOwn(map, key) ? map[key] : undefined;
}

export function put(map: JsonObject, key: string, value: unknown): void {
  if (key === '__proto__')
    Object.defineProperty(map, key, { value, enumerable: true, writable: true, configurable: true });
  else map[key] = value;
}

export function drop(map: unknown, keys: readonly string[]): void {
  if (isMap(map)) for (const key of keys) if (key in map) delete map[key];
}

export function omit<Value>(map: Record<string, Value>, keys: readonly string[]): Record<string, Value> {
  const rest: Record<string, Value> = {};
  for (const key of Object.keys(map)) if (!keys.includes(key)) put(rest, key, map[key]);
  return rest;
}

export function mapValues<Given, Value>(
  map: Readonly<Record<string, Given>>,
  change: (value: Given, key: string) => Value,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value, key)]));
}

/** The value at a dotted path that is written in the code, such as `spec.replicas`. */
export function at(value: unknown, path: string): unknown {
  for (const key of path.split('.')) value = own(value, key);
  return value;
}

export function stringAt(value: unknown, path: string): string | undefined {
  const found = at(value, path);
  return typeof found === 'string' ? found : undefined;
}

export function numberAt(value: unknown, path: string): number | undefined {
  const found = at(value, path);
  return typeof found === 'number' ? found : undefined;
}

export function listAt(value: unknown, path: string): unknown[] {
  const found = at(value, path);
  return Array.isArray(found) ? found : [];
}

export function mapAt(value: unknown, path: string): JsonObject {
  const found = at(value, path);
  return isMap(found) ? found : {};
}

/** A deep copy of JSON, many times faster than `structuredClone`. */
export function copyOf<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.map(copyOf) as Value;
  if (!isMap(value)) return value;
  const copy: JsonObject = {};
  for (const key of Object.keys(value)) put(copy, key, copyOf(value[key]));
  return copy as Value;
}

export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => equal(item, b[i]));
  if (isMap(a) && isMap(b)) {
    const keys = Object.keys(a);
    return keys.length === Object.keys(b).length && keys.every((key) => equal(a[key], own(b, key)));
  }
  // 1e18 is read from a file as a number, and comes back from the server as a bigint.
  return isInteger(a) && isInteger(b) && BigInt(a) === BigInt(b);
}

function isInteger(value: unknown): value is number | bigint {
  return typeof value === 'bigint' || Number.isInteger(value);
}

export function describeType(value: unknown): string {
  if (value === null || value === undefined) return 'empty';
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'bigint') return 'a number';
  return isMap(value) ? 'a map' : `a ${typeof value}`;
}
