// npm run bench:server -- [--apps N,N,…] [--argocd FOLDER] [--quick]
//
// Many small apps from one git repository. Linux only. With --argocd, the folder that has `argocd` and `redis-server`, it
// also runs Argo CD, whose metrics listen on every interface: start it under `unshare -n`, with loopback up.

import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startSandbox } from '../scripts/support/sandbox.js';
import { argoCd } from './server/argocd.js';
import { processTree } from './server/processes.js';
import { appRepository, KINDS, objectsOf } from './server/repository.js';
import { trueupServer } from './server/trueup.js';
import { bareClient, percentile } from './service.js';

const { values } = parseArgs({
  options: { apps: { type: 'string', default: '1000' }, argocd: { type: 'string' }, quick: { type: 'boolean' } },
});
const APPS_IN_A_NAMESPACE = 100;
const SAMPLES = 11;

async function timed(action) {
  const started = performance.now();
  await action();
  return performance.now() - started;
}

async function until(check) {
  while (!(await check())) await sleep(2);
}

async function inParallel(items, task) {
  const rest = items.values();
  await Promise.all(
    Array.from({ length: 16 }, async () => {
      for (const item of rest) await task(item);
    }),
  );
}

/** A control plane with no workload controllers, the apps' namespaces, and a watch on the apps' objects. */
async function onControlPlane(count, task) {
  const sandbox = await startSandbox({ names: ['sandbox', '--no-workloads'] });
  const client = bareClient(sandbox);
  try {
    const namespaces = Array.from({ length: Math.ceil(count / APPS_IN_A_NAMESPACE) }, (_, index) => `team-${index}`);
    const apps = Array.from({ length: count }, (_, index) => ({
      name: `app-${index}`,
      namespace: namespaces[index % namespaces.length],
    }));
    for (const name of namespaces) await client.send('POST', '/api/v1/namespaces', { metadata: { name } });
    const seen = { created: 0, revisions: new Map() };
    const onEvent = ({ type, object: { metadata, data } }) => {
      if (type === 'ADDED' && metadata.labels?.bench) seen.created++;
      if (data?.revision) seen.revisions.set(metadata.name, data.revision);
    };
    for (const { group, plural } of KINDS) await client.watch(`${group}/${plural}`, onEvent);
    const allCreated = async () => {
      while (seen.created < count * KINDS.length) await sleep(50);
    };
    return await task({ sandbox, client, namespaces, apps, seen, allCreated });
  } finally {
    client.close();
    await sandbox.down();
  }
}

/** Creates the same objects, with no plan, no Lease and no record. */
async function floor({ client, apps, allCreated }) {
  const create = ({ name, namespace }) =>
    Promise.all(
      objectsOf(name, 'first').map((object, index) =>
        client.send('POST', `${KINDS[index].group}/namespaces/${namespace}/${KINDS[index].plural}`, object),
      ),
    );
  return { seconds: (await timed(() => inParallel(apps, create).then(allCreated))) / 1000 };
}

async function measure(plane, startPeer) {
  const { sandbox, client, apps, seen, allCreated } = plane;
  const repository = await appRepository(sandbox.folder, apps);
  const processes = processTree(sandbox);
  try {
    const peer = await startPeer({ ...plane, processes, url: repository.url });
    const before = processes.processorTime();
    const seconds = (await timed(() => inParallel(apps, peer.create).then(allCreated))) / 1000;
    const cpu = Object.entries(processes.processorTime())
      .map(([name, time]) => `${name} ${(time - before[name]).toFixed(1)}`)
      .join(', ');
    await sleep(values.quick ? 5000 : 20_000);

    /** From the answer to `disturb` until the watch shows the revision. */
    const median = async (some, revision, disturb) => {
      const times = [];
      for (const app of some) {
        await disturb(app);
        times.push(await timed(() => until(() => seen.revisions.get(app.name) === revision)));
        await sleep(values.quick ? 500 : 2000);
      }
      return percentile(times, 0.5);
    };
    const driftMs = await median(apps.slice(0, SAMPLES), 'first', ({ name, namespace }) => {
      seen.revisions.delete(name);
      return client.send('PATCH', `/api/v1/namespaces/${namespace}/configmaps/${name}`, {
        data: { revision: 'edited' },
      });
    });
    const commitMs = await median(apps.slice(SAMPLES, 2 * SAMPLES), 'second', (app) => {
      repository.commit(app.name, 'second');
      return peer.refresh(app);
    });
    const result = { seconds, cpu, driftMs, commitMs, megabytes: processes.peakMegabytes() };
    return values.quick ? result : { ...result, ...(await peer.measureMore?.()) };
  } finally {
    await processes.stop();
    repository.close();
  }
}

const show = (name, result) =>
  console.log(
    name.padEnd(8),
    JSON.stringify(result, (_, value) => (typeof value === 'number' ? Number(value.toFixed(1)) : value)),
  );

for (const count of values.apps.split(',').map(Number)) {
  console.log(`${count} apps of ${KINDS.length} objects, Node ${process.version}`);
  if (!values.quick) show('bare', await onControlPlane(count, floor));
  const ours = await onControlPlane(count, (plane) => measure(plane, trueupServer));
  show('trueup', ours);
  if (!values.argocd) continue;
  const theirs = await onControlPlane(count, (plane) => measure(plane, (peer) => argoCd(values.argocd, peer)));
  show('Argo CD', theirs);
  show(
    'ratios',
    Object.fromEntries(
      ['seconds', 'driftMs', 'commitMs', 'megabytes'].map((name) => [name, theirs[name] / ours[name]]),
    ),
  );
}
