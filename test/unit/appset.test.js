import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { selectorText } from '../../src/objects/selectors.ts';
import { maxPruneOf } from '../../src/server/app/options.ts';
import { startGenerators } from '../../src/server/appset/generators.ts';
import { heldAppsOf } from '../../src/server/appset/prune-hold.ts';
import { appsOf } from '../../src/server/appset/template.ts';
import { parametersIn } from '../../src/server/appset/tree.ts';
import { scratchFolder } from '../support/process.js';

const numbered = (count, make) => Array.from({ length: count }, (_, index) => make(index));

describe('a template', () => {
  const params = {
    name: 'Shop_EU.1',
    size: 2,
    on: true,
    old: 1.1,
    none: null,
    map: { 'a.b/c': ['x'] },
    evil: '"\nb: {{size}}',
  };
  const render = (spec, metadata, sets = [{ origin: 'the item', params }]) =>
    appsOf(
      {
        metadata: { name: 'set', namespace: 'ns' },
        spec: { template: { metadata: { name: 'a', ...metadata }, spec } },
      },
      sets,
    );

  test.each([
    ['{{name}}-{{ size }}-{{on}}', 'Shop_EU.1-2-true'],
    ['{{ name | slug }}', 'shop-eu-1'],
    ['{{size}}', 2],
    ['{{map}}', params.map],
    ['{{map["a.b/c"][0]}}', 'x'],
    ['a: {{evil}}', `a: ${params.evil}`],
    ['${region:=eu} $${x} ${{{name}}}', '${region:=eu} $${x} ${Shop_EU.1}'],
    ['\\{{ .Release.Name }} {"a":{"b":1}}', '{{ .Release.Name }} {"a":{"b":1}}'],
  ])('fills %j', (text, value) => {
    expect(render({ params: { '{{name}}': [text] } })[0].spec).toEqual({ params: { '{{name}}': [value] } });
  });

  test("gives text in the metadata, and the set's own namespace and label", () => {
    const [{ metadata }] = render({}, { labels: { size: '{{size}}', 'trueup.dev/appset': 'other' } });
    expect(metadata).toEqual({ name: 'a', namespace: 'ns', labels: { size: '2', 'trueup.dev/appset': 'set' } });
  });

  test.each([
    ['{{nmae}}', 'for the item, template.spec.path uses {{nmae}}, which is not a parameter'],
    ['{{constructor}}', 'is not a parameter'],
    ['{{name.length}}', 'is not a parameter'],
    ['{{name | upper}}', 'is not a parameter'],
    ['{{}}', 'is not a parameter'],
    ['{{none}}', 'uses {{none}}, which is empty'],
    ['{{name}', 'has {{ with no }}'],
    ['x{{map}}', '{{map}} is a map'],
    ['v{{old}}', 'put its value in quotes'],
  ])('refuses %j', (path, message) => expect(() => render({ path })).toThrow(message));

  test('refuses names that are invalid or the same, a refresh, and too much text', () => {
    const sets = ['one', 'two'].map((origin) => ({ origin, params: { big: 'x'.repeat(65_536) } }));
    expect(() => render({}, { name: '{{name}}' })).toThrow('the item gives the name "Shop_EU.1", which is not');
    expect(() => render({}, {}, sets)).toThrow('one and two both give the App a');
    expect(() => render({}, { annotations: { 'trueup.dev/refresh': '1' } })).toThrow('sets trueup.dev/refresh');
    expect(() => render({ path: '{{big}}'.repeat(10_000) }, {}, sets)).toThrow('more than 8 MiB');
  });
});

describe('generators', () => {
  const generate = async (...generators) =>
    (await startGenerators({ appSet: { spec: { generators } } })()).map(({ params }) => params);
  const list = (key, count) => ({ list: numbered(count, (index) => ({ [key]: index })) });

  test('add up, and a product combines them', async () => {
    expect(await generate(list('a', 1), { product: [list('a', 2), { ...list('a', 2), as: 'b' }] })).toEqual([
      { a: 0 },
      ...[0, 1].flatMap((a) => [0, 1].map((b) => ({ a, b: { a: b } }))),
    ]);
    await expect(generate({ product: [list('a', 1), list('a', 1)] })).rejects.toThrow('both set the parameter "a"');
  });

  test('give at most 1,000 Apps', async () => {
    expect(await generate({ product: [list('a', 100), list('b', 10)] })).toHaveLength(1000);
    await expect(generate(list('a', 1000), list('a', 1))).rejects.toThrow('more than 1000 Apps');
    await expect(generate({ product: [...'abcd'].map((key) => list(key, 1000)) })).rejects.toThrow('more than 1000');
  });

  test('spell a selector as the API server reads it', () => {
    const matchExpressions = [
      { key: 'b', operator: 'NotIn', values: ['1', '2'] },
      { key: 'c', operator: 'Exists' },
      { key: 'd', operator: 'DoesNotExist' },
    ];
    expect(selectorText({ matchLabels: { a: '' }, matchExpressions })).toBe('a=,b notin (1,2),c,!d');
  });
});

