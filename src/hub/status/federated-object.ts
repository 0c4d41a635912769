// The status of a FederatedObject. Pure.

import { byText, groupBy, listSome } from '../../base/collections.ts';
import { conditionFor, type ConditionUpdate } from '../../objects/conditions.ts';
import { isLeaving } from '../api/federated-object.ts';
import { HELD_ANNOTATION, type CopyStatus, type FederatedObject, type PropagationStatus } from '../api/types.ts';
import { describeByCluster } from './messages.ts';

const SETTLED: readonly PropagationStatus[] = ['OK', 'Finished'];
export const CLUSTER_NOT_READY = 'the cluster is not ready';

export function isFailure(code: PropagationStatus): boolean {
  return !SETTLED.includes(code) && code !== 'Pending' && code !== 'PendingRemoval';
}

export function withStatus(entry: CopyStatus, status: PropagationStatus, message?: string): CopyStatus {
  return { ...entry, status, message, ready: undefined };
}

/** Whether the cluster's copy is the one that is wanted, as far as the hub knows. */
export function isWritten({ status }: CopyStatus): boolean {
  return SETTLED.includes(status) || status === 'Contested';
}

export function isUnreachable({ status, ready }: CopyStatus): boolean {
  return status === 'OK' ? ready === undefined : status === 'ClusterNotReady' || status === 'ClusterNotFound';
}

/** The copy of a member that is down, and whose share has gone to the others, says nothing about the fleet. */
export function hasFailedOver(federated: FederatedObject, entry: CopyStatus): boolean {
  return isUnreachable(entry) && isLeaving(federated, entry.cluster);
}

export function whyNotReady(entry: CopyStatus): { reason: string; message: string } {
  const { status, message, outcome } = entry;
  if (outcome) return { reason: outcome.phase, message: outcome.phase === 'Failed' ? 'it has failed' : 'it has ended' };
  if (status === 'ClusterNotFound') return { reason: status, message: 'the hub has no such cluster' };
  if (isUnreachable(entry)) return { reason: 'ClusterNotReady', message: CLUSTER_NOT_READY };
  if (status === 'OK') return { reason: 'CopyNotReady', message: message ?? 'it is not ready' };
  return { reason: status, message: message ?? `it is being ${status === 'Pending' ? 'written' : 'removed'}` };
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
      conditionFor(federated, { type: 'Ready', ...readiness(federated, clusters, isObserved) }, now),
    ],
  };
}

/** It sums up the other conditions too, since its reason and message are the ones that `kubectl get` shows. */
function readiness(
  federated: FederatedObject,
  entries: readonly CopyStatus[],
  isObserved: boolean,
): Omit<ConditionUpdate, 'type'> {
  const counted = entries.filter((entry) => !hasFailedOver(federated, entry));
  const unready = counted.filter(({ ready, outcome }) => (outcome ? outcome.phase === 'Failed' : !ready));
  const reports = unready.map((entry) => ({ cluster: entry.cluster, ...whyNotReady(entry) }));
  const failedOver = entries.filter((entry) => !counted.includes(entry)).map(({ cluster }) => cluster);
  const held = federated.metadata.annotations?.[HELD_ANNOTATION];
  const message = [
    describeByCluster(reports.length > 0 ? reports : counted.map(({ cluster }) => ({ cluster }))),
    failedOver.length > 0 && `failed over from ${listSome(failedOver, 5)}`,
    held && `held, since ${held}`,
  ]
    .filter(Boolean)
    .join('; ');
  const worst = unready.find(({ status }) => isFailure(status)) ?? unready[0];
  if (worst) return { holds: false, reason: whyNotReady(worst).reason, message };
  if (counted.length === 0 || !isObserved)
    return { holds: false, reason: counted.length === 0 ? 'NoCluster' : 'Pending', message };
  return { holds: true, reason: held ? 'Held' : 'OK', message };
}
