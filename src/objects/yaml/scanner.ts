// The lexical half of the YAML reader: white space, comments and the five styles of scalar.
// Long runs are crossed with `indexOf` and regular expressions, which are fast before the JIT has warmed up.

const TAB = 9;
export const NEWLINE = 10;
const SPACE = 32;
export const HASH = 35;
export const COLON = 58;

/** Never quotes the text: the line may hold a secret. */
export class YamlError extends Error {
  readonly offset: number;

  constructor(message: string, offset: number) {
    super(message);
    this.offset = offset;
  }
}

const SPACES = / */y;
const BLOCK_PLAIN_END = /\n|:(?=[ \t\n])|[ \t](?=#)/g;
const FLOW_PLAIN_END = /[\n,[\]{}]|:(?=[ \t\n])|[ \t](?=#)/g;
const DOUBLE_QUOTED_END = /["\\\n]/g;
const SINGLE_QUOTED_END = /['\n]/g;
const BLOCK_HEADER = /[|>](?:([1-9])([+-])?|([+-])([1-9])?)?[ \t]*(?:#[^\n]*)?\n/y;

// prettier-ignore
const ESCAPES = new Map(Object.entries({
  0: '\0', a: '\x07', b: '\b', t: '\t', '\t': '\t', n: '\n', v: '\v', f: '\f', r: '\r', e: '\x1b', ' ': ' ', '"': '"',
  "'": "'", '\\': '\\', N: '\x85', _: '\xa0', L: '\u2028', P: '\u2029',
}));
const HEX_ESCAPE = /x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}/y;
const SURROGATE_PAIR = /u(d[89ab][\da-f]{2})\\u(d[c-f][\da-f]{2})/iy;

export function isBlank(code: number): boolean {
  return code === SPACE || code === NEWLINE || code === TAB;
}

function fold(lineBreaks: number): string {
  return lineBreaks === 1 ? ' ' : '\n'.repeat(lineBreaks - 1);
}

export class Scanner {
  /** Ends with a line break, and has no other kind of line break than `\n`. */
  readonly text: string;
  position: number;
  lineStart: number;
  /** Where the first token of the current line starts. */
  #firstToken = -1;
  /** JSON has two escapes that kubectl's YAML lacks. */
  readonly #jsonEscapes: boolean;

  constructor(text: string, start: number, jsonEscapes: boolean) {
    this.text = text;
    this.position = start;
    this.lineStart = start === 0 ? 0 : text.lastIndexOf('\n', start - 1) + 1;
    this.#jsonEscapes = jsonEscapes;
    this.#firstToken = start;
  }

  fail(message: string, offset = this.position): never {
    throw new YamlError(message, offset);
  }

  peek(ahead = 0): number {
    return this.text.charCodeAt(this.position + ahead);
  }

  column(): number {
    return this.position - this.lineStart;
  }

  startsLine(): boolean {
    return this.position === this.#firstToken;
  }

  /** At `-`, `?` or `:` used as an indicator, not as the start of a word. */
  atIndicator(code: number): boolean {
    return this.peek() === code && isBlank(this.peek(1));
  }

  atDocumentEnd(): boolean {
    if (this.position !== this.lineStart) return false;
    const { text, position } = this;
    if (position >= text.length) return true;
    return (text.startsWith('---', position) || text.startsWith('...', position)) && isBlank(this.peek(3));
  }

  match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.position;
    const found = pattern.exec(this.text);
    if (found) this.position = pattern.lastIndex;
    return found;
  }

  skipBlanks(): void {
    for (let code = this.peek(); code === SPACE || code === TAB; code = this.peek()) this.position++;
  }

  /** Moves to the next token, past comments and line breaks. */
  skip(inFlow = false): void {
    const { text } = this;
    let position = this.position;
    let atLineStart = position === this.lineStart;
    let tab = -1;
    while (position < text.length) {
      const code = text.charCodeAt(position);
      if (code === SPACE) position++;
      else if (code === NEWLINE) {
        this.lineStart = position + 1;
        position = this.#endOfSpaces(position + 1);
        atLineStart = true;
        tab = -1;
      } else if (code === HASH) position = text.indexOf('\n', position);
      else if (code === TAB) tab = position++;
      else break;
    }
    if (atLineStart && tab >= 0 && !inFlow) this.fail('a tab cannot indent a line; use spaces', tab);
    if (atLineStart) this.#firstToken = position;
    this.position = position;
  }

  #endOfSpaces(from: number): number {
    SPACES.lastIndex = from;
    SPACES.test(this.text);
    return SPACES.lastIndex;
  }

  /** The part of a plain scalar that is on this line. Stops at whatever ends it. */
  plainLine(inFlow: boolean): string {
    const pattern = inFlow ? FLOW_PLAIN_END : BLOCK_PLAIN_END;
    const start = this.position;
    pattern.lastIndex = start;
    let end = pattern.test(this.text) ? pattern.lastIndex - 1 : start;
    this.position = end;
    while (end > start && isBlank(this.text.charCodeAt(end - 1))) end--;
    return this.text.slice(start, end);
  }

  /** A plain scalar, which goes on over the lines that are indented more than `indent`. */
  plain(indent: number, inFlow: boolean): string {
    let value = this.plainLine(inFlow);
    while (this.peek() === NEWLINE) {
      const { position, lineStart } = this;
      const lineBreaks = this.#crossLines();
      const code = this.peek();
      const ended = (!inFlow && this.column() <= indent) || code === HASH || this.atDocumentEnd();
      const more = ended ? '' : this.plainLine(inFlow);
      if (more === '') {
        this.position = position;
        this.lineStart = lineStart;
        break;
      }
      value += fold(lineBreaks) + more;
    }
    if (!inFlow && this.peek() === COLON) this.fail('a value cannot contain ": "; quote it, or check the indentation');
    return value;
  }

  #crossLines(): number {
    let lineBreaks = 0;
    while (this.position < this.text.length && this.peek() === NEWLINE) {
      lineBreaks++;
      this.lineStart = this.position + 1;
      this.position = this.#endOfSpaces(this.lineStart);
      if (this.position < this.text.length) this.skipBlanks();
    }
    return lineBreaks;
  }

  quoted(): string {
    const { text } = this;
    const start = this.position++;
    const quote = text.charAt(start);
    const pattern = quote === '"' ? DOUBLE_QUOTED_END : SINGLE_QUOTED_END;
    let value = '';
    for (;;) {
      if (this.atDocumentEnd()) this.fail('the quotes are never closed', start);
      pattern.lastIndex = this.position;
      pattern.test(text);
      const end = pattern.lastIndex - 1;
      const run = text.slice(this.position, end);
      this.position = end;
      if (this.peek() === NEWLINE) {
        let length = run.length;
        while (length > 0 && isBlank(run.charCodeAt(length - 1))) length--;
        value += run.slice(0, length) + fold(this.#crossLines());
        continue;
      }
      value += run;
      this.position++;
      if (text[end] === '\\') value += this.#escape();
      else if (quote === "'" && text[this.position] === "'") value += text[this.position++];
      else return value;
    }
  }

  #escape(): string {
    if (this.peek() === NEWLINE) return '\n'.repeat(this.#crossLines() - 1);
    const letter = this.text.charAt(this.position);
    const simple = letter === '/' && this.#jsonEscapes ? '/' : ESCAPES.get(letter);
    if (simple !== undefined) {
      this.position++;
      return simple;
    }
    const pair = this.#jsonEscapes ? this.match(SURROGATE_PAIR) : null;
    if (pair) return String.fromCharCode(parseInt(pair[1] ?? '', 16), parseInt(pair[2] ?? '', 16));
    const hex =
      this.match(HEX_ESCAPE) ?? this.fail('unknown escape after a backslash; double it, or use single quotes');
    const point = parseInt(hex[0].slice(1), 16);
    if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)) this.fail('the escape is not a Unicode character');
    return String.fromCodePoint(point);
  }

  /** A `|` or `>` scalar inside a collection that is indented by `parentIndent`. Ends at the start of a line. */
  block(parentIndent: number): string {
    const { text } = this;
    const header = this.match(BLOCK_HEADER) ?? this.fail('the text of a block must start on the line after | or >');
    const chomping = header[2] ?? header[3];
    const given = header[1] ?? header[4];
    let indent = given ? Math.max(parentIndent, 0) + Number(given) : -1;
    let widestBlank = 0;
    const lines: string[] = [];
    let position = this.position;
    while (position < text.length) {
      const content = this.#endOfSpaces(position);
      const end = text.indexOf('\n', content);
      const spaces = content - position;
      if (indent < 0) {
        widestBlank = Math.max(widestBlank, spaces);
        if (content < end) indent = Math.max(widestBlank, parentIndent + 1, 1);
      }
      if (content < end && spaces < indent) break;
      lines.push(indent >= 0 && end > position + indent ? text.slice(position + indent, end) : '');
      position = end + 1;
    }
    this.position = this.lineStart = position;

    const total = lines.length;
    while (lines.at(-1) === '') lines.pop();
    const body = header[0].startsWith('|') ? lines.join('\n') : foldLines(lines);
    const lastBreak = chomping !== '-' && lines.length > 0 ? '\n' : '';
    return body + lastBreak + (chomping === '+' ? '\n'.repeat(total - lines.length) : '');
  }
}

/** In a `>` scalar, a line break between two lines that are not indented further becomes a space. */
function foldLines(lines: readonly string[]): string {
  let folded = '';
  let lineBreaks = 0;
  let previousFolds = false;
  for (const line of lines) {
    if (line !== '') {
      const folds = !isBlank(line.charCodeAt(0));
      folded += (previousFolds && folds ? fold(lineBreaks) : '\n'.repeat(lineBreaks)) + line;
      previousFolds = folds;
      lineBreaks = 0;
    }
    lineBreaks++;
  }
  return folded;
}
