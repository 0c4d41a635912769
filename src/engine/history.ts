import { TrueupError } from '../base/errors.ts';
import type { Cluster } from '../kube/cluster.ts';
import { refKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { appNamed, appNotFound } from './model/app.ts';
import type { Revision } from './model/changes.ts';
import { requestOf, type AppOptions, type PlanOptions } from './plan/library.ts';
import { pruneOnly } from './plan/plan-data.ts';
import { Plan } from './plan/plan.ts';
import { planFor } from './plan/planner.ts';
import { isSelected } from './plan/selection.ts';
import { isGood, objectsOf, type StoredRevision } from './record/history.ts';
import { readApplySetParent, type ApplySetParent } from './record/parent.ts';
import type { ApplyResult } from './run/events.ts';

/** For `planRollback`. */
export interface RollbackOptions extends Omit<PlanOptions, 'objects' | 'readiness' | 'description'> {
  /** The default is the latest good revision that differs from the one in force. */
  revision?: number | undefined;
}

async function parentOf(
  cluster: Cluster,
  { app: name, namespace = cluster.namespace, signal }: AppOptions,
): Promise<ApplySetParent> {
  const app = appNamed(name, namespace);
  const parent = await readApplySetParent(cluster.client.with({ signal }), app);
  if (!parent) throw appNotFound(app);
  return parent;
}

/** The revisions that are kept, oldest first. */
export async function history(cluster: Cluster, options: AppOptions): Promise<Revision[]> {
  const { history: revisions } = await parentOf(cluster, options);
  return revisions.map(({ number, time, state, objects, changed, description }) => ({
    number,
    time,
    state,
    objects,
    changed,
    ...(description && { description }),
  }));
}

/** An ordinary plan, with the usual guards, whose source is a stored revision. Applying it adds a new revision. */
export async function planRollback(cluster: Cluster, options: RollbackOptions): Promise<Plan> {
  return planRevision(cluster, options, chooseRevision(await parentOf(cluster, options), options.revision));
}

/**
 * @internal The way back from a run that failed, or why there is none. Nobody reviews it, so it stays within that
 * run's components, and prunes only what that run created.
 */
export async function planUndo(
  cluster: Cluster,
  options: RollbackOptions,
  failed: Plan,
  result: ApplyResult,
): Promise<WayBack | string> {
  const { parent: before } = Plan.dataOf(failed);
  const { history: revisions } = await parentOf(cluster, options);
  const good = revisions.findLast(isGood);
  if (!good) return 'there is no good revision to roll back to';
  if (good.number > (before?.history.at(-1)?.number ?? 0))
    return `not rolled back, since another run has applied revision ${good.number} meanwhile`;
  if (good === revisions.at(-1))
    return `not rolled back, since revision ${good.number} is both the last good one and the one that was applied`;
  return wayBack(cluster, options, good, failed, result);
}

/** @internal The same for one cluster of a rollout, where the run itself may have gone well. */
export async function planReturn(
  cluster: Cluster,
  options: RollbackOptions,
  undone: Plan,
  result: ApplyResult,
): Promise<WayBack | string> {
  const { parent: before } = Plan.dataOf(undone);
  const { history: revisions } = await parentOf(cluster, options);
  const good = before?.history.findLast(isGood);
  if (!good) return 'there is no good revision to roll back to';
  const newer = revisions.filter(({ number }) => number > (before?.history.at(-1)?.number ?? 0));
  if (newer.length > 1)
    return `not rolled back, since another run has applied revision ${newer.at(-1)?.number} meanwhile`;
  return wayBack(cluster, options, good, undone, result);
}

interface WayBack {
  readonly revision: number;
  readonly plan: Plan;
}

async function wayBack(
  cluster: Cluster,
  options: RollbackOptions,
  good: StoredRevision,
  undone: Plan,
  result: ApplyResult,
): Promise<WayBack> {
  const { components } = Plan.dataOf(undone);
  return { revision: good.number, plan: await planRevision(cluster, options, good, components, createdBy(result)) };
}

/** @internal The keys of the objects that a run created, or may have. */
export function createdBy({ outcomes }: ApplyResult): Set<string> {
  return new Set(
    outcomes.flatMap(({ action, state, object }) => (action === 'create' && state !== 'skipped' ? refKey(object) : [])),
  );
}

async function planRevision(
  cluster: Cluster,
  options: RollbackOptions,
  revision: StoredRevision,
  components = revision.only,
  prunesOnly?: ReadonlySet<string>,
): Promise<Plan> {
  const app = appNamed(options.app, options.namespace ?? cluster.namespace);
  const objects = await objectsOf(cluster.client.with({ signal: options.signal }), app, revision);
  const isWanted = (object: KubeObject): boolean => !components || isSelected(object, components);
  const selection = components && {
    components,
    declaredElsewhere: async () => objects.filter((object) => !isWanted(object)),
  };
  const described = { ...options, readiness: revision.readiness, description: `rollback to ${revision.number}` };
  const request = requestOf(cluster, described);
  return planFor(cluster.client, {
    ...request,
    load: async () => objects.filter(isWanted),
    selection,
    filters: prunesOnly && [pruneOnly(prunesOnly)],
    mayBeEmpty: prunesOnly !== undefined,
    policy: { ...request.policy, missingJobs: revision.rollout ? 'skip' : 'recreate' },
  });
}

function chooseRevision({ history: revisions, state }: ApplySetParent, wanted: number | undefined): StoredRevision {
  // A run that was killed recorded nothing, so the latest revision is no longer the one in force.
  const inForce = state === 'running' ? undefined : revisions.at(-1)?.digest;
  const chosen = revisions.findLast((revision) =>
    wanted === undefined ? isGood(revision) && revision.digest !== inForce : revision.number === wanted,
  );
  if (chosen) return chosen;
  throw new TrueupError({
    message: wanted === undefined ? 'there is no earlier revision that succeeded' : `there is no revision ${wanted}`,
    hint:
      revisions.length > 0
        ? `name one of the revisions ${revisions.map(({ number }) => number).join(', ')}`
        : 'the app has no history',
  });
}
