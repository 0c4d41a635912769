// `trueup types` from a cluster, and the typed packages that `trueup init` starts.

import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { BUILT_IN_KINDS, structureOf } from '../../scripts/support/built-in-kinds.js';
import { ROOT } from '../../scripts/support/tools.js';
import { fixture, ok } from '../support/fixture.js';
import { exec, installedProject } from '../support/installed.js';
import { crd } from '../support/objects.js';

const port = { type: 'object', required: ['name'], properties: { name: { type: 'string', default: '' } } };
const properties = {
  mode: { type: 'string', enum: ['a', 'b'], default: 'a', description: 'How it */ works.' },
  amount: { 'x-kubernetes-int-or-string': true },
  note: { type: 'string', nullable: true },
  ports: { type: 'array', items: port },
  resource: { type: 'object', 'x-kubernetes-embedded-resource': true, 'x-kubernetes-preserve-unknown-fields': true },
};
const schema = { type: 'object', properties: { spec: { type: 'object', required: ['mode'], properties } } };

test("a cluster's kinds are described as the package and their CRDs describe them", async (context) => {
  const t = await fixture(context);
  const read = (...path) => readFileSync(join(...path), 'utf8');
  const [live, custom] = [join(t.folder, 'live'), `${t.group}.d.ts`];
  t.write({ 'crd.json': crd(t.group, { schema }) });
  ok(await t.apply('crd.json'));
  t.relay.reset();
  ok(await t.trueup('types --out live'));
  expect(t.relay.writes()).toEqual([]);
  ok(await t.trueup('types --out offline -f crd.json'));
  expect(read(live, custom)).toBe(read(t.folder, 'offline', custom));
  expect(read(live, 'apps.d.ts')).toMatch(/\/\*\* Number of .*\n +replicas\?: number;/);

  // If this fails for a new Kubernetes, run scripts/built-in-kinds.js.
  const shipped = inject('originalEnv').TRUEUP_KUBERNETES ? [] : readdirSync(BUILT_IN_KINDS);
  for (const file of shipped.filter((name) => name !== 'index.d.ts'))
    expect(structureOf(read(live, file)), file).toBe(read(BUILT_IN_KINDS, file));

  // An API that is down keeps its file. Other tests' CRDs come and go, so only this one's is looked at.
  const answer = (status) =>
    (t.relay.intercept = ({ path }, fault) => path.includes(`/openapi/v3/apis/${t.group}`) && fault.status(status));
  answer(503);
  const { files, warnings } = JSON.parse(ok(await t.trueup('types --out live -o json')));
  expect(files).toContainEqual({ file: `live/${custom}`, action: 'unchanged' });
  expect(warnings).toContainEqual({ code: 'TypesIncomplete', message: expect.stringContaining(t.group) });
  answer(403);
  expect((await t.trueup('types --out live')).code).toBe(2);
});

test.for(['app', 'operator'])(
  'the template %s passes its type check and its test, with the package that it brings along',
  { timeout: 600_000 },
  async (template) => {
    const project = await installedProject();
    const folder = join(project, `new-${template}`);
    await exec(project, 'node_modules/.bin/trueup', 'init', folder, '--template', template);
    const { dependencies, scripts } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

    // In place of `npm install`: the other dependencies are in the folder above, and the compiler is ours.
    mkdirSync(join(folder, 'node_modules/trueup'), { recursive: true });
    const tarball = dependencies.trueup.replace('file:', '');
    await exec(folder, 'tar', '-xzf', tarball, '-C', 'node_modules/trueup', '--strip-components=1');
    const compiler = `${ROOT}/node_modules/.bin/tsc --typeRoots ${ROOT}/node_modules/@types`;
    expect(await exec(folder, 'sh', '-c', scripts.test.replace('tsc', compiler))).toMatch(/pass [12]\n.*fail 0/);
  },
);
