// The manual's examples: the library, operators and state.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../../scripts/support/tools.js';
import { configMap, crd } from '../../support/objects.js';
import { eventually } from '../../support/process.js';
import { blocksOf } from '../../support/reader.js';

export function testProgramsPages(r) {
  test('the library, and a module', async () => {
    const [opening, inMemory, ...rest] = [0, 1, 2, 3, 4].map((index) =>
      r.example('docs/reference/library.md', 'ts', index),
    );
    const components = { a: { path: 'a.yaml', substitute: true } };
    const environments = { prod: { namespace: 'shop' } };
    r.write({
      'program.mjs': inMemory,
      'project.mjs': opening + rest.join(''),
      'deploy/trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'program', components, environments },
      'deploy/a.yaml': configMap('program', { tag: 'v${tag}' }),
      'web.ts': r.example('docs/reference/sources.md', 'ts'),
    });
    expect(await r.must('node program.mjs')).toContain('update Deployment shop');
    expect(await r.must('node project.mjs')).toMatch(/1 to create[^]*plan again[^]*"stopped"/);
    await r.must('trueup delete -a program -n shop');
    expect(await r.must('trueup render -f web.ts --set tag=1.5')).toMatch(/kubernetes: v1\.[^]*tag: "1.5"/);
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
    r.standIns.set('> trueup.yaml', '> installed.yaml').set('-f trueup.yaml', '-f installed.yaml');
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
      'code/website.js': readFileSync(join(r.folder, 'website.ts'), 'utf8'),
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
    r.write({ 'crds/widgets.json': crd('example.com') });
    await r.followPage(context, 'docs/reference/types.md');
    const [module, controller] = r.examples('docs/reference/types.md', 'ts');
    r.write({ 'typed/web.ts': module, 'typed/expose.ts': controller });
    const flags = '--ignoreConfig --strict --noEmit --skipLibCheck --module nodenext';
    const { stdout } = await r.shell(`cd typed && ${ROOT}/node_modules/.bin/tsc ${flags} *.ts ../kinds/index.d.ts`);
    for (const error of blocksOf('docs/reference/types.md', 'text'))
      expect(stdout).toContain(error.replace('… ', '').trim().replace('\n', ' '));
  });

  test('state', async (context) => {
    const operators = await Promise.all(
      ['old', 'new'].map((name) =>
        r.start(context, `trueup controller -f examples/state/database.ts --context ${name}`),
      ),
    );
    await Promise.all(operators.map((operator) => operator.ready()));
    await r.must(
      'kubectl -n shop create -f examples/state/orders.yaml && kubectl -n shop wait database/orders --for jsonpath={.status.id}',
    );
    r.write({ 'policy.yaml': r.example('docs/reference/state.md', 'yaml') });
    await r.must('kubectl -n shop label database orders tier=production');
    expect(await r.must('trueup state save dbs -n shop --policy policy.yaml --file dbs.gz --plaintext')).toContain(
      '2 objects',
    );
    r.write({ 'state.mjs': r.example('docs/reference/library.md', 'ts', 5) });
    expect(await r.must('node state.mjs')).toMatch(/[23] to create/);
    await r.followPage(context, 'docs/reference/state.md');
  });
}
