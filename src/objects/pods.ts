import { EVERY_ITEM as each, valuesAt, type Path } from './data/path.ts';
import { isMap, listAt, own, stringAt, type JsonObject } from './data/values.ts';
import { keyFor, kindKeyOf } from './identity.ts';
import type { KubeObject } from './types.ts';

const POD_TEMPLATE_PATHS = new Map<string, readonly string[]>([
  ['Pod', []],
  ['ReplicationController', ['spec', 'template']],
  ['Deployment.apps', ['spec', 'template']],
  ['ReplicaSet.apps', ['spec', 'template']],
  ['StatefulSet.apps', ['spec', 'template']],
  ['DaemonSet.apps', ['spec', 'template']],
  ['Job.batch', ['spec', 'template']],
  ['CronJob.batch', ['spec', 'jobTemplate', 'spec', 'template']],
]);

/** The workloads that replace their Pods when their template changes. */
export const ROLLING_KINDS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps'];

export function podTemplatePath(kind: string): readonly string[] | undefined {
  return POD_TEMPLATE_PATHS.get(kind);
}

/** The metadata and spec of a workload's Pods; of a Pod, its own. */
export function podTemplateOf(object: KubeObject): JsonObject | undefined {
  const template = podTemplatePath(kindKeyOf(object))?.reduce<unknown>(own, object);
  return isMap(template) ? template : undefined;
}

export function containersOf(spec: unknown): JsonObject[] {
  return [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')].filter(isMap);
}

const CONTAINER_REFERENCES: readonly [string, Path][] = [
  ['ConfigMap', ['envFrom', each, 'configMapRef', 'name']],
  ['Secret', ['envFrom', each, 'secretRef', 'name']],
  ['ConfigMap', ['env', each, 'valueFrom', 'configMapKeyRef', 'name']],
  ['Secret', ['env', each, 'valueFrom', 'secretKeyRef', 'name']],
];

const POD_REFERENCES: readonly [string, Path][] = [
  ['Secret', ['imagePullSecrets', each, 'name']],
  ['ConfigMap', ['volumes', each, 'configMap', 'name']],
  ['Secret', ['volumes', each, 'secret', 'secretName']],
  ['Secret', ['volumes', each, 'csi', 'nodePublishSecretRef', 'name']],
  ['PersistentVolumeClaim', ['volumes', each, 'persistentVolumeClaim', 'claimName']],
  ['ConfigMap', ['volumes', each, 'projected', 'sources', each, 'configMap', 'name']],
  ['Secret', ['volumes', each, 'projected', 'sources', each, 'secret', 'name']],
];

/** The keys of the objects that a Pod names: all of them, or those without which it cannot start. */
export function podReferences(spec: unknown, namespace: string, which: 'all' | 'required' = 'all'): string[] {
  const named = (value: unknown, references: readonly [string, Path][]): string[] =>
    references.flatMap(([kind, path]) =>
      valuesAt(value, path.slice(0, -1))
        .filter((reference) => which === 'all' || own(reference, 'optional') !== true)
        .flatMap((reference) => valuesAt(reference, path.slice(-1)))
        .map((name) => keyFor(kind, namespace, String(name))),
    );
  return [
    keyFor('ServiceAccount', namespace, stringAt(spec, 'serviceAccountName') ?? 'default'),
    keyFor('PriorityClass.scheduling.k8s.io', '', stringAt(spec, 'priorityClassName') ?? ''),
    keyFor('RuntimeClass.node.k8s.io', '', stringAt(spec, 'runtimeClassName') ?? ''),
    ...named(spec, POD_REFERENCES),
    ...containersOf(spec).flatMap((container) => named(container, CONTAINER_REFERENCES)),
  ];
}
