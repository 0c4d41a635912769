// Plans whose desired state is a stored revision: a rollback that a person asks for, and the undo of a failed rollout.

import { failOn, type Problem } from '../base/errors.ts';
import {
  chooseRevision,
  desiredStateOf,
  Plan,
  pruneOnly,
  restoreRequest,
  undoOf,
  type ApplyResult,
} from '../engine/index.ts';
import { allAtOnce, appPlanOf, planEach, type AppPlan, type AppPlanOptions } from './app-plan.ts';
import { readParent, unreachableProblem, type ConnectedApp } from './connect.ts';
import { failureProblems, inCluster } from './each-target.ts';
import { chooseRelease, historiesOf, NOWHERE_TO_RETURN } from './fleet-history.ts';
import { rollbackWaves } from './recorded-fleet.ts';

/** `wanted` is a revision's number, a release's ID or a commit. */
export async function planRevisions(
  app: ConnectedApp,
  wanted: number | string | undefined,
  options: AppPlanOptions,
): Promise<AppPlan> {
  const { env, spec, connected, unreachable } = app;
  const { fleet } = spec;
  if (connected.length === 0) failOn(unreachable.map(unreachableProblem));
  const parents = await Promise.all(connected.map((one) => readParent(env, one)));
  const histories = historiesOf(parents);
  const choice = fleet && chooseRelease(histories, wanted, fleet);
  for (const warning of choice?.warnings ?? []) env.onWarning(warning);

  const policy = { ...options.policy, missingJobs: spec.missingJobs };
  const plans = await planEach(app, options, parents, async (one) => {
    const revision = choice ? choice.revisions.get(one.target.name) : chooseRevision(one.app, one.parent, wanted);
    if (!revision) return undefined;
    const desired = await desiredStateOf(one.cluster.client.with({ signal: env.signal }), one.app, revision);
    const { release, findCommit } = desired;
    return { ...restoreRequest(desired, policy), restores: { revision, metadata: { release, findCommit } } };
  });
  return appPlanOf(app, options, plans, fleet && rollbackWaves(fleet, histories));
}

/** For the clusters that a failed rollout wrote to or failed in. `declined` says why some are left as they are. */
export async function planUndo(
  failed: AppPlan,
  results: ReadonlyMap<string, ApplyResult | undefined>,
): Promise<{ plan: AppPlan; declined: Problem[] }> {
  const app = { ...failed.app, unreachable: [] };
  const declined: Problem[] = [];
  const plans = await planEach(app, failed.options, failed.targets, async ({ target, cluster, plan, removesApp }) => {
    const result = results.get(target.name);
    if (!result || removesApp || (!plan.hasChanges && result.state !== 'failed')) return undefined;
    const undo = await undoOf(cluster.client.with({ signal: app.env.signal }), plan, result);
    if (typeof undo === 'string')
      return void declined.push(inCluster(target, { code: 'NotRolledBack', message: undo }));
    const { revision, desired, undoes } = undo;
    return {
      ...restoreRequest(desired, Plan.dataOf(plan).policy),
      filters: [pruneOnly(undo.pruneOnly)],
      mayBeEmpty: true,
      restores: { revision, metadata: { release: desired.release, findCommit: desired.findCommit, undoes } },
    };
  });
  // One cluster that cannot go back must not keep the others from it.
  const plan = appPlanOf(app, failed.options, { ...plans, failures: [] }, [allAtOnce(plans.results)]);
  return { plan: { ...plan, skipped: failureProblems(plans.failures) }, declined };
}

/** How an undo that did not fail has ended. */
export function describeUndo({ app, targets }: AppPlan, declined: readonly Problem[]): Problem[] {
  const [first] = targets;
  if (!app.spec.fleet) {
    const message = `the apply failed, and the app was rolled back to revision ${first?.restores?.revision.number}`;
    return first ? [{ code: 'RolledBack', message }] : [...declined];
  }
  for (const warning of declined) app.env.onWarning(warning);
  const message = `the rollout failed, and was rolled back in ${targets.map(({ target }) => target.name).join(', ')}`;
  return [first ? { code: 'RolledBack', message } : { ...NOWHERE_TO_RETURN, code: 'NotRolledBack' }];
}
