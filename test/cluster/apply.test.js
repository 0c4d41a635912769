import { describe, expect, test } from 'vitest';
import { fixture, ok, paths } from '../support/fixture.js';
import {
  annotated,
  autoscaler,
  configMap,
  crd,
  deployment,
  namespace,
  secret,
  service,
  widget,
} from '../support/objects.js';
import { eventually, timedOut } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';

const kindsWritten = (relay) =>
  relay.requests.filter(isObjectWrite).map(({ path }) => path.split('?')[0].split('/').slice(-2).join('/'));

describe.concurrent('planning', () => {
  test('diff works on an empty cluster, writes nothing, and exits with 1 until the app matches', async (context) => {
    const t = await fixture(context);
    const home = `${t.ns}-home`;
    const source = [configMap('settings'), widget(t.group, 'one'), crd(t.group), namespace(home)];
    const diff = await t.diff(source, '-n', home);
    expect(diff.code).toBe(1);
    expect(diff.stdout).toMatch(
      new RegExp(
        `^sandbox \\(https://127.0.0.1:\\d+\\): app app in namespace ${home}\n\\+ create  ConfigMap ${home}/settings \\(unchecked\\)`,
      ),
    );
    expect(ok(await t.apply(source, '-n', home, '--dry-run'))).toBe(diff.stdout);
    expect(t.relay.writes()).toEqual([]);

    await t.converge(source, '-n', home);
    expect(
      ok(await t.diff(source, '-n', home))
        .trimEnd()
        .split('\n'),
    ).toEqual([expect.any(String), 'No changes: 4 unchanged.']);
  });

  test('an unchanged app costs a request for each kind, however many objects it has', async (context) => {
    const t = await fixture(context);
    const source = [...Array(60).keys()].flatMap((n) => [configMap(`c${n}`), secret(`s${n}`, { key: 'value' })]);
    await t.converge(source);
    expect(t.relay.requests.map(({ path }) => path.split('?')[0].replace(t.ns, 'NS')).sort()).toEqual([
      '/api',
      '/api/v1/namespaces/NS',
      '/api/v1/namespaces/NS/configmaps',
      '/api/v1/namespaces/NS/secrets',
      '/api/v1/namespaces/NS/secrets/trueup.app',
      '/apis',
    ]);
    t.relay.reset();
    ok(await t.diff(source, '--verify'));
    expect(t.relay.requests.filter(({ path }) => path.includes('dryRun'))).toHaveLength(120);
  });

  test('shows changes field by field, and long text line by line', async (context) => {
    const t = await fixture(context);
    const text = (middle) => ['one', 'two', 'three', 'four', middle, 'six'].join('\n');
    await t.converge([deployment('web'), configMap('settings', { 'app.conf': text('five'), old: 'x' })]);
    const changed = [
      deployment('web', { replicas: 3, container: { image: 'registry.example/app:2' } }),
      configMap('settings', { 'app.conf': text('FIVE') }),
    ];
    expect((await t.diff(changed)).stdout.replaceAll(t.ns, 'NS').split('\n').slice(1)).toEqual([
      '~ update  Deployment NS/web',
      '    ~ spec.replicas: 1 → 3',
      '    ~ spec.template.spec.containers[name=main].image: "registry.example/app:1" → "registry.example/app:2"',
      '~ update  ConfigMap NS/settings',
      '    ~ data["app.conf"]:',
      '        @@ line 3',
      '         three',
      '         four',
      '        -five',
      '        +FIVE',
      '         six',
      '        \\ No newline at end of file',
      '    - data.old: "x"',
      'Plan: 2 to update.',
      '',
    ]);
  });

  test('reports every error at once, each with its line, before any write', async (context) => {
    const t = await fixture(context);
    t.write({
      'bad.yaml': `apiVersion: v1
kind: ConfigMap
metadata: {name: fine}
---
apiVersion: v1
kind: Service
metadata: {name: misspelt}
spec:
  ports:
    - port: 80
      targetProt: 8080
---
apiVersion: v1
kind: Service
metadata: {name: invalid}
spec:
  ports:
    - port: 99999
---
apiVersion: apps/v1beta1
kind: Deployment
metadata: {name: outdated}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: lost, namespace: no-such-namespace}
---
apiVersion: v1
kind: Secret
metadata: {name: trueup.app}
`,
    });
    const printed = await t.refused('bad.yaml');
    expect(printed).toMatch(
      /bad\.yaml:11: Service \S+: spec\.ports\[port=80,protocol="TCP"\]\.targetProt: is not a field of Service/,
    );
    expect(printed).toMatch(/bad\.yaml:18: Service \S+: spec\.ports\[0\]\.port: Invalid value: 99999/);
    expect(printed).toMatch(/bad\.yaml:20: .*no kind Deployment in apps\/v1beta1\n.*serves Deployment in apps\/v1/);
    expect(printed).toMatch(/bad\.yaml:26: .*the namespace "no-such-namespace" does not exist/);
    expect(printed).toMatch(/bad\.yaml:30: .*trueup uses for the app's own records/);
  });

  test('finds misspelt fields even where the namespace or the CRD does not exist yet', async (context) => {
    const t = await fixture(context);
    const fresh = { namespace: `${t.ns}-new` };
    const schema = {
      type: 'object',
      properties: { spec: { type: 'object', properties: { size: { type: 'integer' } } } },
    };
    const printed = await t.refused([
      namespace(fresh.namespace),
      deployment('a', { replcas: 1 }, fresh),
      deployment('b', { replcas: 2 }, fresh),
      crd(t.group, { schema }),
      widget(t.group, 'w', { szie: 1 }),
    ]);
    expect(printed.match(/app\.yaml:\d+: \w+ \S+: spec\.(replcas|szie): is not a field/g)).toHaveLength(3);
  });

  test('needs --create-namespace for a missing namespace, which does not become a member', async (context) => {
    const t = await fixture(context);
    const home = `-n ${t.ns}-new`;
    expect(await t.refused([configMap('a')], home)).toContain('--create-namespace');
    expect((await t.converge([configMap('a')], home, '--create-namespace')).actions).toEqual([
      `create Namespace/${t.ns}-new`,
      'create ConfigMap/a',
    ]);
    ok(await t.delete(home));
    expect((await t.get('Namespace', `${t.ns}-new`)).status.phase).toBe('Active');
  });

  test('an object that needs another of the same run is unchecked, not failed', async (context) => {
    const t = await fixture(context);
    const pod = {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'solo' },
      spec: { serviceAccountName: 'runner', containers: [{ name: 'main', image: 'registry.example/app:1' }] },
    };
    expect(await t.refused([pod])).toContain('"runner" not found');
    const { details } = await t.converge([
      pod,
      { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'runner' } },
    ]);
    expect(details['Pod/solo'].unchecked).toContain(`ServiceAccount ${t.ns}/runner`);
  });

  test('an object keeps its identity across API versions', async (context) => {
    const t = await fixture(context);
    const scaler = autoscaler('web');
    await t.converge([{ ...scaler, apiVersion: 'autoscaling/v1' }]);
    const { uid } = (await t.get('HorizontalPodAutoscaler', 'web')).metadata;
    expect((await t.converge([scaler])).actions).toEqual(['update HorizontalPodAutoscaler/web']);
    expect((await t.get('HorizontalPodAutoscaler', 'web')).metadata.uid).toBe(uid);
  });

  test('an object can move to a version that its CRD gains in the same run', async (context) => {
    const t = await fixture(context);
    const definition = crd(t.group);
    await t.converge([definition, widget(t.group, 'one', { size: 1 })]);
    definition.spec.versions.push({ ...definition.spec.versions[0], name: 'v2', storage: false });
    const { actions } = await t.converge([
      definition,
      { ...widget(t.group, 'one', { size: 2 }), apiVersion: `${t.group}/v2` },
    ]);
    expect(actions[1]).toBe('update Widget/one');
    expect((await t.get(`Widget.${t.group}`, 'one')).spec).toEqual({ size: 2 });
  });

  test('names with characters that are special in a URL stay names', async (context) => {
    const t = await fixture(context);
    const name = 'a:b?c#d e&f=g';
    await t.converge([
      { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: { name } },
      configMap('anchor'),
    ]);
    expect((await t.list('Role')).map(({ metadata }) => metadata.name)).toEqual([name]);
    await t.converge([configMap('anchor')]);
    expect(await t.list('Role')).toEqual([]);
  });
});

