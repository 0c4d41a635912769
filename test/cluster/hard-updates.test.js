// Updates that server-side apply alone gets wrong, or refuses.

import { describe, expect, test } from 'vitest';
import { fixture, ok, paths } from '../support/fixture.js';
import { annotated, autoscaler, configMap, crd, deployment, job, service, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';

const typed = (properties) => ({ schema: { type: 'object', properties: { spec: { type: 'object', properties } } } });
const [TEXT, MAP] = [{ type: 'string' }, { type: 'object', additionalProperties: { type: 'string' } }];
const budget = (spec) => ({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'web' }, spec });
const settled = async (t, source, ...flags) => {
  const result = await t.converge(source, ...flags);
  ok(await t.diff(source, '--verify'));
  return result;
};

describe.concurrent('kinds that refuse an update without a version', () => {
  test('are taken over from kubectl', async (context) => {
    const t = await fixture(context);
    await t.kubectl('apply -f -', crd(t.group));
    await eventually(() => t.resourceOf(`Widget.${t.group}`));
    await t.kubectl('apply -f -', [widget(t.group, 'w', { a: 1, b: 2 }), budget({ minAvailable: 1 })]);
    await settled(t, [crd(t.group), widget(t.group, 'w', { a: 1 }), budget({ minAvailable: 1 })]);
    expect((await t.get(`Widget.${t.group}`, 'w')).spec).toEqual({ a: 1 });
  });

  test('are repaired when a hand edit is in the way', async (context) => {
    const t = await fixture(context);
    await t.converge([budget({ minAvailable: 1 })]);
    await t.kubectl('patch pdb web -p', '{"spec":{"minAvailable":null,"maxUnavailable":2}}');
    await settled(t, [budget({ minAvailable: 1 })]);
    expect((await t.get('PodDisruptionBudget', 'web')).spec).toEqual({ minAvailable: 1 });
  });
});

test('an object whose managedFields were wiped still loses what is dropped, and what is in the way', async (context) => {
  const t = await fixture(context);
  await t.converge([service('web', {}, { labels: { old: 'yes' } })]);
  await t.kubectl(
    'patch service web --type=merge -p',
    '{"metadata":{"managedFields":[{}],"labels":{"foreign":"yes"}}}',
  );
  await settled(t, [service('web', { ports: [{ name: 'http', port: 81 }] })]);
  const { metadata, spec } = await t.get('Service', 'web');
  expect([metadata.labels.old, metadata.labels.foreign, spec.ports.map(({ port }) => port)]).toEqual([
    undefined,
    'yes',
    [81],
  ]);
});

describe.concurrent('emptiness', () => {
  test.for([
    ['typed', typed({ m: MAP })],
    ['untyped', {}],
  ])('a map that is emptied in a %s custom resource is stored empty', async ([, version], context) => {
    const t = await fixture(context);
    for (const m of [{ a: 'b' }, {}, { c: 'd' }, undefined]) {
      await settled(t, [crd(t.group, version), widget(t.group, 'w', { m })]);
      expect((await t.get(`Widget.${t.group}`, 'w')).spec).toEqual({ m });
    }
  });

  test('an emptied securityContext takes one rollout', async (context) => {
    const t = await fixture(context);
    await t.converge([deployment('web', { container: { securityContext: { runAsUser: 1 } } })], '--wait');
    await settled(
      t,
      [deployment('web', { container: { securityContext: {}, image: 'registry.example/app:2' } })],
      '--wait',
    );
    expect(await t.list('ReplicaSet')).toHaveLength(2);
  });

  test('a null is kept where the schema allows it, and dropped where not', async (context) => {
    const t = await fixture(context);
    for (const c of ['1', '2'])
      await settled(t, [
        crd(t.group, typed({ a: TEXT, b: { ...TEXT, nullable: true }, c: TEXT })),
        widget(t.group, 'w', { a: null, b: null, c }),
      ]);
    expect((await t.get(`Widget.${t.group}`, 'w')).spec).toEqual({ b: null, c: '2' });
  });

  test('a dropped serviceAccountName is really gone', async (context) => {
    const t = await fixture(context);
    await t.converge([deployment('web', { replicas: 0, pod: { serviceAccountName: 'powerful' } })]);
    expect(paths((await settled(t, [deployment('web', { replicas: 0 })])).details['Deployment/web'])).toContain(
      'remove spec.template.spec.serviceAccountName',
    );
    expect(JSON.stringify((await t.get('Deployment', 'web')).spec)).not.toContain('powerful');
  });

  test('a CRD may not lose a field that an unchanged object still declares', async (context) => {
    const t = await fixture(context);
    await t.converge([crd(t.group, typed({ a: TEXT })), widget(t.group, 'w', { a: 'x' })]);
    expect(await t.refused([crd(t.group, typed({ b: TEXT })), widget(t.group, 'w', { a: 'x' })])).toContain(
      'spec.a: is not a field of Widget',
    );
  });
});

describe.concurrent('replacement', () => {
  test('keeps the replicas that an autoscaler chose', async (context) => {
    const t = await fixture(context);
    const web = deployment('web', { replicas: 1 });
    await t.converge([web, autoscaler('web')]);
    await t.kubectl('scale deployment web --replicas=3');
    web.spec.selector.matchLabels.app = web.spec.template.metadata.labels.app = 'other';
    await settled(t, [web, autoscaler('web')], '--replace');
    expect((await t.get('Deployment', 'web')).spec.replicas).toBe(3);
  });

  test('takes the place that the old object held in a quota', async (context) => {
    const t = await fixture(context);
    await t.converge([job('once')]);
    await t.kubectl('create quota jobs --hard=count/jobs.batch=1');
    await eventually(async () => (await t.get('ResourceQuota', 'jobs')).status.used);
    expect(
      (await t.converge([job('once', { container: { image: 'registry.example/app:2' } })], '--replace')).actions,
    ).toEqual(['replace Job/once']);
  });
});

test('mistakes that the server reports badly, or not at all, are named', async (context) => {
  const t = await fixture(context);
  const printed = await t.refused([
    deployment('web', { container: { resources: { limits: { memory: '1GB' } } } }),
    configMap('a', {}, annotated({ kep: 'true' })),
  ]);
  expect(printed).toMatch(
    /app\.yaml:\d+: .*resources\.limits\.memory: is not a quantity[^]*did you mean trueup\.dev\/keep/,
  );
});
