// One step of a rolling update: which children move to the latest revision.

import { describeRef } from '../../base/errors.ts';
import type { ObservedChild } from '../../engine/resource/children/types.ts';
import { refOf } from '../../objects/identity.ts';
import { conditionOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import { numberAt } from '../../objects/data/values.ts';
import { isRolling } from '../definition.ts';
import type { ManagedChild } from './desired.ts';
import type { ParentRevision } from './revisions.ts';

export interface RollingUpdate {
  /** The latest comes first. Their `children` are changed in place. */
  readonly revisions: readonly [ParentRevision, ...ParentRevision[]];
  /** What the hook wants for the latest, in its order. */
  readonly desired: ReadonlyMap<string, ManagedChild>;
  readonly observed: ReadonlyMap<string, ObservedChild>;
  readonly isUpToDate: (child: ManagedChild, live: KubeObject) => Promise<boolean>;
}

export interface UpdatedCondition {
  readonly type: 'Updated';
  readonly status: 'True' | 'False';
  readonly reason: string;
  readonly message: string;
}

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
  const isCurrent = async (child: ManagedChild): Promise<boolean> => {
    const live = observed.get(child.key)?.object;
    return live !== undefined && !child.problems && isUpToDate(child, live);
  };
  const isBehind = ({ key }: ManagedChild): boolean => revisionOf.get(key) !== latest;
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
    const obstacles = await Promise.all(
      moved.map(async (child) => blockerIn(child, observed.get(child.key)?.object, await isCurrent(child))),
    );
    const message = obstacles.find(Boolean);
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

function blockerIn(
  { object, rule }: ManagedChild,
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
