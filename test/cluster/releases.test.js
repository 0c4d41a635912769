import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { markRevisionReady } from '../../src/engine/history.ts';
import { appNamed } from '../../src/engine/model/app.ts';
import { history } from '../../src/index.ts';
import { fixture, ok } from '../support/fixture.js';
import { CANARY_FIRST, colour, fleetFixture, replicas, statesOf } from '../support/fleet.js';
import { configMap, deployment, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';

const settings = (value) => configMap('settings', { colour: value });
const web = (options) => deployment('web', options);
const ONLY_IN_C = {
  overrides: [{ clusters: ['c'], resources: [{ name: 'settings' }], merge: { data: { colour: 'red' } } }],
};
const READY = { a: 'ready', b: 'ready', c: 'ready' };

const colours = (f) => f.across('ConfigMap', 'settings', colour);
const releasesOf = async (f) =>
  (await f.json('history')).clusters.map(({ revisions }) => revisions.map(({ release }) => release));

async function release(f, objects, environment, ...args) {
  f.declare(objects, environment);
  return ok(await f.run('apply', ...args));
}

async function releaseWithout(f, cluster, objects, environment) {
  const reconnect = f.cutOff(cluster);
  f.declare(objects, environment);
  expect((await f.run('apply --skip-unreachable')).code).toBe(2);
  reconnect();
}

/** Leaves each history as a version of trueup that records no releases writes it. */
async function forgetReleases(f) {
  for (const name of ['a', 'b', 'c']) {
    const index = JSON.parse(atob((await f.get(name, 'Secret', 'trueup.app')).data.history));
    const text = JSON.stringify(index, (key, value) => (key === 'release' && value.id ? undefined : value));
    await f.t.kubectl(
      'patch secret trueup.app -n',
      f.nsOf(name),
      '-p',
      JSON.stringify({ data: { history: btoa(text) } }),
    );
  }
}

describe.concurrent('a release across a fleet', () => {
  test('leaves a cluster that missed it behind until it has it, and is then rolled back everywhere', async (context) => {
    const f = await fleetFixture(context);
    await release(f, [settings('teal')]);
    await releaseWithout(f, 'c', [settings('pink')]);
    const { code, stdout } = await f.run('status');
    expect([code, stdout]).toEqual([1, expect.stringContaining('2 ready, 1 behind')]);

    ok(await f.run('apply'));
    const [a, b, c] = await releasesOf(f);
    expect([b, c, new Set(a).size]).toEqual([a, a, 2]);
    expect(ok(await f.run('status')).match(new RegExp(`^[abc] +ready .* ${a[1]}$`, 'gm'))).toHaveLength(3);
    expect(ok(await f.run('rollback'))).toContain(`This is a rollback to release ${a[0]}.`);
    expect([await colours(f), statesOf(await f.json('status'))]).toEqual([['teal', 'teal', 'teal'], READY]);
  });

  test('is one release over runs that each see one cluster, and a new one if only a Secret changes', async (context) => {
    const f = await fleetFixture(context);
    for (const password of ['first', 'second']) {
      f.declare([settings('teal'), secret('login', { password })]);
      for (const name of ['a', 'b']) ok(await f.run('apply', '--cluster', name));
      if (password === 'second') expect(statesOf(await f.json('status'))).toEqual({ ...READY, c: 'behind' });
      ok(await f.run('apply --cluster c'));
    }
    const [a, b, c] = await releasesOf(f);
    expect([a[1], b, c]).toEqual([`${a[0]}.2`, a, a]);
    const revisions = await history(f.t.cluster, { app: 'app', namespace: f.nsOf('c') });
    expect(revisions).toMatchObject(a.map((id) => ({ release: id, rollout: { clusters: ['c'] } })));
    ok(await f.run('rollback'));
    expect(await f.across('Secret', 'login', ({ data }) => atob(data.password))).toEqual(['first', 'first', 'first']);
  });

  test('that does not change a cluster neither leaves it behind nor rolls it back', async (context) => {
    const f = await fleetFixture(context);
    await release(f, [settings('grey')]);
    await release(f, [settings('teal')]);
    await releaseWithout(f, 'b', [settings('teal')], ONLY_IN_C);
    const { clusters } = await f.json('status');
    expect([statesOf({ clusters }), new Set(clusters.map((one) => one.release)).size]).toEqual([READY, 1]);
    f.written();
    ok(await f.run('rollback'));
    expect([f.written(), await colours(f)]).toEqual([['c'], ['teal', 'teal', 'teal']]);
  });

  test('leaves the cluster that missed its rollback behind, until the rollback is run again', async (context) => {
    const f = await fleetFixture(context);
    for (const value of ['teal', 'pink']) await release(f, [settings(value)]);
    const reconnect = f.cutOff('c');
    expect((await f.run('rollback --skip-unreachable')).code).toBe(2);
    reconnect();
    expect(statesOf(await f.json('status'))).toEqual({ ...READY, c: 'behind' });
    ok(await f.run('rollback'));
    expect([await colours(f), statesOf(await f.json('status'))]).toEqual([['teal', 'teal', 'teal'], READY]);
  });

  test('is rolled back to the one that the fleet had returned to, even where that rollback never came', async (context) => {
    const f = await fleetFixture(context);
    for (const value of ['teal', 'pink']) await release(f, [settings(value)]);
    const reconnect = f.cutOff('c');
    expect((await f.run('rollback --skip-unreachable')).code).toBe(2);
    reconnect();
    await release(f, [settings('grey')]);
    ok(await f.run('rollback'));
    expect(await colours(f)).toEqual(['teal', 'teal', 'teal']);
  });

  test('of some components is not that of the whole source, for status and for rollback', async (context) => {
    const f = await fleetFixture(context);
    const components = { one: { path: 'one.yaml' }, two: { path: 'two.yaml' } };
    const environments = { prod: { clusters: f.clusters } };
    const declare = (value) =>
      f.t.write({
        'one.yaml': [configMap('one', { colour: value })],
        'two.yaml': [configMap('two', { colour: value })],
        'trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components, environments },
      });
    const held = async () =>
      (await Promise.all(['one', 'two'].map((name) => f.across('ConfigMap', name, colour)))).map(String);
    declare('teal');
    ok(await f.run('apply'));
    declare('pink');
    for (const name of ['one', 'two']) ok(await f.run('apply', '-c', name));
    expect(statesOf(await f.json('status'))).toEqual(READY);
    ok(await f.run('rollback'));
    expect(await held()).toEqual(['pink,pink,pink', 'teal,teal,teal']);

    const reconnect = f.cutOff('c');
    expect((await f.run('apply --skip-unreachable')).code).toBe(2);
    reconnect();
    expect(statesOf(await f.json('status'))).toEqual({ ...READY, c: 'behind' });
    ok(await f.run('rollback'));
    expect([await held(), statesOf(await f.json('status'))]).toEqual([['pink,pink,pink', 'teal,teal,teal'], READY]);
  });

  test('is named by its ID where numbers differ, and is passed over if it failed', async (context) => {
    const f = await fleetFixture(context);
    const rollout = CANARY_FIRST;
    await release(f, [settings('teal'), web()], { rollout });
    f.declare([settings('pink'), web({ simulate: 'crash-loop' })], { rollout });
    expect(statesOf(await f.json('apply'))).toEqual({ a: 'failed', b: 'halted', c: 'halted' });
    await release(f, [settings('plum'), web()], { rollout });
    const [[first, failed, last]] = await releasesOf(f);

    f.written();
    const { code, stderr } = await f.run('rollback 2');
    expect([code, stderr, f.written()]).toEqual([2, expect.stringContaining(`${failed} in a; ${last} in b, c`), []]);
    expect(ok(await f.run('rollback'))).toContain(`release ${first}`);
    expect(await colours(f)).toEqual(['teal', 'teal', 'teal']);
    ok(await f.run('rollback', last));
    expect(await colours(f)).toEqual(['plum', 'plum', 'plum']);
  });

  test('is not rolled back to if a cluster that had some of its replicas has left', async (context) => {
    const f = await fleetFixture(context);
    const placement = [{ resources: [{ kind: 'Deployment' }], replicas: { mode: 'divide' } }];
    await release(f, [web({ replicas: 6 })], { placement });
    const { a, b } = f.clusters;
    await release(f, [web({ replicas: 6 })], { placement, clusters: { a, b } }, '--remove-from c');
    const { errors } = await f.json('rollback');
    expect(errors).toMatchObject([{ code: 'IncompleteRelease', message: expect.stringContaining('also for c') }]);
    expect(await f.across('Deployment', 'web', replicas)).toEqual([3, 3, undefined]);
  });

  test('goes on from histories that record no release, without rewriting them', async (context) => {
    const f = await fleetFixture(context);
    await release(f, [settings('teal')]);
    await forgetReleases(f);
    f.written();
    await release(f, [settings('teal')]);
    const [a, b, c] = await releasesOf(f);
    expect([f.written(), b, c]).toEqual([[], a, a]);

    await releaseWithout(f, 'b', [settings('pink')]);
    expect(statesOf(await f.json('status'))).toEqual({ ...READY, b: 'behind' });
    ok(await f.run('apply'));
    ok(await f.run('rollback'));
    expect([await colours(f), statesOf(await f.json('status'))]).toEqual([['teal', 'teal', 'teal'], READY]);
  });

  test('leaves no cluster behind over a guess at how it renders', async (context) => {
    const f = await fleetFixture(context);
    // The namespace of c comes from its context, so it is guessed while c is down.
    const own = JSON.parse(await f.t.kubectl('config view --raw -o json --kubeconfig', `${f.t.folder}/.kubeconfig`));
    own.contexts.find(({ name }) => name === 'c').context.namespace = f.nsOf('c');
    const module = `export default ({ namespace, params }) => ({ apiVersion: 'v1', kind: 'ConfigMap',
      metadata: { name: 'settings' }, data: { namespace, colour: params.colour ?? 'teal' } })`;
    f.t.write({ '.kubeconfig': own, 'app.mjs': module });
    const clusters = { ...f.clusters, c: {} };
    await release(f, 'app.mjs', { clusters });
    await releaseWithout(f, 'c', 'app.mjs', {
      clusters: {
        ...clusters,
        a: { ...clusters.a, params: { colour: 'pink' } },
        b: { ...clusters.b, params: { colour: 'pink' } },
      },
    });
    expect([await colours(f), statesOf(await f.json('status'))]).toEqual([['pink', 'pink', 'teal'], READY]);
  });

  test('that is rolled back automatically is recorded so, and a later rollback passes over it', async (context) => {
    const f = await fleetFixture(context);
    const rollout = CANARY_FIRST;
    await release(f, [settings('teal'), secret('login', { password: 'first' }), web()], { rollout }, '--wait');
    const stuck = { clusters: ['b'], resources: [{ kind: 'Deployment' }], merge: web({ simulate: 'crash-loop' }) };
    f.declare([settings('pink'), secret('login', { password: 'first' }), web()], { rollout, overrides: [stuck] });
    expect((await f.run('apply --rollback-on-failure')).stderr).toContain('was rolled back in a, b, c');
    const { clusters } = await f.json('history');
    expect(clusters.map(({ revisions }) => revisions[1])).toMatchObject(
      [true, false, true].map((ready) => ({ ready, rolledBack: true })),
    );
    expect(statesOf(await f.json('status'))).toEqual(READY);
    expect((await f.run('rollback')).stderr).toContain('no cluster has a revision to roll back to');
  });
});

describe.concurrent('a revision', () => {
  const revisionsOf = (t) => history(t.cluster, { app: 'app', namespace: t.ns });

  test('is ready, not ready or unchecked, and only one that is not ready is passed over', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([settings('teal'), web()], '--wait'));
    ok(await t.apply([settings('pink'), web()]));
    expect((await t.apply([settings('plum'), web({ simulate: 'crash-loop' })], '--wait')).code).toBe(2);
    ok(await t.apply([settings('grey'), web()]));
    const revisions = await revisionsOf(t);
    expect(revisions.map(({ ready }) => ready)).toEqual([true, undefined, false, undefined]);
    const rollback = async (...args) => ok(await t.trueup(['rollback -a app -n', t.ns, ...args]));
    expect(await rollback()).toContain('to revision 2');
    expect(await rollback(revisions[0].release)).toContain('to revision 1');
    expect((await revisionsOf(t)).at(-1).release).toBe(revisions[0].release);
  });

  test('is not made ready by the objects that a later one has restored', async (context) => {
    const t = await fixture(context);
    ok(await t.apply([web()]));
    expect((await t.apply([web({ simulate: 'crash-loop' })], '--wait')).code).toBe(2);
    ok(await t.trueup(['rollback -a app -n', t.ns]));
    // As a sync does that sees the objects before it has heard of the rollback.
    await markRevisionReady(t.client, appNamed('app', t.ns), 2);
    expect((await revisionsOf(t)).map(({ ready }) => ready)).toEqual([undefined, false, undefined]);
  });

  test('succeeds although the parent is labelled during the wait', async (context) => {
    const t = await fixture(context);
    const running = t.apply([web({ simulate: 'not-ready' })], '--wait');
    await eventually(async () => (await revisionsOf(t).catch(() => []))[0]?.state === 'waiting');
    await t.kubectl('label secret trueup.app team=shop');
    await t.kubectl('patch deployment web -p', '{"spec":{"template":{"metadata":{"annotations":null}}}}');
    ok(await running);
    expect(await revisionsOf(t)).toMatchObject([{ state: 'succeeded', ready: true }]);
    expect((await t.get('Secret', 'trueup.app')).metadata.labels.team).toBe('shop');
  });
});

test('a plan that was saved with --verify is applied with it', async (context) => {
  const t = await fixture(context);
  const source = [web({ container: { env: ['A', 'B'].map((name) => ({ name, value: '1' })) } })];
  ok(await t.apply(source));
  // Only a dry run shows this, since the swap leaves every field with its manager.
  const path = '/spec/template/spec/containers/0/env';
  await t.kubectl(
    'patch deployment web --type json -p',
    JSON.stringify([{ op: 'move', from: `${path}/0`, path: `${path}/1` }]),
  );
  expect((await t.diff(source, '--verify --out plan.json')).code).toBe(1);
  expect(JSON.parse(readFileSync(join(t.folder, 'plan.json'), 'utf8')).policy).toMatchObject({ detect: 'dry-run' });
  expect(ok(await t.apply(source, '--plan plan.json'))).toContain('1 updated');
  ok(await t.diff(source, '--verify'));
});
