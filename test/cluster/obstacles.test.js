// One run is enough: it clears what stands in its own way, and keeps what its Pods still need.

import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fixture, ok } from '../support/fixture.js';
import { annotated, configMap, crd, deployment, job, secret, service, widget } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { startService } from '../support/service.js';

const ADMISSION = 'admissionregistration.k8s.io/v1';
const inNamespace = (t) => ({ matchLabels: { 'kubernetes.io/metadata.name': t.ns } });
const onConfigMaps = (...operations) => [
  { apiGroups: [''], apiVersions: ['v1'], operations, resources: ['configmaps'] },
];
const objectSelector = { matchLabels: { tiered: 'true' } };
const tiered = (name, k) => configMap(name, { k }, { labels: { tiered: 'true' } });

const policy = (t, expression, { suffix = '', operations = ['CREATE', 'UPDATE'] } = {}) => [
  {
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicy',
    metadata: { name: t.ns + suffix },
    spec: { matchConstraints: { resourceRules: onConfigMaps(...operations) }, validations: [{ expression }] },
  },
  {
    apiVersion: ADMISSION,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name: t.ns + suffix },
    spec: {
      policyName: t.ns + suffix,
      validationActions: ['Deny'],
      matchResources: { namespaceSelector: inNamespace(t), objectSelector },
    },
  },
];

const untilRefused = (t, ...args) => eventually(() => t.kubectl(...args).then(() => false, Boolean));
const written = (t) =>
  t.relay.writes().map(({ method, path }) => `${method} ${path.split('?')[0].split('/').slice(-2).join('/')}`);

/** Applies, and returns the plan's changes by name and the writes in their order. */
async function applied(t, source, ...flags) {
  t.relay.reset();
  const { changes } = JSON.parse(ok(await t.apply(source, '-o json', ...flags)));
  return { changes: Object.fromEntries(changes.map((one) => [one.object.name, one])), order: written(t) };
}

