// `trueup types` with no cluster, and what the compiler makes of its files and of the package's own types.

import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { BUILT_IN_KINDS } from '../../scripts/support/built-in-kinds.js';
import { ROOT } from '../../scripts/support/tools.js';
import { crdDeclarations } from '../../src/typegen/index.ts';
import { runTrueup } from '../support/command.js';
import { expectErrorsAsMarked } from '../support/compiler.js';
import { configMap, crd } from '../support/objects.js';
import { scratchFolder } from '../support/process.js';

const object = (properties, rest) => ({ type: 'object', properties, ...rest });
const [string, integer] = [{ type: 'string' }, { type: 'integer' }];
const PRESERVES = { 'x-kubernetes-preserve-unknown-fields': true };
const withSpec = (group, spec, version) => crd(group, { schema: object({ spec }), ...version });
const edited = (definition, spec) => ({ ...definition, spec: { ...definition.spec, ...spec } });
const textOf = async (...crds) => (await crdDeclarations(crds, BUILT_IN_KINDS)).files.get(crds[0].spec.group);

describe('a schema', () => {
  test.for([
    [{ type: 'number' }, 'number'],
    [{ ...string, nullable: true }, 'string | null'],
    [{ ...string, enum: ['a', 'b"', 'a', null], nullable: true }, '"a" | "b\\"" | null'],
    [{ ...integer, enum: [1, -2] }, '1 | -2'],
    [{ type: 'array', items: { ...string, enum: ['a', 'b'] } }, '("a" | "b")[]'],
    [{ type: 'array', items: string, enum: [['a']] }, 'string[]'],
    [{ 'x-kubernetes-int-or-string': true, anyOf: [integer, string] }, 'number | string'],
    [{ ...string, oneOf: [{ format: 'ipv4' }, { format: 'ipv6' }] }, 'string'],
    [{ type: 'object', additionalProperties: string }, '{ [key: string]: string }'],
    [{ type: 'object', additionalProperties: true }, '{ [key: string]: unknown }'],
    [{ type: 'object', ...PRESERVES }, '{ [key: string]: unknown }'],
    [{ type: 'array', items: { type: 'object' }, ...PRESERVES }, '{ [key: string]: unknown }[]'],
    [{ type: 'object' }, '{ [key: string]: never }'],
    [PRESERVES, 'unknown'],
    [{ type: 'constructor' }, 'unknown'],
    [{ $ref: '#/nowhere' }, 'unknown'],
  ])('%j is %s', async ([schema, type]) => {
    expect(/^ {4}spec\?: (.*);$/m.exec(await textOf(withSpec('example.com', schema)))[1]).toBe(type);
  });

  test('that is repeated is declared once', async () => {
    const tls = object({ ca: string });
    const text = await textOf(withSpec('example.com', object({ a: object({ tls }), b: object({ id: string, tls }) })));
    expect(text.match(/\bca\?/g)).toHaveLength(1);
    expect(text.match(/tls\?: Tls;/g)).toHaveLength(2);
  });

  test('gives the same text in any order', async () => {
    const fields = ['a', 'b', 'c'].map((name) => [name, object({ same: object({ [name]: string }) })]);
    const definitions = (entries) =>
      ['Widget', 'Gadget'].map((kind) =>
        edited(withSpec('example.com', object(Object.fromEntries(entries))), { names: { kind } }),
      );
    expect(await textOf(...definitions(fields.toReversed()).reverse())).toBe(await textOf(...definitions(fields)));
  });
});

const WIDGET = edited(crd('example.com'), {
  versions: [
    {
      name: 'v1',
      served: true,
      schema: {
        openAPIV3Schema: object(
          {
            spec: object(
              {
                size: integer,
                colour: { ...string, enum: ['red', 'blue'], default: 'red' },
                ports: { type: 'array', items: object({ protocol: { ...string, default: 'TCP' } }) },
                resource: { type: 'object', 'x-kubernetes-embedded-resource': true, ...PRESERVES },
                extra: object({ known: string }, PRESERVES),
              },
              { required: ['size', 'colour'] },
            ),
            status: object({ phase: string }),
          },
          { required: ['spec', 'status'] },
        ),
      },
    },
    { name: 'v2', served: true, schema: { openAPIV3Schema: object({ spec: object({ length: integer }) }) } },
    { name: 'v0', served: false },
  ],
});

const NASTY = ['*/ export const leak = 1; /*', '@ts-expect-error', 'a\n@ts-expect-error', '\u2028x', '"', '\\', '${x}'];
const NAMES = ['class', 'new', 'readonly', '__proto__', '0', 'a-b', 'aB', 'With', 'Kinds', 'Widget', 'v1', '', 'é'];

/** CRDs whose every name and description tries to be code, or to collide with another. */
function nastyDefinitions() {
  const text = fc.oneof(fc.constantFrom(...NASTY, ...NAMES), fc.string({ unit: 'binary' }));
  const { schema } = fc.letrec((tie) => ({
    schema: fc.oneof(
      { maxDepth: 3 },
      fc.record({ type: fc.constant('string'), description: text, default: text, enum: fc.array(text) }),
      fc.record({ type: fc.constant('array'), items: tie('schema') }),
      fc.record({ type: fc.constant('object'), description: text, properties: fc.dictionary(text, tie('schema')) }),
    ),
  }));
  const specs = fc.sample(schema, { seed: 1, numRuns: 36 });
  return ['a-b.example', 'a.b.example', 'storage.k8s.io'].flatMap((group) =>
    ['class', 'Class', 'Widget-Spec', 'Widget', 'LiveWidget', 'Kinds'].map((kind) => {
      const version = (name) => withSpec(group, specs.pop(), { name, deprecated: true, deprecationWarning: NASTY[0] });
      const versions = ['v1', 'default'].flatMap((name) => version(name).spec.versions);
      return edited(crd(group), { names: { kind }, versions });
    }),
  );
}

