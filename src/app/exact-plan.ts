// For a front end that shows a plan, and later carries out exactly that plan or nothing, without a saved plan.

import { createHmac } from 'node:crypto';
import { limiter, scoped } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { exactPlanFilter, Plan, PlanError, planIdOf } from '../engine/index.ts';
import { appPlanOf, type AppPlan, type AppPlanOptions, type TargetPlan } from './app-plan.ts';
import type { ConnectedApp } from './connect.ts';
import { inEach } from './each-target.ts';
import { planApp, type Operation } from './plan.ts';

const STALE = { code: 'StalePlan', message: 'the app has changed since its plan was shown' };

/**
 * A plan with an ID. A later request, perhaps to another process, plans again and goes on only if it gets the same ID.
 * The ID covers the values of Secrets, so `salt` must be as secret as they are.
 */
export async function planExactly(
  app: ConnectedApp,
  operation: Operation,
  options: AppPlanOptions,
  salt: string,
): Promise<{ plan: AppPlan; id: string }> {
  const first = new Map<string, string>();
  const filterFor: AppPlanOptions['filterFor'] = (one) => (data) => {
    const id = planIdOf(data, salt);
    if (getOrSet(first, one.target.name, () => id) !== id) return { ...data, problems: [STALE] };
    // An object may still be edited while a hook runs or an earlier wave soaks, and that edit was in no plan.
    return { ...data, steps: new Map([...data.steps].map(([key, step]) => [key, { ...step, isExact: true }])) };
  };
  const plan = await planApp(app, operation, { ...options, filterFor });
  const parts = plan.targets.map(({ target, cluster, app: { id }, plan: own, restores }) => [
    [target.name, cluster.server, id, restores?.revision.number, own.counts],
    planIdOf(Plan.dataOf(own), salt),
  ]);
  const id = createHmac('sha256', salt).update(JSON.stringify([parts, plan.waves]));
  return { plan, id: id.digest('hex').slice(0, 32) };
}

/** Plans every cluster again. The result makes just the writes that `reviewed` showed, or else has problems. */
export async function confirmPlan(reviewed: AppPlan): Promise<AppPlan> {
  const { app, options, targets, unreachable, waves } = reviewed;
  const confirm = (one: TargetPlan): Promise<TargetPlan> =>
    scoped(app.env.signal, async (signal) => {
      const { client, concurrency, replan } = Plan.contextOf(one.plan);
      const reader = client.with({ signal, limit: limiter(concurrency) });
      const plan = await replan(reader, exactPlanFilter(Plan.dataOf(one.plan)));
      return { ...one, plan, parent: Plan.dataOf(plan).parent };
    });
  const plans = await inEach(targets, confirm, { tolerates: (error) => error instanceof PlanError });
  return { ...reviewed, ...appPlanOf({ ...app, unreachable }, options, plans, waves) };
}
