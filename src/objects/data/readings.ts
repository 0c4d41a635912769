// Undoes the ways in which programs quote a value, and remembers where in the quoted text each character came from.

/** A text, after some quoting has been undone. */
export interface Reading {
  readonly text: string;
  /** The range of the original text that the range from `start` to `end` of this reading stands for. */
  readonly source: (start: number, end: number) => Range;
}

export type Range = readonly [start: number, end: number];

/** JSON inside JSON inside a URL inside a log line is as deep as quoting goes. */
const MOST_LAYERS = 5;

const ESCAPE = new RegExp(
  [
    /\\(?:u\{[\da-fA-F]{1,6}\}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|x[\da-fA-F]{2}|[0-3][0-7]{2}|[^])/,
    /%[\da-fA-F]{2}/,
    /&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|amp|lt|gt|quot|apos);/,
    // UTF-8, one character for each byte, as undoing `%C3%A9` or `\xc3\xa9` leaves it.
    /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);
/** The escapes of Go, JavaScript, YAML and HTML that go by a name. */
const NAMED: Readonly<Record<string, string>> = {
  '\\0': '\0',
  '\\a': '\x07',
  '\\b': '\b',
  '\\t': '\t',
  '\\n': '\n',
  '\\v': '\v',
  '\\f': '\f',
  '\\r': '\r',
  '\\e': '\x1b',
  '\\N': '\x85',
  '\\_': '\xa0',
  '\\L': '\u2028',
  '\\P': '\u2029',
  '&amp;': '&',
  '&lt;': '<',
  '&gt;': '>',
  '&quot;': '"',
  '&apos;': "'",
};
/** `[84 114]`, `84 114 48 117`, `{0x54, 0x72}`, `<Buffer 54 72>`, and a run of base64 or hex. Each may have been cut short. */
const BYTES =
  /\[[\d\s,+']+\]?|\b\d{2,3}(?:,? ?\b\d{2,3}\b){3,}|\{0x[\da-fx\s,+]+\}?|<Buffer [\da-f ]+>?|[\w+/-]{7}[\w+/-]*(?:\n *[\w+/]{2,7}(?==))?={0,2}/g;

/** The text as it is, and after each layer of escapes is undone. Any of them may be the one that holds the value. */
export function unescapedReadings(original: string | Reading): Reading[] {
  const readings: Reading[] = [
    typeof original === 'string' ? { text: original, source: (start, end) => [start, end] } : original,
  ];
  while (readings.length <= MOST_LAYERS) {
    const last = readings.at(-1)!;
    const next = rewrite(last, ESCAPE, unescape);
    if (next.text === last.text) break;
    readings.push(next);
  }
  return readings;
}

/** The text with its base64, hex and lists of bytes decoded. Ordinary long words turn into noise. */
export function decodedReading(reading: Reading): Reading {
  return rewrite(reading, BYTES, decodeBytes);
}

function unescape(escape: string): string {
  if (Object.hasOwn(NAMED, escape)) return NAMED[escape]!;
  if (escape[0]! > '\x7f') return Buffer.from(escape, 'latin1').toString();
  if (escape.length === 2) return escape[1]!;
  const radix = /^\\\d/.test(escape) ? 8 : /^&#\d/.test(escape) ? 10 : 16;
  const code = Number.parseInt(escape.replace(/[^\da-f]/gi, ''), radix);
  return code <= 0x10ffff ? String.fromCodePoint(code) : escape;
}

function decodeBytes(token: string): string {
  const listed = (pattern: RegExp, radix: number): Buffer[] => [
    Buffer.from((token.match(pattern) ?? []).map((byte) => Number.parseInt(byte, radix))),
  ];
  // A run may begin with characters that are no part of the encoding, so each alignment is tried.
  const aligned = (encoding: BufferEncoding, offsets: number[]): Buffer[] =>
    offsets.map((offset) => Buffer.from(token.slice(offset), encoding));
  let candidates: Buffer[];
  if (/^\[|^\d+[, ]/.test(token)) candidates = listed(/\d+/g, 10);
  else if (token[0] === '{' || token[0] === '<') candidates = listed(/(?<=0x| )[\da-f]{1,2}\b/g, 16);
  else candidates = [...aligned('base64', [0, 1, 2, 3]), ...aligned('hex', [0, 1, 2])];
  return candidates.map((bytes) => bytes.toString('latin1')).join('\0');
}

/** Replaces each match. Every character of a replacement stands for the whole of its match. */
function rewrite(parent: Reading, pattern: RegExp, replace: (match: string) => string): Reading {
  const edits: { start: number; end: number; parentStart: number; parentEnd: number }[] = [];
  let growth = 0;
  const text = parent.text.replace(pattern, (match: string, parentStart: number) => {
    const replacement = replace(match);
    const start = parentStart + growth;
    edits.push({ start, end: start + replacement.length, parentStart, parentEnd: parentStart + match.length });
    growth += replacement.length - match.length;
    return replacement;
  });
  const inParent = (index: number): Range => {
    let [low, high] = [0, edits.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (edits[middle]!.start <= index) low = middle + 1;
      else high = middle;
    }
    const edit = edits[low - 1];
    if (edit && index < edit.end) return [edit.parentStart, edit.parentEnd];
    const start = edit ? edit.parentEnd + index - edit.end : index;
    return [start, start + 1];
  };
  return { text, source: (start, end) => parent.source(inParent(start)[0], inParent(end - 1)[1]) };
}