describe.concurrent('what a run removes from its own way', () => {
  test('a policy is loosened before what it refuses, and another is tightened after', async (context) => {
    const t = await fixture(context);
    const strict = policy(t, "object.data.k == 'a'");
    await t.converge([...strict, tiered('c', 'a')]);
    await untilRefused(t, 'apply --dry-run=server -f -', tiered('other', 'b'));
    const relabelled = strict.map((one) => ({ ...one, metadata: { ...one.metadata, labels: { version: '2' } } }));
    expect(await t.refused([...relabelled, tiered('c', 'b')])).toContain('denied request');
    expect(await t.refused([tiered('c', 'b')], '--no-prune')).toContain('denied request');

    const undeletable = policy(t, 'false', { suffix: '-new', operations: ['DELETE'] });
    const { changes, order } = await applied(t, [
      ...policy(t, "object.data.k != 'z'"),
      ...undeletable,
      tiered('c', 'b'),
    ]);
    expect(changes.c.unchecked).toContain(`this run first writes ValidatingAdmissionPolicy ${t.ns}`);
    const at = (name) => order.lastIndexOf(`PATCH ${name}`);
    expect(at(`validatingadmissionpolicies/${t.ns}`)).toBeLessThan(order.indexOf('PATCH configmaps/c'));
    expect(at('configmaps/c')).toBeLessThan(at(`validatingadmissionpolicies/${t.ns}-new`));

    await untilRefused(t, 'delete configmap c --dry-run=server');
    await t.converge([tiered('d', 'z')]);
    expect((await t.list('ConfigMap')).map(({ data }) => data.k).filter(Boolean)).toEqual(['z']);
  });

  test('a webhook that no longer answers is pruned first', async (context) => {
    const t = await fixture(context);
    const webhook = {
      name: `${t.ns}.example.com`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { service: { namespace: t.ns, name: 'gone' } },
      rules: onConfigMaps('CREATE', 'UPDATE'),
      namespaceSelector: inNamespace(t),
      objectSelector,
    };
    const configuration = { apiVersion: ADMISSION, kind: 'ValidatingWebhookConfiguration', metadata: { name: t.ns } };
    await t.converge([{ ...configuration, webhooks: [webhook] }, tiered('c', 'a')]);
    await untilRefused(t, 'apply --dry-run=server -f -', tiered('other', 'b'));
    const { details } = await t.converge([tiered('c', 'b')]);
    expect(details['ConfigMap/c'].unchecked).toContain('first prunes ValidatingWebhookConfiguration');
  });

  test('a quota is pruned before what it leaves no room for', async (context) => {
    const t = await fixture(context);
    const quota = {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'q' },
      spec: { hard: { services: '0' } },
    };
    await t.converge([quota]);
    expect((await t.converge([service('web')])).actions).toEqual(['create Service/web', 'delete ResourceQuota/q']);
  });

  test('a node port is freed for a valid Service, by a prune or by an update', async (context) => {
    const t = await fixture(context);
    const on = (name, nodePort, spec) => service(name, { type: 'NodePort', ports: [{ port: 80, nodePort }], ...spec });
    await t.converge([on('old', 30_061)]);
    expect(await t.refused([on('new', 30_061, { sessionAffinity: 'Odd' })])).toContain('spec.sessionAffinity');
    expect(await t.refused([on('new', 30_061)], '--no-prune')).toContain('already allocated');
    expect(await t.refused([on('old', 30_061), on('new', 30_061)])).toContain('already allocated');
    const gated = { ...on('new', 30_061), metadata: { name: 'new', ...annotated({ 'depends-on': 'Job/first' }) } };
    expect((await t.apply([gated, job('first', { simulate: 'fail', backoffLimit: 0 })])).code).toBe(2);
    expect(await t.get('Service', 'old')).toBeDefined();
    const { details } = await t.converge([on('new', 30_061)]);
    expect(details['Service/new'].unchecked).toContain(`first prunes Service ${t.ns}/old`);
    await t.converge([on('third', 30_061), on('new', 30_062)]);
    expect((await t.list('Service')).map(({ spec }) => spec.ports[0].nodePort)).toEqual([30_062, 30_061]);
    expect(await t.refused([on('third', 30_062), on('new', 30_061)])).toContain('already allocated');
    const { clusterIP } = (await t.get('Service', 'third')).spec;
    await t.converge([service('fourth', { clusterIP })]);
  });

  test.for(['Namespaced', 'Cluster'])('a kind that an operator adds is waited for: %s', async (scope, context) => {
    const t = await fixture(context);
    const source = [configMap('template'), widget(t.group, 'w', {}, annotated({ 'depends-on': 'ConfigMap/template' }))];
    expect(await t.refused([widget(t.group, 'w')])).toContain('the cluster has no kind Widget');
    const definition = crd(t.group);
    const operator = eventually(() => t.get('ConfigMap', 'template')).then(() =>
      t.kubectl('create -f -', { ...definition, spec: { ...definition.spec, scope } }),
    );
    const [{ details }] = await Promise.all([t.converge(source), operator]);
    expect(details['Widget/w'].unchecked).toContain('is waited for after ConfigMap');
    ok(await t.status());
    const misspelt = { ...source[1], kind: 'Wigdet' };
    expect(await t.refused([source[0], misspelt])).toContain('the cluster has no kind Wigdet');
  });
});

