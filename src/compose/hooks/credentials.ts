// The Secrets and ConfigMaps that hold a webhook's certificates, tokens and passwords.

import { TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { InformerCache, type InformerPool } from '../../kube/informer-cache.ts';
import { CONFIG_MAPS, SECRETS } from '../../kube/resource.ts';
import { own } from '../../objects/data/values.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { HookContext } from '../definition.ts';

/** Reads credentials from watches, so that a rotation takes effect at once. */
export function credentialReader(
  client: Client,
  pool: InformerPool,
  { onRotated, onRead }: { onRotated: () => void; onRead: (source: KubeObject) => void },
): HookContext['credential'] {
  const cache = new InformerCache(client, { onChange: onRotated }, pool);
  return async (ref, key) => {
    const resource = ref.kind === 'Secret' ? SECRETS : CONFIG_MAPS;
    const informer = cache.informerFor(resource, { namespace: ref.namespace, name: ref.name });
    // A role that was written for Metacontroller may allow `get` and not `watch`.
    const source = informer.hasSynced && !informer.error ? informer.get(ref) : await client.get(resource, ref);
    if (source) onRead(source);
    const value = credentialIn(source, key);
    if (value !== undefined) return value;
    throw new TrueupError({
      code: 'NotFound',
      message: `the hook needs the ${ref.kind} ${ref.namespace}/${ref.name}, which ${source ? `has no key ${key}` : 'does not exist'}`,
    });
  };
}

/** The text under one key of a Secret or a ConfigMap. */
export function credentialIn(source: KubeObject | undefined, key: string): string | undefined {
  return source?.kind === 'Secret' ? bytesIn(source, key)?.toString() : (own(source?.data, key) as string | undefined);
}
