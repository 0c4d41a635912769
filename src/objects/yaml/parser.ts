// The grammar half of the YAML reader. It accepts all that kubectl accepts, which is more than the specification and
// its libraries do: for example, a bracket closed at the indentation of its key.

import { LIMITS } from '../data/limits.ts';
import { isMap, put, type JsonObject } from '../data/values.ts';
import { resolvePlain, resolveTagged } from './scalars.ts';
import { COLON, HASH, isBlank, NEWLINE, Scanner } from './scanner.ts';

const code = (character: string): number => character.charCodeAt(0);
const [DASH, QUESTION, COMMA, STAR] = [code('-'), code('?'), code(','), code('*')];
const [AMPERSAND, BANG, PIPE, GREATER] = [code('&'), code('!'), code('|'), code('>')];
const [OPEN_LIST, CLOSE_LIST, OPEN_MAP, CLOSE_MAP] = [code('['), code(']'), code('{'), code('}')];
const [DOUBLE_QUOTE, SINGLE_QUOTE] = [code('"'), code("'")];
const RESERVED = new Set(Array.from(',[]{}#&*!|>\'"%@`', code));

const ANCHOR = /[&*]([\w-]+)(?=[\s?:,\]}])/y;
const TAG = /!(?:<[^>\s]*>|\S*)/y;
const JSON_LITERAL = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?)$/;
const MERGE = Symbol('<<');

type Key = string | typeof MERGE;

interface Properties {
  anchor?: string;
  tag?: string;
}

/** `json-like` is YAML that opens with a bracket: it may also use JSON's escapes, and concatenate documents. */
export type Syntax = 'yaml' | 'json-like' | 'json';

/** For each map and list, the offset of each of its entries. */
export type Offsets = Map<unknown, Map<string | number, number>>;

export interface ParserOptions {
  syntax: Syntax;
  start?: number;
  /** What the aliases of the whole file have expanded to so far. */
  aliasBudget: { spent: number };
  /** kubectl keeps the last value. In a manifest that would hide a mistake, so by default it is an error. */
  repeatedKeys?: 'last-wins' | undefined;
  /** What an unquoted scalar means, if not what it means to kubectl. */
  resolve?: ((text: string) => unknown) | undefined;
  /** Filled in if given. */
  offsets?: Offsets;
  warn?: (message: string, offset: number) => void;
}

export class Parser extends Scanner {
  readonly #options: ParserOptions;
  readonly #anchors = new Map<string, unknown>();
  /** The keys of a map that came from `<<`, and so may be written again. */
  readonly #merged = new Map<JsonObject, Set<string>>();
  #depth = 0;
  #aliasBytesInDocument = 0;

  constructor(text: string, options: ParserOptions) {
    super(text, options.start ?? 0, options.syntax !== 'yaml');
    this.#options = options;
  }