describe("a repository's tree", () => {
  const read = (context, files, spec, excluded = []) => {
    const folder = scratchFolder(context).write(files);
    symlinkSync('.', join(folder, 'loop'));
    return parametersIn({ folder, excluded }, spec);
  };
  const paths = ['apps/a/app.yaml', 'apps/ab/x/app.yaml', 'apps/.b/app.yaml', 'apps/c.json', `${'a'.repeat(200)}/x`];

  test.for([
    [{ folders: ['apps/*'] }, ['apps/a', 'apps/ab']],
    [{ folders: ['./apps/*/', '/apps/a'], exclude: ['**/*b'] }, ['apps/a']],
    [{ folders: ['apps/**'] }, ['apps/a', 'apps/ab', 'apps/ab/x']],
    [{ folders: ['apps/.*', 'apps/a*a', 'loop'] }, ['apps/.b', 'loop']],
    [{ folders: [`${'*a'.repeat(100)}*b`, `${'**/'.repeat(80)}y`] }, []],
    [{ files: ['**/app.yaml'] }, ['apps/a/app.yaml', 'apps/ab/x/app.yaml']],
    [{ files: ['apps/**'], exclude: ['apps/ab'] }, ['apps/a/app.yaml', 'apps/c.json']],
  ])('matches %j', async ([spec, expected], context) => {
    const sets = await read(context, Object.fromEntries(paths.map((path) => [path, '{}'])), spec);
    expect(sets.map(({ params }) => (params.file ?? params.folder).path)).toEqual(expected);
  });

  test.for([
    ['YAML', 'size: 2\n'],
    ['JSON with a byte order mark', '\ufeff{"size": 2}\r\n'],
    ['UTF-16', Buffer.from('\ufeff---\r\nsize: 2\r\n', 'utf16le')],
  ])('reads parameters in %s', async ([, content], context) => {
    const file = { path: 'eu/prod/shop.yaml', name: 'shop', folder: { path: 'eu/prod', name: 'prod' } };
    const [{ params }] = await read(context, { [file.path]: content }, { files: ['**/*.yaml'] });
    expect(params).toEqual({ size: 2, file });
  });

  test.for([
    ['', 'is empty'],
    ['# size: 2\n', 'is empty'],
    ['size: [', ''],
    ['- a\n', 'must hold one map'],
    ['a: 1\n---\na: 2\n', 'must hold one map'],
    ['<<<<<<< a\nx: 1\n=======\nx: 2\n>>>>>>> b\n', 'merge conflict'],
    ['a: ENC[AES256_GCM,data:eA==,iv:x]', 'encrypted by SOPS'],
    ['file: x', 'sets the parameter "file"'],
    [`a: ${'x'.repeat(65_536)}`, 'limit of 64 KiB'],
  ])('refuses a spoilt file, and names it by its place in the repository (%#)', async ([content, cause], context) => {
    await expect(read(context, { 'a.yaml': 'a: 1', 'b.yaml': content }, { files: ['*.yaml'] })).rejects.toThrow(
      new RegExp(`^b\\.yaml:.*${cause}`),
    );
  });

  test('refuses other wildcards, a match that was left out, and aliases that expand too far', async (context) => {
    for (const glob of ['../*', 'a/{b,c}', '!a', '.'])
      await expect(read(context, {}, { folders: [glob] })).rejects.toThrow('only * and **');
    const excluded = [{ code: 'InvalidSource', file: 'loop', message: 'leads outside' }];
    await expect(read(context, {}, { folders: ['*'] }, excluded)).rejects.toThrow('loop: leads outside');
    expect(await read(context, {}, { folders: ['*'], exclude: ['loop'] }, excluded)).toEqual([]);
    const large = `a: &a ${'x'.repeat(60_000)}\nb: [${'*a,'.repeat(40)}]`;
    await expect(read(context, { a: large, b: large }, { files: ['*'] })).rejects.toThrow('more than 4 MiB');
  });
});

test.each([
  // Members, Apps that would go, Apps that are generated, maxPrune, the size at an earlier hold, and whether it holds.
  [12, 10, 2, undefined, undefined, false],
  [12, 11, 1, undefined, undefined, true],
  [40, 20, 20, undefined, undefined, false],
  [40, 21, 19, undefined, undefined, true],
  [40, 20, 20, undefined, 20, true],
  [1, 1, 0, undefined, undefined, true],
  [1, 1, 0, '100%', undefined, false],
  [0, 0, 0, undefined, undefined, false],
  [10, 3, 7, '25%', undefined, true],
  [10, 1, 9, 0, undefined, true],
  [30, 29, 1, '29', undefined, false],
])(
  'of %d Apps, removing %d to leave %d, with %s and %s: held is %s',
  (members, count, generated, maxPrune, setSize, isHeld) => {
    const prunable = numbered(count, (index) => ({
      key: `${index}`,
      ref: { name: `${index}` },
      metadata: { uid: 'u' },
    }));
    const appSet = { metadata: {}, status: { heldPrune: { setSize } } };
    expect(heldAppsOf(appSet, prunable, { maxPrune: maxPruneOf(maxPrune), members, generated })?.count).toBe(
      isHeld ? count : undefined,
    );
  },
);
