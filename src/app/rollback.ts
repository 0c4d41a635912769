// Rolling a fleet back. Each cluster has a history of its own, and a rollout need not have touched them all.

import { TrueupError, type Problem } from '../base/errors.ts';
import { planReturn, planRollback } from '../engine/history.ts';
import { isGood } from '../engine/record/history.ts';
import { readApplySetParent } from '../engine/record/parent.ts';
import type { ConnectedTarget } from './connect.ts';
import { planEach, type FleetPlan, type FleetPlanOptions, type Planned } from './plan.ts';
import { latestOf, type RolloutResult } from './rollout/rollout.ts';

type Warn = (warning: Problem) => void;

/** For the clusters that a failed rollout wrote to. Nobody reviews it, so it prunes only what that rollout created. */
export function planUndo(
  planned: readonly Planned[],
  { clusters }: RolloutResult,
  options: FleetPlanOptions,
  warn: Warn,
): Promise<FleetPlan> {
  const results = new Map(clusters.map(({ cluster, result }) => [cluster, result]));
  const touched = planned.filter(
    ({ contact, plan, removesApp }) => plan.hasChanges && !removesApp && results.get(contact.target.name),
  );
  return planEach(
    touched.map(({ contact }) => contact),
    async (contact) => {
      const { target: member, cluster, app } = contact;
      const [failed, result] = [touched.find((one) => one.contact === contact)?.plan, results.get(member.name)];
      const way =
        failed &&
        result &&
        (await planReturn(cluster, { ...options, app: app.name, namespace: app.namespace }, failed, result));
      if (typeof way === 'string') warn({ cluster: member.name, message: way });
      return typeof way === 'string' ? undefined : way?.plan;
    },
  );
}

/** With no revision: undoes the latest rollout, in the clusters that it reached. */
export async function planFleetRollback(
  contacts: readonly ConnectedTarget[],
  revision: number | undefined,
  options: FleetPlanOptions,
  warn: Warn,
): Promise<FleetPlan> {
  const histories = new Map(
    await Promise.all(
      contacts.map(
        async (contact) =>
          [
            contact,
            (await readApplySetParent(contact.cluster.client.with({ signal: options.signal }), contact.app))?.history ??
              [],
          ] as const,
      ),
    ),
  );
  const latest = latestOf([...histories.values()].map((history) => history.at(-1)?.rollout));
  const concerned = contacts.filter((contact) => {
    const history = histories.get(contact) ?? [];
    if (revision !== undefined || history.length === 0) return history.length > 0;
    if (history.at(-1)?.rollout?.id !== latest?.id) return false;
    const hasWayBack = history.some((earlier) => isGood(earlier) && earlier.digest !== history.at(-1)?.digest);
    if (!hasWayBack)
      warn({ cluster: contact.target.name, message: 'has no earlier revision that succeeded, and is left as it is' });
    return hasWayBack;
  });
  if (concerned.length === 0) throw new TrueupError('no cluster has a revision to roll back to');
  return planEach(concerned, ({ cluster, app }) =>
    planRollback(cluster, { ...options, app: app.name, namespace: app.namespace, revision }),
  );
}
