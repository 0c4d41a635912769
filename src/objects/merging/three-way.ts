// Merges without a schema, from what was declared last time, as Metacontroller's "dynamic apply" does.

import { QUANTITY_MAPS, sameQuantity } from '../data/quantity.ts';
import { equal, isMap, own, put, type JsonObject } from '../data/values.ts';

/** A list is merged item by item if every item has one of these. The first that tells the items apart is used. */
const LIST_KEYS = ['containerPort', 'port', 'mountPath', 'name', 'uid', 'ip', 'path'];
const TEXTS = new Set(['data', 'binaryData', 'labels', 'annotations']);

interface MergeRules {
  /** The server stores the object through Go types: it normalises quantities, and drops empty strings. */
  readonly isTyped: boolean;
}

/** `live` with the fields of `desired` set, and without the fields that are in `last` but not in `desired`. */
export function mergeThreeWay(live: unknown, last: unknown, desired: unknown, rules: MergeRules, within = ''): unknown {
  if (isMap(live) && (desired === null || isMap(desired)))
    return mergeMaps(live, isMap(last) ? last : {}, desired ?? {}, rules, within);
  if (Array.isArray(live) && (desired === null || Array.isArray(desired))) {
    if (desired === null && last === null) return live;
    return mergeLists(live, Array.isArray(last) ? last : [], (desired ?? []) as unknown[], rules);
  }
  return desired;
}

function mergeMaps(
  live: JsonObject,
  last: JsonObject,
  desired: JsonObject,
  rules: MergeRules,
  name: string,
): JsonObject {
  const merged = { ...live };
  for (const [key, value] of Object.entries(last))
    if (value !== null && !Object.hasOwn(desired, key)) delete merged[key];
  for (const [key, value] of Object.entries(desired)) {
    const [current, previous] = [own(live, key), own(last, key)];
    const saysNothing = value === null || (value === '' && rules.isTyped && !TEXTS.has(name));
    // Typed clients send null or '' for every unset field. That clears a value once; then the server may default it.
    if (saysNothing && (current === undefined || (previous === value && typeof current !== 'object'))) continue;
    if (rules.isTyped && QUANTITY_MAPS.has(name) && sameQuantity(value, current)) continue;
    const result = mergeThreeWay(current, previous, value, rules, key);
    if (result === null && current !== null) delete merged[key];
    else put(merged, key, result);
  }
  return merged;
}

function mergeLists(live: unknown[], last: unknown[], desired: unknown[], rules: MergeRules): unknown[] {
  const keyOf = listKeyFor([live, last, desired]);
  if (!keyOf) return desired;
  const [current, previous, wanted] = [live, last, desired].map(
    (list) => new Map(list.map((item) => [keyOf(item), item])),
  ) as [Keyed, Keyed, Keyed];
  // A port whose number somebody has changed looks like theirs, but the server refuses two ports of one name.
  const names = new Set<unknown>(desired.flatMap((item) => (isPort(item) && own(item, 'name')) || []));
  const isForeign = (key: string): boolean => !previous.has(key) && !names.has(own(current.get(key), 'name'));
  const staying = [...current.keys()].filter((key) => wanted.has(key) || isForeign(key));
  let order = [...new Set([...staying, ...wanted.keys()])];
  if (!equal([...previous.keys()], [...wanted.keys()])) {
    // Our items take their new order, in the places that are ours. Others' items stay where they are.
    const ours = [...wanted.keys()];
    order = order.map((key) => (wanted.has(key) ? (ours.shift() ?? key) : key));
  }
  return order.map((key) =>
    wanted.has(key) ? mergeThreeWay(current.get(key), previous.get(key), wanted.get(key), rules) : current.get(key),
  );
}

const isPort = (item: unknown): boolean => (own(item, 'port') ?? own(item, 'containerPort')) !== undefined;

type Keyed = Map<string, unknown>;

export function listKeyFor(lists: readonly unknown[][]): ((item: unknown) => string) | undefined {
  const isScalar = (value: unknown): boolean => value !== undefined && typeof value !== 'object';
  const shared = LIST_KEYS.filter((key) => lists.every((list) => list.every((item) => isScalar(own(item, key)))));
  // TCP and UDP may share a port.
  const candidates = shared.flatMap((key) => [
    (item: unknown): string => String(own(item, key)),
    ...(/port$/i.test(key)
      ? [(item: unknown): string => JSON.stringify([String(own(item, key)), own(item, 'protocol') ?? 'TCP'])]
      : []),
  ]);
  return candidates.find((keyOf) => lists.every((list) => new Set(list.map(keyOf)).size === list.length));
}
