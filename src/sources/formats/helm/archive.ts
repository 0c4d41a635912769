// Lists the files of a packaged chart, in memory, under the names that Helm gives them.

import { posix } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Parser } from 'tar/parse';
import type { ReadEntry } from 'tar/read-entry';
import { LIMITS } from '../../../objects/data/limits.ts';

/** Helm has a like limit on what a chart unpacks to. */
export function unpackingBudget(): { bytes: number } {
  return { bytes: 2 * LIMITS.fileBytes };
}

/** Throws on anything that Helm might read differently. `budget` is shared with the archives inside this one. */
export function filesInArchive(archive: Buffer, budget: { bytes: number }): Map<string, Buffer> {
  const tar = gunzipSync(archive, { maxOutputLength: budget.bytes });
  budget.bytes -= tar.length;
  const entries: { name: string; chunks: Buffer[] }[] = [];
  const refuse = (): never => {
    throw new Error('it has an entry of an unknown form');
  };
  new Parser({ strict: true })
    .on('entry', (entry: ReadEntry) => {
      const chunks: Buffer[] = [];
      if (entry.type !== 'Directory') entries.push({ name: entry.path.replaceAll('\\', '/'), chunks });
      entry.on('data', (chunk) => chunks.push(chunk));
    })
    .on('ignoredEntry', refuse)
    .on('error', refuse)
    .end(tar);

  const files = new Map<string, Buffer>();
  for (const { name, chunks } of entries) {
    // The first folder is the chart's own.
    const [path, content] = [posix.normalize(name.replace(/^[^/]*\//, '')), Buffer.concat(chunks)];
    if (files.get(path)?.equals(content) === false) throw new Error(`it has more than one file called ${path}`);
    files.set(path, content);
  }
  return files;
}
