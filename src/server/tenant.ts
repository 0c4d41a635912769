// The identity of an App or an AppSet in the server's own cluster.

import { TrueupError } from '../base/errors.ts';
import type { Impersonation } from '../kube/auth/impersonation.ts';
import type { Client } from '../kube/client.ts';
import { SECRETS } from '../kube/resource.ts';
import { isOwnRecord } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import type { SourceSpec } from './api/types.ts';
import type { SourceLocator } from './sources/types.ts';

export interface TenantObject {
  readonly metadata: { readonly namespace: string };
  readonly spec: { readonly serviceAccountName?: string | undefined };
}

/** The API server adds a ServiceAccount's groups by itself. */
export function impersonationFor({ metadata, spec }: TenantObject): Impersonation {
  return { user: `system:serviceaccount:${metadata.namespace}:${spec.serviceAccountName ?? 'default'}` };
}

export function asTenant(client: Client, owner: TenantObject): Client {
  return client.with({ impersonate: impersonationFor(owner) });
}

/** Throws if the Secret is missing. A reference never leaves the namespace of the object that holds it. */
export async function readSecret(
  client: Client,
  { metadata: { namespace } }: Pick<TenantObject, 'metadata'>,
  { name }: { readonly name: string },
): Promise<KubeObject> {
  const secret = await client.get(SECRETS, { namespace, name });
  if (secret && !isOwnRecord(secret)) return secret;
  const why = secret ? "is one of trueup's own records" : 'does not exist';
  throw new TrueupError({ code: 'SecretNotFound', message: `the Secret ${namespace}/${name} ${why}` });
}

/** Reads a source's Secrets with `tenant`, so that the server lends no rights of its own. */
export async function locateSource(
  tenant: Client,
  owner: Pick<TenantObject, 'metadata'>,
  source: SourceSpec,
): Promise<SourceLocator> {
  const read = async (ref: { name: string } | undefined) => ref && readSecret(tenant, owner, ref);
  const [credentials, signers] = await Promise.all([read(source.secretRef), read(source.git?.verify?.secretRef)]);
  return { source, namespace: owner.metadata.namespace, credentials, signers };
}
