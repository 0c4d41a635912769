// A claim does not say that it is waiting for its first Pod. Only its StorageClass does.

import { sortedUnique } from '../../base/collections.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { STORAGE_CLASSES } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';

/**
 * The classes that bind with `WaitForFirstConsumer`, among the cluster's and the `declared`. `claims` are live, perhaps
 * as metadata, or undefined if they are yet to be created. While all of them are bound, this makes no request.
 */
export async function lateBindingClasses(
  client: Client,
  claims: readonly (KubeObject | undefined)[],
  declared: readonly KubeObject[] = [],
): Promise<string[]> {
  if (claims.every((claim) => claim?.metadata.annotations?.['pv.kubernetes.io/bind-completed'])) return [];
  const { items = [] } = (await client.list(STORAGE_CLASSES).catch(tolerate(403))) ?? {};
  const late = [...items, ...declared].filter((one) => one.volumeBindingMode === 'WaitForFirstConsumer');
  return sortedUnique(late.map(({ metadata }) => metadata.name));
}
