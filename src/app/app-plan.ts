// A plan for each of an app's clusters, made before any of them is written to.

import { TrueupError, type Problem } from '../base/errors.ts';
import {
  Plan,
  PlanError,
  planFor,
  type CommitFinder,
  type FleetMembership,
  type PlanFilter,
  type PlanRequest,
  type Policy,
  type RevisionMetadata,
  type StoredRevision,
} from '../engine/index.ts';
import { ConnectionError } from '../kube/api-error.ts';
import { retryReporter } from '../kube/retry.ts';
import {
  unreachableProblem,
  type ConnectedApp,
  type ConnectedTarget,
  type TargetParent,
  type UnreachableTarget,
} from './connect.ts';
import { failureProblems, inEach, warnForEach, type TargetResults } from './each-target.ts';
import type { Rendering, Wave } from './spec.ts';

export interface AppPlanOptions {
  readonly policy: Policy;
  readonly concurrency?: number | undefined;
  /** As they will be passed to `executeAppPlan`. A run that waits can prune more. */
  readonly wait?: boolean | undefined;
  readonly rollbackOnFailure?: boolean | undefined;
  /** Go on without the clusters of a fleet that are down. */
  readonly skipUnreachable?: boolean | undefined;
  /** The last filter of each cluster's plan. A run that plans again under the Lease passes it again. */
  readonly filterFor?: ((target: ConnectedTarget) => PlanFilter) | undefined;
}

export interface TargetPlan extends TargetParent {
  readonly plan: Plan;
  /** The plan takes the app out of the cluster. */
  readonly removesApp: boolean;
  /** For a rollback: the revision that it returns to, and what to record on the revision that it adds. */
  readonly restores?: { readonly revision: StoredRevision; readonly metadata: RevisionMetadata } | undefined;
}

export interface AppPlan {
  readonly app: ConnectedApp;
  readonly options: AppPlanOptions;
  readonly targets: readonly TargetPlan[];
  readonly unreachable: readonly UnreachableTarget[];
  readonly waves: readonly Wave[];
  readonly hasChanges: boolean;
  /** Applying it would certainly write nothing. */
  readonly isNoOp: boolean;
  /** Set if a cluster could not be planned: the plans that got as far as showing their changes. */
  readonly refused: readonly Plan[] | undefined;
  /** With any of these, nothing may be written anywhere. */
  readonly problems: readonly Problem[];
  /** About the clusters that are left out. The others are written to, and the run then fails with these. */
  readonly skipped: readonly Problem[];
  /** Set if the source's commit was noted when the plan was made, since its work tree may have moved on. */
  readonly findCommit?: CommitFinder | undefined;
  /** For an apply to a fleet. */
  readonly rendering?: Rendering | undefined;
  /** For an apply to a fleet: the clusters that have left the project, and may still have the app. */
  readonly remembered?: FleetMembership | undefined;
}

type TargetRequest = Partial<PlanRequest> & Pick<TargetPlan, 'restores'>;

/** `requestFor` returns undefined for a cluster that the operation does not concern. */
export async function planEach<One extends ConnectedTarget>(
  { env, spec }: ConnectedApp,
  { policy, concurrency, rollbackOnFailure, wait = rollbackOnFailure, filterFor }: AppPlanOptions,
  targets: readonly One[],
  requestFor: (one: One) => Promise<TargetRequest | undefined> | TargetRequest,
): Promise<TargetResults<TargetPlan>> {
  const defaults = { policy: { ...policy, missingJobs: spec.missingJobs }, concurrency, wait, signal: env.signal };
  const planOne = async (one: One): Promise<TargetPlan | undefined> => {
    const request = await requestFor(one);
    if (!request) return undefined;
    const { client } = one.cluster;
    const onRetry = env.onRetry && retryReporter(client.clock, env.onRetry);
    const filters = filterFor ? [...(request.filters ?? []), filterFor(one)] : request.filters;
    const plan = await planFor(client.with({ onRetry }), { ...defaults, app: one.app, ...request, filters });
    const { parent, operation } = Plan.dataOf(plan);
    return { ...one, parent, plan, removesApp: operation === 'delete', restores: request.restores };
  };
  return inEach(targets, planOne, { tolerates: (error) => error instanceof PlanError });
}

/** Puts the clusters' plans together, and reports their warnings. */
export function appPlanOf(
  app: ConnectedApp,
  options: AppPlanOptions,
  { results: targets, failures }: TargetResults<TargetPlan>,
  waves = app.spec.fleet?.waves ?? [allAtOnce(targets)],
): AppPlan {
  const lost = failures.filter(({ error }) => error instanceof ConnectionError);
  const rejected = failures.filter((failure) => !lost.includes(failure));
  const refused = rejected.flatMap(({ target, error }) =>
    error instanceof PlanError ? { target, plan: error.plan } : [],
  );
  warnForEach(app.env, [...targets, ...refused], ({ plan }) => plan.warnings);

  const unreachable = [...app.unreachable, ...lost.map(({ target, error }) => ({ target, reason: error.message }))];
  const skipped = unreachable.map(unreachableProblem);
  const problems = [];
  if (rejected.length > 0) problems.push(...failureProblems(rejected), ...skipped, PLAN_REFUSED);
  else if (skipped.length > 0 && !options.skipUnreachable) problems.push(...skipped, FLEET_INCOMPLETE);
  return {
    app,
    options,
    targets,
    unreachable,
    waves,
    hasChanges: targets.some(({ plan }) => plan.hasChanges),
    // A fleet's membership may need recording even if no object changes.
    isNoOp: !app.spec.fleet && targets.every(({ plan }) => Plan.dataOf(plan).isNoOp),
    refused: rejected.length > 0 ? refused.map(({ plan }) => plan) : undefined,
    problems,
    skipped,
  };
}

const PLAN_REFUSED = { code: 'PlanRefused', message: 'the plan was refused, and nothing was written' };
const FLEET_INCOMPLETE = { code: 'FleetIncomplete', message: 'nothing was written' };

export function allAtOnce(targets: readonly TargetPlan[]): Wave {
  return { clusters: targets.map(({ target }) => target.name), soak: 0, maxParallel: Infinity };
}

export function countDestructive({ counts }: Plan): number {
  return counts.delete + counts.replace;
}

export function cancelled(): TrueupError {
  return new TrueupError({ code: 'Cancelled', message: 'cancelled, and nothing was written' });
}

export function partialRemoval(): TrueupError {
  return new TrueupError({
    code: 'PartialRemoval',
    message: 'the app cannot be removed from a cluster by a run of some components, or by a saved plan',
  });
}
