import { escapeInJson } from './json.ts';
import { isMap } from './values.ts';

const ESCAPED_BY_GO = /[<>&\u2028\u2029]/g;

/** The exact bytes that Go's encoding/json writes for a map, since Metacontroller compares and hashes them. */
export function goJson(value: unknown): string {
  return escapeInJson(write(value), ESCAPED_BY_GO);
}

function write(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(write).join(',')}]`;
  if (!isMap(value)) return typeof value === 'bigint' ? String(value) : JSON.stringify(value ?? null);
  const keys = Object.keys(value)
    .filter((key) => value[key] !== undefined)
    .sort(bytewise);
  return `{${keys.map((key) => `${JSON.stringify(key)}:${write(value[key])}`).join(',')}}`;
}

/** UTF-16 and UTF-8 sort alike, but for surrogates. */
function bytewise(a: string, b: string): number {
  return /[\ud800-\udfff]/.test(a + b) ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : a < b ? -1 : 1;
}
