// The plans that a program holds, and what the application layer needs in order to carry them out.

import type { AppPlan } from '../app/app-plan.ts';
import type { Operation } from '../app/plan.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { countActions, type Change, type Counts } from '../engine/model/changes.ts';
import type { PlannedHook } from '../engine/model/hook.ts';
import { Plan } from '../engine/plan/plan.ts';

// These two are unexported aliases, so that the compiler can spell them out in a user's declarations.

/** In a fleet, it also names the cluster that it is about. */
type InCluster<Item> = Item & { readonly cluster?: string | undefined };

/** One of the clusters of a `RolloutPlan`. */
type PlannedCluster = {
  /** Its name in the fleet. Empty if the app has no fleet. */
  readonly cluster: string;
  readonly context: string;
  readonly server: string;
  readonly namespace: string;
  readonly counts: Counts;
  readonly hasChanges: boolean;
};

/** What applying would do in each of an app's clusters. Like a `Plan`, it shows no Secret's value. */
export interface RolloutPlan {
  readonly app: string;
  readonly environment: string | undefined;
  /** The commit that was fetched, if the source is a repository. */
  readonly commit: string | undefined;
  readonly clusters: readonly PlannedCluster[];
  /** The clusters that `skipUnreachable` has left out. The run fails for them, after it has written to the others. */
  readonly unreachable: readonly string[];
  /** One for each object in each cluster, unchanged ones included. */
  readonly changes: readonly InCluster<Change>[];
  readonly counts: Counts;
  readonly hooks: readonly InCluster<PlannedHook>[];
  readonly hasChanges: boolean;
  readonly warnings: readonly Problem[];
}

/** @internal */
export interface HeldPlan {
  readonly plan: AppPlan;
  readonly operation: Operation['type'];
}

/** Kept apart from what a program sees, since it has Secrets' values and the connections. */
const heldPlans = new WeakMap<object, HeldPlan>();

/** @internal */
export function holding<Shown extends Plan | RolloutPlan>(shown: Shown, held: HeldPlan): Shown {
  heldPlans.set(shown, held);
  return shown;
}

/** @internal Lets a program apply, show or save the plan that an app with no fleet got when it was planned again. */
export function holdReplanned(replanned: Plan, { plan, operation }: HeldPlan): Plan {
  if (plan.app.spec.fleet) return replanned;
  const targets = plan.targets.map((one) => ({ ...one, plan: replanned, parent: Plan.dataOf(replanned).parent }));
  return holding(replanned, { plan: { ...plan, targets, hasChanges: replanned.hasChanges }, operation });
}

/** @internal */
export function heldBy(shown: Plan | RolloutPlan): HeldPlan {
  const held = heldPlans.get(shown);
  if (held) return held;
  throw new TrueupError(
    shown instanceof Plan
      ? { code: 'NotAPlan', message: "this is one cluster's part of a fleet's plan", hint: 'use the whole plan' }
      : {
          code: 'NotAPlan',
          message:
            shown instanceof Promise
              ? 'the plan has not been awaited'
              : 'this is not a plan that this process has made',
          hint: 'to apply a plan later, store the result of savePlan, and pass it as the option `saved` when you plan again',
        },
  );
}

/** @internal */
export function inCluster<Item extends object>(cluster: string, items: readonly Item[] = []): InCluster<Item>[] {
  return items.map((item) => (cluster ? { ...item, cluster } : item));
}

/** @internal */
export function rolloutPlanOf(plan: AppPlan, warnings: readonly Problem[]): RolloutPlan {
  const { app, targets, unreachable, hasChanges } = plan;
  const changes = targets.flatMap((one) => inCluster(one.target.name, one.plan.changes));
  return {
    app: app.spec.name,
    environment: app.spec.source.environment?.name,
    commit: app.env.checkout?.commit.id,
    clusters: targets.map(({ target, cluster: { context, server }, plan: own }) => ({
      cluster: target.name,
      context,
      server,
      namespace: own.namespace,
      counts: own.counts,
      hasChanges: own.hasChanges,
    })),
    unreachable: unreachable.map(({ target }) => target.name),
    changes,
    counts: countActions(changes.map(({ action }) => action)),
    hooks: targets.flatMap((one) => inCluster(one.target.name, one.plan.hooks)),
    hasChanges,
    warnings,
  };
}
