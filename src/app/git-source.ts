// An app's source in a git repository. A sync and a single command both read it through `GitSource.withCheckout`.

import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { TrueupError, type Problem } from '../base/errors.ts';
import { originOf, setOrigin } from '../objects/origin.ts';
import {
  confinedTo,
  isOciAddress,
  PROJECT_FILE,
  Repository,
  withFiles,
  withoutLogin,
  type Checkout,
  type SourceAccess,
} from '../sources/index.ts';
import type { GitOptions, OpenedSource, SourceEnv } from './opened-source.ts';
import type { ResolveOptions } from './resolve.ts';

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
        if (!(error instanceof TrueupError)) throw error;
        const problems = error.problems.map((problem) => problemInRepository(problem, checkout.folder));
        // A path that was left out of the checkout is reported only if the failure names it.
        const said = problems.flatMap(({ object, file = '', message }) => (object ? [] : [file, message])).join(' ');
        const isMentioned = ({ file = '' }: Problem): boolean => said.includes(basename(file));
        throw new TrueupError([...problems, ...checkout.excluded.filter(isMentioned)]);
      }
    });
  }

  #open({ folder, commit, lastingRef }: Checkout, options: ResolveOptions): OpenedSource {
    const { url, path = '.' } = this.#git;
    const access = accessIn(folder, this.#git, options);
    const nameOf = (file: string): string => inRepository(file, folder);
    const renameOrigins = (objects: readonly object[]): void => {
      for (const object of objects) {
        const origin = originOf(object);
        if (origin) setOrigin(object, { ...origin, file: nameOf(origin.file) });
      }
    };
    // A document that is known, and so not parsed, would keep its temporary name.
    const context = { access, root: join(folder, path), nameOf, documentLookup: undefined };
    return {
      options: { ...withPathsIn(folder, path, options), access },
      env: {
        checkout: { commit, place: { repository: withoutLogin(url), ref: lastingRef, path }, context, renameOrigins },
        onWarning: (warning) => this.#env.onWarning(problemInRepository(warning, folder)),
      },
    };
  }
}

function problemInRepository(problem: Problem, folder: string): Problem {
  const { file, message, hint } = problem;
  return {
    ...problem,
    message: inRepository(message, folder),
    ...(file && { file: inRepository(file, folder) }),
    ...(hint && { hint: inRepository(hint, folder) }),
  };
}

function inRepository(text: string, folder: string): string {
  return text.replaceAll(`${folder}/`, '').replaceAll(folder, '.').replaceAll(dirname(folder), '..');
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

/** If the options name no path, the folder itself is the source: as a project if it has one, or else as manifests. */
function withPathsIn(checkout: string, folder: string, options: ResolveOptions): ResolveOptions {
  const confined = (path: string): string => {
    const absolute = resolve(join(checkout, folder), path);
    confinedTo(checkout, false).read(absolute);
    return absolute;
  };
  const { project, environment, components } = options;
  const paths = options.paths?.map((path) => (isOciAddress(path) ? path : confined(path)));
  const kustomizations = options.kustomizations?.map(confined);
  const settings = options.settings?.map((setting) => withFiles(setting, confined));
  const rebased = { ...options, paths, kustomizations, settings, valuesFiles: options.valuesFiles?.map(confined) };
  if (paths ?? kustomizations) return rebased;
  const isProject =
    (project ?? environment ?? components) !== undefined || existsSync(join(confined('.'), PROJECT_FILE));
  return isProject ? { ...rebased, project: confined(project ?? '.') } : { ...rebased, paths: [confined('.')] };
}
