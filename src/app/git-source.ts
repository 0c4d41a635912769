// An app's source in a git repository. A sync and a single command both read it through `GitSource.withCheckout`.

import { TrueupError } from '../base/errors.ts';
import {
  confinedTo,
  isOciAddress,
  Repository,
  withoutLogin,
  type Checkout,
  type SourceAccess,
} from '../sources/index.ts';
import type { GitOptions, OpenedSource, SourceEnv } from './opened-source.ts';
import type { ResolveOptions } from './resolve.ts';
import { failureInTree, openTree } from './tree-source.ts';

export class GitSource {
  readonly #env: SourceEnv;
  readonly #git: GitOptions;
  readonly #repository: Repository;

  constructor(env: SourceEnv, git: GitOptions) {
    const { url, ref = 'HEAD', signers } = git;
    this.#env = env;
    this.#git = git;
    this.#repository = new Repository(url, ref, { env: env.variables, onWarning: env.onWarning, signers });
  }

  /** The repository without its login, the ref and the folder. */
  get name(): string {
    return [this.#repository.name, this.#git.path].filter(Boolean).join(', ');
  }

  /** Text that changes when there is something new to check out. */
  tip(signal: AbortSignal): Promise<string> {
    return this.#repository.tip(signal);
  }

  /**
   * The files last until `task` ends. The paths in `options` are taken from the repository, and so are those in the
   * task's warnings and errors, since the checkout is in another temporary folder each time.
   */
  withCheckout<Result>(
    signal: AbortSignal,
    options: ResolveOptions,
    task: (source: OpenedSource) => Promise<Result>,
  ): Promise<Result> {
    return this.#repository.withCheckout(signal, async (checkout) => {
      try {
        return await task(this.#open(checkout, options));
      } catch (error) {
        throw failureInTree(error, checkout);
      }
    });
  }

  #open({ folder, commit, lastingRef }: Checkout, options: ResolveOptions): OpenedSource {
    const { url, path = '.' } = this.#git;
    const access = accessIn(folder, this.#git, options);
    const opened = openTree(folder, path, { ...options, access }, (warning) => this.#env.onWarning(warning));
    const checkout = { commit, place: { repository: withoutLogin(url), ref: lastingRef, path } };
    return { ...opened, env: { ...opened.env, checkout } };
  }
}

/**
 * A download goes wherever a commit says, with this process's network and logins. So it needs the same trust as code,
 * unless the user has named the chart or its repository.
 */
function accessIn(checkout: string, git: GitOptions, { paths = [] }: ResolveOptions): SourceAccess {
  const confined = confinedTo(checkout, git.allowCode ?? false);
  const named = paths.filter(isOciAddress).map((address) => address.replace(/[:@][^/]*$/, ''));
  const allowed = [...(git.chartRepositories ?? []), ...named].map((url) => {
    if (/^(https?|oci):\/\/[^/@]+(\/|$)/.test(url) && URL.canParse(url)) return new URL(url).href.replace(/\/*$/, '/');
    const message = 'an allowed chart repository must be an https:// or oci:// URL, with no login';
    throw new TrueupError({ code: 'InvalidArgument', message });
  });
  return {
    read: (path, only) => confined.read(path, only),
    run: (file, why) => (allowed.some((url) => `${file}/`.startsWith(url)) ? undefined : confined.run(file, why)),
  };
}
