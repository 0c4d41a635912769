// npm run bench:state -- [--floor] [--objects N] [--megabytes N] [--samples N] [--changes N]
//
// --floor runs only the restore beside the bare client, and the large checkpoint without kubectl. A size of 0 skips
// its part. Linux only.

import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { startSandbox } from '../scripts/support/sandbox.js';
import { findTool, TRUEUP } from '../scripts/support/tools.js';
import { processorTime, timed } from './measure.js';
import { bareClient, percentile, spread, startService } from './service.js';

const option = (value) => ({ type: 'string', default: value });
const sizes = { objects: option('1000'), megabytes: option('50'), samples: option('5'), changes: option('20') };
const { values } = parseArgs({ options: { ...sizes, floor: { type: 'boolean' } } });
const [objects, megabytes, samples, changes] = Object.keys(sizes).map((name) => Number(values[name]));
const GROUP = 'bench.example.com';
const BARE_RESTORE = fileURLToPath(new URL('bare-restore.js', import.meta.url));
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

/** The processor time of the API server and etcd that are restored to. */
function serverTime() {
  const pidOf = (name) => Number(readFileSync(join(sandbox.folder, 'other', `${name}.pid`), 'utf8'));
  return processorTime(pidOf('kube-apiserver')) + processorTime(pidOf('etcd'));
}

