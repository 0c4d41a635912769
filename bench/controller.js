// npm run bench:controller -- [--parents N] [--only webhook,process] [--changes N] [--convergence]

import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { TRUEUP } from '../scripts/support/tools.js';
import { converge, describeConvergence, inParallel } from './convergence.js';
import { desired, RESYNC_SECONDS } from './family.js';
import { onFreshControlPlane } from './measure.js';
import { bareClient, spread, startService, tally } from './service.js';

const option = (value) => ({ type: 'string', default: value });
const { values } = parseArgs({
  options: {
    parents: option('1000'),
    only: option('webhook,process'),
    changes: option('600'),
    convergence: { type: 'boolean' },
  },
});
const [count, changes] = [Number(values.parents), Number(values.changes)];
const FILE = join(import.meta.dirname, 'family.js');
const FAMILIES = '/apis/bench.example/v1/namespaces/default/families';
const CHANGES_A_SECOND = 20;

/** `task` gets `timed`, whose clock stops when the last parent has its status. */
function withParents(task) {
  return onFreshControlPlane(async (_, { sandbox, requestsDuring }) => {
    const client = bareClient(sandbox);
    const printed = (...flags) =>
      JSON.parse(
        execFileSync(process.execPath, [TRUEUP, 'install', 'controller', '--crds-only', '-o', 'json', ...flags]),
      ).items;
    for (const crd of [...printed(), ...printed('-f', FILE)])
      await client.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crd);
    await sleep(3000);
    const parents = [];
    await inParallel([...Array(count).keys()], async (index) => {
      parents.push(
        await client.send('POST', FAMILIES, {
          apiVersion: 'bench.example/v1',
          kind: 'Family',
          metadata: { name: `family-${index}` },
          spec: { revision: 0 },
        }),
      );
    });
    await sleep(3000);
    const waiting = new Set(parents.map(({ metadata }) => metadata.name));
    const stopWatching = await client.watch(
      FAMILIES,
      ({ object }) => object.status && waiting.delete(object.metadata.name),
    );
    const timed = (start) => converge(sandbox, waiting, start).finally(stopWatching);
    return task({ client, parents, timed, sandbox, requestsDuring }).finally(client.close);
  });
}

function writeBarely(client, parents) {
  return inParallel(parents, async (parent) => {
    const { apiVersion, kind, metadata } = parent;
    const { children, status } = desired(parent);
    const ownerReferences = [
      { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true, blockOwnerDeletion: true },
    ];
    for (const child of children) {
      const annotations = { 'metacontroller.k8s.io/last-applied-configuration': JSON.stringify(child) };
      const marked = {
        ...child,
        metadata: { ...child.metadata, labels: { 'controller-uid': metadata.uid }, annotations, ownerReferences },
      };
      await client.send('POST', `/api/v1/namespaces/default/${child.kind.toLowerCase()}s`, marked);
    }
    await client.send('PUT', `${FAMILIES}/${metadata.name}/status`, {
      ...parent,
      status: { ...status, observedGeneration: 1 },
    });
  });
}

async function serveHook(client) {
  const server = createServer(async (request, response) =>
    response.end(JSON.stringify(desired(JSON.parse(Buffer.concat(await request.toArray())).parent))),
  );
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  await client.send('POST', '/apis/metacontroller.k8s.io/v1alpha1/compositecontrollers', {
    apiVersion: 'metacontroller.k8s.io/v1alpha1',
    kind: 'CompositeController',
    metadata: { name: 'families' },
    spec: {
      generateSelector: true,
      resyncPeriodSeconds: RESYNC_SECONDS,
      parentResource: { apiVersion: 'bench.example/v1', resource: 'families' },
      childResources: ['configmaps', 'secrets', 'serviceaccounts'].map((resource) => ({
        apiVersion: 'v1',
        resource,
        updateStrategy: { method: 'InPlace' },
      })),
      hooks: { sync: { webhook: { url: `http://127.0.0.1:${server.address().port}/` } } },
    },
  });
}

async function latencies(client) {
  const [sent, taken] = [new Map(), []];
  await client.watch('/api/v1/namespaces/default/configmaps', ({ object }) =>
    taken.push(performance.now() - sent.get(object.data.revision)),
  );
  const started = performance.now();
  for (let revision = 1; revision <= changes; revision++) {
    await sleep(started + (revision * 1000) / CHANGES_A_SECOND - performance.now());
    sent.set(String(revision), performance.now());
    void client.send('PATCH', `${FAMILIES}/family-${(revision * 7919) % count}`, { spec: { revision } });
  }
  await sleep(3000);
  return taken;
}

console.log(`${count} parents of 3 children, Node ${process.version}`);
const floor = await withParents(({ client, parents, timed }) => timed(() => writeBarely(client, parents)));
console.log(describeConvergence('a bare client', floor));
for (const mode of values.only.split(',')) {
  await withParents(async ({ client, timed, sandbox, requestsDuring }) => {
    if (mode === 'webhook') await serveHook(client);
    const args = ['controller', ...(mode === 'webhook' ? [] : ['-f', FILE])];
    let run;
    const first = await requestsDuring(async () => (run = await timed(() => startService(args, sandbox.env))));
    const controller = run.service;
    try {
      const syncs = async () =>
        Number(/^workqueue_work_duration_seconds_count\S* (\d+)/m.exec(await controller.metrics())[1]);
      console.log(describeConvergence(mode, run, floor));
      console.log(`${mode}: ${await syncs()} syncs until then, with these requests: ${tally(first)}`);
      if (values.convergence) return;
      await sleep(3000);
      const before = await syncs();
      const requests = await requestsDuring(() => sleep(RESYNC_SECONDS * 2000));
      console.log(`${mode}: requests during ${(await syncs()) - before} syncs at rest: ${tally(requests)}`);
      console.log(
        `${mode}: from a parent's change to its child's, with a resync every ${RESYNC_SECONDS} s: ${spread(await latencies(client))}`,
      );
      console.log(`${mode}: peak memory ${controller.peakMemory().toFixed(0)} MB`);
    } finally {
      await controller.stop();
    }
  });
}
