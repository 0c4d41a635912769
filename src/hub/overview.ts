// The hub's objects by cluster, from the statuses that it has written.

import { byText } from '../base/collections.ts';
import type { ObjectRef } from '../base/errors.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import { conditionOf } from '../objects/conditions.ts';
import { refKey } from '../objects/identity.ts';
import { hidingFieldsOf } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { templateRefOf } from './api/federated-object.ts';
import { CLUSTERS, FEDERATED_OBJECTS, type FederatedObject } from './api/types.ts';

interface CopyOverview {
  readonly cluster: string;
  /** Such as `OK`, `Pending` or `WriteFailed`. */
  readonly status: string;
  readonly ready?: boolean | undefined;
  readonly message?: string | undefined;
  /** Its share, if the replicas are divided. */
  readonly replicas?: number | undefined;
}

export interface HubOverview {
  readonly clusters: readonly { readonly name: string; readonly ready?: boolean; readonly message?: string }[];
  readonly objects: readonly {
    readonly object: ObjectRef;
    readonly ready: boolean;
    readonly message: string;
    readonly copies: readonly CopyOverview[];
  }[];
}

/** It has what the user may list. `namespacesOf` says where that is, with undefined for everywhere. */
export async function readHubOverview(
  client: Client,
  namespacesOf: (resource: Resource) => Promise<readonly (string | undefined)[]>,
): Promise<HubOverview> {
  const list = async (resource: Resource): Promise<KubeObject[]> => {
    const where = resource.namespaced ? await namespacesOf(resource) : [undefined];
    const lists = where.map((namespace) => client.list(resource, { namespace }).catch(tolerate(403, 404)));
    return (await Promise.all(lists)).flatMap((found) => found?.items ?? []);
  };
  const [members = [], ...federated] = await Promise.all([CLUSTERS, ...FEDERATED_OBJECTS].map(list));
  const objects = (federated.flat() as FederatedObject[]).map(overviewOf);
  const clusters = new Map<string, HubOverview['clusters'][number]>();
  // A user who may not list the Clusters still sees their names in the statuses.
  for (const { copies } of objects) for (const { cluster: name } of copies) clusters.set(name, { name });
  for (const member of members) {
    const [{ name }, ready] = [member.metadata, conditionOf(member, 'Ready')];
    clusters.set(name, { name, ...(ready && { ready: ready.status === 'True', message: ready.message }) });
  }
  return {
    clusters: [...clusters.values()].sort(byText(({ name }) => name)),
    objects: objects.sort(byText(({ object }) => `${object.namespace} ${refKey(object)}`)),
  };
}

function overviewOf(federated: FederatedObject): HubOverview['objects'][number] {
  const [ready, hide] = [conditionOf(federated, 'Ready'), hidingFieldsOf(federated.spec.template)];
  const shares = (federated.spec.placements ?? []).flatMap(({ placement = [] }) => placement);
  return {
    object: templateRefOf(federated),
    ready: ready?.status === 'True',
    message: hide(ready ? (ready.message ?? '') : 'no hub has seen it yet'),
    copies: (federated.status?.clusters ?? []).map(({ cluster, status, ready: isReady, message }) => ({
      cluster,
      status,
      ready: isReady,
      message: message && hide(message),
      replicas: shares.find((share) => share.cluster === cluster && share.replicas !== undefined)?.replicas,
    })),
  };
}
