// Writes a commit's files into a folder, with those of its submodules, and takes out whatever leads elsewhere.

import { lstat, readdir, realpath, rm, symlink } from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { isInside } from '../confinement.ts';
import { submoduleUrl, withoutLogin } from './address.ts';
import { FETCH, newStore, type Git, type GitContext } from './program.ts';

/** A commit that has been fetched. */
interface Fetched {
  readonly git: Git;
  readonly url: string;
  readonly id: string;
}

/** Nested ones count too, since a few small repositories can name each other without end. */
const MOST_SUBMODULES = 100;
const LINKS_AND_SUBMODULES = /(?<=^|\0)(120000|160000) \w+ (\w+)\t([^\0]*)/g;

export class TreeWriter {
  readonly #context: GitContext;
  readonly #folder: string;
  readonly #links: string[] = [];
  readonly #excluded: Problem[] = [];
  #submodules = 0;

  /** The submodules' own repositories are kept beside `folder`. */
  constructor(context: GitContext, folder: string) {
    this.#context = context;
    this.#folder = folder;
  }

  /** Returns what was left out. A source that does not use those paths still loads. */
  async write(top: Fetched): Promise<Problem[]> {
    await this.#writeAt('', top);
    // Helm and Kustomize would follow a link anywhere. It may lead into a submodule, so this comes last.
    for (const file of this.#links)
      if (!(await this.#leadsInside(file))) await this.#exclude(file, 'is a link to nothing inside the checkout');
    return this.#excluded;
  }

  async #writeAt(place: string, parent: Fetched): Promise<void> {
    const { git, id } = parent;
    await git(`--work-tree=${join(this.#folder, place)}`, 'read-tree', '--reset', '-u', id);
    const entries = [...(await git('ls-tree', '-r', '-z', id)).matchAll(LINKS_AND_SUBMODULES)];
    let declared: Map<string, Declaration> | undefined;
    for (const [, mode, commit = '', path = ''] of entries) {
      const file = posix.join(place, path);
      if (mode === '120000') this.#links.push(file);
      else await this.#addSubmodule(file, commit, parent, (declared ??= await declarationsIn(parent)).get(path));
    }
  }

  async #addSubmodule(
    file: string,
    id: string,
    parent: Fetched,
    { url: written, update }: Declaration = {},
  ): Promise<void> {
    const leaveOut = (why: string, hint?: string): Promise<void> => this.#exclude(file, `is a submodule ${why}`, hint);
    if (!written) return leaveOut('that has no URL in .gitmodules');
    if (update === 'none') return leaveOut('that is not fetched, since .gitmodules says `update = none`');
    const url = submoduleUrl(parent.url, written);
    if (!url)
      return leaveOut(
        `at ${withoutLogin(written)}, which is not on the repository's own host, and so is not fetched`,
        'mirror it on that host, or commit its files',
      );
    if (++this.#submodules > MOST_SUBMODULES) return leaveOut(`past the limit of ${MOST_SUBMODULES}`);
    if (!(await this.#isEmptyFolder(file))) throw entangled(file);
    const store = join(dirname(this.#folder), `submodule-${this.#submodules}`);
    const git = await newStore(this.#context, withoutLogin(url), store, id);
    try {
      await fetchCommit(git, url, id);
    } catch (error) {
      this.#context.signal.throwIfAborted();
      return leaveOut(`that is missing: ${messageOf(error)}`);
    }
    return this.#writeAt(file, { git, url, id });
  }

  /** The path becomes a broken link, so that using it fails. An empty folder would have its objects pruned. */
  async #exclude(file: string, message: string, hint?: string): Promise<void> {
    if (!(await this.#leadsInside(dirname(file)))) throw entangled(file);
    await rm(join(this.#folder, file), { recursive: true, force: true });
    await symlink(join(this.#folder, '.git', 'excluded'), join(this.#folder, file));
    this.#excluded.push({ code: 'InvalidSource', file, message, ...(hint && { hint }) });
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

async function fetchCommit(git: Git, url: string, id: string): Promise<void> {
  try {
    await git(...FETCH, '--depth=1', '--', url, id);
  } catch (error) {
    // An older server gives out only what a ref points to.
    if (!/unadvertised object|not our ref/.test(messageOf(error))) throw error;
    await git(...FETCH, '--', url, '+refs/heads/*:refs/heads/*', '+refs/tags/*:refs/tags/*');
    await git('cat-file', '-e', `${id}^{commit}`).catch(() => Promise.reject(error));
  }
}

type Declaration = Partial<Record<'path' | 'url' | 'update', string>>;

/** The sections of the commit's `.gitmodules`, by path. */
async function declarationsIn({ git, id }: Fetched): Promise<Map<string, Declaration>> {
  const listing = await git('config', '--no-includes', '-z', '--list', `--blob=${id}:.gitmodules`).catch(() => '');
  const byName = new Map<string, Declaration>();
  for (const [, name = '', key = '', value] of listing.matchAll(
    /(?<=^|\0)submodule\.([^\0\n]*)\.(path|url|update)\n([^\0]*)/g,
  ))
    byName.set(name, { ...byName.get(name), [key]: value });
  return new Map([...byName.values()].map((one) => [one.path ?? '', one]));
}
