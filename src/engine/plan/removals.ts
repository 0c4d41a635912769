// Decides what to do about each member that is no longer declared.

import { limiter } from '../../base/async.ts';
import type { Problem } from '../../base/errors.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { kindKey } from '../../objects/identity.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import { isWebhookConfiguration } from '../../objects/references.ts';
import type { StayingObject } from '../guards/deletion.ts';
import { applySetOwner } from '../guards/ownership.ts';
import { candidateOf, type LiveObject } from '../model/live-object.ts';
import type { Removal, Step } from '../model/steps.ts';
import { replacementKept, ResourceManager } from '../resource/manager.ts';
import type { PlanData } from './plan-data.ts';

/** The client limits its own requests. This limit is for the memory of the dry runs that wait for their turn. */
const DRY_RUNS_STARTED = 1000;

export async function planRemovals(
  manager: ResourceManager,
  undeclared: readonly LiveObject[],
  { operation, policy }: Pick<PlanData, 'operation' | 'policy'>,
): Promise<Removal[]> {
  const candidates = undeclared.map(({ resource, object }) => candidateOf(resource, object));
  const reasons = await manager.whyKeep(policy.prune === 'delete' ? candidates : []);
  const removals = candidates.map((candidate, index): Removal => {
    if (candidate.metadata.deletionTimestamp) {
      const blockers = terminationBlockers((undeclared[index] as LiveObject).object);
      return { ...candidate, action: 'terminating', reason: `it is terminating: ${blockers}` };
    }
    if (policy.prune === 'orphan') return { ...candidate, action: 'release' };
    if (policy.prune === 'keep') return { ...candidate, action: 'keep', reason: 'pruning is off' };
    const { code, message } = reasons.get(candidate.key) ?? {};
    if (!code) return { ...candidate, action: 'delete' };
    // No later run could delete it either, so it need not keep the app alive.
    if (operation === 'delete' && code !== 'DataLoss')
      return { ...candidate, action: 'release', reason: `kept, since ${message}`, code };
    return { ...candidate, action: 'keep', reason: message, code };
  });

  const removesWebhook = removals.some(
    ({ action, ref }) => action === 'delete' && isWebhookConfiguration(kindKey(ref)),
  );
  const isExpected = (error: unknown): boolean =>
    error instanceof ApiError &&
    (/does not support dry run/.test(error.message) || (removesWebhook && /webhook "/.test(error.message)));
  const dryRun = async (removal: Removal): Promise<Removal> => {
    const problems = await manager.dryRunDelete(removal, isExpected);
    if (problems === 'expected') return { ...removal, unchecked: 'a webhook stands in the way of the dry run' };
    return problems.length > 0 ? { ...removal, problems } : removal;
  };
  const limit = limiter(DRY_RUNS_STARTED);
  return Promise.all(
    removals.map(async (removal) => (removal.action === 'delete' ? limit(() => dryRun(removal)) : removal)),
  );
}

/** A replacement is a deletion too, and passes the same guards. */
export async function replacementProblems(manager: ResourceManager, steps: Iterable<Step>): Promise<Problem[]> {
  const replaced = [...steps].flatMap(({ action, desired, live }) =>
    action === 'replace' && live ? [{ desired, candidate: candidateOf(desired.resource, live) }] : [],
  );
  const reasons = await manager.whyKeep(replaced.map(({ candidate }) => candidate));
  return replaced.flatMap(({ desired, candidate }) => {
    const reason = reasons.get(candidate.key);
    return reason ? replacementKept(desired, reason) : [];
  });
}

const isSpared = ({ action, code }: Removal): boolean => action === 'keep' && !code;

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