describe.concurrent('configuration', () => {
  const using = (name, simulate) => [
    configMap(name),
    secret(`optional-${name}`, { a: 'b' }),
    deployment('web', {
      simulate,
      container: { envFrom: [{ configMapRef: { name } }, { secretRef: { name: `optional-${name}`, optional: true } }] },
    }),
  ];
  const names = async (t) =>
    (await t.list('ConfigMap')).map(({ metadata }) => metadata.name).filter((name) => name.length === 1);

  test('is pruned only once no Pod of the app needs it', async (context) => {
    const t = await fixture(context);
    await t.converge(using('a'), '--wait');
    expect((await t.apply(using('b', 'crash-loop'), '--wait')).code).toBe(2);
    expect([await names(t), await t.get('Secret', 'optional-a')]).toEqual([['a', 'b'], undefined]);
    expect((await t.plan(using('b', 'crash-loop'))).details['ConfigMap/a']).toMatchObject({
      action: 'keep',
      code: 'InUse',
      notes: ['it is needed until the current Pods of Deployment web are gone'],
    });
    const { actions } = await t.converge(using('c'), '--wait');
    expect([actions.filter((action) => action.startsWith('delete Config')), await names(t)]).toEqual([
      ['delete ConfigMap/a', 'delete ConfigMap/b'],
      ['c'],
    ]);
    await t.converge([configMap('d')]);
    expect(await names(t)).toEqual(['d']);
  });

  test('is left to a run that comes during the wait', async (context) => {
    const t = await fixture(context);
    ok(await t.apply(using('a'), '--wait'));
    const waiting = t.apply(using('b', 'not-ready'), '--wait');
    await eventually(() => waiting.output().includes('waiting for Deployment'));
    ok(await t.apply([configMap('a'), ...using('b')]));
    expect([ok(await waiting) && waiting.output(), await names(t)]).toEqual([
      expect.stringContaining('another run has changed the app'),
      ['a', 'b'],
    ]);
  });

  test('is pruned by a sync when the rollout ends', async (context) => {
    const t = await fixture(context);
    ok(await t.apply(using('a'), '--wait'));
    const file = join(t.write({ 'app.yaml': using('b', 'not-ready') }), 'app.yaml');
    const sync = await startService(context, t, ['sync -a app -n', t.ns, '-f', file]);
    await sync.logged('kept', { code: 'InUse' });
    const stalled = await eventually(async () =>
      (await t.list('Pod')).find(({ metadata }) => metadata.annotations?.['trueup.dev/simulate']),
    );
    expect(await names(t)).toEqual(['a', 'b']);
    await t.kubectl('annotate pod', stalled.metadata.name, 'trueup.dev/simulate-');
    await eventually(async () => String(await names(t)) === 'b');
  });
});

describe.concurrent('a declaration', () => {
  test('that is repeated exactly is one object, for as long as one copy is left', async (context) => {
    const t = await fixture(context);
    const list = { apiVersion: 'v1', kind: 'List', items: [configMap('same'), configMap('other')] };
    expect((await t.converge([configMap('same'), list])).actions).toEqual([
      'create ConfigMap/same',
      'create ConfigMap/other',
    ]);
    expect((await t.converge([list])).actions).toEqual([]);
    expect(await t.refused([configMap('same', { colour: 'plum' }), list])).toContain('and the two differ');
  });

  test('with generateName is created once for each change, and again after a failure', async (context) => {
    const t = await fixture(context);
    const migration = (image, simulate) => {
      const { spec } = job('m', { container: { image }, simulate, backoffLimit: 0 });
      return [{ ...job('m'), metadata: { generateName: 'migrate-' }, spec }];
    };
    const [first] = (await t.converge(migration('app:1'))).actions;
    expect(first).toMatch(/^create Job\/migrate-[\da-f]{8}$/);
    await t.kubectl('delete jobs --all');
    const unseen = await t.converge(migration('app:1'), '--wait');
    expect([unseen.actions, unseen.warnings.map(({ code }) => code)]).toEqual([[], ['OutcomeUnknown']]);
    expect(ok(await t.status())).toContain('no run has seen how it ended');
    expect((await t.apply(migration('app:2', 'fail'), '--wait')).code).toBe(2);
    await t.kubectl('delete jobs --all');
    expect((await t.plan(migration('app:2', 'fail'))).actions).toEqual([expect.stringMatching(/^create /)]);
    ok(await t.trueup(['rollback 1 -a app -n', t.ns]));
    expect((await t.list('Job')).map(({ metadata }) => `create Job/${metadata.name}`)).toEqual([first]);
  });
});
