// Sets of fields, as `managedFields` records them.

import { getOrSet } from '../base/collections.ts';
import { parseJson } from './data/json.ts';
import { child, indexedSelector, type Location, type Path, type PathElement } from './data/path.ts';
import { equal, isMap, own, type JsonObject } from './data/values.ts';
import type { FieldsV1, ManagedFieldsEntry, ObjectMeta } from './types.ts';
import { FIELD_MANAGER } from './well-known.ts';

/** One field: its `fieldsV1` steps joined into a string, so that sets of fields are plain `Set`s. */
export type FieldPath = string;

const SEPARATOR = '\0';

export function fieldFrom(steps: readonly string[]): FieldPath {
  return steps.join(SEPARATOR);
}

export function stepsOf(field: FieldPath): string[] {
  return field.split(SEPARATOR);
}

export function namedField(...names: string[]): FieldPath {
  return fieldFrom(names.map((name) => `f:${name}`));
}

export function isWithin(field: FieldPath, ancestor: FieldPath): boolean {
  return field === ancestor || field.startsWith(ancestor + SEPARATOR);
}

export function isOurEntry(entry: ManagedFieldsEntry): boolean {
  return entry.manager === FIELD_MANAGER && entry.operation === 'Apply' && !entry.subresource;
}

export function ourEntry(metadata: ObjectMeta): ManagedFieldsEntry | undefined {
  return metadata.managedFields?.find(isOurEntry);
}

export function fieldsOf(...entries: (Pick<ManagedFieldsEntry, 'fieldsV1'> | undefined)[]): Set<FieldPath> {
  const fields = new Set<FieldPath>();
  const visit = (tree: FieldsV1, prefix: string): void => {
    for (const [step, below] of Object.entries(tree)) {
      if (step === '.') continue;
      if ('.' in below || Object.keys(below).length === 0) fields.add(prefix + step);
      visit(below, prefix + step + SEPARATOR);
    }
  };
  for (const entry of entries) visit(entry?.fieldsV1 ?? {}, '');
  return fields;
}

export function toFieldsV1(fields: Iterable<FieldPath>): FieldsV1 {
  const root: FieldsV1 = {};
  const nodes = [...fields].map((field) => stepsOf(field).reduce((node, step) => (node[step] ??= {}), root));
  for (const node of nodes) if (Object.keys(node).length > 0) node['.'] = {};
  return root;
}

export function difference(fields: Iterable<FieldPath>, without: ReadonlySet<FieldPath>): FieldPath[] {
  return [...fields].filter((field) => !without.has(field));
}

/** Adds the maps that hold each field. The server treats whoever owns a field as an owner of those too. */
export function withEnclosingMaps(fields: Iterable<FieldPath>): Set<FieldPath> {
  const all = new Set(fields);
  for (const field of all) {
    const steps = stepsOf(field);
    for (let length = 1; length < steps.length; length++) {
      if (steps[length - 1]?.startsWith('f:')) all.add(fieldFrom(steps.slice(0, length)));
    }
  }
  return all;
}

export function pathOf(field: FieldPath): Path {
  return stepsOf(field).map((step): PathElement => {
    const rest = step.slice(2);
    if (step.startsWith('f:')) return rest;
    if (step.startsWith('i:')) return Number(rest);
    return step.startsWith('k:') ? (parseJson(rest) as JsonObject) : { value: parseJson(rest) };
  });
}

/** Callers look up every field of an object in turn, which would otherwise scan a list once for each of its items. */
const selectItems = indexedSelector();

/** The key or index in `container` that one `fieldsV1` step names. A list's keys must not be edited between calls. */
export function findStep(container: unknown, step: string): string | number | undefined {
  const rest = step.slice(2);
  if (step.startsWith('f:')) return own(container, rest) === undefined ? undefined : rest;
  if (!Array.isArray(container)) return undefined;
  const wanted = parseJson(rest);
  if (step.startsWith('k:')) return selectItems(container, wanted as JsonObject)[0];
  if (step.startsWith('i:')) return Number(wanted) < container.length ? Number(wanted) : undefined;
  const index =
    typeof wanted === 'string' ? container.indexOf(wanted) : container.findIndex((item) => equal(item, wanted));
  return index < 0 ? undefined : index;
}

export function locateField(object: unknown, field: FieldPath): Location | undefined {
  const location: (string | number)[] = [];
  let value = object;
  for (const step of stepsOf(field)) {
    const key = findStep(value, step);
    if (key === undefined) return undefined;
    location.push(key);
    value = child(value, key);
  }
  return location;
}

/** A copy of `object` without these fields. */
export function removeFields<Value>(object: Value, fields: Iterable<FieldPath>): Value {
  const copy = structuredClone(object);
  const removals = new Map<unknown, Set<string | number>>();
  for (const field of fields) {
    const location = locateField(copy, field);
    const last = location?.at(-1);
    if (!location || last === undefined) continue;
    getOrSet(removals, location.slice(0, -1).reduce<unknown>(child, copy), () => new Set()).add(last);
  }
  for (const [container, keys] of removals) {
    if (Array.isArray(container)) {
      let kept = 0;
      for (const [index, item] of container.entries()) if (!keys.has(index)) container[kept++] = item;
      container.length = kept;
    } else if (isMap(container)) for (const key of keys) delete container[key];
  }
  return copy;
}

/** The part of `value` that a manager owns, as client-go's `ExtractInto` gives it. */
export function extractFields(value: unknown, tree: FieldsV1): unknown {
  if (Object.keys(tree).length === 0) return value;
  const found = Object.entries(tree).flatMap(([step, below]) => {
    const key = step === '.' ? undefined : findStep(value, step);
    return key === undefined ? [] : [{ key, part: extractFields(child(value, key), below) }];
  });
  if (Array.isArray(value)) return found.sort((a, b) => Number(a.key) - Number(b.key)).map(({ part }) => part);
  return Object.fromEntries(found.map(({ key, part }) => [key, part]));
}
