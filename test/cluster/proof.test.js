// What proving an app unchanged costs, and what the proof relies on in the server.

import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { appNamed } from '../../src/engine/model/app.ts';
import { readApplySetParent } from '../../src/engine/record/parent.ts';
import { COVERED_BY_GENERATION } from '../../src/engine/resource/server-side/drift.ts';
import { kindKeyOf } from '../../src/objects/identity.ts';
import { fixture, ok } from '../support/fixture.js';
import { configMap, crd, daemonSet, deployment, job, secret, service, statefulSet } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { sampleJson } from '../support/samples.js';

const OTHER = { fieldManager: 'other' };
const KINDS = ['ConfigMap', 'Secret', 'Service', 'Deployment'];
const appOf = (count) =>
  Array.from({ length: count }, (_, n) => [
    configMap(`app${n}`),
    secret(`app${n}`, { key: 'value' }),
    service(`app${n}`, { clusterIP: 'None' }),
    deployment(`app${n}`, { replicas: 0 }),
  ]).flat();

/** The requests of an apply that must change nothing. */
async function unchangedApply(t, ...args) {
  t.relay.reset();
  expect(ok(await t.apply('app.yaml', ...args))).toContain('No changes');
  return t.relay.requests.map(({ method, path }) => `${method} ${path}`);
}

describe.concurrent('an unchanged apply', () => {
  test('only reads, and makes at most one more request for each kind that somebody has touched', async (context) => {
    const t = await fixture(context);
    const costsOf = async (count) => {
      const objects = appOf(count);
      const patchAll = (kinds, patch, options) =>
        Promise.all(
          objects
            .filter(({ kind }) => kinds.includes(kind))
            .map(async ({ kind, metadata: { name } }) =>
              t.client.patch(await t.resourceOf(kind), { namespace: t.ns, name }, patch, { ...OTHER, ...options }),
            ),
        );
      t.write({ 'app.yaml': objects });
      ok(await t.apply('app.yaml'));
      await eventually(async () => (await t.list('Deployment')).every(({ status }) => status.observedGeneration));

      const runs = [await unchangedApply(t)];
      const condition = {
        type: `Seen${count}`,
        status: 'True',
        reason: 'Seen',
        lastTransitionTime: '2020-01-01T00:00:00Z',
      };
      await patchAll(['Service', 'Deployment'], { status: { conditions: [condition] } }, { subresource: 'status' });
      runs.push(await unchangedApply(t));
      await patchAll(KINDS, { metadata: { labels: { seen: String(count) } } });
      runs.push(await unchangedApply(t));
      expect(runs.flat().filter((request) => !request.startsWith('GET'))).toEqual([]);
      return runs.map(({ length }) => length);
    };
    // Two for discovery, the parent, its namespace, and one list a kind. A Deployment's generation saves its second list.
    const atRest = 4 + KINDS.length;
    for (const count of [2, 5]) expect(await costsOf(count)).toEqual([atRest, atRest + 1, atRest + 3]);
  });

  test('dry-runs once after a release that records no hashes has written the inventory', async (context) => {
    const t = await fixture(context);
    t.write({ 'app.yaml': appOf(1) });
    ok(await t.apply('app.yaml'));
    const stored = JSON.parse(gunzipSync(Buffer.from((await t.get('Secret', 'trueup.app')).data.inventory, 'base64')));
    const older = { ...stored, objects: stored.objects.map((row) => row.slice(0, 6)) };
    const patch = { data: { inventory: gzipSync(JSON.stringify(older)).toString('base64') } };
    await t.client.patch(await t.resourceOf('Secret'), { namespace: t.ns, name: 'trueup.app' }, patch);
    expect((await t.status()).stderr).toContain('some drift cannot be seen');

    const first = (await unchangedApply(t)).filter((request) => !/^GET|\/leases|\/trueup\.app/.test(request));
    expect(first.filter((request) => !request.includes('dryRun'))).toEqual([]);
    expect(first.length).toBeGreaterThanOrEqual(KINDS.length);
    expect((await unchangedApply(t)).filter((request) => !request.startsWith('GET'))).toEqual([]);
  });
});

