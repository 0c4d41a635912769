import { TrueupError, type Problem } from '../../base/errors.ts';
import { child, select, type Path } from '../path.ts';
import type { Origin } from '../origin.ts';
import { Parser, type Offsets, type ParserOptions, type Syntax } from './parser.ts';
import { YamlError } from './scanner.ts';

export interface Document {
  readonly value: unknown;
  readonly origin: Origin;
}

export interface ParseOptions extends Pick<ParserOptions, 'repeatedKeys'> {
  warn?: ((warning: Problem) => void) | undefined;
}

const CONTROL_CHARACTER = /[\0-\x08\v\f\x0e-\x1f]/;
const NEEDS_A_CLOSER_LOOK = /[\0-\x08\v-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/;
/** kubectl reads U+2028 and U+2029 as line breaks, and drops the blanks beside them. */
const UNPRINTABLE_IN_YAML = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\ufffe\uffff]|[ \t][\u2028\u2029]|[\u2028\u2029][ \t]/;

/** The documents of a YAML or JSON text, as kubectl would read them. Empty ones are left out. */
export function* parseDocuments(
  source: string,
  file: string,
  { warn, repeatedKeys }: ParseOptions = {},
): Generator<Document> {
  const syntax = syntaxOf(source, file);
  const isClean = !NEEDS_A_CLOSER_LOOK.test(source);
  let text = isClean ? source : tidy(source, syntax);
  if (!text.endsWith('\n')) text += '\n';
  const lineAt = lineFinder(text);

  try {
    const forbidden = isClean ? -1 : text.search(syntax === 'yaml' ? UNPRINTABLE_IN_YAML : CONTROL_CHARACTER);
    if (forbidden >= 0)
      throw new YamlError('a control character must be written as an escape, in double quotes', forbidden);
    const parser = new Parser(text, {
      syntax,
      repeatedKeys,
      warn: (message, offset) => warn?.({ file, line: lineAt(offset), message }),
    });
    for (let document = parser.nextDocument(); document; document = parser.nextDocument()) {
      const { value, offset } = document;
      const lineOf = (path: Path): number => lineAt(offsetOf(text, syntax, offset, path));
      if (value !== null) yield { value, origin: { file, lineOf } };
    }
  } catch (error) {
    throw error instanceof YamlError
      ? new TrueupError({ file, line: lineAt(error.offset), message: error.message })
      : error;
  }
}

function syntaxOf(source: string, file: string): Syntax {
  if (!/^\s*[{[]/.test(source)) return 'yaml';
  return /\.json$/i.test(file) ? 'json' : 'json-like';
}

/** Evens out line breaks, and drops the byte-order marks that concatenating files leaves behind. */
function tidy(source: string, syntax: Syntax): string {
  return source.replace(syntax === 'yaml' ? /\r\n?|\x85/g : /\r\n?/g, '\n').replace(/(?<=^|\n)\ufeff/g, '');
}

function offsetOf(text: string, syntax: Syntax, start: number, path: Path): number {
  if (path.length === 0) return start;
  const offsets: Offsets = new Map();
  let value = new Parser(text, { syntax, start, offsets }).nextDocument()?.value;
  let offset = start;
  for (const step of path) {
    const [key] = select(value, step);
    const found = key === undefined ? undefined : offsets.get(value)?.get(key);
    if (key === undefined || found === undefined) break;
    offset = found;
    value = child(value, key);
  }
  return offset;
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
