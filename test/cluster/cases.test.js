// Inputs that other tools get wrong. test/cases/NAME holds each one's files: 1.yaml and 2.yaml are two revisions of
// the app, and other.yaml belongs to somebody else.

import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { decoded, fixture, ok, paths } from '../support/fixture.js';
import { eventually, timedOut } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';

const FOLDER = join(import.meta.dirname, '..', 'cases');

const container = (object) => object.spec.template.spec.containers[0];
const spellings = (...values) =>
  new RegExp(values.flatMap((value) => [value, btoa(value).replace(/=+$/, '')]).join('|'));

async function unchangedOnRepeat(t, { one }) {
  await t.converge(one);
  expect((await t.plan(one, '--verify')).actions).toEqual([]);
}

async function replacedOnlyWithConsent(t, { one, two }, kind, name, field) {
  await t.converge(one);
  const before = await t.get(kind, name);
  const refusal = await t.refused(two);
  expect(refusal).toMatch(new RegExp(`${kind} \\S+/${name}: needs replacing: ${field}`));
  const plan = await t.converge(two, '--replace');
  expect(plan.actions).toContain(`replace ${kind}/${name}`);
  expect((await t.get(kind, name)).metadata.uid).not.toBe(before.metadata.uid);
  return { before, refusal, change: plan.details[`${kind}/${name}`] };
}

