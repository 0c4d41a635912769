// Checks out one commit of a repository into a temporary folder, with the `git` program.

import { mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Environment } from '../../base/programs.ts';
import type { Commit } from '../../objects/commit.ts';
import { withoutLogin } from './address.ts';
import { readKeyFile } from './keys.ts';
import { outlineOf } from './outline.ts';
import { RefResolver, tagOf, type ResolvedRef } from './refs.ts';
import type { Signers } from './signatures.ts';
import { GitStore, listRefs } from './store.ts';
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
    const context = { env: this.#options.env, signal };
    const listing = await listRefs(context, { url: this.#url, name: this.name }, this.#resolver.patterns);
    return (this.#resolved = await this.#resolver.resolve(listing));
  }

  /** Each checkout is fetched afresh and removed afterwards, so that nothing builds up on the disk. */
  async withCheckout<Result>(signal: AbortSignal, task: (checkout: Checkout) => Promise<Result>): Promise<Result> {
    const { env, signers } = this.#options;
    const scratch = await realpath(await mkdtemp(join(tmpdir(), 'trueup-git-')));
    let fetched: Commit | undefined;
    try {
      const { name, id } = this.#resolved ?? (await this.#resolve(signal));
      const store = await GitStore.create(
        { env, signal },
        { url: this.#url, name: this.name },
        join(scratch, 'git'),
        id,
      );
      const ref = await store.fetchOne(name);
      const commit = (fetched = ref.commit);
      if (signers) {
        const keys = await Promise.all(signers.keyFiles.map((file) => readKeyFile(file, signal)));
        await (await import('./signatures.ts')).verifySignatures(store, ref, keys, signers.signed);
      }
      const { folder, excluded } = await new TreeWriter(scratch).write(store, await outlineOf(store, commit.id));
      return await task({ commit, lastingRef: tagOf(name) ? name : commit.id, folder, excluded });
    } catch (error) {
      signal.throwIfAborted();
      throw fetched && error instanceof TrueupError ? new CommitError(error.problems, fetched.id) : error;
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
}
