// npm run bench:hub -- [--members N] [--objects N] [--changes N] [--rate CHANGES_A_SECOND] [--rest SECONDS]

import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startSandbox } from '../scripts/support/sandbox.js';
import { TRUEUP } from '../scripts/support/tools.js';
import { timed } from './measure.js';
import { bareClient, percentile, spread, startService } from './service.js';
import { workload } from './workload.js';

const DEFAULTS = { members: '5', objects: '1000', changes: '300', rate: '5', rest: '30' };
const { values } = parseArgs({
  options: Object.fromEntries(
    Object.entries(DEFAULTS).map(([name, value]) => [name, { type: 'string', default: value }]),
  ),
});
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

const AUDIT = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages: ['RequestReceived'] };
const sandbox = await startSandbox({
  hub: 'hub',
  names,
  apiServerArgs: (folder) => {
    const rules = [
      { level: 'None', users: ['sandbox', 'system:apiserver'] },
      { level: 'Metadata', verbs: ['create', 'update', 'patch', 'delete'] },
    ];
    writeFileSync(join(folder, 'audit.json'), JSON.stringify({ ...AUDIT, rules }));
    return [`--audit-policy-file=${join(folder, 'audit.json')}`, `--audit-log-path=${join(folder, 'audit.log')}`];
  },
});
const log = join(sandbox.folder, 'audit.log');
const writes = () => (existsSync(log) ? readFileSync(log, 'utf8').split('\n').length : 0);
const trueup = async (...args) => {
  const { code, stderr } = await timed([process.execPath, TRUEUP, ...args, '--context', 'hub'], sandbox.env);
  if (code !== 0) throw new Error(stderr);
};
const contexts = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8')).clusters.map(({ name }) => name);
let [hub, ...members] = [];
const open = new Map();
let [service, serial] = [undefined, 0];

/** From sending a change to the hub, until watchers have seen it in `reached` members. */
async function latencies(reached) {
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

function onChange(client, { object }) {
  const change = open.get(object.metadata.labels?.change);
  if (!change || change.seen.has(client)) return;
  change.seen.add(client);
  if (client === hub) change.heard.push(performance.now() - change.sent);
  else if ([...change.seen].filter((other) => other !== hub).length === change.reached)
    change.copied.push(performance.now() - change.sent);
}

async function untilCopied() {
  const copies = async () =>
    [...(await service.metrics()).matchAll(/^trueup_hub_copies.*"OK"} (\d+)/gm)].reduce(
      (sum, [, some]) => sum + Number(some),
      0,
    );
  while ((await copies()) < objects * count) await sleep(1000);
}

try {
  for (const name of names) await trueup('hub', 'join', name, '--member-context', name);
  writeFileSync(join(sandbox.folder, 'app.yaml'), `${workload(objects, 0)}---\n${JSON.stringify(POLICY)}\n`);
  await trueup('apply', '-a', 'bench', '-f', join(sandbox.folder, 'app.yaml'));
  const started = performance.now();
  service = await startService(['hub', '--context', 'hub'], sandbox.env);
  await untilCopied();
  console.log(
    `${objects} objects to ${count} members in ${((performance.now() - started) / 1000).toFixed(0)} s, Node ${process.version}`,
  );
  for (let before; before !== writes(); await sleep(5000)) before = writes();
  let before = writes();
  await sleep(rest * 1000);
  console.log(`writes in ${rest} s at rest: ${writes() - before}`);

  // Only now, since the server closes a connection that is idle.
  [hub, ...members] = ['hub', ...names].map((name) => bareClient(sandbox, contexts.indexOf(name)));
  for (const client of [hub, ...members])
    for (const [root, plural] of CHANGED) await client.watch(`${root}/${plural}`, (event) => onChange(client, event));
  console.log(`from a change to its last copy: ${await latencies(count)}`);
  console.log(`peak memory: ${service.peakMemory().toFixed(0)} MB`);

  await service.stop();
  before = writes();
  service = await startService(['hub', '--context', 'hub'], sandbox.env);
  await sleep(15_000);
  console.log(`writes after a restart: ${writes() - before}`);

  members.at(-1).close();
  await sandbox.command('stop', names.at(-1));
  console.log(`the same, from the moment that a member is stopped: ${await latencies(count - 1)}`);
  console.log(`peak memory since the restart: ${service.peakMemory().toFixed(0)} MB`);
} finally {
  for (const client of [hub, ...members]) client?.close();
  await service?.stop();
  await sandbox.down();
}
