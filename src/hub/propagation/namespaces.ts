// Implicit Namespaces: those that have no FederatedObject, and that the hub creates in a member because copies need them.

import { TrueupError } from '../../base/errors.ts';
import { AlreadyOwnedError, isApplySetMember } from '../../engine/guards/ownership.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { FEDERATED_OBJECT_ANNOTATION, MANAGED_LABEL } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { HubContext } from '../context.ts';
import { copyFor, deleteCopy, putCopy, type Withdrawn } from './copies.ts';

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
  if (known?.deletionTimestamp)
    throw new TrueupError({ code: 'Conflict', message: `the namespace ${name} is being deleted` });
  if (known) return;
  const copy = copyFor(namespaceOf({ name, labels: { [MANAGED_LABEL]: 'true' } }), identity.digestKey);
  try {
    const put = await putCopy(clusterClient, NAMESPACES, copy, { adopts: false, isLikelyNew: true });
    if ('metadata' in put) clusterClient.namespaces.assume(namespaceOf(put.metadata));
  } catch (error) {
    if (!(error instanceof AlreadyOwnedError)) throw error;
  }
}

/** The deletion guard keeps a Namespace that holds other objects. Returns undefined if this one is not to be deleted. */
export async function deleteImplicitNamespace(
  clusterClient: ClusterClient,
  name: string,
  isNeeded: () => boolean,
): Promise<Withdrawn | undefined> {
  const known = clusterClient.namespaceOf(name);
  if (!known || isNeeded() || known.deletionTimestamp || !isImplicitNamespace(clusterClient, known)) return undefined;
  // The guard takes a moment, in which a new copy may be placed in the Namespace.
  const client = clusterClient.client.fencedBy(async () => {
    if (isNeeded()) throw new TrueupError({ code: 'Conflict', message: `the namespace ${name} is needed again` });
  });
  const { app, discover } = clusterClient;
  return deleteCopy({ client, app, discover, namespaceOf: clusterClient.namespaceOf }, NAMESPACES, namespaceOf(known));
}
