// Decides what to do about each member that is no longer declared.

import { limiter } from '../../base/async.ts';
import type { Problem } from '../../base/errors.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import { isShared } from '../../objects/well-known.ts';
import type { StayingObject } from '../guards/deletion.ts';
import { neededByPods, type InUseContext } from '../guards/in-use.ts';
import { applySetOwner } from '../guards/ownership.ts';
import { candidateOf, type LiveObject } from '../model/live-object.ts';
import type { Deferral, Removal, Step } from '../model/steps.ts';
import { replacementKept, ResourceManager } from '../resource/manager.ts';
import { NO_DRY_RUNS } from './deferred-validation.ts';
import type { Obstacles } from './obstacles.ts';
import type { PlanData } from './plan-data.ts';

/** The client limits its own requests. This limit is for the memory of the dry runs that wait for their turn. */
const DRY_RUNS_STARTED = 1000;

interface RemovalsRequest extends Pick<PlanData, 'operation' | 'policy'>, Omit<InUseContext, 'client'> {
  /** The run will wait for its rollouts, after which their old Pods are gone. */
  readonly waits: boolean;
  readonly obstacles: Obstacles;
}

export async function planRemovals(
  manager: ResourceManager,
  undeclared: readonly LiveObject[],
  { operation, policy, waits, obstacles, ...inUse }: RemovalsRequest,
): Promise<Removal[]> {
  const candidates = undeclared.map(({ resource, object }) => candidateOf(resource, object));
  const deletable = policy.prune === 'delete' ? candidates : [];
  const [reasons, needed] = await Promise.all([
    manager.whyKeep(deletable),
    neededByPods({ ...inUse, client: manager.client }, operation === 'apply' ? deletable : []),
  ]);
  const removals = candidates.map((candidate, index): Removal => {
    if (candidate.metadata.deletionTimestamp) {
      const blockers = terminationBlockers((undeclared[index] as LiveObject).object);
      return { ...candidate, action: 'terminating', reason: `it is terminating: ${blockers}` };
    }
    if (policy.prune === 'orphan') return { ...candidate, action: 'release' };
    if (policy.prune === 'delete' && isShared(candidate.metadata))
      return { ...candidate, action: 'release', reason: 'kept, since it is shared', code: 'Shared' };
    if (policy.prune === 'keep') return { ...candidate, action: 'keep', reason: 'pruning is off' };
    const { code, message } = reasons.get(candidate.key) ?? needed.get(candidate.key) ?? {};
    if (!code) return { ...candidate, action: 'delete' };
    if (code === 'InUse' && waits)
      return {
        ...candidate,
        action: 'delete',
        reason: `it is pruned after the wait for readiness, since ${message}`,
        followsWait: true,
      };
    // No later run could delete it either, so it need not keep the app alive.
    if (operation === 'delete' && code !== 'DataLoss')
      return { ...candidate, action: 'release', reason: `kept, since ${message}`, code };
    return { ...candidate, action: 'keep', reason: message, code };
  });

  const dryRun = async (removal: Removal): Promise<Removal> => {
    const deferralOf = (error: unknown): Deferral | undefined => {
      if (!(error instanceof ApiError)) return undefined;
      if (/does not support dry run/.test(error.message)) return { reason: NO_DRY_RUNS };
      return obstacles.deferralFor(removal.ref, error);
    };
    const { rejection, problems } = (await manager.dryRunDelete(removal, (error) => Boolean(deferralOf(error)))) ?? {};
    if (!problems) return removal;
    const { reason, obstacles: keys } = deferralOf(rejection) ?? {};
    return reason
      ? { ...removal, unchecked: reason, blocked: keys && { obstacles: keys, problems } }
      : { ...removal, problems };
  };
  const limit = limiter(DRY_RUNS_STARTED);
  return Promise.all(
    removals.map(async (removal) => (removal.action === 'delete' ? limit(() => dryRun(removal)) : removal)),
  );
}

/** A replacement is a deletion too, and passes the same guards. */
export async function replacementProblems(manager: ResourceManager, steps: Iterable<Step>): Promise<Problem[]> {
  const replaced = [...steps].flatMap(({ action, desired, live, orphans }) =>
    action === 'replace' && live ? [{ desired, candidate: { ...candidateOf(desired.resource, live), orphans } }] : [],
  );
  const reasons = await manager.whyKeep(replaced.map(({ candidate }) => candidate));
  return replaced.flatMap(({ desired, candidate }) => {
    const reason = reasons.get(candidate.key);
    return reason ? replacementKept(desired, reason) : [];
  });
}

const isSpared = ({ action, code }: Removal): boolean => action === 'keep' && (!code || code === 'InUse');

/** A manager whose deletions take along neither a desired object nor one that a filter has spared. */
export function managerForPlan(
  client: Client,
  { app, policy, steps, removals, unselected }: PlanData,
): ResourceManager {
  const staying = new Map<string, StayingObject>(unselected);
  for (const [key, { desired }] of steps) staying.set(key, desired);
  for (const removal of removals.filter(isSpared)) staying.set(removal.key, removal);
  return new ResourceManager(client, { policy, owner: applySetOwner(app), staying });
}

/** Keeps whatever owns or holds an object that a filter has spared, as the run would. */
export async function keepingOwnersOfSpared(client: Client, data: PlanData): Promise<PlanData> {
  if (!data.removals.some(isSpared)) return data;
  const reasons = await managerForPlan(client, data).whyKeep(data.removals.filter(({ action }) => action === 'delete'));
  const removals = data.removals.map((removal): Removal => {
    const { code, message } = reasons.get(removal.key) ?? {};
    return code ? { ...removal, action: 'keep', reason: message, code } : removal;
  });
  return { ...data, removals };
}
