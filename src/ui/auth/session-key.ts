// The key that seals a server's sessions. It is in a Secret, so that every replica and every restart has the same.
// See docs/reference/formats.md.

import { randomBytes } from 'node:crypto';
import { TrueupError } from '../../base/errors.ts';
import { SecretStore, type SecretType } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { bytesIn } from '../../objects/redact.ts';

const KEY_BYTES = 32;
const NAME = 'trueup-server-sessions';
const TYPE: SecretType = { type: 'trueup.dev/sessions', description: "the key of the web view's sessions", format: 1 };

export async function ensureSessionKey(client: Client, namespace: string): Promise<Buffer> {
  const [store, name] = [new SecretStore(client, TYPE), { namespace, name: NAME }];
  let secret = await store.get(name);
  if (!secret) {
    // Of several replicas that start together, the first wins.
    await store.write({ ...name, data: { key: randomBytes(KEY_BYTES) } }, undefined, { shouldYield: () => true });
    secret = await store.get(name);
  }
  const key = bytesIn(secret, 'key');
  if (key && key.length >= KEY_BYTES) return key;
  throw new TrueupError({
    code: 'DamagedData',
    message: `the Secret ${namespace}/${NAME} has no key of ${KEY_BYTES} bytes`,
    hint: 'delete it, which signs everybody out',
  });
}
