// One step of a rolling update: which children move to the latest revision.

import { describeRef } from '../../base/errors.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { numberAt, type JsonObject } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isRolling } from '../definition.ts';
import { childInput } from './children.ts';
import type { ParentSync } from './context.ts';
import type { DesiredChild } from './desired.ts';
import type { Revisions } from './revisions.ts';

/**
 * New children, and those that the latest revision would not change, join it at once. Of the others the first joins
 * it, provided that every child on it is up to date and passes its status checks.
 * `desired` is what the hook wants for the latest revision, in the order of the update. Changes each revision's
 * `children` in place, and returns the condition `Updated`.
 */
export async function advanceRollingUpdate(
  sync: ParentSync,
  revisions: Revisions,
  desired: ReadonlyMap<string, DesiredChild>,
): Promise<JsonObject> {
  const { observed, bookkeeper, context } = sync;
  const [latest] = revisions;
  const rolling = [...desired.values()].filter(({ rule }) => isRolling(rule));
  const revisionOf = new Map(
    rolling.map(({ key }) => [key, revisions.find(({ children }) => children.has(key)) ?? latest]),
  );
  const isCurrent = async (child: DesiredChild): Promise<boolean> => {
    const live = observed.get(child.key)?.object;
    if (!live || child.problems.length > 0) return false;
    const step = await bookkeeper.diff(context.strategy, { ...childInput(sync, child, live), isQuery: true });
    return step.fields.length === 0;
  };
  const isBehind = ({ key }: DesiredChild): boolean => revisionOf.get(key) !== latest;
  await Promise.all(
    rolling.filter(isBehind).map(async (child) => (await isCurrent(child)) && revisionOf.set(child.key, latest)),
  );

  const next = rolling.find(isBehind);
  const moved = next ? rolling.filter((child) => !isBehind(child)) : [];
  const blockers = await Promise.all(
    moved.map(async (child) => blockerIn(child, observed.get(child.key)?.object, await isCurrent(child))),
  );
  const blocker = blockers.find(Boolean);
  if (next && !blocker) revisionOf.set(next.key, latest);
  for (const { children } of revisions) children.clear();
  for (const [key, { children }] of revisionOf) children.add(key);

  const updated = (status: string, reason: string, message: string) => ({ type: 'Updated', status, reason, message });
  if (blocker) return updated('False', 'RolloutWaiting', blocker);
  if (next) return updated('False', 'RolloutProgressing', `updating ${next.ref.kind} ${next.ref.name}`);
  return updated('True', 'OnLatestRevision', `latest ControllerRevision: ${latest.object.metadata.name}`);
}

/** Why a child on the latest revision holds the update up, if it does. */
function blockerIn({ ref, rule }: DesiredChild, live: KubeObject | undefined, isCurrent: boolean): string | undefined {
  const child = describeRef({ ...ref, namespace: '' });
  if (!live) return `${child} does not exist yet`;
  if (!isCurrent || live.metadata.deletionTimestamp) return `${child} is not updated yet`;
  const seen = numberAt(live, 'status.observedGeneration') ?? 0;
  if (rule.method === 'RollingInPlace' && seen > 0 && seen < (live.metadata.generation ?? 0))
    return `${child} has not been seen by its controller since it changed`;
  for (const check of rule.statusChecks) {
    const condition = conditionOf(live, check.type);
    if (!condition) return `${child} fails its status check: it has no condition ${check.type}`;
    const unmet = (['status', 'reason'] as const).find(
      (field) => check[field] !== undefined && check[field] !== (condition[field] ?? ''),
    );
    if (unmet)
      return `${child} fails its status check: ${check.type} has the ${unmet} "${condition[unmet] ?? ''}", not "${check[unmet]}"`;
  }
  return undefined;
}
