// Finds the commit that local files belong to.

import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { withTimeout } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { attempt } from '../../base/errors.ts';
import type { Commit } from '../../objects/commit.ts';
import { isInside } from '../confinement.ts';
import { findUpwards } from '../files.ts';
import { readCommit, runGit, type GitContext } from './program.ts';

/** The run waits for the answer before it ends. */
const PATIENCE = 30_000;
const STATUS = ['status', '--porcelain', '-z', '--no-renames', '--untracked-files=normal', '--ignored=matching'];

/**
 * Undefined unless all of `paths` are in one work tree, and git can read it. The commit is dirty if any tracked file has
 * changed, since a source may read files anywhere in the tree, or if git does not track all of `paths` and `inputs`.
 */
export async function workTreeCommit(
  { env, signal }: GitContext,
  paths: readonly string[],
  inputs: readonly string[] = [],
): Promise<Commit | undefined> {
  const realOf = (some: readonly string[]): string[] =>
    some.flatMap((path) => attempt(() => realpathSync.native(path)) ?? []);
  const real = realOf(paths);
  const marker = real[0] && real.length === paths.length && findUpwards(real[0], '.git');
  const root = marker && dirname(marker);
  if (!root || !real.every((path) => isInside(path, root))) return undefined;

  const read = async (stop: AbortSignal): Promise<Commit> => {
    const git = async (...args: string[]): Promise<string> => {
      const readOnly = ['--no-optional-locks', '-c', 'core.fsmonitor=', '-C', root];
      const { succeeded, stdout, stderr } = await runGit({ env, signal: stop }, [...readOnly, ...args]);
      if (!succeeded) throw new Error(stderr);
      return stdout.toString();
    };
    const [commit, status] = await Promise.all([readCommit(git, 'HEAD'), git(...STATUS)]);
    const used = [...real, ...realOf(inputs)];
    const counts = (entry: string): boolean => {
      const [state, file] = [entry.slice(0, 2), join(root, entry.slice(3))];
      // An ignored file inside the source, such as a chart's downloaded dependency, is meant to stay out of commits.
      if (state === '!!') return used.some((path) => isInside(path, file));
      return state !== '??' || used.some((path) => isInside(path, file) || isInside(file, path));
    };
    return status.split('\0').filter(Boolean).some(counts) ? { ...commit, dirty: true } : commit;
  };
  return withTimeout(systemClock, PATIENCE, signal, read).catch(() => undefined);
}
