// npm run bench:fleet -- [--clusters N] [--objects N] [--runs N] [--only rollout,render]

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { isolatedEnv, startSandbox } from '../scripts/support/sandbox.js';
import { findTool, TRUEUP } from '../scripts/support/tools.js';
import { slowRelay } from './latency.js';
import { timed } from './measure.js';
import { percentile } from './service.js';
import { workload } from './workload.js';

const option = (value) => ({ type: 'string', default: value });
const { values: flags } = parseArgs({
  options: { clusters: option('5'), objects: option('500'), runs: option('5'), only: option('rollout,render') },
});
const ROUND_TRIP = 30;
/** The controllers are still making ReplicaSets and endpoints for a while after a first apply. */
const SETTLE = 10_000;

const folder = mkdtempSync(join(tmpdir(), 'trueup-bench-'));
const [manifests, project] = ['app.yaml', 'trueup.yaml'].map((name) => join(folder, name));
const namesOf = (count) => Array.from({ length: count }, (_, index) => `cluster-${index}`);
const trueup = (...args) => [process.execPath, TRUEUP, ...args, '--project', project, '-e', 'prod'];

function declare(objects, prod) {
  const components = { app: { path: 'app.yaml' } };
  writeFileSync(manifests, workload(objects, 0));
  writeFileSync(
    project,
    JSON.stringify({ apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'bench', components, environments: { prod } }),
  );
}

/** The commands run one after another. */
async function measure(commands, env) {
  const total = { seconds: 0, megabytes: 0 };
  for (const command of commands) {
    const { code, stderr, seconds, megabytes } = await timed(command, env);
    if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}:\n${stderr}`);
    total.seconds += seconds;
    total.megabytes = Math.max(total.megabytes, megabytes);
  }
  return total;
}

async function median(runs, commands, env) {
  const samples = [];
  while (samples.length < runs) samples.push(await measure(commands, env));
  const middle = (figure) =>
    percentile(
      samples.map((sample) => sample[figure]),
      0.5,
    );
  return { seconds: middle('seconds'), megabytes: middle('megabytes') };
}

async function onFreshFleet(names, commands, runs) {
  const sandbox = await startSandbox({ names });
  const config = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  const relays = [];
  try {
    for (const { cluster } of config.clusters) {
      relays.push(await slowRelay(Number(new URL(cluster.server).port), ROUND_TRIP));
      cluster.server = `https://127.0.0.1:${relays.at(-1).port}`;
    }
    writeFileSync(sandbox.kubeconfig, JSON.stringify(config));
    await sleep(SETTLE);
    const first = await measure(commands, sandbox.env);
    await sleep(SETTLE);
    return { 'first apply': first, 'nothing changed': await median(runs, commands, sandbox.env) };
  } finally {
    for (const relay of relays) relay.close();
    await sandbox.down();
  }
}

const describe = ({ seconds, megabytes }) => `${seconds.toFixed(2)} s, ${Math.round(megabytes)} MB`;

async function rollout() {
  const names = namesOf(Number(flags.clusters));
  const kubectl = findTool('kubectl');
  declare(Number(flags.objects), { clusters: Object.fromEntries(names.map((name) => [name, {}])) });
  const ours = await onFreshFleet(names, [trueup('apply')], Number(flags.runs));
  const loop = names.map((name) => [kubectl, '--context', name, 'apply', '--server-side', '-f', manifests]);
  const theirs = kubectl && (await onFreshFleet(names, loop, 1));
  for (const [scenario, result] of Object.entries(ours)) {
    const other = theirs?.[scenario];
    const comparison = other
      ? `; kubectl loop ${describe(other)}; ${(other.seconds / result.seconds).toFixed(1)}×`
      : '';
    console.log(`${scenario}: trueup ${describe(result)}${comparison}`);
  }
}

/** Every cluster has a share of each Deployment, a registry of its own, and a ConfigMap of its own in each namespace. */
async function render() {
  const names = namesOf(100);
  declare(2000, {
    namespace: 'default',
    clusters: Object.fromEntries(names.map((name) => [name, {}])),
    placement: [{ resources: [{ kind: 'Deployment' }], replicas: { mode: 'divide' } }],
    overrides: names.flatMap((name) => [
      { clusters: [name], resources: [{ kind: 'Deployment' }], image: { registry: `${name}.example` } },
      { clusters: [name], resources: [{ kind: 'ConfigMap', name: 'release' }], merge: { data: { cluster: name } } },
    ]),
  });
  writeFileSync(manifests, readFileSync(manifests, 'utf8').replaceAll('replicas: 0', 'replicas: 250'));
  const env = isolatedEnv(folder, join(folder, 'none'));
  for (const format of ['yaml', 'json']) {
    const [one, all] = [
      await median(3, [trueup('render', '-o', format, '--cluster', names[0])], env),
      await median(3, [trueup('render', '-o', format)], env),
    ];
    console.log(`render 2,000 objects as ${format}: 100 clusters ${describe(all)}; one of them ${describe(one)}`);
  }
}

try {
  for (const part of flags.only.split(',')) await { rollout, render }[part]();
} finally {
  rmSync(folder, { recursive: true, force: true });
}
