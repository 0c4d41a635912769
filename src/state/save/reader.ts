// Where a snapshot reads: one namespace, or the whole cluster if the policy names a cluster-scoped kind.

import { TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { NAMESPACES, type Resource } from '../../kube/resource.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { RuleResolver } from '../policy/rules.ts';
import type { ResolvedKindPolicy } from '../policy/schema.ts';
import { TextPool } from '../text-pool.ts';
import { OwnershipSurvey } from './survey.ts';

export interface StateReader {
  readonly client: Client;
  readonly rules: RuleResolver;
  /** The checkpoint's namespace. It is empty if every selected kind is cluster-scoped. */
  readonly namespace: string;
  /** The namespace that is listed. It is empty for the whole cluster. */
  readonly scope: string;
  readonly survey: OwnershipSurvey;
  readonly list: (resource: Resource) => Promise<Iterable<KubeObject>>;
}

/** A reader that sends a request for each list. */
export async function directReader(
  client: Client,
  namespace: string,
  policies: readonly ResolvedKindPolicy[],
  pool = new TextPool(),
): Promise<StateReader> {
  const rules = new RuleResolver(client, await discover(client), policies);
  const scope = rules.givenKinds.every(({ namespaced }) => namespaced) ? namespace : '';
  const where = { scope, namespace: rules.selectedKinds.some(({ namespaced }) => namespaced) ? namespace : scope };
  return {
    client,
    rules,
    ...where,
    survey: new OwnershipSurvey(client),
    list: (resource) => pool.list(client, resource, where),
  };
}

export class NamespaceTerminatingError extends TrueupError {}

/** Undefined if the user may not read the Namespace. Throws if it is being deleted. */
export async function readNamespace(client: Client, name: string): Promise<ObjectMeta | 'missing' | undefined> {
  const metadata = await client
    .get(NAMESPACES, { name }, { metadataOnly: true })
    .then((found) => found?.metadata ?? ('missing' as const), tolerate(403));
  if (metadata !== 'missing' && metadata?.deletionTimestamp)
    throw new NamespaceTerminatingError({ code: 'Terminating', message: `the namespace "${name}" is being deleted` });
  return metadata;
}

export async function readExistingNamespace(client: Client, name: string): Promise<ObjectMeta | undefined> {
  const metadata = await readNamespace(client, name);
  if (metadata !== 'missing') return metadata;
  throw new TrueupError({ code: 'NamespaceNotFound', message: `the namespace "${name}" does not exist` });
}
