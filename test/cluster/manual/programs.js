// The manual's examples: the library, operators and state.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../../scripts/support/tools.js';
import { configMap, crd } from '../../support/objects.js';
import { eventually } from '../../support/process.js';
import { blocksOf, expectShown } from '../../support/reader.js';

const operatorExample = (name) => readFileSync(join(ROOT, 'examples/operator', name), 'utf8');

export function testProgramsPages(r) {
  /** The sandboxes are up already. */
  const withoutSandbox = (block) => block.replace(/^.*trueup sandbox.*\n/gm, '');

  test('the library', async () => {
    const [opening, inMemory, ...rest] = [0, 1, 2, 3, 4].map((index) =>
      r.example('docs/reference/library.md', 'ts', index).replaceAll("'shop'", "'library'"),
    );
    const components = { a: { path: 'a.yaml', substitute: true } };
    const environments = { prod: { namespace: 'library' } };
    r.write({
      'library/program.mjs': inMemory,
      'library/manifests/a.yaml': configMap('in-memory'),
      'library/project.mjs': opening + rest.join(''),
      'library/deploy/trueup.yaml': {
        apiVersion: 'trueup.dev/v1',
        kind: 'Project',
        name: 'a',
        components,
        environments,
      },
      'library/deploy/a.yaml': configMap('program', { tag: 'v${tag}' }),
    });
    await r.must('kubectl create namespace library');
    expect(await r.must('cd library && node program.mjs')).toContain('create ConfigMap in-memory');
    expect(await r.must('cd library && node project.mjs')).toMatch(/1 to create[^]*plan again[^]*"stopped"/);
  });

  test('the tutorial of an operator', async (context) => {
    const page = 'docs/tutorials/operator.md';
    const [[website, validate], [blog]] = ['ts', 'yaml'].map((language) => r.examples(page, language));
    const [render, start, create, scale, refused, install] = r.examples(page, 'sh').map(withoutSandbox);
    const [rendered, , ...shown] = blocksOf(page, 'text');
    expect([website, blog]).toEqual(['website.ts', 'blog.yaml'].map(operatorExample));
    r.write({ 'operator/website.ts': website, 'operator/blog.yaml': blog });
    const follow = (block) => r.follow(context, block, { cwd: join(r.folder, 'operator') });

    expectShown(rendered, await follow(render));
    const running = await r.start(context, start.trim().replace('website.ts', 'operator/$&'));
    await running.ready();
    for (const block of [create, scale]) expectShown(shown.shift(), await follow(block));
    r.write({ 'operator/website.ts': website.replace('  sync(', `${validate}$&`) });
    await running.logged('webhooks ready');
    for (const block of [refused, install]) expectShown(shown.shift(), await follow(block));
    await running.stop();
  });

  test('controllers', async (context) => {
    await r.must('kubectl create namespace metacontroller && kubectl -n metacontroller create -f -', {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: { name: 'metacontroller' },
      spec: {
        selector: { matchLabels: { a: 'b' } },
        template: { metadata: { labels: { a: 'b' } }, spec: { containers: [{ name: 'c', image: 'c' }] } },
      },
    });
    await r.followPage(context, 'docs/reference/controllers.md');
    const [starting, takingOver] = [0, 1].map((index) =>
      r.example('docs/how-to/migrate-from-metacontroller.md', 'sh', index),
    );
    await r.follow(context, starting);
    const hooks = { sync: { webhook: { url: 'http://127.0.0.1:1/' } } };
    const spec = { parentResource: { apiVersion: 'example.com/v1', resource: 'websites' }, hooks };
    await r.must('kubectl create -f -', {
      apiVersion: 'metacontroller.k8s.io/v1alpha1',
      kind: 'CompositeController',
      metadata: { name: 'theirs' },
      spec,
    });
    await r.follow(context, takingOver);
  });

  test('admission', async (context) => {
    const [policy, beside, tested] = r.examples('docs/reference/admission.md', 'ts');
    r.write({
      'policy.ts': policy,
      'pod.yaml': r.example('docs/reference/admission.md', 'yaml'),
      'policy/package.json': { type: 'module' },
      'policy/policy.js': policy,
      'policy/test.js': tested,
      'policy/pool.ts': beside,
      'policy/pool.yaml': { apiVersion: 'example.com/v1', kind: 'Pool', metadata: { name: 'a' }, spec: { size: 20 } },
    });
    await r.followPage(context, 'docs/reference/admission.md');
    await r.must('node policy/test.js');
    const [refusal, rendered] = blocksOf('docs/reference/admission.md', 'text');
    expect((await r.trueup('controller render -f policy.ts pod.yaml')).stderr).toBe(rendered);
    const running = await r.start(context, 'trueup controller -f policy.ts -n default');
    await running.ready();
    expect(refusal).toContain((await r.shell('kubectl run web --image nginx:latest')).stderr);
    await running.stop();
    expect((await r.trueup('controller render -f policy/pool.ts policy/pool.yaml')).stderr).toContain('only admins');
  });

  test('operators in code, and their tests', async () => {
    const [pool, gate, main] = r.examples('docs/reference/controllers.md', 'ts');
    const [hooks, inSandbox] = r.examples('docs/how-to/test-an-operator.md', 'ts');
    const parent = (kind, spec) => ({ apiVersion: 'example.com/v1', kind, metadata: { name: 'a' }, spec });
    r.write({
      'code/package.json': { type: 'module' },
      'code/website.js': operatorExample('website.ts'),
      'code/pool.ts': pool,
      'code/gate.ts': gate,
      'code/parents.yaml': [parent('Pool'), parent('Gate', { open: true })],
      'code/main.js': main.replace('await running.stopped', 'await running.ready(); process.kill(process.pid); $&'),
      'code/hooks.js': hooks,
      'code/sandbox.js': inSandbox.replace(
        'sandbox.stop()',
        "setTimeout(() => process.kill(process.pid, 'SIGKILL'), 200)",
      ),
    });
    await r.must(`mkdir code/node_modules code/tmp && ln -s ${ROOT}/node_modules/zod code/node_modules`);
    const rendered = await r.trueup('controller render -f code/gate.ts code/parents.yaml');
    expect(rendered.stderr).toContain('"reason":"Open"');
    await r.must('trueup install controller -f code/pool.ts --crds-only | kubectl create --dry-run=server -f -');
    await r.must('node code/hooks.js');
    expect(await r.shell('node code/main.js')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/"leading"[^]*"stopped"/),
    });

    // The test's process is killed when it has passed, and its sandbox must go all the same.
    const temporary = join(r.folder, 'code/tmp');
    const options = { env: { TMPDIR: temporary, KUBECONFIG: '/nonexistent' } };
    const killed = await r.shell('node --test --test-reporter tap code/sandbox.js', options);
    expect(killed.all).toMatch(/^ok 1 - a Website becomes ready[^]*SIGKILL/m);
    await eventually(() => readdirSync(temporary).length === 0);
    expect(await r.must('ps -eww -o command=')).not.toContain(temporary);
  });

  test('types', async (context) => {
    r.write({ 'typed/crds/widgets.json': crd('example.com') });
    await r.followAndCompare(context, 'docs/reference/types.md', { folder: 'typed' });
    const [module, controller] = r.examples('docs/reference/types.md', 'ts');
    r.write({ 'typed/web.ts': module, 'typed/expose.ts': controller });
    const flags = '--ignoreConfig --strict --noEmit --skipLibCheck --module nodenext';
    const { stdout } = await r.shell(`cd typed && ${ROOT}/node_modules/.bin/tsc ${flags} *.ts kinds/index.d.ts`);
    for (const error of blocksOf('docs/reference/types.md', 'text'))
      expect(stdout).toContain(error.replace('… ', '').trim().replace('\n', ' '));
  });

  test('state', async (context) => {
    const page = 'docs/how-to/move-state.md';
    const [setUp, ...steps] = r.examples(page, 'sh').map(withoutSandbox);
    const services = /^(.*) &\n/gm;
    const operators = await Promise.all([...setUp.matchAll(services)].map(([, line]) => r.start(context, line)));
    await Promise.all(operators.map((operator) => operator.ready()));
    await r.follow(context, setUp.replace(services, ''));

    r.write({
      'state/policy.yaml': r.example('docs/reference/state.md', 'yaml'),
      'state/program.mjs': r.example('docs/reference/library.md', 'ts', 5),
    });
    await r.must('kubectl --context old -n accounts label database orders tier=production');
    const save = 'state save dbs -n accounts --context old --policy state/policy.yaml --file state/dbs.gz --plaintext';
    expect((await r.trueup(save)).all).toContain('2 objects');
    expect(await r.must('node state/program.mjs')).toContain('3 to create');

    const shown = blocksOf(page, 'text');
    for (const step of steps) expectShown(shown.shift(), await r.follow(context, step));
  });
}