describe.concurrent('order', () => {
  test('writes containers, then configuration, then workloads, then custom resources; deletes in reverse', async (context) => {
    const t = await fixture(context);
    const there = { namespace: `${t.ns}-b` };
    ok(
      await t.apply([
        widget(t.group, 'w', {}, there),
        deployment('web', {}, there),
        configMap('c', {}, there),
        crd(t.group),
        namespace(there.namespace),
      ]),
    );
    const order = (kinds) =>
      kinds.map((path) => path.split('/')[0]).filter((kind) => kind !== 'customresourcedefinitions');
    expect(order(kindsWritten(t.relay))).toEqual(['namespaces', 'configmaps', 'deployments', 'widgets']);
    t.relay.reset();
    ok(await t.delete());
    expect(order(kindsWritten(t.relay))).toEqual(['widgets', 'deployments', 'configmaps', 'namespaces']);
  });

  test('a failure stops its dependants and pruning, and nothing else', async (context) => {
    const t = await fixture(context);
    await t.converge([configMap('old')]);
    t.relay.intercept = (request, { status }) =>
      isObjectWrite(request) && request.path.includes('/configmaps/needed') && status(403, { message: 'not today' });
    const source = [
      configMap('needed'),
      deployment('needy', { container: { envFrom: [{ configMapRef: { name: 'needed' } }] } }),
      deployment('free'),
      service('free'),
    ];
    const result = await t.apply(source, '-o json');
    expect(result.code).toBe(2);
    expect(JSON.parse(result.stdout).outcomes.map(({ object, state }) => `${object.name} ${state}`)).toEqual([
      'needed failed',
      'needy skipped',
      'free done',
      'free done',
      'old skipped',
    ]);
    expect((await t.status()).stdout).toContain('The last run failed');
    t.relay.intercept = undefined;
    expect((await t.converge(source)).actions).toEqual([
      'create ConfigMap/needed',
      'create Deployment/needy',
      'delete ConfigMap/old',
    ]);
  });

  test('--concurrency bounds the requests under way', async (context) => {
    const t = await fixture(context);
    let [open, most] = [0, 0];
    t.relay.intercept = async ({ path }) => {
      if (!path.includes('/configmaps/')) return;
      most = Math.max(most, ++open);
      await new Promise((resolve) => setTimeout(resolve, 100));
      open--;
    };
    ok(
      await t.apply(
        [...Array(12).keys()].map((n) => configMap(`c${n}`)),
        '--concurrency 3',
      ),
    );
    expect(most).toBe(3);
  });

  test('depends-on waits for readiness, and reverses for deletion', async (context) => {
    const t = await fixture(context);
    const source = (simulate) => [
      configMap('late', {}, annotated({ 'depends-on': 'Deployment/db' })),
      deployment('db', { simulate }),
      widget(t.group, 'free'),
      crd(t.group),
    ];
    const stuck = await timedOut((timeout) => t.apply(source('not-ready'), timeout), [/db is not ready/], 4);
    expect([stuck.code, stuck.stderr]).toEqual([
      2,
      expect.stringMatching(/skipped ConfigMap \S+late: Deployment \S+db is not ready/),
    ]);
    expect([await t.get('ConfigMap', 'late'), await t.get(`Widget.${t.group}`, 'free')]).toEqual([
      undefined,
      expect.anything(),
    ]);
    await t.converge(source());
    t.relay.reset();
    ok(await t.delete());
    expect(kindsWritten(t.relay).filter((path) => /late|db/.test(path))).toEqual(['configmaps/late', 'deployments/db']);
  });

  test('a cycle is printed as a path, and an unknown dependency is named', async (context) => {
    const t = await fixture(context);
    const after = (name, target) => configMap(name, {}, annotated({ 'depends-on': target }));
    const printed = await t.refused([
      after('a', 'ConfigMap/b'),
      after('b', `configmap/${t.ns}/c`),
      after('c', `/namespaces/${t.ns}/ConfigMap/a`),
      after('d', 'Secret/nowhere'),
    ]);
    expect(printed.replaceAll(`${t.ns}/`, '')).toContain(
      'cycle: ConfigMap a -> ConfigMap b -> ConfigMap c -> ConfigMap a',
    );
    expect(printed).toContain('depends on Secret/nowhere, which is not an object of the app');
  });
});

