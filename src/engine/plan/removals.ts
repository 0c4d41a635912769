// Decides what to do about each member that is no longer declared.

import { limiter } from '../../base/async.ts';
import type { Problem } from '../../base/errors.ts';
import { ApiError } from '../../kube/api-error.ts';
import { Writer } from '../../kube/writer.ts';
import { kindKey, refOf } from '../../objects/identity.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import { isWebhookConfiguration } from '../../objects/references.ts';
import type { KubeObject } from '../../objects/types.ts';
import { reasonsToKeep } from '../guards/deletion.ts';
import { describeKeep, type DeletionCandidate, type Guarding } from '../guards/types.ts';
import { problemAt } from '../model/desired-object.ts';
import { explainRejection } from '../model/rejections.ts';
import type { Removal, Step } from '../model/steps.ts';
import type { LiveObject } from './label-search.ts';

/** `delete` and `orphan` end the app; `prune` and `no-prune` are part of an apply. */
export type RemovalMode = 'prune' | 'no-prune' | 'delete' | 'orphan';

/** The client has its own limit on requests. This one is for the memory of those that wait. */
const DRY_RUNS_STARTED = 1000;

function doomedOf({ key, resource, object }: LiveObject): DeletionCandidate {
  return { key, resource, ref: refOf(object), metadata: object.metadata };
}

export async function planRemovals(
  guarding: Guarding,
  undeclared: readonly LiveObject[],
  mode: RemovalMode,
  only?: ReadonlySet<string>,
): Promise<{ removals: Removal[]; problems: Problem[] }> {
  const reasons =
    mode === 'prune' || mode === 'delete'
      ? await reasonsToKeep(guarding, undeclared.filter(({ key }) => only?.has(key) ?? true).map(doomedOf))
      : undefined;
  const removals = undeclared.map((found): Removal => {
    const doomed = doomedOf(found);
    const keep = reasons?.get(found.key);
    if (doomed.metadata.deletionTimestamp)
      return { ...doomed, action: 'linger', reason: `it is terminating: ${terminationBlockers(found.object)}` };
    if (mode === 'orphan') return { ...doomed, action: 'release' };
    if (mode === 'no-prune') return { ...doomed, action: 'keep', reason: 'pruning is off' };
    if (only && !only.has(found.key))
      return { ...doomed, action: 'keep', reason: 'the run that failed did not create it' };
    // No later run could delete it, so it need not keep the app alive.
    if (mode === 'delete' && keep?.isFinal)
      return { ...doomed, action: 'release', reason: `kept, since ${keep.reason}` };
    return { ...doomed, action: keep ? 'keep' : 'delete', reason: keep && describeKeep(keep) };
  });

  const problems: Problem[] = [];
  const removesWebhook = removals.some(
    ({ action, ref }) => action === 'delete' && isWebhookConfiguration(kindKey(ref)),
  );
  const isExcused = (error: unknown): boolean =>
    error instanceof ApiError &&
    (/does not support dry run/.test(error.message) || (removesWebhook && /webhook "/.test(error.message)));
  const dryRun = async (removal: Removal, object: KubeObject): Promise<Removal> => {
    try {
      await new Writer(guarding.client).delete(
        removal.resource,
        { ...removal.metadata, resourceVersion: undefined },
        { dryRun: true, isFinal: isExcused },
      );
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (isExcused(error)) return { ...removal, unchecked: 'a webhook stands in the way of the dry run' };
      if (error.status !== 409) problems.push(...(await explainDeletion(guarding, removal, object, error)));
    }
    return removal;
  };
  const limit = limiter(DRY_RUNS_STARTED);
  const checked = removals.map(async (removal, index) =>
    removal.action === 'delete' ? limit(() => dryRun(removal, (undeclared[index] as LiveObject).object)) : removal,
  );
  return { removals: await Promise.all(checked), problems };
}

/** A webhook that refuses to let a Secret go may quote it, so its values are fetched in order to hide them. */
export async function explainDeletion(
  { client }: Pick<Guarding, 'client'>,
  { resource, ref }: DeletionCandidate,
  object: KubeObject,
  error: unknown,
): Promise<Problem[]> {
  const whole = kindKey(ref) === 'Secret' ? await client.get(resource, ref).catch(() => undefined) : undefined;
  return explainRejection(error, object, undefined, whole).map((problem) => ({
    ...problem,
    message: `cannot be deleted: ${problem.message}`,
  }));
}

/** A replacement is a deletion too, and passes the same guards. */
export async function replacementProblems(guarding: Guarding, steps: readonly Step[]): Promise<Problem[]> {
  const replaced = steps.flatMap(({ action, desired, live }) =>
    action === 'replace' && live ? [{ desired, doomed: doomedOf({ ...desired, object: live }) }] : [],
  );
  if (replaced.length === 0) return [];
  const reasons = await reasonsToKeep(
    guarding,
    replaced.map(({ doomed }) => doomed),
  );
  return replaced.flatMap(({ desired }) => {
    const keep = reasons.get(desired.key);
    return keep ? [problemAt(desired, [], `needs replacing, but must not be deleted: ${describeKeep(keep)}`)] : [];
  });
}
