import { execFileSync } from 'node:child_process';
import { mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { refersOutside, reportSchemas } from '../../src/sources/formats/helm/schema.ts';
import { kustomizationInputs } from '../../src/sources/formats/kustomize-inputs.ts';
import { decrypted } from '../../src/sources/formats/sops.ts';
import { confinedTo } from '../../src/sources/index.ts';
import { scratchFolder } from '../support/process.js';

// Nothing here is fetched: no renderer runs.
const REMOTE = 'http://127.0.0.1/x';
const DRAFT_4 = 'http://json-schema.org/draft-04/schema#';
const DRAFT_7 = 'http://json-schema.org/draft-07/schema#';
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
  [{ transformers: [plugin({ path: REMOTE })] }],
  [{ transformers: ['t.yaml'] }, { 't.yaml': plugin({ replacements: [{ path: REMOTE }] }) }],
  [{ generators: ['t'] }, { 't/kustomization.yaml': 'resources: [t.yaml]', 't/t.yaml': plugin({ envs: [REMOTE] }) }],
  [{ transformers: ['t'] }, { 't/kustomization.yaml': 'patches: [{patch: "[]"}]' }],
])('a kustomization needs trust for %j', ([kustomization, files], context) => {
  const folder = checkout(context, { 'kustomization.yaml': kustomization, ...files });
  expect(() => kustomizationInputs(folder, confinedTo(folder, false))).toThrow('is not loaded from a repository');
  expect(() => kustomizationInputs(folder, confinedTo(folder, true))).not.toThrow();
});

test('a kustomization needs no trust for what is inside, or for a URL that is only a value', async (context) => {
  const folder = checkout(context, {
    'app/kustomization.yaml': {
      resources: ['../base@v1'],
      namePrefix: REMOTE,
      patchesStrategicMerge: ['kind: A\nmetadata: {name: a}\n'],
      transformers: [plugin({ path: 'patch.yaml' })],
      configMapGenerator: [{ literals: [`url=${REMOTE}`], files: ['me@host.pub'] }],
    },
    'app/patch.yaml': '[]',
    'app/me@host.pub': 'key',
    'base@v1/kustomization.yaml': 'resources: []',
  });
  const inputs = kustomizationInputs(join(folder, 'app'), confinedTo(folder, false));
  await expect(inputs.render(async () => [])).resolves.toEqual([]);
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
});
