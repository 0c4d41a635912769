import { attempt, TrueupError, type Problem } from '../../base/errors.ts';
import { stringifyJson } from '../data/json.ts';
import { child, indexedSelector, type Path, type Selector } from '../data/path.ts';
import type { DocumentText, Origin } from '../origin.ts';
import { Parser, type Offsets, type ParserOptions, type Syntax } from './parser.ts';
import { YamlError } from './scanner.ts';

export interface YamlDocument {
  readonly value: unknown;
  readonly origin: Origin;
}

export interface ParseOptions extends Pick<ParserOptions, 'repeatedKeys' | 'resolve'> {
  warn?: ((warning: Problem) => void) | undefined;
}

/** The unparsed text between two `---` lines. Anchors do not cross them, so the text alone decides its meaning. */
export interface RawDocument {
  readonly text: string;
  /** The line of the file that an offset into `text` is on. */
  lineAt(offset: number): number;
  /** Its documents, as kubectl would read them: one, or none if it is empty, or several in concatenated JSON. */
  parse(options?: ParseOptions): YamlDocument[];
}

/** The hint for text with NULs in it. */
export const UNMARKED_UTF16 = 'this looks like UTF-16 without a byte order mark; save it as UTF-8';

const CONTROL_CHARACTER = /[\0-\x08\v\f\x0e-\x1f]/;
const NEEDS_A_CLOSER_LOOK = /[\0-\x08\v-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/;
/** kubectl reads U+2028 and U+2029 as line breaks, and drops the blanks beside them. */
const UNPRINTABLE_IN_YAML = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\ufffe\uffff]|[ \t][\u2028\u2029]|[\u2028\u2029][ \t]/;

export function parseDocuments(source: string, file: string, options?: ParseOptions): YamlDocument[] {
  return [...splitDocuments(source, file)].flatMap((raw) => raw.parse(options));
}

export function* splitDocuments(source: string, file: string): Generator<RawDocument> {
  // Concatenating files leaves byte-order marks at the starts of lines.
  let whole =
    source.includes('\r') || source.includes('\ufeff')
      ? source.replace(/\r\n?/g, '\n').replace(/(?<=^|\n)\ufeff/g, '')
      : source;
  if (!whole.endsWith('\n')) whole += '\n';
  const context = { file, isJson: /\.json$/i.test(file), lineAt: lineFinder(whole), aliasBudget: { spent: 0 } };
  for (let start = 0; start < whole.length;) {
    // To kubectl this is a separator, though not to YAML.
    if (whole.startsWith('---#', start)) {
      start = whole.indexOf('\n', start) + 1;
      continue;
    }
    const end = nextSeparator(whole, start);
    const [text, offset] = [whole.slice(start, end), start];
    const lineAt = (at: number): number => context.lineAt(offset + Math.min(at, text.length - 1));
    yield { text, lineAt, parse: (options = {}) => parseRaw(text, { ...context, lineAt }, options) };
    // A bare separator is left out, so that a document's text does not depend on whether it comes first.
    start = whole.startsWith('---\n', end) ? end + 4 : end;
  }
}

