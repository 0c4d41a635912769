// npm run bench:state -- [--objects N] [--megabytes N] [--changes N]

import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startSandbox } from '../scripts/support/sandbox.js';
import { findTool, TRUEUP } from '../scripts/support/tools.js';
import { timed } from './measure.js';
import { bareClient, percentile, spread, startService } from './service.js';

const option = (value) => ({ type: 'string', default: value });
const { values } = parseArgs({ options: { objects: option('1000'), megabytes: option('50'), changes: option('20') } });
const [objects, megabytes, changes] = ['objects', 'megabytes', 'changes'].map((name) => Number(values[name]));
const [GROUP, RUNS] = ['bench.example.com', 3];
const ANYTHING = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `databases.${GROUP}`, annotations: { 'trueup.dev/pausable': 'true' } },
  spec: {
    group: GROUP,
    scope: 'Namespaced',
    names: { kind: 'Database', plural: 'databases' },
    versions: [
      { name: 'v1', served: true, storage: true, subresources: { status: {} }, schema: { openAPIV3Schema: ANYTHING } },
    ],
  },
};

const sandbox = await startSandbox({ names: ['source', 'other'] });
const kubectl = findTool('kubectl');

/** The server closes a connection that is idle, so each task has its own. */
async function withClient(index, task) {
  const client = bareClient(sandbox, index);
  return task(client).finally(() => client.close());
}

async function measure(command) {
  const result = await timed(command, sandbox.env);
  if (result.code !== 0) throw new Error(`${command.join(' ')} exited with ${result.code}:\n${result.stderr}`);
  return result;
}

/** Random bytes, which do not compress. */
async function populate(client, namespace, count, bytes) {
  await client.send('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
  const databases = `/apis/${GROUP}/v1/namespaces/${namespace}/databases`;
  let next = 0;
  const worker = async () => {
    while (next < count) {
      const name = `db-${next++}`;
      const resourceRef = { apiVersion: 'v1', kind: 'Secret', name };
      await client.send('POST', `/api/v1/namespaces/${namespace}/secrets`, {
        metadata: { name },
        data: { key: randomBytes(bytes).toString('base64') },
      });
      await client.send('POST', databases, {
        apiVersion: `${GROUP}/v1`,
        kind: 'Database',
        metadata: { name },
        spec: { size: 1 },
      });
      await client.send('PATCH', `${databases}/${name}/status`, {
        status: { id: name, resources: [{ name, resourceRef }] },
      });
    }
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

/** What kubectl can apply: no status, and nothing of the server's. */
async function manifestsOf(client, namespace) {
  const [secrets, databases] = await Promise.all(
    ['/api/v1', `/apis/${GROUP}/v1`].map((root, index) =>
      client.send('GET', `${root}/namespaces/${namespace}/${index ? 'databases' : 'secrets'}`),
    ),
  );
  const items = [
    ...secrets.items.map(({ metadata, data }) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: metadata.name },
      data,
    })),
    ...databases.items.map(({ apiVersion, kind, metadata, spec }) => ({
      apiVersion,
      kind,
      metadata: { name: metadata.name },
      spec,
    })),
  ];
  return JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
}

/** The two take turns. Each is a function of the number of the run. */
async function compare(title, runs, ours, theirs) {
  const samples = [[], []];
  for (let run = 0; run < runs; run++)
    for (const [index, command] of [ours, theirs].entries()) {
      await sleep(1000);
      samples[index].push(await measure(command(run)));
    }
  const [own, other] = samples.map((some) =>
    percentile(
      some.map(({ seconds }) => seconds),
      0.5,
    ),
  );
  const memory = Math.max(...samples[0].map((sample) => sample.megabytes));
  console.log(
    `  ${title}: trueup ${own.toFixed(2)} s, ${memory.toFixed(0)} MB; kubectl ${other.toFixed(2)} s; ${(other / own).toFixed(1)}×`,
  );
}

async function latencies(client, store, namespace, count) {
  let onCommit;
  await store.watch(
    '/api/v1/namespaces/trueup-state/secrets',
    ({ object }) => object.metadata.name === `${namespace}-0` && onCommit?.(),
  );
  const times = [];
  while (times.length < changes) {
    await sleep(200);
    const [started, committed] = [performance.now(), new Promise((resolve) => (onCommit = resolve))];
    await client.send('PATCH', `/api/v1/namespaces/${namespace}/secrets/db-${times.length % count}`, {
      data: { rotated: randomBytes(8).toString('base64') },
    });
    await committed;
    times.push(performance.now() - started);
  }
  return times;
}

async function scenario(namespace, count, bytes) {
  const [manifests, file] = ['manifests.json', 'checkpoint'].map((name) => join(sandbox.folder, name));
  await withClient(0, async (client) => {
    await populate(client, namespace, count, bytes);
    writeFileSync(manifests, await manifestsOf(client, namespace));
  });
  await withClient(1, (client) =>
    Promise.all(
      Array.from({ length: RUNS }, (_, run) =>
        client.send('POST', '/api/v1/namespaces', { metadata: { name: `${namespace}-kubectl-${run}` } }),
      ),
    ),
  );
  console.log(`${count} objects, each with a Secret of ${bytes} bytes`);
  const state = (...args) => [process.execPath, TRUEUP, 'state', ...args];
  const from = ['--context', 'source', '-n', namespace];
  const get = (format) => () => [kubectl, ...from, 'get', 'databases,secrets', '-o', format];
  const saving = [...from, '--kind', 'Database'];
  await compare(
    'save to a store, beside get -o yaml',
    RUNS,
    (run) => state('save', `${namespace}-${run}`, ...saving, '--store', 'other'),
    get('yaml'),
  );
  await compare(
    'save to a file, beside get -o json',
    RUNS,
    (run) => state('save', namespace, ...saving, '--plaintext', '--file', `${file}-${namespace}-${run}`),
    get('json'),
  );
  await compare(
    'restore from the store, beside apply --server-side',
    RUNS,
    (run) =>
      state('restore', `${namespace}-0`, '--store', 'other', '--context', 'other', '-n', `${namespace}-trueup-${run}`),
    (run) => [
      kubectl,
      '--context',
      'other',
      '-n',
      `${namespace}-kubectl-${run}`,
      'apply',
      '--server-side',
      '-f',
      manifests,
    ],
  );
  const watch = await startService(['state', 'watch', `${namespace}-0`, ...saving, '--store', 'other'], sandbox.env);
  try {
    await watch.ready();
    const times = await withClient(0, (client) => withClient(1, (store) => latencies(client, store, namespace, count)));
    console.log(`  from a change to its commit: ${spread(times)}; ${watch.peakMemory().toFixed(0)} MB`);
  } finally {
    await watch.stop();
  }
}

try {
  if (!kubectl) throw new Error('kubectl is not installed');
  for (const index of [0, 1])
    await withClient(index, (client) =>
      client.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', CRD),
    );
  await sleep(5000);
  await scenario('many', objects, 32);
  await scenario('large', megabytes * 2, 500_000);
} finally {
  await sandbox.down();
}
