// Writes a commit's files into a folder, with those of its submodules, and takes out whatever leads elsewhere.

import { lstat, mkdir, readdir, readlink, realpath, rm, symlink } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { isInside } from '../confinement.ts';
import { checkTreeSize, type TreeSize } from '../limits.ts';
import { submoduleUrl, withoutLogin } from './address.ts';
import { outlineOf, type CommitOutline } from './outline.ts';
import { GitStore } from './store.ts';

export interface WrittenTree {
  readonly folder: string;
  /** What was left out. A source that does not use those paths still loads. */
  readonly excluded: readonly Problem[];
  /** A submodule could not be fetched, so another try may give more. */
  readonly isIncomplete: boolean;
}

/** What the submodules have added to a tree. Nested ones count too. */
interface Submodules {
  count: number;
  size: TreeSize;
  isIncomplete: boolean;
  readonly links: string[];
  readonly excluded: Exclusion[];
}

type Exclusion = Problem & { readonly file: string };

/** A few small repositories can name each other without end. */
const MOST_SUBMODULES = 100;
const GONE = { recursive: true, force: true };

/** It can write one commit after another into the same folder, and then touches only the files that differ. */
export class TreeWriter {
  readonly #scratch: string;
  readonly #folder: string;
  /** Undefined unless the folder holds a whole commit. */
  #written: { layout: string; submodules: Submodules } | undefined;
  /** The targets of the links that were taken out. */
  readonly #removedLinks = new Map<string, Buffer>();

  /** `scratch` is a real path, for the files and for what it takes to write them. */
  constructor(scratch: string) {
    this.#scratch = scratch;
    this.#folder = join(scratch, 'checkout');
  }

