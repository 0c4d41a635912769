// Deletes or releases the copy in a cluster that should no longer have one.

import { describeRef, TrueupError } from '../../base/errors.ts';
import { candidateOf, isApplySetMember, kindsWithHiddenObjects } from '../../engine/index.ts';
import { isContainer, kindKey } from '../../objects/identity.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import { hasCopyInside, templateRefOf } from '../api/federated-object.ts';
import { FEDERATED_OBJECT_ANNOTATION, type CopyStatus } from '../api/types.ts';
import { CLUSTER_NOT_READY, withStatus } from '../status/federated-object.ts';
import type { CopyContext } from './ensure-copy.ts';
import { hasOutcomeFinalizer, jobOutcomeOf, removeOutcomeFinalizer } from './jobs.ts';

/** A removal can wait for something that causes no event on the copy, such as a Namespace's annotation. */
const REMOVAL_POLL_INTERVAL = 2000;

/**
 * Returns the cluster's new status, or undefined once nothing needs recording. The copy is read from the server,
 * since one that the cache missed would be leaked.
 */
export async function removeCopy(context: CopyContext): Promise<CopyStatus | undefined> {
  const { request, clusterClient, key, log, hub } = context;
  const { federated, orphans } = request;
  let { entry } = request;
  // A Job's outcome is kept, in case the cluster is selected again.
  const gone = (): CopyStatus | undefined =>
    entry.outcome && !federated.metadata.deletionTimestamp
      ? { cluster: entry.cluster, status: 'Finished', outcome: entry.outcome }
      : undefined;
  const pending = (message: string): CopyStatus => {
    if (clusterClient) context.requeueAfter(REMOVAL_POLL_INTERVAL);
    return withStatus(entry, 'PendingRemoval', message);
  };
  if (!entry.sent) return gone();
  if (!clusterClient) return pending(CLUSTER_NOT_READY);

  const ref = templateRefOf(federated);
  const discovery = await clusterClient.kinds.discover();
  const [resource] = discovery.versionsOf(kindKey(ref));
  if (!resource && discovery.isUnavailable(ref.group))
    throw new TrueupError({ code: 'Unreachable', message: `the API of ${kindKey(ref)} is unavailable` });
  const [hidden] = resource ? [] : await kindsWithHiddenObjects(clusterClient.client, [kindKey(ref)]);
  if (hidden?.crd) return pending(hidden.reason);
  const live =
    resource?.namespaced === Boolean(ref.namespace) ? await clusterClient.client.get(resource, ref) : undefined;
  const isOwn =
    live &&
    isApplySetMember(live.metadata, hub.identity.app, live.metadata.uid) &&
    (live.metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION] ?? key) === key;
  if (!resource || !live || !isOwn) return gone();

  entry = { ...entry, outcome: entry.outcome ?? jobOutcomeOf(live) };
  if (hasOutcomeFinalizer(live)) {
    await removeOutcomeFinalizer(clusterClient.client, live, live.metadata.resourceVersion);
    context.requeueAfter(0);
    return withStatus(entry, 'PendingRemoval');
  }
  const [manager, candidate] = [clusterClient.managerFor(ref.namespace, context.queuedAt), candidateOf(resource, live)];
  const object = describeRef(ref);
  if (orphans) {
    await manager.release(candidate);
    log.write('info', 'orphaned', { object });
    return gone();
  }
  // Wait for the hub's other copies to leave this Namespace or CRD. The deletion guard would keep it for their sake.
  if (isContainer(kindKey(ref)) && holdsCopies(context, live)) return pending('it still holds other copies');
  if (live.metadata.deletionTimestamp) return pending(terminationBlockers(live));

  const deletion = await manager.delete(candidate);
  if (deletion.state === 'terminating') return pending(terminationBlockers(live));
  if (deletion.state === 'gone') log.write('info', 'deleted', { object });
  if (deletion.state !== 'kept') return gone();
  const { code, message, isOutage } = deletion.reason;
  if (code === 'Protected' || code === 'NamespaceProtected') return { ...pending(message), status: 'Protected' };
  // A release is final, so a copy that is kept only because a list failed waits for the outage to end.
  if (isOutage) return pending(message);
  await manager.release(candidate);
  log.write('warn', 'kept', { object, note: message });
  hub.events.record(federated, 'Warning', 'Kept', `The copy in ${entry.cluster} is left there, since ${message}`);
  return gone();
}

function holdsCopies({ hub: { cache }, controller, request }: CopyContext, container: KubeObject): boolean {
  const { cluster } = request.entry;
  const all =
    container.kind === 'Namespace' ? cache.federatedObjectsFor(container.metadata.name) : cache.federatedObjects;
  const inside = all.filter((other) => hasCopyInside(other, cluster, container));
  return controller.keysFor(cluster, inside).length > 0;
}
