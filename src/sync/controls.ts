// What an operator can tell a running sync. An order is kept in the cluster, so it outlasts the process.

import { timestampOf } from '../base/clock.ts';
import { appNotFound, type App } from '../engine/model/app.ts';
import { readSyncRecord, writeSyncControl, type SyncRecord } from '../engine/record/sync-record.ts';
import type { HeldPrune } from '../engine/record/sync-status.ts';
import type { Client } from '../kube/client.ts';
import { SECRETS } from '../kube/resource.ts';

/** `unheard`: no sync has answered, so none may be running. The order holds for any that starts. */
export type Acknowledgement = 'obeyed' | 'unheard';

const ACKNOWLEDGEMENT_TIMEOUT = 5000;

export async function pause(client: Client, app: App, reason: string | undefined): Promise<Acknowledgement> {
  const record = await recordOf(client, app);
  const since = timestampOf(client.clock.now());
  if (record?.paused === undefined || reason)
    await writeSyncControl(client, app, 'paused', reason ? `${since}: ${reason}` : since);
  return acknowledgement(client, app, ({ status }) => status?.state === 'paused');
}

/** Undefined if it was not paused. */
export async function resume(client: Client, app: App): Promise<Acknowledgement | undefined> {
  if ((await recordOf(client, app))?.paused === undefined) return undefined;
  await writeSyncControl(client, app, 'paused', null);
  return acknowledgement(client, app, ({ status }) => status?.state === 'running');
}

export async function heldPruneOf(client: Client, app: App): Promise<HeldPrune | undefined> {
  return (await recordOf(client, app))?.status?.heldPrune;
}

/** It covers those very objects: if the set changes, the prune is held again. */
export async function allowPrune(client: Client, app: App, { id }: HeldPrune): Promise<Acknowledgement> {
  await writeSyncControl(client, app, 'allowedPrune', id);
  return acknowledgement(client, app, ({ status }) => status?.heldPrune?.id !== id);
}

/** A misspelt name must not look like a pause. */
async function recordOf(client: Client, app: App): Promise<SyncRecord | undefined> {
  const record = await readSyncRecord(client, app);
  if (record || (await client.get(SECRETS, { namespace: app.namespace, name: app.parent }, { metadataOnly: true })))
    return record;
  throw appNotFound(app);
}

async function acknowledgement(
  client: Client,
  app: App,
  isObeyed: (record: SyncRecord) => boolean,
): Promise<Acknowledgement> {
  const { clock, signal } = client;
  for (const end = clock.now() + ACKNOWLEDGEMENT_TIMEOUT; clock.now() < end; await clock.sleep(100, signal)) {
    const record = await readSyncRecord(client, app);
    if (!record?.status || record.status.state === 'stopped') break;
    if (isObeyed(record)) return 'obeyed';
  }
  return 'unheard';
}
