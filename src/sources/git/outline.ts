// What must be known of a commit's files before they are written.

import { TrueupError } from '../../base/errors.ts';
import { checkTreeSize, type TreeSize } from '../limits.ts';
import type { GitStore } from './store.ts';

export interface CommitOutline extends TreeSize {
  readonly commit: string;
  /** The id of each link's text, by its path. */
  readonly links: ReadonlyMap<string, string>;
  /** The commit of each submodule, by its path. */
  readonly submodules: ReadonlyMap<string, string>;
  /** Two commits with the same differ only in plain files and links, each of which can be written by itself. */
  readonly layout: string;
}

const ENTRY = /(\d+) \w+ (\w+) +(\S+)\t([^\0]*)\0/g;
const SETTINGS_FILE = /(^|\/)\.git(attributes|modules)$/;

/** Throws if the commit is past the store's limits. */
export async function outlineOf(store: GitStore, commit: string): Promise<CommitOutline> {
  // Folders are listed too, since a few small trees can hold each other a billion times over.
  const listing = await store.git('ls-tree', '-r', '-t', '-l', '-z', commit);
  const [links, submodules] = [new Map<string, string>(), new Map<string, string>()];
  const size = { bytes: 0, entries: 0 };
  const layout: string[] = [];
  for (const [, mode, id = '', bytes, path = ''] of listing.matchAll(ENTRY)) {
    size.entries++;
    size.bytes += Number(bytes) || 0;
    checkTreeSize(store.address.name, size, store.context.limits);
    const special = mode === '120000' ? links : mode === '160000' ? submodules : undefined;
    // It could not be found again on the disk, to see where it leads.
    if (special && path.includes('\ufffd'))
      throw new TrueupError({
        code: 'InvalidSource',
        file: path,
        message: 'is a link or a submodule whose name is not UTF-8',
      });
    special?.set(copyOf(path), copyOf(id));
    if (special === submodules || SETTINGS_FILE.test(path)) layout.push(`${mode} ${id} ${path}`);
  }
  return { ...size, commit, links, submodules, layout: copyOf(layout.join('\0')) };
}

/** A part of a string keeps all of it in memory. */
function copyOf(text: string): string {
  return Buffer.from(text).toString();
}
