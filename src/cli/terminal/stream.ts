import { styleText } from 'node:util';
import { groupBy } from '../../base/collections.ts';
import type { Environment } from '../../base/programs.ts';
import { escapeInJson, stringifyJson } from '../../objects/data/json.ts';
import type { Output } from '../io.ts';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan' | 'magenta';

/** Control characters, and the marks that reorder text. */
const UNSAFE = /[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
const UNSAFE_IN_JSON = /[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** A piece of a line: plain text, or text with a style. */
export type Span = string | readonly [Style, string];
export type Line = readonly Span[];

/** Text from manifests and servers reaches the terminal only through here, where escapes are made visible. */
export class Stream {
  readonly isTerminal: boolean;
  readonly #stream: Output;
  readonly #colours: boolean;

  constructor(stream: Output, env: Environment) {
    this.#stream = stream;
    this.isTerminal = Boolean(stream.isTTY) && env.TERM !== 'dumb';
    this.#colours = !env.NO_COLOR && (env.FORCE_COLOR ? env.FORCE_COLOR !== '0' : this.isTerminal);
    // A reader that leaves, as `head` does, must not stop an apply half-way.
    stream.on('error', () => {});
  }

  get size(): { columns: number; rows: number } {
    return { columns: this.#stream.columns || 80, rows: this.#stream.rows || 24 };
  }

  print(lines: readonly Line[]): void {
    if (lines.length > 0) this.raw(lines.map((line) => `${this.format(line)}\n`).join(''));
  }

  line(...spans: Span[]): void {
    this.print([spans]);
  }

  json(value: unknown, indent = 2): void {
    this.raw(`${safeJson(value, indent)}\n`);
  }

  /** For text that trueup composed itself. */
  raw(text: string): void {
    this.#stream.write(text);
  }

  /** Like `raw`, for a great deal of text: resolves once the reader has taken it. */
  drain(text: string): Promise<void> {
    return new Promise((resolve) => this.#stream.write(text, () => resolve()));
  }

  format(line: Line): string {
    const styled = (span: Span): string =>
      typeof span !== 'string' && this.#colours && span[1]
        ? styleText(span[0], visible(span[1]), { validateStream: false })
        : visible(textOf(span));
    return line.map(styled).join('');
  }
}

export function safeJson(value: unknown, indent: number): string {
  return escapeInJson(stringifyJson(value, indent), UNSAFE_IN_JSON);
}

export function plainText(line: Line): string {
  return visible(line.map(textOf).join(''));
}

const textOf = (span: Span): string => (typeof span === 'string' ? span : span[1]);

function visible(text: string): string {
  return escapeInJson(text.replaceAll('\t', '  '), UNSAFE);
}

/** Such as "2 ready, 1 failed". */
export function tally<Item>(items: readonly Item[], wordOf: (item: Item) => string | undefined): string {
  return [...groupBy(items, wordOf)].map(([word, some]) => `${some.length} ${word}`).join(', ');
}

export const headings = (...titles: string[]): Span[] => titles.map((title) => ['bold', title]);

export function table(rows: readonly (readonly Span[])[]): Line[] {
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, textOf(cell).length);
  return rows.map((row) => {
    const cells = row.slice(0, row.findLastIndex((cell) => textOf(cell) !== '') + 1);
    return cells.flatMap((cell, column) =>
      column === cells.length - 1 ? [cell] : [cell, ' '.repeat((widths[column] ?? 0) - textOf(cell).length + 2)],
    );
  });
}