  /** The next document and where it starts, or undefined at the end of the text. */
  nextDocument(): { value: unknown; offset: number } | undefined {
    const isYaml = this.#options.syntax === 'yaml';
    for (this.skip(!isYaml); this.position < this.text.length; this.skip(!isYaml)) {
      if (this.atDocumentEnd()) this.position += 3;
      else if (!(this.column() === 0 && this.match(/%(?:YAML|TAG) [^\n]*/y))) break;
    }
    if (this.position >= this.text.length) return undefined;

    this.#anchors.clear();
    this.#merged.clear();
    this.#aliasBytesInDocument = 0;
    const offset = this.position;
    if (!isYaml && this.#atBracket()) return { value: this.#inline(-1, true), offset };
    if (this.#options.syntax === 'json') this.fail('expected { or [');
    const value = this.#block(-1, true, false);
    this.skip();
    if (!this.atDocumentEnd()) this.fail('unexpected text; check the indentation, or put --- between documents');
    return { value, offset };
  }

  /**
   * A node inside a collection indented by `indent`. After `- ` it is `compact`: a collection may start on the same
   * line. As a map's value, it may be a list that is indented no more than the key.
   */
  #block(indent: number, compact: boolean, isMapValue: boolean, outer?: Properties): unknown {
    this.skip();
    const startsLine = this.startsLine();
    const column = this.column();
    if (startsLine) {
      const isInside = column > indent || (column === indent && isMapValue && this.atIndicator(DASH));
      if (!isInside || this.atDocumentEnd()) return this.#scalar('', true, outer);
    }
    if (startsLine || compact) {
      if (this.atIndicator(DASH)) return this.#remember(this.#blockList(column), outer);
      const offset = this.position;
      const key = this.#blockKey(column);
      if (key !== undefined) return this.#remember(this.#blockMap(column, key, offset), outer);
    }
    const next = this.peek();
    if (next === AMPERSAND || next === BANG) return this.#block(indent, false, isMapValue, this.#properties(outer));
    if (next === PIPE || next === GREATER) return this.#scalar(this.block(indent), false, outer);
    return this.#inline(indent, false, outer);
  }

  #blockList(indent: number): unknown[] {
    const list: unknown[] = [];
    this.#enter();
    do {
      this.#mark(list, list.length, this.position++);
      list.push(this.#block(indent, true, false));
    } while (this.#continues(indent) && this.atIndicator(DASH));
    this.#depth--;
    return list;
  }

  #blockMap(indent: number, firstKey: Key, firstOffset: number): JsonObject {
    const map: JsonObject = {};
    this.#enter();
    for (let key = firstKey, offset = firstOffset; ;) {
      const isExplicit = this.text.charCodeAt(offset) === QUESTION && isBlank(this.text.charCodeAt(offset + 1));
      this.#set(map, key, this.#block(indent, isExplicit, true), offset);
      if (!this.#continues(indent)) break;
      offset = this.position;
      key =
        this.#blockKey(indent) ??
        this.fail('expected "key: value"; check the colon, the space after it and the indentation');
    }
    this.#depth--;
    return map;
  }

  /** Whether the collection at `indent` has another line. */
  #continues(indent: number): boolean {
    this.skip();
    if (!this.startsLine()) this.fail('unexpected text after a value; quote the whole value');
    const column = this.column();
    if (column < indent || this.atDocumentEnd()) return false;
    return column === indent || this.fail('the indentation matches no line above');
  }

  /** Reads a key and its colon, or reads nothing. */
  #blockKey(indent: number): Key | undefined {
    const { position, lineStart } = this;
    if (this.atIndicator(QUESTION)) {
      this.position++;
      const key = this.#toKey(this.#block(indent, true, false), position);
      if (this.#continues(indent) && this.atIndicator(COLON)) this.position++;
      return key;
    }
    let next = this.peek();
    const properties = next === AMPERSAND || next === BANG ? this.#properties() : undefined;
    next = this.peek();
    const isQuoted = next === DOUBLE_QUOTE || next === SINGLE_QUOTE;
    let text: string | undefined;
    if (isQuoted) text = this.quoted();
    else if (next === STAR) text = this.match(ANCHOR)?.[1];
    else if (this.#atPlain()) text = this.plainLine(false);
    this.skipBlanks();
    if (text === undefined || this.lineStart !== lineStart || !this.atIndicator(COLON)) {
      this.position = position;
      this.lineStart = lineStart;
      return undefined;
    }
    this.position++;
    if (next === STAR) return this.#toKey(this.#anchored(text, position), position);
    return text === '<<' && !isQuoted ? MERGE : this.#toKey(this.#scalar(text, !isQuoted, properties), position);
  }

  #atBracket(): boolean {
    return this.peek() === OPEN_MAP || this.peek() === OPEN_LIST;
  }

  #atPlain(): boolean {
    const next = this.peek();
    if (next === DASH || next === QUESTION || next === COLON) return !isBlank(this.peek(1));
    return next !== NEWLINE && !RESERVED.has(next);
  }

