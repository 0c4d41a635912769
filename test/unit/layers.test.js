// The import graph of src/, with type-only and dynamic imports. docs/design/architecture.md explains the layers.

import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';

/** What each folder may import, besides whatever those may. */
const LAYERS = {
  base: [],
  objects: ['base'],
  kube: ['objects'],
  placement: ['objects'],
  sources: ['kube'],
  engine: ['kube'],
  runtime: ['kube'],
  sandbox: ['kube'],
  typegen: ['kube'],
  app: ['engine', 'sources', 'placement'],
  views: ['app'],
  sync: ['app', 'runtime'],
  compose: ['app', 'runtime'],
  hub: ['app', 'runtime'],
  state: ['app', 'runtime'],
  server: ['sync'],
  ui: ['server', 'hub'],
  library: ['sync', 'state', 'views'],
  testing: ['compose', 'sandbox'],
  cli: ['ui', 'compose', 'state', 'sandbox', 'views', 'typegen'],
};

const LIBRARIES = ['base', 'objects', 'kube', 'views'];

const ENGINE_LAYERS = {
  model: [],
  guards: ['model'],
  record: ['model'],
  desired: ['record'],
  resource: ['guards', 'desired'],
  plan: ['resource'],
  run: ['plan'],
};

const SRC = join(ROOT, 'src');
const files = readdirSync(SRC, { recursive: true })
  .filter((file) => file.endsWith('.ts') && !file.includes('built-in-kinds'))
  .sort();
const sources = new Map(files.map((file) => [file, readFileSync(join(SRC, file), 'utf8')]));
const withoutComments = (text) => text.replace(/^\s*(\/\/|\/?\*).*$/gm, '');
const edges = files.flatMap((from) =>
  [...withoutComments(sources.get(from)).matchAll(/(?:from |import\(\s*|^import )'(\.[^']*\.ts)'/gm)]
    .map(([, path]) => ({ from, to: normalize(join(dirname(from), path)) }))
    .filter(({ to }) => sources.has(to)),
);

const folderOf = (file, depth = 0) => file.split('/').slice(0, -1)[depth];
const isBelow = (layers, folder, other) =>
  folder === other || layers[folder].some((next) => isBelow(layers, next, other));
const describeEdges = (some) => some.map(({ from, to }) => `${from} → ${to}`);
const filesWith = (pattern) => files.filter((file) => pattern.test(withoutComments(sources.get(file))));

/** The edges that are in a cycle, or between two cycles. */
function cyclic(all) {
  const [starts, ends] = [new Set(all.map(({ from }) => from)), new Set(all.map(({ to }) => to))];
  const rest = all.filter(({ from, to }) => ends.has(from) && starts.has(to));
  return rest.length === all.length ? rest : cyclic(rest);
}

test('the search finds static, type-only and dynamic imports, and cycles', () => {
  expect(describeEdges(edges)).toEqual(
    expect.arrayContaining([
      'engine/resource/manager.ts → engine/guards/deletion.ts',
      'engine/resource/strategy.ts → engine/guards/protection.ts',
      'cli/definitions/hub.ts → cli/commands/hub.ts',
    ]),
  );
  const graph = ['ab', 'bc', 'cb', 'cd'].map(([from, to]) => ({ from, to }));
  expect(describeEdges(cyclic(graph))).toEqual(['b → c', 'c → b']);
});

test('no file is in an import cycle', () => {
  expect(describeEdges(cyclic(edges))).toEqual([]);
});

test('every folder has a place in the layers, and an index that says what it is for', () => {
  expect([...new Set(files.flatMap((file) => folderOf(file) ?? []))]).toEqual(Object.keys(LAYERS).sort());
  const indexOf = (folder) => sources.get(`${folder}/index.ts`) ?? sources.get(`${folder}.ts`) ?? '';
  expect(Object.keys(LAYERS).filter((folder) => !/^(\/\/.*\n){2}/.test(indexOf(folder)))).toEqual([]);
});

test('a folder imports only those below it, through their index unless they are libraries', () => {
  // The package's entries name files, so that a program's compiler reads only the declarations that it needs.
  // All of library/ and testing/ are such entries.
  const wrong = edges.filter(({ from, to }) => {
    const [outer, inner] = [folderOf(from), folderOf(to)];
    if (outer === undefined) return false;
    if (outer === inner) return to === `${outer}/index.ts`;
    const mayNameFiles = ['library', 'testing'].includes(outer) || LIBRARIES.includes(inner);
    return !isBelow(LAYERS, outer, inner) || (to !== `${inner}/index.ts` && !mayNameFiles);
  });
  expect(describeEdges(wrong)).toEqual([]);
});

test("the engine's own folders are layered too", () => {
  const wrong = edges.filter(({ from, to }) => {
    const [outer, inner] = [from, to].map((file) => folderOf(file, 1));
    return folderOf(from) === 'engine' && folderOf(to) === 'engine' && outer && !isBelow(ENGINE_LAYERS, outer, inner);
  });
  expect(describeEdges(wrong)).toEqual([]);
});

test('only the resource manager, the Secret store, Leases, Events, the sandbox and tests can write', () => {
  const allowed =
    /^(kube|sandbox|engine\/resource)\/|^(engine\/record\/secret-store|runtime\/events|testing\/test-client)\.ts$/;
  expect(filesWith(/\bWriter\b|\w\.rest\b/).filter((file) => !allowed.test(file))).toEqual([]);
  expect(sources.get('engine/index.ts')).not.toMatch(/\bWriter\b/);
});

test('only the command line names a flag, or touches the process', () => {
  const flags = new Set(readFileSync(join(ROOT, 'test/snapshots/flags.txt'), 'utf8').match(/--[a-z][a-z-]+/g));
  // These start other programs, or trueup itself in a Pod, and so hold arguments.
  const commandLines = /^(sandbox\/|sources\/(git|formats\/)|runtime\/install)|\/install(\/|\.ts)/;
  const named = files
    .filter((file) => folderOf(file) !== 'cli')
    .flatMap((file) =>
      [...withoutComments(sources.get(file)).matchAll(/(.)(--[a-z][a-z-]+)/g)]
        .filter(([, before, flag]) => flags.has(flag) && !(commandLines.test(file) && /['`]/.test(before)))
        .map(([, , flag]) => `${file}: ${flag}`),
    );
  expect(named).toEqual([]);
  // What a module prints from its thread goes to standard error, and the simulated node is a program of its own.
  // A controller that a program starts logs there by default, and a test's sandbox says when it installs Kubernetes.
  expect(
    filesWith(/\bprocess\.(argv|stdout|stderr|exit)\b|\bconsole\./).filter(
      (file) => !/^cli\/|formats\/module|simulated-node|in-process\/launch|testing\/sandbox/.test(file),
    ),
  ).toEqual([]);
});

test('an exported type has one meaning', () => {
  const names = files.flatMap((file) =>
    [...sources.get(file).matchAll(/^export (?:interface|type|class) (\w+)/gm)].map(([, name]) => name),
  );
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
});
