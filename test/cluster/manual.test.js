// Types in every example of the manual, page by page. The first starts the control planes that the others use.

import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { chartFiles, inFolder } from '../support/charts.js';
import { configMap, crd } from '../support/objects.js';
import { pictureOf } from '../support/picture.js';
import { eventually } from '../support/process.js';
import { blocksOf, ownReader } from '../support/reader.js';
import { testMarker } from './marker.js';

const r = ownReader();
const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const tried = new Set();

/** Counts that one block as tried. */
function example(page, language, index = 0) {
  tried.add(`${page} ${language} ${index}`);
  return blocksOf(page, language)[index];
}

/** For a caller that uses every block. */
const examples = (page, language) => blocksOf(page, language).map((_, index) => example(page, language, index));

async function follow(context, page) {
  for (const block of examples(page, 'sh')) await r.follow(context, block);
}

describe('the manual', () => {
  test('the hub', { timeout: 300_000 }, async (context) => {
    await follow(context, 'docs/hub.md');
    await r.must('kubectl --context hub create namespace shop');
    for (const block of examples('docs/hub.md', 'yaml'))
      await r.must('kubectl --context hub apply --dry-run=server -f -', block);

    // The other pages have their own names for clusters.
    for (const [name, real] of Object.entries({ prod: 'eu-1', old: 'eu-1', dev: 'us-1', new: 'us-1', vault: 'us-1' }))
      await r.must(`kubectl config set-context ${name} --cluster ${real} --user ${real}`);
    await r.must('kubectl config use-context prod');
    r.standIns.set('https://prod.example:6443', await r.must('kubectl config view --minify -o jsonpath={..server}'));
    r.standIns.set('trueup sandbox up && ', 'trueup sandbox up eu-1 && ');
  });

  test('the README, applying, and the reference', async (context) => {
    for (const page of ['README.md', 'docs/applying.md', 'docs/reference.md']) await follow(context, page);
    expect(examples('README.md', 'ts')).toEqual([readFileSync(join(ROOT, 'examples/operator/website.ts'), 'utf8')]);
  });

  test("the README's picture is of real output", async () => {
    await r.must('trueup apply -a shop -n shop -f manifests/ && kubectl -n shop scale deployment shop --replicas 3');
    const source = readFileSync(join(r.folder, 'manifests/shop.yaml'), 'utf8');
    r.write({ 'next/shop.yaml': source.replace('shop:1.4', 'shop:1.5').replace('only-an-example', 'rotated') });
    const line = 'trueup diff -a shop -n shop -f next/';
    const { all } = await r.shell(line, { env: { FORCE_COLOR: '1' } });
    await expect(pictureOf(`$ ${line}\n${all.replace(/(?<=127\.0\.0\.1:)\d+/, '6443')}`)).toMatchFileSnapshot(
      join(ROOT, 'docs/plan.svg'),
    );
  });

  test('charts, hooks, and moving from Helm', async (context) => {
    r.write(inFolder('postgresql', chartFiles('postgresql', '1.0.0')));
    await r.must('helm install db ./postgresql -n shop --set size=1');
    if ((await r.must('helm version --short')).includes('v3.')) r.standIns.set(' --force-conflicts', '');
    await follow(context, 'docs/moving.md');
    await r.must('helm uninstall db -n shop');
    await follow(context, 'docs/charts.md');
    const spec = { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'c', image: 'migrate' }] } } };
    r.write({ 'postgresql/templates/hook.yaml': `${example('docs/hooks.md', 'yaml')}spec: ${JSON.stringify(spec)}` });
    expect(await r.must('trueup apply -a db -n shop -f postgresql --dry-run')).toContain(
      'Job shop/migrate: pre-upgrade',
    );
    await r.must('trueup delete -a db -n shop');
  });

  test('the library, and a module', async () => {
    r.write({ 'program.mjs': example('docs/library.md', 'ts'), 'web.ts': example('docs/sources.md', 'ts') });
    expect(await r.must('node program.mjs')).toContain('update Deployment shop');
    expect(await r.must('trueup render -f web.ts --set tag=1.5')).toMatch(/kubernetes: v1\.[^]*tag: "1.5"/);
  });

  test('projects, review and sync', async (context) => {
    r.write({ 'trueup.yaml': r.real(examples('docs/projects.md', 'yaml').join('')), 'db/db.yaml': configMap('db') });
    await r.must('trueup apply -e prod --set tag=1.2');
    await follow(context, 'docs/review.md');
    await r.must(`mkdir -p origin/deploy && for to in origin origin/deploy; do cp -r trueup.yaml db $to; done && cd origin &&
      sed -i s/web.ts/web.yaml/ trueup.yaml deploy/trueup.yaml && trueup render -f ../web.ts --set tag=1.5 | tee web.yaml > deploy/web.yaml &&
      git init -qb main && git add . && git -c user.name=test -c user.email=test@example.com commit -qm first`);
    r.standIns.set('https://git.example/shop.git', `file://${r.folder}/origin`);
    await r.must(`ssh-keygen -qt ed25519 -N '' -f releasers && git -C origin -c user.name=test -c user.email=test@example.com \
      -c gpg.format=ssh -c user.signingkey=$PWD/releasers tag -sm release v1.2.0`);
    await follow(context, 'docs/git.md');
    await follow(context, 'docs/sync.md');
    await r.must('trueup delete -e prod');
  });

  test('the server', async (context) => {
    for (const page of ['docs/server.md', 'docs/web.md']) await follow(context, page);
    await r.must('kubectl create namespace team-a');
    for (const page of ['server', 'appsets', 'forges'])
      await r.must('kubectl apply --dry-run=server -f -', example(`docs/${page}.md`, 'yaml'));
  });

  test('parameters', async () => {
    const head =
      'apiVersion: trueup.dev/v1\nkind: Project\nname: shop\ncomponents: { a: { path: a.yaml, substitute: true } }\n';
    r.write({
      'vars/trueup.yaml': head + examples('docs/parameters.md', 'yaml').join(''),
      'vars/a.yaml': configMap('a', { host: 'www.${domain}' }),
    });
    await r.must(`kubectl -n kube-system create configmap cluster-vars --from-literal=domain=shop.example &&
      kubectl -n kube-public create secret generic db --from-literal=password=pw`);
    expect(await r.must('trueup render --project vars -n kube-public')).toContain('www.shop.example');
  });

  test('fleets', async () => {
    const head =
      'apiVersion: trueup.dev/v1\nkind: Project\nname: shop\ncomponents: { web: { path: ../examples/fleet/web.yaml } }\n';
    r.write({ 'fleet/trueup.yaml': head + example('docs/fleets.md', 'yaml') });
    expect(await r.must('trueup explain --project fleet -e prod --offline Deployment/web')).toMatch(
      /eu-1 +chosen[^]*us-1 +not chosen/,
    );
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
    await follow(context, 'docs/controllers.md');
    const [starting, takingOver] = [0, 1].map((index) => example('docs/metacontroller.md', 'sh', index));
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
    const [policy, beside, tested] = examples('docs/admission.md', 'ts');
    r.write({
      'policy.ts': policy,
      'pod.yaml': example('docs/admission.md', 'yaml'),
      'policy/package.json': { type: 'module' },
      'policy/policy.js': policy,
      'policy/test.js': tested,
      'policy/pool.ts': beside,
      'policy/pool.yaml': { apiVersion: 'example.com/v1', kind: 'Pool', metadata: { name: 'a' }, spec: { size: 20 } },
    });
    await follow(context, 'docs/admission.md');
    await r.must('node policy/test.js');
    const [refusal, rendered] = blocksOf('docs/admission.md', 'text');
    expect((await r.trueup('controller render -f policy.ts pod.yaml')).stderr).toBe(rendered);
    const running = await r.start(context, 'trueup controller -f policy.ts -n default');
    await running.ready();
    expect(refusal).toContain((await r.shell('kubectl run web --image nginx:latest')).stderr);
    await running.stop();
    expect((await r.trueup('controller render -f policy/pool.ts policy/pool.yaml')).stderr).toContain('only admins');
  });

  test('operators in code, and their tests', async () => {
    const [pool, gate, main] = examples('docs/controllers.md', 'ts');
    const [hooks, inSandbox] = examples('docs/testing.md', 'ts');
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
    await follow(context, 'docs/types.md');
    const [module, controller] = examples('docs/types.md', 'ts');
    r.write({ 'typed/web.ts': module, 'typed/expose.ts': controller });
    const flags = '--ignoreConfig --strict --noEmit --skipLibCheck --module nodenext';
    const { stdout } = await r.shell(`cd typed && ${ROOT}/node_modules/.bin/tsc ${flags} *.ts ../kinds/index.d.ts`);
    for (const error of blocksOf('docs/types.md', 'text'))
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
    r.write({ 'policy.yaml': example('docs/state.md', 'yaml') });
    await r.must('kubectl -n shop label database orders tier=production');
    expect(await r.must('trueup state save dbs -n shop --policy policy.yaml --file dbs.gz --plaintext')).toContain(
      '2 objects',
    );
    await follow(context, 'docs/state.md');
  });
});

describe('a marker in a Secret', () => testMarker(r));

describe('the manual, at last', () => {
  test('the sandbox', (context) => follow(context, 'docs/sandbox.md'));

  test('has no example that was not tried', () => {
    const all = PAGES.flatMap((page) =>
      ['sh', 'yaml', 'ts'].flatMap((language) =>
        blocksOf(page, language).map((_, index) => `${page} ${language} ${index}`),
      ),
    );
    // The benchmarks take an hour.
    expect(all.filter((block) => !tried.has(block))).toEqual(['docs/benchmarks.md sh 0']);
  });

  test.for([...PAGES, 'CONTRIBUTING.md'])('has no broken link in %s', (page) => {
    const anchorsOf = (file) =>
      [...readFileSync(file, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const links = [...readFileSync(join(ROOT, page), 'utf8').matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]*))?\)/g)];
    const broken = links.filter(([, path, anchor]) => {
      const file = path ? join(ROOT, dirname(page), path) : join(ROOT, page);
      return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  });
});
