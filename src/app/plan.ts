// Plans an apply, a delete or a rollback. Writes nothing.

import { TrueupError } from '../base/errors.ts';
import { appNotFound, type DesiredState, type PlanRequest, type PreparedObject } from '../engine/index.ts';
import { appPlanOf, partialRemoval, planEach, type AppPlan, type AppPlanOptions } from './app-plan.ts';
import { readParent, type ConnectedApp, type ConnectedTarget } from './connect.ts';
import { renderApp, renderLazily } from './render.ts';
import { notAFleet } from './resolve.ts';
import type { SavedPlans } from './saved-plan.ts';
import type { AppEnv, Rendering } from './spec.ts';

interface ApplyOperation {
  readonly type: 'apply';
  /** Do only what was reviewed. */
  readonly saved?: SavedPlans | undefined;
  /** Clusters of a fleet to delete the app from. */
  readonly removeFrom?: readonly string[] | undefined;
  /** Clusters that have left the project, and are to keep the app. */
  readonly forget?: readonly string[] | undefined;
}

export type Operation =
  | ApplyOperation
  | { readonly type: 'delete'; readonly ignoreNotFound?: boolean | undefined }
  /** `revision` is a revision's number or a release's ID. The default is the one before the current. */
  | { readonly type: 'rollback'; readonly revision?: number | string | undefined };

/** A plan that cannot be applied is returned too, with its `problems`, since its changes are still worth showing. */
export async function planApp(app: ConnectedApp, operation: Operation, options: AppPlanOptions): Promise<AppPlan> {
  switch (operation.type) {
    case 'apply':
      return planApply(app, operation, options);
    case 'delete':
      return planRemoval(app, operation.ignoreNotFound ?? false, options);
    case 'rollback':
      return (await import('./rollback.ts')).planRevisions(app, operation.revision, options);
  }
}

const REMOVAL = { operation: 'delete' } as const;

async function planApply(app: ConnectedApp, operation: ApplyOperation, given: AppPlanOptions): Promise<AppPlan> {
  const { env, spec, connected, informants } = app;
  const { saved, removeFrom = [] } = operation;
  const options = saved?.waits ? { ...given, wait: true } : given;
  const fleetOption = (operation.removeFrom && 'removeFrom') ?? (operation.forget && 'forget');
  if (fleetOption && !spec.fleet) throw notAFleet(fleetOption);
  const unselected = spec.fleet?.targets.find((one) => removeFrom.includes(one.name) && !spec.targets.includes(one));
  if (unselected)
    throw new TrueupError({
      code: 'RemovalNotSelected',
      message: `the app cannot be removed from ${unselected.name}, which is not selected`,
    });
  if (removeFrom.length > 0 && (saved ?? spec.source.components)) throw partialRemoval();

  saved?.checkFits(spec);
  const rendering = spec.fleet && (await renderApp(env, spec, informants, { without: removeFrom }));
  const prepared = new WeakMap<object, PreparedObject>();
  // A run that waits can prune more, and nothing may be pruned that the saved plan did not show.
  const plans = await planEach(app, saved ? { ...options, wait: saved.waits } : options, connected, async (one) => {
    if (removeFrom.includes(one.target.name)) return REMOVAL;
    const filters = saved && [saved.filterFor(one)];
    const placed = rendering?.desired.get(one.target.name);
    if (!placed) return { ...(spec.source.given ?? renderLazily(env, spec.source, one)), filters };
    const request = await placedRequest(env, one, placed);
    return request && { ...request, prepared, filters };
  });
  if (!rendering) return appPlanOf(app, options, plans);

  const { findRemovedTargets } = await import('./membership.ts');
  const { leaving, remembered, warnings } = await findRemovedTargets(env, spec, plans.results, informants, operation);
  for (const warning of warnings) env.onWarning(warning);
  const removals = await planEach(app, options, leaving, () => REMOVAL);
  const all = { results: [...plans.results, ...removals.results], failures: [...plans.failures, ...removals.failures] };
  return { ...appPlanOf(app, options, all), rendering, remembered };
}

/** Plans an apply of what has been rendered already, perhaps by another process. */
export async function planRendering(
  app: ConnectedApp,
  rendering: Rendering,
  options: AppPlanOptions,
): Promise<AppPlan> {
  const plans = await planEach(app, options, app.connected, async (one) => {
    const placed = rendering.desired.get(one.target.name);
    if (!placed) return undefined;
    return app.spec.fleet ? placedRequest(app.env, one, placed) : { ...placed, load: async () => placed.objects };
  });
  return appPlanOf(app, options, plans);
}

/** For a cluster of a fleet. Undefined if it gets no object, and does not have the app. */
async function placedRequest(
  env: AppEnv,
  one: ConnectedTarget,
  placed: DesiredState,
): Promise<Partial<PlanRequest> | undefined> {
  if (placed.objects.length === 0 && !(await keepsOtherComponents(env, one, placed))) return undefined;
  return { ...placed, load: async () => placed.objects, mayBeEmpty: true };
}

/** For a cluster that gets no object. False if the app is not there, and an error if none of the app would be left. */
async function keepsOtherComponents(env: AppEnv, one: ConnectedTarget, { selection }: DesiredState): Promise<boolean> {
  if (!(await readParent(env, one)).parent) return false;
  if ((await selection?.declaredElsewhere())?.length) return true;
  throw new TrueupError({
    code: 'EmptiedCluster',
    message: 'gets no object, which would remove the whole app from it',
    hint: 'if this is intended, ask for the app to be removed from the cluster',
  });
}

async function planRemoval(app: ConnectedApp, ignoreNotFound: boolean, options: AppPlanOptions): Promise<AppPlan> {
  const { env, spec, connected, unreachable } = app;
  const plans = await planEach(app, options, connected, () => REMOVAL);
  const isNowhere =
    plans.failures.length + unreachable.length === 0 &&
    plans.results.every(({ parent, plan }) => !parent && plan.changes.length === 0);
  if (isNowhere && !ignoreNotFound)
    throw spec.fleet || !connected[0]
      ? new TrueupError({ code: 'NotFound', message: `none of the clusters has the app "${spec.name}"` })
      : appNotFound(connected[0].app);
  if (spec.fleet) {
    const { findRemovedTargets } = await import('./membership.ts');
    for (const warning of (await findRemovedTargets(env, spec, plans.results, connected)).warnings)
      env.onWarning({ ...warning, code: 'LeftInRemovedCluster', hint: 'delete the app from that cluster separately' });
  }
  return appPlanOf(app, options, plans);
}
