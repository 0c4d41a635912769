// Reads a list item by item. A page of Secrets can be hundreds of megabytes, which would otherwise be held three times
// at once: as bytes, as text and as objects.

import { pipeline } from 'node:stream';
import { tryParseJson } from '../objects/data/json.ts';
import { readChunks, type HttpResponse } from './transport/channel.ts';

const [QUOTE, BACKSLASH, OPEN_MAP, CLOSE_MAP, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\{}[]');
const BEFORE_ITEMS = /"items"\s*:\s*$/;

/** Cuts the items out of a list's JSON. It only looks for where each ends, and leaves all checks to the parser. */
export class ItemSplitter {
  readonly #onItem: (json: string) => void;
  /** All that is outside the brackets of `items`. */
  readonly #envelope: Buffer[] = [];
  /** The start of the item that the last chunk ended in. */
  #partial: Buffer[] = [];
  #depth = 0;
  #isInItems = false;
  #isInString = false;
  #isEscaped = false;

  constructor(onItem: (json: string) => void) {
    this.#onItem = onItem;
  }

  /** The list so far, with no items. */
  get envelope(): Buffer {
    return Buffer.concat(this.#envelope);
  }

  write(chunk: Buffer): void {
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      if (this.#isInString) {
        at = this.#endOfString(chunk, at);
        continue;
      }
      const byte = chunk[at];
      if (byte === QUOTE) this.#isInString = true;
      else if (byte === OPEN_MAP || byte === OPEN_LIST) {
        this.#depth++;
        if (this.#isInItems && this.#depth === 3) start = at;
        else if (byte === OPEN_LIST && this.#depth === 2) {
          this.#envelope.push(chunk.subarray(start, at));
          this.#isInItems = BEFORE_ITEMS.test(this.envelope.toString());
          this.#envelope.push(chunk.subarray(at, (start = at + 1)));
        }
      } else if (byte === CLOSE_MAP || byte === CLOSE_LIST) {
        this.#depth--;
        if (this.#isInItems && this.#depth === 2) this.#endItem(chunk.subarray(start, at + 1));
        else if (this.#isInItems && this.#depth === 1) [this.#isInItems, start] = [false, at];
      }
    }
    if (!this.#isInItems) this.#envelope.push(chunk.subarray(start));
    else if (this.#depth > 2) this.#partial.push(chunk.subarray(start));
  }

  /** The index of the next quote, or the chunk's length. The string ends there unless the quote is escaped. */
  #endOfString(chunk: Buffer, from: number): number {
    const quote = chunk.indexOf(QUOTE as number, from);
    const end = quote < 0 ? chunk.length : quote;
    let first = end;
    while (first > from && chunk[first - 1] === BACKSLASH) first--;
    const isEscaped = (end - first + Number(first === from && this.#isEscaped)) % 2 === 1;
    this.#isEscaped = quote < 0 && isEscaped;
    this.#isInString = quote < 0 || isEscaped;
    return end;
  }

  #endItem(last: Buffer): void {
    const bytes = this.#partial.length > 0 ? Buffer.concat([...this.#partial, last]) : last;
    this.#partial = [];
    this.#onItem(bytes.toString());
  }
}

/** Calls `onItem` for each item as it arrives, and returns the rest of the list. `progress` is called for each chunk. */
export async function readList(
  { headers, body }: HttpResponse,
  progress: () => void,
  onItem: (item: unknown) => void,
  maxBytes?: number,
): Promise<Buffer> {
  const splitter = new ItemSplitter((json) => {
    const item = tryParseJson(json);
    // The parser's own message would quote the text, which may be a Secret.
    if (item === undefined) throw new Error('the answer is not JSON');
    onItem(item);
  });
  const isGzipped = headers['content-encoding'] === 'gzip';
  const plain = isGzipped ? pipeline(body, (await import('node:zlib')).createGunzip(), () => {}) : body;
  const onChunk = (chunk: Buffer): void => {
    progress();
    splitter.write(chunk);
  };
  await readChunks(plain, onChunk, maxBytes);
  return splitter.envelope;
}