  async write(store: GitStore, outline: CommitOutline): Promise<WrittenTree> {
    const { layout } = outline;
    const kept = this.#written?.layout === layout ? this.#written.submodules : undefined;
    this.#written = undefined;
    const submodules = await (kept ? this.#update(store, outline, kept) : this.#writeAfresh(store, outline));
    const excluded = [...submodules.excluded];
    for (const { file } of excluded) await this.#exclude(file);
    // Helm and Kustomize would follow a link anywhere. It may lead into a submodule, so this comes last.
    for (const file of [...outline.links.keys(), ...submodules.links]) {
      if (await this.#leadsInside(file)) continue;
      const target = await readlink(join(this.#folder, file), 'buffer').catch(() => Promise.reject(entangled(file)));
      this.#removedLinks.set(file, target);
      await this.#exclude(file);
      excluded.push({ code: 'InvalidSource', file, message: 'is a link to nothing inside the checkout' });
    }
    const { isIncomplete } = submodules;
    if (!isIncomplete) this.#written = { layout, submodules };
    return { folder: this.#folder, excluded, isIncomplete };
  }

  async #update(store: GitStore, outline: CommitOutline, submodules: Submodules): Promise<Submodules> {
    checkTreeSize(store.address.name, sum(outline, submodules.size), store.context.limits);
    // The new commit may have what they lead to.
    for (const [file, target] of this.#removedLinks) await this.#putLink(file, target);
    this.#removedLinks.clear();
    await this.#readTree(store, outline, '');
    return submodules;
  }

  async #writeAfresh(store: GitStore, outline: CommitOutline): Promise<Submodules> {
    this.#removedLinks.clear();
    await Promise.all([rm(this.#folder, GONE), rm(join(this.#scratch, 'index'), GONE)]);
    await mkdir(this.#folder, { recursive: true });
    const all: Submodules = { count: 0, size: { bytes: 0, entries: 0 }, isIncomplete: false, links: [], excluded: [] };
    const pending = await this.#writeAt('', store, outline);
    // The loop also visits the nested ones that it adds.
    for (const submodule of pending) pending.push(...(await this.#addSubmodule(submodule, store, outline, all)));
    return all;
  }

  /** Returns the submodules that the commit has. */
  async #writeAt(place: string, store: GitStore, outline: CommitOutline): Promise<Submodule[]> {
    await this.#readTree(store, outline, place);
    if (outline.submodules.size === 0) return [];
    const [declared, parentUrl] = [await declarationsIn(store, outline.commit), store.address.url];
    return [...outline.submodules].map(([path, id]) => ({
      ...declared.get(path),
      file: posix.join(place, path),
      id,
      parentUrl,
    }));
  }

  async #readTree(store: GitStore, { commit }: CommitOutline, place: string): Promise<void> {
    // The index is how git knows what the folder holds. A submodule's goes with its store.
    const index = place === '' ? join(this.#scratch, 'index') : undefined;
    await store.run([`--work-tree=${join(this.#folder, place)}`, 'read-tree', '--reset', '-u', commit], { index });
  }

  async #addSubmodule(submodule: Submodule, top: GitStore, topSize: TreeSize, all: Submodules): Promise<Submodule[]> {
    const { file, id, parentUrl, url: written, update } = submodule;
    const leaveOut = (why: string, hint?: string): [] => {
      all.excluded.push({ code: 'InvalidSource', file, message: `is a submodule ${why}`, ...(hint && { hint }) });
      return [];
    };
    if (!written) return leaveOut('that has no URL in .gitmodules');
    if (update === 'none') return leaveOut('that is not fetched, since .gitmodules says `update = none`');
    const url = submoduleUrl(parentUrl, written);
    if (!url)
      return leaveOut(
        `at ${withoutLogin(written)}, which is not on the repository's own host, and so is not fetched`,
        'mirror it on that host, or commit its files',
      );
    if (++all.count > MOST_SUBMODULES) return leaveOut(`past the limit of ${MOST_SUBMODULES}`);
    if (!(await this.#isEmptyFolder(file))) throw entangled(file);
    const { context } = top;
    const store = await GitStore.create(
      context,
      { url, name: withoutLogin(url) },
      join(this.#scratch, 'submodule'),
      id,
    );
    try {
      const failure = await store.fetchCommit(id).catch(messageOf);
      context.signal.throwIfAborted();
      all.isIncomplete ||= failure !== undefined;
      if (failure !== undefined) return leaveOut(`that is missing: ${failure}`);
      const outline = await outlineOf(store, id);
      all.size = sum(all.size, outline);
      checkTreeSize(top.address.name, sum(topSize, all.size), context.limits);
      for (const path of outline.links.keys()) all.links.push(posix.join(file, path));
      return await this.#writeAt(file, store, outline);
    } finally {
      await rm(store.folder, GONE);
    }
  }

  /** The path becomes a broken link, so that using it fails. An empty folder would have its objects pruned. */
  #exclude(file: string): Promise<void> {
    return this.#putLink(file, join(this.#folder, '.git', 'excluded'));
  }

  async #putLink(file: string, target: string | Buffer): Promise<void> {
    if (!(await this.#leadsInside(dirname(file)))) throw entangled(file);
    await rm(join(this.#folder, file), GONE);
    await symlink(target, join(this.#folder, file));
  }

  async #leadsInside(file: string): Promise<boolean> {
    const target = await realpath(join(this.#folder, file)).catch(() => undefined);
    return target !== undefined && isInside(target, this.#folder);
  }

  async #isEmptyFolder(file: string): Promise<boolean> {
    const path = join(this.#folder, file);
    return (await this.#leadsInside(file)) && (await lstat(path)).isDirectory() && (await readdir(path)).length === 0;
  }
}

/** A disk that ignores case can put a link where another entry of the commit expects a folder. */
function entangled(file: string): TrueupError {
  return new TrueupError({ code: 'InvalidSource', file, message: 'clashes with another path of the commit' });
}

function sum(a: TreeSize, b: TreeSize): TreeSize {
  return { bytes: a.bytes + b.bytes, entries: a.entries + b.entries };
}

type Declaration = Partial<Record<'path' | 'url' | 'update', string>>;

interface Submodule extends Declaration {
  /** From the root of the whole tree. */
  readonly file: string;
  readonly id: string;
  readonly parentUrl: string;
}

/** The sections of the commit's `.gitmodules`, by path. */
async function declarationsIn({ git }: GitStore, id: string): Promise<Map<string, Declaration>> {
  const listing = await git('config', '--no-includes', '-z', '--list', `--blob=${id}:.gitmodules`).catch(() => '');
  const byName = new Map<string, Declaration>();
  for (const [, name = '', key = '', value] of listing.matchAll(
    /(?<=^|\0)submodule\.([^\0\n]*)\.(path|url|update)\n([^\0]*)/g,
  ))
    byName.set(name, { ...byName.get(name), [key]: value });
  return new Map([...byName.values()].map((one) => [one.path ?? '', one]));
}
