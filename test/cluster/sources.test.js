import { execFileSync } from 'node:child_process';
import { dirname, join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { decoded, fixture, has, ok } from '../support/fixture.js';
import { configMap, crd, secret, widget } from '../support/objects.js';
import { asText } from '../support/process.js';
import { encrypter } from '../support/sops.js';

const example = (path) => join(ROOT, 'examples', path);
const rendered = async (t, ...args) => JSON.parse(ok(await t.trueup(['render -o json', ...args]))).items;
const CHART = { 'chart/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n' };

describe.concurrent('each example applies', () => {
  test.for(
    [
      ['yaml', [], 5],
      ['kustomize/overlay', ['kustomize'], 1],
      ['helm', ['helm'], 1],
      ['jsonnet/alerts.jsonnet', ['jsonnet'], 1],
      ['typescript/web.ts', [], 2],
      ['cdk8s/main.ts', [], 1],
    ].filter(([, tools]) => has(...tools)),
  )('%s', async ([path, , count], context) => {
    expect((await (await fixture(context)).converge(example(path))).actions).toHaveLength(count);
  });
});

describe.concurrent.each([
  ['kustomize', { 'k/kustomization.yaml': 'resources: [absent.yaml]' }, 'k', /absent\.yaml/],
  ['helm', { ...CHART, 'chart/templates/a.yaml': '{{ required "give a size" .Values.size }}' }, 'chart', /give a size/],
  ['jsonnet', { 'a.jsonnet': 'error "give a size"' }, 'a.jsonnet', /give a size/],
  [
    'sops',
    { 'a.yaml': 'a: ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]\nsops:\n  mac: x\n' },
    'a.yaml',
    /sops failed:\n/,
  ],
])('%s', (tool, files, path, ownMessage) => {
  test.runIf(has(tool))(
    'gives its own message when it fails, and how to install it when it is missing',
    async (context) => {
      const t = await fixture(context);
      t.write({ ...files, 'fine.yaml': configMap('fine') });
      expect(await t.refused(path, '-f fine.yaml')).toMatch(ownMessage);
      Object.assign(t.env, { [`TRUEUP_${tool.toUpperCase()}`]: '', PATH: t.folder });
      expect(await t.refused(path)).toMatch(new RegExp(`needs ${tool}, which was not found\n.*to install ${tool}: `));
    },
  );
});

describe.concurrent('Kustomize', () => {
  test('falls back to kubectl, and -k wants a kustomization', async (context) => {
    const t = await fixture(context);
    t.write({ 'bin/.keep': '' });
    execFileSync('ln', ['-s', inject('tools').kubectl, join(t.folder, 'bin')]);
    Object.assign(t.env, { TRUEUP_KUSTOMIZE: '', PATH: join(t.folder, 'bin') });
    expect((await rendered(t, '-k', example('kustomize/overlay')))[0].spec.template.spec.containers[0].image).toBe(
      'registry.example/db:17',
    );
    expect((await t.trueup(['render -k', example('yaml')])).stderr).toContain('is not a folder with a kustomization');
    expect(await t.refused(dirname(example('kustomize/base')))).toContain('makes its folder a separate source');
  });
});

describe.runIf(has('helm')).concurrent('Helm', () => {
  const hook = (name, hooks) => configMap(name, {}, { annotations: { 'helm.sh/hook': hooks } });

  test("gets the cluster's version and APIs, its CRDs, and parameters as values; test hooks are left out", async (context) => {
    const t = await fixture(context);
    const data = {
      version: '{{ .Capabilities.KubeVersion.Version }}',
      has: '{{ .Capabilities.APIVersions.Has `apps/v1/Deployment` }}',
      tag: '{{ .Values.image.tag }} {{ index .Values.image `a.build` }} {{ .Values.list }}',
      where: '{{ .Release.Name }} {{ .Release.Namespace }}',
    };
    const kept = configMap('kept', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } });
    t.write({
      ...CHART,
      'chart/crds/crd.yaml': crd(t.group),
      'chart/templates/all.yaml': [configMap('facts', data), widget(t.group, 'w'), hook('probe', 'test'), kept],
    });
    expect(
      (await t.converge('chart', '--set image.tag=1.10 --set', 'image["a.build"]=20261225', '--set list=[a,20261225]'))
        .actions,
    ).toHaveLength(4);
    const { gitVersion } = JSON.parse(await t.kubectl('get --raw /version'));
    expect((await t.get('ConfigMap', 'facts')).data).toEqual({
      version: gitVersion,
      has: 'true',
      tag: '1.10 20261225 [a 20261225]',
      where: `app ${t.ns}`,
    });
    expect((await t.plan([configMap('other')])).actions).toContain('keep ConfigMap/kept');
  });

  test('--values files merge in order, and --set comes last', async (context) => {
    const t = await fixture(context);
    t.write({
      ...CHART,
      'chart/values.yaml': 'a: {own: chart}',
      'chart/templates/a.yaml': configMap('a', { all: '{{ .Values.a }}' }),
      'one.yaml': 'a: {x: one, v: one, z: one}',
      'two.yaml': 'a: {v: two, z: two}',
      'list.yaml': '[a]',
    });
    const [{ data }] = await rendered(t, '-f chart --set a.z=set --values one.yaml --values two.yaml');
    expect(data.all).toBe('map[own:chart v:two x:one z:set]');
    expect(await t.refused('chart', '--values list.yaml')).toContain('list.yaml: must hold one map of parameters');
    expect(await t.refused('chart', '-f one.yaml')).toContain(
      "if this file holds a chart's values, pass it with --values",
    );
  });

  test('values arrive whole, at any length and with any character', async (context) => {
    const t = await fixture(context);
    t.write({ ...CHART, 'chart/templates/a.yaml': configMap('a', { text: '{{ b64enc .Values.text }}' }) });
    for (const text of ['x'.repeat(4096 - '{"text":""}'.length), 'a\x7f\x85b']) {
      const [{ data }] = await rendered(t, '-f chart --offline --set', [`text=${text}`]);
      expect(Buffer.from(data.text, 'base64').toString()).toBe(text);
    }
  });

  test('render prints the hooks of an apply alone, and skipped ones are named', async (context) => {
    const t = await fixture(context);
    t.write({
      ...CHART,
      'chart/crds/old.yaml': hook('old', 'crd-install'),
      'chart/templates/a.yaml': configMap('a'),
      'chart/templates/hooks.yaml': [
        hook('migrate', 'pre-upgrade,pre-install'),
        hook('notify', 'Post-Install'),
        hook('seed', 'test, pre-install'),
        hook('farewell', 'pre-delete'),
      ],
    });
    const names = async (...args) =>
      (await rendered(t, '-f chart', ...args)).map(({ metadata }) => metadata.name).sort();
    expect(await names()).toEqual(['a', 'migrate', 'notify', 'old', 'seed']);
    expect(await names('--skip-hooks')).toEqual(['a', 'old']);
    const { actions, all } = await t.converge('chart', '--skip-hooks');
    expect(actions).toEqual(['create ConfigMap/old', 'create ConfigMap/a']);
    expect(all.match(/\w+(?=: is a \w+-install hook, and is skipped)/g)).toEqual(['migrate', 'notify', 'seed']);
  });
});

