// Takes a copy out of a cluster that is no longer to have it.

import { describeRef, TrueupError } from '../../base/errors.ts';
import { deleteCopy, releaseCopy } from './copies.ts';
import { isContainer } from '../../engine/desired/order.ts';
import { isApplySetMember } from '../../engine/guards/ownership.ts';
import { kindKey } from '../../objects/identity.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import { hasCopyInside, subjectOf } from '../api/federated.ts';
import { GENERATION_ANNOTATION, MANAGED_LABEL, OWNER_ANNOTATION, type Entry, type Federated } from '../api/types.ts';
import { coded, type Visit } from './delivery.ts';
import { isHeld, letGo, outcomeOf } from './runs.ts';

/** What is being waited for may bring no event of the copy's own. */
const LOOK_AGAIN = 2000;

/** Undefined once there is nothing left to remember. The server is asked, since a cache could miss a copy. */
export async function withdraw(visit: Visit): Promise<Entry | undefined> {
  const { task, link, key, log, shared } = visit;
  const { federated, orphans } = task;
  let { entry } = task;
  // How a Job ended is remembered, in case the cluster is selected again.
  const gone = (): Entry | undefined =>
    entry.outcome && !federated.metadata.deletionTimestamp
      ? { cluster: entry.cluster, status: 'Finished', outcome: entry.outcome }
      : undefined;
  const pending = (message: string): Entry => {
    if (link) visit.lookAgainIn(LOOK_AGAIN);
    return coded(entry, 'PendingRemoval', message);
  };
  if (!entry.sent) return gone();
  if (!link) return pending('the cluster is not ready');

  const ref = subjectOf(federated);
  const discovery = await link.discover();
  const [resource] = discovery.versionsOf(kindKey(ref));
  if (!resource && discovery.isUnavailable(ref.group))
    throw new TrueupError(`the API of ${kindKey(ref)} is unavailable`);
  const live = resource?.namespaced === Boolean(ref.namespace) ? await link.client.get(resource, ref) : undefined;
  const isOwn =
    live &&
    isApplySetMember(live.metadata, link.app, live.metadata.uid) &&
    (live.metadata.annotations?.[OWNER_ANNOTATION] ?? key) === key;
  if (!resource || !live || !isOwn) return gone();

  entry = { ...entry, outcome: entry.outcome ?? outcomeOf(live) };
  if (isHeld(live)) {
    await letGo(link.client, live);
    visit.lookAgainIn(0);
    return coded(entry, 'PendingRemoval');
  }
  // The guards would take our own copies for other people's objects, and keep it for good.
  const isInside = (other: Federated): boolean => hasCopyInside(other, entry.cluster, live);
  if (!orphans && isContainer(kindKey(ref)) && visit.dispatch.keysFor(entry.cluster, isInside).length > 0)
    return pending('it still holds other copies');
  const result = orphans ? { keptBecause: undefined } : await deleteCopy(link, resource, live);
  if (result === 'terminating') return pending(terminationBlockers(live));
  if (result !== 'gone' && 'protectedBy' in result) return { ...pending(result.protectedBy), status: 'Protected' };
  if (result === 'gone') {
    log.write('info', 'deleted', { object: describeRef(ref) });
    return gone();
  }
  await releaseCopy(link, resource, live, {
    labels: { [MANAGED_LABEL]: null },
    annotations: { [OWNER_ANNOTATION]: null, [GENERATION_ANNOTATION]: null },
  });
  const { keptBecause } = result;
  log.write(keptBecause ? 'warn' : 'info', keptBecause ? 'kept' : 'orphaned', {
    object: describeRef(ref),
    note: keptBecause,
  });
  if (keptBecause)
    shared.events.record(
      federated,
      'Warning',
      'Kept',
      `The copy in ${entry.cluster} is left there, since ${keptBecause}`,
    );
  return gone();
}
