// An object that was copied from a live cluster holds what that cluster chose for it, which another would refuse or
// choose differently. That goes, and what a person wrote stays.

import { fieldFrom, fieldsOf, locateField, namedField, type FieldPath } from './fields.ts';
import { kindKeyOf } from './identity.ts';
import { parseJson } from './data/json.ts';
import { LAST_APPLIED_ANNOTATION } from './well-known.ts';
import type { KubeObject } from './types.ts';
import { at, drop, isMap, listAt, mapAt, own, stringAt, type Fields } from './data/values.ts';

const JOB_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid', 'job-name', 'batch.kubernetes.io/job-name'];
const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';
const BINDING_ANNOTATIONS = [
  'pv.kubernetes.io/bind-completed',
  BOUND_BY_CONTROLLER,
  'volume.kubernetes.io/selected-node',
];
const TOKEN_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';

export function isExported({ metadata }: KubeObject): boolean {
  return Boolean(metadata.uid || metadata.creationTimestamp);
}

/** In place, and before the annotation and the managers that tell who wrote what are dropped. */
export function dropAssignedFields(object: KubeObject): void {
  const { metadata } = object;
  const spec = mapAt(object, 'spec');
  const wasWritten = authorship(object);
  const dropUnwritten = (...keys: string[]): void =>
    drop(
      spec,
      keys.filter((key) => !wasWritten(namedField('spec', key))),
    );
  // The garbage collector would delete a copy whose owner it cannot find.
  drop(metadata, ['ownerReferences']);
  switch (kindKeyOf(object)) {
    case 'Service':
      if (spec.clusterIP !== 'None' && !['clusterIP', 'clusterIPs'].some((key) => wasWritten(namedField('spec', key))))
        drop(spec, ['clusterIP', 'clusterIPs']);
      dropUnwritten('healthCheckNodePort', 'ipFamilies');
      for (const port of listAt(spec, 'ports')) {
        const key = JSON.stringify({ port: own(port, 'port'), protocol: own(port, 'protocol') ?? 'TCP' });
        if (!wasWritten(fieldFrom(['f:spec', 'f:ports', `k:${key}`, 'f:nodePort']))) drop(port, ['nodePort']);
      }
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
      drop(metadata.annotations, BINDING_ANNOTATIONS);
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
      if (object.type !== 'kubernetes.io/service-account-token') break;
      drop(object.data, ['token', 'ca.crt', 'namespace']);
      drop(metadata.annotations, ['kubernetes.io/service-account.uid']);
      break;
  }
}

/** A value that the server allocates has no manager, and is not in what kubectl last applied. */
function authorship({ metadata }: KubeObject): (field: FieldPath) => boolean {
  return (field) => {
    const entries = metadata.managedFields?.filter(({ subresource }) => !subresource) ?? [];
    try {
      return (
        fieldsOf(...entries).has(field) ||
        locateField(parseJson(metadata.annotations?.[LAST_APPLIED_ANNOTATION] ?? '{}'), field) !== undefined
      );
    } catch {
      return false;
    }
  };
}

function dropTokenMount(spec: Fields): void {
  const containers = [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')].filter(isMap);
  const isInjected = (name: unknown): boolean => /^(kube-api-access|.+-token)-[a-z0-9]{5}$/.test(String(name));
  const mounts = containers.flatMap((container) => listAt(container, 'volumeMounts'));
  const tokens = new Set(
    mounts.flatMap((mount) =>
      own(mount, 'mountPath') === TOKEN_PATH && isInjected(own(mount, 'name')) ? own(mount, 'name') : [],
    ),
  );
  keepOnly(spec, 'volumes', (volume) => !tokens.has(own(volume, 'name')));
  for (const container of containers) keepOnly(container, 'volumeMounts', (mount) => !tokens.has(own(mount, 'name')));
}

function keepOnly(map: Fields, key: string, isKept: (item: unknown) => boolean): void {
  const [all, kept] = [listAt(map, key), listAt(map, key).filter(isKept)];
  if (kept.length === all.length) return;
  if (kept.length > 0) map[key] = kept;
  else delete map[key];
}
