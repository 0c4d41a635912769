import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findCycle } from '../../src/base/graph.ts';
import { buildGraph } from '../../src/engine/desired/order.ts';
import { decodeAttachment, decodeReleases } from '../../src/engine/record/release-index.ts';
import { firstRemoval } from '../../src/objects/crd-changes.ts';
import { unhonouredMarks } from '../../src/objects/foreign-marks.ts';
import { hookSpecOf } from '../../src/objects/hooks.ts';
import { documentsOf, generatedFields } from '../../src/sources/formats/helm/documents.ts';
import { safeNotes } from '../../src/sources/formats/helm/notes.ts';
import { keepingGenerated } from '../../src/sources/formats/helm/takeover.ts';
import { configMap, crd, deployment, secret } from '../support/objects.js';
import { sampleJson } from '../support/samples.js';

const annotatedWith = (annotations, apiVersion = 'v1') => ({ apiVersion, metadata: { annotations } });
const [HELM, ARGO] = ['helm.sh/hook', 'argocd.argoproj.io/hook'];

test.for([
  { given: { [HELM]: ' Pre-Delete,test-success' }, spec: { tool: 'helm', events: ['pre-delete', 'test'], weight: 0 } },
  {
    given: { [HELM]: 'test', [`${HELM}-weight`]: '-5' },
    spec: { weight: -5, deletePolicies: ['before-hook-creation'] },
  },
  { given: { [HELM]: 'test', [`${HELM}-weight`]: '1.5' }, spec: { weight: 0 } },
  { given: { [HELM]: 'test', [`${HELM}-delete-policy`]: 'Hook-Failed' }, spec: { deletePolicies: ['hook-failed'] } },
  { given: { [HELM]: 'test', [`${HELM}-delete-policy`]: 'never' }, spec: { deletePolicies: [] } },
  {
    given: { [HELM]: 'test', [ARGO]: 'SyncFail', [`${HELM}-weight`]: '3' },
    spec: { events: ['on-failure'], weight: 3 },
  },
  { given: { [HELM]: 'test', [ARGO]: 'Sync', 'trueup.dev/hook-tool': 'helm' }, spec: { events: ['test'] } },
  { given: { [ARGO]: 'Skip', 'trueup.dev/hook': 'pre-delete' }, spec: { tool: 'trueup', events: ['pre-delete'] } },
])('$given is a hook', ({ given, spec }) => {
  expect(hookSpecOf(annotatedWith(given))).toMatchObject(spec);
});

test.for([{ [HELM]: 'crd-install' }, { [HELM]: 'test,later' }, { [HELM]: 'test', 'trueup.dev/shared': 'true' }, {}])(
  '%j is not a hook',
  (given) => expect(hookSpecOf(annotatedWith(given))).toBeUndefined(),
);

test.for([
  { given: { 'argocd.argoproj.io/sync-options': 'Prune=false, Validate=false' }, named: ['Validate=false'] },
  { given: { 'argocd.argoproj.io/sync-wave': 'first', [ARGO]: 'presync' }, named: ['first', 'presync'] },
  { given: { 'kapp.k14s.io/versioned': '', 'meta.helm.sh/release-name': 'a' }, named: ['kapp.k14s.io/versioned'] },
  { given: { 'kustomize.toolkit.fluxcd.io/ssa': 'merge', 'argocd.argoproj.io/tracking-id': 'a' }, named: [] },
  { given: { 'argocd.argoproj.io/refresh': 'hard' }, apiVersion: 'argoproj.io/v1alpha1', named: [] },
])('of $given, $named has no effect', ({ given, apiVersion, named }) => {
  expect(unhonouredMarks(annotatedWith(given, apiVersion)).map(({ key, word }) => word ?? key)).toEqual(named);
});

const withSpec = (spec, version) => crd('example.com', { schema: { properties: { spec } }, ...version });
const list = (properties) => ({ properties: { list: { items: { properties } } } });

test.for([
  { next: withSpec(list({ a: {}, b: {} })), lost: undefined },
  { next: withSpec(list({ b: {} })), lost: 'the field spec.list.a of v1' },
  { next: withSpec({ 'x-kubernetes-preserve-unknown-fields': true }), lost: undefined },
  { next: withSpec(list({ a: {} }), { name: 'v2' }), lost: 'the version v1' },
  { next: withSpec(list({ a: {} }), { served: false }), lost: 'the version v1' },
])('a new CRD lacks $lost', ({ next, lost }) => {
  expect(firstRemoval(withSpec(list({ a: {} })), next)).toBe(lost);
});

test.for([
  { notes: 'user admin, key admin-password', shown: 'user (hidden), key admin-password' },
  { notes: 'curl -u me:s3cret-in-url.', shown: 'curl -u me:(hidden)' },
  { notes: 'a long pass phrase, YSBsb25nIHBhc3MgcGhyYXNl', shown: '(hidden), (hidden)' },
  { notes: `a+long+pass%20phrase ${btoa('u:a long pass phrase')}`, shown: '(hidden) (hidden)=' },
  { notes: 'from-the-values and from-the-cluster', shown: '(hidden) and (hidden)' },
  { notes: 'kubectl --namespace shop get database.example', shown: 'kubectl --namespace shop get database.example' },
])('the notes "$notes" are shown as "$shown"', ({ notes, shown }) => {
  const held = {
    user: 'admin',
    url: 'db://me:s3cret-in-url@database.example',
    phrase: 'a long pass phrase',
    file: '- namespace',
  };
  const encoded = (data) => ({
    ...secret('a'),
    data: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, btoa(value)])),
  });
  const objects = [encoded(held), configMap('b', { host: 'database.example' })];
  const context = { params: { auth: { rootPassword: 'from-the-values' } } };
  expect(safeNotes(notes, objects, [encoded({ a: 'from-the-cluster' })], context)).toBe(shown);
});

