// Namespaces that the hub makes in a member only because copies need them.

import { TrueupError } from '../../base/errors.ts';
import { copyFor, deleteCopy, putCopy, type Withdrawn } from './copies.ts';
import { isApplySetMember, AlreadyOwnedError } from '../../engine/guards/ownership.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { MANAGED_LABEL, FEDERATED_OBJECT_ANNOTATION } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { HubContext } from '../context.ts';

const namespaceOf = (metadata: ObjectMeta) => ({ apiVersion: 'v1', kind: 'Namespace', metadata });

export function isImplicitNamespace(clusterClient: ClusterClient, metadata: ObjectMeta): boolean {
  return (
    isApplySetMember(metadata, clusterClient.app, undefined) && !metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION]
  );
}

export async function ensureImplicitNamespace(
  { identity }: HubContext,
  clusterClient: ClusterClient,
  name: string,
): Promise<void> {
  const known = clusterClient.namespaceOf(name);
  if (known?.deletionTimestamp) throw new TrueupError(`the namespace ${name} is being deleted`);
  if (known) return;
  const copy = copyFor(namespaceOf({ name, labels: { [MANAGED_LABEL]: 'true' } }), identity.digestKey);
  try {
    const put = await putCopy(clusterClient, NAMESPACES, copy, { adopts: false, isLikelyNew: true });
    if ('metadata' in put) clusterClient.namespaces.assume(namespaceOf(put.metadata));
  } catch (error) {
    if (!(error instanceof AlreadyOwnedError)) throw error;
  }
}

/** The engine's guards keep one that holds anything else. Undefined if it is not ours to delete. */
export async function deleteImplicitNamespace(
  clusterClient: ClusterClient,
  name: string,
  isNeeded: () => boolean,
): Promise<Withdrawn | undefined> {
  const known = clusterClient.namespaceOf(name);
  if (!known || isNeeded() || known.deletionTimestamp || !isImplicitNamespace(clusterClient, known)) return undefined;
  // The guards take a moment, in which a copy may have set out for it.
  const client = clusterClient.client.fencedBy(async () => {
    if (isNeeded()) throw new TrueupError(`the namespace ${name} is needed again`);
  });
  const { app, discover } = clusterClient;
  return deleteCopy({ client, app, discover, namespaceOf: clusterClient.namespaceOf }, NAMESPACES, namespaceOf(known));
}
