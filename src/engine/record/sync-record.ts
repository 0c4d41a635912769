// The Secret `trueup.APP.sync`: how a sync stands, and what an operator has told it. See docs/formats.md.

import { FORMAT_ANNOTATION, refuseNewer } from '../../base/formats.ts';
import { hasStatus } from '../../kube/api-error.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { RECORD_OF_LABEL, type App } from '../model/app.ts';
import type { SyncStatus } from './sync-status.ts';

const FORMAT = 1;
const ORDERS = { paused: 'trueup.dev/paused', allowedPrune: 'trueup.dev/allowed-prune' } as const;

export interface SyncControls {
  /** Since when, and why. */
  readonly paused?: string | undefined;
  /** The ID of a held prune. */
  readonly allowedPrune?: string | undefined;
}

export interface SyncRecord extends SyncControls {
  readonly status: SyncStatus | undefined;
}

/** The leader's Lease has this name too. */
export function syncRecordName(app: App): Required<NamespacedName> {
  return { namespace: app.namespace, name: `${app.parent}.sync` };
}

export async function readSyncRecord(client: Client, app: App): Promise<SyncRecord | undefined> {
  const secret = await client.get(SECRETS, syncRecordName(app));
  return secret && openSyncRecord(secret);
}

export function openSyncRecord(secret: KubeObject): SyncRecord {
  const { annotations = {} } = secret.metadata;
  refuseNewer("the app's sync record", annotations[FORMAT_ANNOTATION] ?? FORMAT, FORMAT);
  let status: SyncStatus | undefined;
  try {
    status = JSON.parse(String(bytesIn(secret, 'status'))) as SyncStatus;
  } catch {
    // No sync has written one yet.
  }
  return { status, paused: annotations[ORDERS.paused], allowedPrune: annotations[ORDERS.allowedPrune] };
}

export function writeSyncStatus(client: Client, app: App, status: SyncStatus): Promise<void> {
  return merge(client, app, {}, { status: Buffer.from(JSON.stringify(status)).toString('base64') });
}

/** Null withdraws the order. */
export function writeSyncControl(
  client: Client,
  app: App,
  order: keyof SyncControls,
  value: string | null,
): Promise<void> {
  return merge(client, app, { [ORDERS[order]]: value }, {});
}

/** The sync and the operator each write their own part, so neither can undo the other. */
async function merge(
  client: Client,
  app: App,
  annotations: Record<string, string | null>,
  data: object,
): Promise<void> {
  const name = syncRecordName(app);
  const options = { metadataOnly: true };
  for (let attempt = 0; ; attempt++) {
    try {
      await new Writer(client).patch(SECRETS, name, { metadata: { annotations }, data }, options);
      return;
    } catch (error) {
      if (!hasStatus(error, 404) || attempt > 1) throw error;
    }
    const marks = { labels: { [RECORD_OF_LABEL]: app.id }, annotations: { [FORMAT_ANNOTATION]: String(FORMAT) } };
    const secret = { apiVersion: 'v1', kind: 'Secret', type: 'trueup.dev/sync', metadata: { ...name, ...marks } };
    await new Writer(client).create(SECRETS, secret, options).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
  }
}
