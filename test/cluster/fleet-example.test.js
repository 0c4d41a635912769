import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { ok, ownSandbox } from '../support/fixture.js';
import { statesOf } from '../support/fleet.js';
import { run, scratchFolder } from '../support/process.js';

const sandbox = ownSandbox({ names: ['eu-1', 'eu-2', 'us-1'] });

test('the example goes out in waves, halts on a failing canary, and survives a cluster being stopped', async (context) => {
  const { folder, write } = scratchFolder(context);
  cpSync(join(ROOT, 'examples/fleet'), folder, { recursive: true });
  const source = readFileSync(join(folder, 'web.yaml'), 'utf8');
  const trueup = (words) =>
    run(process.execPath, [TRUEUP, ...words.split(' '), '-e', 'prod'], { cwd: folder, env: sandbox.env });
  const states = async (words) =>
    Object.entries(statesOf(JSON.parse((await trueup(`${words} -o json`)).stdout)))
      .sort()
      .map(([, state]) => state);

  const first = await trueup('apply --create-namespace --wait');
  ok(first);
  expect(first.stderr).toMatch(/eu-1: soaking.*eu-1: ready.*us-1: writing/s);
  expect(ok(await trueup('status'))).toMatch(/^Secret tax-office +ready +ready +-$/m);

  write({ 'web.yaml': source.replace('simulate: running', 'simulate: crash-loop') });
  expect(await states('apply --timeout 5s')).toEqual(['failed', 'halted', 'halted']);

  write({ 'web.yaml': source.replace('web:1.4', 'web:1.5') });
  await sandbox.command('stop', 'us-1');
  expect(await states('apply')).toEqual(['planned', 'planned', 'unreachable']);
  expect(await states('apply --skip-unreachable --wait')).toEqual(['ready', 'ready', 'unreachable']);
  await sandbox.command('up', 'us-1');
  const resumed = await trueup('apply --wait');
  expect(ok(resumed).match(/^In .*/gm)).toEqual(['In us-1:']);
  expect(await states('status')).toEqual(['ready', 'ready', 'ready']);
}, 240_000);
