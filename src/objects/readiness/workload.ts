import { getOrSet } from '../../base/collections.ts';
import { at, stringAt } from '../data/values.ts';
import { controllerOf, kindKeyOf } from '../identity.ts';
import type { KubeObject } from '../types.ts';

const REVISION = 'deployment.kubernetes.io/revision';

export type ChildFinder = (owner: KubeObject) => readonly KubeObject[];

export function childFinder(objects: Iterable<KubeObject>): ChildFinder {
  const byOwner = new Map<string | undefined, KubeObject[]>();
  for (const object of objects) {
    const owner = controllerOf(object.metadata) ?? object.metadata.ownerReferences?.[0];
    if (owner) getOrSet(byOwner, owner.uid, () => []).push(object);
  }
  return (owner) => byOwner.get(owner.metadata.uid) ?? [];
}

/** The Pods of a workload's current template. The failures of older Pods must not fail the rollout. */
export function currentPods(workload: KubeObject, childrenOf: ChildFinder): KubeObject[] {
  const kind = kindKeyOf(workload);
  if (kind === 'Pod') return [workload];
  const { generation, annotations = {} } = workload.metadata;
  if (kind !== 'Job.batch' && at(workload, 'status.observedGeneration') !== generation) return [];

  const children = childrenOf(workload).filter(({ metadata }) => !metadata.deletionTimestamp);
  const labelled = (label: string, value: string | undefined): KubeObject[] =>
    children.filter(({ metadata }) => metadata.labels?.[label] === value);
  switch (kind) {
    case 'Deployment.apps': {
      const newest = children.filter(({ metadata }) => metadata.annotations?.[REVISION] === annotations[REVISION]);
      return newest.flatMap(childrenOf).filter(({ metadata }) => !metadata.deletionTimestamp);
    }
    case 'StatefulSet.apps':
      return labelled('controller-revision-hash', stringAt(workload, 'status.updateRevision'));
    case 'DaemonSet.apps':
      return labelled('pod-template-generation', annotations['deprecated.daemonset.template.generation']);
    default:
      return children.filter((pod) => pod.kind === 'Pod');
  }
}
