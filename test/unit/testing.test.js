// What an operator's author uses with no cluster: hooks in tests, conditions, the generated CRD and extra roles.

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { ROOT } from '../../scripts/support/tools.js';
import { definitionFromModule } from '../../src/compose/in-process/definition.ts';
import { controllerRules } from '../../src/compose/rbac.ts';
import { defineController, defineDecorator, setConditions, startController } from '../../dist/controller.js';
import { compactRules } from '../../src/runtime/index.ts';
import { connectSandbox, runFinalize, runSync, startSandbox } from '../../dist/testing.js';
import { expectCondition, expectTrue } from '../../src/testing/wait.ts';
import { configMap } from '../support/objects.js';
import { run } from '../support/process.js';

const SECRET = { apiVersion: 'v1', kind: 'Secret' };
const WIDGET = { apiVersion: 'example.com/v1', kind: 'Widget', spec: z.object({ size: z.int().default(3) }) };
const parent = { metadata: { name: 'w' } };
const widgets = (options) =>
  defineController({
    parent: WIDGET,
    children: { maps: { apiVersion: 'v1', kind: 'ConfigMap' }, secrets: SECRET },
    related: { sources: SECRET },
    sync: () => ({ children: [] }),
    ...options,
  });
const clusterScoped = { parent: { ...WIDGET, crd: { scope: 'Cluster' } } };

/** What the hook is called with. */
async function seen(options, input, run = runSync) {
  let request;
  const hook = (given) => ((request = given), { children: [] });
  await run(widgets({ sync: hook, finalize: hook, ...options }), { parent, ...input });
  return request;
}

