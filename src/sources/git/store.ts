// A bare repository that holds single commits of one remote, without their history.

import { hash } from 'node:crypto';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { childController } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Commit } from '../../objects/commit.ts';
import { inMebibytes, tooLarge } from '../limits.ts';
import { cut, fetchingGit, readCommit, type Git, type GitContext } from './program.ts';
import { parseListing, tagOf, type ResolvedRef } from './refs.ts';

export interface GitAddress {
  readonly url: string;
  /** For messages. */
  readonly name: string;
}

export interface FetchedRef extends ResolvedRef {
  readonly commit: Commit;
}

const FETCH = ['fetch', '--quiet', '--no-tags', '--no-recurse-submodules'];
const FETCH_HEAD = /^(\w+)\t[^\t]*\t(?:(?:(branch|tag|remote-tracking branch) )?'(\S+)' of )?/gm;
const PREFIXES: Readonly<Record<string, string>> = {
  branch: 'refs/heads/',
  tag: 'refs/tags/',
  'remote-tracking branch': 'refs/remotes/',
};
const MEASURE_INTERVAL = 200;

/** It takes one exchange with the remote, and fetches nothing. `leading` are arguments for git itself. */
export async function listRefs(
  context: GitContext,
  { url, name }: GitAddress,
  patterns: Iterable<string>,
  ...leading: string[]
): Promise<Map<string, string>> {
  return parseListing(await fetchingGit(context, name, [...leading, 'ls-remote', '--', url, ...patterns]));
}

/** Only one fetch or compaction may run at a time. Reading may go on meanwhile. */
export class GitStore {
  readonly context: GitContext;
  readonly address: GitAddress;
  readonly folder: string;
  /** A fetch tells the remote what these point to, and so gets only what is new. */
  readonly #localRefs = new Set<string>();

  private constructor(context: GitContext, address: GitAddress, folder: string) {
    this.context = context;
    this.address = address;
    this.folder = folder;
  }

  /** `id` is any object of the remote, since a fetch needs both sides to use one hash. */
  static async create(context: GitContext, address: GitAddress, folder: string, id: string): Promise<GitStore> {
    // Not --object-format, which an old git refuses.
    const env = { ...context.env, GIT_DEFAULT_HASH: id.length === 64 ? 'sha256' : 'sha1' };
    const store = new GitStore({ ...context, env }, address, folder);
    await store.git('init', '--quiet', '--bare', '--template=');
    return store;
  }

  readonly git: Git = (...args) => this.run(args);

  run(args: readonly string[], overrides: Partial<GitContext> = {}, input?: string): Promise<string> {
    const context = { ...this.context, ...overrides };
    return fetchingGit(context, this.address.name, [`--git-dir=${this.folder}`, ...args], input);
  }

  /** Takes full names or commits, and gives the object of each. */
  async fetch(names: readonly string[]): Promise<ResolvedRef[]> {
    const refspecs = names.map((name) => `+${name}:${this.#localRef(name)}`);
    await this.#download(['--depth=1', '--', this.address.url, ...refspecs]);
    const lines = (await readFile(join(this.folder, 'FETCH_HEAD'), 'utf8')).matchAll(FETCH_HEAD);
    const ids = new Map([...lines].map(([, id, kind = '', name = 'HEAD']) => [(PREFIXES[kind] ?? '') + name, id]));
    return names.map((name) => {
      const id = ids.get(name);
      if (id) return { name, id };
      // For a branch that is gone, git takes a tag that is called `refs/heads/…`.
      const message = `cannot fetch ${this.address.name}: couldn't find remote ref ${name}`;
      throw new TrueupError({ code: 'FetchFailed', message });
    });
  }

  async fetchOne(name: string): Promise<FetchedRef> {
    const [ref] = await this.fetch([name]);
    return this.describe(ref as ResolvedRef);
  }

  /** For a commit that no ref need point to. */
  async fetchCommit(id: string): Promise<void> {
    try {
      await this.fetch([id]);
    } catch (error) {
      // An older server gives out only what a ref points to.
      if (!/unadvertised object|not our ref/.test(messageOf(error))) throw error;
      await this.#download(['--', this.address.url, '+refs/heads/*:refs/heads/*', '+refs/tags/*:refs/tags/*']);
      await this.git('cat-file', '-e', `${id}^{commit}`).catch(() => Promise.reject(error));
    }
  }

  async describe({ name, id }: ResolvedRef): Promise<FetchedRef> {
    const [commit, tag] = [await readCommit(this.git, `${id}^{commit}`), tagOf(name)];
    return { name, id, commit: { ...commit, ...(tag && { tag: cut(tag, 64) }) } };
  }

  /** Removes all but these objects and what they refer to. */
  async compact(ids: Iterable<string>): Promise<void> {
    const old = [...this.#localRefs];
    const kept = new Map([...ids].map((id) => [this.#localRef(id), id]));
    const gone = old.filter((ref) => !kept.has(ref));
    const commands = [
      ...gone.map((ref) => `delete ${ref}\n`),
      ...[...kept].map(([ref, id]) => `update ${ref} ${id}\n`),
    ];
    await this.run(['update-ref', '--stdin'], {}, commands.join(''));
    for (const ref of gone) this.#localRefs.delete(ref);
    await this.git('repack', '-a', '-d', '-n', '-q', '--window=0', '--no-write-bitmap-index');
    // With nothing to keep, repack leaves the packs alone.
    if (kept.size === 0) await this.#removePackFiles(/./);
    await this.git('prune');
  }

  async size(): Promise<{ bytes: number; packs: number }> {
    const files = await this.#packFiles(/./);
    const sizes = await Promise.all(
      files.map((file) =>
        stat(file).then(
          ({ size }) => size,
          () => 0,
        ),
      ),
    );
    return {
      bytes: sizes.reduce((sum, size) => sum + size, 0),
      packs: files.filter((file) => file.endsWith('.pack')).length,
    };
  }

  #localRef(name: string): string {
    const ref = `refs/fetched/${hash('sha256', name, 'hex').slice(0, 32)}`;
    this.#localRefs.add(ref);
    return ref;
  }

  /** Git has no limit on what it fetches, so the folder is measured as it grows. */
  async #download(args: readonly string[]): Promise<void> {
    const limit = this.context.limits?.repositoryBytes;
    if (limit === undefined) return this.git(...FETCH, ...args).then(() => {});
    const stop = childController(this.context.signal);
    const measure = async (): Promise<void> => {
      if ((await this.size()).bytes > limit) throw tooLarge(this.address.name, `${inMebibytes(limit)} of objects`);
    };
    const watch = async (): Promise<void> => {
      for (;;) await systemClock.sleep(MEASURE_INTERVAL, stop.signal).then(measure);
    };
    watch().catch((error: unknown) => stop.abort(error));
    try {
      await this.run([...FETCH, ...args], { signal: stop.signal });
      await measure();
    } catch (error) {
      await this.#removePackFiles(/^tmp_|\.keep$/);
      throw error;
    } finally {
      stop.abort();
    }
  }

  async #packFiles(pattern: RegExp): Promise<string[]> {
    const folder = join(this.folder, 'objects', 'pack');
    return (await readdir(folder)).filter((name) => pattern.test(name)).map((name) => join(folder, name));
  }

  async #removePackFiles(pattern: RegExp): Promise<void> {
    for (const file of await this.#packFiles(pattern)) await rm(file, { force: true });
  }
}
