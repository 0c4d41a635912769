// npm run bench:hub -- [--members N] [--objects N] [--changes N] [--rate CHANGES_A_SECOND] [--rest SECONDS]
//                      [--convergence]

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startSandbox } from '../scripts/support/sandbox.js';
import { TRUEUP } from '../scripts/support/tools.js';
import { propagateBarely, sourcesOf } from './bare-hub.js';
import { converge, describeConvergence } from './convergence.js';
import { timed } from './measure.js';
import { bareClient, percentile, spread, startService, tally } from './service.js';
import { workload } from './workload.js';

const DEFAULTS = { members: '5', objects: '1000', changes: '300', rate: '5', rest: '30' };
const numbers = Object.entries(DEFAULTS).map(([name, value]) => [name, { type: 'string', default: value }]);
const { values } = parseArgs({ options: { ...Object.fromEntries(numbers), convergence: { type: 'boolean' } } });
const [count, objects, changes, rate, rest] = Object.keys(DEFAULTS).map((name) => Number(values[name]));
const names = Array.from({ length: count }, (_, index) => `member-${index}`);
const RBAC = 'rbac.authorization.k8s.io/v1';
const KINDS = {
  ServiceAccount: 'v1',
  ConfigMap: 'v1',
  Secret: 'v1',
  Service: 'v1',
  Role: RBAC,
  RoleBinding: RBAC,
  Deployment: 'apps/v1',
};
const labelSelector = { matchLabels: { tier: 'backend' } };
const POLICY = {
  apiVersion: 'trueup.dev/v1',
  kind: 'ClusterPropagationPolicy',
  metadata: { name: 'bench' },
  spec: {
    resources: [
      ...Object.entries(KINDS).map(([kind, apiVersion]) => ({ apiVersion, kind, labelSelector })),
      { apiVersion: 'v1', kind: 'ConfigMap', name: 'release' },
      ...Array.from({ length: Math.ceil(objects / 100) }, (_, index) => ({
        apiVersion: 'v1',
        kind: 'Namespace',
        name: `bench-${index}`,
      })),
    ],
  },
};
const CHANGED = [
  ['/api/v1', 'configmaps'],
  ['/apis/apps/v1', 'deployments'],
  ['/api/v1', 'secrets'],
];

const AUDIT = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['sandbox', 'system:apiserver'] },
    { level: 'Metadata', verbs: ['create', 'update', 'patch', 'delete'] },
  ],
};

function apiServerArgs(folder) {
  writeFileSync(join(folder, 'audit.json'), JSON.stringify(AUDIT));
  return [`--audit-policy-file=${join(folder, 'audit.json')}`, `--audit-log-path=${join(folder, 'audit.log')}`];
}

/** Fresh control planes, where the members have joined and the hub has the sources and their policy. */
async function withFleet(task) {
  const sandbox = await startSandbox({ hub: 'hub', names, apiServerArgs });
  const trueup = async (...args) => {
    const { code, stderr } = await timed([process.execPath, TRUEUP, ...args, '--context', 'hub'], sandbox.env);
    if (code !== 0) throw new Error(stderr);
  };
  const contexts = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8')).clusters.map(({ name }) => name);
  const [hub, ...members] = ['hub', ...names].map((name) => bareClient(sandbox, contexts.indexOf(name)));
  try {
    for (const name of names) await trueup('hub', 'join', name, '--member-context', name);
    writeFileSync(join(sandbox.folder, 'app.yaml'), `${workload(objects, 0)}---\n${JSON.stringify(POLICY)}\n`);
    await trueup('apply', '-a', 'bench', '-f', join(sandbox.folder, 'app.yaml'));
    return await task({ sandbox, hub, members, sources: await sourcesOf(hub, POLICY.spec.resources) });
  } finally {
    for (const client of [hub, ...members]) client.close();
    await sandbox.down();
  }
}

/** Every write to any of the API servers so far, as a line of JSON. */
const writesIn = ({ folder }) => readFileSync(join(folder, 'audit.log'), 'utf8').split('\n').slice(0, -1);

async function measured(sandbox, waiting, start) {
  const before = writesIn(sandbox).length;
  const run = await converge(sandbox, waiting, start);
  const writes = writesIn(sandbox).slice(before);
  return { ...run, writes: writes.map((line) => JSON.parse(line)) };
}

