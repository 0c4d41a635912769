// Runs the `git` program.

import { withTimeout } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { runProgram, type Environment, type ProgramResult } from '../../base/programs.ts';
import type { Commit } from '../../objects/commit.ts';
import { needsProgram } from '../formats/programs.ts';
import type { SourceLimits } from '../limits.ts';
import { withoutLogin } from './address.ts';

export interface GitContext {
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** For a repository that is not trusted, with nobody at a terminal. */
  readonly limits?: SourceLimits | undefined;
  /** A file to use in place of the repository's own index. */
  readonly index?: string | undefined;
}

/** Gives what git has printed, or throws. */
export type Git = (...args: string[]) => Promise<string>;

const GIT_TIMEOUT = 5 * 60_000;
const MOST_OUTPUT = 32 * 1024 * 1024;
const FETCH_SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.autocrlf=false',
  'core.symlinks=true',
  'protocol.ext.allow=never',
  'core.fsync=none',
  // One pack for each fetch is quick to write and to measure.
  'fetch.unpackLimit=1',
  'gc.auto=0',
  'maintenance.auto=false',
  'http.lowSpeedLimit=1',
  'http.lowSpeedTime=30',
].flatMap((setting) => ['-c', setting]);
/** Git sets these for a git hook. Inherited, they would point our commands at that hook's repository. */
const OF_ANOTHER_REPOSITORY = /^GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|SHALLOW_FILE)$/;

export async function runGit(
  { env, signal, limits, index }: GitContext,
  args: readonly string[],
  input?: string,
): Promise<ProgramResult> {
  const program = env.TRUEUP_GIT || 'git';
  const inherited = Object.entries(env).filter(([name]) => !OF_ANOTHER_REPOSITORY.test(name));
  // Git LFS would ask whichever server the repository's .lfsconfig names.
  const own = {
    ...Object.fromEntries(inherited),
    GIT_TERMINAL_PROMPT: '0',
    GIT_LFS_SKIP_SMUDGE: '1',
    GIT_INDEX_FILE: index,
  };
  const result = await withTimeout(systemClock, limits?.timeout ?? GIT_TIMEOUT, signal, (stop) =>
    runProgram(program, args, {
      env: own,
      signal: stop,
      input,
      ...(limits && { ownGroup: true, maxBytes: MOST_OUTPUT }),
    }),
  ).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new TrueupError({ code: 'GitNotFound', message: `fetching ${needsProgram(program, error)}` });
  });
  return result ?? { succeeded: false, stdout: Buffer.alloc(0), stderr: 'git did not finish in time' };
}

/** For the commands that fetch `name`. Gives what git has printed, or throws. */
export async function fetchingGit(
  context: GitContext,
  name: string,
  args: readonly string[],
  input?: string,
): Promise<string> {
  const { succeeded, stdout, stderr } = await runGit(context, [...FETCH_SETTINGS, ...args], input);
  if (succeeded) return stdout.toString();
  // With the time that it took, each repeat of one failure would be reported as a new one.
  const cause = withoutLogin(stderr).replace(/ after \d+ (ms|milliseconds)\b/g, '');
  throw new TrueupError({ code: 'FetchFailed', message: `cannot fetch ${name}: ${cause}` });
}

/** The text is cut short, since every revision keeps it in the app's one parent Secret. */
export async function readCommit(git: Git, revision: string): Promise<Commit> {
  const format = ['--no-show-signature', '--encoding=UTF-8', '--format=format:%H%x00%an%x00%ae%x00%s'];
  const [id = '', author = '', email = '', subject = ''] = (await git('log', '-1', ...format, revision, '--')).split(
    '\0',
  );
  return { id, subject: cut(subject, 120), author: cut(author, 64), email: cut(email, 64) };
}

export function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, '')}…` : text;
}
