import { styleText } from 'node:util';
import type { Environment } from '../../base/programs.ts';
import { safeJson } from '../../objects/data/json.ts';
import { plainText, tally, textOf, visible, type Line, type Span, type Style } from '../../views/text.ts';
import type { Output } from '../io.ts';

/** Text from manifests and servers reaches the terminal only through here, where escapes are made visible. */
export class Stream {
  readonly isTerminal: boolean;
  readonly #stream: Output;
  readonly #colours: boolean;
  #written: Promise<void> = Promise.resolve();
  #failure: Error | undefined;

  constructor(stream: Output, env: Environment) {
    this.#stream = stream;
    this.isTerminal = Boolean(stream.isTTY) && env.TERM !== 'dumb';
    this.#colours = !env.NO_COLOR && (env.FORCE_COLOR ? env.FORCE_COLOR !== '0' : this.isTerminal);
    // A failed write must not stop an apply half-way. `flushed` reports it.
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
    void this.drain(text);
  }

  /** Like `raw`, for a great deal of text: resolves once the reader has taken it. */
  drain(text: string): Promise<void> {
    return (this.#written = new Promise((resolve) =>
      this.#stream.write(text, (error) => {
        this.#failure ??= error ?? undefined;
        resolve();
      }),
    ));
  }

  /** Resolves when the reader has taken everything, or with the first error if some of it could not be written. */
  async flushed(): Promise<Error | undefined> {
    await this.#written;
    return this.#failure;
  }

  format(line: Line): string {
    const styled = (span: Span): string =>
      typeof span !== 'string' && this.#colours && span[1]
        ? styleText(span[0], visible(span[1]), { validateStream: false })
        : visible(textOf(span));
    return line.map(styled).join('');
  }
}

export { plainText, safeJson, tally, type Line, type Span, type Style };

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
