import { expect, test } from 'vitest';
import { readinessOf } from '../../src/objects/readiness/readiness.ts';

const GATEWAY = 'gateway.networking.k8s.io';
/** `Accepted=False` and the like, each with its type as its message. */
const conditions = (...texts) => ({
  conditions: texts.map((text) => {
    const [type, status, reason] = text.split(/[=/]/);
    return { type, status, reason, message: type };
  }),
});
const parent = (name, ...texts) => ({ parentRef: { name }, ...conditions(...texts) });
const canary = (pause) => ({ strategy: { canary: { steps: [{ setWeight: 5 }, { pause }] } } });
const PAUSED = { phase: 'Paused', currentStepIndex: 1, observedGeneration: '2' };

test.for([
  ['Widget.example.com', {}, undefined, 'ready'],
  ['Widget.example.com', {}, { observedGeneration: '1' }, 'progressing: its controller has not seen the change yet'],
  ['Widget.example.com', {}, { observedGeneration: '2' }, 'ready'],
  ['Widget.example.com', {}, { observedGeneration: '5f6b8' }, 'ready'],
  ['Widget.example.com', {}, conditions('Accepted=False'), 'progressing: Accepted'],
  ['Widget.example.com', {}, conditions('Ready=True', 'Available=False'), 'ready'],
  ['Widget.example.com', { paused: true }, conditions('Ready=False'), 'at rest: paused; Ready'],
  ['Widget.example.com', { paused: true }, conditions('Ready=True'), 'ready'],
  ['Widget.example.com', { suspend: true }, conditions('Stalled=True'), 'failed: Stalled'],

  [`Gateway.${GATEWAY}`, {}, undefined, 'progressing: its controller has not reported Accepted yet'],
  [`Gateway.${GATEWAY}`, {}, conditions('Accepted=True', 'Programmed=False'), 'progressing: Programmed'],
  [`Gateway.${GATEWAY}`, {}, conditions('Accepted=True', 'Programmed=True'), 'ready'],
  [
    `Gateway.${GATEWAY}`,
    {},
    {
      ...conditions('Accepted=True', 'Programmed=True'),
      listeners: [conditions('Conflicted=False', 'ResolvedRefs=False')],
    },
    'progressing: ResolvedRefs',
  ],
  [
    `HTTPRoute.${GATEWAY}`,
    { parentRefs: [{ name: 'a' }, { name: 'b' }] },
    { parents: [parent('a', 'Accepted=True')] },
    'progressing: the Gateway b has not accepted it yet',
  ],
  [
    `HTTPRoute.${GATEWAY}`,
    { parentRefs: [{ name: 'a' }] },
    { parents: [parent('a', 'Accepted=True', 'ResolvedRefs=False')] },
    'progressing: ResolvedRefs',
  ],
  [`GRPCRoute.${GATEWAY}`, { parentRefs: [{ name: 'a' }] }, { parents: [parent('a', 'Accepted=True')] }, 'ready'],
  [`HTTPRoute.${GATEWAY}`, { parentRefs: [{ name: 'a', kind: 'Service' }] }, undefined, 'ready'],

  ['Certificate.cert-manager.io', {}, undefined, 'progressing: its controller has not reported Ready yet'],
  ['Certificate.cert-manager.io', {}, conditions('Ready=False', 'Issuing=True'), 'progressing: Ready'],
  ['Certificate.cert-manager.io', {}, conditions('Ready=False', 'Issuing=False/Failed'), 'failed: Failed: Issuing'],
  ['Certificate.cert-manager.io', {}, conditions('Ready=True', 'Issuing=False/Failed'), 'ready'],
  ['CertificateRequest.cert-manager.io', {}, conditions('Denied=True'), 'failed: Denied'],

  [
    'Rollout.argoproj.io',
    {},
    { phase: 'Healthy', observedGeneration: '1' },
    'progressing: its controller has not seen the change yet',
  ],
  ['Rollout.argoproj.io', {}, { phase: 'Healthy', observedGeneration: '2' }, 'ready'],
  ['Rollout.argoproj.io', {}, { phase: 'Progressing', ...conditions('Available=True') }, 'progressing: progressing'],
  ['Rollout.argoproj.io', {}, { phase: 'Degraded', message: 'aborted' }, 'failed: aborted'],
  ['Rollout.argoproj.io', canary({}), PAUSED, 'at rest: paused until it is promoted'],
  ['Rollout.argoproj.io', canary({ duration: '1m' }), PAUSED, 'progressing: paused'],
  [
    'Rollout.argoproj.io',
    { strategy: { blueGreen: { autoPromotionEnabled: false } } },
    PAUSED,
    'at rest: paused until it is promoted',
  ],
  ['AnalysisRun.argoproj.io', {}, { phase: 'Inconclusive' }, 'failed: inconclusive'],

  ['HelmRelease.helm.toolkit.fluxcd.io', {}, undefined, 'progressing: its controller has not reported Ready yet'],
  [
    'Kustomization.kustomize.toolkit.fluxcd.io',
    { suspend: true },
    { observedGeneration: -1 },
    'at rest: suspended; its controller has not seen the change yet',
  ],
  ['HelmRepository.source.toolkit.fluxcd.io', { type: 'oci' }, { observedGeneration: -1 }, 'ready'],
  ['Alert.notification.toolkit.fluxcd.io', {}, undefined, 'ready'],

  [
    'Bucket.s3.aws.upbound.io',
    { forProvider: {} },
    undefined,
    'progressing: its controller has not reported Synced yet',
  ],
  ['Bucket.s3.aws.upbound.io', { forProvider: {} }, conditions('Ready=True', 'Synced=False'), 'progressing: Synced'],
  [
    'Provider.pkg.crossplane.io',
    {},
    conditions('Installed=True'),
    'progressing: its controller has not reported Healthy yet',
  ],

  [
    'Prometheus.monitoring.coreos.com',
    {},
    conditions('Available=Degraded', 'Reconciled=True'),
    'progressing: Available',
  ],
  [
    'Alertmanager.monitoring.coreos.com',
    {},
    conditions('Available=True', 'Reconciled=False'),
    'progressing: Reconciled',
  ],
  ['Prometheus.monitoring.coreos.com', {}, conditions('Available=True', 'Reconciled=True'), 'ready'],
  ['ServiceMonitor.monitoring.coreos.com', {}, undefined, 'ready'],
])('%s with the spec %j and the status %j is %s', (row) => {
  const [type, spec, status, expected] = Object(row);
  const [kind, ...group] = type.split('.');
  const object = { apiVersion: `${group.join('.')}/v1`, kind, metadata: { name: 'a', generation: 2 }, spec, status };
  const { state, message, suspended } = readinessOf(object);
  expect([suspended ? 'at rest' : state, message].filter(Boolean).join(': ')).toBe(expected);
});

