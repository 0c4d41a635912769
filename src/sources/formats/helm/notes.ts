// Hides Secrets' values in a chart's notes. An error loses every excerpt of such a value, but notes are meant to be read,
// and a Secret that holds a configuration file shares many words with them. Pure.

import { unescape } from 'node:querystring';
import { stringifyJson } from '../../../objects/data/json.ts';
import { isSecret, scrubberForValues, secretValuesOf } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import type { SourceContext } from '../../context.ts';

const HIDDEN = '(hidden)';
const WORD = /[^\s"'`:@=,;()<>]+/g;
/** A shorter value is hidden only where it stands alone, since `admin` is also part of `admin-password`. */
const SHORTEST_DISTINCT = 8;

export function safeNotes(
  notes: string,
  rendered: readonly KubeObject[],
  lookedUp: readonly KubeObject[],
  { params, decrypted }: Pick<SourceContext, 'params' | 'decrypted'>,
): string {
  if (!notes) return notes;
  const held = [...rendered, ...lookedUp].flatMap(secretValuesOf).flat(2).filter(Boolean).map(String);
  // A password may be only a part of a value, such as a URL. Unlike the other parts, it is nowhere else in the release.
  const shown = stringifyJson(rendered.filter((object) => !isSecret(object)));
  const isHeld = (text: string): boolean =>
    text.length >= SHORTEST_DISTINCT && held.some((value) => value.includes(text)) && !shown.includes(text);
  const values = [...held, ...passwordsIn(params, isHeld)].filter((value) => value.trim());
  const spellings = values.flatMap((value) => [value.trim(), Buffer.from(value).toString('base64')]);

  let text = scrubberForValues([decrypted])(notes);
  for (const value of spellings.sort((a, b) => b.length - a.length)) {
    const isPartOfWord = (at: number, whole: string): boolean =>
      /[\w-]/.test((whole[at - 1] ?? '') + (whole[at + value.length] ?? ''));
    text = text.replaceAll(value, (_, at: number, whole: string) =>
      value.length < SHORTEST_DISTINCT && isPartOfWord(at, whole) ? value : HIDDEN,
    );
  }
  const isEncoded = (word: string): boolean =>
    [unescape(word.replaceAll('+', ' ')), String(Buffer.from(word, 'base64'))].some((plain) =>
      values.some((value) => value.length >= SHORTEST_DISTINCT && plain.includes(value)),
    );
  return text.replace(WORD, (word) => (isHeld(word.replace(/[.!?]$/, '')) || isEncoded(word) ? HIDDEN : word));
}

function passwordsIn(params: unknown, isHeld: (text: string) => boolean): string[] {
  return Object.entries(typeof params === 'object' ? (params ?? {}) : {}).flatMap(([key, value]: [string, unknown]) => {
    if (typeof value !== 'string') return passwordsIn(value, isHeld);
    return /(pass(word|wd)?|pwd|token)$/i.test(key) || isHeld(value) ? value : [];
  });
}
