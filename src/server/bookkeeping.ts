// The server's writes to Apps and AppSets.

import { ResourceManager, type ResourceManagerOptions } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import type { JsonObject } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';

/** `trueup.dev/protect` is not honoured, since a status or a finalizer is nothing that a user declared. */
export function bookkeepingManager(client: Client, cache?: ResourceManagerOptions['cache']): ResourceManager {
  return new ResourceManager(client, { policy: { allowDataLoss: false, protectable: [] }, cache });
}

/** A merge patch, so that several controllers can each keep their own fields of one status. Null removes a field. */
export function patchStatus(
  client: Client,
  resource: Resource,
  live: KubeObject,
  status: JsonObject,
): Promise<KubeObject> {
  return bookkeepingManager(client).patch(resource, live, { status }, { subresource: 'status' });
}
