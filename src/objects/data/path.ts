import { getOrSet, groupBy } from '../../base/collections.ts';
import { attempt } from '../../base/errors.ts';
import { equal, isMap, own, type JsonObject } from './values.ts';

/** A map key, a list index, or the list item that has these fields. */
export type PathElement = string | number | JsonObject;
export type Path = readonly PathElement[];
/** A path of only keys and indexes, as resolved against one object. */
export type Location = readonly (string | number)[];

/** Matches every item of a list: the `[*]` of a written path. */
export const EVERY_ITEM: JsonObject = Object.freeze({});

const BARE_KEY = /^[\w$-]+$/;
const QUOTED = /"(?:[^"\\]|\\.)*"|'[^']*'/.source;
const STEP = new RegExp(`\\.?((?:[^.[\\]\\s\\\\]|\\\\.)+)|\\.?\\[((?:${QUOTED}|[^\\]"'])*)\\]`, 'y');
const SELECTOR_FIELD = new RegExp(`([^=,]+)=(${QUOTED}|[^,]*)`, 'g');
const PATH_IN_LIST = new RegExp(`(?:\\[(?:${QUOTED}|[^\\]])*\\]|[^,\\s])+`, 'g');

/** `spec.containers[name=app].image`, `data["app.conf"]`, `rules[0]` */
export function formatPath(path: Path): string {
  const steps = path.map((step, index) => {
    if (typeof step === 'number') return `[${step}]`;
    if (typeof step === 'string')
      return BARE_KEY.test(step) ? (index ? `.${step}` : step) : `[${JSON.stringify(step)}]`;
    const fields = Object.entries(step).map(([key, value]) => `${key}=${formatSelectorValue(value)}`);
    return `[${fields.join(',') || '*'}]`;
  });
  return steps.join('');
}

function formatSelectorValue(value: unknown): string {
  return typeof value === 'string' && /^[\w./:-]+$/.test(value) ? value : JSON.stringify(value);
}

/** Reads what `formatPath` writes, the paths in the server's errors, and JSON Pointers. */
export function parsePath(text: string): Path | undefined {
  if (text.startsWith('/')) {
    const steps = text.slice(1).split('/');
    return steps.map((step) => (step === '*' ? EVERY_ITEM : step.replaceAll('~1', '/').replaceAll('~0', '~')));
  }
  const path: PathElement[] = [];
  const scanner = new RegExp(STEP);
  while (scanner.lastIndex < text.length) {
    const match = scanner.exec(text);
    if (!match) return undefined;
    path.push(match[1]?.replace(/\\(.)/g, '$1') ?? bracketStep(match[2] ?? ''));
  }
  return path.length > 0 ? path : undefined;
}

/** Splits at commas and white space, but not inside brackets. */
export function splitPaths(text: string): string[] {
  return text.match(PATH_IN_LIST) ?? [];
}

function bracketStep(inside: string): PathElement {
  if (inside === '*' || inside === '') return EVERY_ITEM;
  if (/^\d+$/.test(inside)) return Number(inside);
  if (/^["']/.test(inside) || !inside.includes('=')) return unquote(inside);
  return Object.fromEntries(
    [...inside.matchAll(SELECTOR_FIELD)].map(([, key = '', value = '']) => [key, unquote(value)]),
  );
}

function unquote(text: string): string {
  if (!/^["']/.test(text)) return text;
  return attempt(() => String(JSON.parse(text))) ?? text.slice(1, -1);
}

/** Whether a list item has a selector's fields. A port's protocol is part of its key, and defaults to TCP. */
function hasKey(item: unknown, selector: JsonObject): boolean {
  return Object.entries(selector).every(([field, wanted]) => {
    const value = keyField(item, field);
    const written = typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
    return equal(value, wanted) || written === wanted;
  });
}

function keyField(item: unknown, field: string): unknown {
  return own(item, field) ?? (field === 'protocol' ? 'TCP' : undefined);
}

/** The keys or indexes of `container` that a step selects. A map key is selected whether or not it is present. */
export function select(container: unknown, step: PathElement): (string | number)[] {
  if (!Array.isArray(container)) {
    if (typeof step !== 'object') return [String(step)];
    return step === EVERY_ITEM && isMap(container) ? Object.keys(container) : [];
  }
  if (typeof step === 'object') return container.flatMap((item, index) => (hasKey(item, step) ? [index] : []));
  return /^\d+$/.test(String(step)) && Number(step) < container.length ? [Number(step)] : [];
}

export type Selector = typeof select;

/** Below this length, a list is searched faster than it is indexed. */
const SHORT_LIST = 16;

/**
 * A `select` for many look-ups, which indexes each long list once. It notices a list that grows or shrinks, but not an
 * item whose key is edited in place.
 */
export function indexedSelector(): Selector {
  const indexes = new WeakMap<unknown[], Map<string, Map<string, number[]>>>();
  // Values that `hasKey` takes as equal have the same text.
  const textOf = (values: unknown[]): string =>
    values.map((value) => (typeof value === 'object' ? '' : String(value as string))).join('\0');
  return (list, step) => {
    if (!Array.isArray(list) || typeof step !== 'object' || list.length < SHORT_LIST) return select(list, step);
    const fields = Object.keys(step);
    if (!indexes.has(list)) indexes.set(list, new Map());
    const index = getOrSet(indexes.get(list)!, [list.length, ...fields].join('\0'), () =>
      groupBy(list.keys(), (position) => textOf(fields.map((field) => keyField(list[position], field)))),
    );
    return (index.get(textOf(Object.values(step))) ?? []).filter((position) => hasKey(list[position], step));
  };
}

export function child(container: unknown, key: string | number): unknown {
  return Array.isArray(container) ? container[Number(key)] : own(container, String(key));
}

/** Every place in `value` that the path leads to. */
export function locate(value: unknown, path: Path, selector: Selector = select): Location[] {
  const [step, ...rest] = path;
  if (value === undefined) return [];
  if (step === undefined) return [[]];
  return selector(value, step).flatMap((key) =>
    locate(child(value, key), rest, selector).map((tail) => [key, ...tail]),
  );
}

export function valuesAt(value: unknown, path: Path): unknown[] {
  return locate(value, path).map((location) => location.reduce(child, value));
}
