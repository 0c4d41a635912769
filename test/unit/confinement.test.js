import { execFileSync } from 'node:child_process';
import { mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { refersOutside, reportSchemas } from '../../src/sources/formats/helm/schema.ts';
import { kustomizationFiles } from '../../src/sources/formats/kustomize/inputs.ts';
import { decrypted, decryptedBytes } from '../../src/sources/formats/sops.ts';
import { confinedTo } from '../../src/sources/index.ts';
import { scratchFolder } from '../support/process.js';

// Nothing here is fetched: no renderer runs.
const REMOTE = 'http://127.0.0.1/x';
const DRAFT_4 = 'http://json-schema.org/draft-04/schema#';
const DRAFT_7 = 'http://json-schema.org/draft-07/schema#';
const CHART = { 'charts/a/Chart.yaml': 'name: a' };
const checkout = (context, files) => realpathSync(scratchFolder(context).write(files));
const plugin = (fields) => JSON.stringify({ apiVersion: 'builtin', kind: 'PatchTransformer', ...fields });

test.for([
  [true, { $ref: REMOTE }],
  [true, { properties: { a: { items: [{ $ref: 'file:///a.json#/b' }] } } }],
  [true, { $ref: 'beside.json' }],
  [true, { $dynamicRef: '/a.json' }],
  [true, { $schema: REMOTE }],
  [true, { $id: `${REMOTE}/own.json`, properties: { a: { $ref: 'other.json' } } }],
  [true, { const: { $id: REMOTE }, $ref: REMOTE }],
  [true, { $schema: DRAFT_4, definitions: { a: { $id: REMOTE } }, not: { $ref: REMOTE } }],
  [true, { $schema: DRAFT_7, $defs: { a: { $id: REMOTE } }, not: { $ref: REMOTE } }],
  [true, { properties: { $schema: REMOTE }, $ref: '#/properties' }],
  [false, { $schema: DRAFT_7, $id: REMOTE, properties: { a: { $ref: '#/definitions/a' } } }],
  [false, { $id: REMOTE, not: { $ref: `${REMOTE}#/$defs/a` } }],
  [false, { $defs: { a: { $id: REMOTE } }, not: { $ref: REMOTE } }],
  [false, { properties: { $ref: { type: 'string' }, a: { $ref: DRAFT_7 } } }],
])('whether a schema refers outside is %s for %j', ([expected, schema]) => {
  expect(refersOutside(schema)).toBe(expected);
});

test("a dependency's schema is checked, in a folder, behind a link and in nested archives", (context) => {
  const long = 'long'.repeat(30);
  const folder = checkout(context, { [`${long}/values.schema.json`]: { $ref: REMOTE }, 'fine/values.schema.json': {} });
  const report = (chart) => () => reportSchemas(join(folder, chart), confinedTo(folder, false));
  const tar = (...args) => execFileSync('tar', ['-czf', ...args], { cwd: folder });
  for (const chart of ['linked', 'middle', 'outer']) mkdirSync(join(folder, chart, 'charts'), { recursive: true });
  symlinkSync(`../../${long}`, join(folder, 'linked/charts/s'));
  tar('middle/charts/s.tgz', '--format=pax', long);
  tar('outer/charts/middle.tgz', 'middle');
  tar('fine.tgz', 'fine');
  for (const chart of [long, 'linked', 'middle', 'outer', 'outer/charts/middle.tgz'])
    expect(report(chart), chart).toThrow('values.schema.json: is not loaded from a repository, since it refers');
  expect(report('fine.tgz')).not.toThrow();
});

test.for([
  [{ resources: ['git@[127.0.0.1]:repo'] }],
  [{ resources: ['git@[127.0.0.1]:repo'] }, { 'git@[127.0.0.1]:repo/kustomization.yaml': '' }],
  [{ resources: [REMOTE] }, { 'http:/127.0.0.1/x': 'kind: A' }],
  [{ components: ['localhost/org/repo.git'] }],
  [{ reſources: ['absent\nline'] }],
  [{ crds: [REMOTE] }],
  [{ openapi: { Path: REMOTE } }],
  [{ secretGenerator: [{ FILES: [`a=${REMOTE}`] }] }],
  [{ patchesStrategicMerge: [`${REMOTE}: a`] }],
  [{ helmCharts: [{ repo: REMOTE }] }],
  [{ helmCharts: [{ name: 'a', valuesFile: REMOTE }] }, CHART],
  [{ helmCharts: [{ name: 'a', releaseName: '--debug' }] }, CHART],
  [{ helmCharts: [{ name: 'a', nameTemplate: 'a' }] }, CHART],
  [{ helmCharts: [{ name: 'a', NAME: 'b' }] }, CHART],
  [{ helmCharts: [{ name: 'a' }], helmGlobals: { configHome: 'helm' } }, CHART],
  [{ helmCharts: [{ name: 'a', repo: REMOTE, version: '1.0.0' }] }, CHART],
  [{ helmChartInflationGenerator: [{ chartName: 'b', chartRepoUrl: REMOTE }] }],
  [{ transformers: [plugin({ path: REMOTE })] }],
  [{ transformers: ['t.yaml'] }, { 't.yaml': plugin({ replacements: [{ path: REMOTE }] }) }],
  [{ generators: ['t'] }, { 't/kustomization.yaml': 'resources: [t.yaml]', 't/t.yaml': plugin({ envs: [REMOTE] }) }],
  [{ transformers: ['t'] }, { 't/kustomization.yaml': 'patches: [{patch: "[]"}]' }],
])('a kustomization needs trust for %j', ([kustomization, files], context) => {
  const folder = checkout(context, { 'kustomization.yaml': kustomization, ...files });
  expect(() => kustomizationFiles(folder, confinedTo(folder, false))).toThrow('is not loaded from a repository');
  expect(() => kustomizationFiles(folder, confinedTo(folder, true))).not.toThrow();
});

test('a kustomization needs no trust for what is inside, or for a URL that is only a value', async (context) => {
  const folder = checkout(context, {
    'app/kustomization.yaml': {
      resources: ['../base@v1'],
      namePrefix: REMOTE,
      patchesStrategicMerge: ['kind: A\nmetadata: {name: a}\n'],
      transformers: [plugin({ path: 'patch.yaml' })],
      configMapGenerator: [{ literals: [`url=${REMOTE}`], files: ['me@host.pub', '../above.txt'] }],
      helmCharts: [{ name: 'a', repo: REMOTE, version: '1.0.0' }],
    },
    'above.txt': 'a',
    'app/charts/a-1.0.0/a/Chart.yaml': 'name: a',
    'app/patch.yaml': '[]',
    'app/me@host.pub': 'key',
    'base@v1/kustomization.yaml': 'resources: []',
  });
  const { inputs } = kustomizationFiles(join(folder, 'app'), confinedTo(folder, false));
  await expect(inputs.render(async () => [])).resolves.toEqual([]);
});

test.for([
  [{ patches: [{ path: '../outside/a.yaml' }] }],
  [{ configMapGenerator: [{ files: ['link/a.yaml'] }] }],
  [{ helmCharts: [{ name: 'outside' }], helmGlobals: { chartHome: '..' } }],
  [{ helmCharts: [{ name: 'a', valuesFile: '../outside/a.yaml' }] }],
])('a kustomization cannot leave the checkout by %j, even with trust', ([kustomization], context) => {
  const folder = join(checkout(context, { 'in/kustomization.yaml': kustomization, 'outside/a.yaml': 'a: 1' }), 'in');
  symlinkSync('../outside', join(folder, 'link'));
  expect(() => kustomizationFiles(folder, confinedTo(folder, true))).toThrow('is outside the checkout');
});

test('what could name a path, or would be written to disk, or is meant as ciphertext, is not decrypted', (context) => {
  const allowed = { annotations: { 'trueup.dev/allow-ciphertext': 'true' } };
  const names = ['resource', 'plugin', 'values', 'meant', 'variables'];
  const folder = checkout(context, {
    ...CHART,
    ...Object.fromEntries(names.map((name) => [name, 'a: ENC[AES256_GCM,data:eA==,iv:\nsops: {}\n'])),
    'kustomization.yaml': {
      resources: ['resource', 'plugin', 'values'],
      transformers: ['plugin'],
      helmCharts: [{ name: 'a', valuesFile: 'values' }],
      secretGenerator: [{ files: ['meant'], options: allowed }, { envs: ['variables'] }],
    },
    'all/meant': 'a: ENC[AES256_GCM,data:eA==,iv:\nsops: {}\n',
    'all/kustomization.yaml': { generatorOptions: allowed, secretGenerator: [{ files: ['meant'] }] },
  });
  const decryptedIn = (path) => kustomizationFiles(path).encrypted.map(({ file }) => basename(file));
  expect([decryptedIn(folder), decryptedIn(join(folder, 'all'))]).toEqual([['resource', 'variables'], []]);
});

test('a file needs trust to choose the server that sops logs in to', async () => {
  const decrypting = (keys, env) =>
    decrypted(JSON.stringify({ a: 'ENC[AES256_GCM,data:eA==,iv:', sops: keys }), 'a.json', {
      env: { ...env, PATH: process.env.PATH, TRUEUP_SOPS: 'true' },
      access: confinedTo('/', false),
    });
  const vault = { hc_vault: [{ vault_address: REMOTE }] };
  for (const keys of [vault, { key_groups: [vault] }, { azure_kv: [{ vault_url: REMOTE }] }])
    await expect(decrypting(keys)).rejects.toThrow('a server that the file names');
  await expect(decrypting(vault, { VAULT_ADDR: 'http://127.0.0.1' })).resolves.toBe('');

  const flat = (text, env) =>
    decryptedBytes(text, 'a', {
      env: { ...env, PATH: process.env.PATH, TRUEUP_SOPS: 'true' },
      access: confinedTo('/'),
    });
  const dotenv = `sops_mac=x\nsops_hc_vault__list_0__map_vault_address=${REMOTE}\n`;
  for (const text of [dotenv, `[sops]\nazure_kv__list_0__map_vault_url = ${REMOTE}\n`])
    await expect(flat(text)).rejects.toThrow('a server that the file names');
  await expect(flat(dotenv, { VAULT_ADDR: 'http://127.0.0.1' })).resolves.toHaveLength(0);
});

test('an access hears of a file for which sops could ask a key service', async () => {
  const json = (sops, more) => JSON.stringify({ a: 'ENC[AES256_GCM,data:eA==,iv:', sops, ...more });
  const key = [{ enc: 'x' }];
  for (const [text, expected] of [
    [json({ age: key, pgp: key, kms: [], gcp_kms: null, key_groups: [{ age: key }] }), false],
    [json({ age: key, kms: key }), true],
    [json({ key_groups: [{ age: key }, { gcp_kms: key }] }), true],
    [json({ age: key }, { SOPS: { kms: key } }), true],
    ['sops_mac=x\r\nsops_age__list_0__map_enc=x\r\nsops_key_groups__list_0__map_pgp__list_0__map_enc=x\r\n', false],
    ['sops_mac=x\nsops_key_groups__list_0__map_kms__list_0__map_arn=x\n', true],
    ['[sops]\nage__list_0__map_enc = x\n', false],
    ['[sops]\ngcp_kms__list_0__map_enc = x\n', true],
  ]) {
    let hasHeard = false;
    const access = { ...confinedTo('/', false), askKeyService: () => (hasHeard = true) };
    await decryptedBytes(text, 'a', { env: { PATH: process.env.PATH, TRUEUP_SOPS: 'true' }, access });
    expect(hasHeard, text).toBe(expected);
  }
});
