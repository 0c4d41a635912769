import { BIDIRECTIONAL, escapeInJson } from '../../src/objects/data/json.ts';

const UNSEEN = new RegExp(`(?!\\t)\\p{Cc}|${BIDIRECTIONAL.source}`, 'gu');

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

export function capitalise(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The server's messages are clauses. One that opens with a name, such as `team-a/shop`, keeps its case. */
export function sentence(text: string): string {
  return (/^[a-z]+[ ,:]/.test(text) ? capitalise(text) : text) + (/[.!?]$/.test(text) ? '' : '.');
}

/** Whether each word of a search is somewhere in the texts. */
export function matches(search: string, ...texts: (string | undefined)[]): boolean {
  const all = texts.join(' ').toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

/** Spells out control characters and the marks that reorder text, with which a change could pass for another. */
export function visible(line: string): string {
  return escapeInJson(line, UNSEEN);
}

export function classes(...names: (string | false | undefined)[]): string {
  return names.filter(Boolean).join(' ');
}
