// npm run bench -- [--objects N] [--runs N] [--first-runs N] [--tools a,b] [--only a,b] [FOLDER]

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { findTool, TRUEUP } from '../scripts/support/tools.js';
import { onFreshControlPlane, timed } from './measure.js';
import { workload } from './workload.js';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    objects: { type: 'string', default: '2000' },
    runs: { type: 'string', default: '5' },
    'first-runs': { type: 'string', default: '3' },
    tools: { type: 'string', default: 'trueup,kubectl,helm' },
    only: { type: 'string', default: 'local,remote,folder,start' },
  },
});
const folder = positionals[0] && resolve(process.env.INIT_CWD ?? '.', positionals[0]);
const [runs, firstRuns] = [Number(flags.runs), Number(flags['first-runs'])];
const wants = (part) => flags.only.split(',').includes(part);
/** The controllers are still making ReplicaSets and endpoints for a while after a first apply. */
const SETTLE = 5000;

const scratch = mkdtempSync(join(tmpdir(), 'trueup-bench-'));
const chart = join(scratch, 'chart');
const manifests = join(chart, 'templates', 'app.yaml');
mkdirSync(join(chart, 'templates'), { recursive: true });
writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: bench\nversion: 1.0.0\n');
const declare = (revision) => writeFileSync(manifests, workload(Number(flags.objects), revision));

const COMMANDS = {
  trueup: () => (verb, path) => [process.execPath, TRUEUP, verb, '-a', 'bench', '-f', path],
  kubectl: (kubectl) => (verb, path) => [kubectl, verb, '--server-side', '-R', '-f', path],
  helm: (helm) => (verb, path) =>
    verb === 'apply' && path === manifests && [helm, 'upgrade', '--install', 'bench', chart],
};
const tools = flags.tools.split(',').flatMap((name) => {
  const program = name === 'trueup' ? TRUEUP : findTool(name);
  if (program && name !== 'trueup') console.error(`${name}: ${program}`);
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
function withControlPlanes(options, [tool, ...rest], task, ready = []) {
  if (!tool) return task(ready);
  return onFreshControlPlane(options, (measure) =>
    withControlPlanes(options, rest, task, [...ready, { ...tool, measure }]),
  );
}

async function firstApply(scenario, ready) {
  declare(0);
  for (const { name, command, measure } of ready) {
    await sleep(SETTLE);
    record(scenario, name, await measure(command('apply', manifests)));
  }
}

async function laterApplies(ready) {
  await sleep(SETTLE);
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
  await sleep(SETTLE);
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
    '| Scenario | Tool | Median | Against trueup | Requests | Writes | Peak memory |\n| --- | --- | --: | --: | --: | --: | --: |',
  );
  for (const [scenario, byTool] of results) {
    const seconds = (tool) => median((byTool.get(tool) ?? []).map((result) => result.seconds));
    for (const [tool, samples] of byTool) {
      const most = (field) => Math.max(...samples.map((sample) => sample[field] ?? NaN));
      const shown = (number, digits, unit = '') => (Number.isNaN(number) ? '' : `${number.toFixed(digits)}${unit}`);
      const ratio = tool === 'trueup' ? '' : shown(seconds(tool) / seconds('trueup'), 1, '×');
      const cells = [
        scenario,
        tool,
        shown(seconds(tool), 2, ' s'),
        ratio,
        shown(most('requests'), 0),
        shown(most('writes'), 0),
        shown(most('megabytes'), 0, ' MB'),
      ];
      console.log(`| ${cells.join(' | ')} |`);
    }
  }
}

try {
  for (let round = 1; round <= firstRuns && wants('local'); round++) {
    await withControlPlanes({}, tools, async (ready) => {
      await firstApply('first apply', ready);
      if (round === firstRuns) await laterApplies(ready);
    });
  }
  for (let round = 1; round <= firstRuns && wants('remote'); round++) {
    await withControlPlanes({ roundTrip: 30 }, tools, (ready) => firstApply('first apply, 30 ms round trip', ready));
  }
  if (folder && wants('folder'))
    await withControlPlanes(
      {},
      tools.filter(({ command }) => command('apply', folder)),
      fromFolder,
    );
  for (let run = 0; run < 20 && wants('start'); run++) {
    record('--version', 'trueup', await timed([process.execPath, TRUEUP, '--version'], process.env));
    record('--version', 'an empty Node script', await timed([process.execPath, '--eval', ''], process.env));
  }
  report();
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