  /** A node that needs no indentation to be understood: a bracketed collection, an alias or a scalar. */
  #inline(indent: number, inFlow: boolean, properties?: Properties): unknown {
    const next = this.peek();
    if (next === OPEN_MAP) return this.#remember(this.#flowMap(), properties);
    if (next === OPEN_LIST) return this.#remember(this.#flowList(), properties);
    if (next === DOUBLE_QUOTE || next === SINGLE_QUOTE) return this.#scalar(this.quoted(), false, properties);
    const start = this.position;
    if (next === STAR) return this.#anchored(this.match(ANCHOR)?.[1] ?? '', start);
    if (!this.#atPlain()) {
      this.fail(
        next === DASH
          ? 'a list cannot start on the line of its key'
          : 'a value cannot start with this character; quote it',
      );
    }
    const text = this.plain(indent, inFlow);
    if (this.#options.syntax === 'json' && !JSON_LITERAL.test(text))
      this.fail('not valid JSON; a comma or quotes may be missing', start);
    return this.#scalar(text, true, properties);
  }

  #flowList(): unknown[] {
    const list: unknown[] = [];
    for (const opening = this.#open(); this.#hasEntry(CLOSE_LIST, opening); this.#endEntry(CLOSE_LIST, opening)) {
      const offset = this.position;
      this.#mark(list, list.length, offset);
      const item = this.#flowNode(opening);
      if (this.peek() !== COLON) list.push(item);
      else list.push(this.#flowEntry({}, this.#toKey(item, offset), offset, opening));
    }
    return list;
  }

