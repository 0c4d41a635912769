import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { messageOf, TrueupError } from './errors.ts';

/**
 * Replaces a file atomically, by a rename. Returns false if `isStillWanted`, asked just before, stopped it. A device or
 * a pipe is written to, since a rename would put a plain file in its place.
 */
export async function replaceFile(
  path: string,
  content: string | Buffer | AsyncIterable<Uint8Array>,
  { mode, isStillWanted }: { mode?: number; isStillWanted?: () => Promise<boolean> } = {},
): Promise<boolean> {
  const file = await realpath(path).catch(() => path);
  const partial = `${file}.${crypto.randomUUID().slice(0, 8)}.partial`;
  try {
    const existing = await stat(path).catch(() => undefined);
    if (existing && !existing.isFile()) return await writeFile(path, content).then(() => true);
    const handle = await open(partial, 'wx', mode);
    await writeFile(handle, content)
      .then(() => handle.sync())
      .finally(() => handle.close());
    if (isStillWanted && !(await isStillWanted())) return false;
    await rename(partial, file);
    return true;
  } catch (error) {
    throw new TrueupError({ code: 'FileUnwritable', file: path, message: `cannot be written: ${messageOf(error)}` });
  } finally {
    await rm(partial, { force: true }).catch(() => {});
  }
}
