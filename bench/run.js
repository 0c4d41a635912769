// npm run bench -- [--objects N] [--runs N] [--first-runs N] [--tools a,b] [--only a,b] [FOLDER]

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { isolatedEnv } from '../scripts/support/sandbox.js';
import { findTool, TRUEUP } from '../scripts/support/tools.js';
import { onFreshControlPlane, timed } from './measure.js';
import { sameObjects } from './same-objects.js';
import { workload } from './workload.js';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    objects: { type: 'string', default: '2000' },
    runs: { type: 'string', default: '5' },
    'first-runs': { type: 'string', default: '3' },
    tools: { type: 'string', default: 'trueup,bare,kubectl,helm' },
    only: { type: 'string', default: 'local,sources,remote,folder,start' },
  },
});
const folder = positionals[0] && resolve(process.env.INIT_CWD ?? '.', positionals[0]);
const [runs, firstRuns] = [Number(flags.runs), Number(flags['first-runs'])];
const wants = (part) => flags.only.split(',').includes(part);
/** Round trips in milliseconds: to a distant cluster, and one so long that only requests that wait for others count. */
const [FAR, COUNTING] = [30, 400];

const scratch = mkdtempSync(join(tmpdir(), 'trueup-bench-'));
const chart = join(scratch, 'chart');
const manifests = join(chart, 'templates', 'app.yaml');
mkdirSync(join(chart, 'templates'), { recursive: true });
writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: bench\nversion: 1.0.0\n');
const declare = (revision) => writeFileSync(manifests, workload(Number(flags.objects), revision));
const same = sameObjects(scratch, Number(flags.objects));

const COMMANDS = {
  bare: () => (verb) => verb === 'create' && [process.execPath, join(import.meta.dirname, 'floor.js'), same.requests],
  trueup: () => (verb, path) => [process.execPath, TRUEUP, verb, '-a', 'bench', '-f', path],
  kubectl: (kubectl) => (verb, path) => [kubectl, verb, '--server-side', '-R', '-f', path],
  helm: (helm) => (verb, path) =>
    verb === 'apply' && path === manifests && [helm, 'upgrade', '--install', 'bench', chart],
};
const tools = flags.tools.split(',').flatMap((name) => {
  const program = ['trueup', 'bare'].includes(name) ? process.execPath : findTool(name);
  if (program && program !== process.execPath) console.error(`${name}: ${program}`);
  if (!program) console.error(`${name} is not installed, so it is left out.`);
  return program ? [{ name, command: COMMANDS[name](program) }] : [];
});

const results = new Map();
function record(scenario, tool, result) {
  if (!results.has(scenario)) results.set(scenario, new Map());
  results.get(scenario).set(tool, [...(results.get(scenario).get(tool) ?? []), result]);
  console.error(`${scenario}, ${tool}: ${result.seconds.toFixed(2)} s`);
}

/** Each tool has a control plane of its own, and they take turns, so that a machine whose speed drifts treats them alike. */
function withControlPlanes([tool, ...rest], task, ready = []) {
  if (!tool) return task(ready);
  return onFreshControlPlane((measure, { untilIdle }) =>
    withControlPlanes(rest, task, [...ready, { ...tool, measure, untilIdle }]),
  );
}

const settled = (ready) => Promise.all(ready.map(({ untilIdle }) => untilIdle()));

async function firstApply(scenario, ready, roundTrip) {
  declare(0);
  for (const { name, command, measure } of ready) {
    await settled(ready);
    record(scenario, name, await measure(command(name === 'bare' ? 'create' : 'apply', manifests), 0, roundTrip));
  }
}

async function laterApplies(ready) {
  await settled(ready);
  for (let run = 1; run <= runs; run++) {
    for (const [scenario, verb, revision] of [
      ['nothing changed', 'apply', run - 1],
      ['1% changed, diff', 'diff', run],
      ['1% changed, apply', 'apply', run],
    ]) {
      declare(revision);
      for (const { name, command, measure } of ready.filter((tool) => tool.command(verb, manifests))) {
        record(scenario, name, await measure(command(verb, manifests), verb === 'diff' ? 1 : 0));
      }
    }
  }
}

