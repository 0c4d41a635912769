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

export async function changesBetween(
  store: GitStore,
  from: string,
  to: string,
  outline: Promise<CommitOutline>,
): Promise<ChangeTest> {
  const [listing, { links, submodules }] = await Promise.all([
    store.git('diff-tree', '-r', '-z', '--name-only', '--no-renames', '--ignore-submodules=none', from, to),
    outline,
  ]);
  const files = listing.split('\0', MOST_CHANGES + 1).filter(Boolean);
  if (files.length === 0) return () => false;
  if (files.length > MOST_CHANGES) return () => true;
  // Attributes decide how the files beside and below them are written.
  const changed = files.map((file) => (posix.basename(file) === '.gitattributes' ? posix.dirname(file) : file));
  // A link may lead to what has changed, and so may one in a submodule.
  const suspect = new PathSet([...changed, ...links.keys(), ...submodules.keys()]);
  return (path) => {
    const plain = posix.normalize(path).replace(/\/$/, '');
    return /^(\/|$)|(^|\/)\.\.(\/|$)/.test(path) || suspect.meets(plain);
  };
}