async function measure(command) {
  const before = serverTime();
  const result = await timed(command, sandbox.env);
  if (result.code !== 0) throw new Error(`${command.join(' ')} exited with ${result.code}:\n${result.stderr}`);
  return { ...result, server: serverTime() - before };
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

/** The objects without what is the server's. `parts` are the fields to keep beside the name. */
async function manifestsOf(client, namespace, parts) {
  const listOf = async (root, plural, type) =>
    (await client.send('GET', `${root}/namespaces/${namespace}/${plural}`)).items.map((object) => ({
      ...type,
      metadata: { name: object.metadata.name },
      ...Object.fromEntries(parts.map((part) => [part, object[part]])),
    }));
  const items = [
    ...(await listOf('/api/v1', 'secrets', { apiVersion: 'v1', kind: 'Secret' })),
    ...(await listOf(`/apis/${GROUP}/v1`, 'databases', { apiVersion: `${GROUP}/v1`, kind: 'Database' })),
  ];
  return JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
}

/** The median, and the least and the most. */
function range(numbers, digits) {
  const [median, least, most] = [percentile(numbers, 0.5), Math.min(...numbers), Math.max(...numbers)];
  return `${median.toFixed(digits)} (${least.toFixed(digits)} to ${most.toFixed(digits)})`;
}

/** `commands` has a function of the sample's number for each tool. They take turns, and each time another goes first. */
async function compare(title, commands) {
  const tools = Object.entries(commands).flatMap(([name, command]) =>
    command && !(values.floor && name === 'kubectl') ? { name, command, results: [] } : [],
  );
  for (let sample = 0; sample < samples; sample++)
    for (const turn of tools.keys()) {
      const { command, results } = tools[(sample + turn) % tools.length];
      if (tools.length > 1) await sleep(300);
      results.push(await measure(command(sample)));
    }
  console.log(`  ${title}`);
  for (const { name, results } of tools) {
    const of = (field, digits) =>
      range(
        results.map((result) => result[field]),
        digits,
      );
    const ratios = results.map(({ seconds }, sample) => tools[0].results[sample].seconds / seconds);
    console.log(
      `    ${name}: ${of('seconds', 2)} s, ${of('megabytes', 0)} MB; processor ${of('own', 2)} s, destination's ${of('server', 2)} s` +
        (name === 'trueup' ? '' : `; trueup takes ${range(ratios, 2)} times as long`),
    );
  }
}

async function latencies(client, store, namespace, count) {
  let onCommit;
  await store.watch(
    '/api/v1/namespaces/trueup-state/secrets',
    ({ object }) => object.metadata.name === namespace && onCommit?.(),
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

const state = (...args) => [process.execPath, TRUEUP, 'state', ...args];
const fileCalled = (name) => join(sandbox.folder, name);
const source = (namespace) => ['--context', 'source', '-n', namespace];
const saving = (namespace) => [...source(namespace), '--kind', 'Database'];
const STORE = ['--store', 'other'];
const get = (namespace, format) => () => [kubectl, ...source(namespace), 'get', 'databases,secrets', '-o', format];

async function prepare(namespace, count, bytes) {
  console.log(`${count} objects, each with a Secret of ${bytes} bytes`);
  await withClient(0, (client) => populate(client, namespace, count, bytes));
  await measure(state('save', namespace, ...saving(namespace), ...STORE));
}

async function saves(namespace) {
  await compare('save to a store, beside get -o yaml', {
    trueup: (sample) => state('save', `${namespace}-${sample}`, ...saving(namespace), ...STORE),
    kubectl: get(namespace, 'yaml'),
  });
  const file = fileCalled('plain');
  await compare('save to a file, beside get -o json', {
    trueup: () => (
      rmSync(file, { force: true }),
      state('save', namespace, ...saving(namespace), '--plaintext', '--file', file)
    ),
    kubectl: get(namespace, 'json'),
  });
}

const restore = (namespace) => (sample) =>
  state('restore', namespace, ...STORE, '--context', 'other', '-n', `${namespace}-trueup-${sample}`);

async function restores(namespace, { withFloor }) {
  const [manifests, withStatus] = ['manifests.json', 'with-status.json'].map(fileCalled);
  await withClient(0, async (client) => {
    if (!values.floor) writeFileSync(manifests, await manifestsOf(client, namespace, ['data', 'spec']));
    if (withFloor) writeFileSync(withStatus, await manifestsOf(client, namespace, ['data', 'spec', 'status']));
  });
  await withClient(1, async (client) => {
    for (let sample = 0; sample < samples; sample++)
      await client.send('POST', '/api/v1/namespaces', { metadata: { name: `${namespace}-kubectl-${sample}` } });
  });
  const apply = ['--context', 'other', 'apply', '--server-side', '-f', manifests];
  await compare('restore from the store, beside apply --server-side', {
    trueup: restore(namespace),
    'bare client':
      withFloor &&
      ((sample) => [process.execPath, BARE_RESTORE, sandbox.kubeconfig, withStatus, `${namespace}-bare-${sample}`]),
    kubectl: (sample) => [kubectl, ...apply, '-n', `${namespace}-kubectl-${sample}`],
  });
}

/** The commands that have both a checkpoint and the live objects in memory. */
async function rereads(namespace) {
  const [identity, key, file] = [await generateIdentity(), fileCalled('identity'), fileCalled('encrypted')];
  writeFileSync(key, identity);
  const encrypted = ['--file', file, '--identity', key, '--recipient', await identityToRecipient(identity)];
  const saveEncrypted = () => state('save', namespace, ...saving(namespace), ...encrypted);
  await measure(saveEncrypted());
  await compare('save over an encrypted file', { trueup: saveEncrypted });
  await compare('diff', { trueup: () => state('diff', namespace, ...STORE, ...source(namespace)) });
}

async function watch(namespace, count) {
  const service = await startService(['state', 'watch', namespace, ...saving(namespace), ...STORE], sandbox.env);
  try {
    await service.ready();
    const times = await withClient(0, (client) => withClient(1, (store) => latencies(client, store, namespace, count)));
    console.log(`  watch, from a change to its commit: ${spread(times)}; ${service.peakMemory().toFixed(0)} MB`);
  } finally {
    await service.stop();
  }
}

try {
  if (!kubectl && !values.floor) throw new Error('kubectl is not installed');
  for (const index of [0, 1])
    await withClient(index, (client) =>
      client.send('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', CRD),
    );
  await sleep(5000);
  if (objects > 0) {
    await prepare('many', objects, 32);
    if (!values.floor) await saves('many');
    await restores('many', { withFloor: true });
    if (!values.floor) await watch('many', objects);
  }
  if (megabytes > 0) {
    await prepare('large', megabytes * 2, 500_000);
    await saves('large');
    await restores('large', { withFloor: false });
    await rereads('large');
    await watch('large', megabytes * 2);
  }
} finally {
  await sandbox.down();
}
