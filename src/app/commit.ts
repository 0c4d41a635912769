// The commit that a revision records.

import type { CommitFinder } from '../engine/index.ts';
import type { AppEnv, AppSource } from './spec.ts';

/** Git is asked about local files only when a run adds a revision, and then once for all of a fleet's clusters. */
export function commitFinder(env: AppEnv, source: AppSource): CommitFinder {
  const { checkout } = env;
  if (checkout) return async () => checkout.commit;
  if (source.isRemote ?? source.given) return async () => undefined;
  let finding: ReturnType<CommitFinder> | undefined;
  return () => (finding ??= import('./work-tree.ts').then(({ localCommit }) => localCommit(env, source)));
}
