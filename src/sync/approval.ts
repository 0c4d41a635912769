// A plan that waits for a person. It is stored in the sync record, from which `trueup approve` shows it.

import { randomBytes } from 'node:crypto';
import { isDestructive, Plan, planIdOf, type PendingPlan, type PlanFilter } from '../engine/index.ts';
import { stringifyJson } from '../objects/data/json.ts';

/** Half of what a Secret holds. */
const MAX_PLAN_BYTES = 500_000;
const MAX_SHORTENED_CHANGES = 1000;

/** Returns `earlier` if that is the same plan, so that neither a restart nor a retry asks for a second approval. */
export function pendingPlanOf(plan: Plan, earlier: PendingPlan | undefined): PendingPlan {
  const salt = earlier?.salt ?? randomBytes(16).toString('hex');
  const id = planIdOf(Plan.dataOf(plan), salt);
  if (id === earlier?.id) return earlier;
  const changes = plan.changes.filter(({ action }) => action !== 'unchanged');
  const pending = { id, salt, counts: plan.counts, hooks: plan.hooks, changes };
  if (Buffer.byteLength(stringifyJson(changes)) <= MAX_PLAN_BYTES) return pending;
  const worstFirst = changes.toSorted((a, b) => Number(isDestructive(b.action)) - Number(isDestructive(a.action)));
  const names = worstFirst.slice(0, MAX_SHORTENED_CHANGES).map(({ action, object }) => ({ action, object }));
  return { ...pending, changes: names.map((name) => ({ ...name, fields: [], notes: [] })), isShortened: true };
}

/** A run plans again if the app changes before it has the Lease. That plan must still be the approved one. */
export function onlyApproved(approved: () => PendingPlan | undefined): PlanFilter {
  return (data) => {
    const pending = approved();
    if (!pending || planIdOf(data, pending.salt) === pending.id) return data;
    return { ...data, problems: [{ code: 'StalePlan', message: 'the app has changed since its plan was approved' }] };
  };
}
