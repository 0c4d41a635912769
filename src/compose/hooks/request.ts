// The body of a request to a webhook.

import type { Resource } from '../../kube/resource.ts';
import { put, type JsonObject } from '../../objects/data/values.ts';
import { joinApiVersion } from '../../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { ObjectGroup, SyncRequest } from '../definition.ts';

export function requestBody(
  controller: KubeObject,
  request: SyncRequest | { parent: KubeObject },
  version: 'v1' | 'v2',
): object {
  if (!('children' in request)) return { controller, parent: request.parent };
  const { parent, children, related, finalizing } = request;
  const [own, others] = [children, related].map((groups) => byTypeAndName(groups, parent, version));
  return controller.kind === 'CompositeController'
    ? { controller, parent, children: own, related: others, finalizing }
    : { controller, object: parent, attachments: own, related: others, finalizing };
}

/** Such as `Pod.v1` or `StatefulSet.apps/v1`. */
export function typeKeyOf(resource: Resource): string {
  return `${resource.kind}.${joinApiVersion(resource)}`;
}

/** An object's name, with its namespace unless that is the parent's. */
export function relativeName({ namespace, name }: ObjectMeta, parent: KubeObject): string {
  return namespace && namespace !== parent.metadata.namespace ? `${namespace}/${name}` : name;
}

function byTypeAndName(groups: readonly ObjectGroup[], parent: KubeObject, version: 'v1' | 'v2'): JsonObject {
  const parentNamespace = parent.metadata.namespace;
  const types: Record<string, JsonObject> = {};
  for (const { resource, objects } of groups) {
    const byName = (types[typeKeyOf(resource)] ??= {});
    for (const object of objects) {
      const { namespace, name } = object.metadata;
      if (version === 'v2') put(byName, namespace ? `${namespace}/${name}` : name, object);
      else if (!parentNamespace || namespace === parentNamespace)
        put(byName, relativeName(object.metadata, parent), object);
    }
  }
  return types;
}
