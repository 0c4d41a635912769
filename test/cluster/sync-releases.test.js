import { renameSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { fixture, ok } from '../support/fixture.js';
import { CANARY_FIRST, colour, fleetFixture } from '../support/fleet.js';
import { repository } from '../support/git.js';
import { configMap, deployment, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';
import { atRest, startService } from '../support/service.js';

const release = (value, simulate) => [configMap('settings', { colour: value }), deployment('web', { simulate })];
const becomes = (f, ...colours) =>
  eventually(async () => String(await f.across('ConfigMap', 'settings', colour)) === String(colours), 40_000);

/** A repository whose `deploy` folder holds a good release. */
async function fromGit(context, ...flags) {
  const t = await fixture(context);
  const repo = await repository(t);
  const commit = (objects) => repo.commit({ 'deploy/app.yaml': objects });
  const start = () => startService(context, t, ['sync -a app -n', t.ns, ...repo.flags, '--path deploy', ...flags]);
  const good = await commit(release('teal'));
  const sync = await start();
  await sync.logged('in step');
  await sync.ready();
  const run = (verb, ...args) => t.trueup([verb, '-a app -n', t.ns, ...args]);
  const revisions = async () => JSON.parse(ok(await run('history', '-o json'))).revisions;
  const live = async () => colour(await t.get('ConfigMap', 'settings'));
  return { t, repo, good, commit, start, sync, run, revisions, live };
}

describe.concurrent('a release under sync', () => {
  test('once rolled back, is not applied again until what it renders changes', async (context) => {
    const { t, repo, good, commit, start, sync, revisions, live } = await fromGit(context, '--rollback-on-failure');
    await commit(release('red', 'crash-loop'));
    await sync.logged('source refused', { problems: /will not become ready/ });
    await sync.logged('enforcing a revision from the history', { commit: good });
    await eventually(async () => (await revisions()).at(2)?.state === 'succeeded');
    await atRest(t.relay);
    const isRefused = async (service, at) => {
      await service.logged('source refused', { commit: at, problems: /RolledBack/ });
      expect(service.all('source accepted')).toEqual([]);
      service.mark();
    };

    sync.mark();
    const unrelated = await repo.commit({ 'README.md': 'Hello' });
    await isRefused(sync, unrelated);

    renameSync(repo.folder, `${repo.folder}.away`);
    await sync.logged('source refused');
    renameSync(`${repo.folder}.away`, repo.folder);
    await isRefused(sync, unrelated);

    await sync.kill();
    const restarted = await start();
    await isRefused(restarted, unrelated);
    expect(t.relay.requests.filter(isObjectWrite).filter(({ path }) => !path.includes('/events'))).toEqual([]);
    expect([await live(), (await revisions()).length]).toEqual(['teal', 3]);

    await t.kubectl('delete configmap settings');
    await eventually(() => t.get('ConfigMap', 'settings'));
    expect(await live()).toBe('teal');

    await commit(release('pink'));
    await restarted.ready();
    expect(await live()).toBe('pink');
  });

  test('is rolled back once the history can be read again', async (context) => {
    const { t, commit, sync, live } = await fromGit(context, '--rollback-on-failure');
    t.relay.intercept = ({ method, path }, faults) =>
      method === 'GET' && path.includes('revision-1') && faults.status(403, { message: 'not just now' });
    await commit([...release('red', 'crash-loop'), configMap('new')]);
    await sync.logged('run failed, and will be repeated', { problems: /not just now/ });
    t.relay.intercept = undefined;
    await eventually(async () => (await live()) === 'teal' && !(await t.get('ConfigMap', 'new')));
  });

  test('records whether it became ready, though the sync does not wait', async (context) => {
    const { commit, sync, run, revisions, live } = await fromGit(context);
    for (const value of ['red', 'orange'])
      await sync.logged('in step', { commit: await commit(release(value, 'crash-loop')) });
    ok(await run('pause'));
    expect((await revisions()).map(({ ready }) => ready)).toEqual([true, false, false]);
    ok(await run('rollback'));
    expect(await live()).toBe('teal');
  });
});

describe.concurrent("a fleet's release under sync", () => {
  test('that fails on the canary is rolled back there alone', async (context) => {
    const f = await fleetFixture(context);
    const declare = (...args) => f.declare(release(...args), { rollout: CANARY_FIRST });
    declare('teal');
    const sync = await startService(context, f.t, ['sync -e prod']);
    await becomes(f, 'teal', 'teal', 'teal');
    await sync.ready();
    declare('pink');
    await becomes(f, 'pink', 'pink', 'pink');
    await sync.ready();
    sync.mark();
    declare('red', 'crash-loop');
    await sync.logged('in step', { cluster: 'a' });

    ok(await f.run('pause'));
    ok(await f.run('rollback'));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['pink', 'pink', 'pink']);
  });

  test('is the same release as an apply makes, also from inside one cluster', async (context) => {
    const f = await fleetFixture(context);
    const overrides = [{ clusters: ['c'], resources: [{ name: 'settings' }], merge: { data: { region: 'us' } } }];
    f.declare([configMap('settings'), secret('login', { password: 'planted-marker' })], { overrides });
    const takeReleases = async () => {
      const { clusters } = await f.json('history');
      ok(await f.run('delete'));
      return clusters.map(({ revisions }) => revisions.at(-1).release);
    };
    const synced = async (flags) => {
      const sync = await startService(context, f.t, [`sync -e prod${flags}`]);
      await sync.ready();
      await sync.stop();
      return takeReleases();
    };
    ok(await f.run('apply'));
    const [id] = await takeReleases();
    expect(id).toMatch(/^[0-9a-f]{8}$/);
    expect(await synced('')).toEqual([id, id, id]);
    expect(await synced(' --in-cluster --cluster c --context c')).toEqual([id]);
  });

  test('soaks again from the start if the canary fails meanwhile', async (context) => {
    const f = await fleetFixture(context);
    f.declare(release('teal'), { rollout: { waves: [{ ...CANARY_FIRST.waves[0], soak: '1h' }] } });
    const sync = await startService(context, f.t, ['sync -e prod']);
    await sync.logged('soaking', { cluster: 'a' });
    ok(await f.run('pause --cluster a'));
    await f.t.kubectl('delete configmap settings -n', f.nsOf('a'));
    // A soak reads the app's status. Between two soaks, the rollout only probes whether the cluster is up.
    const requested = (pattern) => {
      f.relays.a.reset();
      return eventually(() => f.relays.a.requests.some(({ path }) => pattern.test(path)));
    };
    await requested(/namespaces\/kube-system/);
    ok(await f.run('resume --cluster a'));
    await sync.logged('resumed');
    await requested(/\/replicasets/);
    expect([sync.all('wave started', { wave: 2 }), sync.all('rollout failed')]).toEqual([[], []]);
  });

  test('remembers a cluster that leaves the project, as an apply does', async (context) => {
    const f = await fleetFixture(context);
    f.declare(release('teal'));
    const sync = await startService(context, f.t, ['sync -e prod']);
    await becomes(f, 'teal', 'teal', 'teal');
    await sync.ready();
    await sync.stop();

    f.declare(release('teal'), { clusters: { a: f.clusters.a, b: f.clusters.b } });
    const restarted = await startService(context, f.t, ['sync -e prod']);
    await restarted.logged('warning', { problems: /"cluster":"c".*no longer in the project, but still has the app/ });
    await restarted.ready();
    await restarted.stop();
    ok(await f.run('apply', '--remove-from c'));
    expect(await f.across('ConfigMap', 'settings', colour)).toEqual(['teal', 'teal', undefined]);
  });
});
