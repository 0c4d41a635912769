// The hub's ID, which tells its copies from another hub's, and the key for the digests of Secrets.
// See docs/reference/formats.md.

import {
  appNamed,
  checkSecret,
  ensureNamespace,
  newDigestKey,
  SecretStore,
  type App,
  type SecretType,
} from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { clusterUid } from '../kube/uids.ts';
import { bytesIn } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';

export const HUB_NAMESPACE = 'trueup-system';
export const HUB_NAME = 'trueup-hub';
const IDENTITY_SECRET: SecretType = {
  type: 'trueup.dev/hub',
  description: "the hub's identity",
  format: 1,
  ensureNamespace,
};

export interface HubIdentity {
  readonly id: string;
  /** Copies carry this app's label and annotations. The app has no ApplySet parent. */
  readonly app: App;
  readonly digestKey: Buffer;
}

/** Created on first use. The ID comes from the cluster's UID, so a hub that loses the Secret still knows its copies. */
export async function ensureHubIdentity(client: Client, namespace: string): Promise<HubIdentity> {
  const [store, name] = [new SecretStore(client, IDENTITY_SECRET), { namespace, name: HUB_NAME }];
  const stored = await store.get(name);
  if (stored) return decodeHubIdentity(stored);
  const id = ((await clusterUid(client)) ?? crypto.randomUUID()).slice(0, 8);
  const data = { id: Buffer.from(id), key: newDigestKey() };
  const isCreated = await store.write({ ...name, data }, undefined, { shouldYield: Boolean });
  // If another process got there first, its identity holds.
  return isCreated ? hubIdentity(id, data.key) : ensureHubIdentity(client, namespace);
}

export function decodeHubIdentity(secret: KubeObject): HubIdentity {
  checkSecret(IDENTITY_SECRET, secret);
  const valueOf = (key: string): Buffer => bytesIn(secret, key) ?? Buffer.alloc(0);
  return hubIdentity(valueOf('id').toString(), valueOf('key'));
}

function hubIdentity(id: string, digestKey: Buffer): HubIdentity {
  return { id, app: appNamed(`hub-${id}`, HUB_NAMESPACE), digestKey };
}
