// A plan for every cluster, before any is written.

import { limiter } from '../base/async.ts';
import { groupBy, listSome, sortedUnique } from '../base/collections.ts';
import { describeProblem, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import type { PreparedObject } from '../engine/model/desired-object.ts';
import { planDelete, requestOf, type PlanOptions } from '../engine/plan/library.ts';
import { Plan } from '../engine/plan/plan.ts';
import { planFor, type PlanRequest } from '../engine/plan/planner.ts';
import { readApplySetParent } from '../engine/record/parent.ts';
import { ConnectionError } from '../kube/api-error.ts';
import type { KubeObject } from '../objects/types.ts';
import type { ConnectedTarget, UnreachableTarget } from './connect.ts';

export interface Planned {
  readonly contact: ConnectedTarget;
  readonly plan: Plan;
  /** The plan takes the app out of the cluster. */
  readonly removesApp: boolean;
}

export interface FleetPlan {
  readonly planned: readonly Planned[];
  /** Lost while they were being planned. */
  readonly unreachable: readonly UnreachableTarget[];
  /** If there are any, nothing may be written anywhere. */
  readonly problems: readonly Problem[];
}

export type FleetPlanOptions = Omit<PlanOptions, 'objects' | 'app' | 'namespace'>;

const PLANS_AT_ONCE = 10;

/** `planOne` gives undefined for a cluster that has nothing to do with the run. */
export async function planEach(
  contacts: readonly ConnectedTarget[],
  planOne: (contact: ConnectedTarget) => Promise<Plan | undefined>,
): Promise<FleetPlan> {
  const limit = limiter(PLANS_AT_ONCE);
  const unreachable: UnreachableTarget[] = [];
  const problems: Problem[] = [];
  const plans = await Promise.all(
    contacts.map(async (contact): Promise<Planned[]> => {
      const plan = await limit(() => planOne(contact)).catch((error: unknown) => {
        if (!(error instanceof TrueupError)) throw error;
        if (error instanceof ConnectionError) unreachable.push({ target: contact.target, reason: error.message });
        else problems.push(...inCluster(contact.target.name, error));
        return undefined;
      });
      return plan ? [{ contact, plan, removesApp: Plan.dataOf(plan).operation === 'delete' }] : [];
    }),
  );
  return { planned: plans.flat(), unreachable, problems: merged(problems) };
}

export function inCluster(cluster: string, error: unknown): Problem[] {
  return problemsOf(error).map((problem) => ({ cluster, ...problem }));
}

/** One mistake in the source is one problem, however many clusters found it. */
export function merged(problems: readonly Problem[]): Problem[] {
  const groups = groupBy(problems, (problem) => describeProblem({ ...problem, cluster: undefined }));
  return [...groups.values()].map((same) => ({
    ...(same[0] as Problem),
    cluster: listSome(sortedUnique(same.flatMap(({ cluster }) => cluster ?? []))) || undefined,
  }));
}

export function planRemoval(
  { cluster, app }: ConnectedTarget,
  options: FleetPlanOptions & { orphan?: boolean | undefined },
): Promise<Plan> {
  return planDelete(cluster, { ...options, app: app.name, namespace: app.namespace, ignoreNotFound: true });
}

export function applyPlanner(
  objectsOf: (cluster: string) => readonly KubeObject[],
  options: FleetPlanOptions,
  steeringOf: (cluster: string) => Pick<PlanRequest, 'selection' | 'filters'>,
): (contact: ConnectedTarget) => Promise<Plan | undefined> {
  const prepared = new WeakMap<object, PreparedObject>();
  return async ({ target: { name }, cluster, app }) => {
    const [objects, steering] = [objectsOf(name), steeringOf(name)];
    const parent =
      objects.length === 0 ? await readApplySetParent(cluster.client.with({ signal: options.signal }), app) : undefined;
    if (objects.length === 0 && !parent) return undefined;
    // With -c, the cluster may well keep the objects of other components.
    if (objects.length === 0 && (!steering.selection || (await steering.selection.declaredElsewhere()).length === 0))
      throw new TrueupError({
        message: 'gets no object, which would remove the whole app from it',
        hint: `if that is meant, pass --remove-from ${name}`,
      });
    const place = { app: app.name, namespace: app.namespace };
    const request = requestOf(cluster, { ...options, ...place });
    return planFor(cluster.client, {
      ...request,
      ...steering,
      load: async () => objects,
      prepared,
      mayBeEmpty: true,
      policy: { ...request.policy, missingJobs: 'skip' },
    });
  };
}
