// The server's writes to Apps and AppSets.

import { bookkeepingManager } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import type { JsonObject } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';

/** A merge patch, so that several controllers can each keep their own fields of one status. Null removes a field. */
export function patchStatus(
  client: Client,
  resource: Resource,
  live: KubeObject,
  status: JsonObject,
): Promise<KubeObject> {
  return bookkeepingManager(client).patch(resource, live, { status }, { subresource: 'status' });
}