describe('hooks with no cluster', () => {
  test('a hook gets what a cluster would give it', async () => {
    const status = { conditions: [{ type: 'SyncError', reason: 'SyncFailed' }], phase: 'old' };
    const input = { parent: { ...parent, status }, children: { secrets: { own: { stringData: { a: 'b' } } } } };
    const before = structuredClone(input);
    const request = await seen({}, input);
    expect(request.parent).toMatchObject({
      kind: 'Widget',
      metadata: { namespace: 'default', generation: 1, finalizers: ['metacontroller.io/compositecontroller-widgets'] },
      spec: { size: 3 },
    });
    expect(request.parent.status).toEqual({ phase: 'old' });
    expect(request.children.maps).toEqual({});
    expect(request.children.secrets.own).toMatchObject({
      ...SECRET,
      metadata: { namespace: 'default', name: 'own', ownerReferences: [{ name: 'w', controller: true }] },
      data: { a: btoa('b') },
    });
    expect(input).toEqual(before);
  });

  test.for([
    [undefined, ['a', 'b']],
    [{ names: ['a'] }, ['a']],
    [{ names: [] }, []],
    [{ labelSelector: { matchLabels: { pick: 'yes' } } }, ['b']],
    [{ namespace: 'dev' }, ['dev/a']],
    [{ namespaceSelector: { matchLabels: { tier: 'prod' } } }, ['prod/a']],
  ])('select picks with %j, and what it leaves is no child', async ([filter, names]) => {
    const { related, children } = await seen(
      { select: () => ({ sources: filter }) },
      {
        related: { sources: { a: {}, b: { metadata: { labels: { pick: 'yes' } } }, 'dev/a': {} } },
        objects: [
          { ...SECRET, metadata: { namespace: 'prod', name: 'a' } },
          { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'prod', labels: { tier: 'prod' } } },
        ],
      },
    );
    expect(Object.keys(related.sources).sort()).toEqual(names);
    expect(children.secrets).toEqual({});
  });

  test('the result is in the form of the input, and its words show no Secret', async () => {
    const sync = ({ related }) => {
      const message = `uses ${atob(related.sources.s.data.token)}`;
      const conditions = [{ type: 'Ready', message }];
      return { children: [configMap('a')], status: { conditions }, events: [{ reason: 'Seen', message }] };
    };
    const related = { sources: { s: { stringData: { token: 'planted-marker' } } } };
    const result = await runSync(widgets({ sync }), { parent, related });
    expect(result).toMatchObject({
      children: { maps: { a: { kind: 'ConfigMap', metadata: { namespace: 'default' } } }, secrets: {} },
      status: { conditions: [{ message: 'uses (hidden)' }] },
      events: [{ type: 'Normal', reason: 'Seen', message: 'uses (hidden)' }],
      resyncAfterSeconds: undefined,
      finalized: false,
    });
    expect(Object.keys((await seen({}, { children: result.children })).children.maps)).toEqual(['a']);
  });

  test('finalize gets a parent that is being deleted, or has ceased to match', async () => {
    expect((await seen({}, {}, runFinalize)).parent.metadata.deletionTimestamp).toMatch(/^\d{4}-/);
    const selective = { parent: { ...WIDGET, labelSelector: { matchLabels: { a: 'b' } } } };
    expect((await seen(selective, {}, runFinalize)).parent.metadata.deletionTimestamp).toBeUndefined();
    await expect(runFinalize(widgets(), { parent })).rejects.toThrow('has no finalize hook');
  });

  test("a decorator's result has its labels", async () => {
    const sync = () => ({ labels: { seen: 'yes', old: null }, resyncAfterSeconds: 5 });
    const decorator = defineDecorator({ name: 'd', parent: SECRET, sync });
    expect(await runSync(decorator, { parent })).toMatchObject(sync());
  });

  test('what a hook throws is the cause, and its line is named', async () => {
    const thrown = new RangeError('too large');
    await expect(runSync(widgets({ sync: () => Promise.reject(thrown) }), { parent })).rejects.toMatchObject({
      message: expect.stringMatching(/^Widget default\/w: sync failed at test\/unit\/testing.test.js:\d+: too large$/),
      cause: thrown,
    });
  });

  const answers = (answer) => ({ sync: () => answer });
  const elsewhere = configMap('a', {}, { namespace: 'other' });
  test.for([
    [{}, { parent: { ...parent, spec: { size: 'x' } } }, 'InvalidObject', 'spec.size: '],
    [answers({}), {}, 'InvalidHookResponse', 'returned no children'],
    [answers({ children: [], stauts: {} }), {}, 'InvalidHookResponse', 'stauts'],
    [answers({ children: [{ ...configMap('a'), kind: 'Pod' }] }), {}, 'InvalidHookResponse', 'not one of'],
    [answers({ children: [elsewhere] }), {}, 'InvalidHookResponse', 'outside its namespace'],
    [{ ...answers(new Promise(() => {})), timeoutSeconds: 0.01 }, {}, 'HookFailed', 'did not finish'],
    [{ childern: {} }, {}, 'InvalidController', 'childern'],
    [{}, { parent: undefined }, 'InvalidArgument', 'parent must be an object'],
    [{}, { parent: {} }, 'InvalidArgument', 'parent has no metadata.name'],
    [{}, { parent: { ...parent, kind: 'Other' } }, 'InvalidArgument', 'parent must have the kind Widget'],
    [{ parent: { ...WIDGET, labelSelector: { matchLabels: { a: 'b' } } } }, {}, 'InvalidArgument', 'selectors'],
    [{}, { children: { pods: {} } }, 'InvalidArgument', 'no children.pods, only: maps, secrets'],
    [{}, { children: [configMap('a')] }, 'InvalidArgument', 'children must be a map'],
    [{}, { children: { maps: { b: configMap('a') } } }, 'InvalidArgument', 'must have the metadata.name b'],
    [{}, { children: { maps: { 'other/a': {} } } }, 'InvalidArgument', 'outside its namespace'],
    [{}, { realted: {} }, 'InvalidArgument', 'realted'],
    [clusterScoped, { children: { maps: { a: {} } } }, 'InvalidArgument', 'needs a namespace'],
  ])('a mistake is refused: %#', async ([options, input, code, message]) => {
    await expect(runSync(widgets(options), { parent, ...input })).rejects.toMatchObject({
      problems: [{ code, message: expect.stringContaining(message) }],
    });
  });
});

