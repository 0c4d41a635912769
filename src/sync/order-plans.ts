// What a sync would write after an operator's order, from what it has published. The source need not be at hand.

import { hash } from 'node:crypto';
import {
  countActions,
  driftChanges,
  readDrift,
  readApplySetParent,
  readSyncRecord,
  type App,
  type Change,
  type PendingPlan,
} from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { refKey } from '../objects/identity.ts';
import { allowPrune, approve, heldPruneOf, pendingApprovalOf, resume } from './controls.ts';

export type PlannedOrder = 'approve' | 'resume' | 'allow-prune';

export interface OrderPlan extends Omit<PendingPlan, 'salt'> {
  readonly commit?: string | undefined;
  /** Gives the order. Returns whether a sync has acknowledged it. */
  readonly give: () => Promise<boolean>;
}

/** Undefined if nothing waits for this order. */
export function planOrder(client: Client, app: App, order: PlannedOrder): Promise<OrderPlan | undefined> {
  return { approve: planApproval, resume: planResumption, 'allow-prune': planHeldPrune }[order](client, app);
}

async function planApproval(client: Client, app: App): Promise<OrderPlan | undefined> {
  const pending = await pendingApprovalOf(client, app);
  if (!pending) return undefined;
  const { salt: _, ...plan } = pending.plan;
  return { ...plan, commit: pending.commit, give: () => approve(client, app, plan) };
}

async function planHeldPrune(client: Client, app: App): Promise<OrderPlan | undefined> {
  const held = await heldPruneOf(client, app);
  if (!held) return undefined;
  return {
    id: held.id,
    counts: { ...countActions([]), delete: held.count },
    changes: held.objects.map((object) => ({ action: 'delete', object, fields: [], notes: [] })),
    hooks: [],
    ...(held.count > held.objects.length && { isShortened: true }),
    give: () => allowPrune(client, app, held),
  };
}

/** The plan of a source that has changed during the pause, and the repair of whatever else has drifted. */
async function planResumption(client: Client, app: App): Promise<OrderPlan | undefined> {
  const [record, parent, discovery] = await Promise.all([
    readSyncRecord(client, app),
    readApplySetParent(client, app),
    discover(client),
  ]);
  if (record?.paused === undefined) return undefined;
  const { state = 'stopped', pausedPlan, waiting, pending, commit: enforced, digest } = record.status ?? {};
  // A server holds a new source back until the pause ends. A sync of its own accepts it, and only does not write.
  const { plan: planned, commit } = waiting?.reason === 'Paused' ? waiting : { plan: pausedPlan, commit: enforced };
  const give = async (): Promise<boolean> => (await resume(client, app)) ?? true;
  const changes: Change[] = [...(planned?.changes ?? [])];
  const notListed = <Item extends Pick<Change, 'object'>>(items: readonly Item[]): Item[] => {
    const listed = new Set(changes.map(({ object }) => refKey(object)));
    return items.filter(({ object }) => !listed.has(refKey(object)));
  };
  // With no sync, nothing is repaired.
  if (parent && state !== 'stopped') {
    const drifted = notListed(await readDrift(client, discovery, app, parent));
    changes.push(...(await driftChanges(client, app, parent, drifted)));
  }
  const others = notListed((state === 'stopped' ? [] : (pending?.objects ?? [])).map((object) => ({ object })));
  for (const { object } of others)
    changes.push({ action: 'update', object, fields: [], notes: ['it differs from the source'] });

  const counts = { ...(planned?.counts ?? countActions([])) };
  for (const { action } of changes.slice(planned?.changes.length)) {
    counts[action]++;
    counts.unchanged = Math.max(counts.unchanged - 1, 0);
  }
  const id = hash('sha256', stringifyJson([record.paused, commit, digest, planned?.id, changes]), 'hex').slice(0, 16);
  const isShortened = planned?.isShortened ?? others.length > 0;
  return { id, counts, changes, hooks: planned?.hooks ?? [], commit, give, ...(isShortened && { isShortened }) };
}
