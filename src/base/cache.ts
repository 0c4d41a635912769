// The user's cache on disk. Nothing depends on it: any file may be missing or damaged, and none holds a Secret's value.

import {
  closeSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { crc32 } from 'node:zlib';

const CHECKSUM_BYTES = 4;
const WRITABLE_BY_OTHERS = 0o022;

export function cachePath(env: Readonly<Record<string, string | undefined>>, ...names: string[]): string {
  return resolve(env.XDG_CACHE_HOME || resolve(env.HOME ?? homedir(), '.cache'), 'trueup', ...names);
}

/** Undefined unless this user has written the file, whole, from the same `input`. */
export function readCache(path: string, input: string | Buffer): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'r');
    const { uid, mode } = fstatSync(descriptor);
    if (uid !== process.getuid?.() || mode & WRITABLE_BY_OTHERS) return undefined;
    const bytes = readFileSync(descriptor);
    const content = bytes.subarray(0, -CHECKSUM_BYTES);
    return bytes.readUInt32BE(content.length) === crc32(content, crc32(input)) ? content : undefined;
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Never fails. `produce` is not called if there is nowhere to write. */
export function writeCache(path: string, input: string | Buffer, produce: () => Buffer): void {
  const partial = `${path}.${process.pid}.partial`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    const [content, checksum] = [produce(), Buffer.alloc(CHECKSUM_BYTES)];
    checksum.writeUInt32BE(crc32(content, crc32(input)));
    try {
      writeFileSync(partial, Buffer.concat([content, checksum]), { mode: 0o600, flag: 'wx' });
      renameSync(partial, path);
    } finally {
      rmSync(partial, { force: true });
    }
  } catch {
    // The next run does without it too.
  }
}

/** Never fails. */
export function pruneCache(folder: string, isOutdated: (name: string) => boolean): void {
  try {
    for (const name of readdirSync(folder).filter(isOutdated)) rmSync(resolve(folder, name), { force: true });
  } catch {
    // There is no such folder, or it cannot be written.
  }
}
