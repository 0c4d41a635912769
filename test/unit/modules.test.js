// Where a module's objects and errors come from, and how its imports are found.

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { reportImports } from '../../src/sources/index.ts';
import { runTrueup } from '../support/command.js';
import { scratchFolder } from '../support/process.js';

const OBJECT = "{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }";
const paths = (entries, rest) => ({ ...rest, compilerOptions: { paths: entries } });

function render(context, files, entry = 'app.ts') {
  const cwd = scratchFolder(context).write(files);
  return runTrueup(['render', '--offline', '-f', entry], { cwd, env: {} });
}

describe("a tsconfig's paths", () => {
  const files = {
    'base.json': `// comments are allowed\n${JSON.stringify(paths({ '@lib/*': ['./none/*', './src/*'], typed: ['./typed.d.ts'] }))}`,
    'tsconfig.json': { extends: './base.json' },
    'src/name.ts': "export * from '@lib/other/index.js';",
    'src/other/index.ts': "export { first } from '@lib/own';",
    'src/other/tsconfig.json': paths({ '@lib/*': ['./lib/*'] }),
    'src/other/lib/own.ts': "export const first = 'a';",
    'src/late.ts': "export const second = 'b';",
    'typed.d.ts': 'export declare const third: string;',
    'node_modules/typed/index.js': "exports.third = 'c';",
    'app.ts': `import { first } from '@lib/name'; import { third } from 'typed';
      const name = first + (await import('@lib/late')).second + third; export default ${OBJECT};`,
  };

  test('are followed, each file by its nearest, unless they lead only to types', async (context) => {
    expect((await render(context, files)).all).toContain('name: abc');
  });

  test('lead to files that a sync watches', (context) => {
    const [folder, read] = [scratchFolder(context).write(files), []];
    reportImports(join(folder, 'app.ts'), [], { read: (path) => read.push(path.slice(folder.length + 1)) });
    expect(read).toEqual(
      expect.arrayContaining(['src/name.ts', 'src/other/lib/own.ts', 'src/late.ts', 'tsconfig.json']),
    );
  });

  test('that cannot be read matter only to a module that needs them', async (context) => {
    const broken = { ...files, 'tsconfig.json': { extends: 'not-installed' } };
    const plain = `import { third as name } from 'typed'; export default ${OBJECT};`;
    expect((await render(context, { ...broken, 'app.ts': plain })).all).toContain('name: c');
    expect((await render(context, broken)).stderr).toMatch(
      /'@lib\/name'\n.*paths of tsconfig.json were not.*not-installed/,
    );
  });
});

describe('an error names the line that threw it', () => {
  const caller = (name) =>
    `interface A { a: string }\nimport { boom } from './${name}';\nexport default () => {\n  return [boom()];\n};`;
  test.for([
    [
      'dep.ts',
      'type X = { a: 1 };\n\nexport function boom(p: any) {\n  return p.db.host;\n}',
      /^error: dep.ts:4: Cannot read.*\n.*called from app.ts:4/,
    ],
    ['my (lib)/dep.mjs', "export function boom() {\n  throw new Error('no');\n}", /^error: my \(lib\)\/dep.mjs:2: no/],
    ['dep.cjs', "exports.boom = () => {\n  throw new Error('no');\n}", /^error: dep.cjs:2: no/],
    ['node_modules/dep.cjs', "exports.boom = () => {\n  throw new Error('no');\n}", /^error: app.ts:4: no/],
    ['syntax.ts', '\n\nexport const {;', /^error: syntax.ts:3: /],
  ])('in %s', async ([name, code, pattern], context) => {
    expect((await render(context, { 'app.ts': caller(name), [name]: code })).stderr).toMatch(pattern);
  });
});

test('an invalid object is named by the line that made it', async (context) => {
  const { stderr } = await render(context, {
    'lib.ts': `export const made = (name: string) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: {
        name,
        labels: { size: 1 },
      } as const,
    });`,
    'plain.mjs': "export default { apiVersion: 'v1', kind: 'ConfigMap', metadata: {} };",
    'app.ts': `import { made } from './lib.ts';
      import plain from './plain.mjs';
      export default [
        made('a'),
        { ...made('b'),
          metadata: { name: 'b', annotations: { size: 1 } } },
        { apiVersion: 'v1', kind: 'List', items: [
          { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'c', labels: { size: 1 } } }] },
        { plain },
      ];`,
  });
  const places = [...stderr.matchAll(/^error: (.*?): /gm)].map(([, place]) => place);
  expect(places.sort()).toEqual(['app.ts ([3].plain)', 'app.ts:6', 'app.ts:8', 'lib.ts:6']);
});

test('a function that is turned into text still runs elsewhere', async (context) => {
  const { stdout } = await render(context, {
    'app.ts': `import { runInNewContext } from 'node:vm';
      export default runInNewContext('(' + ((name: string) => (${OBJECT})) + ')("a")');`,
  });
  expect(stdout).toContain('name: a');
});

test('a compiled module is cached out of sight, and only while its source and its aliases hold', async (context) => {
  const { folder: cwd, write } = scratchFolder(context);
  const env = { XDG_CACHE_HOME: join(cwd, 'cache') };
  const run = async () => (await runTrueup(['render', '--offline', '-f', 'app.ts'], { cwd, env })).all;
  const app = (word) =>
    `import { first } from '@lib';\nconst name: string = first + '${word}';\nexport default ${OBJECT};`;
  write({ 'a.ts': "export const first = 'a';", 'b.ts': "export const first = 'b';", 'app.ts': app('marker') });
  write({ 'tsconfig.json': paths({ '@lib': ['./a.ts'] }) });
  expect(await run()).toContain('name: amarker');
  const folder = join(cwd, 'cache/trueup/modules');
  const entries = () => readdirSync(folder).map((name) => readFileSync(join(folder, name), 'latin1'));
  const stored = entries();
  expect(stored.join('')).toMatch(/^(?![^]*marker)[^]{100}/);
  expect(await run()).toContain('name: amarker');
  expect(entries()).toEqual(stored);

  write({ 'tsconfig.json': paths({ '@lib': ['./b.ts'] }) });
  expect(await run()).toContain('name: bmarker');
  for (const name of readdirSync(folder)) writeFileSync(join(folder, name), 'damaged');
  write({ 'app.ts': app('/') });
  for (const _ of ['compiled', 'cached']) expect(await run()).toContain('app.ts:3');
});
