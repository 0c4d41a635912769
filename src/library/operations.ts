// From a program's options to what the application layer plans.

import type { AppPlanOptions } from '../app/app-plan.ts';
import type { Operation } from '../app/plan.ts';
import type { SavedPlans } from '../app/saved-plan.ts';
import { TrueupError } from '../base/errors.ts';
import { policyOf } from '../engine/model/policy.ts';
import type { RemovalOptions, ReturnOptions, SavedOption, WritingOptions } from './options.ts';

export function writingOf(options: WritingOptions): AppPlanOptions {
  return { policy: policyOf({ ...options, orphan: false }), concurrency: options.concurrency, wait: options.wait };
}

export function removalOf(options: RemovalOptions): [Operation, AppPlanOptions] {
  // A program may pass the options of its `plan` here too, and those that are about applying must have no effect.
  const { allowDataLoss, sweep, protectable, orphan, skipHooks, concurrency, ignoreNotFound } = options;
  const policy = policyOf({ allowDataLoss, sweep, protectable, orphan, skipHooks });
  return [
    { type: 'delete', ignoreNotFound },
    { policy, concurrency },
  ];
}

export function rollbackOf(options: ReturnOptions): [Operation, AppPlanOptions] {
  if (options.revision !== undefined && options.release !== undefined)
    throw new TrueupError({ code: 'InvalidArgument', message: 'a rollback takes a revision or a release, not both' });
  return [{ type: 'rollback', revision: options.release ?? options.revision }, writingOf(options)];
}

/** A `saved` that is null or empty, as from a look-up that found nothing, is refused. It must not mean "any plan". */
export async function savedPlansOf({ saved }: SavedOption): Promise<SavedPlans | undefined> {
  if (saved === undefined) return undefined;
  return (await import('../app/saved-plan.ts')).SavedPlans.parse(saved, 'saved');
}
