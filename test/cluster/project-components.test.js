// Components in namespaces of their own, a project's rules, and parameters from the cluster.

import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chartFiles, inFolder } from '../support/charts.js';
import { fixture, has, ok, PROJECT } from '../support/fixture.js';
import { hook } from '../support/hooks.js';
import { deployment, job, statefulSet } from '../support/objects.js';
import { eventually, timedOut } from '../support/process.js';
import { startService } from '../support/service.js';

const object = (kind, name, rest) => ({ apiVersion: 'v1', kind, metadata: { name }, ...rest });
const projectOf = (rest) => ({
  'trueup.yaml': JSON.stringify({ apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', ...rest }),
});
const setSecret = (t, stringData, namespace = t.ns) =>
  t.client.apply(
    { group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true },
    { ...object('Secret'), metadata: { name: 'vars', namespace }, stringData },
    { fieldManager: 'test' },
  );
const paramsFrom = [{ kind: 'Secret', name: 'vars' }];

test.runIf(has('helm'))("a chart's namespace is its release's, and an override reaches its hooks", async (context) => {
  const t = await fixture(context);
  const [released, created] = [`${t.ns}-a`, `${t.ns}-b`];
  const marks = 'annotations: {helm.sh/hook: "pre-install,pre-upgrade"}';
  t.write({
    ...inFolder('c', {
      ...chartFiles('c', '1.0.0'),
      'templates/hook.yaml': `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, ${marks}}\ndata: {in: {{ .Release.Namespace }}}`,
    }),
    ...projectOf({
      components: { old: { path: 'c', namespace: released }, new: { path: 'c', namespace: created } },
      overrides: [{ resources: [{ name: 'hook' }], merge: { data: { patched: 'yes' } } }],
    }),
  });
  await t.helm(`install old c -n ${released} --create-namespace`);
  const imported = JSON.parse(ok(await t.trueup('import helm old -A -o json')));
  expect(imported.components.old.namespace).toBe(released);

  expect(await t.refused(PROJECT, `-n ${t.ns} --adopt`)).toMatch(
    new RegExp(`"${created}" does not exist\\s+.*--create-namespace`),
  );
  const { actions } = await t.converge(PROJECT, `-n ${t.ns} --adopt --create-namespace`);
  expect(actions.toSorted()).toEqual([
    'adopt ConfigMap/c',
    'create ConfigMap/c',
    `create Namespace/${created}`,
    'delete Secret/sh.helm.release.v1.old.v1',
  ]);
  for (const namespace of [released, created]) {
    expect((await t.get('ConfigMap', 'hook', namespace)).data).toEqual({ in: namespace, patched: 'yes' });
    expect(await t.list('Secret', namespace)).toEqual([]);
  }
});

test.runIf(has('helm'))(
  'a chart gets no inherited parameter that it forbids, and its notes hide a secret one',
  async (context) => {
    const t = await fixture(context);
    const closed = (properties) => ({ additionalProperties: false, properties });
    const schema = { $ref: '#/$defs/all', $defs: { all: closed({ auth: {}, size: {}, image: closed({ tag: {} }) }) } };
    const own = [
      { kind: 'Secret', name: 'vars', key: 'word', param: 'auth.word' },
      { kind: 'Secret', name: 'vars', key: 'values.yaml' },
      { kind: 'ConfigMap', name: 'absent', optional: true },
    ];
    t.write({
      ...inFolder('c', {
        ...chartFiles('c', '1.0.0'),
        'values.schema.json': JSON.stringify(schema),
        'templates/NOTES.txt': 'Log in with {{ .Values.auth.word }}',
        'templates/map.yaml':
          'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {v: {{ toJson .Values | quote }}}',
      }),
      ...projectOf({
        params: { domain: 'x', image: { tag: 't', registry: 'r' } },
        components: { c: { path: 'c', paramsFrom: own } },
      }),
    });
    await setSecret(t, { word: 'CANARY', 'values.yaml': 'size: 17' });
    const { all } = await t.apply(PROJECT, `-n ${t.ns}`);
    expect(all).toMatch(
      /the parameter domain \(project\) is not used[^]*Log in with \(hidden\)|Log in with \(hidden\)[^]*domain \(project\)/,
    );
    expect(JSON.parse((await t.get('ConfigMap', 'c')).data.v)).toEqual({
      auth: { word: 'CANARY' },
      image: { tag: 't' },
      size: 17,
    });
    expect(await t.refused(PROJECT, `-n ${t.ns} --set c:domain=y`)).toMatch(/domain.* not allowed/);
  },
);

test('what an ignored manager sets is left to it, until another takes it over', async (context) => {
  const t = await fixture(context);
  const declare = (c) => t.write({ 'a.yaml': [object('ConfigMap', 'm', { data: { a: '1', b: '1', c } })] });
  t.write(projectOf({ components: { a: { path: 'a.yaml' } }, ignore: [{ paths: ['data.b'], managers: ['tuner'] }] }));
  const edit = (manager, data) =>
    t.kubectl(`patch configmap m --field-manager ${manager} -p`, JSON.stringify({ data }));
  const [args, data] = [`-n ${t.ns}`, async () => (await t.get('ConfigMap', 'm')).data];
  declare('1');
  await t.converge(PROJECT, args);

  await edit('tuner', { a: 'tuned' });
  await edit('other', { b: 'edited' });
  for (const command of ['status', 'diff', 'diff --verify']) ok(await t.trueup([command, args]));
  declare('2');
  await t.converge(PROJECT, args);
  expect(await data()).toEqual({ a: 'tuned', b: 'edited', c: '2' });

  await edit('other', { a: 'taken' });
  expect((await t.status()).stdout).toContain('data.a');
  await t.converge(PROJECT, args);
  expect(await data()).toEqual({ a: '1', b: 'edited', c: '2' });
});

test('a parameter from a Secret shows in no diff, plan, error, rollback or hook log', async (context) => {
  const t = await fixture(context);
  const container = { name: 'c', image: 'web', env: [{ name: 'URL', value: 'db://u:${password}@db' }] };
  const template = { metadata: { labels: { a: 'b' } }, spec: { containers: [container] } };
  const spec = { replicas: 0, selector: { matchLabels: { a: 'b' } }, template };
  const declare = (value, labels) =>
    t.write({
      'a.yaml': [
        {
          ...object('ConfigMap', 'm', { data: { value, plain: value.length.toString() } }),
          metadata: { name: 'm', labels },
        },
        { ...object('Deployment', 'web', { spec }), apiVersion: 'apps/v1' },
      ],
    });
  t.write(projectOf({ paramsFrom, components: { a: { path: 'a.yaml', substitute: true } } }));
  declare('${password}');
  const args = `-n ${t.ns}`;
  expect(await t.refused(PROJECT, args)).toContain(`paramsFrom[0] names Secret ${t.ns}/vars, which does not exist`);
  await setSecret(t, { password: 'CANARY one!' });
  const outputs = [(await t.converge(PROJECT, args)).all];
  const run = async (command) => {
    outputs.push((await t.trueup([command, args])).all);
    return outputs.at(-1);
  };
  expect(ok(await t.trueup(['render', args]))).toContain('db://u:CANARY one!@db');
  expect(await run('render --offline')).toContain('paramsFrom[0] is left out');
  expect(await run('params')).toMatch(/password +"\(hidden\)" +project \(Secret \S+\/vars\)/);

  await setSecret(t, { password: 'two, CANARY' });
  expect(await run('diff')).toMatch(/data\.value: \(hidden\)[^]*env\[name=URL\]\.value: \(hidden\)/);
  await run('diff -o markdown --out plan.json');
  outputs.push(readFileSync(join(t.folder, 'plan.json'), 'utf8'));
  expect(await run('apply --plan plan.json -o json')).toContain('"succeeded"');
  declare('${password}', { bad: '${password}' });
  expect(await run('apply')).toMatch(/metadata\.labels: Invalid value/);
  // The old value is known only from the live object, and in the rollback only from the history.
  declare('public');
  expect(await run('apply')).toMatch(/data\.plain: "11" → "6"\s+~ data\.value: \(hidden\)/);
  expect(await run('rollback -a app')).toContain('data.value: (hidden)');
  expect((await t.get('ConfigMap', 'm')).data.value).toBe('two, CANARY');
  expect(outputs.join('\n')).not.toContain('CANARY');

  const failing = { simulate: 'fail', backoffLimit: 0, container: { args: ['login as ${password} now'] } };
  t.write({ 'a.yaml': [job('migrate', failing, hook('pre-apply'))] });
  t.relay.intercept = ({ path }, { text }) => path.includes('/log?') && text('refused: two, CANARY\n');
  expect(await run('apply')).toContain('log: refused: (hidden)');

  const from = (source) => t.write(projectOf({ paramsFrom: [source], components: { a: { path: 'a.yaml' } } }));
  for (const [source, message] of [
    [{ name: 'trueup.app' }, "one of trueup's own records"],
    [{ key: 'pasword' }, 'did you mean password?'],
    [{ key: 'password' }, 'is not a YAML map'],
  ]) {
    from({ ...paramsFrom[0], ...source });
    expect(await t.refused(PROJECT, args)).toContain(message);
  }
});

test('a hidden value that outlives its declaration stays hidden, also in what Pods report', async (context) => {
  const t = await fixture(context);
  const optional = [{ ...paramsFrom[0], optional: true }];
  const failing = (value) => ({ simulate: 'image-pull-error', container: { image: `web:${value}` } });
  const declare = (value, ignore) =>
    t.write({
      ...projectOf({ paramsFrom: optional, components: { a: { path: 'a.yaml', substitute: true } }, ignore }),
      'a.yaml': [
        object('ConfigMap', 'm', { data: { value } }),
        deployment('web', failing(value)),
        statefulSet('db', failing(value)),
      ],
    });
  const run = async (command) => (await t.trueup([command, '-n', t.ns])).all;
  declare('${token:=none}', [{ paths: ['data.value'] }]);
  expect(await run('render')).toContain('web:none');
  await setSecret(t, { token: 'CANARY1' });
  await run('apply');
  const pulling = /pulling image "\(hidden\)/g;
  await eventually(async () => (await run('status')).match(pulling)?.length === 2);
  const outputs = [await run('list')];
  expect(outputs[0]).toMatch(pulling);
  declare('plain', [{ paths: ['data.value'] }]);
  await t.converge(PROJECT, `-n ${t.ns}`);
  declare('plain');
  outputs.push(await run('status'), await run('diff'));
  expect(outputs.at(-2).match(pulling)).toHaveLength(2);
  expect(outputs.at(-1)).toContain('data.value: (hidden)');
  t.write({ 'a.yaml': deployment('web', { container: { ports: [{ containerPort: '${token}' }] } }) });
  outputs.push(await t.refused(PROJECT, `-n ${t.ns}`));
  expect(outputs.join('\n')).not.toContain('CANARY');
});

test('a hidden value that only an old ReplicaSet holds stays hidden in a wait, a list and a status', async (context) => {
  const t = await fixture(context);
  t.write(projectOf({ paramsFrom, components: { a: { path: 'a.yaml', substitute: true } } }));
  await setSecret(t, { token: 'canary1' });
  const run = (...command) => t.trueup([...command, '-n', t.ns]);
  // A Deployment repeats why any of its ReplicaSets cannot create a Pod.
  t.write({ 'a.yaml': deployment('web', { pod: { serviceAccountName: '${token}' } }) });
  ok(await run('apply'));
  await eventually(async () => JSON.stringify((await t.get('Deployment', 'web')).status).includes('ReplicaFailure'));
  t.write({ 'a.yaml': deployment('web', { simulate: 'not-ready' }) });
  ok(await run('apply'));
  const listed = await eventually(() => run('list').then((result) => result.all.includes('serviceaccount') && result));
  const waited = await timedOut((timeout) => run('apply --wait', timeout), [/not ready after.*serviceaccount/]);
  for (const { all } of [listed, waited, await run('status')]) {
    expect(all).toContain('serviceaccount "(hidden)" not found');
    expect(all).not.toContain('canary');
  }
});

test('from git, Secrets of other namespaces need trust; a rollback can create a namespace again', async (context) => {
  const t = await fixture(context);
  const declare = (namespace, more) =>
    t.write({
      ...projectOf({ components: { a: { path: 'a.yaml', namespace } }, ...more }),
      'a.yaml': [object('ConfigMap', 'm')],
    });
  for (const suffix of ['a', 'b']) {
    declare(`${t.ns}-${suffix}`);
    ok(await t.apply(PROJECT, `-n ${t.ns} --create-namespace`));
  }
  t.relay.intercept = ({ path }, { status }) => path.endsWith(`/namespaces/${t.ns}-a`) && status(404);
  const planned = await t.trueup(['rollback --dry-run --create-namespace -n', t.ns]);
  expect(planned.all).toMatch(new RegExp(`create +Namespace ${t.ns}-a`));

  declare(undefined, { paramsFrom: [{ ...paramsFrom[0], namespace: 'kube-system', optional: true }] });
  const commit =
    'git init -q && git add a.yaml trueup.yaml && git -c user.name=t -c user.email=t@example.com commit -qm a';
  execSync(commit, { cwd: t.folder, env: t.env });
  const rendering = ['render -n', t.ns, '--git', `file://${t.folder}`];
  expect((await t.trueup(rendering)).stderr).toContain("it reads a Secret outside the app's namespace");
  ok(await t.trueup([...rendering, '--allow-code']));
});

test('a sync follows paramsFrom and values files, and logs no secret', async (context) => {
  const t = await fixture(context);
  const namespace = `${t.ns}-a`;
  const component = { path: 'a.yaml', namespace, substitute: true, valuesFiles: ['values.yaml'] };
  t.write({
    ...projectOf({ paramsFrom, components: { a: component }, ignore: [{ managers: ['tuner'] }] }),
    'values.yaml': 'size: s',
    'a.yaml': [object('ConfigMap', 'm', { data: { token: '${token}', size: '${size}', tuned: 'no' } })],
  });
  await setSecret(t, { token: 'CANARY-1' });
  const sync = await startService(context, t, [`sync -n ${t.ns} --create-namespace --interval 200ms`]);
  const becomes = (data) =>
    eventually(async () => {
      const live = (await t.get('ConfigMap', 'm', namespace))?.data ?? {};
      return Object.entries(data).every(([key, value]) => live[key] === value);
    });
  const edit = (manager, data) =>
    t.kubectl(`patch configmap m -n ${namespace} --field-manager ${manager} -p`, JSON.stringify({ data }));
  await becomes({ token: 'CANARY-1' });
  await setSecret(t, { token: 'CANARY-2' });
  await becomes({ token: 'CANARY-2' });
  await edit('tuner', { tuned: 'yes' });
  await edit('other', { token: 'edited' });
  await becomes({ token: 'CANARY-2', tuned: 'yes' });
  t.write({ 'values.yaml': 'size: m' });
  await becomes({ size: 'm', tuned: 'yes' });
  await sync.ready();
  expect(sync.output() + (await t.status('-o json')).all).not.toContain('CANARY');
});

test('each cluster of a fleet reads its own paramsFrom, and gets every rule', async (context) => {
  const t = await fixture(context);
  const other = `${t.ns}-b`;
  await t.kubectl(`create namespace ${other}`);
  await Promise.all([setSecret(t, { token: 'CANARY-a' }), setSecret(t, { token: 'CANARY-b' }, other)]);
  const at = (namespace) => ({ context: t.config['current-context'], namespace });
  const bare = { clusters: ['b'], jsonPatch: [{ op: 'replace', path: '/metadata/annotations', value: {} }] };
  t.write({
    ...projectOf({
      components: { a: { path: 'a.yaml', substitute: true, paramsFrom } },
      overrides: [{ merge: { data: { top: 'yes' } } }],
      ignore: [{ paths: ['data.top'] }],
      environments: { all: { clusters: { a: at(t.ns), b: at(other) }, overrides: [bare] } },
    }),
    'a.yaml': [object('ConfigMap', 'm', { data: { token: '${token}' } })],
  });
  expect(ok(await t.trueup('render -e all --cluster b'))).toContain('CANARY-b');
  ok(await t.trueup('apply -e all'));
  for (const [namespace, token] of [
    [t.ns, 'CANARY-a'],
    [other, 'CANARY-b'],
  ]) {
    expect(await t.get('ConfigMap', 'm', namespace)).toMatchObject({
      metadata: { annotations: { 'trueup.dev/ignore': 'data.top', 'trueup.dev/hidden': 'data.token' } },
      data: { token, top: 'yes' },
    });
  }
});
