// One commit of a repository as a folder, through the `git` program.

import { existsSync, realpathSync } from 'node:fs';
import { mkdir, mkdtemp, realpath, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { isAbsolute, join, relative, resolve, sep } from 'node:path';
import { scoped } from '../base/async.ts';
import { systemClock } from '../base/clock.ts';
import { codeOf, messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { runProgram, type Environment } from '../base/programs.ts';
import type { Access } from './context.ts';

export interface Checkout {
  readonly commit: string;
  readonly folder: string;
  /** Links out of the checkout, and submodules. Each has been made into a broken link, so that using it is an error. */
  readonly barred: readonly Problem[];
}

const PATIENCE = 5 * 60_000;
const SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.autocrlf=false',
  'protocol.ext.allow=never',
  'gc.auto=0',
  'maintenance.auto=false',
  'http.lowSpeedLimit=1',
  'http.lowSpeedTime=30',
].flatMap((setting) => ['-c', setting]);
const LOGIN = /(?<=:\/\/)[^/\s]*@/g;

export function hasPassword(url: string): boolean {
  return /^(https?:\/\/[^/\s]*@|\w+:\/\/[^/\s]*:[^/\s]*@)/i.test(url);
}

export class Repository {
  /** Without any login that the URL holds. */
  readonly name: string;
  readonly #url: string;
  readonly #ref: string;
  readonly #env: Environment;

  constructor(url: string, ref: string, env: Environment) {
    if (url.startsWith('-')) throw new TrueupError(`"${url}" is not the URL of a repository`);
    if (!/^[^-+\s:*?[\\^~][^\s:*?[\\^~]*$/.test(ref))
      throw new TrueupError(`"${ref}" is not a branch, a tag or a commit`);
    this.name = `${url.replace(LOGIN, '')} (${ref})`;
    this.#url = url;
    this.#ref = ref;
    const inherited = Object.entries(env).filter(
      ([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY)$/.test(name),
    );
    this.#env = { ...Object.fromEntries(inherited), GIT_TERMINAL_PROMPT: '0' };
  }

  /** Text that changes when the ref moves. It takes one exchange with the remote, and fetches nothing. */
  tip(signal: AbortSignal): Promise<string> {
    return this.#git(['ls-remote', '--', this.#url, this.#ref], signal);
  }

  /** Each checkout is fetched afresh and removed afterwards, so that nothing builds up on the disk. */
  async withCheckout<Result>(signal: AbortSignal, task: (checkout: Checkout) => Promise<Result>): Promise<Result> {
    const scratch = await realpath(await mkdtemp(join(tmpdir(), 'trueup-git-')));
    const [store, folder] = [join(scratch, 'git'), join(scratch, 'checkout')];
    const git = (...args: string[]): Promise<string> => this.#git([`--git-dir=${store}`, ...args], signal);
    try {
      await mkdir(folder);
      await git('init', '--quiet', '--bare', '--template=');
      await git('fetch', '--quiet', '--depth=1', '--no-tags', '--no-recurse-submodules', '--', this.#url, this.#ref);
      const commit = (await git('rev-parse', 'FETCH_HEAD^{commit}')).trim();
      await git(`--work-tree=${folder}`, 'read-tree', '--reset', '-u', commit);
      return await task({ commit, folder, barred: await barExits(folder, await git('ls-tree', '-r', '-z', commit)) });
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }

  async #git(args: readonly string[], signal: AbortSignal): Promise<string> {
    const program = this.#env.TRUEUP_GIT || 'git';
    const result = await scoped(signal, (stop) => {
      const running = runProgram(program, [...SETTINGS, ...args], { env: this.#env, signal: stop });
      return Promise.race([running, systemClock.sleep(PATIENCE, stop)]);
    }).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new TrueupError(
        `--git needs ${program}, which ${codeOf(error) === 'ENOENT' ? 'was not found' : `cannot be run: ${messageOf(error)}`}`,
      );
    });
    if (result?.succeeded) return result.stdout.toString();
    throw new TrueupError(
      `cannot fetch ${this.name}: ${result?.stderr.replace(LOGIN, '') ?? 'git did not finish in time'}`,
    );
  }
}

/** Helm and Kustomize follow links by themselves, and a submodule would be an empty folder, whose objects were pruned. */
async function barExits(folder: string, tree: string): Promise<Problem[]> {
  const barred: Problem[] = [];
  for (const [, mode, file = ''] of tree.matchAll(/(?<=^|\0)(120000|160000) [^\t]*\t([^\0]*)/g)) {
    const target = mode === '120000' ? await realpath(join(folder, file)).catch(() => undefined) : undefined;
    if (target && isInside(target, folder)) continue;
    barred.push({
      file,
      message:
        mode === '120000' ? 'is a link to nothing inside the checkout' : 'is a submodule, and those are not fetched',
    });
  }
  for (const { file = '' } of barred) {
    await rm(join(folder, file), { recursive: true, force: true });
    await symlink(join(folder, '.git', 'barred'), join(folder, file));
  }
  return barred;
}

function isInside(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

export function confinedTo(folder: string, allowsCode: boolean): Access {
  return {
    read(path) {
      const spellings = [resolve(path), ...(existsSync(path) ? [realpathSync.native(path)] : [])];
      if (spellings.some((spelling) => !isInside(spelling, folder)))
        throw new TrueupError({ file: path, message: 'is outside the checkout' });
    },
    run(file, why) {
      if (!allowsCode)
        throw new TrueupError({
          file,
          message: `is not loaded from a repository, since ${why}`,
          hint: '--allow-code trusts the repository with all the rights of this process',
        });
    },
  };
}
