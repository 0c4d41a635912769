import { getOrSet } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { CONFIG_MAPS, fieldIs, SECRETS } from '../../kube/resource.ts';
import { mapAt, own } from '../../objects/data/values.ts';
import { Informer } from '../../kube/informer.ts';
import type { CredentialRef, HookContext } from '../definition.ts';

/** Watches each Secret or ConfigMap that a webhook logs in with, so that a rotation takes effect at once. */
export function credentialReader(client: Client, onRotated: () => void): HookContext['credential'] {
  const informers = new Map<string, Informer>();
  return async (ref: CredentialRef, key: string) => {
    const { kind, namespace, name } = ref;
    const resource = kind === 'Secret' ? SECRETS : CONFIG_MAPS;
    const informer = getOrSet(informers, `${kind}/${namespace}/${name}`, () => {
      const created = new Informer(client, resource, { namespace, fieldSelector: fieldIs('metadata.name', name) });
      created.subscribe({ changed: () => created.hasSynced && onRotated() });
      return created;
    });
    // A role that was written for Metacontroller may allow a read and no watch.
    const source = informer.hasSynced && !informer.error ? informer.get(ref) : await client.get(resource, ref);
    const value = own(mapAt(source, 'data'), key);
    if (typeof value === 'string') return kind === 'Secret' ? Buffer.from(value, 'base64').toString() : value;
    throw new TrueupError(
      `the hook needs the ${kind} ${namespace}/${name}, which ${source ? `has no key ${key}` : 'does not exist'}`,
    );
  };
}