test('each kind that is trusted moves its generation with its content, which its status cannot change', async (context) => {
  const t = await fixture(context);
  const object = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name: t.ns }, ...rest });
  const webhooks = (type) =>
    object('admissionregistration.k8s.io/v1', `${type}WebhookConfiguration`, {
      webhooks: [
        {
          name: t.group,
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          clientConfig: { url: 'https://127.0.0.1' },
        },
      ],
    });
  const idle = { replicas: 0 };
  const rows = [
    [deployment('a', idle), '/spec/minReadySeconds', 1],
    [statefulSet('b', idle), '/spec/minReadySeconds', 1],
    [{ ...deployment('c', idle), kind: 'ReplicaSet' }, '/spec/minReadySeconds', 1],
    [daemonSet('d', { pod: { nodeSelector: { none: 'none' } } }), '/spec/minReadySeconds', 1],
    [job('e', { suspend: true }), '/spec/parallelism', 2],
    [
      object('batch/v1', 'CronJob', {
        spec: { suspend: true, schedule: '@daily', jobTemplate: { spec: job('f').spec } },
      }),
      '/spec/schedule',
      '@weekly',
    ],
    [
      object('networking.k8s.io/v1', 'Ingress', { spec: { rules: [{ host: 'a.example' }] } }),
      '/spec/rules/0/host',
      'b.example',
    ],
    [object('networking.k8s.io/v1', 'NetworkPolicy', { spec: { podSelector: {} } }), '/spec/policyTypes', ['Egress']],
    [object('policy/v1', 'PodDisruptionBudget', { spec: { minAvailable: 1 } }), '/spec/minAvailable', 2],
    [crd(t.group), '/spec/names/categories', ['things']],
    // With no rules, these are never called.
    [webhooks('Mutating'), '/webhooks/0/timeoutSeconds', 1],
    [webhooks('Validating'), '/webhooks/0/timeoutSeconds', 1],
  ];
  expect(new Set(rows.map(([made]) => kindKeyOf(made)))).toEqual(COVERED_BY_GENERATION);
  for (const [made, path, value] of rows) {
    const resource = await t.resourceOf(kindKeyOf(made));
    const metadata = { ...made.metadata, ...(resource.namespaced && { namespace: t.ns }) };
    const { body: created } = await t.client.create(resource, { ...made, metadata });
    const patch = async (subresource) =>
      (await t.client.patch(resource, metadata, [{ op: 'add', path, value }], { subresource, dryRun: true })).body;
    const [changed, byStatus] = [await patch(), resource.hasStatus ? await patch('status') : created];
    await t.client.delete(resource, { ...metadata, uid: created.metadata.uid });
    expect(changed.metadata.generation, made.kind).toBeGreaterThan(byStatus.metadata.generation);
    expect(byStatus.spec, made.kind).toEqual(created.spec);
  }
});

test('an inventory with hashes and files opens', async (context) => {
  const t = await fixture(context);
  await t.kubectl('-n default apply -f -', sampleJson(context, 'parent-v1-hashes.json'));
  const { inventory, files } = await readApplySetParent(t.client, appNamed('hashes', 'default'));
  const hash = expect.stringMatching(/^[\w-]{11}$/);
  expect(inventory.get('Deployment.apps/default/web')).toMatchObject({
    resourceVersion: expect.stringMatching(/^\d+$/),
    generation: 1,
    hashes: { metadata: hash, body: hash, replicas: '0' },
  });
  expect(Object.fromEntries(files)).toEqual({
    'ConfigMap/default/settings': 'settings.yaml',
    'Deployment.apps/default/web': 'web.yaml',
  });
});