test.runIf(has('jsonnet'))(
  'Jsonnet finds lib and vendor, takes parameters as data, and nests objects',
  async (context) => {
    const t = await fixture(context);
    t.write({
      'jsonnetfile.json': '{}',
      'lib/mine.libsonnet':
        'function(name) { apiVersion: "v1", kind: "ConfigMap", metadata: { name: name }, data: std.extVar("params") }',
      'vendor/theirs.libsonnet': '{ name: std.extVar("text")[:0] + "b" }',
      'environments/dev/main.jsonnet':
        'local make = import "mine.libsonnet"; { a: { deep: [make("a"), null] }, b: { apiVersion: "v1", kind: "List", items: [make((import "theirs.libsonnet").name)] } }',
      'stray.jsonnet': '{ a: { metadata: { name: "x" } } }',
    });
    const text = 'a\' + std.thisFile + "';
    expect(
      (await rendered(t, '-f environments/dev/main.jsonnet --set', [`text=${text}`])).map(({ metadata, data }) => [
        metadata.name,
        data,
      ]),
    ).toEqual([
      ['a', { text }],
      ['b', { text }],
    ]);
    expect(await t.refused('stray.jsonnet')).toContain('stray.jsonnet (a.metadata.name): expected Kubernetes objects');
  },
);

