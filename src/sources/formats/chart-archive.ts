// Lists the files of a packaged chart, in memory, under the names that Helm gives them.

import { posix } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { LIMITS } from '../../objects/data/limits.ts';

const BLOCK = 512;
/** Links, devices, folders and pipes. Go takes them to have no content, whatever size they state. */
const WITHOUT_CONTENT = /[1-6]/;

/** Helm has a like limit on what a chart unpacks to. */
export function unpackingBudget(): { bytes: number } {
  return { bytes: 2 * LIMITS.fileBytes };
}

/** Throws on anything that Helm might read differently. `budget` is shared with the archives inside this one. */
export function filesInArchive(archive: Buffer, budget: { bytes: number }): Map<string, Buffer> {
  const tar = gunzipSync(archive, { maxOutputLength: budget.bytes });
  budget.bytes -= tar.length;
  const files = new Map<string, Buffer>();
  let names: { long?: string | undefined; pax?: string | undefined } = {};
  for (let at = 0; at + BLOCK <= tar.length && tar.subarray(at, at + BLOCK).some(Boolean);) {
    const header = tar.subarray(at, at + BLOCK);
    const field = (start: number, end: number): string => untilNul(header.subarray(start, end));
    const type = field(156, 157);
    const size = header.toString('latin1', 124, 136).replace(/^[\0 ]+|[\0 ]+$/g, '');
    if (!/^[0-7]*$/.test(size) || !/^[0-7xgLK]?$/.test(type)) throw new Error('it has an entry of an unknown form');
    const own = field(0, 100);
    const prefix = header.toString('latin1', 257, 263) === 'ustar\0' ? field(345, 500) : '';
    const name = (names.long || names.pax || (prefix ? `${prefix}/${own}` : own)).replaceAll('\\', '/');
    const length = WITHOUT_CONTENT.test(type) ? 0 : parseInt(size || '0', 8);
    const content = tar.subarray(at + BLOCK, at + BLOCK + length);
    at += BLOCK + Math.ceil(length / BLOCK) * BLOCK;
    if (type === 'L') names.long = untilNul(content);
    else if (type === 'x') names.pax = paxPath(content);
    else if (type !== 'K') {
      names = {};
      if (length === 0 && (WITHOUT_CONTENT.test(type) || name.endsWith('/'))) continue;
      // The first folder is the chart's own.
      const path = posix.normalize(name.replace(/^[^/]*\//, ''));
      if (/(^|\/)\.{0,2}$/.test(name) || files.get(path)?.equals(content) === false)
        throw new Error(`it has more than one file called ${path}, or a folder with content`);
      if (type !== 'g') files.set(path, content);
    }
  }
  return files;
}

function untilNul(bytes: Buffer): string {
  return bytes.toString().split('\0', 1)[0] ?? '';
}

/** Each record is `LENGTH KEY=VALUE\n`. */
function paxPath(records: Buffer): string | undefined {
  let path: string | undefined;
  for (let at = 0; at < records.length;) {
    const length = parseInt(records.toString('latin1', at, at + 20), 10);
    const [, key, value] = /^\d+ ([^=]*)=(.*)\n$/s.exec(records.toString('utf8', at, at + length)) ?? [];
    if (key === undefined || /^(size|GNU\.sparse)/.test(key)) throw new Error('it has an entry of an unknown form');
    if (key === 'path') path = value;
    at += length;
  }
  return path;
}
