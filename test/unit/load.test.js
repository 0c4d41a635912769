import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { prepare } from '../../src/engine/desired/prepare.ts';
import { render } from '../../src/engine/desired/render.ts';
import { load } from '../../src/index.ts';
import { annotated, configMap, crd, namespace, widget } from '../support/objects.js';
import { scratchFolder } from '../support/process.js';

const OBJECTS = [configMap('a', { text: 'één\ntwee\n' }), configMap('b')];
const CLEAN =
  'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    één\n    twee\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata: {colour: teal}\n';
const utf16 = (text) => Buffer.from(text, 'utf16le');
const exported = (object) => ({
  ...object,
  metadata: {
    ...object.metadata,
    uid: 'u',
    resourceVersion: '5',
    creationTimestamp: '2026-01-01T00:00:00Z',
    annotations: { 'kubectl.kubernetes.io/last-applied-configuration': '{}' },
  },
});

describe('files as people save them', () => {
  test.for(
    Object.entries({
      'clean.yaml': CLEAN,
      'UPPER.YML': CLEAN,
      'crlf.yaml': CLEAN.replaceAll('\n', '\r\n'),
      'bom.yaml': `\ufeff${CLEAN}`,
      'powershell.yaml': utf16(`\ufeff${CLEAN.replaceAll('\n', '\r\n')}`),
      'big-endian.yaml': utf16(`\ufeff${CLEAN}`).swap16(),
      'replacement-character.yaml': `# \ufffd\n${CLEAN}`,
      'padded.yaml': `---\n# nothing\n---\n${CLEAN}---\n\n--- \n`,
      'concatenated.json': OBJECTS.map((object) => JSON.stringify(object)).join(''),
      'array.json': JSON.stringify(OBJECTS),
      'exported.yaml': {
        apiVersion: 'v1',
        kind: 'List',
        metadata: { resourceVersion: '' },
        items: OBJECTS.map(exported),
      },
      'typed-list.json': {
        apiVersion: 'v1',
        kind: 'ConfigMapList',
        items: OBJECTS.map(({ metadata, data }) => ({ metadata, data })),
      },
      'nested.yaml': {
        kind: 'List',
        items: [
          { kind: 'RoleList', items: null },
          { kind: 'List', items: OBJECTS },
        ],
      },
    }),
  )('%s', async ([name, content], context) => {
    expect(render(await load(scratchFolder(context).write({ [name]: content })))).toEqual(OBJECTS);
  });
});

test('a folder passes over what is not a manifest, and names what might have been', async (context) => {
  const folder = scratchFolder(context).write({
    'a.yaml': CLEAN,
    'README.md': CLEAN,
    '.hidden/a.yaml': CLEAN,
    'node_modules/a.yaml': CLEAN,
    'values.yaml': 'a: 1',
    'patch.json': '[{"op": "add"}]',
    'empty.yaml': '',
  });
  symlinkSync(folder, join(folder, 'loop'));
  const warnings = [];
  expect(
    await load([folder, join(folder, 'a.yaml')], {
      onWarning: ({ file }) => warnings.push(file.slice(folder.length + 1)),
    }),
  ).toEqual(OBJECTS);
  expect(warnings).toEqual(['empty.yaml', 'patch.json', 'values.yaml']);
});

test.for([
  [{ 'a.yaml': Buffer.from('a: 1\nb: caf\xe9', 'latin1') }, 'a.yaml:2: is not valid UTF-8'],
  [{ 'a.yaml': utf16('\ufeffa: 1\nb: \ud800\n') }, 'a.yaml:2: is not valid UTF-8'],
  [{ 'a.yaml': utf16(`\ufeff${CLEAN}`).subarray(0, -1) }, 'is not valid UTF-8'],
  [{ 'a.yaml': 'a: [', 'b.yaml': 'b: {' }, /a\.yaml:1: .*\n.*b\.yaml:1: /],
  [{ 'a.yaml': `${CLEAN}---\njust text` }, 'a.yaml:15: expected a Kubernetes object, but found a string'],
  [
    { 'a.yaml': 'apiversion: v1\nKind: Secret\nmetadata: {name: a}' },
    /a\.yaml:1: apiVersion is missing\n.*kind is missing/,
  ],
  [{ 'a.yaml': '{"kind":"A"}\n'.repeat(100_001) }, 'past the limit of 100000 objects'],
])('is refused: %#', async ([files, message], context) => {
  await expect(load(scratchFolder(context).write(files)).then(render)).rejects.toThrow(message);
});

test.for([[utf16('kind: A\n')], [utf16('kind: A\n').swap16()], [utf16('kind: é\n')]])(
  'UTF-16 without a mark is named as the cause: %#',
  async ([bytes], context) => {
    await expect(load(scratchFolder(context).write({ 'a.yaml': bytes }))).rejects.toMatchObject({
      problems: [{ code: 'InvalidSyntax', line: 1, hint: expect.stringContaining('UTF-16 without a byte order mark') }],
    });
  },
);

test('a broken link and a file past the limit are errors', async (context) => {
  const folder = scratchFolder(context).write({ 'large/a.yaml': '', 'links/a.yaml': CLEAN });
  truncateSync(join(folder, 'large/a.yaml'), 65 * 1024 * 1024);
  symlinkSync('nowhere', join(folder, 'links/b.yaml'));
  await expect(load([join(folder, 'large'), join(folder, 'links')])).rejects.toThrow(
    /larger than the limit of 64 MiB\n.*b\.yaml: no such file/,
  );
});

test('a kind whose name ends in List is not always a list', () => {
  const object = { apiVersion: 'example.com/v1', kind: 'AccessList', metadata: { name: 'a' }, items: ['x'] };
  expect(prepare([object]).objects.map((prepared) => prepared.object)).toEqual([object]);
});

test.for([
  [configMap('a/b'), 'metadata.name may not'],
  [configMap('..'), 'metadata.name may not'],
  [configMap(7), 'metadata.name must be a string'],
  [configMap('a', {}, { namespace: '../x' }), 'metadata.namespace must be'],
  [{ ...configMap('a'), apiVersion: '../v1' }, 'apiVersion must look like'],
  [configMap('a', { port: 80 }), 'data.port must be a string, but is a number'],
  [configMap('a', {}, { labels: ['x'] }), 'metadata.labels must be a map'],
  [configMap('a', {}, annotated({ keep: 'True' })), 'must be "true" or "false"'],
  [configMap('a', {}, annotated({ update: 'never' })), 'must be in-place, recreate or on-delete'],
  [configMap('a', {}, annotated({ ignore: 'data[' })), 'a path that cannot be read'],
  [configMap('a', {}, annotated({ ignore: '/metadata/name' })), 'identifies the object'],
])('is invalid: %#', ([object, message]) => {
  expect(prepare([object]).problems).toEqual([expect.objectContaining({ message: expect.stringContaining(message) })]);
});

test('render gives a namespace to what needs one', () => {
  const clusterWide = { ...crd('example.com'), spec: { ...crd('example.com').spec, scope: 'Cluster' } };
  const objects = [
    configMap('a'),
    configMap('b', {}, { namespace: 'own' }),
    namespace('n'),
    clusterWide,
    widget('example.com', 'w'),
  ];
  expect(render(objects, 'given').map(({ metadata }) => metadata.namespace)).toEqual([
    'given',
    'own',
    undefined,
    undefined,
    undefined,
  ]);
});