/** The first line on which `character` is part of a key or a value, or of a document that cannot be read. */
export function lineOutsideComments(source: string, file: string, character: string): number | undefined {
  for (const raw of splitDocuments(source, file)) {
    if (!raw.text.includes(character)) continue;
    const values = attempt(() => raw.parse({ repeatedKeys: 'last-wins' }).map(({ value }) => value));
    if (values && !stringifyJson(values).includes(character)) continue;
    // Only the choice of a line goes by appearance: in a block of text, # starts no comment.
    const uncommented = raw.text.replace(/(?<!\S)#.*/g, (comment) => ' '.repeat(comment.length));
    return raw.lineAt((uncommented.includes(character) ? uncommented : raw.text).indexOf(character));
  }
  return undefined;
}

function nextSeparator(text: string, from: number): number {
  for (let at = text.indexOf('\n---', from); at >= 0; at = text.indexOf('\n---', at + 1)) {
    if (' \t\n#'.includes(text.charAt(at + 4))) return at + 1;
  }
  return text.length;
}

interface FileContext extends Pick<ParserOptions, 'aliasBudget'> {
  readonly file: string;
  readonly isJson: boolean;
  readonly lineAt: (offset: number) => number;
}

function parseRaw(raw: string, context: FileContext, options: ParseOptions): YamlDocument[] {
  const { file, aliasBudget, lineAt } = context;
  const syntax: Syntax = /^\s*[{[]/.test(raw) ? (context.isJson ? 'json' : 'json-like') : 'yaml';
  const isClean = !NEEDS_A_CLOSER_LOOK.test(raw);
  const text = isClean || syntax !== 'yaml' ? raw : raw.replaceAll('\x85', '\n');
  try {
    const forbidden = isClean ? -1 : text.search(syntax === 'yaml' ? UNPRINTABLE_IN_YAML : CONTROL_CHARACTER);
    if (forbidden >= 0)
      throw new YamlError('a control character must be written as an escape, in double quotes', forbidden);
    const parser = new Parser(text, {
      syntax,
      repeatedKeys: options.repeatedKeys,
      resolve: options.resolve,
      aliasBudget,
      warn: (message, offset) => options.warn?.({ code: 'SuspiciousSource', file, line: lineAt(offset), message }),
    });
    const documents: YamlDocument[] = [];
    for (let document = parser.nextDocument(); document; document = parser.nextDocument()) {
      const { value, offset } = document;
      if (value === null) continue;
      const offsetOf = offsetFinder(text, syntax, offset);
      const lineOf = (path: Path): number => lineAt(offsetOf(path));
      documents.push({ value, origin: { file, document: { text: raw, syntax, offset, lineAt }, lineOf } });
    }
    return documents;
  } catch (error) {
    if (!(error instanceof YamlError)) throw error;
    const hint = hintFor(text, error.offset, context.isJson);
    throw new TrueupError({
      code: 'InvalidSyntax',
      file,
      line: lineAt(error.offset),
      message: error.message,
      ...(hint && { hint }),
    });
  }
}

/** Names the causes of a syntax error that are hard to see in an editor. */
function hintFor(text: string, offset: number, isJson: boolean): string | undefined {
  if (text.slice(0, 2).includes('\0')) return UNMARKED_UTF16;
  const lineAbove = text.lastIndexOf('\n', text.lastIndexOf('\n', offset - 1) - 1) + 1;
  const near = text.slice(lineAbove, text.indexOf('\n', offset));
  if (near.includes('\xa0')) return 'there is a no-break space on this line or the one above';
  if (/^```/m.test(near)) return 'remove the Markdown fence around the text';
  return isJson && /^[ \t]*\/[/*]/m.test(text) ? 'JSON has no comments' : undefined;
}

/** An origin's `lineOf`, for a document that another process has parsed. `firstLine` is the line that its text starts on. */
export function lineFinderFor(
  { text, syntax, offset }: Omit<DocumentText, 'lineAt'>,
  firstLine: number,
): (path: Path) => number {
  const offsetOf = offsetFinder(syntax === 'yaml' ? text.replaceAll('\x85', '\n') : text, syntax, offset);
  const lineAt = lineFinder(text);
  return (path) => firstLine - 1 + lineAt(offsetOf(path));
}

/** Few runs need a field's position, so the first that is asked for costs a second parse, which finds them all. */
function offsetFinder(text: string, syntax: Syntax, start: number): (path: Path) => number {
  let parsed: { root: unknown; offsets: Offsets; select: Selector } | undefined;
  return (path) => {
    if (path.length === 0) return start;
    if (!parsed) {
      const offsets: Offsets = new Map();
      const parser = new Parser(text, { syntax, start, offsets, repeatedKeys: 'last-wins', aliasBudget: { spent: 0 } });
      parsed = { root: parser.nextDocument()?.value, offsets, select: indexedSelector() };
    }
    let [value, offset] = [parsed.root, start];
    for (const step of path) {
      const [key] = parsed.select(value, step);
      const found = key === undefined ? undefined : parsed.offsets.get(value)?.get(key);
      if (key === undefined || found === undefined) break;
      offset = found;
      value = child(value, key);
    }
    return offset;
  };
}

function lineFinder(text: string): (offset: number) => number {
  let ends: number[] | undefined;
  return (offset) => {
    if (!ends) {
      ends = [];
      for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', end + 1)) ends.push(end);
    }
    let [low, high] = [0, ends.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((ends[middle] ?? 0) < offset) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  };
}
