import type { Line, Stream } from './stream.ts';

/** A few lines at the foot of a terminal that are drawn again and again, under lines that stay. */
export class LiveLines {
  readonly #stream: Stream;
  /** Lines are written in batches: thousands of small writes would take time from the run itself. */
  readonly #unprinted: Line[] = [];
  #drawn = 0;

  constructor(stream: Stream) {
    this.#stream = stream;
  }

  /** The line is printed at the next `draw`. */
  log(line: Line): void {
    this.#unprinted.push(line);
  }

  draw(live: readonly string[]): void {
    const stream = this.#stream;
    const erase = this.#drawn > 0 ? `\x1b[${this.#drawn}A\r\x1b[J` : '';
    // A line that wrapped would make the count of lines to erase wrong.
    const lines = [
      ...this.#unprinted.splice(0).map((line) => stream.format(line)),
      ...live.map((text) => stream.format([text]).slice(0, stream.size.columns - 1)),
    ];
    if (erase || lines.length > 0) stream.raw(erase + lines.map((line) => `${line}\n`).join(''));
    this.#drawn = live.length;
  }
}