describe.concurrent('updating', () => {
  test('update: recreate consents to replacement, but only when it is needed', async (context) => {
    const t = await fixture(context);
    const version = (colour, labels) => [
      { ...configMap('frozen', { colour }, { labels, ...annotated({ update: 'recreate' }) }), immutable: true },
    ];
    await t.converge(version('teal'));
    expect((await t.converge(version('teal', { a: 'b' }))).actions).toEqual(['update ConfigMap/frozen']);
    expect((await t.converge(version('plum'))).actions).toEqual(['replace ConfigMap/frozen']);
  });

  const binding = (role) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'RoleBinding',
    metadata: { name: 'x' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: role },
  });
  const pod = (value) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'x' },
    spec: {
      containers: [
        {
          name: 'main',
          image: 'registry.example/app:1',
          env: [
            { name: 'A', value },
            { name: 'TOKEN', value: 'CANARY' },
          ],
        },
      ],
    },
  });
  test.for([
    ["a binding's role", binding('view'), binding('edit')],
    ["a Service's address", service('x'), service('x', { clusterIP: 'None' })],
    ["a Secret's type", secret('x', { a: 'CANARY' }), { ...secret('x', { a: 'CANARY' }), type: 'example.com/other' }],
    ["a Pod's environment", pod('1'), pod('2')],
  ])('recognises the immutability of %s', async ([, before, after], context) => {
    const t = await fixture(context);
    await eventually(() => t.get('ServiceAccount', 'default'));
    await t.converge([before]);
    const printed = await t.refused([after]);
    expect([printed.includes('needs replacing'), printed.includes('CANARY')]).toEqual([true, false]);
    expect((await t.converge([after], '--replace')).actions).toEqual([`replace ${after.kind}/x`]);
  });

  test('--replace deletes nothing for an invalid object, or one annotated keep', async (context) => {
    const t = await fixture(context);
    const moved = (name, metadata, container) => {
      const object = deployment(name, { container }, metadata);
      object.spec.selector.matchLabels.app = object.spec.template.metadata.labels.app = 'other';
      return object;
    };
    await t.converge([deployment('a'), deployment('b', {}, annotated({ keep: 'true' }))]);
    const printed = await t.refused(
      [moved('a', {}, { name: 'Not Valid' }), moved('b', annotated({ keep: 'true' }))],
      '--replace --allow-data-loss',
    );
    expect(printed).toMatch(/Deployment \S+\/a: spec\.template\.spec\.containers\[0\]\.name: Invalid value/);
    expect(printed).toMatch(/Deployment \S+\/b: needs replacing, but must not be deleted: it is annotated/);
  });

  test('update: on-delete creates and never updates', async (context) => {
    const t = await fixture(context);
    const seed = (colour, more) => [
      configMap('seed', { colour, other: 'x' }, annotated({ update: 'on-delete', ...more })),
      configMap('anchor'),
    ];
    await t.converge(seed('teal'));
    await t.kubectl('patch configmap seed -p', '{"data":{"other":"edited"}}');
    const before = await t.get('ConfigMap', 'seed');
    for (const flags of [[], ['--verify']]) expect((await t.converge(seed('plum'), ...flags)).actions).toEqual([]);
    expect(await t.get('ConfigMap', 'seed')).toEqual(before);
    expect(ok(await t.status())).toContain('no drift');

    expect(paths((await t.converge(seed('plum', { keep: 'false' }))).details['ConfigMap/seed'])).toEqual([
      'add metadata.annotations["trueup.dev/keep"]',
    ]);
    expect((await t.get('ConfigMap', 'seed')).data).toEqual(before.data);
    await t.kubectl('delete configmap seed');
    await t.converge(seed('plum'));
    expect((await t.get('ConfigMap', 'seed')).data.colour).toBe('plum');
  });

  test('update: on-delete adopts an object as it stands', async (context) => {
    const t = await fixture(context);
    await t.kubectl('apply -f -', secret('generated', { key: 'first', extra: 'x' }));
    const { data } = await t.get('Secret', 'generated');
    await t.converge([secret('generated', { key: 'second' }, annotated({ update: 'on-delete' }))]);
    const after = await t.get('Secret', 'generated');
    expect([after.data, JSON.stringify(after.metadata).includes('first')]).toEqual([data, false]);
  });

  test('an object that is terminating is awaited and created again', async (context) => {
    const t = await fixture(context);
    await t.converge([configMap('held')]);
    await t.kubectl('patch configmap held -p', '{"metadata":{"finalizers":["example.com/hold"]}}');
    await t.kubectl('delete configmap held --wait=false');
    const stuck = await timedOut((timeout) => t.apply([configMap('held')], timeout), [/is still terminating/]);
    expect(stuck.stderr).toContain('is still terminating: held by the finalizer example.com/hold');
    const waiting = t.apply([configMap('held')]);
    await eventually(() => waiting.output().includes('waiting for ConfigMap'));
    await t.kubectl('patch configmap held -p', '{"metadata":{"finalizers":null}}');
    ok(await waiting);
    expect((await t.get('ConfigMap', 'held')).metadata.deletionTimestamp).toBeUndefined();
  });

  test('a namespace that is terminating, and is not declared, is refused', async (context) => {
    const t = await fixture(context);
    const there = `${t.ns}-b`;
    await t.kubectl('create namespace', there);
    await t.converge([configMap('held', {}, { namespace: there, finalizers: ['example.com/hold'] })]);
    await t.kubectl('delete --wait=false namespace', there);
    expect(await t.refused([configMap('held', {}, { namespace: there, finalizers: ['example.com/hold'] })])).toContain(
      `Namespace ${there}: is terminating`,
    );
  });
});
