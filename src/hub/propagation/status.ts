// The status of a FederatedObject. Pure.

import { byText, groupBy, listSome } from '../../base/collections.ts';
import { conditionFor } from '../../objects/conditions.ts';
import { HELD_ANNOTATION, type CopyStatus, type FederatedObject, type PropagationStatus } from '../api/types.ts';

const SETTLED: readonly PropagationStatus[] = ['OK', 'Finished'];

export function isFailure(code: PropagationStatus): boolean {
  return !SETTLED.includes(code) && code !== 'Pending' && code !== 'PendingRemoval';
}

export function withStatus(entry: CopyStatus, status: PropagationStatus, message?: string): CopyStatus {
  return { ...entry, status, message, ready: undefined };
}

/** `isObserved`: every entry is about the current generation. */
export function federatedObjectStatus(
  federated: FederatedObject,
  entries: readonly CopyStatus[],
  isObserved: boolean,
  now: number,
): object {
  const clusters = entries.toSorted(byText(({ cluster }) => cluster));
  const unsettled = clusters.filter(({ status }) => !SETTLED.includes(status));
  const open = groupBy(unsettled, ({ status }) => status);
  const within = (some: readonly CopyStatus[]): string => {
    const names = some.map(({ cluster }) => cluster);
    return names.length > 0 ? `in ${listSome(names, 5)}` : '';
  };
  const reason =
    [...open.keys()].find(isFailure) ??
    [...open.keys()][0] ??
    (clusters.length === 0 ? 'NoCluster' : isObserved ? 'OK' : 'Pending');
  const message = [...open].map(([code, some]) => `${code} ${within(some)}`).join('; ') || within(clusters);
  const held = federated.metadata.annotations?.[HELD_ANNOTATION];
  return {
    observedGeneration: isObserved ? federated.metadata.generation : federated.status?.observedGeneration,
    clusters,
    conditions: [
      conditionFor(federated, { type: 'Propagated', holds: reason === 'OK', reason, message }, now),
      conditionFor(federated, { type: 'Placed', holds: !held, reason: held ? 'Held' : 'Placed', message: held }, now),
    ],
  };
}
