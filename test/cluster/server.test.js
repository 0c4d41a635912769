import { describe, expect, test } from 'vitest';
import { APPS, CONFIG_MAPS, SECRETS } from '../../src/kube/resource.ts';
import { chartServer, packed } from '../support/charts.js';
import { ok } from '../support/fixture.js';
import { testModel } from '../support/model/driver.js';
import { serverModel } from '../support/model/server.js';
import { configMap, deployment, job, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { ownServer, readyOf } from '../support/server.js';
import { testAppSets } from './server-appset.js';
import { testForges } from './server-forges.js';
import { testGates } from './server-gates.js';

const s = ownServer();

const settings = (colour, name = 'settings') => configMap(name, { colour });
const colourOf = async (t, name = 'settings', namespace = t.ns) =>
  (await t.get('ConfigMap', name, namespace))?.data.colour;
const paint = (t, colour, name = 'settings', namespace = t.ns) =>
  t.client.patch(CONFIG_MAPS, { namespace, name }, { data: { colour } });
const becomes = (t, colour, ...where) => eventually(async () => (await colourOf(t, ...where)) === colour);
const on = (t, verb, app = 'shop') => t.trueup([verb, '-a', app, '-n', t.ns]);
const conditionsOf = ({ conditions }) => conditions.map(({ type, status }) => `${type}=${status}`).join(' ');
const deleteApp = async (t, name) =>
  t.client.delete(APPS, { ...(await t.get('App', name)).metadata, resourceVersion: undefined });
const gone = (t, kind, name, namespace) => eventually(async () => !(await t.get(kind, name, namespace)));

describe.concurrent('an App', () => {
  test('syncs, prunes and repairs, and only a commit that touches it is rendered', async (context) => {
    const t = await s.fixture(context);
    const first = await t.repo.commit({
      'shop/all.yaml': [settings('red'), configMap('extra'), deployment('web')],
      'blog/all.yaml': settings('red', 'blog'),
    });
    await Promise.all([t.app('shop'), t.app('blog')]);
    const status = await t.until('shop', 'Deployed');
    expect(status).toMatchObject({
      commit: first,
      attemptedCommit: first,
      message: 'The app is in sync, with 3 objects ready.',
    });
    expect(conditionsOf(status)).toBe('Ready=True Reconciling=False Stalled=False');
    expect(ok(await on(t, 'status'))).toContain(
      `Sync (running) from ${t.url} (main), shop, at commit ${first}, by the App ${t.ns}/shop.`,
    );
    expect(ok(await on(t, 'history -o json'))).toContain(`"user": "system:serviceaccount:${t.ns}:deployer"`);

    await paint(t, 'edited');
    await becomes(t, 'red');

    await t.until('blog', 'Deployed');
    const since = Date.now();
    const second = await t.push('shop', { 'shop/all.yaml': [settings('blue'), deployment('web')] });
    await t.until('shop', 'Deployed', { commit: second, attemptedCommit: second, refresh: '1' });
    expect([await colourOf(t), await t.get('ConfigMap', 'extra')]).toEqual(['blue', undefined]);
    await t.until('blog', 'Deployed', { commit: second, attemptedCommit: first });
    const ofBlog = s.relay.requests.filter(
      ({ time, path }) => time > since && path.includes(`${t.ns}/secrets/trueup.blog`),
    );
    expect(ofBlog).toEqual([]);

    // A commit that does not load changes nothing, and the one before it is still enforced.
    const broken = await t.push('shop', { 'shop/all.yaml': 'kind: [' });
    const refused = await t.until('shop', 'SourceRefused', { commit: second, attemptedCommit: broken });
    expect(refused.message).toMatch(new RegExp(`^Commit ${broken.slice(0, 8)} is refused: shop/all.yaml:1: `));
    expect(conditionsOf(refused)).toBe('Ready=False Reconciling=False Stalled=True');
    await paint(t, 'edited');
    await becomes(t, 'blue');
    expect((await s.server.probe('/readyz')).status).toBe(200);

    await deleteApp(t, 'blog');
    await eventually(async () => (await on(t, 'status', 'blog')).stdout.includes('Sync (stopped)'));
    expect(await colourOf(t, 'blog')).toBe('red');
  });

  test('can be paused and suspended, and a rollback holds until the source changes', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit({ 'shop/all.yaml': settings('red') });
    ok(await t.trueup(['apply -a shop -n', t.ns, '-f repository/shop']));
    const { uid, resourceVersion } = (await t.get('ConfigMap', 'settings')).metadata;
    await t.app('shop');
    await t.until('shop', 'Deployed');
    expect((await t.get('ConfigMap', 'settings')).metadata).toMatchObject({ uid, resourceVersion });

    const blue = await t.push('shop', { 'shop/all.yaml': settings('blue') });
    await t.until('shop', 'Deployed', { commit: blue });
    const rollback = await on(t, 'rollback');
    expect([rollback.code, rollback.stderr]).toEqual([0, expect.not.stringContaining('undoes')]);
    const held = await t.until('shop', 'RolledBack', { attemptedCommit: blue });
    expect(held.message).toBe(
      `Commit ${blue.slice(0, 8)} was rolled back: revision 3, a rollback to 1, holds until the source changes.`,
    );
    expect((await on(t, 'status')).stdout).toContain('was rolled back by hand');
    // Neither a new worker nor a commit that renders the same ends the hold.
    await t.patchApp('shop', { spec: { interval: '1h' } });
    const same = await t.push('shop', { 'shop/README.md': 'Words.' });
    await t.until('shop', 'RolledBack', { attemptedCommit: same });
    await paint(t, 'edited');
    await becomes(t, 'red');
    // A revert adds no revision, but it is a change of the source all the same.
    const revert = await t.push('shop', { 'shop/all.yaml': settings('red') });
    await t.until('shop', 'Deployed', { commit: revert });
    const again = await t.push('shop', { 'shop/all.yaml': settings('blue') });
    await t.until('shop', 'Deployed', { commit: again });

    ok(await on(t, 'pause'));
    await t.until('shop', 'Paused');
    await paint(t, 'edited');
    await s.server.logged('drift found', { namespace: t.ns });
    ok(await on(t, 'resume'));
    await becomes(t, 'blue');

    await t.patchApp('shop', { spec: { suspend: true } });
    expect(conditionsOf(await t.until('shop', 'Suspended'))).toBe('Ready=Unknown Reconciling=False Stalled=False');
    expect((await on(t, 'status')).stdout).toContain('Sync (stopped)');
    await paint(t, 'edited');
    await t.patchApp('shop', { spec: { suspend: false, reportOnly: true } });
    await t.until('shop', 'Drifted', { message: `ConfigMap ${t.ns}/settings differs from the source.` });
    expect(await colourOf(t)).toBe('edited');
  });

  test("says which of a chart's versions a rollback has restored, and why, also to its next worker", async (context) => {
    const [t, charts] = await Promise.all([s.fixture(context), chartServer(context)]);
    // A rollback makes the rendering of a chart stale if the chart can see its release.
    const notes = { 'templates/_seen.tpl': '{{ define "seen" }}{{ .Release.IsUpgrade }}{{ end }}' };
    const publish = (version, files) =>
      charts.publish('shop', version, packed('shop', version, { ...notes, ...files }));
    publish('1.0.0');
    await t.app('shop', { source: { chart: { repository: charts.url, name: 'shop' } }, rollbackOnFailure: true });
    await t.until('shop', 'Deployed');
    publish('1.1.0');
    await t.refresh('shop');
    await t.until('shop', 'Deployed', { commit: '1.1.0' });
    ok(await on(t, 'rollback'));
    await t.until('shop', 'RolledBack', { commit: '1.0.0', attemptedCommit: '1.1.0' });
    await t.kubectl('delete configmap shop');
    await eventually(async () => (await t.list('ConfigMap')).some(({ data }) => data?.version === '1.0.0'));

    publish('1.2.0', { 'templates/job.yaml': JSON.stringify(job('broken', { simulate: 'fail', backoffLimit: 0 })) });
    await t.refresh('shop');
    const failed = { commit: '1.0.0', attemptedCommit: '1.2.0', message: /Job \S+broken/ };
    await t.until('shop', 'RolledBack', failed);
    await t.patchApp('shop', { spec: { interval: '1h' } });
    await t.refresh('shop');
    await t.until('shop', 'RolledBack', { ...failed, refresh: '3' });
  });

  test('waits for its dependencies, at the same commit, and a newer commit displaces one that is stuck', async (context) => {
    const t = await s.fixture(context);
    const db = (simulate, version) =>
      deployment('db', { simulate, container: { image: `registry.example/db:${version}` } });
    await t.repo.commit({
      'db/all.yaml': db(undefined, 1),
      'cache/all.yaml': configMap('cache'),
      'shop/all.yaml': settings('red'),
    });
    await t.app('shop', { dependsOn: [{ name: 'cache' }] });
    await t.until('shop', 'DependencyNotReady', { message: /waits for the App cache, which does not exist\.$/ });
    await t.app('cache', { dependsOn: [{ name: 'db' }] });
    await t.app('db', { wait: true });
    await t.until('shop', 'Deployed');

    // The commit does not touch `cache`, through which alone `shop` depends on `db`.
    const stuck = await t.push('shop', { 'db/all.yaml': db('not-ready', 2), 'shop/all.yaml': settings('blue') });
    await t.until('db', 'Progressing', { message: /the run waits for Deployment/i });
    await t.until('shop', 'DependencyNotReady', { attemptedCommit: stuck });
    expect(await colourOf(t)).toBe('red');
    const mended = await t.push('db', { 'db/all.yaml': db(undefined, 3) });
    await t.until('shop', 'Deployed', { commit: mended });
    expect(await colourOf(t)).toBe('blue');

    await t.patchApp('db', { spec: { dependsOn: [{ name: 'shop' }] } });
    await t.until('db', 'DependencyCycle', { message: 'The Apps depend on each other: db → shop → cache → db.' });
    await t.until('shop', 'DependencyCycle');
    await t.patchApp('db', { spec: { dependsOn: null } });
    await t.until('shop', 'Deployed');
  });

  test('holds a plan until exactly that is approved, and then until a window is open', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit({ 'shop/all.yaml': [settings('red'), secret('login', { password: 'swordfish-1' })] });
    await t.app('shop', { approval: 'manual' });
    const first = (await t.until('shop', 'AwaitingApproval')).pendingPlan;
    expect(first.summary).toBe('create 2');
    const shown = ok(await on(t, 'approve --dry-run'));
    expect(shown).toContain(`+ create  Secret ${t.ns}/login`);
    expect(await colourOf(t)).toBeUndefined();
    expect(ok(await on(t, `approve ${first.id}`))).toContain('Approved.');
    expect((await t.until('shop', 'Deployed')).pendingPlan).toBeUndefined();
    expect((await on(t, 'approve')).stderr).toContain('no plan of the app "shop" waits for approval');

    const blue = await t.push('shop', {
      'shop/all.yaml': [settings('blue'), secret('login', { password: 'swordfish-2' })],
    });
    const reviewed = (await t.until('shop', 'AwaitingApproval', { attemptedCommit: blue })).pendingPlan;
    const record = atob((await t.get('Secret', 'trueup.shop.sync')).data.status);
    expect([record, ok(await on(t, 'approve --dry-run -o json'))].join()).not.toMatch(/swordfish|c3dvcmRmaXNo/);
    // Drift is still repaired, and the plan that was reviewed is then of another object.
    await paint(t, 'edited');
    await becomes(t, 'red');
    const stale = await on(t, `approve ${reviewed.id}`);
    expect([stale.code, stale.stderr]).toEqual([2, expect.stringContaining(reviewed.id)]);
    expect(stale.stderr).not.toContain('save a new plan');
    expect(await colourOf(t)).toBe('red');

    const always = { kind: 'deny', schedule: '* * * * *', duration: '2m', timeZone: 'Europe/Berlin' };
    await t.patchApp('shop', { spec: { windows: [always] } });
    await t.until('shop', 'AwaitingApproval');
    ok(await on(t, 'approve'));
    await t.until('shop', 'OutsideWindow');
    expect(ok(await t.trueup(['list -n', t.ns]))).toContain('waits for a window');
    await t.patchApp('shop', { spec: { windows: [{ ...always, timeZone: 'Mars/Olympus' }] } });
    await t.until('shop', 'InvalidSpec', { message: /Mars\/Olympus/ });
    expect(await colourOf(t)).toBe('red');
    await t.patchApp('shop', { spec: { windows: [{ ...always, kind: 'allow' }] } });
    await t.until('shop', 'Deployed', { commit: blue });
  });

  test('deletes its objects only if it says so, and only if it runs the app', async (context) => {
    const t = await s.fixture(context);
    const [target, other] = [await t.annex('target'), await t.annex('other')];
    await t.repo.commit({ 'shop/all.yaml': settings('red'), 'rival/all.yaml': settings('blue') });
    await t.app('shop', { namespace: target, deletionPolicy: 'Delete' });
    await t.until('shop', 'Deployed');
    await expect(t.patchApp('shop', { spec: { namespace: other } })).rejects.toThrow('cannot move');

    const source = { git: { url: t.url }, path: 'rival' };
    const metadata = { namespace: other, name: 'shop' };
    await t.grant('rival', undefined, target, other);
    const spec = { source, namespace: target, serviceAccountName: 'rival', deletionPolicy: 'Delete' };
    const rival = (await t.create({ apiVersion: 'trueup.dev/v1', kind: 'App', metadata, spec })).body;
    await eventually(async () => readyOf(await t.get('App', 'shop', other))?.reason === 'Conflict');
    await t.client.delete(APPS, { ...metadata, uid: rival.metadata.uid });
    await gone(t, 'App', 'shop', other);
    expect(await colourOf(t, 'settings', target)).toBe('red');

    await t.kubectl('delete rolebinding deployer -n', target);
    await deleteApp(t, 'shop');
    await t.until('shop', 'DeletionFailed', { message: /forbidden.*set spec.deletionPolicy to Orphan\.$/ });
    await t.grant('deployer-again', undefined, target, t.ns, 'deployer');
    await gone(t, 'App', 'shop');
    expect(
      [await t.list('ConfigMap', target), await t.list('Secret', target)]
        .flat()
        .map(({ metadata: { name } }) => name)
        .filter((name) => name !== 'kube-root-ca.crt'),
    ).toEqual([]);
  });

  test('does not hold up the deletion of its own namespace', async (context) => {
    const t = await s.fixture(context);
    await t.repo.commit({ 'shop/all.yaml': settings('red') });
    await t.app('shop', { deletionPolicy: 'Delete' });
    await t.until('shop', 'Deployed');
    await t.kubectl('delete rolebinding deployer -n', t.ns);
    await t.kubectl('delete namespace --wait=false', t.ns);
    await deleteApp(t, 'shop');
    await gone(t, 'App', 'shop');
  });

  test("has no rights but its own, and reaches nothing of the server's", async (context) => {
    const t = await s.fixture(context);
    const foreign = `${t.ns}-foreign`;
    await t.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: foreign, namespace: undefined } });
    await t.repo.commit({
      'nobody/all.yaml': settings('red'),
      'trespass/all.yaml': configMap('planted', {}, { namespace: foreign }),
      'code/main.js': "export default [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'made' } }];",
    });
    const exec = { ...t.config, users: [{ ...t.config.users[0], user: { exec: { command: 'true' } } }] };
    await t.create(secret('exec', { value: JSON.stringify(exec) }));
    const rows = {
      nobody: [{ serviceAccountName: undefined }, 'ApplyFailed', /serviceaccount:.*:default" cannot list/],
      trespass: [{}, 'ApplyFailed', /forbidden/],
      code: [
        { source: { git: { url: t.url }, path: 'code/main.js' } },
        'SourceRefused',
        /is not loaded from a repository/,
      ],
      local: [{ source: { git: { url: `file://${t.repo.folder}` } } }, 'SourceRefused', /URL must be https/],
      host: [
        { source: { git: { url: t.url.replace('127.0.0.1', 'localhost') } } },
        'SourceRefused',
        /not among the hosts/,
      ],
      login: [
        { source: { git: { url: t.url }, secretRef: { name: 'missing' } } },
        'SourceRefused',
        /missing does not exist/,
      ],
      exec: [{ kubeConfig: { secretRef: { name: 'exec' } } }, 'InvalidSpec', /runs "true"|exec/],
    };
    await Promise.all(
      Object.entries(rows).map(async ([name, [spec, reason, message]]) => {
        await t.app(name, spec);
        await t.until(name, reason, { message });
        await deleteApp(t, name);
      }),
    );
    expect([await colourOf(t), await t.get('ConfigMap', 'planted', foreign), await t.get('ConfigMap', 'made')]).toEqual(
      [undefined, undefined, undefined],
    );
    // The server has none of a command's flags for an App.
    await s.server.logged('source refused', { namespace: t.ns, app: 'code', problems: /whoever runs the server can/ });
    const asServer = s.relay.requests.filter(
      ({ path, headers }) => path.includes(`/namespaces/${t.ns}`) && !headers['impersonate-user'],
    );
    expect(
      asServer
        .map(({ path }) => path)
        .filter((path) => !/\/apps\/|\/secrets\/exec$|\/secrets\?.*metadata\.name%3Dexec/.test(path)),
    ).toEqual([]);
  });

  test('follows the Secrets that it reads, and goes to the clusters of its kubeconfig', async (context) => {
    const t = await s.fixture(context);
    const [east, west] = [await t.annex('east'), await t.annex('west')];
    await t.kubectl('create serviceaccount deployer');
    const token = (await t.kubectl('create token deployer')).trim();
    const kubeconfig = (value) => ({
      ...t.config,
      users: [{ ...t.config.users[0], user: { token: value } }],
      contexts: ['east', 'west'].map((name) => ({ ...t.config.contexts[0], name })),
      'current-context': 'east',
    });
    await t.create(secret('clusters', { kubeconfig: JSON.stringify(kubeconfig('expired')) }));
    await t.create(configMap('params', { colour: 'crimson' }));
    const clusters = { east: { namespace: east }, west: { namespace: west } };
    const components = { all: { path: 'all.yaml', substitute: true } };
    const commit = await t.repo.commit({
      'shop/trueup.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'shop',
        components,
        environments: { prod: { clusters } },
      },
      'shop/all.yaml': settings('${colour}'),
    });
    const paramsFrom = [{ kind: 'ConfigMap', name: 'params' }];
    await t.app('shop', {
      environment: 'prod',
      kubeConfig: { secretRef: { name: 'clusters' } },
      paramsFrom,
      deletionPolicy: 'Delete',
    });
    await t.until('shop', 'Unreachable');
    // Deleting the App now must not pass over a cluster that this server has never reached.
    const { clusters: recorded } = (await t.get('App', 'shop')).status;
    expect(recorded.map(({ namespace }) => namespace)).toEqual([east, west]);
    await t.client.patch(
      SECRETS,
      { namespace: t.ns, name: 'clusters' },
      { stringData: { kubeconfig: JSON.stringify(kubeconfig(token)) } },
    );
    await t.until('shop', 'Deployed', { commit, message: 'All 2 clusters are in sync, and ready.' });
    await paint(t, 'indigo', 'params');
    await Promise.all([becomes(t, 'indigo', 'settings', east), becomes(t, 'indigo', 'settings', west)]);
    await paint(t, 'edited', 'settings', west);
    await becomes(t, 'indigo', 'settings', west);

    await t.repo.commit({ shop: null });
    await deleteApp(t, 'shop');
    await gone(t, 'App', 'shop');
    expect([await colourOf(t, 'settings', east), await colourOf(t, 'settings', west)]).toEqual([undefined, undefined]);
  });
});

