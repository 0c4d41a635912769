// Keeps Secret values, and the hidden fields of other objects, out of everything that trueup shows.

import type { Problem } from '../base/errors.ts';
import { Excerpts } from './data/excerpts.ts';
import { stringifyJson } from './data/json.ts';
import { child, locate } from './data/path.ts';
import { copyOf, isMap, mapAt, mapValues, own, put, type JsonObject } from './data/values.ts';
import type { Difference } from './diff.ts';
import { hiddenPathsOf, hiddenValuesOf, overlaps } from './hidden-fields.ts';
import type { Origin } from './origin.ts';
import type { KubeObject } from './types.ts';
import { HIDDEN_ANNOTATION, LAST_APPLIED_ANNOTATION } from './well-known.ts';

const HIDDEN = '(hidden)';

export type Scrub = (text: string) => string;

export function isSecret(object: KubeObject): boolean {
  return object.kind === 'Secret' && object.apiVersion === 'v1';
}

/** Whether it is a Secret, or has hidden fields. */
export function holdsSecrets(object: KubeObject): boolean {
  return isSecret(object) || object.metadata?.annotations?.[HIDDEN_ANNOTATION] !== undefined;
}

/** Whether the object is one of trueup's own Secrets, such as an app's parent, a checkpoint or a hub's credentials. */
export function isOwnRecord(object: KubeObject): boolean {
  return isSecret(object) && String(object.type).startsWith('trueup.dev/');
}

/** The decoded value of one key of a Secret. */
export function bytesIn(secret: KubeObject | undefined, key: string): Buffer | undefined {
  const encoded = own(secret?.data, key);
  return typeof encoded === 'string' ? Buffer.from(encoded, 'base64') : undefined;
}

/** Hides the values of the Secrets among these objects, as `scrubberForValues` does, and the origin's parameters. */
export function scrubberFor(objects: Iterable<KubeObject | undefined>, origin?: Origin): Scrub {
  const scrub = scrubberForValues([...objects].flatMap(secretValuesOf));
  return (text) => scrub(origin?.scrub?.(text) ?? text);
}

/** For what is said about an object's state, which may quote its hidden fields, such as an image. */
export function hidingFieldsOf(object: KubeObject): Scrub {
  return scrubberForValues(hiddenValuesOf(object));
}

/** What a Secret holds under `data` and `stringData`, valid or not, and the values of any object's hidden fields. */
export function secretValuesOf(object: KubeObject | undefined): unknown[] {
  // In an argument or a setting, the secret is most likely what follows the name.
  const withTail = (value: unknown): unknown[] => [
    value,
    typeof value === 'string' && /^[\w.-]+(?:=|: )(.+)$/.exec(value)?.[1],
  ];
  const hidden = object ? hiddenValuesOf(object).flatMap(withTail) : [];
  if (!object || !isSecret(object)) return hidden;
  const decoded = (value: unknown): unknown[] => {
    if (typeof value !== 'string') return [value];
    const bytes = Buffer.from(value, 'base64');
    return bytes.toString('base64') === value ? [bytes] : [bytes, value];
  };
  return [isMap(object.data) ? Object.values(object.data).map(decoded) : object.data, object.stringData, ...hidden];
}

/**
 * Hides strings, numbers and bytes, also those inside lists and maps, however a program has quoted, escaped, encoded or
 * cut them. The first message indexes the values, so keep the function for the next.
 */
export function scrubberForValues(values: Iterable<unknown>): Scrub {
  const leaves = leavesOf([...values]);
  let excerpts: Excerpts | undefined;
  return (text) => {
    if (leaves.length === 0 || !text) return text;
    excerpts ??= new Excerpts(leaves.map((leaf) => Buffer.from(leaf)));
    let [shown, done] = ['', -1];
    for (const [start, end] of excerpts.in(text).sort(([a], [b]) => a - b)) {
      if (start > done) shown += text.slice(Math.max(done, 0), start) + HIDDEN;
      done = Math.max(done, end);
    }
    return shown + text.slice(Math.max(done, 0));
  };
}

function leavesOf(root: unknown): (string | Uint8Array)[] {
  const leaves: (string | Uint8Array)[] = [];
  // A Set visits what is added while it is iterated, and each value once, even in a cycle.
  const values = new Set([root]);
  for (const value of values) {
    if (typeof value === 'string' || value instanceof Uint8Array) leaves.push(value);
    else if (typeof value === 'number' || typeof value === 'bigint') leaves.push(String(value));
    else if (typeof value === 'object' && value) for (const inner of Object.values(value)) values.add(inner);
  }
  return leaves;
}

/** The problem, with its message and hint scrubbed. */
export function scrubbedProblem(problem: Problem, scrub: Scrub): Problem {
  return { ...problem, message: scrub(problem.message), ...(problem.hint && { hint: scrub(problem.hint) }) };
}

/** The object, safe to show. A Secret's values are hidden, and so are its annotations, which may quote them. */
export function redacted(given: KubeObject): KubeObject {
  const object = withoutHiddenValues(given);
  if (!isSecret(object)) return object;
  const hidden = (map: JsonObject): Record<string, string> => mapValues(map, () => HIDDEN);
  const { annotations } = object.metadata;
  return {
    ...object,
    metadata: { ...object.metadata, annotations: annotations && hidden(annotations) },
    data: hidden(mapAt(object, 'data')),
  };
}

function withoutHiddenValues(object: KubeObject): KubeObject {
  const paths = hiddenPathsOf(object);
  if (paths.length === 0) return object;
  const copy = copyOf(object);
  for (const path of [...paths, ['metadata', 'annotations', LAST_APPLIED_ANNOTATION]])
    for (const location of locate(copy, path))
      put(location.slice(0, -1).reduce<unknown>(child, copy) as JsonObject, String(location.at(-1)), HIDDEN);
  return copy;
}

/** Whether a difference between two states of an object must be shown without its values. */
export function sensitivity(before: KubeObject, after: KubeObject): (difference: Difference) => boolean {
  const scrub = scrubberFor([before, after]);
  const quotes = (text: string): boolean => scrub(text) !== text;
  const hidden = [before, after].flatMap(hiddenPathsOf);
  return ({ path, before: was, after: is, reordered }) => {
    // Other tools keep a whole earlier manifest in an annotation, with values that the object no longer has.
    if (path[2] === LAST_APPLIED_ANNOTATION) return true;
    if (!reordered && hidden.some((one) => overlaps(one, path))) return true;
    if (!isSecret(before)) return hidden.length > 0 && !reordered && quotes(stringifyJson([was, is]));
    if (path[0] === 'data' || path[0] === 'stringData') return true;
    const text = stringifyJson([was, is]);
    return quotes(text) || (path[1] === 'annotations' && /[{]|data\b|[\w+/=]{40}/i.test(text));
  };
}