test.for([
  [{ annotations: { 'crossplane.io/paused': 'true' } }, true],
  [{ annotations: { 'crossplane.io/paused': 'false' } }, undefined],
  [{ annotations: { 'cluster.x-k8s.io/paused': '' } }, true],
  [{ annotations: { 'trueup.dev/paused': 'false' } }, undefined],
])('an object that is not ready and has %j is at rest: %s', ([marks, expected]) => {
  const object = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'a', ...Object(marks) } };
  expect(readinessOf({ ...object, status: conditions('Ready=False') }).suspended).toBe(expected);
});

test('a Job that Kueue holds in its queue is waited for', () => {
  const metadata = { name: 'a', labels: { 'kueue.x-k8s.io/queue-name': 'batch' } };
  expect(readinessOf({ apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { suspend: true } }).state).toBe(
    'progressing',
  );
});

test.for([
  [6, 'ready'],
  [5, 'progressing'],
])("a hub's source of 2 replicas in 3 clusters, with %i updated, is %s", ([updatedReplicas, state]) => {
  const metadata = { name: 'a', generation: 1, finalizers: ['trueup.dev/propagation'] };
  const counts = { replicas: 6, updatedReplicas, readyReplicas: 6, availableReplicas: 6 };
  const status = { observedGeneration: 1, ...counts, ...conditions('Available=True') };
  expect(
    readinessOf({ apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replicas: 2 }, status }).state,
  ).toBe(state);
});
