// The examples that need several clusters. They take turns on three control planes, and the last destroys one.

import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { chartServer, packed } from '../support/charts.js';
import { runTrueup } from '../support/command.js';
import { fixture, has, ok, ownSandbox, PROJECT } from '../support/fixture.js';
import { statesOf } from '../support/fleet.js';
import { exec, installedProject } from '../support/installed.js';
import { killAt } from '../support/kill.js';
import { eventually, run, scratchFolder } from '../support/process.js';
import { startRelay } from '../support/relay.js';
import { restClient } from '../support/rest.js';
import { startService } from '../support/service.js';
import { encrypter } from '../support/sops.js';
import { phaseIn } from '../support/state.js';

const sandbox = ownSandbox({ names: ['eu-1', 'eu-2', 'us-1'] });
const stateExample = (name) => join(ROOT, 'examples/state', name);

/** The sandbox with other contexts: `contexts` maps an example's names to control planes. */
function renamed(contexts) {
  const config = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  const names = Object.keys(contexts);
  config.clusters = names.map((name) => config.clusters.find((cluster) => cluster.name === contexts[name]));
  config.contexts = names.map((name) => ({ name, context: { cluster: contexts[name], user: contexts[name] } }));
  config['current-context'] = names[0];
  const kubeconfig = join(sandbox.folder, `${names.join('-')}.yaml`);
  writeFileSync(kubeconfig, JSON.stringify(config));
  const port = Number(new URL(config.clusters[0].cluster.server).port);
  return { ...sandbox, kubeconfig, port, env: { ...sandbox.env, KUBECONFIG: kubeconfig } };
}

