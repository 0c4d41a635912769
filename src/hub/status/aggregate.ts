// A source's status, from those of its copies. Pure.
//
// It starts as the status of the copy that is doing worst, which fits the kind's schema whatever that is, and which any
// reader judges as it would judge that copy. Then counters are summed, and conditions and addresses are merged.

import { byText } from '../../base/collections.ts';
import type { Resource } from '../../kube/resource.ts';
import {
  at,
  isMap,
  listAt,
  mapAt,
  mapValues,
  numberAt,
  own,
  stringAt,
  type JsonObject,
} from '../../objects/data/values.ts';
import { isBuiltInGroup, kindKey, kindKeyOf, refOf } from '../../objects/identity.ts';
import { readinessOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import { FIELD_MANAGER } from '../../objects/well-known.ts';
import type { ObservedCopy } from '../api/types.ts';
import { HUB_NAME } from '../identity.ts';
import { mergeConditions, type CopyReport } from './conditions.ts';
import { isUnreachable, isWritten, whyNotReady } from './federated-object.ts';
import { jobStatus } from './job.ts';

/** The built-in kinds whose status comes back, each with the fields that make sense only in one cluster. */
const BUILT_IN = new Map([
  ['CronJob.batch', ['active']],
  ['DaemonSet.apps', ['collisionCount']],
  ['Deployment.apps', ['collisionCount']],
  ['HorizontalPodAutoscaler.autoscaling', ['currentMetrics', 'currentCPUUtilizationPercentage']],
  ['Ingress.networking.k8s.io', []],
  ['Job.batch', []],
  ['PersistentVolumeClaim', []],
  ['Pod', []],
  ['PodDisruptionBudget.policy', ['disruptedPods']],
  ['ReplicaSet.apps', []],
  ['ReplicationController', []],
  ['Service', []],
  ['StatefulSet.apps', ['collisionCount']],
]);
/** Those of workloads and autoscalers, of DaemonSets, and of disruption budgets. */
const COUNTER = /[rR]eplicas$|^number[A-Z]|NumberScheduled$|Healthy$|^expectedPods$|^disruptionsAllowed$/;
const LAST_TIMES = ['lastScheduleTime', 'lastSuccessfulTime', 'lastScaleTime'];
const MAX_GATEWAY_ADDRESSES = 16;
const POD_PHASES = ['Failed', 'Unknown', 'Pending', 'Running', 'Succeeded'];

/** Whether the hub writes this source's status. It does not if any other controller has. */
export function aggregatesStatus(source: KubeObject, resource: Resource | undefined): boolean {
  // Without the subresource, writing the status would count as a change of the source.
  if (!resource?.hasStatus) return false;
  const [kind, isBuiltIn] = [kindKey(resource), isBuiltInGroup(resource.group)];
  if (isBuiltIn && !BUILT_IN.has(kind)) return false;
  if (kind === 'Service' && at(source, 'spec.type') !== 'LoadBalancer') return false;
  // An earlier hub wrote as `trueup`. On a custom resource, that is `trueup controller`.
  const ours: unknown[] = isBuiltIn ? [HUB_NAME, FIELD_MANAGER] : [HUB_NAME];
  return !source.metadata.managedFields?.some(
    ({ manager, subresource }) => subresource === 'status' && !ours.includes(manager),
  );
}

/** `isCurrent`: the entries are about the source's current generation. */
export function aggregateStatus(
  source: KubeObject,
  parts: readonly ObservedCopy[],
  isCurrent: boolean,
  now: number,
): JsonObject {
  const [kind, status] = [kindKeyOf(source), mapAt(source, 'status')];
  const started = parts.filter(({ entry }) => entry.outcome?.phase !== 'Skipped');
  if (started.length === 0) return status;
  if (kind === 'Job.batch') return { ...status, ...jobStatus(source, started, now) };
  if (kind === 'Pod') return { ...status, ...podStatus(source, started, now) };

  const inOrder = parts.toSorted(byText(({ entry }) => entry.cluster));
  const worstFirst = inOrder.toSorted((a, b) => rankOf(a.copy) - rankOf(b.copy));
  const reports = worstFirst.map((part) => reportOf(source, part, isCurrent));
  // A copy that could not be updated still runs, and still has its address.
  const statuses = inOrder.map(({ copy }) => mapAt(copy, 'status'));
  const worst = reports.find((report) => Object.keys(report.status).length > 0)?.status ?? status;
  const conditions = mergeConditions(reports, status, now);
  return {
    ...worst,
    ...Object.fromEntries((BUILT_IN.get(kind) ?? []).map((local) => [local, status[local]])),
    ...sumCounters(statuses, worst),
    ...lastTimes(statuses),
    // If no member answers, the hub may be the one that is cut off, and DNS records must not go for that.
    ...(!parts.every(({ entry }) => isUnreachable(entry)) && joinAddresses(statuses, status)),
    observedGeneration: observedGenerationOf(source, parts, isCurrent),
    conditions: conditions.length > 0 ? conditions : undefined,
  };
}

/** Lower is worse. */
function rankOf(copy: KubeObject | undefined): number {
  const state = copy && readinessOf(copy).state;
  if (state === 'failed') return 0;
  if (at(copy, 'status.currentRevision') !== at(copy, 'status.updateRevision')) return 1;
  return state === 'ready' ? 3 : 2;
}

function reportOf(source: KubeObject, { entry, copy }: ObservedCopy, isCurrent: boolean): CopyReport {
  const { cluster } = entry;
  if (!copy || !isWritten(entry)) return { cluster, status: {}, unknown: whyNotReady(entry) };
  /** A copy's generations are not its source's, and some kinds have an `observedGeneration` at any depth. */
  const translate = (value: unknown, earlier: unknown): unknown => {
    if (Array.isArray(value)) {
      const items: unknown[] = Array.isArray(earlier) ? earlier : [];
      return value.map((item: unknown, index) => {
        const type = own(item, 'type');
        return translate(item, type ? items.find((other) => own(other, 'type') === type) : items[index]);
      });
    }
    if (!isMap(value)) return value;
    return mapValues(value, (field, name) =>
      name === 'observedGeneration'
        ? generationFor(source, isCurrent && hasObserved(copy, field), own(earlier, name), field)
        : translate(field, own(earlier, name)),
    );
  };
  const status = translate(mapAt(copy, 'status'), source.status) as JsonObject;
  return { cluster, status, unknown: { reason: 'Pending', message: 'not reported yet' } };
}

const hasObserved = (copy: KubeObject, observed: unknown): boolean =>
  Number(observed) >= (copy.metadata.generation ?? 0);

/** In the type of `example`, since Argo Rollouts writes it as a string. */
function generationFor(source: KubeObject, isObserved: boolean, earlier: unknown, example: unknown): unknown {
  // Readers take a custom resource without one for up to date. A built-in kind does not store a 0.
  const none = isBuiltInGroup(refOf(source).group) ? undefined : 0;
  const generation = isObserved ? source.metadata.generation : (earlier ?? none);
  return typeof example === 'string' ? String(generation as number) : generation;
}

/** It advances once every copy's controller has seen the source's current generation. */
function observedGenerationOf(source: KubeObject, parts: readonly ObservedCopy[], isCurrent: boolean): unknown {
  const [earlier, ...reported] = [source, ...parts.map(({ copy }) => copy)].map((object) =>
    at(object, 'status.observedGeneration'),
  );
  const example = reported.find((observed) => observed !== undefined) ?? earlier;
  if (example === undefined) return undefined;
  // kubectl holds a StatefulSet's sums against its `replicas`, which one duplicate would satisfy on behalf of all.
  const total = parts.reduce((sum, { copy }) => sum + (numberAt(copy, 'spec.replicas') ?? 0), 0);
  const mustBeReady = kindKeyOf(source) === 'StatefulSet.apps' && total > (numberAt(source, 'spec.replicas') ?? 1);
  const isObserved = parts.every(
    ({ entry, copy }, index) =>
      entry.status === 'OK' && copy && hasObserved(copy, reported[index]) && (entry.ready || !mustBeReady),
  );
  return generationFor(source, isCurrent && isObserved, earlier, example);
}

/** A counter of `base` that no copy has falls to 0. */
function sumCounters(statuses: readonly JsonObject[], base: JsonObject): JsonObject {
  const names = [base, ...statuses].flatMap((status) =>
    Object.keys(status).filter((name) => COUNTER.test(name) && typeof status[name] === 'number'),
  );
  const sumOf = (name: string): number => statuses.reduce((sum, status) => sum + (numberAt(status, name) ?? 0), 0);
  return Object.fromEntries([...new Set(names)].map((name) => [name, sumOf(name)]));
}

function lastTimes(statuses: readonly JsonObject[]): JsonObject {
  return Object.fromEntries(
    LAST_TIMES.flatMap((name) => {
      const times = statuses.flatMap((status) => stringAt(status, name) ?? []).sort();
      return times.length > 0 ? [[name, times.at(-1)]] : [];
    }),
  );
}

/** Those of Services and Ingresses, and of Gateways. */
function joinAddresses(statuses: readonly JsonObject[], earlier: JsonObject): JsonObject {
  const has = (path: string): boolean => [earlier, ...statuses].some((status) => listAt(status, path).length > 0);
  const joined = (path: string, most?: number): unknown[] | undefined => {
    const all = new Map(statuses.flatMap((status) => listAt(status, path)).map((one) => [JSON.stringify(one), one]));
    return all.size > 0 ? [...all.values()].slice(0, most) : undefined;
  };
  return {
    ...(has('loadBalancer.ingress') && { loadBalancer: { ingress: joined('loadBalancer.ingress') } }),
    ...(has('addresses') && { addresses: joined('addresses', MAX_GATEWAY_ADDRESSES) }),
  };
}

/** The rest of a Pod's status is about one node, and the server checks how it changes. */
function podStatus(source: KubeObject, parts: readonly ObservedCopy[], now: number): JsonObject {
  const phases = parts.map(
    ({ entry, copy }) =>
      entry.outcome?.phase ?? stringAt(copy, 'status.phase') ?? (isUnreachable(entry) ? 'Unknown' : 'Pending'),
  );
  const reports = parts.map((part) => reportOf(source, part, true));
  const conditions = mergeConditions(reports, mapAt(source, 'status'), now).filter(({ type }) => type === 'Ready');
  const hasEnded = parts.every(({ entry }) => entry.outcome);
  return {
    phase: POD_PHASES.find((phase) => phases.includes(phase)) ?? 'Pending',
    conditions: conditions.length > 0 && !hasEnded ? conditions : undefined,
  };
}