const CASES = {
  'quantity-forms': unchangedOnRepeat,
  'empty-and-null': unchangedOnRepeat,

  async 'aggregated-clusterrole'(t, { one }) {
    ok(await t.apply(one));
    const filled = await eventually(async () =>
      (await t.get('ClusterRole', 'shop-readers')).rules?.length ? t.get('ClusterRole', 'shop-readers') : false,
    );
    expect((await t.converge(one, '--verify')).actions).toEqual([]);
    expect(await t.get('ClusterRole', 'shop-readers')).toEqual(filled);
  },

  async 'injected-ca-bundle'(t, { one }) {
    await t.converge(one);
    const patch = '[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"aW5qZWN0ZWQ="}]';
    await t.kubectl('patch validatingwebhookconfiguration injected-ca --field-manager=injector --type=json -p', patch);
    t.relay.reset();
    for (const flags of [[], ['--verify']]) expect(ok(await t.apply(one, ...flags))).toContain('No changes');
    expect(t.relay.writes()).toEqual([]);
    expect((await t.get('ValidatingWebhookConfiguration', 'injected-ca')).webhooks[0].clientConfig.caBundle).toBe(
      'aW5qZWN0ZWQ=',
    );
    expect(ok(await t.status())).toContain('no drift');
  },

  async 'claim-templates'(t, files) {
    await unchangedOnRepeat(t, files);
    const claim = await eventually(() => t.get('PersistentVolumeClaim', 'data-ledger-0'));
    expect(await t.refused(files.two)).toMatch(
      /2\.yaml:\d+: .*needs replacing: spec\.volumeClaimTemplates\[0\]\.spec\.resources\.requests\.storage cannot/,
    );
    await t.converge(files.two, '--replace');
    expect((await t.get('PersistentVolumeClaim', 'data-ledger-0')).metadata).toEqual(
      expect.objectContaining({ uid: claim.metadata.uid }),
    );
  },

  async 'stringdata-key-removed'(t, { one, two }) {
    await t.converge(one);
    expect(paths((await t.converge(two)).details['Secret/login'])).toEqual(['remove data.retired']);
    expect(decoded(await t.get('Secret', 'login'))).toEqual({ current: 'sample-current' });
  },

  async 'secret-in-diff'(t, { one, two }) {
    for (const applyFirst of [() => t.apply(one), () => t.kubectl('apply -f', one)]) {
      await applyFirst();
      const diff = await t.diff(two);
      expect(diff.stdout).toContain('~ data.token: (hidden)');
      const applied = await t.converge(two);
      expect(diff.all + applied.all + JSON.stringify((await t.get('Secret', 'login')).metadata)).not.toMatch(
        spellings('CANARY-ONE', 'CANARY-TWO'),
      );
      ok(await t.delete());
    }
  },

  async 'secret-in-error'(t, { one, two }) {
    await t.converge(one);
    const printed = (await t.refused(two)) + (await t.refused(two, '-o json'));
    expect(printed).toMatch(/2\.yaml:7: .*stringData\.pin/);
    expect(printed).not.toMatch(spellings('73914628', 'CANARY-TWO'));
  },

  async 'replicas-under-autoscaler'(t, { one }) {
    await t.converge(one);
    await t.kubectl('scale deployment shop --replicas=6');
    t.relay.reset();
    for (const flags of [[], ['--verify']])
      expect(ok(await t.apply(one, ...flags))).toContain('left to the autoscaler');
    expect(t.relay.writes()).toEqual([]);
    expect((await t.get('Deployment', 'shop')).spec.replicas).toBe(6);
    expect((await t.status()).stdout).toContain('no drift');
  },

  async 'replicas-handover'(t, { one, two }) {
    await t.converge(one);
    await t.converge(two);
    expect((await t.get('Deployment', 'shop')).spec.replicas).toBe(4);
  },

  async 'client-to-server-side'(t, { one, two }) {
    await t.kubectl('apply -f', one);
    expect(paths((await t.converge(two)).details['ConfigMap/settings'])).toContain('remove data.dropped');
    expect((await t.get('ConfigMap', 'settings')).data).toEqual({ kept: '1' });
    ok(await t.delete());
    await t.kubectl('create -f', one);
    expect((await t.converge(two)).details['ConfigMap/settings'].notes).toContain(
      'left over, since nothing declares them: data.dropped',
    );
  },

  async 'duplicate-env'(t, { one, two }) {
    expect((await t.converge(one)).all.match(/^warning: .*1\.yaml:16: .*MODE is set more than once/gm)).toHaveLength(2);
    await t.converge(two);
    expect(container(await t.get('Deployment', 'shop')).env).toEqual([
      { name: 'ZONE', value: 'north' },
      { name: 'MODE', value: 'fast' },
    ]);
  },

  async 'hand-edit-blocks-apply'(t, { one }) {
    await t.converge(one);
    const { uid } = (await t.get('Deployment', 'shop')).metadata;
    await t.kubectl('set env deployment/shop ZONE=south');
    const { fields } = (await t.converge(one)).details['Deployment/shop'];
    expect(fields).toContainEqual({
      path: 'spec.template.spec.containers[name=main].env[name=ZONE].value',
      type: 'remove',
      before: 'south',
      takenFrom: ['kubectl-set'],
    });
    const after = await t.get('Deployment', 'shop');
    expect([after.metadata.uid, container(after).env]).toEqual([
      uid,
      [{ name: 'ZONE', valueFrom: { configMapKeyRef: { name: 'settings', key: 'zone' } } }],
    ]);
  },

  async 'immutable-job'(t, files) {
    const { before, refusal } = await replacedOnlyWithConsent(t, files, 'Job', 'migrate', 'spec.template');
    expect(refusal).not.toContain('CANARY-ENV');
    await eventually(async () =>
      (await t.list('Pod')).every(({ metadata }) => metadata.ownerReferences[0].uid !== before.metadata.uid),
    );
  },

  'immutable-selector': (t, files) => replacedOnlyWithConsent(t, files, 'Deployment', 'shop', 'spec.selector'),

  async 'immutable-configmap'(t, files) {
    const { refusal } = await replacedOnlyWithConsent(t, files, 'ConfigMap', 'frozen', 'data');
    expect(refusal).toContain('data.colour: "teal" → "plum"');
  },

  async 'force-with-invalid-input'(t, { one, two }) {
    await t.converge(one);
    expect(await t.refused(two, '--replace')).toMatch(
      /Namespace forced: metadata\.annotations: Invalid value: "not a valid key"/,
    );
    expect(await t.get('ConfigMap', 'precious', 'forced')).toBeDefined();
  },

  async 'strategy-to-recreate'(t, { one, two }) {
    await t.converge(one);
    const { uid } = (await t.get('Deployment', 'shop')).metadata;
    expect(paths((await t.converge(two)).details['Deployment/shop'])).toContain(
      'remove spec.strategy.rollingUpdate.maxSurge',
    );
    const after = await t.get('Deployment', 'shop');
    expect([after.metadata.uid, after.spec.strategy]).toEqual([uid, { type: 'Recreate' }]);
  },

  async 'crd-with-instance'(t, { one }) {
    const creations = ['create Kettle/first', 'create CustomResourceDefinition/kettles.one.example.com'];
    expect((await t.plan(one)).actions).toEqual(creations);
    expect((await t.converge(one)).actions).toEqual(creations);
    expect((await t.get('Kettle', 'first')).spec).toEqual({ litres: 2 });
  },

  async 'crd-gains-field'(t, { one, two }) {
    await t.converge(one);
    expect((await t.diff(two)).code).toBe(1);
    await t.converge(two);
    expect((await t.get('Oven', 'first')).spec.watts).toBe(900);
  },

  async 'webhook-in-same-set'(t, { one }) {
    ok(await t.apply(one));
    const applies = t.relay.requests.filter(isObjectWrite);
    expect(applies.map(({ path }) => path.split('/').at(-2)).slice(3)).toEqual([
      'deployments',
      'validatingwebhookconfigurations',
    ]);
    expect((await t.converge(one)).actions).toEqual([]);
  },

  async 'prune-inherited-labels'(t, { one }) {
    ok(await t.apply(one));
    await eventually(
      async () => (await t.get('Endpoints', 'ledger')) && (await t.get('PersistentVolumeClaim', 'data-ledger-0')),
    );
    expect((await t.get('Endpoints', 'ledger')).metadata.labels).toHaveProperty(['applyset.kubernetes.io/part-of']);
    expect((await t.converge(one, '--allow-data-loss')).actions).toEqual([]);
  },

  async 'prune-shared-namespace'(t, { one, two, other }) {
    await t.converge(one);
    await t.kubectl('-n shared apply -f', other);
    const { actions, details } = await t.converge(two);
    expect(actions).toEqual(['delete ConfigMap/ours', 'keep Namespace/shared']);
    expect(details['Namespace/shared'].notes[0]).toMatch(/^it holds ConfigMap shared\/theirs;/);
    expect(await t.get('ConfigMap', 'theirs', 'shared')).toBeDefined();
  },

  async 'moved-between-sets'(t, { one, two, other }) {
    await t.converge(one);
    const { uid } = (await t.get('ConfigMap', 'traveller')).metadata;
    expect(await t.refused(other, '-a second')).toContain(`belongs to the app ${t.ns}/app`);
    expect((await t.converge(other, '-a second --adopt')).actions).toEqual(['adopt ConfigMap/traveller']);
    expect(await t.refused(one)).toContain(`belongs to the app ${t.ns}/second`);
    expect((await t.converge(two)).actions).toEqual([]);
    expect((await t.get('ConfigMap', 'traveller')).metadata.uid).toBe(uid);
  },

  async 'empty-render'(t, { one, two }) {
    await t.converge(one);
    expect(await t.refused(two)).toMatch(/holds no objects[^]*trueup delete/);
  },

  async 'failed-apply-then-removed'(t, { one, two }) {
    expect(await t.refused(one)).toMatch(/1\.yaml:23: Service \S+broken: spec\.ports\[0\]\.port: Invalid value: 99999/);
    expect((await t.converge(two)).actions).toEqual(['create ConfigMap/anchor']);
  },

  async 'yaml-scalars'(t, files) {
    await t.kubectl('apply -f', files.other);
    await eventually(() => t.resourceOf('Sample'));
    await unchangedOnRepeat(t, files);
    const { spec } = await t.get('Sample', 'scalars');
    expect(spec).toMatchObject({ big: 9007199254740993n, max: 9223372036854775807n, true: 'key', mode: 420 });
    await t.kubectl('delete -f', files.one);
    await t.kubectl('apply --server-side -f', files.one);
    expect((await t.get('Sample', 'scalars')).spec).toEqual(spec);
  },

  async 'control-characters'(t, files) {
    await unchangedOnRepeat(t, files);
    expect((await t.get('ConfigMap', 'characters')).data).toEqual({
      'next-line': 'a\x85b',
      delete: 'a\x7fb',
      'line-separator': 'a \u2028 b',
      emoji: 'a😀b',
    });
  },

  async 'non-string-annotation'(t, { one }) {
    expect(await t.refused(one)).toMatch(/1\.yaml:13: .*metadata\.annotations\.enabled must be a string/);
  },

  async 'duplicate-object'(t, { one }) {
    expect(await t.refused(one)).toMatch(/1\.yaml:7: .*declared twice, here and at .*1\.yaml:1/);
  },

  async 'generate-name'(t, { one }) {
    expect((await t.converge(one)).actions).toEqual([
      'create ConfigMap/anchor',
      expect.stringMatching(/^create Job\/migrate-/),
    ]);
    const unnamed = { apiVersion: 'v1', kind: 'Secret', metadata: { generateName: 'token-' } };
    expect(await t.refused([unnamed])).toContain('needs metadata.name');
  },

  async 'terminating-namespace'(t, { one, other }) {
    await t.converge(one);
    await t.kubectl('-n leaving apply -f', other);
    await t.kubectl('delete namespace leaving --wait=false');
    expect((await t.apply(one, '--timeout 1s')).code).toBe(2);
    await eventually(async () => (await t.get('Namespace', 'leaving')).status.conditions);
    const stuck = await timedOut((timeout) => t.apply(one, timeout), [/is still terminating.*example\.com\/hold/]);
    expect([stuck.code, stuck.stderr]).toEqual([
      2,
      expect.stringMatching(/error: Namespace leaving: is still terminating.*example\.com\/hold/),
    ]);

    const waiting = t.apply(one, '--timeout 90s');
    await eventually(() => waiting.output().includes('waiting for Namespace leaving'));
    await t.kubectl('-n leaving patch configmap holder -p', '{"metadata":{"finalizers":null}}');
    ok(await waiting);
    expect((await t.get('ConfigMap', 'settings', 'leaving')).data).toEqual({ colour: 'teal' });
    expect((await t.converge(one)).actions).toEqual([]);
  },
};

const runCase = async (name, context) => {
  const [one, two, other] = ['1', '2', 'other'].map((file) => join(FOLDER, name, `${file}.yaml`));
  const t = await fixture(context);
  const texts = [one, other].filter((file) => existsSync(file)).map((file) => readFileSync(file, 'utf8'));
  t.groups.push(...(texts.join('').match(/(?<=group: )\w+\.example\.com/g) ?? []));
  await CASES[name](t, { one, two, other });
};

test('every folder is a case', () => {
  // disruptions.test.js has that one, since a broken API holds up the deletion of every namespace.
  expect([...Object.keys(CASES), 'unavailable-api'].sort()).toEqual(
    readdirSync(FOLDER).filter((name) => !name.endsWith('.json')),
  );
});

describe.concurrent('cases', () => {
  test.for(Object.keys(CASES).reverse())('%s', runCase);
});
