import { at, listAt, numberAt, own, stringAt } from '../data/values.ts';
import { API_SERVICE, CRD, isBuiltInGroup, kindKey, kindKeyOf, type GroupKind } from '../identity.ts';
import type { KubeObject } from '../types.ts';

export interface Readiness {
  readonly state: 'ready' | 'progressing' | 'failed' | 'terminating';
  /** What the object is waiting for, or why it failed. A ready object may have a summary. */
  readonly message: string;
}

export const ready = (message = ''): Readiness => ({ state: 'ready', message });
export const progressing = (message: string): Readiness => ({ state: 'progressing', message });
export const failed = (message: string): Readiness => ({ state: 'failed', message });
const UNOBSERVED = progressing('its controller has not seen the change yet');

export interface Condition {
  status?: string;
  reason?: string;
  message?: string;
  observedGeneration?: number;
}

export function conditionOf(object: KubeObject, type: string): Condition | undefined {
  return (listAt(object, 'status.conditions') as Condition[]).find((condition) => own(condition, 'type') === type);
}

function holds(object: KubeObject, type: string): Condition | undefined {
  const condition = conditionOf(object, type);
  return condition?.status === 'True' ? condition : undefined;
}

/** The condition that a controller gives a parent whose sync fails. The rest of the status may still say ready. */
export function syncErrorOf(object: KubeObject): Condition | undefined {
  return holds(object, 'SyncError');
}

export function explain(detail: Condition | undefined, otherwise: string): string {
  return [detail?.reason, detail?.message].filter(Boolean).join(': ') || otherwise;
}

const RULES = new Map<string, (object: KubeObject) => Readiness>([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController', replicaSet],
  ['Pod', pod],
  ['Job.batch', job],
  ['PersistentVolumeClaim', claim],
  ['Service', service],
  [CRD, definition],
  [API_SERVICE, (object) => byCondition(object, 'Available') ?? progressing('not available yet')],
]);

/** False for kinds that are ready as soon as they exist, such as ConfigMaps. */
export function hasReadiness(kind: GroupKind): boolean {
  return RULES.has(kindKey(kind)) || !isBuiltInGroup(kind.group);
}

export function readinessOf(object: KubeObject): Readiness {
  if (object.metadata.deletionTimestamp) return { state: 'terminating', message: terminationBlockers(object) };
  const syncError = syncErrorOf(object);
  // Not `failed`, since the controller keeps trying, and its hook may be a Pod that is still starting.
  if (syncError) return progressing(explain(syncError, 'its sync fails'));
  if (isOutdated(object)) return UNOBSERVED;
  const [reconciling, stalled] = [holds(object, 'Reconciling'), holds(object, 'Stalled')];
  if (stalled && !isOutdated(object, stalled)) return failed(explain(stalled, 'stalled'));
  if (reconciling) return progressing(explain(reconciling, 'reconciling'));
  const rule = RULES.get(kindKeyOf(object));
  return rule?.(object) ?? byCondition(object, 'Ready') ?? byCondition(object, 'Available') ?? ready();
}

/** Why an object that is being deleted is still there. */
export function terminationBlockers(object: KubeObject): string {
  const remaining = ['NamespaceFinalizersRemaining', 'NamespaceContentRemaining', 'NamespaceDeletionDiscoveryFailure'];
  const reasons = remaining.flatMap((type) => holds(object, type)?.message ?? []);
  const { finalizers = [] } = object.metadata;
  if (finalizers.length > 0) reasons.unshift(`held by the finalizer ${finalizers.join(', ')}`);
  return reasons.join('; ') || 'being deleted';
}

/** Whether the status, or one of its conditions, is about an earlier generation. */
export function isOutdated(object: KubeObject, status = object.status): boolean {
  return (numberAt(status, 'observedGeneration') ?? Infinity) < (object.metadata.generation ?? 0);
}

function byCondition(object: KubeObject, type: string): Readiness | undefined {
  const condition = conditionOf(object, type);
  if (!condition) return undefined;
  if (isOutdated(object, condition)) return UNOBSERVED;
  return condition.status === 'True' ? ready() : progressing(explain(condition, `${type} is ${condition.status}`));
}

