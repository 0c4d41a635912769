// Runs an app's test hooks in each of its clusters.

import { problemsOf, type Problem } from '../base/errors.ts';
import { AppNotFoundError, policyOf, runTests, type ExecutionEvent, type HookOutcome } from '../engine/index.ts';
import type { ConnectedApp } from './connect.ts';
import { inCluster, merged, whereInstalled } from './each-target.ts';
import { selectedComponents } from './source.ts';

export interface TestAppOptions {
  readonly timeout?: number | undefined;
  readonly onEvent?: (event: ExecutionEvent, cluster: string) => void;
}

/** `problems` has the tests that failed, and the clusters that could not be tested. */
export async function runAppTests(
  app: ConnectedApp,
  { timeout, onEvent }: TestAppOptions,
): Promise<{ clusters: readonly { cluster: string; tests: HookOutcome[] }[]; problems: Problem[] }> {
  const { env, spec } = app;
  const options = { policy: policyOf(), components: selectedComponents(spec.source), timeout, signal: env.signal };
  const failures: Problem[] = [];
  const { results, problems } = await whereInstalled(app, async ({ target, cluster, app: own }) => {
    const tests: HookOutcome[] = [];
    try {
      for await (const event of runTests(cluster.client, own, options)) {
        onEvent?.(event, target.name);
        if (event.type !== 'hook' || event.state === 'running') continue;
        const { type: _, ...outcome } = event;
        tests.push(outcome);
      }
    } catch (error) {
      if (error instanceof AppNotFoundError || env.signal.aborted || tests.length === 0) throw error;
      failures.push(...problemsOf(error).map((problem) => inCluster(target, problem)));
    }
    return { cluster: target.name, tests };
  });
  return { clusters: results, problems: [...merged(failures), ...problems] };
}