test.runIf(has('helm', 'kustomize', 'jsonnet', 'sops', 'age-keygen'))(
  'the project example goes to two environments, is changed, reviewed through a saved plan and rolled back',
  async (context) => {
    const t = await fixture(context, renamed({ dev: 'eu-1', prod: 'eu-2' }), { name: 'eu-1' });
    cpSync(join(ROOT, 'examples'), t.folder, { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(t.folder, 'node_modules'));
    t.write({
      'sops/payments.sops.yaml': encrypter(t)(readFileSync(join(t.folder, 'sops/payments.plain.yaml'), 'utf8'), 'yaml'),
    });
    const web = async () => JSON.parse(await t.kubectl('--context prod -n shop get deployment web -o json')).spec;

    expect(ok(await t.trueup('apply -e dev --create-namespace --wait'))).toContain('12 created');
    expect(ok(await t.trueup('apply -e prod --create-namespace --wait'))).toContain('13 created');
    const before = await web();
    expect((await t.trueup('diff -e dev --against prod')).stdout).toMatch(
      /spec\.replicas: 6 → 1[^]*- Secret payments: only in prod/,
    );

    const change = '-e prod --set tag=1.5 --set cache:memory=1gb';
    expect((await t.trueup(`diff ${change} -o markdown --out plan.json`)).stdout).toContain(
      '### trueup: Plan: 2 to update, 10 unchanged.',
    );
    expect(ok(await t.trueup(`apply ${change} --plan plan.json --wait`))).toContain('2 updated');
    expect((await web()).template.spec.containers[0].image).toBe('registry.example/web:1.5');
    ok(await t.trueup('rollback -a shop -n shop --context prod --wait', { cwd: '/' }));
    expect(await web()).toEqual(before);
    for (const name of ['dev', 'prod']) ok(await t.trueup(`diff -e ${name} --verify`));
    // The fleet example has an app of the same name.
    ok(await t.trueup('delete -e prod --allow-data-loss'));
  },
);

test.runIf(has('helm', 'sops', 'age-keygen'))(
  'the add-ons example applies in several namespaces, repeats with no write, and shows no secret',
  async (context) => {
    const t = await fixture(context, renamed({ addons: 'eu-1' }), { name: 'eu-1' });
    cpSync(join(ROOT, 'examples/addons'), t.folder, { recursive: true });
    const read = (file) => readFileSync(join(t.folder, file), 'utf8');
    const site = await chartServer(context);
    for (const name of ['ingress', 'metrics']) {
      const files = readdirSync(join(t.folder, 'charts', name), { recursive: true }).filter((file) =>
        file.includes('.'),
      );
      const [, version] = /^version: (.*)/m.exec(read(`charts/${name}/Chart.yaml`));
      const texts = files.map((file) => [file, read(`charts/${name}/${file}`)]);
      site.publish(name, version, packed(name, version, { 'templates/map.yaml': '', ...Object.fromEntries(texts) }));
    }
    const encrypt = encrypter(t);
    const secret = (token) => ({
      'values/metrics.sops.yaml': encrypt(
        read('values/metrics.plain.yaml').replace('only-an-example-token', token),
        'yaml',
        '^token$',
      ),
    });
    t.write({
      'trueup.yaml': read('trueup.yaml').replaceAll('http://127.0.0.1:8879', site.url),
      ...secret('CANARY-1'),
    });
    t.env.XDG_CACHE_HOME = join(t.folder, '.cache');

    ok(await t.trueup('lock'));
    const first = await t.converge(PROJECT, '-n addons --create-namespace');
    expect([first.actions.length, first.warnings]).toEqual([9, []]);
    expect((await t.get('Deployment', 'ingress', 'ingress')).spec).toMatchObject({
      replicas: 2,
      template: { spec: { priorityClassName: 'system-cluster-critical' } },
    });
    expect((await t.get('Ingress', 'metrics', 'monitoring')).spec.rules[0].host).toBe('metrics.cluster.example');
    const { data } = await t.get('Secret', 'metrics', 'monitoring');

    t.write(secret('CANARY-2'));
    const second = await t.converge(PROJECT, '-n addons');
    expect(second.details['ConfigMap/metrics'].fields).toEqual([
      { path: 'data.remoteWrite', type: 'change', hidden: true },
    ]);
    expect(first.all + second.all).not.toContain('CANARY');
    expect((await t.get('ConfigMap', 'metrics', 'monitoring')).data.remoteWrite).toContain('CANARY-2');
    expect((await t.get('Secret', 'metrics', 'monitoring')).data).toEqual(data);
    ok(await t.trueup('delete -n addons'));
  },
);

test('the fleet example goes out in waves, halts on a failing canary, and survives a cluster being stopped', async (context) => {
  const { folder, write } = scratchFolder(context);
  cpSync(join(ROOT, 'examples/fleet'), folder, { recursive: true });
  const source = readFileSync(join(folder, 'web.yaml'), 'utf8');
  const trueup = (words) => runTrueup([...words.split(' '), '-e', 'prod'], { cwd: folder, env: sandbox.env });
  const states = async (words) =>
    Object.entries(statesOf(JSON.parse((await trueup(`${words} -o json`)).stdout)))
      .sort()
      .map(([, state]) => state);

  const first = await trueup('apply --create-namespace --wait');
  ok(first);
  expect(first.stderr).toMatch(/eu-1: soaking.*eu-1: ready.*us-1: writing/s);
  expect(ok(await trueup('status'))).toMatch(/^Secret tax-office +ready +ready +-$/m);

  write({ 'web.yaml': source.replace('simulate: running', 'simulate: crash-loop') });
  expect(await states('apply --timeout 5s')).toEqual(['failed', 'halted', 'halted']);

  write({ 'web.yaml': source.replace('web:1.4', 'web:1.5') });
  await sandbox.command('stop', 'us-1');
  expect(await states('apply')).toEqual(['planned', 'planned', 'unreachable']);
  expect(await states('apply --skip-unreachable --wait')).toEqual(['ready', 'ready', 'unreachable']);
  await sandbox.command('up', 'us-1');
  const resumed = await trueup('apply --wait');
  expect(ok(resumed).match(/^In .*/gm)).toEqual(['In us-1:']);
  expect(await states('status')).toEqual(['ready', 'ready', 'ready']);
}, 240_000);

test('the deploy service stores a plan, applies exactly that to the fleet, and rolls back', async (context) => {
  const folder = join(await installedProject(), 'deploy-service');
  cpSync(join(ROOT, 'examples/deploy-service'), folder, { recursive: true });
  const flags = `--strict --module nodenext --target es2023 --types node --typeRoots ${ROOT}node_modules/@types`;
  await exec(folder, join(ROOT, 'node_modules/.bin/tsc'), ...flags.split(' '), 'service.ts', 'storefront/web.ts');
  const env = {
    ...sandbox.env,
    KUBECONFIG: '/nonexistent',
    KUBECONFIG_TEXT: readFileSync(sandbox.kubeconfig, 'utf8'),
    TOKEN: 'token',
  };
  const service = run(process.execPath, ['service.js'], { cwd: folder, env });
  context.onTestFinished(() => void service.child.kill());
  const [, port] = await eventually(() => /"port":(\d+)/.exec(service.output()));
  const call = async (method, path, token = 'token') => {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, {
      method,
      headers: { authorization: `Bearer ${token}` },
    });
    return { status: response.status, ...(await response.json()) };
  };
  const propose = (tag) => call('POST', `/deploys?tag=${tag}`);
  const approve = ({ id }) => call('POST', `/deploys/${id}/approve`);
  const { clusters } = JSON.parse(env.KUBECONFIG_TEXT);
  const apis = clusters.map(({ name }) => restClient(renamed({ [name]: name })));
  const tags = async () => {
    const webs = await Promise.all(
      apis.map((api) => api('GET', '/apis/apps/v1/namespaces/storefront/deployments/web')),
    );
    return webs.map(({ spec }) => spec.template.spec.containers[0].image.split(':')[1]).join(' ');
  };

  expect((await call('POST', '/deploys?tag=1', 'another')).status).toBe(401);
  expect(await approve(await propose('1'))).toMatchObject({ status: 200, state: 'applied' });
  const [second, overtaken] = await Promise.all([propose('2'), propose('3')]);
  expect([second.review, await tags()]).toEqual([expect.stringMatching(/^### trueup: Plan for 3 clusters/), '1 1 1']);
  expect([(await approve(second)).state, (await approve(overtaken)).state, await tags()]).toEqual([
    'applied',
    'stale',
    '2 2 2',
  ]);
  const failed = await approve(await propose('broken'));
  expect([failed.state, failed.problems.at(-1), await tags()]).toEqual([
    'failed',
    { code: 'RolledBack', message: 'the rollout failed, and was rolled back in eu-1' },
    '2 2 2',
  ]);
  expect([(await call('POST', '/rollback')).state, await tags(), (await call('GET', '/status')).healthy]).toEqual([
    'succeeded',
    '1 1 1',
    true,
  ]);
  service.child.kill();
  expect(await service).toMatchObject({ code: 0, stderr: '' });
}, 600_000);

test('the state example is moved with a kill at every write, is restored after its cluster is destroyed, and allocates once', async (context) => {
  const { folder, write } = scratchFolder(context);
  const CLUSTERS = { old: 'eu-1', new: 'us-1' };
  const { kubeconfig, env: sandboxEnv } = renamed(CLUSTERS);
  const env = { ...sandboxEnv, CLOUD: join(folder, 'cloud') };
  const trueup = (args, options) =>
    runTrueup(
      args.flatMap((arg) => (arg.startsWith('/') ? arg : arg.split(' '))),
      {
        cwd: folder,
        env,
        ...options,
      },
    );
  const kubectl = async (cluster, ...args) =>
    ok(await run(inject('tools').kubectl, ['--context', cluster, ...args], { env }));
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  const relays = [];
  for (const { name, cluster } of config.clusters) {
    relays.push(await startRelay({ ...sandbox, port: new URL(cluster.server).port }, { name }));
    cluster.server = `https://127.0.0.1:${relays.at(-1).port}`;
  }
  context.onTestFinished(() => relays.forEach((relay) => relay.close()));
  write({ relayed: config });
  const operators = await Promise.all(
    ['old', 'new'].map((name) =>
      startService(context, { trueup }, ['controller -f', stateExample('database.ts'), '--context', name]),
    ),
  );
  await Promise.all(operators.map((operator) => operator.ready()));

  const apis = { old: restClient(renamed({ old: CLUSTERS.old })), new: restClient(renamed({ new: CLUSTERS.new })) };
  const stateIn = async (cluster) => {
    const [database, secret] = await Promise.all(
      ['/apis/example.com/v1/namespaces/default/databases', '/api/v1/namespaces/default/secrets'].map((path) =>
        apis[cluster]('GET', `${path}/orders`, { tolerated: 404 }),
      ),
    );
    return {
      id: database?.status?.id,
      password: secret?.data.password,
      isActive: Boolean(database && !database.metadata.annotations?.['trueup.dev/paused']),
      database,
      secret,
    };
  };
  await kubectl('old', 'apply', '-f', stateExample('orders.yaml'));
  const { id, password } = await eventually(async () => ((state) => state.id && state)(await stateIn('old')));
  const hasTakenOver = async (cluster) => {
    const { database, secret, ...state } = await eventually(async () =>
      ((now) => now.database?.status?.observedGeneration && now)(await stateIn(cluster)),
    );
    expect([state, secret.metadata.ownerReferences[0].uid, readdirSync(env.CLOUD)]).toEqual([
      { id, password, isActive: true },
      database.metadata.uid,
      [id],
    ]);
  };

  // Each run is killed once the first write that no run has made before has landed.
  const steps = new Set();
  const isNewStep = (request, relay) => {
    const { isWrite, method, path, body } = request;
    const detail = phaseIn(request) ?? /"head"|"part"|"finalizers":null|paused":null|"Namespace".*/.exec(body)?.[0];
    const step = `${relay.port} ${method} ${path.split('?')[0]} ${detail}`;
    return isWrite && !path.includes('/leases') && !steps.has(step) && steps.add(step);
  };
  const move = () =>
    trueup(['state move dbs --kubeconfig relayed -n default --kind Database --context old --to new --delete-source']);
  for (let wasKilled = true; wasKilled;) {
    wasKilled = await killAt(relays, isNewStep, move);
    const [old, fresh] = await Promise.all([stateIn('old'), stateIn('new')]);
    expect(old.isActive && fresh.isActive).toBe(false);
    await apis.old('DELETE', '/apis/coordination.k8s.io/v1/namespaces/default/leases');
  }
  expect(steps.size).toBeGreaterThanOrEqual(15);
  await hasTakenOver('new');
  expect((await stateIn('old')).database).toBeUndefined();

  ok(await trueup(['state save dbs --context new -n default --kind Database --file dbs.gz --plaintext']));
  await sandbox.command('down', CLUSTERS.new);
  expect((await stateIn('old')).secret).toBeUndefined();
  ok(await trueup(['state restore dbs --context old --file dbs.gz']));
  await hasTakenOver('old');

  await kubectl('old', 'delete', 'database', 'orders');
  expect(readdirSync(env.CLOUD)).toEqual([]);
}, 240_000);