describe('conditions', () => {
  const LONG_AGO = '2020-01-01T00:00:00Z';
  const update = fc.record({
    type: fc.constantFrom('Ready', 'Synced', 'Degraded'),
    status: fc.constantFrom(true, false, 'True', 'False', 'Unknown'),
    reason: fc.constantFrom('A', 'B'),
  });
  const word = (status) => ({ true: 'True', false: 'False' })[status] ?? status;

  test('a time moves only with the status, the others stay in place, and a repeat changes nothing', () => {
    const updates = fc.uniqueArray(update, { selector: ({ type }) => type });
    const property = fc.property(updates, updates, (earlier, later) => {
      const old = earlier.map((one) => ({ ...one, status: word(one.status), lastTransitionTime: LONG_AGO }));
      const metadata = { generation: 7 };
      const conditions = setConditions({ metadata, status: { conditions: Object.freeze(old) } }, ...later);
      expect(conditions.map(({ type }) => type)).toEqual([...new Set([...old, ...later].map(({ type }) => type))]);
      for (const condition of conditions) {
        const [before, given] = [old, later].map((list) => list.find(({ type }) => type === condition.type));
        const expected = given ? { ...given, status: word(given.status), message: '', observedGeneration: 7 } : before;
        expect(condition).toMatchObject(expected);
        expect(condition.lastTransitionTime === LONG_AGO).toBe(before?.status === condition.status);
      }
      expect(setConditions({ metadata, status: { conditions } }, ...later)).toEqual(conditions);
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  const having = (...conditions) => ({ metadata: { generation: 2 }, status: { conditions } });
  const [ready, failing] = [
    { type: 'Ready', status: 'True' },
    { type: 'SyncError', status: 'True', reason: 'SyncFailed', message: 'no' },
  ];
  test.for([
    ['Ready', having(ready), undefined],
    ['Ready=False', having(ready), 'it has Ready=True (no reason)'],
    ['Ready', having(), 'it has no conditions'],
    ['Ready', having({ ...ready, observedGeneration: 1 }), 'earlier generation'],
    ['Ready', { ...having(), status: { observedGeneration: 1, conditions: [ready] } }, 'earlier generation'],
    ['Ready', having(ready, failing), 'SyncError=True (SyncFailed: no)'],
    ['SyncError', { ...having(), status: { observedGeneration: 1, conditions: [failing] } }, undefined],
    [async () => false, having(), 'returned false'],
    [({ spec }) => spec.size, having(), 'threw'],
  ])('a wait for %s: %#', async ([until, object, reason]) => {
    const found = await (typeof until === 'string' ? expectCondition(until) : expectTrue(until))(object);
    expect(found).toEqual(reason && expect.stringContaining(reason));
  });
});

describe('the generated CRD', () => {
  const schemaOf = (fields) =>
    definitionFromModule(widgets({ parent: { ...WIDGET, ...fields } })).crds[0].spec.versions[0].schema.openAPIV3Schema;
  const RULES = 'x-kubernetes-validations';
  const inner = z.object({ min: z.int().default(1), name: z.string().optional() });

  test('a rule goes to its field, after those of the schema', () => {
    const spec = z.object({
      ports: z.array(z.object({ port: z.int() })).meta({ [RULES]: [{ rule: 'own' }] }),
      labels: z.record(z.string(), z.string()),
    });
    const fields = [undefined, 'spec.ports', 'spec.ports.*.port', 'spec.labels.*'];
    const crd = { validations: fields.map((field) => ({ field, rule: `${field}` })) };
    // A second definition from the same schema must not find the first one's rules there.
    for (const schema of [schemaOf({ spec, crd }), schemaOf({ spec, crd })]) {
      const { ports, labels } = schema.properties.spec.properties;
      expect(
        [schema, ports, ports.items.properties.port, labels.additionalProperties].map((one) => one[RULES]),
      ).toEqual([
        [{ rule: 'undefined' }],
        [{ rule: 'own' }, { rule: 'spec.ports' }],
        [{ rule: 'spec.ports.*.port' }],
        [{ rule: 'spec.labels.*' }],
      ]);
    }
  });

  test.for([
    [{ spec: z.object({ a: inner.prefault({ name: 'n' }) }) }, { a: { min: 1, name: 'n' } }],
    [{ spec: z.object({ a: z.array(inner).prefault([{}]) }) }, { a: [{ min: 1 }] }],
    [{ spec: z.object({ a: inner.optional() }) }, undefined],
    [{ spec: inner.extend({ needed: z.string() }) }, undefined],
    [{ spec: inner, crd: { validations: [{ field: 'spec', rule: 'has(self.name)' }] } }, undefined],
  ])('the default of the spec is complete, and surely valid: %#', ([fields, expected]) => {
    expect(schemaOf(fields).properties.spec.default).toEqual(expected);
  });

  test.for([
    [{ crd: { validations: [{ field: 'spec.sise', rule: 'a' }] } }, 'spec.sise, which the CRD does not have'],
    [{ crd: { validations: [{ field: 'spec.constructor', rule: 'a' }] } }, 'which the CRD does not have'],
    [{ crd: { validations: [{ expression: 'a' }] } }, 'parent.crd.validations[0].rule'],
    [{ spec: undefined, crd: { validations: [{ rule: 'a' }] } }, 'no CRD is generated'],
  ])('a rule that would not hold is refused: %#', ([fields, message]) => {
    expect(() => schemaOf(fields)).toThrow(message);
  });
});

describe('extra roles', () => {
  const rule = { apiGroups: ['batch'], resources: ['jobs', 'cronjobs'], verbs: ['get'] };
  const rulesOf = (rbac, namespace) =>
    controllerRules([definitionFromModule(widgets({ rbac }))], true, { namespace, related: [], warn: () => {} }).filter(
      ({ resource }) => resource.group === 'batch',
    );

  test('hold where the process works, unless they name a namespace', () => {
    expect(compactRules(rulesOf([rule]))).toEqual([{ ...rule, resources: ['cronjobs', 'jobs'] }]);
    const rbac = [rule, { ...rule, resources: ['jobs'], resourceNames: ['a'], namespace: 'there' }];
    expect(rulesOf(rbac, 'here').map(({ namespace, name }) => [namespace, name])).toEqual([
      ['here', undefined],
      ['here', undefined],
      ['there', 'a'],
    ]);
  });

  test.for([
    { resources: ['Job'] },
    { resources: ['jobs.batch'] },
    { apiGroups: ['batch/v1'] },
    { apiGroups: ['v1'] },
    { verbs: ['get,list'] },
    { resourceNames: [] },
    { namespace: '*' },
  ])('refuse %j, which would not grant what it seems to', (change) => {
    expect(() => rulesOf([{ ...rule, ...change }])).toThrow(`rbac[0].${Object.keys(change)[0]}`);
  });
});

test.for([
  [() => startController([]), 'no controller'],
  [() => startController(undefined), 'must be what defineController'],
  [() => startController({ default: widgets() }), 'must be what defineController'],
  [() => startController([widgets(), widgets()]), 'two controllers have the name widgets'],
  [() => startController(widgets(), { workers: 0 }), 'workers'],
  [() => startController(widgets(), { namespace: '' }), 'namespace'],
  [() => startController(widgets(), { kubeconfig: 'file' }), 'kubeconfig'],
  [() => startController(widgets(), { cluster: Promise.resolve() }), 'cluster: must be what connect'],
  [() => startController(widgets(), { signal: AbortSignal.abort(new Error('too late')) }), 'too late'],
  [() => startSandbox({ kubernetesVersion: 1.3 }), 'kubernetesVersion'],
  [() => connectSandbox(undefined), 'needs the path'],
])('nothing connects after a mistake: %#', async ([start, message], { onTestFinished }) => {
  // So that a check which is lost cannot lead to the user's cluster.
  vi.stubEnv('KUBECONFIG', '/nonexistent').stubEnv('KUBERNETES_SERVICE_HOST', undefined);
  onTestFinished(() => vi.unstubAllEnvs());
  await expect(start()).rejects.toThrow(message);
});

test("every part of Jest's copy loads with a `require` that cannot load ES modules", async () => {
  const cwd = join(ROOT, 'dist/commonjs');
  const script = readdirSync(cwd).map((name) => `require('./${name}');`);
  const flags = ['--no-experimental-require-module', '--input-type=commonjs', '--eval', script.join('')];
  expect(await run(process.execPath, flags, { cwd })).toMatchObject({ code: 0, stderr: '' });
});
