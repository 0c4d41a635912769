import { closeSync, openSync, renameSync, rmSync, symlinkSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { fixture, has, ok } from '../support/fixture.js';
import { repository } from '../support/git.js';
import { configMap, crd, deployment, namespace, secret, widget } from '../support/objects.js';
import { asText, eventually } from '../support/process.js';
import { loginAs, startService } from '../support/service.js';

const many = (prefix, count) => Array.from({ length: count }, (_, index) => configMap(`${prefix}-${index}`));
const names = async (t) =>
  (await t.list('ConfigMap')).map(({ metadata }) => metadata.name).filter((name) => name !== 'kube-root-ca.crt');
const colourOf = async (t, name) => (await t.get('ConfigMap', name))?.data.colour;
const turns = (t, name, colour) => eventually(async () => (await colourOf(t, name)) === colour);

describe.concurrent('sync from files', () => {
  test("follows a mounted ConfigMap's swap of links", async (context) => {
    const t = await fixture(context);
    const mount = join(
      t.write({ 'mount/..1/app.yaml': configMap('a'), 'mount/..2/app.yaml': configMap('a', { colour: 'pink' }) }),
      'mount',
    );
    symlinkSync('..1', join(mount, '..data'));
    symlinkSync('..data/app.yaml', join(mount, 'app.yaml'));
    await (await startService(context, t, ['sync -a app -n', t.ns, '-f mount'])).ready();
    symlinkSync('..2', join(mount, '..next'));
    renameSync(join(mount, '..next'), join(mount, '..data'));
    rmSync(join(mount, '..1'), { recursive: true });
    await turns(t, 'a', 'pink');
  });

  test('a file that is half written, or emptied, prunes nothing', async (context) => {
    const t = await fixture(context);
    t.write({ 'app/a.yaml': many('a', 3), 'app/b.yaml': many('b', 1) });
    const sync = await startService(context, t, ['sync -a app -n', t.ns, '-f app']);
    await sync.ready();

    t.write({ 'app/a.yaml': many('a', 1) });
    await sleep(1500);
    t.write({ 'app/a.yaml': many('a', 4) });
    await turns(t, 'a-3', 'teal');

    t.write({ 'app/b.yaml': '' });
    await sync.logged('source refused', {
      problems: /b.yaml.*holds no object, but earlier declared 1 object of the app/,
    });
    if (process.platform === 'linux') {
      const file = openSync(join(t.folder, 'app/b.yaml'), 'w');
      writeSync(file, asText(configMap('b-1')));
      await sync.logged('source refused', { problems: /open for writing/ });
      writeSync(file, `---\n${asText(configMap('b-0'))}`);
      closeSync(file);
      await turns(t, 'b-1', 'teal');
    }
    expect(sync.all('pruned')).toEqual([]);

    rmSync(join(t.folder, 'app/b.yaml'));
    await sync.logged('pruned', { object: `ConfigMap ${t.ns}/b-0` });
  });

  test.runIf(has('kustomize', 'jsonnet'))('notices a change to the project, a base or an import', async (context) => {
    const t = await fixture(context);
    const object = (name, colour) =>
      `{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: '${name}' }, data: { colour: ${colour} } }`;
    const project = (extra) => ({
      apiVersion: 'trueup.dev/v1',
      kind: 'Project',
      name: 'app',
      components: {
        k: { path: 'overlay' },
        j: { path: 'main.jsonnet' },
        m: { path: 'main.ts' },
        e: { path: 'esm.mjs' },
      },
      params: { colour: 'teal' },
      environments: { dev: { namespace: t.ns } },
      ...extra,
    });
    t.write({
      'trueup.yaml': project(),
      'overlay/kustomization.yaml': 'resources: [../base]',
      'base/kustomization.yaml': 'resources: [k.yaml]',
      'base/k.yaml': configMap('k'),
      'main.jsonnet': object('j', "import 'colour.libsonnet'"),
      'lib/colour.libsonnet': "'teal'",
      'main.ts': `import { colour } from './colour.js';\nexport default ({ params }) => [${object('m', 'colour')}, ${object('p', 'params.colour')}];`,
      'colour.ts': "export const colour = 'teal';",
      'esm.mjs': `import { colour } from './colour.mjs';\nexport default ${object('e', 'colour')};`,
      'colour.mjs': "export const colour = 'teal';",
    });
    const sync = await startService(context, t, ['sync -e dev']);
    await sync.ready();
    for (const [name, files] of Object.entries({
      k: { 'base/k.yaml': configMap('k', { colour: 'pink' }) },
      j: { 'lib/colour.libsonnet': "'pink'" },
      m: { 'colour.ts': "export const colour = 'pink';" },
      e: { 'colour.mjs': "export const colour = 'pink';" },
      p: { 'trueup.yaml': project({ params: { colour: 'pink' } }) },
    })) {
      t.write(files);
      await turns(t, name, 'pink');
    }
    t.write({ 'colour.mjs': 'export const colour = process.exit(0);' });
    await sync.logged('source refused', { problems: /ended without a result/ });
    t.write({ 'trueup.yaml': project({ name: 'other' }) });
    await sync.logged('source refused', { problems: /no longer names the app app/ });
  });
});

describe.concurrent('a sync that starts on a broken source', () => {
  const broken = async (context, ...flags) => {
    const t = await fixture(context);
    const components = { db: { path: 'db.yaml' }, web: { path: 'web.yaml' } };
    const project = { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components };
    t.write({ 'trueup.yaml': project, 'db.yaml': configMap('db'), 'web.yaml': configMap('web') });
    ok(await t.trueup(['apply -n', t.ns, ...flags]));
    await t.kubectl('delete cm db web');
    t.write({ 'web.yaml': 'kind: [' });
    return { t, sync: await startService(context, t, ['sync -c web -n', t.ns, ...flags]) };
  };

  test('keeps to its components', async (context) => {
    const { t, sync } = await broken(context);
    await sync.logged('in step');
    expect(await names(t)).toEqual(['web']);
  });

  test('says so if there is no revision to enforce', async (context) => {
    const { sync } = await broken(context, '--history 0');
    await sync.logged('nothing is enforced, since the history has no revision');
    expect((await sync.probe('/readyz')).text).toContain('nothing is enforced');
  });
});

describe.concurrent('sync from git', () => {
  test('a bad commit changes nothing, and the last good one stays enforced, through a restart too', async (context) => {
    const t = await fixture(context);
    const repo = await repository(t);
    const start = () => startService(context, t, ['sync -a app -n', t.ns, ...repo.flags, '--path deploy']);
    const good = await repo.commit({
      'deploy/app.yaml': [configMap('a'), configMap('b')],
      'elsewhere.yaml': configMap('c'),
    });
    const sync = await start();
    await sync.ready();
    expect(ok(await t.trueup(['history -a app -n', t.ns]))).toContain(good.slice(0, 8));

    const pink = configMap('a', { colour: 'pink' });
    for (const [content, problems] of [
      [`${asText(pink)}---\nkind: [`, /deploy\/app.yaml/],
      [[pink, deployment('web', { replicaz: 1 })], /"file":"deploy\/app.yaml","line":\d+.*is not a field/],
      [[pink, deployment('web', { replicas: -1 })], /greater than or equal to 0/],
      [[pink, { ...configMap('b'), kind: 'ConfigMop' }], /has no kind/],
      ['# nothing', /holds no objects/],
    ]) {
      await sync.logged('source refused', {
        commit: await repo.commit({ 'deploy/app.yaml': content }),
        enforced: good,
        problems,
      });
    }
    await t.kubectl('delete cm b --wait=false');
    await sync.logged('drift repaired');
    expect((await sync.probe('/readyz')).text).toContain('the source is refused');
    await eventually(async () =>
      /at commit \w+\.\nCommit \w+ is refused.*\nerror: the source holds no objects/.test((await t.status()).stdout),
    );

    await sync.stop();
    await t.kubectl('delete cm b');
    const again = await start();
    await again.logged('enforcing a revision from the history', { commit: good });
    await turns(t, 'b', 'teal');
    expect([await names(t), await colourOf(t, 'a')]).toEqual([['a', 'b'], 'teal']);

    const fix = await repo.commit({ 'deploy/app.yaml': pink });
    await again.ready();
    expect([await names(t), await colourOf(t, 'a')]).toEqual([['a'], 'pink']);
    await eventually(async () => JSON.parse((await t.status('-o json')).stdout).sync.commit === fix);
  });

  test('a large prune is held back until it is allowed, however much the same commit adds', async (context) => {
    const t = await fixture(context);
    const repo = await repository(t);
    const start = () => startService(context, t, ['sync -a app -n', t.ns, ...repo.flags]);
    await repo.commit({ 'app.yaml': many('old', 12) });
    const sync = await start();
    await sync.ready();
    expect((await t.trueup(['allow-prune -a app -n', t.ns])).stderr).toContain('no prune');

    sync.mark();
    await repo.commit({ 'app.yaml': many('new', 30) });
    await sync.logged('prune held back', { count: 12 });
    await sync.logged('in step, but for a held prune');
    await sync.stop();
    const again = await start();
    await again.logged('in step, but for a held prune');
    expect(await names(t)).toHaveLength(42);
    await eventually(async () => (await again.probe('/readyz')).text === 'a prune of 12 objects is held back\n');
    await eventually(async () => (await t.status()).stdout.includes('`trueup allow-prune`'));

    expect(ok(await t.trueup(['allow-prune -a app -n', t.ns]))).toContain('old-11');
    await again.ready();
    expect(await names(t)).toHaveLength(30);
  });

  test.runIf(has('kustomize', 'helm'))(
    'nothing outside the checkout is read, and no code runs without --allow-code',
    async (context) => {
      const t = await fixture(context);
      const repo = await repository(t);
      const outside = join(
        t.write({ 'outside/kustomization.yaml': 'resources: [a.yaml]', 'outside/a.yaml': configMap('leaked') }),
        'outside',
      );
      const project = (path) => ({
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'app',
        components: { c: { path } },
      });
      await repo.commit({
        'trueup.yaml': project('plain'),
        'plain/a.yaml': configMap('a'),
        'code.js': `require('node:fs').writeFileSync(${JSON.stringify(join(outside, 'ran'))}, ''); module.exports = ${JSON.stringify(configMap('coded'))};`,
        'main.jsonnet': `importstr '${outside}/a.yaml'`,
        'up/kustomization.yaml': `Resources: [${'../'.repeat(12)}${outside}]`,
        'remote/kustomization.yaml': `resources: ["file://${outside}"]`,
        'chart/Chart.yaml': 'apiVersion: v2\nname: c\nversion: 1.0.0',
        'chart/templates/a.yaml': configMap('a'),
        'linked/a.yaml': configMap('a'),
      });
      symlinkSync(join(outside, 'a.yaml'), join(repo.folder, 'linked/link.yaml'));
      symlinkSync(join(outside, 'a.yaml'), join(repo.folder, 'chart/templates/link.yaml'));
      await repo.commit({});
      const sync = await startService(context, t, ['sync -n', t.ns, ...repo.flags]);
      await sync.ready();

      for (const [path, problems] of [
        [outside, /is outside the checkout/],
        ['..', /is outside the checkout/],
        ['up', /is outside the checkout/],
        ['linked', /link to nothing inside the checkout/],
        ['chart', /link to nothing inside the checkout/],
        ['remote', /--allow-code/],
        ['main.jsonnet', /--allow-code/],
        ['code.js', /--allow-code/],
      ]) {
        await sync.logged('source refused', { commit: await repo.commit({ 'trueup.yaml': project(path) }), problems });
      }
      expect(await names(t)).toEqual(['a']);
      expect(() => rmSync(join(outside, 'ran'))).toThrow('ENOENT');
      await sync.stop();
      await (await startService(context, t, ['sync -n', t.ns, ...repo.flags, '--allow-code'])).ready();
      expect(await names(t)).toEqual(['coded']);
    },
  );

  test('a login in the URL is never shown', async (context) => {
    const t = await fixture(context);
    const git = ['--git', 'https://me:planted-marker@127.0.0.1:1/app.git'];
    const sync = await startService(context, t, ['sync -a app -n', t.ns, ...git]);
    await sync.logged('source refused', { problems: /cannot fetch/ });
    const status = await eventually(async () => /.*cannot fetch.*/s.exec((await t.status()).all)?.[0]);
    const install = await t.trueup(['install sync -a app -n', t.ns, ...git]);
    expect(install.code).toBe(2);
    expect(sync.output() + status + install.all).not.toContain('planted-marker');
  });
});

test.concurrent('install sync prints manifests that run with the rights of their ServiceAccount, and no more', async (context) => {
  const t = await fixture(context);
  const repo = await repository(t);
  const [home, rbac] = [`${t.ns}-home`, 'rbac.authorization.k8s.io'];
  const app = [
    namespace(home),
    crd(t.group),
    widget(t.group, 'w'),
    deployment('web'),
    configMap('a', undefined, { namespace: t.ns }),
    {
      apiVersion: `${rbac}/v1`,
      kind: 'Role',
      metadata: { name: 'reader' },
      rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'RoleBinding',
      metadata: { name: 'reader' },
      roleRef: { apiGroup: rbac, kind: 'Role', name: 'reader' },
      subjects: [],
    },
  ];
  await repo.commit({ 'app.yaml': [...app, secret('login', { password: 'planted-marker' })] });
  const printed = ok(
    await t.trueup(['install sync -a app -n', home, ...repo.flags, '--max-prune 5 --git-secret login']),
  );
  expect(printed).not.toContain('planted-marker');
  ok(await t.trueup(['apply -a installer -n', t.ns, '-f - --wait'], { input: printed }));
  expect(
    await t.kubectl(
      'label ns',
      home,
      'pod-security.kubernetes.io/enforce=restricted --dry-run=server --warnings-as-errors',
    ),
  ).toContain('labeled');
  ok(await t.trueup(['delete -a installer --orphan -n', t.ns]));

  const { args } = (await t.get('Deployment', 'trueup-sync-app', home)).spec.template.spec.containers[0];
  expect(args).toEqual(expect.arrayContaining(['--leader-elect', '--max-prune=5', '--listen=:8080']));
  const sync = await startService(context, t, args.slice(0, -1), await loginAs(t, 'trueup-sync-app', home));
  await sync.ready();
  await t.kubectl('delete cm a --wait=false');
  await t.kubectl('delete rolebinding/reader role/reader --wait=false -n', home);
  await eventually(() => sync.all('drift repaired').length === 3);
  await repo.commit({ 'app.yaml': app });
  await sync.logged('pruned');
  await sync.stop();
  expect(sync.output()).not.toMatch(/"level":"(warn|error)"/);

  const may = (action) =>
    t.kubectl('auth can-i', action, '--as', `system:serviceaccount:${home}:trueup-sync-app`).then(
      () => true,
      () => false,
    );
  const forbidden = [
    'get secrets',
    'list secrets',
    'get secrets -n kube-system',
    `create pods -n ${home}`,
    'delete namespaces/default',
    'create deployments',
    'patch crd/other',
    'create clusterrolebindings',
  ];
  expect(await Promise.all(forbidden.map(may))).toEqual(forbidden.map(() => false));
});

test.concurrent('install sync carries files in a ConfigMap, unless they hold a Secret', async (context) => {
  const t = await fixture(context);
  t.write({ 'plain.yaml': configMap('a'), 'secret.yaml': secret('s', { password: 'planted-marker' }) });
  const install = (...files) => t.trueup(['install sync -a app -o json -n', t.ns, ...files]);
  const { items } = JSON.parse(ok(await install('-f plain.yaml')));
  expect(items.map(({ kind }) => kind)).toEqual(['ConfigMap', 'ServiceAccount', 'Role', 'RoleBinding', 'Deployment']);
  expect(items[0].data['app.yaml']).toContain('colour: teal');
  expect((await install('-f plain.yaml -c web')).stderr).toContain('-c needs --git');
  const withSecret = await install('-f plain.yaml -f secret.yaml');
  expect(withSecret.stderr).toContain('kubectl create secret');
  expect(withSecret.all).not.toMatch(new RegExp(`planted-marker|${btoa('planted-marker')}`));
});