/** Only trueup, since kubectl would take a minute each time. */
async function distantApplies({ command, measure }) {
  for (let run = 1; run <= runs; run++) {
    declare(runs + run);
    record(`1% changed, apply, ${FAR} ms away`, 'trueup', await measure(command('apply', manifests), 0, FAR));
  }
  declare(0);
  const { chain } = await measure(command('apply', manifests), 0, COUNTING);
  console.log(`An apply of 1% makes ${chain} requests one after another.\n`);
}

/** The app is as `same` declares it. */
async function otherSources({ command, measure }, env) {
  for (const [name, path] of Object.entries(same.sources)) {
    await measure(command('apply', path));
    const [scenario, renderer] = [`nothing changed, ${name}`, same.renderers[name]];
    for (let run = 0; run < runs; run++) {
      record(scenario, 'trueup', await measure(command('apply', path)));
      if (renderer) record(scenario, 'the renderer alone', await timed(renderer, env));
    }
  }
}

async function fromFolder(ready) {
  for (const { name, command, measure } of ready) {
    // kubectl needs several runs when a folder has both CRDs and their objects.
    for (let attempt = 0; attempt < 3; attempt++) {
      const result = await measure(command('apply', folder), 'any');
      if (result.code === 0 && attempt === 0) record(`${basename(folder)}, first apply`, name, result);
      if (result.code === 0) break;
      await sleep(2000);
    }
  }
  await settled(ready);
  for (let run = 0; run < runs; run++) {
    for (const { name, command, measure } of ready)
      record(`${basename(folder)}, nothing changed`, name, await measure(command('apply', folder)));
  }
}

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function report() {
  console.log(`${flags.objects} objects, Node ${process.version}, ${cpus().length} cores of ${cpus()[0].model}\n`);
  console.log(
    '| Scenario | Tool | Median | Range | Against trueup | Requests | Writes | Peak memory |\n| --- | --- | --: | --: | --: | --: | --: | --: |',
  );
  for (const [scenario, byTool] of results) {
    const seconds = (tool) => median((byTool.get(tool) ?? []).map((result) => result.seconds));
    for (const [tool, samples] of byTool) {
      const most = (field) => Math.max(...samples.map((sample) => sample[field] ?? NaN));
      const shown = (number, digits, unit = '') => (Number.isNaN(number) ? '' : `${number.toFixed(digits)}${unit}`);
      const ratio = tool === 'trueup' ? '' : shown(seconds(tool) / seconds('trueup'), 2, '×');
      const times = samples.map((sample) => sample.seconds);
      const cells = [
        scenario,
        tool,
        shown(seconds(tool), 3, ' s'),
        `${shown(Math.min(...times), 3)} to ${shown(Math.max(...times), 3)}`,
        ratio,
        // The audit leaves out the bare client, which other benchmarks use to set a cluster up.
        ...['requests', 'writes'].map((field) => (tool === 'bare' ? '' : shown(most(field), 0))),
        shown(most('megabytes'), 0, ' MB'),
      ];
      console.log(`| ${cells.join(' | ')} |`);
    }
  }
}

try {
  for (let round = 1; round <= firstRuns && wants('local'); round++) {
    await withControlPlanes(tools, async (ready) => {
      await firstApply('first apply', ready);
      if (round < firstRuns) return;
      await laterApplies(ready);
      const ours = ready.find(({ name }) => name === 'trueup');
      if (ours) await distantApplies(ours);
      if (ours && wants('sources')) await otherSources(ours, isolatedEnv(scratch, ''));
    });
  }
  for (let round = 1; round <= firstRuns && wants('remote'); round++)
    await withControlPlanes(tools, (ready) => firstApply(`first apply, ${FAR} ms away`, ready, FAR));
  if (folder && wants('folder'))
    await withControlPlanes(
      tools.filter(({ command }) => command('apply', folder)),
      fromFolder,
    );
  for (let run = 0; run < 20 && wants('start'); run++) {
    record('--version', 'trueup', await timed([process.execPath, TRUEUP, '--version'], isolatedEnv(scratch, '')));
    record(
      '--version',
      'an empty Node script',
      await timed([process.execPath, '--eval', ''], isolatedEnv(scratch, '')),
    );
  }
  report();
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