describe.concurrent('nothing slips through:', () => testGates(s));

test('replicas share the Apps, write only Leases at rest and on a restart, and take over from one that is killed', async (context) => {
  const t = await s.fixture(context);
  await eventually(async () => (await t.client.list(APPS)).items.length === 0);
  const names = Array.from({ length: 12 }, (_, index) => `app-${index}`);
  const files = (colour) => Object.fromEntries(names.map((name) => [`${name}/all.yaml`, settings(colour, name)]));
  await t.repo.commit({ ...files('red'), 'held/all.yaml': configMap('held'), 'broken/all.yaml': '[' });
  await Promise.all([...names.map((name) => t.app(name)), t.app('held', { approval: 'manual' }), t.app('broken')]);
  const settled = (fields) => Promise.all(names.map((name) => t.until(name, 'Deployed', fields)));
  await Promise.all([settled(), t.until('held', 'AwaitingApproval'), t.until('broken', 'SourceRefused')]);
  const beyondLeases = () =>
    s.relay
      .writes()
      .map(({ method, path }) => `${method} ${path}`)
      .filter((line) => !line.includes('/leases'));
  const quiet = async () => {
    const last = () => s.relay.requests.findLast(({ path }) => !path.includes('/leases'))?.time ?? 0;
    await eventually(() => Date.now() - last() > 2500);
  };
  await quiet();
  s.relay.reset();

  await s.server.stop();
  const timings = { leaseDuration: 6000 };
  const first = (s.server = await s.start([], { timings }));
  await eventually(() => first.all('in step').length >= names.length);
  await quiet();
  expect(beyondLeases()).toEqual([]);
  // Apps, AppSets, Leases, parents, sync records and ConfigMaps.
  expect(s.relay.requests.filter(({ path }) => path.includes('watch=true')).length).toBeLessThanOrEqual(6);

  const second = await s.start([], { timings });
  const shardsOf = async (server) =>
    Number(/^trueup_server_shards (\d+)/m.exec((await server.probe('/metrics')).text)[1]);
  await eventually(
    async () => (await shardsOf(second)) > 0 && (await shardsOf(first)) + (await shardsOf(second)) === 16,
  );
  await quiet();
  expect(beyondLeases()).toEqual([]);
  await Promise.all(names.map((name) => paint(t, 'edited', name)));
  await Promise.all(names.map((name) => becomes(t, 'red', name)));
  const repairs = () => [first, second].flatMap((server) => server.all('drift repaired').map(({ app }) => app));
  await eventually(() => repairs().length >= names.length);
  expect(repairs().sort()).toEqual(names.toSorted());

  await quiet();
  await first.kill();
  s.server = second;
  const commit = await t.repo.commit(files('blue'));
  await Promise.all(names.map((name) => t.refresh(name)));
  await settled({ commit });
  await eventually(async () => (await t.list('Lease', 'trueup-system')).length === 17);
});

describe('with AppSets:', () => testAppSets(s));
describe('with forges and receivers:', () => testForges(s));
describe('the model of', () => testModel('a server', serverModel, s, { steps: 3 }));
