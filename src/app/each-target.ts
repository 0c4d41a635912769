// Runs one task in several clusters, and reports their problems together.

import { limiter } from '../base/async.ts';
import { groupBy, sortedUnique } from '../base/collections.ts';
import { describeProblem, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import { AppNotFoundError } from '../engine/index.ts';
import { unreachableProblem, type ConnectedApp, type ConnectedTarget } from './connect.ts';
import type { AppEnv, Target } from './spec.ts';

const CLUSTERS_AT_ONCE = 10;

export interface TargetResults<Result> {
  readonly results: readonly Result[];
  readonly failures: readonly { readonly target: Target; readonly error: TrueupError }[];
}

/** One cluster of a fleet may fail while the others go on. Without a fleet, a failure is thrown unless it is tolerated. */
export async function inEach<One extends ConnectedTarget, Result>(
  targets: readonly One[],
  task: (one: One) => Promise<Result | undefined>,
  { concurrency = CLUSTERS_AT_ONCE, tolerates }: { concurrency?: number; tolerates?: (error: unknown) => boolean } = {},
): Promise<TargetResults<Result>> {
  const limit = limiter(concurrency);
  const errors = new Map<One, TrueupError>();
  const attempt = (one: One): Promise<Result | undefined> =>
    limit(() => task(one)).catch((error: unknown) => {
      if (!(error instanceof TrueupError) || !(one.target.name || tolerates?.(error))) throw error;
      return void errors.set(one, error);
    });
  const results = (await Promise.all(targets.map(attempt))).filter((result) => result !== undefined);
  const failed = targets.filter((one) => errors.has(one));
  return { results, failures: failed.map((one) => ({ target: one.target, error: errors.get(one) as TrueupError })) };
}

/** For a task that needs the app to be there. Placement, or a halted rollout, may have left some clusters without. */
export async function whereInstalled<Result>(
  { env, connected, unreachable }: ConnectedApp,
  task: (one: ConnectedTarget) => Promise<Result>,
  concurrency = Infinity,
): Promise<{ results: readonly Result[]; problems: Problem[] }> {
  const { results, failures } = await inEach(connected, task, { concurrency });
  const absent = results.length > 0 ? failures.filter(({ error }) => error instanceof AppNotFoundError) : [];
  for (const { hint: _, ...warning } of failureProblems(absent)) env.onWarning({ ...warning, code: 'NotFound' });
  const problems = failureProblems(failures.filter((failure) => !absent.includes(failure)));
  return { results, problems: [...merged(unreachable.map(unreachableProblem)), ...problems] };
}

export function failureProblems(failures: readonly { target: Target; error: unknown }[]): Problem[] {
  return merged(failures.flatMap(({ target, error }) => problemsOf(error).map((one) => inCluster(target, one))));
}

export function warnForEach<One extends { target: Target }>(
  { onWarning }: AppEnv,
  targets: readonly One[],
  warningsOf: (one: One) => readonly Problem[],
): void {
  const warnings = targets.flatMap((one) => warningsOf(one).map((warning) => inCluster(one.target, warning)));
  for (const warning of merged(warnings)) onWarning(warning);
}

export function inCluster({ name }: Target, problem: Problem): Problem {
  return name ? { cluster: name, ...problem } : problem;
}

/** One mistake in the source is one problem, however many clusters found it. */
export function merged(problems: readonly Problem[]): Problem[] {
  const groups = groupBy(problems, (problem) => describeProblem({ ...problem, cluster: undefined }));
  return [...groups.values()].map((same) => {
    const clusters = sortedUnique(same.flatMap((problem) => problem.clusters ?? problem.cluster ?? []));
    return { ...(same[0] as Problem), ...(clusters.length > 1 && { cluster: clusters.join(', '), clusters }) };
  });
}
