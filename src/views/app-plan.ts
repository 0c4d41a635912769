import type { AppPlan } from '../app/index.ts';
import type { Layout } from './layout.ts';
import { clusterPlanLines, type DeletionVerb } from './plan.ts';
import type { Line } from './text.ts';

/** Object by object for one cluster. For a fleet, a change that many clusters share is shown once. */
export async function appPlanLines(plan: AppPlan, verb: DeletionVerb, layout: Layout): Promise<Line[]> {
  const linesOf = plan.app.spec.fleet ? (await import('./fleet-plan.ts')).fleetPlanLines : clusterPlanLines;
  return linesOf(plan, verb, layout);
}
