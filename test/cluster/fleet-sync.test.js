import { setTimeout } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ok } from '../support/fixture.js';
import { CANARY_FIRST, colour, fleetFixture } from '../support/fleet.js';
import { configMap, deployment } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { atRest, costly, startService } from '../support/service.js';

const settings = (value) => configMap('settings', { colour: value });
const becomes = (f, ...colours) =>
  eventually(async () => String(await f.across('ConfigMap', 'settings', colour)) === String(colours), 40_000);

describe.concurrent('a fleet under sync', () => {
  test('repairs each cluster, and holds a new source at a canary that is not ready', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal'), deployment('web')], { rollout: CANARY_FIRST });
    const sync = await startService(context, f.t, ['sync -e prod']);
    await sync.ready();
    await Promise.all(Object.values(f.relays).map((relay) => atRest(relay)));
    await f.t.kubectl('delete configmap settings -n', f.nsOf('c'));
    await becomes(f, 'teal', 'teal', 'teal');
    expect([costly(f.relays.a), costly(f.relays.b)]).toEqual([[], []]);

    f.declare([settings('pink'), deployment('web', { simulate: 'not-ready' })], { rollout: CANARY_FIRST });
    await becomes(f, 'pink', 'teal', 'teal');
    // Those that wait go on enforcing what they had.
    await f.t.kubectl('delete configmap settings -n', f.nsOf('b'));
    await becomes(f, 'pink', 'teal', 'teal');
    await eventually(async () => (await sync.probe('/readyz')).text.includes('cluster b: it waits for its wave'));

    await sync.stop();
    await f.t.kubectl('delete configmap settings -n', f.nsOf('b'));
    const restarted = await startService(context, f.t, ['sync -e prod']);
    await becomes(f, 'pink', 'teal', 'teal');

    f.declare([settings('pink'), deployment('web')], { rollout: CANARY_FIRST });
    await becomes(f, 'pink', 'pink', 'pink');
    await restarted.ready();
    await restarted.stop();
  });

  test('refuses two entries for one cluster, though it is slow to answer', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')], { clusters: { a: f.clusters.a, b: f.clusters.a } });
    let slow;
    f.relays.a.intercept = () => (slow ??= setTimeout(2500));
    const { code, stderr } = await f.run('sync');
    expect([code, stderr]).toEqual([2, expect.stringContaining('is the same cluster and namespace as')]);
    expect([f.objectWrites('a'), f.objectWrites('b')].flat().map(({ path }) => path)).toEqual([]);
  });

  test('a cluster that is down delays nobody, and catches up', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')], { rollout: CANARY_FIRST });
    let reconnect = f.cutOff('a');
    const sync = await startService(context, f.t, ['sync -e prod --leader-elect']);
    await becomes(f, undefined, 'teal', 'teal');
    expect((await sync.probe('/readyz')).text).toContain('cluster a: it is unreachable');
    reconnect();
    await becomes(f, 'teal', 'teal', 'teal');
    expect((await sync.probe('/metrics')).text.match(/^trueup_leader.*/gm).sort()).toEqual(
      ['a', 'b', 'c'].map((cluster) => `trueup_leader{cluster="${cluster}"} 1`),
    );

    reconnect = f.cutOff('a');
    f.declare([settings('pink')], { rollout: CANARY_FIRST });
    await becomes(f, 'teal', 'pink', 'pink');
    await eventually(async () => (await sync.probe('/readyz')).text.includes('is stale'));
    expect((await sync.probe('/healthz')).status).toBe(200);
    reconnect();
    await becomes(f, 'pink', 'pink', 'pink');
    await sync.stop();
  });

  test('never takes the whole app out of a cluster', async (context) => {
    const f = await fleetFixture(context);
    f.declare([settings('teal')]);
    const sync = await startService(context, f.t, ['sync -e prod']);
    await sync.ready();
    f.declare([settings('pink')], { clusters: { a: f.clusters.a, b: f.clusters.b }, placement: [{ clusters: ['a'] }] });
    await becomes(f, 'pink', 'teal', 'teal');
    await eventually(() => sync.output().includes('--remove-from b'));
    await sync.logged('cluster no longer in the project; the app is left there', { cluster: 'c' });

    ok(await f.run('pause --cluster a'));
    await sync.logged('paused', { cluster: 'a' });
    await sync.stop();
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['pink', 'teal', 'teal']);
  });
});
