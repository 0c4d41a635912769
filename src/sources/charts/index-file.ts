// Reads an index.yaml. It can have tens of megabytes, so if it is laid out as Helm writes it, only one chart's part is
// parsed, and that in pieces, between which other work goes on.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { attempt } from '../../base/errors.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap, own, type JsonObject } from '../../objects/data/values.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import { inMebibytes, tooLarge } from '../limits.ts';

export interface IndexLimits {
  readonly bytes: number;
  /** The most that is parsed in one go. */
  readonly bytesAtOnce: number;
}

const PIECE = 64 * 1024;
const HELM_LAYOUT = /^entries:\r?\n {2}\w[\w.-]*:\r?\n/m;

export class IndexFile {
  readonly etag: string | undefined;
  readonly #text: string;
  readonly #bytesAtOnce: number;
  #whole: { readonly charts: unknown } | undefined;

  constructor(bytes: Buffer, etag: string | undefined, limits?: IndexLimits) {
    this.etag = etag;
    this.#text = attempt(() => decodeText(bytes, '')) ?? '';
    this.#bytesAtOnce = limits?.bytesAtOnce ?? Infinity;
  }

  /** The entries of the charts, by name. It may lack all but `name`. Undefined if the file is not an index. */
  async chartsFor(name: string): Promise<JsonObject | undefined> {
    const text = this.#text;
    const heading = new RegExp(`\\n {2}${name.replaceAll('.', '\\.')}:\\r?\\n`).exec(text);
    const entries = heading && (await this.#entriesFrom(heading.index + heading[0].length));
    if (entries) return { [name]: entries } as JsonObject;
    if (text.length > this.#bytesAtOnce) {
      if (!heading && HELM_LAYOUT.test(text)) return {};
      throw tooLarge('an index that is not laid out as Helm writes it', inMebibytes(this.#bytesAtOnce));
    }
    const { charts } = (this.#whole ??= { charts: own(parse(text), 'entries') });
    return isMap(charts) ? charts : undefined;
  }

  /** The list that starts at `start`. Undefined if it cannot be read in pieces. */
  async #entriesFrom(start: number): Promise<unknown[] | undefined> {
    const rest = this.#text.slice(start);
    const [part = ''] = rest.split(/\n(?= {0,2}[^\s#-])/, 1);
    const [dash] = /^ +- /.exec(part) ?? [];
    if (!dash) return undefined;
    const pieces: unknown[][] = [];
    for (let from = 0, to = 0; from < part.length; from = to) {
      to = part.indexOf(`\n${dash}`, from + PIECE) + 1 || part.length;
      const piece = to - from > this.#bytesAtOnce ? undefined : parse(`${part.slice(from, to)}\n`);
      if (!Array.isArray(piece)) return undefined;
      pieces.push(piece);
      await nextTurn();
    }
    return pieces.flat();
  }
}

function parse(text: string): unknown {
  return attempt(() => parseDocuments(text, '', { repeatedKeys: 'last-wins' })[0]?.value);
}
