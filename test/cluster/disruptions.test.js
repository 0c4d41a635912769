// Tests that stop a control plane, break one of its APIs, or read all of it. They take turns on a control plane of their own.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { fixture, ok, ownSandbox } from '../support/fixture.js';
import { repository } from '../support/git.js';
import { configMap, namespace } from '../support/objects.js';
import { eventually } from '../support/process.js';
import { isObjectWrite } from '../support/relay.js';
import { startService } from '../support/service.js';
import { moveClusterScopedKind } from './state-cluster.js';

const sandbox = ownSandbox();
const many = (count, value) => [...Array(count).keys()].map((n) => configMap(`c${n}`, { value }));
const colourOf = async (t, name) => (await t.get('ConfigMap', name))?.data.colour;
const paint = (t, name) => t.kubectl('patch cm', name, '-p', '{"data":{"colour":"red"}}');

test('a cluster-scoped kind is saved, watched, moved, handed back and restored', (context) =>
  moveClusterScopedKind(context, sandbox));

test('an unavailable API does not stop a prune', async (context) => {
  const t = await fixture(context, sandbox);
  const [one, two, other] = ['1', '2', 'other'].map((file) =>
    join(import.meta.dirname, `../cases/unavailable-api/${file}.yaml`),
  );
  await t.converge(one);
  await t.kubectl('apply -f', other);
  try {
    await eventually(
      async () => (await t.get('APIService', 'v1.down.example.com')).status?.conditions?.[0].status === 'False',
    );
    expect((await t.converge(two)).actions).toEqual(['delete ConfigMap/dropped']);
  } finally {
    await t.kubectl('delete -f', other);
  }
});

test("a broken API keeps a Namespace, unless the API is the app's own and goes too", async (context) => {
  const t = await fixture(context, sandbox);
  const there = `${t.ns}-b`;
  const spec = {
    group: t.group,
    version: 'v1',
    groupPriorityMinimum: 100,
    versionPriority: 100,
    insecureSkipTLSVerify: true,
    service: { name: 'absent', namespace: t.ns },
  };
  const broken = {
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: { name: `v1.${t.group}` },
    spec,
  };
  await t.converge([broken, namespace(there)]);
  await eventually(async () =>
    (await t.plan([broken])).details[`Namespace/${there}`].notes[0]?.includes(`the API ${t.group}/v1 is unavailable`),
  );
  expect(ok(await t.delete())).toContain('2 deleted');
});

test('a run converges through a restart of the control plane', async (context) => {
  const t = await fixture(context, sandbox);
  let restart;
  t.relay.intercept = async (request) => {
    if (restart || !isObjectWrite(request) || !request.path.includes('/c5?')) return;
    const stopped = sandbox.command('stop');
    restart = stopped.then(() => sandbox.command('up'));
    await stopped;
  };
  const result = await t.apply(many(10, 'x'), '--concurrency 2');
  await restart;
  expect(ok(result)).toContain('10 created');
});

/** Starts the README's operator, with a finalizer added. The result checks that it still does all of its work. */
async function runOperator(context, t) {
  const finalize =
    'finalize: ({ children }) => ({ children: [], finalized: Object.keys(children.services).length === 0 }),';
  const source = readFileSync(join(ROOT, 'examples/operator/website.ts'), 'utf8');
  t.write({ 'website.ts': source.replace('example.com', t.group).replace('  sync(', `${finalize} sync(`) });
  const running = await startService(context, t, ['controller -f website.ts']);
  await running.ready();
  const spec = { image: 'registry.example/blog:1', replicas: 0 };
  await t.kubectl('apply -f -', { apiVersion: `${t.group}/v1`, kind: 'Website', metadata: { name: 'blog' }, spec });
  await running.logged('child created', { object: /Service/ });
  return async () => {
    running.mark();
    await t.kubectl('delete service blog --wait=false');
    await running.logged('child created', { object: /Service/ }, 60_000);
    await t.kubectl('delete', `websites.${t.group}`, 'blog --timeout 60s');
    await running.logged('child deleted', { object: /Service/ });
    expect(running.all('child deleted', { object: /Service/ })).toHaveLength(1);
    await running.ready();
  };
}

test('an operator and a sync carry on through a restart of the API server, with what was committed meanwhile', async (context) => {
  const t = await fixture(context, sandbox);
  const checkOperator = await runOperator(context, t);
  const repo = await repository(t);
  await repo.commit({ 'app.yaml': ['a', 'b', 'c'].map((name) => configMap(name)) });
  const sync = await startService(context, t, ['sync -a app -n', t.ns, ...repo.flags, '--leader-elect']);
  await sync.ready();
  const { uid } = (await t.get('ConfigMap', 'a')).metadata;
  await sandbox.command('stop');
  await repo.commit({ 'app.yaml': ['a', 'b', 'd'].map((name) => configMap(name)) });
  await sandbox.command('up');
  await t.kubectl('delete cm b');
  await sync.logged('pruned', {}, 60_000);
  await sync.ready();
  await eventually(async () => (await colourOf(t, 'b')) === 'teal');
  expect(await Promise.all(['c', 'd'].map((name) => colourOf(t, name)))).toEqual([undefined, 'teal']);
  await paint(t, 'a');
  await sync.logged('drift repaired', { object: `ConfigMap ${t.ns}/a` });
  expect((await t.get('ConfigMap', 'a')).metadata.uid).toBe(uid);
  await checkOperator();
});
