import { describe, expect, test } from 'vitest';
import { decoded, fixture, has, ok, paths } from '../support/fixture.js';
import { configMap, deployment, job, secret, service } from '../support/objects.js';

const app = (data, labels) => [
  deployment('web', { container: { env: [{ name: 'A', value: '1' }] } }, { labels }),
  service('web'),
  configMap('settings', data),
  secret('login', data),
  job('once'),
];
const BEFORE = app({ kept: 'one', later: 'two', dropped: 'three' }, { old: 'yes' });

const PREDECESSORS = {
  'kubectl apply': (t) => t.kubectl('apply -f -', BEFORE),
  'kubectl apply --server-side': (t) => t.kubectl('apply --server-side -f -', BEFORE),
  'kubectl in both modes': (t) =>
    t.kubectl('apply -f -', BEFORE).then(() => t.kubectl('apply --server-side -f -', BEFORE)),
  Flux: (t) =>
    t.kubectl(
      'apply --server-side --field-manager=kustomize-controller -f -',
      app(BEFORE[2].data, { old: 'yes', 'kustomize.toolkit.fluxcd.io/name': 'apps' }),
    ),
  Helm: async (t) => {
    t.write({ 'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n', 'chart/templates/all.yaml': BEFORE });
    await t.helm('install shop ./chart');
    expect(await t.refused(BEFORE)).toContain('belongs to the Helm release shop');
    return ['--adopt'];
  },
};

describe.concurrent('taking over', () => {
  test.for(Object.keys(PREDECESSORS).filter((name) => name !== 'Helm' || has('helm')))(
    'from %s shows what will go, restarts no Pod and leaves no field stuck',
    async (name, context) => {
      const t = await fixture(context);
      const flags = await PREDECESSORS[name](t);
      const [web, front] = [await t.get('Deployment', 'web'), await t.get('Service', 'web')];

      const { actions, details } = await t.converge(
        app({ kept: 'one', later: 'two' }),
        ...(Array.isArray(flags) ? flags : []),
      );
      expect(actions.map((action) => action.split(' ')[0])).toEqual(Array(5).fill('adopt'));
      const content = (key) =>
        paths(details[key]).filter((path) => !/last-applied|helm|managed-by|fluxcd|add metadata.labels.app/.test(path));
      expect(['Deployment/web', 'Service/web', 'ConfigMap/settings', 'Secret/login', 'Job/once'].map(content)).toEqual([
        ['remove metadata.labels.old'],
        [],
        ['remove data.dropped'],
        ['remove data.dropped'],
        [],
      ]);
      const after = await t.get('Deployment', 'web');
      expect([after.metadata.uid, after.spec, (await t.get('Service', 'web')).spec]).toEqual([
        web.metadata.uid,
        web.spec,
        front.spec,
      ]);
      expect(
        Object.keys({ ...after.metadata.labels, ...after.metadata.annotations }).filter(
          (key) => !/trueup|applyset|revision/.test(key),
        ),
      ).toEqual([]);

      await t.converge(app({ kept: 'one' }));
      expect([(await t.get('ConfigMap', 'settings')).data, decoded(await t.get('Secret', 'login'))]).toEqual([
        { kept: 'one' },
        { kept: 'one' },
      ]);
    },
  );

  test('keeps a default that would come back different, since that would restart the Pods', async (context) => {
    const t = await fixture(context);
    await t.kubectl('apply -f -', deployment('web', { container: { image: 'registry.example/app:latest' } }));
    await t.kubectl('apply -f -', deployment('web'));
    const { spec } = await t.get('Deployment', 'web');
    await t.converge([deployment('web')]);
    expect((await t.get('Deployment', 'web')).spec).toEqual(spec);
  });

  test('a field that kubectl create also wrote goes when it is no longer declared', async (context) => {
    const t = await fixture(context);
    await t.kubectl('create -f -', configMap('settings', { a: '1', b: '2' }));
    await t.converge([configMap('settings', { a: '1', b: '2' })]);
    await t.converge([configMap('settings', { a: '1' })]);
    expect((await t.get('ConfigMap', 'settings')).data).toEqual({ a: '1' });
  });

  test("a controller's object is refused without --adopt, and is never pruned", async (context) => {
    const t = await fixture(context);
    await t.kubectl('create configmap owner');
    const owner = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      name: 'owner',
      uid: (await t.get('ConfigMap', 'owner')).metadata.uid,
      controller: true,
    };
    await t.kubectl('create -f -', configMap('child', {}, { ownerReferences: [owner] }));
    expect(await t.refused([configMap('child')])).toContain('belongs to its controller, ConfigMap owner');
    await t.converge([configMap('child')], '--adopt');
    await t.converge([configMap('other')]);
    expect(await t.get('ConfigMap', 'child')).toBeDefined();
  });

  test('the output of kubectl get is the app that it came from', async (context) => {
    const t = await fixture(context);
    await t.converge(BEFORE);
    t.write({
      'export.yaml': await t.kubectl(
        'get deployment/web service/web configmap/settings secret/login job/once -o yaml --show-managed-fields',
      ),
    });
    const { details } = await t.converge('export.yaml');
    expect(Object.values(details).flatMap(({ fields }) => fields)).toEqual([]);
    ok(await t.delete());
    expect((await t.converge('export.yaml')).actions).toHaveLength(5);
  });
});

test('delete --orphan lets go of everything, deletes nothing, and leaves the objects fit for kubectl', async (context) => {
  const t = await fixture(context);
  await t.converge(BEFORE);
  const before = await t.get('ConfigMap', 'settings');
  t.relay.reset();
  expect(ok(await t.delete('--orphan'))).toContain('5 released');
  expect(t.relay.writes().filter(({ method, path }) => method === 'DELETE' && !path.includes('trueup.app'))).toEqual(
    [],
  );
  const after = await t.get('ConfigMap', 'settings');
  expect([after.metadata.uid, after.data, JSON.stringify(after).match(/trueup|applyset/)]).toEqual([
    before.metadata.uid,
    before.data,
    null,
  ]);
  expect([await t.get('Secret', 'trueup.app'), await t.list('Lease')]).toEqual([undefined, []]);
  await t.kubectl('apply --server-side -f -', configMap('settings', { kept: 'changed' }));
  expect((await t.get('ConfigMap', 'settings')).data).toEqual({ kept: 'changed' });
});
