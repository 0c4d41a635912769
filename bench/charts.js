// node bench/charts.js FOLDER [NAME…] [--takeover] [--verbose]
// node bench/charts.js FOLDER --speed NAME [--runs N]
//
// Takes charts through their life with Helm in one sandbox and trueup in another, and exits with 1 if they disagree.
// FOLDER has each chart as NAME/, a change to its values as NAME.upgrade.yaml, and perhaps NAME.values.yaml.
// HELM or TRUEUP_HELM names the helm that both sides use.

import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { startSandbox } from '../scripts/support/sandbox.js';
import { HELM, openChart, output } from './charts/chart.js';
import { NO_WEBHOOKS, startCluster } from './charts/cluster.js';
import { differences, isHook, isIntended, observer } from './charts/compare.js';
import { compareSpeed } from './charts/speed.js';

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    takeover: { type: 'boolean' },
    verbose: { type: 'boolean' },
    speed: { type: 'string' },
    runs: { type: 'string', default: '5' },
  },
});
const [folder, ...chosen] = positionals;
if (!folder) throw new Error('name a folder of charts');
const names =
  chosen.length > 0 ? chosen : readdirSync(folder).filter((name) => existsSync(join(folder, name, 'Chart.yaml')));
const STEPS = ['install', 'repeat', 'upgrade', 'repeat', 'rollback', 'delete'];
const SIDES = ['with Helm', 'with trueup'];
const MOMENTS = ['before', 'after'];

const textsOf = (found) => found.map(({ text }) => text);

/** Prints a step's outcome, and returns its cell of the table. */
function report(step, { faults, intended = [], passed }) {
  const cell = faults.length > 0 ? '**differs**' : `${passed}${intended.length > 0 ? '¹' : ''}`;
  console.log(`  ${step}: ${cell}`);
  for (const line of [...faults, ...intended.map((text) => `intended: ${text}`)]) console.log(`    ${line}`);
  if (faults.length > 0) process.exitCode = 1;
  return cell;
}

class CommandFailed extends Error {}

function check(tool, result) {
  if (result.code !== 0) throw new CommandFailed(`${tool} failed`, { cause: result.stderr.trim() });
  return result;
}

/** Runs trueup with a helm that leaves a trace. */
async function runTrueup(cluster, command) {
  const [helm, trace] = [join(cluster.folder, 'helm'), join(cluster.folder, 'helm.started')];
  if (!existsSync(helm)) writeFileSync(helm, '#!/bin/sh\n: > "$0.started"\nexec "$REAL_HELM" "$@"\n', { mode: 0o755 });
  rmSync(trace, { force: true });
  const result = await cluster.run(command, { TRUEUP_HELM: helm, REAL_HELM: HELM });
  return { ...result, startedHelm: existsSync(trace) };
}

async function repeat(cluster, seen, command) {
  const look = async () => seen.objects(await cluster.get(cluster.written), 'repeat');
  const before = await look();
  const { writes, startedHelm } = check('trueup', await runTrueup(cluster, command));
  const faults = [
    ...(startedHelm ? ['started helm'] : []),
    ...new Set(writes.map(({ verb, path }) => `wrote: ${verb} ${path}`)),
    ...textsOf(differences(before, await look(), MOMENTS)),
  ];
  return report('repeat', { faults, passed: 'no write' });
}

/** Fills in `row` as it goes, since a command that fails ends it. */
async function lifeOf(chart, clusters, row) {
  const description = await chart.describe(clusters[0]);
  const observers = clusters.map(() => observer(description));
  for (const [index, step] of STEPS.entries()) {
    if (step === 'repeat') {
      row.cells.push(await repeat(clusters[1], observers[1], chart.trueup[STEPS[index - 1]]));
      continue;
    }
    const results = await Promise.all([clusters[0].run(chart.helm[step]), runTrueup(clusters[1], chart.trueup[step])]);
    const paths = new Set(clusters.flatMap(({ written }) => [...written]));
    const [theirs, ours] = await Promise.all(
      observers.map(async (seen, side) => ({
        ...seen.hooks(results[side].writes, step),
        objects: seen.objects(await clusters[side].get(paths), step),
      })),
    );
    if (options.verbose) console.log(`  ${step} with Helm: ${theirs.order.join(', ')}`);
    check('Helm', results[0]);
    check('trueup', results[1]);
    if (step === 'install') row.objects = theirs.objects.size;
    row.hooks += theirs.created.size;

    const found = differences(theirs.objects, ours.objects, SIDES);
    const faults = [
      ...textsOf(found.filter((difference) => !isIntended(difference, step))),
      ...textsOf(differences(theirs.created, ours.created, SIDES)).map((text) => `hook ${text}`),
    ];
    const orders = [theirs, ours].map(({ order }) => order.join(', '));
    if (orders[0] !== orders[1])
      faults.push(...orders.map((order, side) => `order ${SIDES[side]}: ${order || 'no write'}`));
    const intended = textsOf(found.filter((difference) => isIntended(difference, step)));
    row.cells.push(report(step, { faults, intended, passed: 'same' }));
  }
}

