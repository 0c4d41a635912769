import { describe, expect, test } from 'vitest';
import { apply, plan } from '../../src/index.ts';
import { fixture, ok, PROJECT } from '../support/fixture.js';
import { hook, marked, writesOf } from '../support/hooks.js';
import { expireLease, killAtWrite } from '../support/kill.js';
import { claim, configMap, deployment, job, secret } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { startService } from '../support/service.js';

const account = (name, metadata) => ({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, ...metadata } });
const settings = (version) => configMap('settings', { version });
const failing = (name, metadata) => job(name, { simulate: 'fail', backoffLimit: 0 }, metadata);
const eventsOf = ({ stdout }) => (JSON.parse(stdout).hooks ?? []).map(({ event, object }) => `${event} ${object.name}`);
const argo = (annotations) =>
  marked(Object.fromEntries(Object.entries(annotations).map(([key, value]) => [`argocd.argoproj.io/${key}`, value])));

describe.concurrent('hooks', () => {
  test('run around a change, and never for a repeat or a repair; a test and a delete use the stored ones', async (context) => {
    const t = await fixture(context);
    const source = (version) => [
      job('smoke', {}, hook('post-apply')),
      settings(version),
      job('migrate', {}, hook('pre-apply', { 'hook-weight': 1, 'hook-delete-policy': 'hook-succeeded' })),
      secret('token', { a: 'b' }, hook('pre-apply')),
      job('check', {}, hook('test')),
      job('backup', {}, hook('pre-delete')),
      failing('wipe', hook('post-delete')),
    ];
    const planned = await t.diff(source('1'), '-o json');
    expect(eventsOf(planned)).toEqual(['pre-install token', 'pre-install migrate', 'post-install smoke']);
    expect(ok(await t.apply(source('1'), '--history 0'))).toMatch(/hook +Job \S+migrate: pre-install\n\+ create/);
    expect(writesOf(t)).toEqual(['+token', '+migrate', '-migrate', '+settings', '+smoke']);

    expect((await t.converge(source('1'))).all).not.toContain('hook');
    await t.kubectl('delete configmap settings');
    ok(await t.apply(source('1')));
    expect(writesOf(t)).toEqual(['+settings']);
    ok(await t.status());

    ok(await t.apply(source('2')));
    expect(writesOf(t).join(' ')).toBe('-token +token +migrate -migrate +settings -smoke +smoke');
    expect(ok(await t.trueup(['test -a app -n', t.ns]))).toContain('1 test hook: 1 succeeded');
    expect(writesOf(t)).toEqual(['+check']);

    // As in Helm, a failed post-delete hook is only reported.
    const deleted = await t.delete();
    expect([deleted.code, deleted.stderr]).toEqual([2, expect.stringContaining('the post-delete hook has failed')]);
    expect(writesOf(t)).toEqual(['+backup', '-settings', '+wipe']);
    expect((await t.list('Secret')).map(({ metadata }) => metadata.name)).toEqual(['token']);
  });

  test('a failure stops what follows and shows the log, without Secrets; the next run resumes at that hook', async (context) => {
    const t = await fixture(context);
    await t.kubectl('create secret generic db --from-literal=password=hunter2-hunter2');
    const container = { envFrom: [{ secretRef: { name: 'db' } }] };
    const source = (simulate) => [
      settings('1'),
      account('runner', hook('pre-apply', { 'hook-delete-policy': 'hook-succeeded' })),
      job('first', { ttlSecondsAfterFinished: 0 }, hook('pre-apply')),
      job('second', { simulate, backoffLimit: 0, container }, hook('pre-apply', { 'hook-weight': 1 })),
      job('page', {}, hook('on-failure')),
    ];
    t.relay.intercept = ({ path }, { text }) =>
      path.includes('/log?') && text('no table\n\x1b[2Jlogin hunter2-hunter2\n');
    const { code, stderr } = await t.apply(source('fail'));
    expect(code).toBe(2);
    expect(stderr).toMatch(/second: the pre-install hook has failed: .*exited with code 1.*\n +log: no table\n/);
    expect(stderr).toContain('log: \\u001b[2Jlogin (hidden)');
    expect(writesOf(t)).toEqual(['+runner', '+first', '+second', '-runner', '+page']);
    expect((await t.status()).all).toMatch(
      /the install has not finished[^]*The last run failed|The last run failed[^]*has not finished/,
    );

    await eventually(async () => !(await t.get('Job', 'first')));
    ok(await t.apply(source(undefined)));
    expect(writesOf(t)).toEqual(['+runner', '-second', '+second', '-runner', '+settings']);
    ok(await t.status());
  });

  test('a run that is killed at any write resumes, and runs each hook once', async (context) => {
    const t = await fixture(context);
    const once = { 'hook-delete-policy': 'hook-succeeded' };
    const source = [
      job('before', {}, hook('pre-apply', once)),
      settings('1'),
      job('after', {}, hook('post-apply', once)),
    ];
    t.write({ 'app.yaml': source });
    // Each run gets a little further than the one before it.
    for (let nth = 3; await killAtWrite(t, nth, true, () => t.apply('app.yaml')); nth++) await expireLease(t);
    const created = t.relay.requests.filter(
      ({ method, path, isWrite }) => isWrite && method === 'PATCH' && path.includes('/jobs/'),
    );
    expect(created.map(({ path }) => /jobs\/(\w+)/.exec(path)[1])).toEqual(['before', 'after']);
    expect(await t.list('Job')).toEqual([]);
    expect((await t.converge('app.yaml')).actions).toEqual([]);
    ok(await t.status());
  });

  test('surround their own component, follow dependsOn, and run when a component leaves', async (context) => {
    const t = await fixture(context);
    const around = (name, version) => [
      configMap(name, { version }),
      ...['pre-apply', 'post-apply', 'pre-delete', 'post-delete'].map((event) =>
        configMap(`${name}-${event}`, {}, hook(event, { 'hook-delete-policy': 'hook-failed' })),
      ),
    ];
    const project = (components) => ({
      'trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components },
    });
    const both = project({ web: { path: 'web.yaml', dependsOn: ['db'] }, db: { path: 'db.yaml' } });
    t.write({ ...both, 'web.yaml': around('web', '1'), 'db.yaml': around('db', '1') });
    const run = async (...args) => (ok(await t.trueup([...args, '-n', t.ns])), writesOf(t).join(' '));
    expect(await run('apply')).toBe('+db-pre-apply +db +db-post-apply +web-pre-apply +web +web-post-apply');
    t.write({ 'web.yaml': around('web', '2') });
    expect(await run('apply')).toBe('+web-pre-apply +web +web-post-apply');
    expect(eventsOf(await t.trueup(['rollback --dry-run -o json -n', t.ns]))).toEqual([
      'pre-rollback web-pre-apply',
      'post-rollback web-post-apply',
    ]);

    t.write(project({ site: { path: 'web.yaml', dependsOn: ['db'] }, db: { path: 'db.yaml' } }));
    expect(eventsOf(await t.diff(PROJECT, '-o json -n', t.ns)).join()).not.toContain('delete');
    t.write(project({ db: { path: 'db.yaml' } }));
    expect(await run('apply --no-prune')).toBe('');
    expect(await run('apply')).toBe('+web-pre-delete -web +web-post-delete');
    t.write(both);
    await run('apply');
    expect(await run('delete')).toBe('+web-pre-delete -web +web-post-delete +db-pre-delete -db +db-post-delete');
  });

  test("Argo CD's phases and waves keep their meaning, and Flux's marks theirs", async (context) => {
    const t = await fixture(context);
    const flux = (name, value) => marked({ [`kustomize.toolkit.fluxcd.io/${name}`]: value });
    const migrate = job('migrate', {}, argo({ hook: 'PreSync', 'hook-delete-policy': 'HookSucceeded' }));
    const source = (version) => [
      { ...migrate, metadata: { ...migrate.metadata, name: undefined, generateName: 'migrate-' } },
      job('wipe', {}, argo({ hook: 'PostDelete' })),
      configMap('late', {}, argo({ 'sync-wave': '2', 'compare-options': 'IgnoreExtraneous' })),
      configMap('between', {}, argo({ hook: 'Sync', 'sync-wave': '1' })),
      deployment(
        'web',
        { container: { envFrom: [{ configMapRef: { name: 'late', optional: true } }] } },
        argo({ 'sync-wave': '-1' }),
      ),
      configMap('smoke', {}, argo({ hook: 'PostSync' })),
      configMap('never', {}, argo({ hook: 'Skip' })),
      configMap('ignored', {}, flux('ssa', 'Ignore')),
      configMap('seed', { version }, flux('ssa', 'IfNotPresent')),
      { ...configMap('fixed', { version }, flux('force', 'enabled')), immutable: true },
      configMap('paused', { version }),
    ];
    let readyBeforeWaveZero;
    t.relay.intercept = async ({ path, isWrite }) => {
      if (isWrite && path.includes('/seed'))
        readyBeforeWaveZero ??= (await t.get('Deployment', 'web')).status.readyReplicas ?? 0;
    };
    const { stderr } = await t.apply(source('1'));
    const order = writesOf(t).map((write) => write.replace(/-[\da-f]{8}$/, '-*'));
    expect(order.toSpliced(2, 3).join(' ')).toBe('+migrate-* +web +between +late +smoke -migrate-*');
    expect(readyBeforeWaveZero).toBe(1);
    expect(stderr).toContain('the annotation argocd.argoproj.io/compare-options has no effect');
    expect(stderr).toMatch(/never: is left out[^]*ignored: is left out, since it is marked \S+ssa: Ignore/);

    await t.kubectl('annotate configmap paused kustomize.toolkit.fluxcd.io/reconcile=disabled');
    expect((await t.converge(source('2'))).actions).toEqual(['replace ConfigMap/fixed', 'keep ConfigMap/paused']);
    ok(await t.delete());
    const deletions = writesOf(t).filter((write) => /late|web|wipe/.test(write));
    expect(deletions).toEqual(['-late', '-web', '+wipe']);
  });

  test('replace only what is theirs, spare data, and can be skipped', async (context) => {
    const t = await fixture(context);
    await t.kubectl('create configmap taken');
    expect(await t.refused([settings('1'), configMap('taken', {}, hook('pre-apply'))])).toContain('is not a hook');
    expect(await t.refused([settings('1'), job('bad', { parallelism: -1 }, hook('post-apply'))])).toContain(
      'parallelism',
    );
    expect(await t.refused([settings('1'), job('bad', {}, hook('pre-install'))])).toContain('one or more of pre-apply');
    expect(await t.refused([job('only', {}, hook('test'))])).toContain('holds no objects');

    const source = (version) => [
      settings(version),
      claim('data', hook('pre-apply')),
      account('shared', hook('pre-apply', { 'hook-delete-policy': 'before-hook-creation,hook-succeeded' })),
      account('shared'),
      failing('stuck', hook('pre-delete')),
    ];
    await t.converge(source('1'));
    const { uid } = (await t.get('PersistentVolumeClaim', 'data')).metadata;
    await t.converge(source('2'));
    expect((await t.get('PersistentVolumeClaim', 'data')).metadata).toMatchObject({ uid });
    expect((await t.get('ServiceAccount', 'shared')).metadata.annotations).not.toHaveProperty(['trueup.dev/hook']);

    expect((await t.apply(source('3'), '--skip-hooks')).stderr).toMatch(/data: is a pre-upgrade hook, and is skipped/);
    expect((await t.converge(source('3'))).actions).toEqual([]);
    expect((await t.delete()).code).toBe(2);
    expect(await t.get('ConfigMap', 'settings')).toBeDefined();
    expect((await t.converge(source('3'))).all).not.toContain('pre-install');
    ok(await t.delete('--skip-hooks'));
  });

  test('for a delete run only if something is deleted, and nothing of the component lives on', async (context) => {
    const t = await fixture(context);
    const wipe = configMap('wipe', {}, hook('pre-delete'));
    expect((await t.apply([settings('1'), failing('first', hook('pre-apply')), wipe])).code).toBe(2);
    ok(await t.delete());
    expect(writesOf(t)).toEqual(['+first']);

    const declare = (components) => {
      const paths = Object.fromEntries(Object.keys(components).map((name) => [name, { path: `${name}.yaml` }]));
      t.write({ 'trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components: paths } });
      for (const [name, objects] of Object.entries(components)) t.write({ [`${name}.yaml`]: objects });
    };
    const run = async (...args) => (ok(await t.trueup(['apply', ...args, '-n', t.ns])), writesOf(t).join(' '));
    declare({ db: [settings('1'), configMap('own'), wipe] });
    await run();
    declare({ renamed: [settings('1'), configMap('own'), wipe] });
    await run('-c renamed');
    expect(await run()).toBe('');
    declare({ other: [settings('1')] });
    expect(await run()).toBe('+settings +wipe -own');
  });

  test('that fail hold back the change, but no repair', async (context) => {
    const t = await fixture(context);
    const source = (version, simulate) => [
      settings(version),
      configMap('same'),
      job('migrate', { simulate, backoffLimit: 0 }, hook('pre-apply')),
    ];
    ok(await t.apply(source('1')));
    await t.kubectl('delete configmap same');
    writesOf(t);
    expect((await t.apply(source('2', 'fail'))).code).toBe(2);
    expect(writesOf(t).sort()).toEqual(['+migrate', '+same', '-migrate']);
  });

  test('are not lost with a file that has been emptied', async (context) => {
    const t = await fixture(context);
    t.write({ 'app/settings.yaml': settings('1'), 'app/seed.yaml': configMap('seed', {}, hook('pre-apply')) });
    await t.converge('app');
    t.write({ 'app/seed.yaml': '' });
    expect(await t.refused('app')).toContain('app/seed.yaml: has been emptied');
  });

  test('that follow a wait leave the Lease free, fail their revision, and are rolled back', async (context) => {
    const t = await fixture(context);
    const source = (version, simulate) => [
      deployment('web', { container: { image: `app:${version}` } }),
      job('smoke', { simulate, backoffLimit: 0 }, hook('post-apply')),
    ];
    const objects = source('1');
    const events = [];
    for await (const event of apply(await plan(t.cluster, { app: 'app', namespace: t.ns, objects }), { wait: true }))
      events.push(event);
    expect(events.at(-1).result.hooks).toMatchObject([{ event: 'post-install', state: 'succeeded' }]);
    const { stderr } = await t.apply(source('2', 'fail'), '--rollback-on-failure');
    expect(stderr).toMatch(
      /post-upgrade hook \S+ \S+: failed[^]*post-rollback hook \S+ \S+: succeeded[^]*rolled back to revision 1/,
    );
    const { revisions } = JSON.parse(ok(await t.trueup(['history -o json -a app -n', t.ns])));
    expect(revisions.map(({ state }) => state)).toEqual(['succeeded', 'failed', 'succeeded']);
  });

  test('run in a sync for a new source, which a failed one holds back, and not for drift', async (context) => {
    const t = await fixture(context);
    const source = (version, simulate) => ({
      'app.yaml': [settings(version), job('migrate', { simulate, backoffLimit: 0 }, hook('pre-apply'))],
    });
    t.write(source('1'));
    const sync = await startService(context, t, ['sync -a app -f app.yaml -n', t.ns]);
    await sync.ready();
    await t.kubectl('delete configmap settings');
    await eventually(() => t.get('ConfigMap', 'settings'));
    expect(sync.all('hook running')).toHaveLength(1);
    t.write(source('2', 'fail'));
    await sync.logged('hook failed');
    expect((await t.get('ConfigMap', 'settings')).data.version).toBe('1');
    t.write(source('3', 'succeed'));
    await eventually(async () => (await t.get('ConfigMap', 'settings')).data.version === '3');
    await sync.ready();
  });
});