const rendered = (...objects) =>
  documentsOf(objects.map((one) => `---\n# Source: c/t.yaml\n${JSON.stringify(one)}\n`).join(''));

test.for([
  { colour: 'teal', hasSameInputs: true, checksum: 'a' },
  { colour: 'pink', hasSameInputs: true, checksum: 'b' },
  { colour: 'teal', hasSameInputs: false, checksum: 'b' },
])('a takeover keeps a checksum only while its inputs hold: %o', ({ colour, hasSameInputs, checksum }) => {
  const render = (sum, data) => {
    const web = deployment('web');
    web.spec.template.metadata.annotations = { 'checksum/config': sum.repeat(64) };
    return [web, configMap('settings', data)];
  };
  const [documents, earlier] = [rendered(...render('b', { colour })), render('a', { colour: 'teal' })];
  const { manifest } = keepingGenerated({ documents, generated: {}, earlier, namespace: 'shop', hasSameInputs });
  expect(documentsOf(manifest)[0].value.spec.template.metadata.annotations['checksum/config'][0]).toBe(checksum);
});

test.for([
  { old: 'Zx81kq', next: 'p0Lm3a', isMixed: false },
  { old: '-----BEGIN RSA PRIVATE KEY-----\na', next: '-----BEGIN RSA PRIVATE KEY-----\nbb', isMixed: false },
  { old: 'Zx81kq', next: 'p0Lm3a-longer', isMixed: true },
  { old: 'host=1 cookie=aaaa', next: 'host=2 cookie=bbbb', isMixed: true },
  { old: 'me:$2a$10$aaaa', next: 'me:$2a$10$bbbb', isMixed: true },
])('with other values, a takeover may keep $old in place of $next unless mixed: $isMixed', ({ old, next, isMixed }) => {
  const holding = (value) => ({ ...secret('db'), data: { key: btoa(value) } });
  const documents = rendered(holding(next));
  const generated = generatedFields(documents, rendered(holding('again')));
  const succession = { documents, generated, earlier: [holding(old)], namespace: 'shop' };
  const outcomes = [false, true].map((hasSameInputs) => keepingGenerated({ ...succession, hasSameInputs }));
  expect(outcomes.map(({ kept, mixed }) => [kept.length, mixed.length])).toEqual([isMixed ? [0, 1] : [1, 0], [1, 0]]);
});

test('behind their gates, objects keep the order of their tiers, and that makes no cycle', () => {
  const kinds = ['ConfigMap', 'Deployment.apps', 'Widget.example.com', 'APIService.apiregistration.k8s.io'];
  const node = fc.record({ kind: fc.nat(3), stage: fc.nat(2), need: fc.option(fc.nat(20)), waits: fc.boolean() });
  fc.assert(
    fc.property(fc.array(node, { maxLength: 20 }), fc.boolean(), (drawn, gatesWait) => {
      const sorted = drawn.toSorted((a, b) => a.stage - b.stage);
      const nodes = sorted.map(({ kind, stage, need, waits }, index) => {
        const [gates, own] = [stage > 0 ? [`gate ${stage}`] : [], need !== null && need < index ? [`${need}`] : []];
        return {
          key: `${index}`,
          kind: kinds[kind],
          namespace: 'a',
          needs: [...gates, ...own],
          gates,
          waits: waits && own.length > 0,
        };
      });
      const gates = [1, 2].map((stage) => {
        const needs = nodes.flatMap(({ key }) => (sorted[key].stage < stage ? key : []));
        return { key: `gate ${stage}`, kind: '', namespace: '', needs, waits: gatesWait };
      });
      const graph = buildGraph([...nodes, ...gates]);
      const before = (key) => [...graph.get(key).needs, ...graph.get(key).follows];
      expect(findCycle([...graph.keys()].map((key) => ({ key, needs: before(key) })))).toBeUndefined();
      const plain = nodes.filter(({ needs, gates: own }) => needs.length === own.length);
      for (const later of plain)
        for (const earlier of plain.filter(({ key }) => sorted[key].stage === sorted[later.key].stage))
          if (kinds.indexOf(earlier.kind) < kinds.indexOf(later.kind))
            expect(before(later.key).flatMap(before)).toContain(earlier.key);
    }),
    { seed: 1 },
  );
});

test("an app's record of its hooks and charts is read, and a newer one refused", (context) => {
  const stored = sampleJson(context, 'charts-v1.json');
  const { components, renders } = decodeReleases(Buffer.from(JSON.stringify(stored.releases)));
  const attached = ({ id }) => decodeAttachment(Buffer.from(stored.attachments[id], 'base64'));
  expect(components['']).toMatchObject({ action: 'install', isFinished: true });
  expect(attached(components[''].hooks)).toMatchObject([{ kind: 'ConfigMap', metadata: { name: 'seed' } }]);
  expect(attached(renders['/app/chart'])).toMatchObject({
    revision: 1,
    notes: 'Installed.',
    lookups: [{ kind: 'ConfigMap', name: 'other' }],
    generated: { 0: [['data', 'token']] },
  });
  expect(() => decodeReleases(Buffer.from('{"version":2}'))).toThrow('newer than this release of trueup can read');
});
