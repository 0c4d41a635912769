// An object exported from a live cluster holds values that the cluster assigned, such as a Service's IP, which another
// cluster would refuse or assign differently. Those values are dropped, unless a user wrote them.

import { attempt } from '../base/errors.ts';
import { parseJson } from './data/json.ts';
import { at, drop, listAt, mapAt, own, stringAt, type JsonObject } from './data/values.ts';
import { fieldFrom, fieldsOf, locateField, namedField, type FieldPath } from './fields.ts';
import { kindKeyOf } from './identity.ts';
import { containersOf } from './pods.ts';
import type { KubeObject } from './types.ts';
import { LAST_APPLIED_ANNOTATION } from './well-known.ts';

const JOB_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid', 'job-name', 'batch.kubernetes.io/job-name'];
const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';
const BINDING_ANNOTATIONS = [
  'pv.kubernetes.io/bind-completed',
  BOUND_BY_CONTROLLER,
  'volume.kubernetes.io/selected-node',
];
const PROVISIONER_ANNOTATIONS = [
  'volume.kubernetes.io/storage-provisioner',
  'volume.beta.kubernetes.io/storage-provisioner',
];
const CLUSTER_IPS = ['clusterIP', 'clusterIPs'];
const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

export function isExported({ metadata }: KubeObject): boolean {
  return Boolean(metadata.uid || metadata.creationTimestamp);
}

/** A Secret that the cluster fills with a ServiceAccount's token, which no other cluster accepts. */
export function isTokenSecret(object: KubeObject): boolean {
  return kindKeyOf(object) === 'Secret' && object.type === 'kubernetes.io/service-account-token';
}

/** Edits in place. Call it while the object still has its `managedFields` and last-applied annotation. */
export function dropAssignedFields(object: KubeObject): void {
  const { metadata } = object;
  const spec = mapAt(object, 'spec');
  const isWritten = (key: string): boolean => wasWritten(object, namedField('spec', key));
  const dropUnwritten = (...keys: string[]): void => {
    for (const key of keys) if (!isWritten(key)) delete spec[key];
  };
  // The garbage collector would delete a copy whose owner it cannot find.
  drop(metadata, ['ownerReferences']);
  switch (kindKeyOf(object)) {
    case 'Service':
      if (spec.clusterIP !== 'None' && !CLUSTER_IPS.some(isWritten)) drop(spec, CLUSTER_IPS);
      dropUnwritten('healthCheckNodePort', 'ipFamilies');
      for (const port of listAt(spec, 'ports')) {
        const key = JSON.stringify({ port: own(port, 'port'), protocol: own(port, 'protocol') ?? 'TCP' });
        if (!wasWritten(object, fieldFrom(['f:spec', 'f:ports', `k:${key}`, 'f:nodePort']))) drop(port, ['nodePort']);
      }
      break;
    case 'Deployment.apps':
      drop(metadata.annotations, ['deployment.kubernetes.io/revision']);
      break;
    case 'DaemonSet.apps':
      drop(metadata.annotations, ['deprecated.daemonset.template.generation']);
      break;
    case 'Job.batch':
      if (spec.manualSelector === true) break;
      drop(spec, ['selector']);
      for (const labels of [metadata.labels, at(spec, 'template.metadata.labels')]) drop(labels, JOB_LABELS);
      break;
    case 'Pod':
      drop(spec, ['ephemeralContainers']);
      dropUnwritten('nodeName', 'priority');
      dropTokenMount(spec);
      break;
    case 'PersistentVolumeClaim':
      if (metadata.annotations?.[BOUND_BY_CONTROLLER]) drop(spec, ['volumeName']);
      drop(metadata.annotations, [...BINDING_ANNOTATIONS, ...PROVISIONER_ANNOTATIONS]);
      break;
    case 'PersistentVolume':
      if (metadata.annotations?.[BOUND_BY_CONTROLLER]) drop(spec, ['claimRef']);
      drop(spec.claimRef, ['uid', 'resourceVersion']);
      drop(metadata.annotations, BINDING_ANNOTATIONS);
      break;
    case 'ServiceAccount':
      keepOnly(
        object,
        'secrets',
        (secret) => !/^-(token|dockercfg)-\w{5}$/.test(stringAt(secret, 'name')?.replace(metadata.name, '') ?? ''),
      );
      break;
    case 'Secret':
      if (!isTokenSecret(object)) break;
      drop(object.data, ['token', 'ca.crt', 'namespace']);
      drop(metadata.annotations, ['kubernetes.io/service-account.uid']);
      drop(metadata.labels, ['kubernetes.io/legacy-token-last-used', 'kubernetes.io/legacy-token-invalid-since']);
      break;
  }
}

/** Whether a user wrote the field. One that the server assigned has no manager, and is not in last-applied. */
function wasWritten({ metadata }: KubeObject, field: FieldPath): boolean {
  const entries = metadata.managedFields?.filter(({ subresource }) => !subresource) ?? [];
  const lastApplied = metadata.annotations?.[LAST_APPLIED_ANNOTATION] ?? '{}';
  return Boolean(attempt(() => fieldsOf(...entries).has(field) || locateField(parseJson(lastApplied), field)));
}

function dropTokenMount(spec: JsonObject): void {
  const containers = containersOf(spec);
  const mounts = containers.flatMap((container) => listAt(container, 'volumeMounts'));
  const isInjected = (mount: unknown): boolean =>
    own(mount, 'mountPath') === TOKEN_PATH &&
    /^(kube-api-access|.+-token)-[a-z0-9]{5}$/.test(String(own(mount, 'name')));
  const tokens = new Set(mounts.filter(isInjected).map((mount) => own(mount, 'name')));
  keepOnly(spec, 'volumes', (volume) => !tokens.has(own(volume, 'name')));
  for (const container of containers) keepOnly(container, 'volumeMounts', (mount) => !tokens.has(own(mount, 'name')));
}

function keepOnly(map: JsonObject, key: string, isKept: (item: unknown) => boolean): void {
  const [all, kept] = [listAt(map, key), listAt(map, key).filter(isKept)];
  if (kept.length === all.length) return;
  if (kept.length > 0) map[key] = kept;
  else delete map[key];
}
