// Nobody has to repair `managedFields` by hand, and what `kubectl apply` takes, trueup takes.

import { describe, expect, test } from 'vitest';
import { fixture, ok, paths } from '../support/fixture.js';
import { autoscaler, claim, crd, deployment, job, service, statefulSet, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';

const settled = async (t, source, ...flags) => {
  const result = await t.converge(source, ...flags);
  ok(await t.diff(source, '--verify'));
  return result;
};

describe.concurrent('managedFields of another version', () => {
  test('are rewritten when the version is gone, whether this run or an earlier change has removed it', async (context) => {
    const t = await fixture(context);
    const definition = (...names) => {
      const { spec, ...rest } = crd(t.group, { subresources: { status: {} } });
      return {
        ...rest,
        spec: { ...spec, versions: names.map((name) => ({ ...spec.versions[0], name, storage: name === 'v1' })) },
      };
    };
    const lamp = (name, spec, version = 'v1') => ({
      ...widget(t.group, name, spec),
      apiVersion: `${t.group}/${version}`,
    });
    const old = (name) => lamp(name, { watts: 1, colour: 'red' }, 'v1alpha1');
    await t.converge([definition('v1alpha1', 'v1'), old('same-run'), old('ours'), lamp('theirs', { watts: 1 })]);
    await t.kubectl(
      `patch widgets.v1alpha1.${t.group} theirs --subresource=status --type=merge -p`,
      '{"status":{"on":true}}',
    );
    const kept = [lamp('theirs', { watts: 1 })];
    await t.converge([definition('v1'), lamp('same-run', { watts: 2 }), ...kept], '--no-prune');
    await eventually(() => t.kubectl('apply --server-side --dry-run=server -f -', kept).then(() => false, Boolean));
    ok(await t.diff([definition('v1'), lamp('same-run', { watts: 2 }), ...kept], '--no-prune --verify'));

    const { details } = await settled(t, [
      definition('v1'),
      ...['same-run', 'ours', 'theirs'].map((name) => lamp(name, { watts: 3 })),
    ]);
    expect(paths(details['Widget/ours'])).toEqual(['remove spec.colour', 'change spec.watts']);
    const lamps = await t.list(`Widget.${t.group}`);
    expect(lamps.map(({ spec }) => spec)).toEqual(Array.from({ length: 3 }, () => ({ watts: 3 })));
    expect(JSON.stringify(lamps)).not.toContain('v1alpha1');
  });

  test("are taken over under our version's names", async (context) => {
    const t = await fixture(context);
    const { spec, ...declared } = autoscaler('web');
    await t.kubectl('apply -f -', {
      ...declared,
      apiVersion: 'autoscaling/v1',
      spec: { ...spec, targetCPUUtilizationPercentage: 50 },
    });
    const { details } = await settled(t, [autoscaler('web')]);
    expect(details['HorizontalPodAutoscaler/web'].fields).toContainEqual(
      expect.objectContaining({ before: 50, after: 80 }),
    );
    const { metrics } = (await t.get('HorizontalPodAutoscaler', 'web')).spec;
    expect(metrics[0].resource.target.averageUtilization).toBe(80);
  });
});

test('a list may repeat a key, through creation, update, drift and removal', async (context) => {
  const t = await fixture(context);
  const port = (name, containerPort = 8080) => ({ name, containerPort });
  const env = [
    { name: 'PATH', value: '/a' },
    { name: 'PATH', value: '$(PATH):/b' },
  ];
  const web = (image, ...ports) => [deployment('web', { container: { image, ports, env } })];
  const container = async () => (await t.get('Deployment', 'web')).spec.template.spec.containers[0];
  const both = [port('http'), port('admin', 9090), port('metrics')];

  await settled(t, web('app:1', ...both), '--wait');
  expect(await container()).toMatchObject({ ports: both, env });
  expect(paths((await settled(t, web('app:2', ...both), '--wait')).details['Deployment/web'])).toEqual([
    'change spec.template.spec.containers[name=main].image',
  ]);
  expect(await t.list('ReplicaSet')).toHaveLength(2);
  await t.kubectl(
    'patch deployment web --type=json -p',
    '[{"op":"remove","path":"/spec/template/spec/containers/0/ports/0"}]',
  );
  expect((await settled(t, web('app:2', ...both))).actions).toEqual(['update Deployment/web']);
  expect((await container()).ports).toMatchObject(both);
  await settled(t, [deployment('web', { container: { ports: [port('http')] } })]);
  expect([(await container()).ports, (await container()).env]).toMatchObject([[port('http')], undefined]);

  // A run that ends between its two writes leaks nothing.
  t.relay.intercept = ({ path, isWrite }, { status }) =>
    isWrite && path.includes('/deployments/half') && !path.includes('force') && status(403);
  expect((await t.apply([deployment('half', { replicas: 0, container: { env } })])).code).toBe(2);
  t.relay.intercept = undefined;
  expect((await t.converge([service('web')])).actions).toContain('delete Deployment/half');
});

test('a Job that repeats a key is replaced only if its template changes', async (context) => {
  const t = await fixture(context);
  const ports = ['http', 'metrics'].map((name) => ({ name, containerPort: 8080 }));
  const once = (image, labels) => [job('once', { container: { image, ports } }, { labels })];
  await settled(t, once('app:1', { old: 'a' }));
  const { details } = await settled(t, once('app:1', { new: 'b' }));
  expect(paths(details['Job/once'])).toEqual(['add metadata.labels.new', 'remove metadata.labels.old']);
  expect(await t.refused(once('app:2', { new: 'b' }))).toContain('needs replacing');
});

describe.concurrent('replacement', () => {
  test('is offered where an update fails and a create would pass, in whatever words', async (context) => {
    const t = await fixture(context);
    const fixed = [{ rule: 'self == oldSelf', message: 'may only be set at creation' }];
    const properties = {
      b: { type: 'string', 'x-kubernetes-validations': fixed, maxLength: 3 },
      c: { type: 'string' },
    };
    const atRoot = [{ rule: 'self.spec.c == oldSelf.spec.c', message: 'no' }];
    const schema = {
      type: 'object',
      properties: { spec: { type: 'object', properties } },
      'x-kubernetes-validations': atRoot,
    };
    const disk = (b, c) => [crd(t.group, { schema }), widget(t.group, 'd', { b, c })];
    await t.converge(disk('1', '1'));
    expect(await t.refused(disk('2', '1'))).toContain('needs replacing: spec.b cannot be changed in place');
    expect(await t.refused(disk('1', '2'))).toContain('needs replacing: spec.c');
    expect(await t.refused(disk('long', '1'), '--replace')).toContain('Too long');
    expect((await t.converge(disk('2', '2'), '--replace')).actions).toEqual(['replace Widget/d']);
  });

  test('is needed for a Service to stop being headless', async (context) => {
    const t = await fixture(context);
    await t.converge([service('web', { clusterIP: 'None' })]);
    expect(await t.refused([service('web')])).toContain('needs replacing: spec.clusterIP');
    await settled(t, [service('web')], '--replace');
    expect((await t.get('Service', 'web')).spec.clusterIP).toMatch(/^127\./);
  });

  test('of a StatefulSet for its claim templates leaves its Pods and claims', async (context) => {
    const t = await fixture(context);
    const db = (storage) => [
      statefulSet('db', {
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
        volumeClaimTemplates: [
          { metadata: { name: 'data' }, spec: { ...claim('data').spec, resources: { requests: { storage } } } },
        ],
      }),
    ];
    const uids = async () =>
      [await t.get('Pod', 'db-0'), await t.get('PersistentVolumeClaim', 'data-db-0')].map(({ metadata }) => [
        metadata.uid,
        metadata.deletionTimestamp,
      ]);
    await t.converge(db('1Gi'), '--wait');
    const before = await uids();
    const { details } = await settled(t, db('2Gi'), '--replace --wait');
    expect([details['StatefulSet/db'].action, details['StatefulSet/db'].notes[1]]).toEqual([
      'replace',
      expect.stringContaining('its Pods and claims are left'),
    ]);
    expect(await uids()).toEqual(before);
    expect((await t.get('Pod', 'db-0')).metadata.ownerReferences[0].uid).toBe(
      (await t.get('StatefulSet', 'db')).metadata.uid,
    );
  });
});
