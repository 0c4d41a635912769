// The hub's ID, which tells its copies from another hub's, and the key for the digests of Secrets. See docs/formats.md.

import { FORMAT_ANNOTATION, refuseNewer } from '../base/formats.ts';
import { appNamed, type App } from '../engine/model/app.ts';
import { newDigestKey } from '../engine/record/parent.ts';
import { ensureNamespace } from '../engine/resource/ensure.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { SECRETS } from '../kube/resource.ts';
import { clusterUid } from '../kube/uids.ts';
import { Writer } from '../kube/writer.ts';
import { bytesIn } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';

export const HUB_NAMESPACE = 'trueup-system';
export const HUB_NAME = 'trueup-hub';
const FORMAT = 1;

export interface HubIdentity {
  readonly id: string;
  /** Copies carry this app's label and annotations. The app has no ApplySet parent. */
  readonly app: App;
  readonly digestKey: Buffer;
}

/** Created on first use. The ID derives from the cluster's UID, so a hub that loses the Secret still knows its copies. */
export async function ensureHubIdentity(client: Client, namespace: string): Promise<HubIdentity> {
  const name = { namespace, name: HUB_NAME };
  const stored = await client.get(SECRETS, name);
  if (stored) return decodeHubIdentity(stored);
  const id = ((await clusterUid(client)) ?? crypto.randomUUID()).slice(0, 8);
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'trueup.dev/hub',
    metadata: { ...name, annotations: { [FORMAT_ANNOTATION]: String(FORMAT) } },
    data: { id: btoa(id), key: newDigestKey().toString('base64') },
  };
  // Either the namespace was missing, or another process has got there first.
  const created = await new Writer(client).create(SECRETS, secret).catch(tolerate(404, 409));
  if (created) return decodeHubIdentity(created.body);
  await ensureNamespace(client, { namespace }).catch(tolerate(403));
  return decodeHubIdentity(
    (await client.get(SECRETS, name)) ?? (await new Writer(client).create(SECRETS, secret)).body,
  );
}

export function decodeHubIdentity(secret: KubeObject): HubIdentity {
  refuseNewer("the hub's identity", secret.metadata.annotations?.[FORMAT_ANNOTATION], FORMAT);
  const valueOf = (key: string): Buffer => bytesIn(secret, key) ?? Buffer.alloc(0);
  const id = valueOf('id').toString();
  return { id, app: appNamed(`hub-${id}`, HUB_NAMESPACE), digestKey: valueOf('key') };
}
