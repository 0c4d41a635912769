import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { ok, ownSandbox } from '../support/fixture.js';
import { eventually, run, scratchFolder } from '../support/process.js';
import { startRelay } from '../support/relay.js';
import { startService } from '../support/service.js';

const sandbox = ownSandbox({ names: ['old', 'new'] });
const example = (name) => join(ROOT, 'examples/state', name);

test('the example is moved with a kill at every write, is restored after its cluster is destroyed, and allocates once', async (context) => {
  const { folder, write } = scratchFolder(context);
  const env = { ...sandbox.env, CLOUD: join(folder, 'cloud') };
  const trueup = (args, options) =>
    run(process.execPath, [TRUEUP, ...args.flatMap((arg) => (arg.startsWith('/') ? arg : arg.split(' ')))], {
      cwd: folder,
      env,
      ...options,
    });
  const kubectl = async (cluster, ...args) =>
    ok(await run(inject('tools').kubectl, ['--context', cluster, ...args], { env }));
  const config = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  const relays = [];
  for (const { name, cluster } of config.clusters) {
    relays.push(await startRelay({ ...sandbox, port: new URL(cluster.server).port }, { name }));
    cluster.server = `https://127.0.0.1:${relays.at(-1).port}`;
  }
  context.onTestFinished(() => relays.forEach((relay) => relay.close()));
  write({ relayed: config });
  const operators = await Promise.all(
    ['old', 'new'].map((name) =>
      startService(context, { trueup }, ['controller -f', example('database.ts'), '--context', name]),
    ),
  );
  await Promise.all(operators.map((operator) => operator.ready()));

  const stateIn = async (cluster) => {
    const { items } = JSON.parse(await kubectl(cluster, 'get', 'databases,secrets', '-o', 'json'));
    const [database, secret] = ['Database', 'Secret'].map((kind) =>
      items.find((item) => item.kind === kind && item.metadata.name === 'orders'),
    );
    return {
      id: database?.status?.id,
      password: secret?.data.password,
      isActive: Boolean(database && !database.metadata.annotations?.['trueup.dev/paused']),
      database,
      secret,
    };
  };
  await kubectl('old', 'apply', '-f', example('orders.yaml'));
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
  let running;
  for (const [index, relay] of relays.entries()) {
    relay.intercept = async ({ isWrite, method, path, body }, { deliver }) => {
      const journal = /"journal":"([^"]+)/.exec(body)?.[1];
      const detail = journal
        ? JSON.parse(atob(journal)).phase
        : /"head"|"part"|"finalizers":null|paused":null|"Namespace".*/.exec(body)?.[0];
      const step = `${index} ${method} ${path.split('?')[0]} ${detail}`;
      if (!isWrite || path.includes('/leases') || steps.has(step)) return false;
      steps.add(step);
      await deliver();
      return running.child.kill('SIGKILL');
    };
  }
  for (;;) {
    running = trueup([
      'state move dbs --kubeconfig relayed -n default --kind Database --context old --to new --delete-source',
    ]);
    const result = await running;
    const [old, fresh] = await Promise.all([
      stateIn('old'),
      stateIn('new'),
      kubectl('old', 'delete', 'lease', '--all'),
    ]);
    expect(old.isActive && fresh.isActive).toBe(false);
    if (result.code !== null && ok(result)) break;
  }
  expect(steps.size).toBeGreaterThanOrEqual(15);
  await hasTakenOver('new');
  expect((await stateIn('old')).database).toBeUndefined();

  ok(await trueup(['state save dbs --context new -n default --kind Database --file dbs.gz --plaintext']));
  await sandbox.command('down', 'new');
  expect((await stateIn('old')).secret).toBeUndefined();
  ok(await trueup(['state restore dbs --context old --file dbs.gz']));
  await hasTakenOver('old');

  await kubectl('old', 'delete', 'database', 'orders');
  expect(readdirSync(env.CLOUD)).toEqual([]);
}, 240_000);
