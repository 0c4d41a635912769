// A plan with an ID, for a front end that shows a plan in one request and carries it out in another, perhaps in another
// process. Nothing is stored: the second request plans again, and goes on only if it gets the same ID.

import { createHmac } from 'node:crypto';
import { getOrSet } from '../base/collections.ts';
import { Plan, planIdOf } from '../engine/index.ts';
import type { AppPlan, AppPlanOptions } from './app-plan.ts';
import type { ConnectedApp } from './connect.ts';
import { planApp, type Operation } from './plan.ts';

const STALE = { code: 'StalePlan', message: 'the app has changed since its plan was shown' };

/** The ID covers the values of Secrets, so `salt` must be as secret as they are. */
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
