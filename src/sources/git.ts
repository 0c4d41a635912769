// Checks out one commit of a repository into a temporary folder, with the `git` program.

import { existsSync, realpathSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { isAbsolute, join, relative, resolve, sep } from 'node:path';
import { withTimeout } from '../base/async.ts';
import { systemClock } from '../base/clock.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { runProgram, type Environment } from '../base/programs.ts';
import type { SourceAccess } from './context.ts';
import { needsProgram } from './formats/programs.ts';

export interface Checkout {
  readonly commit: string;
  readonly folder: string;
  /** Links out of the checkout, and submodules. Each becomes a broken link, so that using it fails. */
  readonly excluded: readonly Problem[];
}

const GIT_TIMEOUT = 5 * 60_000;
const SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.autocrlf=false',
  'core.symlinks=true',
  'protocol.ext.allow=never',
  'gc.auto=0',
  'maintenance.auto=false',
  'http.lowSpeedLimit=1',
  'http.lowSpeedTime=30',
].flatMap((setting) => ['-c', setting]);
/** Git sets these for a git hook. Inherited, they would point our commands at that hook's repository. */
const OF_ANOTHER_REPOSITORY = /^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|SHALLOW_FILE)$/;
const COMMIT = /^([0-9a-f]{40}|[0-9a-f]{64})$/i;
const LOGIN = /(?<=:\/\/)[^/\s]*@/g;

export function hasPassword(url: string): boolean {
  return /^(https?:\/\/[^/\s]*@|\w+:\/\/[^/\s]*:[^/\s]*@)/i.test(url);
}

export class Repository {
  /** For messages: the ref, and the URL without its credentials. */
  readonly name: string;
  readonly #url: string;
  readonly #ref: string;
  readonly #env: Environment;
  readonly #onWarning: ((warning: Problem) => void) | undefined;
  /** The full name that the ref stands for, such as `refs/heads/main`, and the object that it last pointed to. */
  #resolved: { name: string; id: string } | undefined;
  #shadowed = '';

