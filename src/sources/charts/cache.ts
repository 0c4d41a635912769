// Downloads, each under its SHA-256. A file appears whole or not at all, so runs can share the cache with no lock.

import { createHash } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { cachePath } from '../../base/cache.ts';
import { replaceFile } from '../../base/files.ts';
import type { ProgramContext } from '../context.ts';
import { readIfFile } from '../files.ts';

/** A chart's archive, or a registry's manifest. */
type Ending = 'tgz' | 'json';

export interface CachedFile {
  readonly path: string;
  readonly sha256: string;
  readonly bytes: Buffer;
}

export function sha256Of(bytes: Buffer): string {
  return createHash('sha256').update(bytes).digest('hex');
}

/** Checks the bytes each time. A file that has been changed counts as missing. */
export function readCached(sha256: string, ending: Ending, context: ProgramContext): CachedFile | undefined {
  const path = pathOf(sha256, ending, context);
  const bytes = readIfFile(path);
  if (!bytes) return undefined;
  if (sha256Of(bytes) === sha256) return { path, sha256, bytes };
  const message = 'has been changed since it was downloaded, so it is not used';
  context.onWarning?.({ code: 'ChartDigestMismatch', file: path, message, hint: 'a new download replaces it' });
  return undefined;
}

export async function writeCached(bytes: Buffer, ending: Ending, context: ProgramContext): Promise<CachedFile> {
  const sha256 = sha256Of(bytes);
  const path = pathOf(sha256, ending, context);
  // A chart may be private. If the folder cannot be made, the write says so.
  await mkdir(dirname(path), { recursive: true, mode: 0o700 }).catch(() => {});
  await replaceFile(path, bytes);
  return { path, sha256, bytes };
}

function pathOf(sha256: string, ending: Ending, { env }: ProgramContext): string {
  return cachePath(env, 'charts', `${sha256}.${ending}`);
}
