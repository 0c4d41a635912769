import { expect, test } from 'vitest';
import { dropServerFields } from '../../src/objects/normalise.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const BOUND = { annotations: { 'pv.kubernetes.io/bound-by-controller': 'yes' } };
const JOB_LABELS = {
  'controller-uid': 'u',
  'batch.kubernetes.io/controller-uid': 'u',
  'job-name': 'x',
  'batch.kubernetes.io/job-name': 'x',
};
const jobSpec = {
  selector: { matchLabels: { 'controller-uid': 'u' } },
  template: { metadata: { labels: { ...JOB_LABELS, app: 'x' } } },
};
const serviceSpec = {
  clusterIP: '127.96.0.9',
  clusterIPs: ['127.96.0.9'],
  ports: [{ port: 80, protocol: 'TCP', nodePort: 30_080 }],
};
const portOwner = {
  manager: 'person',
  fieldsV1: { 'f:spec': { 'f:ports': { 'k:{"port":80,"protocol":"TCP"}': { 'f:nodePort': {} } } } },
};
const token = { name: 'kube-api-access-x7k2p', mountPath: '/var/run/secrets/kubernetes.io/serviceaccount' };
const own = { name: 'data', mountPath: '/data' };
const podWith = (...mounts) => ({
  containers: [{ name: 'main', volumeMounts: mounts }],
  volumes: mounts.map(({ name }) => ({ name })),
});
const SAME = Symbol('same');

test.each([
  ['addresses and node ports', 'Service', serviceSpec, {}, { ports: [{ port: 80, protocol: 'TCP' }] }],
  ['a headless Service', 'Service', { clusterIP: 'None', clusterIPs: ['None'] }, {}, SAME],
  [
    'a node port that has a manager',
    'Service',
    serviceSpec,
    { managedFields: [portOwner] },
    { ports: serviceSpec.ports },
  ],
  [
    'what kubectl applied',
    'Service',
    serviceSpec,
    { annotations: { [LAST_APPLIED]: JSON.stringify({ spec: serviceSpec }) } },
    SAME,
  ],
  ['an object that was written by hand', 'Service', serviceSpec, { uid: undefined }, SAME],
  ['a generated selector', 'Job', jobSpec, {}, { template: { metadata: { labels: { app: 'x' } } } }],
  ['a manual selector', 'Job', { ...jobSpec, manualSelector: true }, {}, SAME],
  [
    'a node, a debugger and a token',
    'Pod',
    { ...podWith(token, own), nodeName: 'n', ephemeralContainers: [{}] },
    {},
    podWith(own),
  ],
  ['a token that a person mounted', 'Pod', podWith({ ...token, name: 'token' }), {}, SAME],
  ['a claim that the cluster bound', 'PersistentVolumeClaim', { volumeName: 'v' }, BOUND, {}],
  ['a claim that a person bound', 'PersistentVolumeClaim', { volumeName: 'v' }, {}, SAME],
  [
    'a volume that a person reserved',
    'PersistentVolume',
    { claimRef: { name: 'c', uid: 'u' } },
    {},
    { claimRef: { name: 'c' } },
  ],
])('a copy from a live cluster: %s', (_, kind, spec, metadata, expected) => {
  const object = structuredClone({
    apiVersion: kind === 'Job' ? 'batch/v1' : 'v1',
    kind,
    metadata: { name: 'x', uid: 'u', ...metadata },
    spec,
  });
  dropServerFields(object);
  expect(object.spec).toEqual(expected === SAME ? spec : expected);
});