/** Compares counters in `status` with the number wanted, and reports the first that falls short. */
function rollout(object: KubeObject, wanted: number, counters: Record<string, string>): Readiness {
  const count = (field: string): number => numberAt(object, `status.${field}`) ?? 0;
  if (at(object, 'status.observedGeneration') === undefined) return progressing('its controller has not seen it yet');
  for (const [word, field] of Object.entries(counters)) {
    if (count(field) < wanted) return progressing(`${count(field)}/${wanted} ${word}`);
  }
  const surplus = count('replicas') - wanted;
  return surplus > 0 ? progressing(`${surplus} old to stop`) : ready(`${wanted}/${wanted}`);
}

function replicasOf(object: KubeObject): number {
  return numberAt(object, 'spec.replicas') ?? 1;
}

function deployment(object: KubeObject): Readiness {
  const progress = conditionOf(object, 'Progressing');
  if (progress?.reason === 'ProgressDeadlineExceeded') return failed(explain(progress, ''));
  const counted = rollout(object, replicasOf(object), {
    updated: 'updatedReplicas',
    ready: 'readyReplicas',
    available: 'availableReplicas',
  });
  if (counted.state !== 'ready') {
    if (at(object, 'spec.paused') === true) return progressing(`${counted.message}; the rollout is paused`);
    return progressing(explain(holds(object, 'ReplicaFailure'), counted.message));
  }
  const settled = !progress || progress.reason === 'NewReplicaSetAvailable' || at(object, 'spec.paused') === true;
  return settled && holds(object, 'Available') ? counted : progressing('finishing the rollout');
}

function statefulSet(object: KubeObject): Readiness {
  const wanted = replicasOf(object);
  const counted = rollout(object, wanted, { ready: 'readyReplicas', available: 'availableReplicas' });
  if (counted.state !== 'ready' || at(object, 'spec.updateStrategy.type') === 'OnDelete') return counted;
  const due = wanted - (numberAt(object, 'spec.updateStrategy.rollingUpdate.partition') ?? 0);
  const updated = numberAt(object, 'status.updatedReplicas') ?? 0;
  return updated < due ? progressing(`${updated}/${due} updated`) : counted;
}

function daemonSet(object: KubeObject): Readiness {
  const rolls = at(object, 'spec.updateStrategy.type') !== 'OnDelete';
  return rollout(object, numberAt(object, 'status.desiredNumberScheduled') ?? 0, {
    scheduled: 'currentNumberScheduled',
    ...(rolls && { updated: 'updatedNumberScheduled' }),
    ready: 'numberReady',
    available: 'numberAvailable',
  });
}

function replicaSet(object: KubeObject): Readiness {
  const failure = holds(object, 'ReplicaFailure');
  if (failure) return progressing(explain(failure, 'cannot create Pods'));
  return rollout(object, replicasOf(object), { ready: 'readyReplicas', available: 'availableReplicas' });
}

function pod(object: KubeObject): Readiness {
  const phase = stringAt(object, 'status.phase') ?? 'Pending';
  if (phase === 'Succeeded') return ready('completed');
  if (phase === 'Failed') return failed(explain(object.status as Condition, 'failed'));
  if (phase === 'Running') return holds(object, 'Ready') ? ready() : progressing('running, not ready');
  return progressing(phase.toLowerCase());
}

function job(object: KubeObject): Readiness {
  if (holds(object, 'Complete')) return ready('complete');
  const failure = holds(object, 'Failed') ?? holds(object, 'FailureTarget');
  if (failure) return failed(explain(failure, 'failed'));
  if (at(object, 'spec.suspend') === true) return progressing('suspended');
  return progressing(
    `${numberAt(object, 'status.succeeded') ?? 0}/${numberAt(object, 'spec.completions') ?? 1} complete`,
  );
}

function claim(object: KubeObject): Readiness {
  const phase = stringAt(object, 'status.phase');
  if (phase === 'Lost') return failed('its volume is lost');
  return phase === 'Bound' ? ready() : progressing('not bound to a volume');
}

function service(object: KubeObject): Readiness {
  const unassigned =
    at(object, 'spec.type') === 'LoadBalancer' && listAt(object, 'status.loadBalancer.ingress').length === 0;
  return unassigned ? progressing('the load balancer has no address') : ready();
}

function definition(object: KubeObject): Readiness {
  const [names, established] = [conditionOf(object, 'NamesAccepted'), conditionOf(object, 'Established')];
  if (names?.status === 'False') return failed(explain(names, 'its names were refused'));
  if (established?.status === 'True') return ready();
  return established && established.reason !== 'Installing'
    ? failed(explain(established, ''))
    : progressing('not established yet');
}
