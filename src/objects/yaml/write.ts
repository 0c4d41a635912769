import { defineScalarTag, dump, DUMP_SCHEMA, NOT_RESOLVED } from 'js-yaml';
import { getOrSet } from '../../base/collections.ts';
import { BIDIRECTIONAL, safeJson } from '../data/json.ts';
import { isMap, type JsonObject } from '../data/values.ts';
import { resolvePlain } from './scalars.ts';

// Resolving as kubectl does makes the writer quote every string that kubectl would take for something else.
const schema = DUMP_SCHEMA.withTags(
  defineScalarTag('tag:yaml.org,2002:int', {
    implicit: true,
    resolve: (text) => {
      const value = resolvePlain(text);
      return typeof value === 'number' || typeof value === 'bigint' ? value : NOT_RESOLVED;
    },
    identify: (value) => typeof value === 'number' || typeof value === 'bigint',
    represent: String,
  }),
);

const dumped = (value: unknown): string => dump(value, { schema, noRefs: true, lineWidth: -1, quoteStyle: 'double' });

/** js-yaml chooses a style with regular expressions that overflow the stack on a few megabytes. */
const LONGEST_STYLED = 1024 * 1024;
/** A longer key needs a `?` before it. */
const LONGEST_SIMPLE_KEY = 1000;

/** Whether a value is written as a JSON string, and not by js-yaml, which would print the marks that reorder text. */
function needsJson(value: unknown): value is string {
  return typeof value === 'string' && (value.length > LONGEST_STYLED || BIDIRECTIONAL.test(value));
}

function dumpedKey(key: string): string {
  if (!needsJson(key)) return dumped({ [key]: 0 }).slice(0, -' 0\n'.length);
  const json = safeJson(key);
  return json.length > LONGEST_SIMPLE_KEY ? `? ${json}\n:` : `${json}:`;
}

function dumpedScalar(value: unknown): string {
  // The second entry keeps a block of text from ending the document.
  return needsJson(value) ? safeJson(value) : dumped({ a: value, b: 0 }).slice('a: '.length, -'\nb: 0\n'.length);
}

/** js-yaml spends most of its time choosing quotes, so this writer lays out blocks itself and caches scalars. */
export function yamlWriter(): (value: unknown) => string {
  const [keys, scalars] = [new Map<string, string>(), new Map<unknown, string>()];
  const indented = (text: string, margin: string): string =>
    text.includes('\n') ? text.replace(/\n(?=[^\n])/g, `\n${margin}`) : text;
  const keyText = (key: string): string => getOrSet(keys, key, () => dumpedKey(key));
  const scalarText = (value: unknown): string => getOrSet(scalars, value, () => dumpedScalar(value));

  const inline = (value: unknown, margin: string): string =>
    Array.isArray(value) ? '[]' : isMap(value) ? '{}' : indented(scalarText(value ?? null), margin);

  /** `lead` replaces the margin on the first line, which may follow a dash. Returns false if there are no entries. */
  const addBlock = (lines: string[], value: unknown, margin: string, lead: string): boolean => {
    const [isList, inner, start] = [Array.isArray(value), `${margin}  `, lines.length];
    for (const key of isList || isMap(value) ? Object.keys(value as object) : []) {
      const item = (value as JsonObject)[key];
      if (item === undefined && !isList) continue;
      const head = (lines.length === start ? lead : margin) + (isList ? '-' : indented(keyText(key), margin));
      const isNested =
        typeof item === 'object' && addBlock(lines, item, inner, isList ? `${head} ` : `${head}\n${inner}`);
      if (!isNested) lines.push(`${head} ${inline(item, margin)}\n`);
    }
    return lines.length > start;
  };
  return (value) => {
    const lines: string[] = [];
    return addBlock(lines, value, '', '') ? lines.join('') : needsJson(value) ? `${safeJson(value)}\n` : dumped(value);
  };
}

export function toYaml(documents: readonly unknown[]): string {
  return documents.map(yamlWriter()).join('---\n');
}
