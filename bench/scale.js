// npm run bench:scale -- [--sizes 2000,20000] [--only size,crds,crowd,shapes]

import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { TRUEUP } from '../scripts/support/tools.js';
import { onFreshControlPlane } from './measure.js';
import { percentile, startService } from './service.js';
import { SHAPES } from './shapes.js';
import { definitions, oneNamespace, workload } from './workload.js';

const option = (value) => ({ type: 'string', default: value });
const { values } = parseArgs({ options: { sizes: option('2000,20000'), only: option('size,crds,crowd,shapes') } });
const sizes = values.sizes.split(',').map(Number);
const RUNS = 3;

const scratch = mkdtempSync(join(tmpdir(), 'trueup-bench-'));
const trueup = (verb, app, ...args) => [process.execPath, TRUEUP, verb, '-a', app, ...args];

function source(name, text) {
  writeFileSync(join(scratch, name), text);
  return ['-f', join(scratch, name)];
}

/** The median of several runs, by time. */
async function typical(runs, once) {
  const samples = [];
  for (let run = 1; run <= runs; run++) samples.push(await once(run));
  const seconds = percentile(
    samples.map((sample) => sample.seconds),
    0.5,
  );
  return samples.find((sample) => sample.seconds === seconds);
}

function tell(title, { seconds, megabytes, requests, processor }) {
  const parts = [
    `${seconds.toFixed(2)} s`,
    `${megabytes?.toFixed(0)} MB`,
    requests && `${requests} requests`,
    processor && `${processor.own.toFixed(1)} s of processor, and ${processor.server.toFixed(1)} s of the server's`,
  ];
  console.log(`  ${title}: ${parts.filter(Boolean).join(', ')}`);
}

async function untilSynced(sandbox, args) {
  const started = performance.now();
  const service = await startService(['sync', '-a', 'bench', ...args], sandbox.env);
  await service.ready();
  const result = { seconds: (performance.now() - started) / 1000, megabytes: service.peakMemory() };
  await service.stop();
  return result;
}

/** `declare` gives the flags for a revision of the app. */
async function lifeOf(title, declare) {
  console.log(title);
  await onFreshControlPlane(async (measure, { sandbox, untilIdle }) => {
    tell('first apply', await measure(trueup('apply', 'bench', ...declare(0))));
    await untilIdle();
    tell('nothing changed', await typical(RUNS, () => measure(trueup('apply', 'bench', ...declare(0)))));
    tell('1% changed, diff', await typical(RUNS, () => measure(trueup('diff', 'bench', ...declare(1)), 1)));
    tell('1% changed, apply', await typical(RUNS, (run) => measure(trueup('apply', 'bench', ...declare(run)))));
    tell('history', await typical(RUNS, () => measure(trueup('history', 'bench'))));
    tell('rollback', await measure(trueup('rollback', 'bench')));
    tell('status', await measure(trueup('status', 'bench'), 'any'));
    tell('sync, until ready', await untilSynced(sandbox, declare(RUNS)));
    tell('delete', await measure(trueup('delete', 'bench', '--timeout', '30m')));
  });
}

/** The others are of the same kinds, and half of them are in the app's own namespace. */
async function crowd(others) {
  await onFreshControlPlane(async (measure, { untilIdle }) => {
    const small = (revision) => source('small.yaml', oneNamespace('small', 10, revision));
    const round = async (title) => {
      await untilIdle();
      console.log(title);
      const samples = { 'first apply': [], 'nothing changed': [], 'one changed': [], delete: [] };
      for (let run = 0; run < 7; run++) {
        for (const [step, revision] of [
          ['first apply', 0],
          ['nothing changed', 0],
          ['one changed', 1],
        ])
          samples[step].push(await measure(trueup('apply', 'small', ...small(revision))));
        samples.delete.push(await measure(trueup('delete', 'small')));
        await sleep(500);
      }
      for (const [step, some] of Object.entries(samples))
        tell(step, await typical(some.length, (run) => some[run - 1]));
    };
    await round('10 objects in an empty cluster');
    await measure(trueup('apply', 'near', ...source('near.yaml', oneNamespace('near', others / 2, 0))));
    await measure(trueup('apply', 'far', ...source('far.yaml', workload(others / 2, 0))));
    await round(`10 objects beside ${others} others`);
  });
}

/** Each shape at a tenth of its size and in full. Linear growth gives a ratio of 10 at most, less with start-up. */
async function shapes() {
  console.log("diff of ten times the size, in seconds of trueup's processor time");
  await onFreshControlPlane(async (measure) => {
    for (const [title, { size, before, after, exit }] of Object.entries(SHAPES)) {
      const seconds = [];
      for (const count of [size / 10, size]) {
        if (before) await measure(trueup('apply', 'shape', ...source('shape.yaml', before(count))));
        const diff = trueup('diff', 'shape', ...source('shape.yaml', after(count)));
        const { processor } = await typical(RUNS, () => measure(diff, exit));
        seconds.push(processor.own);
        if (before) await measure(trueup('delete', 'shape'));
      }
      const [small, large] = seconds;
      console.log(`  ${size} ${title}: ${small.toFixed(2)} → ${large.toFixed(2)}, ${(large / small).toFixed(1)} times`);
    }
  });
}

try {
  const wants = (part) => values.only.split(',').includes(part);
  for (const size of wants('size') ? sizes : [])
    await lifeOf(`${size} objects`, (revision) => source('app.yaml', workload(size, revision)));
  for (const count of wants('crds') ? [20, 200] : [])
    await lifeOf(`${count} CRDs, with an object each`, (revision) => source('crds.yaml', definitions(count, revision)));
  if (wants('crowd')) await crowd(sizes.at(-1));
  if (wants('shapes')) await shapes();
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
