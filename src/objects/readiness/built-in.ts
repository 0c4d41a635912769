// The readiness of Kubernetes' own kinds.

import { conditionOf, explain, trueCondition, type Condition } from '../conditions.ts';
import { at, listAt, numberAt, stringAt } from '../data/values.ts';
import { API_SERVICE, CRD } from '../identity.ts';
import type { KubeObject } from '../types.ts';
import { PROPAGATION_FINALIZER } from '../well-known.ts';
import { failed, progressing, ready, type Readiness } from './state.ts';

export const BUILT_IN_RULES: ReadonlyMap<string, (object: KubeObject) => Readiness> = new Map([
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
  [API_SERVICE, apiService],
]);

/** Compares counters in `status` with the number wanted, and reports the first that falls short. */
function rollout(object: KubeObject, declared: number, counters: Record<string, string>): Readiness {
  const count = (field: string): number => numberAt(object, `status.${field}`) ?? 0;
  // A hub adds up the status of its copies, each of which may have all the declared replicas.
  const isSum = object.metadata.finalizers?.includes(PROPAGATION_FINALIZER);
  const wanted = isSum ? Math.max(declared, count('replicas')) : declared;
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
  if (counted.state !== 'ready') return progressing(explain(trueCondition(object, 'ReplicaFailure'), counted.message));
  const settled = !progress || progress.reason === 'NewReplicaSetAvailable' || at(object, 'spec.paused') === true;
  return settled && trueCondition(object, 'Available') ? counted : progressing('finishing the rollout');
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
  const failure = trueCondition(object, 'ReplicaFailure');
  if (failure) return progressing(explain(failure, 'cannot create Pods'));
  return rollout(object, replicasOf(object), { ready: 'readyReplicas', available: 'availableReplicas' });
}

function pod(object: KubeObject): Readiness {
  const phase = stringAt(object, 'status.phase') ?? 'Pending';
  if (phase === 'Succeeded') return ready('completed');
  if (phase === 'Failed') return failed(explain(object.status as Condition, 'failed'));
  if (phase === 'Running') return trueCondition(object, 'Ready') ? ready() : progressing('running, not ready');
  return progressing(phase.toLowerCase());
}

function job(object: KubeObject): Readiness {
  if (trueCondition(object, 'Complete')) return ready('complete');
  const failure = trueCondition(object, 'Failed') ?? trueCondition(object, 'FailureTarget');
  if (failure) return failed(explain(failure, 'failed'));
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

function apiService(object: KubeObject): Readiness {
  const available = conditionOf(object, 'Available');
  return available?.status === 'True' ? ready() : progressing(explain(available, 'not available yet'));
}
