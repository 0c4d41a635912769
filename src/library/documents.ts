// A plan as the documents that the command makes of it: text, Markdown and a saved plan.

import { failOn, TrueupError } from '../base/errors.ts';
import type { Plan } from '../engine/plan/plan.ts';
import type { FormatOptions } from './options.ts';
import { heldBy, type RolloutPlan } from './plans.ts';

/** A plan with its warnings, as `trueup diff` shows it. Given the error of a plan that failed, it shows the problems. */
export async function formatPlan(plan: Plan | RolloutPlan | TrueupError, options: FormatOptions = {}): Promise<string> {
  return (await import('./format.ts')).formatted(plan, options);
}

/**
 * The JSON that `trueup diff --out` writes, for the option `saved` or `trueup apply --plan`. It holds neither the objects
 * nor any Secret's value, so it is applied with the same source.
 */
export async function savePlan(plan: Plan | RolloutPlan): Promise<string> {
  const { plan: held, operation } = heldBy(plan);
  failOn(held.problems);
  if (operation === 'apply') return (await import('../app/saved-plan.ts')).savedPlanText(held);
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `the plan of a ${operation} cannot be saved`,
    hint: 'keep it in memory, and apply it with the option `exact`',
  });
}
