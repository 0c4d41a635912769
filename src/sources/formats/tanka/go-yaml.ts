// YAML as Tanka reads and writes it, which is as Go's yaml.v3 does. What it writes ends up in ConfigMaps, and their
// hashes in Pods, so another layout would restart workloads.

import { isMap } from '../../../objects/data/values.ts';
import { parseDocuments } from '../../../objects/yaml/documents.ts';
import { resolvePlain } from '../../../objects/yaml/scalars.ts';

const INDENT = 4;
const LONGEST_SIMPLE_KEY = 128;
const UNPRINTABLE = /[^\n\t\x20-\x7e\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd]/u;
const NOT_PLAIN = /^([ #,[\]{}&*!|>'"%@`]|[-?:]( |$)|---|\.\.\.)|:( |$)| #| $/;
const TIMESTAMP = /^\d{4}-\d\d?-\d\d?([Tt]\d\d?:\d\d?:\d\d?(\.\d+)?(Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:\d\d?(\.\d+)?)?$/;
const BASE_60 = /^[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?$/;
const ESCAPES = new Map(
  '\0\x07\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029'.split('').map((raw, at) => [raw, '0abtnvfre"\\NLP'[at]]),
);

/** Unlike kubectl, it takes `yes`, `on` and their like for text. */
export function parseGoYaml(text: string, file: string): unknown[] {
  const resolve = (plain: string): unknown => {
    const value = resolvePlain(plain);
    return typeof value === 'boolean' && !/^(true|false)$/i.test(plain) ? plain : value;
  };
  return parseDocuments(text, file, { resolve, repeatedKeys: 'last-wins' }).map(({ value }) => value);
}

export function toGoYaml(value: unknown): string {
  return `${block(value, 0) ?? scalar(value, INDENT)}\n`;
}

/** A map or a list that has entries, without the margin of its first line. */
function block(value: unknown, indent: number): string | undefined {
  const margin = `\n${' '.repeat(indent)}`;
  const afterIndicator = (item: unknown): string => block(item, indent + 2) ?? scalar(item, indent + 2);
  if (Array.isArray(value)) return value.map((item) => `- ${afterIndicator(item)}`).join(margin) || undefined;
  const inner = indent - (indent % INDENT) + INDENT;
  const entries = Object.entries(isMap(value) ? value : {}).sort(([a], [b]) => compareKeys(a, b));
  const lines = entries.map(([key, item]) => {
    if (key.includes('\n') || Buffer.byteLength(key) > LONGEST_SIMPLE_KEY)
      return `? ${scalar(key, inner)}${margin}: ${afterIndicator(item)}`;
    const nested = block(item, inner);
    return `${scalar(key, inner)}:${nested ? `\n${' '.repeat(inner)}${nested}` : ` ${scalar(item, inner)}`}`;
  });
  return lines.join(margin) || undefined;
}

function scalar(value: unknown, indent: number): string {
  if (typeof value === 'number') return number(value);
  if (typeof value !== 'string') return JSON.stringify(value);
  if (UNPRINTABLE.test(value)) return doubleQuoted(value);
  if (value.includes('\n')) return / (\n|$)/.test(value) ? doubleQuoted(value) : literal(value, indent);
  if (resolvePlain(value) !== value || value.includes('\t') || TIMESTAMP.test(value) || BASE_60.test(value))
    return doubleQuoted(value);
  if (value === '<<') return doubleQuoted(value);
  return NOT_PLAIN.test(value) ? `'${value.replaceAll("'", "''")}'` : value;
}

/** Every number is a float to Go here, so a million is `1e+06`. */
function number(value: number): string {
  const [digits, exponent = ''] = value.toExponential().split('e');
  const isPlain = Number(exponent) >= -4 && Number(exponent) < 6;
  return isPlain ? String(value) : `${digits}e${exponent[0]}${exponent.slice(1).padStart(2, '0')}`;
}

function literal(text: string, indent: number): string {
  // Go drops a line break at the start, and hints at the wrong margin inside a list. Quotes keep the text whole.
  if (/^[\n\t]/.test(text) || (text.startsWith(' ') && indent % INDENT !== 0)) return doubleQuoted(text);
  const chomping = text.endsWith('\n\n') ? '+' : text.endsWith('\n') ? '' : '-';
  const lines = text.replace(/\n$/, '').replace(/^(?=.)/gm, ' '.repeat(indent));
  return `|${text.startsWith(' ') ? INDENT : ''}${chomping}\n${lines}`;
}

function doubleQuoted(text: string): string {
  const escaped = (character: string): string => {
    const hex = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
    const [letter, width] = hex.length <= 2 ? ['x', 2] : hex.length <= 4 ? ['u', 4] : ['U', 8];
    return `\\${ESCAPES.get(character) ?? letter + hex.padStart(width, '0')}`;
  };
  return `"${text.replace(new RegExp(`["\\\\\\n\\t]|${UNPRINTABLE.source}`, 'gu'), escaped)}"`;
}

/** Numbers within keys go by their value, and letters come after other characters, except after a digit. */
function compareKeys(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const [x, y] = [a[at], b[at]];
  if (x === undefined || y === undefined) return a.length - b.length;
  const [isXLetter, isYLetter] = [x, y].map((character) => /\p{L}/u.test(character));
  const [shared = ''] = /\d*$/.exec(a.slice(0, at)) ?? [];
  if (isXLetter !== isYLetter) return isXLetter === (shared !== '') ? -1 : 1;
  const [m = '', n = ''] = [a, b].map((key) => shared + (/^\d*/.exec(key.slice(at))?.[0] ?? ''));
  return Number(m) - Number(n) || m.length - n.length || (x < y ? -1 : 1);
}