describe.concurrent('modules', () => {
  const object = JSON.stringify(configMap('a'));
  test.for([
    [
      'a.ts',
      `import { name } from './name.js'; enum Kind { Map = 'ConfigMap' } export default { ...${object}, kind: Kind.Map, metadata: { name: await name } };`,
    ],
    ['a.mjs', `console.log('chatter'); export default async () => ({ nested: [${object}, false] });`],
    ['a.js', `module.exports = [${object}];`],
    ['a.cjs', `module.exports = () => (${object});`],
  ])('%s', async ([file, code], context) => {
    const t = await fixture(context);
    t.options.ownProcess = true;
    t.write({ [file]: code, 'name.ts': "export const name: Promise<string> = Promise.resolve('a');" });
    expect(await rendered(t, '-f', file)).toEqual([configMap('a')]);
  });

  test('are told about the cluster', async (context) => {
    const t = await fixture(context);
    t.write({
      'a.ts': `export default ({ cluster }) => ({ ...${object}, data: { facts: [cluster.namespace, cluster.version?.slice(0, 3), cluster.apiVersions.includes('apps/v1')].join() } });`,
    });
    await t.converge('a.ts');
    expect((await t.get('ConfigMap', 'a')).data.facts).toBe(`${t.ns},v1.,true`);
    expect((await rendered(t, '-f a.ts --offline'))[0].data.facts).toBe('default,,false');
  });

  test.for([
    ["\n\nexport default () => {\n  throw new Error('no luck');\n};", 'a.ts:4: no luck'],
    ['export const named = 1;', 'has no default export'],
    ['export default () => [Promise.resolve({})];', '[0] is a promise; await it'],
    ['export default () => new Promise(() => {});', 'a.ts: ended without a result'],
    ['process.exit(0);', 'a.ts: ended without a result'],
    ["setTimeout(() => { throw new Error('late'); }); export default new Promise(() => {});", 'a.ts: late'],
    ['export default () => {};', 'returned nothing'],
    ['\nexport default {;', 'a.ts:2: '],
  ])('that fail say where: %j', async ([code, message], context) => {
    const t = await fixture(context);
    t.write({ 'a.ts': code });
    expect(await t.refused('a.ts')).toContain(message);
  });

  test("are named in the server's refusals by the line of the field", async (context) => {
    const t = await fixture(context);
    t.write({
      'a.ts': `const pod = (name: string, container: object) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name },
        spec: { containers: [container] } });
      export default [pod('a', { name: 'a' }), { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'b' }, spec: {
        containers: [{ name: 'first', image: 'a' }, { name: 'second',
          imgae: 'a' }] } }];`,
    });
    const printed = await t.refused('a.ts');
    expect(printed).toMatch(/a\.ts:2: Pod \S+\/a: spec.containers\[0\].image: Required/);
    expect(printed).toMatch(/a\.ts:5: Pod \S+\/b: .*imgae: is not a field/);
  });

  test('never run because they lie in a folder', async (context) => {
    const t = await fixture(context);
    t.write({ 'app/a.yaml': configMap('a'), 'app/index.ts': 'process.exit(7)', 'app/main.jsonnet': 'error "ran"' });
    expect((await t.converge('app')).warnings.map(({ file }) => file)).toEqual(['app/index.ts', 'app/main.jsonnet']);
  });
});

test.runIf(has('sops', 'age-keygen', 'kustomize'))(
  'SOPS files are decrypted wherever they are read, and ciphertext is never applied',
  async (context) => {
    const t = await fixture(context);
    const encrypt = encrypter(t);
    const yaml = encrypt(asText(secret('a', { key: 'CANARY' })), 'yaml');
    t.write({
      'app/a.yaml': yaml,
      'app/b.json': encrypt(asText(secret('b', { key: 'CANARY' })), 'json'),
      'app/c.yaml': encrypt(asText(secret('c', { key: 'CANARY' })), 'unknown'),
      'app/d.yaml': encrypt(asText(configMap('d', { key: 'CANARY', open: 'shown' })), 'yaml', '^key$'),
      'app/e.yaml': encrypt(asText(configMap('e', { key: 'CANARY' })), 'unknown'),
      'binary.yaml': { ...configMap('binary'), binaryData: { 'a.yaml': btoa(yaml) } },
      'k/a.yaml': yaml.split('\nsops:')[0],
      'k/kustomization.yaml': 'resources: [a.yaml]',
      'tampered.yaml': yaml.replace('name: a', 'name: c'),
      'stripped.yaml': yaml.split('\nsops:')[0],
    });
    expect((await t.converge('app')).all).not.toContain('CANARY');
    for (const name of ['a', 'b', 'c']) expect(decoded(await t.get('Secret', name))).toEqual({ key: 'CANARY' });
    expect((await t.get('ConfigMap', 'd')).data).toEqual({ key: 'CANARY', open: 'shown' });
    const revision = ok(await t.trueup(['history show 1 -a app -n', t.ns]));
    expect([revision.includes('open: shown'), revision.includes('CANARY')], revision).toEqual([true, false]);
    expect(ok(await t.trueup('render -f -', { input: yaml }))).toContain('CANARY');
    for (const path of ['k', 'stripped.yaml', 'binary.yaml'])
      expect(await t.refused(path)).toContain('is still encrypted by SOPS');
    expect(await t.refused('tampered.yaml')).toContain('MAC mismatch');
    t.env.SOPS_AGE_KEY_FILE = join(t.folder, 'absent');
    expect(await t.refused('app')).toContain('sops failed');
  },
);
