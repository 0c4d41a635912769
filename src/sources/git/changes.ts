// Which paths differ between two commits.

import { posix } from 'node:path';
import type { CommitOutline } from './outline.ts';
import type { GitStore } from './store.ts';

/** Paths from the root, which is `.`. */
class PathSet {
  readonly #paths = new Set<string>();
  readonly #folders = new Set<string>();

  constructor(paths: Iterable<string>) {
    for (const path of paths) {
      this.#paths.add(path);
      for (const folder of foldersAbove(path)) this.#folders.add(folder);
    }
  }

  /** Whether `path` is one of them, holds one, or is below one. */
  meets(path: string): boolean {
    return this.#folders.has(path) || [path, ...foldersAbove(path)].some((one) => this.#paths.has(one));
  }
}

function foldersAbove(path: string): string[] {
  const folders: string[] = [];
  for (let end = path.indexOf('/'); end > 0; end = path.indexOf('/', end + 1)) folders.push(path.slice(0, end));
  return path === '.' ? folders : ['.', ...folders];
}

/** Says whether a file or folder may differ. */
export type ChangeTest = (path: string) => boolean;

/** A larger change is taken to touch everything, so that it need not be kept in memory. */
const MOST_CHANGES = 10_000;
const CHANGE = /:(\d+) (\d+) [^\0]*\0([^\0]*)\0/g;
const FOLDER = '040000';

export async function changesBetween(
  store: GitStore,
  from: string,
  to: string,
  outline: Promise<CommitOutline>,
): Promise<ChangeTest> {
  const [listing, { links, submodules }] = await Promise.all([
    // With folders, so that the limit on output also ends a walk through endless empty ones.
    store.git('diff-tree', '-r', '-t', '-z', '--raw', '--no-renames', '--ignore-submodules=none', from, to),
    outline,
  ]);
  const files: string[] = [];
  for (const [, before, after, path = ''] of listing.matchAll(CHANGE))
    if (before !== FOLDER && after !== FOLDER && files.push(path) > MOST_CHANGES) return () => true;
  if (files.length === 0) return () => false;
  // Attributes decide how the files beside and below them are written.
  const changed = files.map((file) => (posix.basename(file) === '.gitattributes' ? posix.dirname(file) : file));
  // A link may lead to what has changed, and so may one in a submodule.
  const suspect = new PathSet([...changed, ...links.keys(), ...submodules.keys()]);
  return (path) => {
    const plain = posix.normalize(path).replace(/\/$/, '');
    return /^(\/|$)|(^|\/)\.\.(\/|$)/.test(path) || suspect.meets(plain);
  };
}