test('programs compile, or fail with a readable error, with the built-in kinds alone', () =>
  expectErrorsAsMarked(join(ROOT, 'test/programs'), ['released.ts', 'mistakes.ts'], ['--skipLibCheck']));

test('the files compile by themselves, and modules and controllers pick their kinds up', async (context) => {
  const { folder, write } = scratchFolder(context);
  write({ 'crds.json': [WIDGET, ...nastyDefinitions()], 'package.json': { type: 'module' } });
  expect((await runTrueup(['types', '--out', 'kinds', '-f', 'crds.json'], { cwd: folder, env: {} })).stderr).toBe('');
  await expectErrorsAsMarked(folder, ['kinds/index.d.ts'], ['--lib', 'es5']);

  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/trueup'));
  cpSync(join(ROOT, 'test/programs/generated.ts'), join(folder, 'generated.ts'));
  await expectErrorsAsMarked(folder, ['generated.ts'], ['--skipLibCheck']);
});

describe('the command', () => {
  function inFolder(context, files) {
    const { folder, write } = scratchFolder(context);
    write({ 'a.json': crd('a.example'), 'b.json': crd('b.example'), ...files });
    return {
      folder,
      write,
      types: (line) =>
        runTrueup(['types', '--out', 'kinds', ...line.split(' ').filter(Boolean)], {
          cwd: folder,
          env: { HOME: folder },
        }),
      read: (name) => readFileSync(join(folder, 'kinds', name), 'utf8'),
      list: () => readdirSync(join(folder, 'kinds')),
    };
  }

  test('checks, updates, and removes only its own files', async (context) => {
    const { types, write, read, list, folder } = inFolder(context);
    expect((await types('-f a.json --check')).code).toBe(1);
    expect(readdirSync(folder)).not.toContain('kinds');
    expect((await types('-f a.json -f b.json')).stdout).toContain('Wrote the types of 2 kinds to kinds.');
    write({
      'kinds/mine.d.ts': 'export {};',
      'kinds/copy.d.ts': read('b.example.d.ts'),
      'kinds/apps.d.ts': `\ufeff${read('apps.d.ts').replaceAll('\n', '\r\n')}`,
    });
    expect(await types('-f b.json -f a.json --check')).toMatchObject({ code: 0 });

    const before = list();
    expect(await types('-f a.json --check')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('not needed kinds/b.example.d.ts\nout of date kinds/index.d.ts\n'),
    });
    expect(list()).toEqual(before);
    const { files } = JSON.parse((await types('-f a.json -o json')).stdout);
    expect(files.filter(({ action }) => action !== 'unchanged')).toEqual([
      { file: 'kinds/b.example.d.ts', action: 'delete' },
      { file: 'kinds/index.d.ts', action: 'update' },
    ]);
    expect(list()).toEqual(before.filter((name) => name !== 'b.example.d.ts'));
  });

  test("writes nothing if somebody else's file is in the way", async (context) => {
    const { types, read, list } = inFolder(context, { 'kinds/index.d.ts': 'mine' });
    expect(await types('-f a.json')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('kinds/index.d.ts: was not generated by trueup'),
    });
    expect([list(), read('index.d.ts')]).toEqual([['index.d.ts'], 'mine']);
  });

  test("takes a project's CRDs if it is told to, or if there is no cluster", async (context) => {
    const components = { a: { path: 'a.json' } };
    const environments = { prod: { context: 'prod' } };
    const project = { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components, environments };
    const { types, list } = inFolder(context, { 'trueup.yaml': project });
    expect((await types('')).stdout).toMatch(/^With no cluster/);
    expect(list()).toContain('a.example.d.ts');
    for (const flag of ['-e prod', '--offline'])
      expect(await types(`${flag} --check`)).toMatchObject({ code: 0, stderr: '' });
    expect((await types('--context prod')).stderr).toContain('the context "prod" does not exist');
  });

  const A = crd('a.example');
  test.for([
    [configMap('a'), 'the source has no CustomResourceDefinition'],
    [
      { ...A, apiVersion: 'apiextensions.k8s.io/v1beta1' },
      'c.json:2: CustomResourceDefinition widgets.a.example: apiext',
    ],
    [edited(A, { group: '../../a.example' }), 'spec.group must be a domain'],
    [edited(A, { names: { kind: 'A = 1' } }), 'spec.names.kind must be'],
    [edited(A, { versions: null }), 'spec.versions must list a version'],
    [crd('a.example', { name: 'v1 {' }), 'spec.versions[0].name must be'],
    [edited(A, { versions: [{ name: 'v1', served: true }] }), 'has no schema.openAPIV3Schema'],
    [[A, withSpec('a.example', string)], 'defines Widget.a.example differently'],
  ])('refuses a bad source, and writes nothing: %#', async ([source, message], context) => {
    const { types, folder } = inFolder(context, { 'c.json': source });
    expect(await types('-f c.json')).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
    expect(readdirSync(folder)).not.toContain('kinds');
  });
});
