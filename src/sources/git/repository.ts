// Checks out one commit of a repository into a temporary folder, with the `git` program.

import { mkdir, mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Environment } from '../../base/programs.ts';
import type { Commit } from '../../objects/commit.ts';
import { withoutLogin } from './address.ts';
import { cut, FETCH, fetchingGit, newStore, readCommit } from './program.ts';
import { RefResolver, tagOf, type ResolvedRef } from './refs.ts';
import type { Signers } from './signatures.ts';
import { TreeWriter } from './tree.ts';

export interface Checkout {
  readonly commit: Commit;
  /** The ref that gives this checkout again after a branch or a range has moved on: its tag, or else its commit. */
  readonly lastingRef: string;
  readonly folder: string;
  /** Links out of the checkout, and submodules that were not fetched. Each is a broken link, so that using it fails. */
  readonly excluded: readonly Problem[];
}

export interface RepositoryOptions {
  readonly env: Environment;
  readonly onWarning?: ((warning: Problem) => void) | undefined;
  /** If given, nothing is checked out that they have not signed. */
  readonly signers?: Signers | undefined;
}

/** A failure that came after the commit was fetched. */
export class CommitError extends TrueupError {
  readonly commit: string;

  constructor(problems: readonly Problem[], commit: string) {
    super(problems);
    this.commit = commit;
  }
}

export class Repository {
  /** For messages: the ref, and the URL without its credentials. */
  readonly name: string;
  readonly #url: string;
  readonly #options: RepositoryOptions;
  readonly #resolver: RefResolver;
  #resolved: ResolvedRef | undefined;

  constructor(url: string, ref: string, options: RepositoryOptions) {
    if (url.startsWith('-'))
      throw new TrueupError({ code: 'InvalidArgument', message: `"${url}" is not the URL of a repository` });
    this.name = `${withoutLogin(url)} (${ref})`;
    this.#url = url;
    this.#options = options;
    this.#resolver = new RefResolver(ref, this.name, options.onWarning);
  }

  /** Text that changes when the ref moves. It takes one exchange with the remote, and fetches nothing. */
  async tip(signal: AbortSignal): Promise<string> {
    const { name, id } = await this.#resolve(signal);
    return `${name} ${id}`;
  }

  async #resolve(signal: AbortSignal): Promise<ResolvedRef> {
    const git = fetchingGit({ env: this.#options.env, signal }, this.name);
    const listing = await git('ls-remote', '--', this.#url, ...this.#resolver.patterns);
    return (this.#resolved = await this.#resolver.resolve(listing));
  }

  /** Each checkout is fetched afresh and removed afterwards, so that nothing builds up on the disk. */
  async withCheckout<Result>(signal: AbortSignal, task: (checkout: Checkout) => Promise<Result>): Promise<Result> {
    const { env, signers } = this.#options;
    const [context, url] = [{ env, signal }, this.#url];
    const scratch = await realpath(await mkdtemp(join(tmpdir(), 'trueup-git-')));
    const [store, folder] = [join(scratch, 'git'), join(scratch, 'checkout')];
    let fetched: Commit | undefined;
    try {
      await mkdir(folder);
      const { name, id } = this.#resolved ?? (await this.#resolve(signal));
      const git = await newStore(context, this.name, store, id);
      await git(...FETCH, '--depth=1', '--', url, name);
      fetched = await readCommit(git, 'FETCH_HEAD^{commit}');
      const tag = tagOf(name);
      if (signers) {
        const { verifySignatures } = await import('./signatures.ts');
        await verifySignatures(context, signers, { git, store, commit: fetched.id, tag });
      }
      const excluded = await new TreeWriter(context, folder).write({ git, url, id: fetched.id });
      const commit = { ...fetched, ...(tag && { tag: cut(tag, 64) }) };
      return await task({ commit, lastingRef: tag ? name : commit.id, folder, excluded });
    } catch (error) {
      signal.throwIfAborted();
      throw fetched && error instanceof TrueupError ? new CommitError(error.problems, fetched.id) : error;
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
}
