// Keeps Secret values out of everything that trueup shows.

import { stringifyJson } from './data/json.ts';
import { mapAt, mapValues, own, type JsonObject } from './data/values.ts';
import type { Difference } from './diff.ts';
import type { KubeObject } from './types.ts';
import { LAST_APPLIED_ANNOTATION } from './well-known.ts';

const HIDDEN = '(hidden)';
/** A value shorter than this is hidden only as a whole word, or "1" would garble every message. */
const DISTINCTIVE_LENGTH = 5;

export type Scrub = (text: string) => string;

export function isSecret(object: KubeObject): boolean {
  return object.kind === 'Secret' && object.apiVersion === 'v1';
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

/** Hides these objects' Secret values, in each spelling that a server or a webhook might quote. */
export function scrubberFor(objects: Iterable<KubeObject | undefined>): Scrub {
  const values = [...objects].flatMap((object) =>
    object && isSecret(object) ? Object.values(mapAt(object, 'data')) : [],
  );
  const spellings = new Set(values.filter((value) => typeof value === 'string').flatMap(spellingsOf));
  const longestFirst = [...spellings].filter((spelling) => spelling.trim()).sort((a, b) => b.length - a.length);
  return (text) => longestFirst.reduce(hide, text);
}

function spellingsOf(encoded: string): string[] {
  const bytes = Buffer.from(encoded, 'base64');
  const plain = bytes.toString();
  const lines = plain.split('\n').map((line) => line.trim());
  const goBytes = `[${bytes.join(' ')}]`;
  const parts = lines.filter((line) => line.length >= DISTINCTIVE_LENGTH);
  return [encoded, plain, plain.trim(), JSON.stringify(plain).slice(1, -1), ...(plain ? [goBytes] : []), ...parts];
}

function hide(text: string, value: string): string {
  if (!text.includes(value)) return text;
  if (value.length >= DISTINCTIVE_LENGTH) return text.replaceAll(value, HIDDEN);
  const literal = value.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return text.replace(new RegExp(`(?<![\\w./-])${literal}(?![\\w/-]|\\.\\w)`, 'g'), HIDDEN);
}

/** The object, safe to show. A Secret's values are hidden, and so are its annotations, which may quote them. */
export function redacted(object: KubeObject): KubeObject {
  if (!isSecret(object)) return object;
  const hidden = (map: JsonObject): Record<string, string> => mapValues(map, () => HIDDEN);
  const { annotations } = object.metadata;
  return {
    ...object,
    metadata: { ...object.metadata, annotations: annotations && hidden(annotations) },
    data: hidden(mapAt(object, 'data')),
  };
}

/** Whether a difference between two states of an object must be shown without its values. */
export function sensitivity(before: KubeObject, after: KubeObject): (difference: Difference) => boolean {
  const scrub = scrubberFor([before, after]);
  return ({ path, before: was, after: is }) => {
    // Other tools keep a whole earlier manifest in an annotation, with values that the object no longer has.
    if (path[2] === LAST_APPLIED_ANNOTATION) return true;
    if (!isSecret(before)) return false;
    if (path[0] === 'data' || path[0] === 'stringData') return true;
    const text = stringifyJson([was, is]);
    return scrub(text) !== text || (path[1] === 'annotations' && /[{]|data\b|[\w+/=]{40}/i.test(text));
  };
}