/** The clock stops when the stored status of the last FederatedObject says that every member has its copy. */
async function untilCopied({ sandbox, hub, sources }, start) {
  const waiting = new Set(sources.map(({ metadata }) => metadata.uid));
  const onEvent = ({ object: { metadata, status } }) => {
    if (status?.clusters?.filter((copy) => copy.status === 'OK').length === count)
      waiting.delete(metadata.ownerReferences[0].uid);
  };
  const paths = ['federatedobjects', 'clusterfederatedobjects'].map((plural) => `/apis/trueup.dev/v1/${plural}`);
  const watches = await Promise.all(paths.map((path) => hub.watch(path, onEvent)));
  return measured(sandbox, waiting, start).finally(() => watches.forEach((stop) => stop()));
}

const open = new Map();
let serial = 0;

/** From sending a change to the hub, until watchers have seen it in `reached` members. */
async function latencies(hub, reached) {
  const [copied, heard, started] = [[], [], performance.now()];
  for (let sent = 0; sent < changes; sent++) {
    await sleep(started + (sent * 1000) / rate - performance.now());
    const [[root, plural], target] = [CHANGED[++serial % CHANGED.length], serial % (Math.ceil(objects / 100) * 14)];
    open.set(String(serial), { sent: performance.now(), seen: new Set(), reached, copied, heard });
    const path = `${root}/namespaces/bench-${Math.floor(target / 14)}/${plural}/service-${target % 14}`;
    void hub.send('PATCH', path, { metadata: { labels: { change: String(serial) } } });
  }
  await sleep(3000);
  const ratio = (percentile(copied, 0.5) / percentile(heard, 0.5)).toFixed(1);
  return `${spread(copied)}; ${changes - copied.length} not copied; ${ratio} times a watcher on the hub`;
}

function onChange(hub, client, { object }) {
  const change = open.get(object.metadata.labels?.change);
  if (!change || change.seen.has(client)) return;
  change.seen.add(client);
  if (client === hub) change.heard.push(performance.now() - change.sent);
  else if ([...change.seen].filter((other) => other !== hub).length === change.reached)
    change.copied.push(performance.now() - change.sent);
}

function report(title, run, floor) {
  console.log(describeConvergence(title, run, floor));
  console.log(`${title}: ${run.writes.length} writes: ${tally(run.writes)}`);
}

console.log(`${objects} objects to ${count} members, Node ${process.version}`);
const floor = await withFleet((fleet) => {
  const members = new Map(names.map((name, index) => [name, fleet.members[index]]));
  return measured(fleet.sandbox, new Set(), () => propagateBarely(fleet.hub, members, fleet.sources));
});
report('a bare client', floor);

await withFleet(async (fleet) => {
  const { sandbox, hub, members } = fleet;
  const start = () => startService(['hub', '--context', 'hub'], sandbox.env);
  const writes = () => writesIn(sandbox).length;
  const run = await untilCopied(fleet, start);
  let { service } = run;
  try {
    report('the hub', run, floor);
    if (values.convergence) return;
    for (let before; before !== writes(); await sleep(5000)) before = writes();
    let before = writes();
    await sleep(rest * 1000);
    console.log(`writes in ${rest} s at rest: ${writes() - before}`);

    for (const client of [hub, ...members])
      for (const [root, plural] of CHANGED)
        await client.watch(`${root}/${plural}`, (event) => onChange(hub, client, event));
    console.log(`from a change to its last copy: ${await latencies(hub, count)}`);
    console.log(`peak memory: ${service.peakMemory().toFixed(0)} MB`);

    await service.stop();
    before = writes();
    service = await start();
    await sleep(15_000);
    const restarting = writesIn(sandbox)
      .slice(before)
      .map((line) => JSON.parse(line));
    console.log(`writes after a restart: ${tally(restarting)}`);

    members.at(-1).close();
    await sandbox.command('stop', names.at(-1));
    console.log(`the same, from the moment that a member is stopped: ${await latencies(hub, count - 1)}`);
    console.log(`peak memory since the restart: ${service.peakMemory().toFixed(0)} MB`);
  } finally {
    await service.stop();
  }
});
