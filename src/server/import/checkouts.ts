// Local clones of the repositories, in which an import can see what a path holds.

import { realpathSync } from 'node:fs';
import { join, posix } from 'node:path';
import { attempt, TrueupError } from '../../base/errors.ts';
import { confinedTo, runGit, type GitContext } from '../../sources/index.ts';
import { repositoryIdOf } from '../sources/repository-id.ts';

interface Clone {
  readonly given: string;
  readonly root: string;
  readonly repositories: readonly string[];
}

export class Checkouts {
  readonly #clones: readonly Clone[];
  readonly #used = new Set<Clone>();

  private constructor(clones: readonly Clone[]) {
    this.#clones = clones;
  }

  static none(): Checkouts {
    return new Checkouts([]);
  }

  /** Each folder stands for the repositories that are its remotes. */
  static async open(folders: readonly string[], context: GitContext): Promise<Checkouts> {
    const clones = folders.map(async (given) => {
      const git = async (...args: string[]) => String((await runGit(context, ['-C', given, ...args])).stdout).trim();
      const top = await git('rev-parse', '--show-toplevel');
      const root = top && attempt(() => realpathSync.native(top));
      if (!root) throw new TrueupError({ code: 'InvalidSource', file: given, message: 'is not a git checkout' });
      const remotes = await git('config', '--get-regexp', '^remote\\..*\\.url$');
      return {
        given,
        root,
        repositories: remotes.split('\n').map((line) => repositoryIdOf(line.replace(/^\S* /, ''))),
      };
    });
    return new Checkouts(await Promise.all(clones));
  }

  /** Where a path of the repository is on this machine, if there is a checkout of it. Throws if a link leads out. */
  locateSource(url: string | undefined, path = ''): string | undefined {
    const clone = this.#clones.find(({ repositories }) => url && repositories.includes(repositoryIdOf(url)));
    if (!clone) return undefined;
    this.#used.add(clone);
    const local = join(clone.root, fromRoot(path));
    confinedTo(clone.root, false).read(local);
    return local;
  }

  get unused(): string[] {
    return this.#clones.filter((clone) => !this.#used.has(clone)).map(({ given }) => given);
  }
}

/** A path in a repository, which as in both tools cannot lead above its root. The root is the empty text. */
export function fromRoot(...parts: string[]): string {
  return posix.join('/', ...parts).replace(/^\/|\/$/g, '');
}

export function pathBetween(folder: string, file: string): string {
  return posix.relative(`/${folder}`, `/${file}`);
}
