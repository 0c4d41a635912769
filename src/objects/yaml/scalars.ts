// What an unquoted scalar means to kubectl, whose YAML library follows neither version 1.1 nor 1.2 exactly.

import { exactInteger } from '../data/json.ts';

const WORDS = new Map<string, boolean | null>([
  ...'y Y yes Yes YES on On ON true True TRUE'.split(' ').map((word) => [word, true] as const),
  ...'n N no No NO off Off OFF false False FALSE'.split(' ').map((word) => [word, false] as const),
  ...['', '~', 'null', 'Null', 'NULL'].map((word) => [word, null] as const),
]);

const INTEGER = /^([-+]?)(?:(0x[\da-f]+|0o[0-7]+|0b[01]+|[1-9]\d*)|0([0-7]*))$/i;
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;

/** `.inf` and `.nan` give NaN, for the caller to refuse. */
export function resolvePlain(text: string): string | number | bigint | boolean | null {
  const first = text.charCodeAt(0);
  const mayBeNumber = first <= 57 && first >= 43; // + , - . / and the digits
  if (!mayBeNumber) {
    const word = text.length <= 5 ? WORDS.get(text) : undefined;
    return word === undefined ? text : word;
  }
  if (NOT_FINITE.test(text)) return NaN;
  const digits = text.replaceAll('_', '');
  const integer = INTEGER.exec(digits);
  // No integer has more than 20 digits, and converting millions of them would take seconds.
  if (integer && !/^[1-9]\d{20}/.test(integer[2] ?? '')) {
    const magnitude = BigInt(integer[2] ?? `0o0${integer[3]}`);
    if (magnitude < 2n ** 64n) return exactInteger(integer[1] === '-' ? -magnitude : magnitude);
  }
  const float = FLOAT.test(digits) ? Number(digits) : NaN;
  // Adding zero turns -0 into 0.
  return Number.isFinite(float) ? float + 0 : text;
}

/** Undefined if the text is not of the tag's type. A tag that kubectl does not know leaves a string. */
export function resolveTagged(text: string, tag: string): unknown {
  const value = resolvePlain(text);
  switch (tag.replace(/^!<tag:yaml\.org,2002:(.*)>$/, '!!$1')) {
    case '!!null':
      return value === null ? null : undefined;
    case '!!bool':
      return typeof value === 'boolean' ? value : undefined;
    case '!!int':
      return typeof value === 'bigint' || Number.isInteger(value) ? value : undefined;
    case '!!float':
      return typeof value === 'bigint' || Number.isFinite(value) ? Number(value) : undefined;
    case '!!binary':
      return /^[A-Za-z0-9+/=\s]*$/.test(text) ? Buffer.from(text, 'base64').toString() : undefined;
    default:
      return text;
  }
}
