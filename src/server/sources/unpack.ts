// Unpacks a .tar.gz that is not trusted. It makes only plain files and folders, so nothing can lead outside.

import { createReadStream } from 'node:fs';
import { appendFile, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Parser } from 'tar/parse';
import type { ReadEntry } from 'tar/read-entry';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { checkTreeSize, type SourceLimits } from '../../sources/index.ts';

interface UnpackOptions {
  /** For messages. */
  readonly name: string;
  readonly limits: SourceLimits;
  readonly signal: AbortSignal;
}

const FILES = ['File', 'OldFile', 'ContiguousFile'];
const LONGEST_PATH = 1024;
/** What the format itself may take for each entry. */
const OVERHEAD = 2048;

export async function unpack(archive: string, folder: string, { name, limits, signal }: UnpackOptions): Promise<void> {
  const invalid = (why: string): TrueupError => new TrueupError({ code: 'InvalidSource', message: `${name} ${why}` });
  const size = { bytes: 0, entries: 0 };
  const folders = new Set<string>();
  /** What the last chunk has asked for. It is done before the next is read. */
  const steps: (() => unknown)[] = [];
  let failure: unknown;

  const add = (entry: ReadEntry): void => {
    const parts = entry.path.split('/').filter((part) => part !== '' && part !== '.');
    const isFile = FILES.includes(entry.type);
    if (entry.path.length > LONGEST_PATH) throw invalid(`has a path of more than ${LONGEST_PATH} characters`);
    if (entry.path.startsWith('/') || parts.includes('..')) throw invalid(`has ${entry.path}, which is outside of it`);
    if (!isFile && entry.type !== 'Directory') throw invalid(`has ${entry.path}, which is neither a file nor a folder`);
    const path = join(folder, ...parts);
    for (let depth = 1; depth <= parts.length - Number(isFile); depth++) {
      const above = join(folder, ...parts.slice(0, depth));
      if (folders.has(above)) continue;
      folders.add(above);
      size.entries++;
      steps.push(() => mkdir(above));
    }
    if (isFile) {
      size.entries++;
      size.bytes += entry.size;
      steps.push(() => writeFile(path, '', { mode: (entry.mode ?? 0) & 0o100 ? 0o755 : 0o644 }));
      entry.on('data', (data) => steps.push(() => appendFile(path, data)));
    }
    checkTreeSize(name, size, limits);
    entry.resume();
  };
  const fail = (error: unknown): void => void (failure ??= error);
  const parser = new Parser({ strict: true, zstd: false, brotli: false })
    .on('error', fail)
    .on('ignoredEntry', () => fail(invalid('has an entry of an unknown kind')))
    .on('entry', (entry: ReadEntry) => {
      try {
        add(entry);
      } catch (error) {
        fail(error);
      }
    });
  const flush = async (): Promise<void> => {
    if (failure) throw failure;
    for (const step of steps.splice(0)) await step();
  };

  const consume = async (chunks: AsyncIterable<Buffer>): Promise<void> => {
    let [total, start] = [0, ''];
    for await (const chunk of chunks) {
      // The parser would decompress it again, with no limit.
      if (total < 2 && (start += chunk.toString('hex', 0, 2)).startsWith('1f8b')) throw invalid('is compressed twice');
      total += chunk.length;
      checkTreeSize(name, { entries: 0, bytes: total - limits.treeEntries * OVERHEAD }, limits);
      parser.write(chunk);
      await flush();
    }
    parser.end();
    await flush();
  };
  // A failure of the streams reaches `consume` through the last of them.
  const gunzip = createGunzip({ chunkSize: 2 ** 17 });
  pipeline(createReadStream(archive), gunzip, { signal }).catch(() => {});
  await consume(gunzip).catch((error: unknown) => {
    throw error instanceof TrueupError ? error : invalid(`cannot be unpacked as a .tar.gz: ${messageOf(error)}`);
  });
}
