// Pausing, resuming, allowing a held prune and approving a plan. Each is an annotation on the sync record, so it outlasts
// a restart. Each returns whether a sync has acknowledged it. If none has, the control still holds for any that starts later.

import { timestampOf } from '../base/clock.ts';
import { TrueupError } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import {
  appNotFound,
  readSyncRecord,
  checkSyncStatus,
  writeSyncControl,
  type App,
  type HeldPrune,
  type PendingPlan,
  type SyncRecord,
  type SyncStatus,
  type WaitingSource,
} from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { SECRETS } from '../kube/resource.ts';

const ACKNOWLEDGEMENT_TIMEOUT = 5000;

export async function pause(client: Client, app: App, reason: string | undefined): Promise<boolean> {
  const record = await recordOf(client, app);
  const since = timestampOf(client.clock.now());
  if (record?.paused === undefined || reason)
    await writeSyncControl(client, app, 'paused', reason ? `${since}: ${reason}` : since);
  return acknowledgement(client, app, (status) => status.state === 'paused');
}

/** Returns undefined if the app was not paused. */
export async function resume(client: Client, app: App): Promise<boolean | undefined> {
  if ((await recordOf(client, app))?.paused === undefined) return undefined;
  await writeSyncControl(client, app, 'paused', null);
  return acknowledgement(client, app, (status) => status.state === 'running');
}

export async function heldPruneOf(client: Client, app: App): Promise<HeldPrune | undefined> {
  return (await recordOf(client, app))?.status?.heldPrune;
}

/** Allows exactly the held objects. If the set changes, the prune is held again. */
export async function allowPrune(client: Client, app: App, { id }: HeldPrune): Promise<boolean> {
  await writeSyncControl(client, app, 'allowedPrune', id);
  return acknowledgement(client, app, (status) => status.heldPrune?.id !== id);
}

/** Undefined unless a plan is waiting for approval. */
export async function pendingApprovalOf(
  client: Client,
  app: App,
): Promise<(WaitingSource & { plan: PendingPlan }) | undefined> {
  const { state, waiting } = (await recordOf(client, app))?.status ?? {};
  const plan = state !== 'stopped' && waiting?.reason === 'AwaitingApproval' && waiting.plan;
  return plan ? { ...waiting, plan } : undefined;
}

/** Approves exactly this plan. Throws if the sync then finds that it would do something else. */
export async function approve(client: Client, app: App, { id }: Pick<PendingPlan, 'id'>): Promise<boolean> {
  await writeSyncControl(client, app, 'approvedPlan', id);
  const isPending = ({ waiting }: SyncStatus): boolean => waiting?.reason === 'AwaitingApproval';
  const isAnswered = await acknowledgement(
    client,
    app,
    (status) => !isPending(status) || status.waiting?.plan?.id !== id,
  );
  const newer = (await pendingApprovalOf(client, app))?.plan.id ?? id;
  if (newer === id) return isAnswered;
  throw new TrueupError({
    code: 'StalePlan',
    message: `the source or the cluster has changed, and the plan ${newer} waits in place of ${id}`,
    hint: 'review the new plan',
  });
}

/** Throws for an app that does not exist, so that pausing a misspelt name does not seem to succeed. */
async function recordOf(client: Client, app: App): Promise<SyncRecord | undefined> {
  const record = await readSyncRecord(client, app);
  if (record || (await client.get(SECRETS, { namespace: app.namespace, name: app.parent }, { metadataOnly: true })))
    return record;
  throw appNotFound(app);
}

async function acknowledgement(client: Client, app: App, isApplied: (status: SyncStatus) => boolean): Promise<boolean> {
  const deadline = client.clock.now() + ACKNOWLEDGEMENT_TIMEOUT;
  const answer = await pollUntil(client, { interval: 100, deadline }, async () => {
    const status = (await readSyncRecord(client, app))?.status;
    return !status || status.state === 'stopped' ? 'no sync' : isApplied(status);
  });
  if (answer !== true) return false;
  // A sync that was killed may have left just the status that was asked for.
  return (await checkSyncStatus(client, app, await readSyncRecord(client, app), []))?.state !== 'stopped';
}
