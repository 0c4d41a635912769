import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fixture, ok, PROJECT } from '../support/fixture.js';
import { configMap, crd, deployment, namespace, secret, widget } from '../support/objects.js';
import { isObjectWrite } from '../support/relay.js';

/** Each component is a file of objects. `settings` has more for any of them, and for the project. */
function project(t, objects, { components: more = {}, ...settings } = {}) {
  const components = Object.fromEntries(
    Object.keys(objects).map((name) => [name, { path: `${name}.yaml`, ...more[name] }]),
  );
  t.write({
    ...Object.fromEntries(Object.entries(objects).map(([name, content]) => [`${name}.yaml`, content])),
    'trueup.yaml': {
      apiVersion: 'trueup.dev/v1',
      kind: 'Project',
      name: 'app',
      components,
      environments: { dev: { namespace: t.ns } },
      ...settings,
    },
  });
}

describe.concurrent('a project', () => {
  test("goes to its environment's context from any folder, and nowhere else", async (context) => {
    const t = await fixture(context);
    const server = t.config.clusters[0].cluster.server;
    t.config.clusters.push({ name: 'elsewhere', cluster: { server: 'https://127.0.0.1:1' } });
    t.config.contexts.push({ name: 'elsewhere', context: { cluster: 'elsewhere' } });
    t.write({ '.kubeconfig': { ...t.config, 'current-context': 'elsewhere' }, 'deep/down/.keep': '' });
    const environments = {
      dev: { context: 'sandbox', namespace: t.ns },
      pinned: { context: 'sandbox', server: 'https://127.0.0.1:2' },
      right: { context: 'x', server: `${server}/`, namespace: t.ns },
    };
    project(t, { web: [configMap('a')] }, { environments });
    expect(ok(await t.trueup('apply -e dev', { cwd: join(t.folder, 'deep/down') }))).toContain('1 created');
    ok(await t.trueup(['status -e right --context sandbox --project', t.folder], { cwd: '/' }));
    expect(ok(await t.trueup('render -e dev --context elsewhere'))).toContain('kind: ConfigMap');
    for (const [flags, message] of [
      ['-e pinned', /trueup\.yaml:\d+: the environment pinned is pinned to https:\/\/127\.0\.0\.1:2/],
      ['-e dev --context elsewhere', /has the context sandbox, but --context says elsewhere/],
      ['-e dev -n default', /but --namespace says default/],
      ['--yes', /has environments, so one must be chosen/],
      ['-e deb', /did you mean dev/],
      ['-e dev -c wbe', /did you mean web/],
      ['-e dev -f web.yaml', /cannot be used with a project/],
    ]) {
      expect(await t.refused(PROJECT, flags)).toMatch(message);
    }
  });

  test('-c applies one component, and prunes only within it', async (context) => {
    const t = await fixture(context);
    project(t, {
      db: [configMap('db'), secret('db-old', {})],
      web: [configMap('web'), configMap('web-old'), configMap('moving')],
    });
    await t.converge(PROJECT, '-e dev');
    project(t, { db: [configMap('db', { v: '2' }), configMap('moving')], web: [configMap('web', { v: '2' })] });
    expect((await t.converge(PROJECT, '-e dev -c web')).actions).toEqual([
      'update ConfigMap/web',
      'delete ConfigMap/web-old',
    ]);
    expect(ok(await t.status())).toContain('4 of 4 objects ready');
    expect((await t.converge(PROJECT, '-e dev')).actions).toEqual([
      'update ConfigMap/db',
      'update ConfigMap/moving',
      'delete Secret/db-old',
    ]);

    expect(ok(await t.trueup('rollback -e dev'))).toContain('1 created, 2 updated, 1 unchanged');
    t.write({ 'db.yaml': 'broken: [' });
    expect((await t.diff(PROJECT, '-e dev -c web')).code).toBe(0);
    project(t, { db: [], web: [configMap('web', { v: '2' })] }, { components: { db: { enabled: false } } });
    expect((await t.converge(PROJECT, '-e dev')).actions).toEqual([
      'delete ConfigMap/db',
      'delete ConfigMap/moving',
      'delete Secret/db-old',
    ]);
  });

  test('-c prunes nothing that may have moved, and names a dependency that is not there', async (context) => {
    const t = await fixture(context);
    project(
      t,
      { db: [configMap('db')], web: [configMap('web'), configMap('moving')] },
      { components: { web: { dependsOn: ['db'] } } },
    );
    expect((await t.converge(PROJECT, '-e dev -c web')).warnings[0].message).toContain(
      'db has no objects in the cluster',
    );
    t.write({ 'web.yaml': configMap('web'), 'db.yaml': 'broken: [' });
    expect((await t.converge(PROJECT, '-e dev -c web')).actions).toEqual([]);
  });

  test('a revision from -c carries the other components, and is not good while one of them is bad', async (context) => {
    const t = await fixture(context);
    const declare = (v, simulate, settings) =>
      project(t, { db: [configMap('db', { v })], web: [deployment('web', { simulate }), configMap('page')] }, settings);
    declare('1');
    ok(await t.apply(PROJECT, '-e dev --wait'));
    declare('2', 'crash-loop');
    expect((await t.apply(PROJECT, '-e dev -c web --wait')).code).toBe(2);
    await t.kubectl('delete configmap page');
    ok(await t.apply(PROJECT, '-e dev -c db --wait'));
    expect(ok(await t.trueup('rollback 3 -e dev --dry-run'))).toContain('1 to create, 2 unchanged');

    await t.kubectl('patch configmap db -p', '{"data":{"v":"hotfix"}}');
    declare('2', 'image-pull-error', { readiness: [{ kind: 'Deployment', ready: 'false' }] });
    expect((await t.apply(PROJECT, '-e dev -c web --rollback-on-failure')).stderr).toContain(
      'was rolled back to revision 1',
    );
    expect((await t.get('ConfigMap', 'db')).data).toEqual({ v: 'hotfix' });
  });

  test('dependsOn waits for readiness, with -c too, and reverses for deletion', async (context) => {
    const t = await fixture(context);
    const there = { namespace: `${t.ns}-b` };
    const declare = (simulate) =>
      project(
        t,
        { db: [deployment('db', { simulate }, there)], api: [], web: [configMap('web'), namespace(there.namespace)] },
        { components: { web: { dependsOn: ['api'] }, api: { dependsOn: ['db'] } } },
      );
    declare('crash-loop');
    for (const flags of ['-e dev', '-e dev -c web'])
      expect((await t.apply(PROJECT, flags)).stderr).toMatch(
        /skipped ConfigMap \S+: component db is not ready[^]*CrashLoopBackOff/,
      );
    declare();
    await t.converge(PROJECT, '-e dev');
    t.relay.reset();
    ok(await t.trueup('delete -e dev'));
    expect(t.relay.requests.filter(isObjectWrite).map(({ path }) => path.split('/').at(-2))).toEqual([
      'configmaps',
      'deployments',
      'namespaces',
    ]);
  });

  test('restartOnConfigChange rolls the workloads that use what changed, and no others', async (context) => {
    const t = await fixture(context);
    const using = (name, source) => deployment(name, { replicas: 0, container: { envFrom: [source] } });
    const web = (v) => [
      using('a', { configMapRef: { name: 'c' } }),
      using('b', { secretRef: { name: 's' } }),
      deployment('neither', { replicas: 0, minReadySeconds: v }),
    ];
    const apply = async (c, s, v, ...flags) => {
      project(
        t,
        { config: [configMap('c', { v: c[0] }, { labels: { l: c[1] } }), secret('s', { v: s })], web: web(v) },
        { restartOnConfigChange: true },
      );
      return (await t.converge(PROJECT, '-e dev', ...flags)).actions.map((action) => action.split('/')[1]);
    };
    await apply('1x', '1', 1);
    expect(await apply('2x', '1', 1)).toEqual(['c', 'a']);
    expect(await apply('2y', '2', 1)).toEqual(['c', 's', 'b']);
    expect(await apply('3y', '2', 2, '-c web')).toEqual(['neither']);
    expect(await apply('3y', '2', 2)).toEqual(['c', 'a']);
    expect(ok(await t.trueup('rollback -e dev'))).toContain('2 updated');
  });

  test('readiness rules in CEL serve --wait, and status without the project', async (context) => {
    const t = await fixture(context);
    const readiness = [
      {
        kind: `Widget.${t.group}`,
        ready: 'status.count == spec.count - 1',
        failed: 'status.?phase.orValue("") == "Broken"',
      },
    ];
    project(t, { w: [crd(t.group), widget(t.group, 'w', { count: 3 })] }, { readiness });
    const report = (status) => t.kubectl(`patch widgets.${t.group} w --type=merge -p`, JSON.stringify({ status }));
    expect((await t.apply(PROJECT, '-e dev --wait --timeout 4s')).stderr).toContain(
      'status.count == spec.count - 1 is not true yet (No such key: count)',
    );
    await report({ phase: 'Broken' });
    expect((await t.apply(PROJECT, '-e dev --wait')).stderr).toContain('will not become ready');
    expect((await t.status()).stdout).toMatch(/Widget \S+ +failed/);
    await report({ phase: 'Fine', count: 2 });
    ok(await t.apply(PROJECT, '-e dev --wait'));
  });

  test('from init works as it stands', async (context) => {
    const t = await fixture(context);
    ok(await t.trueup(`init -a ${t.ns}`));
    expect((await t.converge(PROJECT, '-e dev --create-namespace')).actions).toContain('create ConfigMap/hello');
    expect((await t.trueup('init')).stderr).toContain('exists already');
  });
});