  constructor(url: string, ref: string, env: Environment, onWarning?: (warning: Problem) => void) {
    if (url.startsWith('-'))
      throw new TrueupError({ code: 'InvalidArgument', message: `"${url}" is not the URL of a repository` });
    if (!/^[^-+\s:*?[\\^~][^\s:*?[\\^~]*$/.test(ref))
      throw new TrueupError({ code: 'InvalidArgument', message: `"${ref}" is not a branch, a tag or a commit` });
    this.name = `${url.replace(LOGIN, '')} (${ref})`;
    this.#url = url;
    this.#ref = ref;
    const inherited = Object.entries(env).filter(([name]) => !OF_ANOTHER_REPOSITORY.test(name));
    // Git LFS would ask whichever server the repository's .lfsconfig names.
    this.#env = { ...Object.fromEntries(inherited), GIT_TERMINAL_PROMPT: '0', GIT_LFS_SKIP_SMUDGE: '1' };
    this.#onWarning = onWarning;
  }

  /** Text that changes when the ref moves. It takes one exchange with the remote, and fetches nothing. */
  async tip(signal: AbortSignal): Promise<string> {
    return (await this.#resolve(signal)).id;
  }

  /** Git itself prefers a tag, so whoever may push a tag could stand in for a protected branch. */
  async #resolve(signal: AbortSignal): Promise<{ name: string; id: string }> {
    const ref = this.#ref;
    const listing = await this.#git(['ls-remote', '--', this.#url, ref], signal);
    const ids = new Map([...listing.matchAll(/^(\w+)\t(.+)$/gm)].map(([, id = '', name = '']) => [name, id]));
    if (COMMIT.test(ref)) ids.set(ref, ref);
    const isExact = ref === 'HEAD' || ref.startsWith('refs/') || COMMIT.test(ref);
    const [name, ...others] = ['', 'refs/heads/', 'refs/', 'refs/tags/', 'refs/remotes/']
      .map((prefix) => prefix + ref)
      .filter((candidate) => ids.has(candidate));
    const failure = (cause: string, hint: string): TrueupError =>
      new TrueupError({ code: 'FetchFailed', message: `cannot fetch ${this.name}: ${cause}`, hint });
    if (name === undefined || (isExact && name !== ref))
      throw failure('it has no such branch or tag', 'a commit is given in full');
    if (this.#resolved && this.#resolved.name !== name)
      throw failure(
        `${ref} stood for ${this.#resolved.name}, and has come to mean ${name}`,
        'give the full name of one',
      );
    const shadowed = others.join(' and ');
    if (shadowed && shadowed !== this.#shadowed)
      this.#onWarning?.({
        code: 'SuspiciousSource',
        message: `${ref} is ambiguous: ${COMMIT.test(name) ? 'the commit' : name} is used, and not ${shadowed}`,
        hint: 'delete the other, or give the full name of one',
      });
    this.#shadowed = shadowed;
    return (this.#resolved = { name, id: ids.get(name) as string });
  }

  /** Each checkout is fetched afresh and removed afterwards, so that nothing builds up on the disk. */
  async withCheckout<Result>(signal: AbortSignal, task: (checkout: Checkout) => Promise<Result>): Promise<Result> {
    const scratch = await realpath(await mkdtemp(join(tmpdir(), 'trueup-git-')));
    const [store, folder] = [join(scratch, 'git'), join(scratch, 'checkout')];
    const git = (...args: string[]): Promise<string> => this.#git([`--git-dir=${store}`, ...args], signal);
    try {
      await mkdir(folder);
      const { name, id } = this.#resolved ?? (await this.#resolve(signal));
      // A fetch needs both sides to use one hash. Not --object-format, which an old git refuses.
      const hash = { GIT_DEFAULT_HASH: id.length === 64 ? 'sha256' : 'sha1' };
      await this.#git([`--git-dir=${store}`, 'init', '--quiet', '--bare', '--template='], signal, hash);
      await git('fetch', '--quiet', '--depth=1', '--no-tags', '--no-recurse-submodules', '--', this.#url, name);
      const commit = (await git('rev-parse', 'FETCH_HEAD^{commit}')).trim();
      await git(`--work-tree=${folder}`, 'read-tree', '--reset', '-u', commit);
      const excluded = await escapesIn(folder, await git('ls-tree', '-r', '-z', commit));
      await exclude(folder, excluded);
      return await task({ commit, folder, excluded });
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }

  async #git(args: readonly string[], signal: AbortSignal, env?: Environment): Promise<string> {
    const program = this.#env.TRUEUP_GIT || 'git';
    const result = await withTimeout(systemClock, GIT_TIMEOUT, signal, (stop) => {
      return runProgram(program, [...SETTINGS, ...args], { env: { ...this.#env, ...env }, signal: stop });
    }).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new TrueupError({ code: 'GitNotFound', message: `fetching ${needsProgram(program, error)}` });
    });
    if (result?.succeeded) return result.stdout.toString();
    const cause = result?.stderr.replace(LOGIN, '') ?? 'git did not finish in time';
    throw new TrueupError({ code: 'FetchFailed', message: `cannot fetch ${this.name}: ${cause}` });
  }
}

/** Finds links out of the checkout, which Helm and Kustomize would follow, and submodules, which would seem empty. */
async function escapesIn(folder: string, tree: string): Promise<Problem[]> {
  const excluded: Problem[] = [];
  for (const [, mode, file = ''] of tree.matchAll(/(?<=^|\0)(120000|160000) [^\t]*\t([^\0]*)/g)) {
    const isLink = mode === '120000';
    const target = isLink && (await realpath(join(folder, file)).catch(() => undefined));
    const message = isLink ? 'is a link to nothing inside the checkout' : 'is a submodule, and those are not fetched';
    if (!target || !isInside(target, folder)) excluded.push({ code: 'InvalidSource', file, message });
  }
  return excluded;
}

async function exclude(folder: string, excluded: readonly Problem[]): Promise<void> {
  for (const { file = '' } of excluded) {
    await rm(join(folder, file), { recursive: true, force: true });
    await symlink(join(folder, '.git', 'excluded'), join(folder, file));
  }
}

function isInside(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

export function confinedTo(folder: string, allowsCode: boolean): SourceAccess {
  return {
    read(path) {
      const spellings = [resolve(path), ...(existsSync(path) ? [realpathSync.native(path)] : [])];
      if (spellings.some((spelling) => !isInside(spelling, folder)))
        throw new TrueupError({ code: 'InvalidSource', file: path, message: 'is outside the checkout' });
    },
    run(file, why) {
      if (!allowsCode)
        throw new TrueupError({
          code: 'CodeNotAllowed',
          file,
          message: `is not loaded from a repository, since ${why}`,
          hint: 'allowing code trusts the repository with all the rights of this process',
        });
    },
  };
}
