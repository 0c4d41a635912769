// A source workload's status, as the sum of its copies'. Pure.

import { timestampOf } from '../../base/clock.ts';
import { at, listAt, mapAt, numberAt, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import { conditionOf } from '../../objects/conditions.ts';
import type { KubeObject } from '../../objects/types.ts';
import { FIELD_MANAGER } from '../../objects/well-known.ts';
import type { CopyStatus } from '../api/types.ts';

export interface ObservedCopy {
  readonly entry: CopyStatus;
  /** As the member's informer last saw it. */
  readonly copy: KubeObject | undefined;
}

const REPLICAS = ['replicas', 'readyReplicas', 'availableReplicas'];
const DAEMONS = ['desiredNumberScheduled', 'currentNumberScheduled', 'numberMisscheduled', 'numberReady'];
const COUNTERS = new Map([
  ['Deployment.apps', [...REPLICAS, 'updatedReplicas', 'unavailableReplicas']],
  ['ReplicaSet.apps', [...REPLICAS, 'fullyLabeledReplicas']],
  ['StatefulSet.apps', [...REPLICAS, 'updatedReplicas', 'currentReplicas']],
  ['DaemonSet.apps', [...DAEMONS, 'updatedNumberScheduled', 'numberAvailable', 'numberUnavailable']],
]);
export const CRITERIA_MET = 'SuccessCriteriaMet';
const POD_PHASES = ['Failed', 'Pending', 'Running', 'Succeeded'];

/** Whether the hub writes this source's status. It does not if any other controller has. */
export function aggregatesStatus(source: KubeObject): boolean {
  const kind = kindKeyOf(source);
  const hasOtherWriter = source.metadata.managedFields?.some(
    ({ manager, subresource }) => subresource === 'status' && manager !== FIELD_MANAGER,
  );
  return (COUNTERS.has(kind) || kind === 'Job.batch' || kind === 'Pod') && !hasOtherWriter;
}

/** `isCurrent`: the entries are about the source's current generation. */
export function aggregateStatus(
  source: KubeObject,
  parts: readonly ObservedCopy[],
  isCurrent: boolean,
  now: number,
): JsonObject {
  const counters = COUNTERS.get(kindKeyOf(source));
  const status = mapAt(source, 'status');
  if (counters) return { ...status, ...workloadStatus(source, counters, parts, isCurrent) };
  const started = parts.filter(({ entry }) => entry.outcome?.phase !== 'Skipped');
  if (started.length === 0) return status;
  if (source.kind === 'Job') return { ...status, ...jobStatus(source, started, now) };
  const phases = started.map(({ entry, copy }) => entry.outcome?.phase ?? stringAt(copy, 'status.phase') ?? 'Pending');
  return { ...status, phase: POD_PHASES.find((phase) => phases.includes(phase)) ?? 'Pending' };
}

const sumOf = (parts: readonly ObservedCopy[], read: (part: ObservedCopy) => number | undefined): number =>
  parts.reduce((sum, part) => sum + (read(part) ?? 0), 0);

/** Whether the server stores this counter even when it is 0. Doing likewise saves a write that changes nothing. */
function isAlwaysStored(kind: string, counter: string): boolean {
  return (
    DAEMONS.includes(counter) ||
    (counter === 'replicas' && kind !== 'Deployment') ||
    (counter === 'availableReplicas' && kind === 'StatefulSet')
  );
}

function workloadStatus(
  source: KubeObject,
  counters: readonly string[],
  parts: readonly ObservedCopy[],
  isCurrent: boolean,
): JsonObject {
  const hasObserved = ({ entry, copy }: ObservedCopy): boolean =>
    entry.status === 'OK' &&
    copy !== undefined &&
    (numberAt(copy, 'status.observedGeneration') ?? 0) >= (copy.metadata.generation ?? 0);
  const isObserved = isCurrent && parts.length > 0 && parts.every(hasObserved);
  const copies = parts.flatMap(({ copy }) => copy ?? []);
  // Each condition is that of the copy which is doing worst.
  const conditions = ['Available', 'Progressing'].flatMap((type) => {
    const all = copies.flatMap((copy) => conditionOf(copy, type) ?? []);
    return (
      all.find(({ status }) => status !== 'True') ??
      all.find(({ reason }) => type === 'Progressing' && reason !== 'NewReplicaSetAvailable') ??
      all[0] ??
      []
    );
  });
  const isRolling = (copy: KubeObject): boolean =>
    at(copy, 'status.currentRevision') !== at(copy, 'status.updateRevision');
  const slowest = copies.find(isRolling) ?? copies[0];
  const sums = counters.map((name) => {
    const sum = sumOf(parts, ({ copy }) => numberAt(copy, `status.${name}`));
    return [name, sum > 0 || isAlwaysStored(source.kind, name) ? sum : undefined] as const;
  });
  return {
    ...Object.fromEntries(sums),
    ...(isObserved && { observedGeneration: source.metadata.generation }),
    conditions: conditions.length > 0 ? conditions : undefined,
    currentRevision: at(slowest, 'status.currentRevision'),
    updateRevision: at(slowest, 'status.updateRevision'),
  };
}

/** The server rejects a Job's status if a counter falls, or if anything changes after the Job has ended. */
function jobStatus(source: KubeObject, parts: readonly ObservedCopy[], now: number): JsonObject {
  if (listAt(source, 'status.conditions').length > 0) return {};
  const total = (name: 'succeeded' | 'failed'): number =>
    Math.max(
      sumOf(parts, ({ entry, copy }) => entry.outcome?.[name] ?? numberAt(copy, `status.${name}`)),
      numberAt(source, `status.${name}`) ?? 0,
    );
  const time = timestampOf(now);
  const hasEnded = parts.every(({ entry }) => entry.outcome);
  const starts = parts.flatMap(({ copy }) => stringAt(copy, 'status.startTime') ?? []).sort();
  const startTime = stringAt(source, 'status.startTime') ?? starts[0] ?? (hasEnded ? time : undefined);
  const active = hasEnded ? 0 : sumOf(parts, ({ copy }) => numberAt(copy, 'status.active'));
  const counts = {
    startTime,
    active: active || undefined,
    succeeded: total('succeeded') || undefined,
    failed: total('failed') || undefined,
  };
  if (!hasEnded) return counts;

  const failedIn = parts.filter(({ entry }) => entry.outcome?.phase === 'Failed').map(({ entry }) => entry.cluster);
  const [types, reason, message] =
    failedIn.length > 0
      ? [['FailureTarget', 'Failed'], 'FailedInMember', `It has failed in ${failedIn.join(', ')}`]
      : [[CRITERIA_MET, 'Complete'], 'CompletionsReached', 'It is complete in every cluster'];
  const condition = { status: 'True', reason, message, lastProbeTime: time, lastTransitionTime: time };
  return {
    ...counts,
    // A member's clock may be ahead of ours.
    completionTime: failedIn.length > 0 ? undefined : startTime && startTime > time ? startTime : time,
    conditions: types.map((type) => ({ type, ...condition })),
  };
}
