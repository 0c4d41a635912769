import { exactInteger } from './json.ts';
import { LIMITS } from './limits.ts';
import type { Path } from './path.ts';
import { isMap, put, type JsonObject } from './values.ts';

/** A value that JSON cannot hold. */
export class NotJson extends Error {
  path: Path = [];
}

/** Maps in which the server reads an empty value as an empty string. */
const STRING_MAPS = new Set([
  'labels',
  'annotations',
  'matchLabels',
  'nodeSelector',
  'data',
  'stringData',
  'binaryData',
]);

interface ForeignObject {
  toJSON?(): unknown;
  toJson?(): unknown;
  synth?: unknown;
  charts?: unknown;
  constructor?: { attributeTypeMap?: { name: string; baseName: string }[] };
}

/**
 * A deep copy as plain JSON with sorted keys, so that equal objects have equal text. Instances from cdk8s,
 * kubernetes-models and the official client are serialised as those do it. With `dropNulls`, null means absent.
 */
export function toPlain(value: unknown, dropNulls: boolean, depth = 0, name = ''): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null || value === undefined) return value;
  if (typeof value === 'number' && Number.isFinite(value)) return value;
  if (typeof value === 'bigint') return exactInteger(value);
  if (typeof value !== 'object')
    throw new NotJson(`is ${typeof value === 'number' ? value : `a ${typeof value}`}, which JSON cannot hold`);
  if (depth > LIMITS.nesting) throw new NotJson(`is nested more than ${LIMITS.nesting} deep, or contains itself`);

  let key: string | number = 0;
  const source = unwrap(value);
  try {
    if (Array.isArray(source))
      return source.map((item, index) => toPlain(item ?? null, dropNulls, depth + 1, String((key = index))));
    if (!isMap(source)) return source;
    const copy: JsonObject = {};
    for (key of Object.keys(source).sort()) {
      let item = source[key];
      if (item === null && dropNulls) item = STRING_MAPS.has(name) ? '' : undefined;
      if (item !== undefined) put(copy, key, toPlain(item, dropNulls, depth + 1, key));
    }
    return copy;
  } catch (error) {
    if (error instanceof NotJson && depth < 8) error.path = [key, ...error.path];
    throw error;
  }
}

/** One level of `toPlain`: the data that a class instance stands for. */
export function unwrap(value: object): unknown {
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || Array.isArray(value)) return value;
  const foreign = value as ForeignObject;
  if (typeof foreign.toJSON === 'function') return foreign.toJSON();
  if (typeof foreign.toJson === 'function') return foreign.toJson();
  // A cdk8s App.
  if (typeof foreign.synth === 'function' && Array.isArray(foreign.charts)) return foreign.charts.flatMap(unwrap);
  // The contents of a Promise, a Map or a Set are not properties, so it would silently become {}.
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (type === 'Promise') throw new NotJson('is a promise; await it');
  if (Symbol.iterator in value || !['Object', 'Module'].includes(type))
    throw new NotJson(`is a ${type}, which JSON cannot hold; use an array or a plain object`);
  // The official client renames fields that are reserved words, such as `_from`.
  const renames = new Map(foreign.constructor?.attributeTypeMap?.map(({ name, baseName }) => [name, baseName]));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [renames.get(key) ?? key, item]));
}
