import { describe, expect, test } from 'vitest';
import { listApps } from '../../src/index.ts';
import { checkLease } from '../../src/kube/heartbeat.ts';
import { LEASES } from '../../src/kube/resource.ts';
import { fixture, ok } from '../support/fixture.js';
import { fleetFixture } from '../support/fleet.js';
import { repository } from '../support/git.js';
import { configMap, deployment, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { atRest, startService } from '../support/service.js';

const SHORT_LEASE = { leaseDuration: 4000 };
const listed = async (t) =>
  Object.fromEntries((await listApps(t.cluster, { namespace: t.ns })).map((app) => [app.name, app]));
const untilListed = (t, sync) => eventually(() => listed(t).then(({ app }) => app?.sync === sync && app));
const refusing = (pattern) => (request, faults) =>
  pattern.test(`${request.method} ${request.path}`) && faults.status(403, { message: 'not for you' });

describe.concurrent('a sync that is killed', () => {
  test('is shown as dead until another starts, and renews nothing but its Lease while it lives', async (context) => {
    const t = await fixture(context);
    t.options.timings = SHORT_LEASE;
    t.write({ 'app.yaml': [configMap('a')] });
    const start = () => startService(context, t, ['sync -a app -n', t.ns, '-f app.yaml']);
    const sync = await start();
    await sync.ready();
    await untilListed(t, 'running');
    await atRest(t.relay);
    await eventually(() => t.relay.writes().length > 1);
    expect(t.relay.writes().filter(({ path }) => !path.includes('/leases/trueup.app.sync'))).toEqual([]);

    await sync.kill();
    await untilListed(t, 'dead');
    const [text, json] = await Promise.all([t.status(), t.status('-o json')]);
    expect(text).toMatchObject({ code: 1, stdout: expect.stringContaining('The sync is not running') });
    expect(JSON.parse(json.stdout).sync).toMatchObject({ state: 'stopped', dead: { lastRenewed: expect.any(String) } });

    t.relay.intercept = refusing(/leases/);
    expect((await listed(t)).app).toMatchObject({
      sync: 'unknown',
      syncReason: expect.stringContaining('not for you'),
    });
    // A sync that may not keep a Lease is not taken for dead.
    const second = await start();
    await second.logged('cannot renew the Lease');
    await eventually(async () =>
      (await t.get('Secret', 'trueup.app.sync').then(({ data }) => atob(data.status))).includes('"renewsLease":false'),
    );
    t.relay.intercept = undefined;
    await untilListed(t, 'running');
    await second.stop();
    expect([(await listed(t)).app.sync, await t.list('Lease')]).toEqual(['stopped', []]);
  });

  test('is shown so in each cluster of a fleet', async (context) => {
    const f = await fleetFixture(context);
    f.t.options.timings = SHORT_LEASE;
    f.declare([configMap('a')], { clusters: { a: f.clusters.a, b: f.clusters.b } });
    const sync = await startService(context, f.t, ['sync -e prod --leader-elect']);
    await sync.ready();
    await eventually(async () => (await f.run('status')).stdout.match(/ready .* sync running/g)?.length === 2);
    await sync.kill();
    await eventually(async () => {
      const { code, stdout } = await f.run('status');
      return code === 1 && stdout.match(/failed .* sync dead/g)?.length === 2;
    });
  });

  test.for([-3600, 3600])(
    "is told from a live one though its clock is %i s off the reader's",
    async (skew, context) => {
      const t = await fixture(context);
      const metadata = { namespace: t.ns, name: 'lease' };
      const renew = () => {
        const renewTime = new Date(Date.now() + skew * 1000).toISOString().replace('Z', '000Z');
        const spec = { leaseDurationSeconds: 1, renewTime };
        return t.client.apply(LEASES, { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata, spec });
      };
      await renew();
      expect((await checkLease(t.cluster.client, metadata)).isRenewed).toBe(false);
      t.relay.intercept = () => renew().then(() => false);
      expect((await checkLease(t.cluster.client, metadata)).isRenewed).toBe(true);
    },
  );
});

describe.concurrent('list', () => {
  test('judges live objects, with as many requests for many as for few, and admits what it cannot see', async (context) => {
    const t = await fixture(context);
    const apply = (name, objects, ...flags) => {
      t.write({ [`${name}.yaml`]: objects });
      return t.trueup(['apply -a', name, '-n', t.ns, `-f ${name}.yaml`, ...flags]).then(ok);
    };
    const web = (name) => deployment(name, { replicas: 1 });
    await Promise.all([
      apply('fine', [configMap('settings'), web('fine')], '--wait'),
      apply('crashes', [web('crashes')], '--wait'),
      apply('loses', [configMap('lost')]),
      apply('damaged', [configMap('other')]),
    ]);
    await t.kubectl(
      'patch deploy crashes -p',
      '{"spec":{"template":{"metadata":{"annotations":{"trueup.dev/simulate":"crash-loop"}}}}}',
    );
    await t.kubectl('delete configmap lost');
    await t.kubectl('annotate secret trueup.damaged --overwrite trueup.dev/format=99');
    await eventually(async () => (await listed(t)).crashes.health === 'degraded');

    const { apps } = JSON.parse(ok(await t.trueup(['list -o json -n', t.ns])));
    expect(apps).toMatchObject([
      {
        name: 'crashes',
        lastRun: 'succeeded',
        health: 'degraded',
        healthReason: expect.stringContaining('CrashLoopBackOff'),
      },
      { name: 'damaged', objects: 1, health: 'unknown', sync: 'unknown' },
      { name: 'fine', objects: 2, health: 'healthy', sync: 'none', age: expect.stringMatching(/^\d+[sm]$/) },
      { name: 'loses', health: 'degraded', healthReason: expect.stringContaining('lost: it is missing') },
    ]);
    expect(ok(await t.trueup(['list -n', t.ns]))).toMatch(
      / fine +2 +succeeded +\S+ +healthy +none +- +\d+[sm]\n[^]*\/crashes: Deployment/,
    );

    const countRequests = async () => (t.relay.reset(), await listed(t), t.relay.requests.length);
    const few = await countRequests();
    await apply(
      'many',
      Array.from({ length: 20 }, (_, index) => configMap(`many-${index}`)),
    );
    expect(await countRequests()).toBe(few);
    expect(t.relay.requests.filter(({ path }) => /limit=/.test(path) && !path.includes('/secrets'))).toEqual([]);

    const unknown = { health: 'unknown', healthReason: expect.stringContaining('not for you') };
    t.relay.intercept = refusing(/\/(configmaps|pods)\b/);
    expect(await listed(t)).toMatchObject({ fine: unknown, crashes: unknown, loses: unknown });
  });
});

describe.concurrent('a sync whose source is not in the cluster', () => {
  const release = (colour, simulate) => [
    configMap('settings', { colour }),
    deployment('web', { replicas: 1, simulate }),
  ];
  async function fromGit(context, objects, ...flags) {
    const t = await fixture(context);
    const repo = await repository(t);
    const commit = (content) => repo.commit({ 'deploy/app.yaml': content });
    const good = await commit(objects);
    const sync = await startService(context, t, ['sync -a app -n', t.ns, ...repo.flags, '--path deploy', ...flags]);
    await sync.ready();
    return { t, good, commit, sync, run: (verb) => t.trueup([verb, '-a app -n', t.ns]) };
  }

  test('tells a refusal from a rollback', async (context) => {
    const { t, good, commit, sync } = await fromGit(context, release('teal'), '--rollback-on-failure');
    const broken = await commit('{');
    expect(await untilListed(t, 'refused')).toMatchObject({
      commit: good,
      syncReason: expect.stringContaining(broken),
    });

    const bad = await commit(release('red', 'crash-loop'));
    await sync.logged('enforcing a revision from the history');
    await eventually(async () => (await listed(t)).app.health === 'healthy');
    expect(await untilListed(t, 'rolled-back')).toMatchObject({ commit: good });
    const { code, stdout } = await t.status();
    expect(code).toBe(1);
    expect(stdout).toContain(`Commit ${bad} was applied, failed, and was rolled back.`);
    expect(stdout).toContain('The cluster differs from the source');
    expect(stdout).not.toMatch(/changed nothing|no drift/);

    await sync.stop();
    expect((await t.status()).stdout).toContain(`Revision 2 (commit ${bad}) was rolled back automatically`);
  });

  test('says so while it is paused, after a rollback or a new commit', async (context) => {
    const { t, good, commit, sync, run } = await fromGit(context, [configMap('settings')]);
    const second = await commit([configMap('settings', { colour: 'red' })]);
    await sync.logged('in step', { commit: second });
    await sync.ready();
    ok(await run('pause'));
    expect(ok(await t.status())).toContain('no drift');

    ok(await run('rollback'));
    const { code, stdout } = await t.status();
    expect([code, stdout]).toEqual([
      1,
      expect.stringContaining(`The cluster differs from the source (commit ${second})`),
    ]);
    expect(stdout).not.toContain('no drift');
    expect((await listed(t)).app).toMatchObject({ health: 'healthy', sync: 'paused', commit: good });

    const third = await commit([configMap('settings'), configMap('new')]);
    await eventually(async () =>
      (await t.status()).stdout.includes(`(commit ${third}) in 1 object: ConfigMap ${t.ns}/new.`),
    );
    expect((await listed(t)).app.commit).toBe(good);
    ok(await run('resume'));
    await sync.logged('in step', { commit: third });
    await eventually(async () => (await t.status()).code === 0);
  });
});

test.concurrent('a sync that may not use a kind is unready and says why, but is never unhealthy', async (context) => {
  const t = await fixture(context);
  t.options.timings = { staleAfter: 200 };
  t.write({ 'app.yaml': [secret('login', {})] });
  t.relay.intercept = refusing(/leases/);
  const sync = await startService(context, t, ['sync -a app -n', t.ns, '-f app.yaml --leader-elect']);
  const isUnreadyOver = async (reason) => {
    await eventually(async () => reason.test((await sync.probe('/readyz')).text));
    expect((await sync.probe('/healthz')).status).toBe(200);
  };

  await isUnreadyOver(/cannot take part in leader election: not for you/);
  t.relay.intercept = undefined;
  await sync.ready();

  t.relay.intercept = refusing(/\/configmaps\b/);
  t.write({ 'app.yaml': [secret('login', {}), configMap('new')] });
  await isUnreadyOver(/the watch on ConfigMap in \S+ is stale: not for you/);
  expect((await untilListed(t, 'failing')).syncReason).toContain('not for you');

  // With everything applied, only the status can say that drift would go unnoticed.
  t.relay.intercept = refusing(/\/configmaps\?.*watch=true/);
  await eventually(async () =>
    /ConfigMap in \S+ cannot be watched: not for you/.test((await listed(t)).app.syncReason),
  );
  await isUnreadyOver(/cannot be watched/);
  t.relay.intercept = undefined;
  await untilListed(t, 'running');
});