  #flowMap(): JsonObject {
    const map: JsonObject = {};
    for (const opening = this.#open(); this.#hasEntry(CLOSE_MAP, opening); this.#endEntry(CLOSE_MAP, opening)) {
      if (this.atIndicator(QUESTION)) this.position++;
      const offset = this.position;
      const key = this.#flowNode(opening);
      const merges = key === '<<' && this.text.startsWith('<<', offset);
      this.#flowEntry(map, merges ? MERGE : this.#toKey(key, offset), offset, opening);
    }
    return map;
  }

  #flowEntry(map: JsonObject, key: Key, offset: number, opening: number): JsonObject {
    const hasValue = this.peek() === COLON;
    if (hasValue) this.position++;
    else if (this.#options.syntax === 'json') this.fail('expected a colon');
    this.#set(map, key, hasValue ? this.#flowNode(opening) : null, offset);
    return map;
  }

  #flowNode(opening: number): unknown {
    let next = this.#nextInFlow(opening);
    const properties = next === AMPERSAND || next === BANG ? this.#properties() : undefined;
    if (properties) next = this.#nextInFlow(opening);
    if (next === COMMA || next === CLOSE_MAP || next === CLOSE_LIST) {
      return this.#options.syntax === 'json' ? this.fail('a value is missing') : this.#scalar('', true, properties);
    }
    const value = this.#inline(-1, true, properties);
    this.#nextInFlow(opening);
    return value;
  }

  #open(): number {
    this.#enter();
    return this.position++;
  }

  #nextInFlow(opening: number): number {
    this.skip(true);
    return this.atDocumentEnd() ? this.fail('the bracket is never closed', opening) : this.peek();
  }

  #hasEntry(closing: number, opening: number): boolean {
    const next = this.#nextInFlow(opening);
    if (next === COMMA) this.fail('a value is missing before the comma');
    if (next !== closing) return true;
    this.position++;
    this.#depth--;
    return false;
  }

  #endEntry(closing: number, opening: number): void {
    const next = this.#nextInFlow(opening);
    if (next === COMMA) this.position++;
    else if (next !== closing) this.fail(`expected a comma or ${String.fromCharCode(closing)}`);
  }

  #properties(earlier?: Properties): Properties {
    const properties = { ...earlier };
    for (let next = this.peek(); next === AMPERSAND || next === BANG; next = this.peek()) {
      if (properties[next === BANG ? 'tag' : 'anchor'] !== undefined)
        this.fail('a value can have only one anchor and one tag');
      if (next === BANG) properties.tag = this.match(TAG)?.[0];
      else properties.anchor = this.match(ANCHOR)?.[1] ?? this.fail('a value that starts with & must be quoted');
      this.skipBlanks();
      if (this.peek() === HASH) break;
    }
    return properties;
  }

  #scalar(text: string, isPlain: boolean, properties?: Properties): unknown {
    let value: unknown = text;
    if (properties?.tag) value = resolveTagged(text, properties.tag);
    else if (isPlain) value = (this.#options.resolve ?? resolvePlain)(text);
    if (value === undefined) this.fail('the value is not of the type that its tag names');
    if (Number.isNaN(value)) this.fail('JSON cannot hold infinity or NaN; quote the value if it is text');
    return this.#remember(value, properties);
  }

  #toKey(value: unknown, offset: number): string {
    if (typeof value === 'string') return value;
    if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
    const isTemplate = this.text.startsWith('{{', offset - 1);
    return this.fail(
      isTemplate ? '{{ … }} is a template that has not been rendered' : 'a key must be text or a number',
      offset,
    );
  }

  #set(map: JsonObject, key: Key, value: unknown, offset: number): void {
    if (key === MERGE) return this.#merge(map, value, offset);
    const isRepeated = Object.hasOwn(map, key) && !this.#merged.get(map)?.delete(key);
    if (isRepeated && !this.#options.repeatedKeys) this.fail(`the key ${JSON.stringify(key)} is repeated`, offset);
    put(map, key, value);
    this.#mark(map, key, offset);
  }

  #merge(map: JsonObject, value: unknown, offset: number): void {
    const merged = this.#merged.get(map) ?? new Set();
    this.#merged.set(map, merged);
    // Of several maps the first wins, so it is laid down last.
    for (const source of Array.isArray(value) ? value.toReversed() : [value]) {
      if (!isMap(source)) this.fail('<< takes a map or a list of maps', offset);
      for (const [key, item] of Object.entries(source)) {
        if (Object.hasOwn(map, key) && !merged.has(key)) {
          this.#options.warn?.(
            `<< overrides the key ${JSON.stringify(key)} written before it, as in kubectl; put << first to keep that value`,
            offset,
          );
        }
        merged.add(key);
        put(map, key, item);
        this.#mark(map, key, offset);
      }
    }
  }

  #remember<Value>(value: Value, properties: Properties | undefined): Value {
    if (properties?.anchor !== undefined) this.#anchors.set(properties.anchor, value);
    return value;
  }

  /** An anchor is known only once its value is complete, so a value cannot contain itself. */
  #anchored(name: string, offset: number): unknown {
    if (!this.#anchors.has(name))
      this.fail('the alias names no earlier anchor; text that starts with * must be quoted', offset);
    return this.#expand(this.#anchors.get(name));
  }

  /** Copies an anchored value, so that its uses can be edited apart, and counts the copy against the alias limits. */
  #expand(value: unknown): unknown {
    const bytes = 4 + (typeof value === 'string' ? value.length : 0);
    this.#aliasBytesInDocument += bytes;
    this.#options.aliasBudget.spent += bytes;
    if (
      this.#aliasBytesInDocument > LIMITS.aliasBytesPerDocument ||
      this.#options.aliasBudget.spent > LIMITS.aliasBytesPerFile
    ) {
      this.fail(
        `aliases expand past the limit of ${LIMITS.aliasBytesPerDocument >> 20} MiB a document and ${LIMITS.aliasBytesPerFile >> 20} MiB a file`,
      );
    }
    if (typeof value !== 'object' || value === null) return value;
    this.#enter();
    const copy = Array.isArray(value)
      ? value.map((item) => this.#expand(item))
      : Object.fromEntries(Object.entries(value).map(([key, item]) => [this.#expand(key), this.#expand(item)]));
    this.#depth--;
    return copy;
  }

  #enter(): void {
    if (++this.#depth > LIMITS.nesting) this.fail(`nested deeper than the limit of ${LIMITS.nesting} levels`);
  }

  #mark(container: object, key: string | number, offset: number): void {
    const { offsets } = this.#options;
    offsets?.set(container, (offsets.get(container) ?? new Map<string | number, number>()).set(key, offset));
  }
}
