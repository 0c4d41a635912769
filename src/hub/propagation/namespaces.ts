// An implicit Namespace has no FederatedObject. The hub creates it in a member only because copies need it.

import { TrueupError } from '../../base/errors.ts';
import { AlreadyOwnedError, candidateOf, isApplySetMember, type App, type Deletion } from '../../engine/index.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { FEDERATED_OBJECT_ANNOTATION } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import { applyCopy } from './apply-copy.ts';
import { toCopy } from './render.ts';

export const namespaceWith = (metadata: ObjectMeta) => ({ apiVersion: 'v1', kind: 'Namespace', metadata });

export function isImplicitNamespace(app: App, metadata: ObjectMeta): boolean {
  return isApplySetMember(metadata, app, undefined) && !metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION];
}

export async function ensureImplicitNamespace(clusterClient: ClusterClient, name: string): Promise<void> {
  const known = clusterClient.namespaces.get({ name });
  if (known?.metadata.deletionTimestamp)
    throw new TrueupError({ code: 'Conflict', message: `the namespace ${name} is being deleted` });
  if (known) return;
  const copy = toCopy(namespaceWith({ name }), clusterClient.identity.digestKey);
  try {
    const applied = await applyCopy(clusterClient, NAMESPACES, copy, { adopts: false, isLikelyNew: true });
    if ('stored' in applied) clusterClient.namespaces.assume(applied.stored);
  } catch (error) {
    // Somebody else has just created it, which serves as well.
    if (!(error instanceof AlreadyOwnedError)) throw error;
  }
}

/** The deletion guard keeps a Namespace that holds other objects. Returns undefined if no deletion was due. */
export async function deleteImplicitNamespace(
  clusterClient: ClusterClient,
  name: string,
  isNeeded: () => boolean,
): Promise<Deletion | undefined> {
  const live = clusterClient.namespaces.get({ name });
  const isOurs = live && isImplicitNamespace(clusterClient.identity.app, live.metadata);
  if (!isOurs || live.metadata.deletionTimestamp || isNeeded()) return undefined;
  // The guard takes a moment, in which a new copy may be placed in the Namespace.
  const fenced = clusterClient.client.fencedBy(async () => {
    if (isNeeded()) throw new TrueupError({ code: 'Conflict', message: `the namespace ${name} is needed again` });
  });
  return clusterClient.managerFor(name).using(fenced).delete(candidateOf(NAMESPACES, live));
}
