// JSON that keeps 64-bit integers exact, which Node 20's own cannot.

const MAY_HOLD_LARGE_INTEGER = /[:,[]\s*-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** The marks that reorder text, with which a line can be made to read as something else. */
export const BIDIRECTIONAL = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/;
/** Those marks, and the control characters and line breaks that `JSON.stringify` leaves as they are. */
const UNSAFE = new RegExp(`[\\x7f-\\x9f\\u2028\\u2029\\ufeff\\ufffe\\uffff]|${BIDIRECTIONAL.source}`, 'g');

/** A number where that is exact, a bigint in the rest of the int64 range, and beyond it a float, as on the server. */
export function exactInteger(value: bigint): number | bigint {
  const approximate = Number(value);
  return Number.isSafeInteger(approximate) || BigInt.asIntN(64, value) !== value ? approximate : value;
}

export function parseJson(text: string): unknown {
  if (!MAY_HOLD_LARGE_INTEGER.test(text)) return JSON.parse(text);
  const mark = unusedMark();
  const marked = text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,}$/.test(token) ? `"${mark}${token}"` : token));
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(mark) ? exactInteger(BigInt(value.slice(mark.length))) : value,
  );
}

export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, null, indent);
  } catch {
    const mark = unusedMark();
    const marked = JSON.stringify(
      value,
      (_key, item: unknown) => (typeof item === 'bigint' ? mark + item : item),
      indent,
    );
    return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
  }
}

/** Writes each character that `pattern` matches as a JSON escape. */
export function escapeInJson(json: string, pattern: RegExp): string {
  return json.replace(pattern, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** JSON that is safe to show on a terminal or in a review. A YAML parser reads it unchanged too. */
export function safeJson(value: unknown, indent?: number): string {
  return escapeInJson(stringifyJson(value, indent), UNSAFE);
}

/** JSON that a YAML parser reads unchanged. It escapes only these characters: YAML refuses escaped surrogates. */
export function jsonForYaml(value: unknown): string {
  return escapeInJson(stringifyJson(value), /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g);
}

function unusedMark(): string {
  return `int-${crypto.randomUUID()}:`;
}

/** Undefined if the text is not JSON. */
export function tryParseJson(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}
