// Lines of styled text. Whatever comes from manifests and servers leaves them with its escapes made visible.

import { groupBy } from '../base/collections.ts';
import { BIDIRECTIONAL, escapeInJson } from '../objects/data/json.ts';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan' | 'magenta';

/** Control characters, and the marks that reorder text. */
const UNSAFE = new RegExp(`[\\0-\\x1f\\x7f-\\x9f\\u2028\\u2029]|${BIDIRECTIONAL.source}`, 'g');

/** A piece of a line: plain text, or text with a style. */
export type Span = string | readonly [Style, string];
export type Line = readonly Span[];

export function plainText(line: Line): string {
  return visible(line.map(textOf).join(''));
}

export const textOf = (span: Span): string => (typeof span === 'string' ? span : span[1]);

export function visible(text: string): string {
  return escapeInJson(text.replaceAll('\t', '  '), UNSAFE);
}

/** Such as "2 ready, 1 failed". */
export function tally<Item>(items: readonly Item[], wordOf: (item: Item) => string | undefined): string {
  return [...groupBy(items, wordOf)].map(([word, some]) => `${some.length} ${word}`).join(', ');
}
