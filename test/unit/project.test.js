import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { explainLayers, mergeLayers, withSettings } from '../../src/sources/params.ts';
import { parseSetting } from '../../src/cli/settings.ts';
import { ProjectEnvironment } from '../../src/sources/project/environment.ts';
import { findProject } from '../../src/sources/project/read.ts';
import { run, scratchFolder } from '../support/process.js';
import { samplePath } from '../support/samples.js';

const text = readFileSync(join(ROOT, 'test', 'samples', 'project-v1.yaml'), 'utf8');

test('parameters merge deeply: project, component, environment, its component, --set', async (context) => {
  const environment = new ProjectEnvironment(await findProject(samplePath(context, 'project-v1.yaml')), 'prod', {
    files: [],
    settings: ['web:image.pull=Never', 'db:ignored=1'].flatMap((text) => parseSetting(text)),
  });
  expect(environment.components).toEqual(['db', 'web']);
  const layers = await environment.layersOf(['web'], { env: {} });
  expect(
    explainLayers(layers.get('web')).map(({ key, value, from, place }) => [key, value, from, place?.split(':').at(-1)]),
  ).toEqual([
    ['image.registry', 'registry.example', 'project', '5'],
    ['image.tag', '1.3', 'environment prod', '19'],
    ['image.pull', 'Never', '--set', undefined],
    ['hosts', ['b'], 'component web', '9'],
    ['replicas', 6, 'environment prod, component web', '21'],
  ]);
});

test.for([
  ['a=1.10', {}, '1.10'],
  ['a=007', {}, '007'],
  ['a=no', {}, 'no'],
  ['a=12', {}, 12],
  ['a=12', { a: 'text' }, '12'],
  ['a=0.5', { a: 1 }, 0.5],
  ['a="12"', {}, '12'],
  ['a=null', {}, null],
  ['a=[x, 1]', {}, ['x', 1]],
  ['a=b=c:d', {}, 'b=c:d'],
  ['a=x,y', {}, 'x,y'],
  ['a="x,b=y"', {}, 'x,b=y'],
  ['a={b: 1}', {}, { b: 1 }],
  ['a={}', {}, {}],
  ['a=C:\\dir', {}, 'C:\\dir'],
  ['a={{ .x }}-y', { a: 'text' }, '{{ .x }}-y'],
  ['a[1].c=3', { a: ['x', { b: 2 }] }, ['x', { b: 2, c: 3 }]],
  ['a[0].__proto__.b=1', {}, JSON.parse('[{"__proto__":{"b":1}}]')],
  ['a.__proto__.b=1', {}, JSON.parse('{"__proto__":{"b":1}}')],
])('--set %s over %j', ([setting, params, value]) => {
  expect(mergeLayers(withSettings([{ params }], { files: [], settings: parseSetting(setting) })).a).toEqual(value);
});

describe('a mistake gets its line', () => {
  test.for([
    ['dependsOn', 'dependson', /:9: components\.web\.dependson is not a known key/, 'did you mean dependsOn?'],
    ['environments', 'enviroments', /:13: enviroments is not a known key/, 'did you mean environments?'],
    ['[db]', '[bd]', /:9: .*names bd, which is not a component/, 'did you mean db?'],
    ['      web:', '      wbe:', /:21: .*names wbe/, 'did you mean web?'],
    ['db: {path: db', 'db: {dependsOn: [web], path: db', /:8: .*forms a cycle: db -> web -> db/],
    ['namespace: shop\n', 'namespace: 7\n', /:18: environments\.prod\.namespace must be a string, but is a number/],
    ['name: shop', 'name: Shop', /:3: name must be at most 63/],
    ['path: db, ', '', /:8: components\.db\.path is missing/],
    ['path: db, ', 'path: db, chart: {repository: oci://r, name: c}, ', /:8: components\.db\.path cannot be used with/],
    ['path: db, ', 'chart: {repository: r, name: c}, ', /:8: .*chart\.repository must start with https/],
    ['path: db, ', 'chart: {repository: oci://r, name: c, version: 1.10}, ', /:8: .*version must be a string/],
    ['status.ready', 'status.ready +', /:12: readiness\[0\]\.ready is not valid CEL/],
    ['path: db, ', 'path: db, paramsFrom: [{kind: Pod, name: p}], ', /:8: .*kind must be Secret or ConfigMap/],
    ['path: db, ', 'path: db, paramsFrom: [{kind: Secret, name: ../p}], ', /:8: .*name must be lower-case/],
    ['path: db, ', 'path: db, paramsFrom: [{kind: Secret, name: p, param: "a[0]"}], ', /:8: .*must be keys joined/],
    [
      'name: shop',
      'name: shop\noverrides: [{clusters: [a], merge: {}}]',
      /:4: .*needs an environment that has clusters/,
    ],
    ['trueup.dev/v1', 'trueup.dev/v2', /:1: apiVersion is trueup\.dev\/v2/, 'upgrade trueup'],
  ])('%s as %s', async ([right, wrong, message, hint], context) => {
    const error = await findProject(scratchFolder(context).write({ 'trueup.yaml': text.replace(right, wrong) })).catch(
      (thrown) => thrown,
    );
    expect([error.message, error.problems.map((problem) => problem.hint)]).toEqual([
      expect.stringMatching(message),
      [hint],
    ]);
  });
});

test('params and diff --against need no cluster, and hide Secrets', async (context) => {
  const cwd = scratchFolder(context).write({
    'trueup.yaml': text,
    'db/a.yaml': '# nothing yet',
    'debug.yaml': 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: debug}',
    'web.ts':
      "export default ({ env, cluster }) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 's', namespace: cluster.namespace }, stringData: { k: `CANARY-${env}` } });",
  });
  const trueup = (args) => run(process.execPath, [TRUEUP, ...args.split(' ')], { cwd, env: { HOME: cwd } });
  expect((await trueup('params -e prod -c web')).stdout).toMatch(
    /^web +image\.tag +"1\.3" +environment prod \(trueup\.yaml:19\)$/m,
  );
  const { code, stdout, stderr } = await trueup('diff -e dev --against prod');
  expect(stderr).not.toContain('CANARY');
  expect([code, stdout]).toEqual([
    1,
    'prod → dev\n~ Secret s\n    ~ data.k: (hidden)\n+ ConfigMap debug: only in dev\n1 different, 1 only in dev.\n',
  ]);
  expect((await trueup('diff -e prod --against prod')).code).toBe(0);
});
