// The Secret `trueup.APP.sync`: a sync's status, and the controls that an operator has set.
// See docs/reference/formats.md.

import type { Client, NamespacedName } from '../../kube/client.ts';
import { fieldIs } from '../../kube/resource.ts';
import { stringifyJson, tryParseJson } from '../../objects/data/json.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { RECORD_OF_LABEL, type App } from '../model/app.ts';
import { checkSecret, SecretStore, type SecretContent, type SecretType } from './secret-store.ts';
import type { SyncStatus } from './sync-status.ts';

const SYNC_RECORD: SecretType = { type: 'trueup.dev/sync', description: "the app's sync record", format: 1 };
/** Selects every app's record. */
export const SYNC_RECORDS = fieldIs('type', SYNC_RECORD.type);
const CONTROL_ANNOTATIONS = {
  paused: 'trueup.dev/paused',
  allowedPrune: 'trueup.dev/allowed-prune',
  approvedPlan: 'trueup.dev/approved-plan',
} as const;

export interface SyncControls {
  /** Since when, and why. */
  readonly paused?: string | undefined;
  /** The ID of a held prune. */
  readonly allowedPrune?: string | undefined;
  /** The ID of a pending plan. */
  readonly approvedPlan?: string | undefined;
}

export interface SyncRecord extends SyncControls {
  readonly status: SyncStatus | undefined;
}

/** The sync's Lease has this name too. */
export function syncRecordName(app: App): Required<NamespacedName> {
  return { namespace: app.namespace, name: `${app.parent}.sync` };
}

export function isSyncRecord(object: KubeObject): boolean {
  return object.type === SYNC_RECORD.type;
}

export async function readSyncRecord(client: Client, app: App): Promise<SyncRecord | undefined> {
  const secret = await new SecretStore(client, SYNC_RECORD).get(syncRecordName(app));
  return secret && openSyncRecord(secret);
}

/** By `NAMESPACE/NAME`, and not yet opened. With no namespace, those of the whole cluster. */
export async function listSyncRecords(client: Client, namespace: string | undefined): Promise<Map<string, KubeObject>> {
  const secrets = await new SecretStore(client, SYNC_RECORD).list({ namespace, fieldSelector: SYNC_RECORDS });
  return new Map(secrets.map((secret) => [`${secret.metadata.namespace}/${secret.metadata.name}`, secret]));
}

export function openSyncRecord(secret: KubeObject): SyncRecord {
  const { annotations = {} } = secret.metadata;
  checkSecret(SYNC_RECORD, secret);
  return {
    status: tryParseJson(String(bytesIn(secret, 'status'))) as SyncStatus | undefined,
    paused: annotations[CONTROL_ANNOTATIONS.paused],
    allowedPrune: annotations[CONTROL_ANNOTATIONS.allowedPrune],
    approvedPlan: annotations[CONTROL_ANNOTATIONS.approvedPlan],
  };
}

/** `isLikelyNew` saves a request if it is right. */
export function writeSyncStatus(client: Client, app: App, status: SyncStatus, isLikelyNew = false): Promise<void> {
  return patchSyncRecord(client, app, { data: { status: Buffer.from(stringifyJson(status)) } }, isLikelyNew);
}

/** Null clears the control. */
export function writeSyncControl(
  client: Client,
  app: App,
  control: keyof SyncControls,
  value: string | null,
): Promise<void> {
  return patchSyncRecord(client, app, { annotations: { [CONTROL_ANNOTATIONS[control]]: value } });
}

/** The sync and the operator each patch their own part, so neither can undo the other's write. */
async function patchSyncRecord(
  client: Client,
  app: App,
  part: Pick<SecretContent, 'annotations' | 'data'>,
  isLikelyNew = false,
): Promise<void> {
  const store = new SecretStore(client, SYNC_RECORD);
  const name = syncRecordName(app);
  const create = (): Promise<unknown> =>
    store.write({ ...name, ...part, labels: { [RECORD_OF_LABEL]: app.id } }, undefined, { shouldYield: () => true });
  if (isLikelyNew && (await create())) return;
  while (!(await store.patch({ ...name, ...part })) && !(await create()));
}
