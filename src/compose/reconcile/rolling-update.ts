// One step of a rolling update: which children move to the latest revision.

import { describeRef } from '../../base/errors.ts';
import type { LiveObject } from '../../engine/model/live-object.ts';
import { numberAt } from '../../objects/data/values.ts';
import { refOf } from '../../objects/identity.ts';
import { conditionOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isRolling } from '../definition.ts';
import type { DesiredChild } from './desired.ts';
import type { ParentRevision } from './revisions.ts';

export interface RollingUpdate {
  /** The latest comes first. The step changes their `children` in place. */
  readonly revisions: readonly [ParentRevision, ...ParentRevision[]];
  /** The children that the hook wants for the latest revision, in the order in which they are updated. */
  readonly desired: ReadonlyMap<string, DesiredChild>;
  readonly observed: ReadonlyMap<string, LiveObject>;
  readonly isUpToDate: (child: DesiredChild, live: KubeObject) => Promise<boolean>;
}

export interface UpdatedCondition {
  readonly type: 'Updated';
  readonly status: 'True' | 'False';
  readonly reason: string;
  readonly message: string;
}

/**
 * New children, and those that the latest revision would not change, join it at once. Of the others the first joins
 * it, provided that every child on it is up to date and passes its status checks.
 */
export async function advanceRollingUpdate({
  revisions,
  desired,
  observed,
  isUpToDate,
}: RollingUpdate): Promise<UpdatedCondition> {
  const [latest] = revisions;
  const rolling = [...desired.values()].filter(({ rule }) => isRolling(rule));
  const revisionOf = new Map(
    rolling.map(({ key }) => [key, revisions.find(({ children }) => children.has(key)) ?? latest]),
  );
  const isCurrent = async (child: DesiredChild): Promise<boolean> => {
    const live = observed.get(child.key)?.object;
    return live !== undefined && !child.problems && isUpToDate(child, live);
  };
  const isBehind = ({ key }: DesiredChild): boolean => revisionOf.get(key) !== latest;
  await Promise.all(
    rolling.filter(isBehind).map(async (child) => (await isCurrent(child)) && revisionOf.set(child.key, latest)),
  );

  const next = rolling.find(isBehind);
  let condition: Omit<UpdatedCondition, 'type'> = {
    status: 'True',
    reason: 'OnLatestRevision',
    message: `latest ControllerRevision: ${latest.name}`,
  };
  if (next) {
    const moved = rolling.filter((child) => !isBehind(child));
    const blockers = await Promise.all(
      moved.map(async (child) => blockerIn(child, observed.get(child.key)?.object, await isCurrent(child))),
    );
    const message = blockers.find(Boolean);
    if (!message) revisionOf.set(next.key, latest);
    condition = message
      ? { status: 'False', reason: 'RolloutWaiting', message }
      : {
          status: 'False',
          reason: 'RolloutProgressing',
          message: `updating ${next.object.kind} ${next.object.metadata.name}`,
        };
  }
  for (const { children } of revisions) children.clear();
  for (const [key, { children }] of revisionOf) children.add(key);
  return { type: 'Updated', ...condition };
}

/** Why a child on the latest revision holds the update up, if it does. */
function blockerIn(
  { object, rule }: DesiredChild,
  live: KubeObject | undefined,
  isCurrent: boolean,
): string | undefined {
  const child = describeRef({ ...refOf(object), namespace: '' });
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