async function takeover(chart, cluster, row) {
  // Random values are compared as they are.
  const seen = observer({
    nameOf: ({ kind, metadata }) => `${kind} ${metadata.name}`,
    declared: new Set(),
    random: new Set(),
  });
  const look = async () => seen.objects(await cluster.get(cluster.written));
  check('Helm', await cluster.run(chart.helm.install));
  const before = await look();
  check('trueup', await runTrueup(cluster, [...chart.trueup.install, '--adopt']));
  const disturbs = ({ left, right, path }) =>
    left?.kind === 'Secret'
      ? !path.startsWith('metadata.')
      : left && !isHook(left) && (!right || /^spec\.(template|jobTemplate)\./.test(path));
  const faults = textsOf(differences(before, await look(), MOMENTS).filter(disturbs));
  if ((await output(chart.helm.list, cluster.env)).trim()) faults.push('helm still lists the release');
  const { writes } = check('trueup', await runTrueup(cluster, chart.trueup.install));
  if (writes.length > 0) faults.push(`a repeat made ${writes.length} writes`);
  row.cells.push(report('takeover', { faults, passed: 'no restart' }));
}

/** Leaves `row` with `width` cells and the clusters empty, however far `task` gets. */
async function attempt(row, width, clusters, task) {
  try {
    await task();
  } catch (error) {
    if (!(error instanceof CommandFailed)) throw error;
    console.log(`  ${error.message}:\n${error.cause.replace(/^/gm, '    ')}`);
    row.cells.push(`**${error.message}**`);
    process.exitCode = 1;
  }
  while (row.cells.length < width) row.cells.push('');
  await Promise.all(clusters.map((cluster) => cluster.clean()));
}

async function compareCharts(clusters) {
  const header = ['Chart', 'Version', 'Objects', 'Hooks run', ...STEPS, ...(options.takeover ? ['takeover'] : [])];
  const table = [header.map((title) => title[0].toUpperCase() + title.slice(1)), header.map(() => '---')];
  for (const name of names) {
    const started = performance.now();
    const chart = openChart(folder, name);
    const row = { objects: '', hooks: 0, cells: [] };
    console.log(`${name} ${chart.version}`);
    await attempt(row, STEPS.length, clusters, () => lifeOf(chart, clusters, row));
    if (options.takeover) {
      const again = openChart(folder, name, { namespace: `${name}-takeover` });
      await attempt(row, STEPS.length + 1, clusters, () => takeover(again, clusters[1], row));
    }
    console.log(`  ${((performance.now() - started) / 1000).toFixed(0)} s`);
    table.push([name, chart.version, row.objects, row.hooks, ...row.cells]);
  }
  console.log(`\n${table.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}`);
  if (table.flat().some((cell) => `${cell}`.endsWith('¹')))
    console.log(
      '\n¹ Except that trueup upgrades `crds/`, keeps claims and Namespaces, and leaves no aggregated role behind.',
    );
}

const starting = options.speed
  ? [startSandbox({ apiServerArgs: () => [NO_WEBHOOKS] })]
  : [startCluster(), startCluster()];
let stopping;
const stop = () => (stopping ??= Promise.allSettled(starting.map(async (sandbox) => (await sandbox).down())));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stop().then(() => process.exit(130)));
try {
  const sandboxes = await Promise.all(starting);
  console.log(`Helm ${(await output([HELM, 'version', '--short'], sandboxes[0].env)).trim()}`);
  if (options.speed) await compareSpeed(sandboxes[0], folder, options.speed, Number(options.runs));
  else await compareCharts(sandboxes);
} finally {
  await stop();
}
