import { describe, expect, test } from 'vitest';
import { openFleetPlan } from '../../src/app/saved-plan.ts';
import { ok } from '../support/fixture.js';
import { CANARY_FIRST, colour, fleetFixture, replicas, statesOf } from '../support/fleet.js';
import { configMap, deployment, job, secret, service } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { sampleJson } from '../support/samples.js';

const settings = (value) => configMap('settings', { colour: value });
const web = (options) => deployment('web', options);
const DIVIDED = [{ resources: [{ kind: 'Deployment' }], replicas: { mode: 'divide' } }];
const paint = (clusters, value) => ({
  clusters,
  resources: [{ kind: 'ConfigMap' }],
  merge: { data: { colour: value } },
});
const NONE = [undefined, undefined, undefined];

describe.concurrent('a fleet', () => {
  test('groups identical changes, and writes only to the cluster whose override has changed', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')], { overrides: [paint(['c'], 'red')] });
    ok(await f.run('apply'));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['teal', 'teal', 'red']);
    expect(f.written()).toEqual(['a', 'b', 'c']);
    expect(ok(await f.run('apply'))).toContain('No changes in 3 clusters');
    expect(f.written()).toEqual([]);

    f.declare([settings('teal')], { overrides: [paint(['c'], 'blue')] });
    ok(await f.run('apply'));
    expect(f.written()).toEqual(['c']);

    f.declare([settings('pink')], { overrides: [paint(['c'], 'grey')] });
    const diff = await f.run('diff');
    expect(diff.code).toBe(1);
    expect(diff.stdout.match(/^In .*|data\.colour.*|\(2 .*\)/gm)).toEqual([
      'In a, b:',
      'data.colour: "teal" → "pink"',
      'In c:',
      'data.colour: "blue" → "grey"',
      '(2 the same, 1 differs)',
    ]);
    ok(await f.run('apply --cluster b'));
    expect(f.written()).toEqual(['b']);
    expect((await f.run('apply --cluster bb')).stderr).toContain('did you mean b?');

    ok(await f.run('delete'));
    expect(await f.across('ConfigMap', 'settings')).toEqual(NONE);
  });

  test('plans every cluster before it writes to any', async (context) => {
    const f = await fleetFixture(context);
    const broken = { clusters: ['c'], resources: [{ kind: 'Deployment' }], merge: { spec: { replicas: -1 } } };
    f.declare([settings('teal'), web()], { overrides: [broken], rollout: CANARY_FIRST });
    const { code, stderr } = await f.run('apply');
    expect([code, f.written()]).toEqual([2, []]);
    expect(stderr).toMatch(/cluster c: .*Deployment .*web.*replicas/s);
  });

  test('renders with each cluster’s parameters, and explains', async (context) => {
    const f = await fleetFixture(context);
    f.t.write({
      'app.mjs': `export default ({ params }) => [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' },
        data: { tier: params.tier ?? 'small' } }, ${JSON.stringify(secret('key', { key: 'MARKER-1' }))}]`,
    });
    f.declare('app.mjs', {
      clusters: { ...f.clusters, c: { ...f.clusters.c, params: { tier: 'large' } } },
      placement: [{ resources: [{ kind: 'Secret' }], clusterSelector: { matchLabels: { region: 'eu' } } }],
      overrides: [{ clusters: ['b'], resources: [{ kind: 'Secret' }], merge: { stringData: { key: 'MARKER-2' } } }],
    });
    const { clusters } = await f.json('render');
    expect(clusters.map(({ cluster, items }) => [cluster, items[0].data.tier, items.length])).toEqual([
      ['a', 'small', 2],
      ['b', 'small', 2],
      ['c', 'large', 1],
    ]);
    expect(ok(await f.run('render --cluster c'))).toContain(`namespace: ${f.nsOf('c')}`);
    const explanation = ok(await f.run('explain Secret/key'));
    expect(explanation).toMatch(/^b +chosen.*placement\[0\].*\n +overrides\[0\].*\n.*\.key/m);
    expect(explanation).toMatch(/^c +not chosen: its labels do not meet region=eu/m);
    expect(explanation + ok(await f.run('explain Secret/key -o json'))).not.toMatch(/MARKER|TUFSS0VS/);
    expect((await f.run('explain Secret/kye')).stderr).toContain('did you mean Secret/key?');
    f.written();
    ok(await f.run('render --offline'));
    expect(f.written(Boolean)).toEqual([]);
  });

  test('halts at a canary that fails, and resumes', async (context) => {
    const f = await fleetFixture(context);
    const rollout = { waves: [...CANARY_FIRST.waves, { maxParallel: 1 }] };
    f.declare([settings('teal'), web()], { rollout });
    ok(await f.run('apply'));
    const [b, c] = [f.objectWrites('b'), f.objectWrites('c')];
    expect(b.at(-1).time).toBeLessThanOrEqual(c[0].time);

    f.written();
    f.declare([settings('pink'), web({ simulate: 'not-ready' })], { rollout });
    const failed = await f.json('apply --timeout 4s');
    expect(statesOf(failed)).toEqual({ a: 'failed', b: 'halted', c: 'halted' });
    // The canary has no change left, but it is still not ready.
    expect(statesOf(await f.json('apply --timeout 3s'))).toEqual({ a: 'failed', b: 'halted', c: 'halted' });
    expect(f.written()).toEqual(['a']);
    expect(statesOf(await f.json('status'))).toMatchObject({ b: 'behind', c: 'behind' });

    f.declare([settings('pink'), web()], { rollout });
    ok(await f.run('apply'));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['pink', 'pink', 'pink']);
  });

  test('halts if the canary fails during its soak', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')], { rollout: { waves: [{ clusters: ['a'], soak: '8s' }] } });
    const running = f.run('apply');
    await eventually(() => running.output().includes('soaking'));
    await f.t.kubectl('delete configmap settings -n', f.nsOf('a'));
    expect((await running).stderr).toContain('failed during the soak');
    expect(await f.across('ConfigMap', 'settings')).toEqual(NONE);
  });

  test('rolls back the clusters that a failed rollout touched, and no others', async (context) => {
    const f = await fleetFixture(context);
    const rollout = { waves: [{ clusters: ['a'] }, { clusters: ['b'] }] };
    f.declare([settings('teal'), web()], { rollout });
    ok(await f.run('apply --wait'));
    f.written();
    const stuck = { clusters: ['b'], resources: [{ kind: 'Deployment' }], merge: web({ simulate: 'not-ready' }) };
    f.declare([settings('pink'), web(), configMap('new')], { rollout, overrides: [stuck] });
    const { code, stderr } = await f.run('apply --rollback-on-failure --timeout 5s');
    expect([code, f.written()]).toEqual([2, ['a', 'b']]);
    expect(stderr).toContain('was rolled back in a, b');
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['teal', 'teal', 'teal']);
    expect(await f.across('ConfigMap', 'new')).toEqual(NONE);
  });

  test('rollback undoes the latest rollout, in the clusters that it reached', async (context) => {
    const f = await fleetFixture(context);
    for (const environment of [{ overrides: [paint(undefined, 'grey')] }, {}, { overrides: [paint(['c'], 'red')] }]) {
      f.declare([settings('teal')], environment);
      ok(await f.run('apply'));
    }
    ok(await f.run('rollback'));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['teal', 'teal', 'teal']);
    expect((await f.json('history')).clusters.map(({ revisions }) => revisions.length)).toEqual([2, 2, 4]);
  });

  test('status tells written, ready, drifted and unreachable apart', async (context) => {
    const f = await fleetFixture(context);
    const stuck = { clusters: ['b'], resources: [{ kind: 'Deployment' }], merge: web({ simulate: 'not-ready' }) };
    f.declare([settings('teal'), web()], { overrides: [stuck] });
    ok(await f.run('apply'));
    ok(await f.run('apply --wait --cluster a'));
    ok(await f.run('status --cluster a'));
    await f.t.kubectl('patch configmap settings -n', f.nsOf('a'), '-p', '{"data":{"colour":"red"}}');
    f.cutOff('c');
    const { code, stdout } = await f.run('status');
    expect(code).toBe(1);
    expect(stdout).toMatch(
      /^ConfigMap settings +drifted +ready +unreachable\nDeployment web +ready +written +unreachable$/m,
    );
    expect(stdout).toContain('Of 3 clusters, 1 drifted, 1 written, 1 unreachable.');
  });

  test('a cluster that is down stops the run, keeps its share, and loses nothing', async (context) => {
    const f = await fleetFixture(context);
    f.declare([web({ replicas: 3 })], { placement: DIVIDED });
    ok(await f.run('apply'));
    f.written();
    f.declare([web({ replicas: 6 })], { placement: DIVIDED });
    const reconnect = f.cutOff('b');
    const stopped = await f.run('apply');
    expect([stopped.code, f.written()]).toEqual([2, []]);
    expect(stopped.stderr).toContain('cluster b: is unreachable');
    expect((await f.run('apply --skip-unreachable')).code).toBe(2);
    expect(await f.across('Deployment', 'web', replicas)).toEqual([2, 1, 2]);
    reconnect();
    f.written();
    ok(await f.run('apply'));
    expect([f.written(), await f.across('Deployment', 'web', replicas)]).toEqual([['b'], [2, 2, 2]]);
  });

  test('the app leaves a cluster only with --remove-from', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')]);
    ok(await f.run('apply'));
    f.written();
    f.declare([settings('teal')], { placement: [{ clusters: ['a', 'b'] }] });
    expect((await f.run('apply')).stderr).toContain('--remove-from c');
    f.declare([settings('teal')], { placement: [{ clusterSelector: { matchLabels: { region: 'ue' } } }] });
    expect((await f.run('apply')).stderr).toMatch(/trueup\.yaml:\d+: placement\[0\] selects no cluster/);
    expect(f.written()).toEqual([]);

    f.declare([settings('teal')], { clusters: { a: f.clusters.a } });
    const { stderr } = await f.run('apply');
    expect(stderr.match(/cluster \w: is no longer in the project, but still has the app/g)).toHaveLength(2);
    expect(await f.across('ConfigMap', 'settings')).toEqual([true, true, true]);
    ok(await f.run('apply --remove-from c --forget b'));
    expect(await f.across('ConfigMap', 'settings')).toEqual([true, true, undefined]);
    expect((await f.run('apply')).stderr).not.toContain('warning');
  });

  test('two entries that are one cluster and namespace are refused, whatever their addresses', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')], { clusters: { a: f.clusters.a, b: f.clusters.a } });
    for (const verb of ['apply', 'delete', 'sync'])
      expect((await f.run(verb)).stderr).toMatch(/is the same cluster and namespace as/);
    expect(f.written()).toEqual([]);
  });

  test('maxClusters and NoSchedule leave an object where it is', async (context) => {
    const f = await fleetFixture(context);
    const objects = [settings('teal'), web()];
    const rule = { resources: [{ kind: 'Deployment' }], maxClusters: 1 };
    for (const name of ['a', 'b']) {
      f.declare(objects, { placement: [{ ...rule, clusters: [name] }] });
      ok(await f.run('apply'));
      const before = await f.across('Deployment', 'web');
      const taints = [{ key: 'full', effect: 'NoSchedule' }];
      f.declare(objects, { placement: [rule], clusters: { ...f.clusters, [name]: { ...f.clusters[name], taints } } });
      expect(ok(await f.run('apply'))).toContain('No changes');
      expect(before).toEqual(['a', 'b', 'c'].map((other) => other === name || undefined));
    }
  });

  test('objects copied from a live cluster apply elsewhere, and a Job that has finished runs once', async (context) => {
    const f = await fleetFixture(context);
    await f.t.kubectl('create -f -', [service('web', { type: 'NodePort' }), job('seed')]);
    const { items } = JSON.parse(await f.t.kubectl('get service/web job/seed -o json'));
    f.declare(items.map((item) => ({ ...item, metadata: { ...item.metadata, namespace: undefined } })));
    ok(await f.run('apply --wait'));
    expect(new Set(await f.across('Service', 'web', ({ spec }) => spec.ports[0].nodePort)).size).toBe(3);

    await f.t.kubectl('delete job seed -n', f.nsOf('a'));
    ok(await f.run('apply'));
    expect(await f.across('Job', 'seed')).toEqual([undefined, true, true]);
    ok(await f.run('status'));
  });

  test('a saved plan is applied only while every cluster is as it was reviewed', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')]);
    ok(await f.run('apply'));
    f.declare([settings('pink')]);
    await f.run('diff --out plan.json');
    const sample = sampleJson(context, 'fleet-plan-v1.json');
    expect([...openFleetPlan(sample, 'plan.json').keys()]).toEqual(['eu', 'us']);
    f.t.write({ 'newer.json': { ...sample, apiVersion: 'trueup.dev/v2' } });
    expect((await f.t.trueup('apply --plan newer.json')).stderr).toContain(
      'newer than this release of trueup can read',
    );
    f.written();
    f.declare([settings('pink')], { overrides: [paint(['c'], 'red')] });
    expect([(await f.t.trueup('apply --plan plan.json')).code, f.written()]).toEqual([2, []]);
    f.declare([settings('pink')]);
    ok(await f.t.trueup('apply --plan plan.json'));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['pink', 'pink', 'pink']);
  });
});
