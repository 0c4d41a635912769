// Finds where a text quotes any of some values, whole or in part, in time linear in the text and the values.
//
// Quoting, folding and joining add or change white space, quotes, backslashes and plus signs. So both sides are
// compared by their "outline": their other characters, in lower case.

import { decodedReading, unescapedReadings, type Range, type Reading } from './readings.ts';

/** The shortest excerpt that is recognised wherever in a value it comes from. */
const GRAM = 6;
/** A value shorter than this is found only as a whole word, or "1" would garble every message. */
const DISTINCTIVE_LENGTH = 5;
/** The shortest start of a value that is recognised before an ellipsis. */
const SHORTEST_START = 3;
/** Up to these lengths, a message may share plain words with a value by chance, such as "namespace". */
const LONGEST_PHRASE = 11;
const LONGEST_WORD = 16;

const NONE: readonly number[] = [];
const IGNORED = /[\s"'`\\+\ufffd]+/g;
const WORD_CHARACTER = /[\p{L}\p{N}]/u;
const PLAIN_WORD = /^(?:\p{Lu}?\p{Ll}+(?:\p{Lu}\p{Ll}{2,})*|\p{Lu}+)$/u;
const ELLIPSIS_AFTER = /^["'`]?(?:\.\.\.|…|\*\*\*)/;
const ELLIPSIS_BEFORE = /(?:\.\.\.|…|\*\*\*)["'`]?$/;
/** A password in a URL, or in a file of settings. Programs take such values apart before they complain. */
const CREDENTIAL = /:\/\/[^\s:/@]*:([^\s/@]+)@|(?:pass|pwd|secret|token|key)\w{0,9}["']? ?[:=] ?["']?([^\s"',;&]+)/gi;
/** V8 quotes one character, and ten on each side of it. */
const JSON_PARSE_ERROR = /(?<=Unexpected token )('[^]{1,12}?', )([^]{1,200}?)(?= is not valid JSON)/g;

export class Excerpts {
  /** The outlines of all values, one after the other. */
  readonly #outlines: string;
  /** A hash table with open addressing: for each distinct run of `GRAM` characters, its place in `#outlines`, plus 1. */
  readonly #grams: Int32Array;
  /** The outlines of the values and lines that are short enough to pass for plain words. */
  readonly #wholes = new Set<string>();
  readonly #wholeLengthsByInitial = new Map<string, Set<number>>();
  readonly #starts = new Set<string>();
  readonly #words = new Set<string>();
  /** Values of nothing but quotes and the like, which have no outline. */
  readonly #literals = new Set<string>();

  constructor(values: Iterable<Buffer>) {
    const outlines = new Set<string>();
    for (const bytes of values) {
      const texts = [...new Set([bytes.toString(), bytes.toString('latin1')])];
      for (const text of new Set(
        texts.flatMap((each) => firstAndLast(unescapedReadings(each)).map((reading) => reading.text)),
      ))
        outlines.add(this.#add(text, text === texts[0]));
      if (bytes.length > 0 && bytes.length <= LONGEST_PHRASE)
        for (const spelling of [bytes.toString('base64'), `[${bytes.join(' ')}]`]) this.#addWhole(outlineOf(spelling));
    }
    this.#outlines = [...outlines].join('');
    this.#grams = new Int32Array(Math.ceil(this.#outlines.length * 1.5) + 1);
    let start = 0;
    for (const { length } of outlines) {
      for (let at = start; at + GRAM <= start + length; at++) this.#grams[this.#slotOf(this.#outlines, at)] = at + 1;
      start += length;
    }
  }

  /** The ranges of `text` that quote a value. They are in no order, and may overlap. */
  in(text: string): Range[] {
    const readings = unescapedReadings(text);
    const decoded = firstAndLast(unescapedReadings(decodedReading(readings.at(-1)!)));
    return [
      ...readings.flatMap((reading) => [...this.#inReading(reading, false), ...this.#inJsonParseErrors(reading)]),
      ...decoded.flatMap((reading) => [...this.#inReading(reading, true)]),
    ];
  }

  /** Returns the outline. */
  #add(text: string, isAsStored: boolean): string {
    const outline = outlineOf(text);
    if (!outline && text.trim()) this.#literals.add(text.trim());
    if (outline.length <= LONGEST_WORD && (isAsStored || outline.length >= SHORTEST_START)) this.#addWhole(outline);
    for (let length = SHORTEST_START; length < GRAM; length++) {
      const start = outline.slice(0, length);
      this.#starts.add(start);
      // A mix of letters and digits is no ordinary word, so it needs no ellipsis.
      if (length > SHORTEST_START && /[a-z]\d|\d[a-z]/.test(start)) this.#addWhole(start);
    }
    const credentials = [...text.matchAll(CREDENTIAL)].map((match) => match[1] ?? match[2]!);
    for (const part of [...text.split('\n'), ...credentials].map(outlineOf))
      if (part.length >= DISTINCTIVE_LENGTH && part.length <= LONGEST_WORD) this.#addWhole(part);
    for (const word of wordsOf(text)) if (word.length <= LONGEST_WORD) this.#words.add(word.toLowerCase());
    return outline;
  }

  #addWhole(outline: string): void {
    if (!outline) return;
    this.#wholes.add(outline);
    const lengths = this.#wholeLengthsByInitial.get(outline[0]!) ?? new Set();
    this.#wholeLengthsByInitial.set(outline[0]!, lengths.add(outline.length));
  }

  /** The slot that holds the gram at `at`, or else the empty slot where the gram belongs. */
  #slotOf(outline: string, at: number): number {
    let hash = 0;
    for (let i = 0; i < GRAM; i++) hash = Math.imul(hash ^ (hash >>> 15) ^ outline.charCodeAt(at + i), 0x9e3779b1);
    for (let slot = (hash >>> 1) % this.#grams.length; ; slot = (slot + 1) % this.#grams.length) {
      const place = this.#grams[slot]! - 1;
      let same = 0;
      while (place >= 0 && same < GRAM && this.#outlines.charCodeAt(place + same) === outline.charCodeAt(at + same))
        same++;
      if (place < 0 || same === GRAM) return slot;
    }
  }

  /** The longest ranges of an outline in which every gram is a value's. */
  *#runsIn(outline: string): Generator<Range> {
    const isKnown = (at: number): boolean =>
      at + GRAM <= outline.length && this.#grams[this.#slotOf(outline, at)] !== 0;
    for (let at = 0; at < outline.length; at++) {
      if (!isKnown(at)) continue;
      const start = at;
      while (isKnown(at + 1)) at++;
      yield [start, at + GRAM];
    }
  }

  /** A `noisy` reading has random characters in it, among which very short values would be found by chance. */
  *#inReading({ text, source }: Reading, noisy: boolean): Generator<Range> {
    const outline = outlineOf(text);
    const places = placesOf(text, outline);
    const inText = (start: number, end: number): Range => [places[start]!, places[end - 1]! + 1];

    for (let at = 0; at < outline.length; at++) {
      for (const length of this.#wholeLengthsByInitial.get(outline[at]!) ?? NONE) {
        if (at + length > outline.length || !this.#wholes.has(outline.slice(at, at + length))) continue;
        const range = inText(at, at + length);
        // Across a gap, the end of one word and the start of the next would often spell a short value.
        const isUnbroken = range[1] - range[0] === length;
        const isDistinctive = length >= DISTINCTIVE_LENGTH && (isUnbroken || length > GRAM || !cutsWord(text, range));
        if (isDistinctive || (!noisy && standsAlone(text, range))) yield source(...range);
      }
      if (noisy || !'.…*'.includes(outline[at]!) || !ELLIPSIS_AFTER.test(outline.slice(at, at + 3))) continue;
      for (let start = Math.max(0, at - GRAM + 1); start <= at - SHORTEST_START; start++)
        if (this.#starts.has(outline.slice(start, at)) && !isInsideWord(text, places[start]!))
          yield source(...inText(start, at));
    }
    for (const [start, end] of this.#runsIn(outline)) {
      const run = inText(start, end);
      const original = source(...run);
      const isEncoded = noisy && original[1] - original[0] > run[1] - run[0];
      const excerpt = isEncoded ? run : noisy ? undefined : this.#excerptIn(text, run);
      if (excerpt) yield source(...excerpt);
    }
    for (const literal of noisy ? [] : this.#literals) {
      for (let at = text.indexOf(literal); at >= 0; at = text.indexOf(literal, at + literal.length))
        if (literal.length >= SHORTEST_START) yield source(at, at + literal.length);
    }
  }

  /** The part of a run that is a quotation. Undefined if the text shares the run with a value by chance. */
  #excerptIn(text: string, run: Range): Range | undefined {
    const lengthOf = (range: Range): number => outlineOf(text.slice(...range)).length;
    if (lengthOf(run) > LONGEST_WORD) return run;
    let [start, end] = run;
    while (start < end && isInsideWord(text, start)) start++;
    while (start < end && isInsideWord(text, end)) end--;
    const inner = text.slice(start, end);
    const words: Range = [end - inner.trimStart().length, start + inner.trimEnd().length];
    const isGlued = lengthOf(run) >= GRAM + 2 && lengthOf(run) - lengthOf(words) >= DISTINCTIVE_LENGTH;
    if (isGlued && /[^\p{L}\s.:/-]/u.test(text.slice(...run))) return run;
    if (lengthOf(words) < GRAM) return undefined;
    const isCut =
      ELLIPSIS_BEFORE.test(text.slice(Math.max(0, start - 4), start)) || ELLIPSIS_AFTER.test(text.slice(end, end + 4));
    return isCut || !this.#isPlain(text.slice(...words)) ? words : undefined;
  }

  /** Whether a phrase is a few whole words of the values, with no digit or symbol such as a password has. */
  #isPlain(phrase: string): boolean {
    const words = wordsOf(phrase);
    return (
      !/[^\p{L}\s"'`.,:;/()[\]{}_-]/u.test(phrase) &&
      (words.length === 1 || words.join('').length <= LONGEST_PHRASE) &&
      words.every((word) => PLAIN_WORD.test(word) && this.#words.has(word.toLowerCase()))
    );
  }

  *#inJsonParseErrors({ text, source }: Reading): Generator<Range> {
    for (const { 0: match, 2: quoted = '', index } of text.matchAll(JSON_PARSE_ERROR)) {
      const outline = outlineOf(quoted.replace(/^\.\.\.|\.\.\.$/g, ''));
      if (outline.length < GRAM || !this.#runsIn(outline).next().done) yield source(index, index + match.length);
    }
  }
}

/** Binary data has many layers of chance escapes, and those between the two ends are not worth their time. */
function firstAndLast(readings: readonly Reading[]): Reading[] {
  return readings.filter((_, index) => index === 0 || index === readings.length - 1);
}

function outlineOf(text: string): string {
  // Only ASCII is folded, since folding other letters can change a text's length.
  return text.replace(IGNORED, '').replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

/** For each character of the outline, its place in the text. */
function placesOf(text: string, outline: string): Int32Array {
  const places = new Int32Array(outline.length);
  for (let at = 0, kept = 0; kept < outline.length; at++) {
    const code = text.charCodeAt(at);
    if ((code >= 0x41 && code <= 0x5a) || code === outline.charCodeAt(kept)) places[kept++] = at;
  }
  return places;
}

function wordsOf(text: string): string[] {
  return text.match(/[\p{L}\p{N}]{1,64}/gu) ?? [];
}

function isInsideWord(text: string, at: number): boolean {
  return WORD_CHARACTER.test(text[at - 1] ?? '') && WORD_CHARACTER.test(text[at] ?? '');
}

function cutsWord(text: string, [start, end]: Range): boolean {
  return isInsideWord(text, start) || isInsideWord(text, end);
}

/** Whether the range is no part of a longer name, number, address or path. */
function standsAlone(text: string, [start, end]: Range): boolean {
  const before = text.slice(Math.max(0, start - 2), start);
  return !/(?:[\w/-]|(?<!\.)\.)$/.test(before) && !/^(?:[\w/-]|\.\w)/.test(text.slice(end, end + 2));
}
