// Runs one whole process against a fresh control plane, and counts what it asks of the server.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startSandbox } from '../scripts/support/sandbox.js';
import { slowRelay } from './latency.js';

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived', 'ResponseStarted'],
  rules: [{ level: 'Metadata', users: ['admin'] }, { level: 'None' }],
};

/** The kernel keeps a high-water mark, so only the last few milliseconds can be missed. Linux only. */
function watchMemory(pid) {
  let peak;
  const timer = setInterval(() => {
    try {
      peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
    } catch {
      // It has just ended, or this is not Linux.
    }
  }, 10);
  return () => (clearInterval(timer), peak);
}

export async function timed([program, ...args], env) {
  const started = performance.now();
  const child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const stopWatching = watchMemory(child.pid);
  let stderr = '';
  child.stderr.on('data', (chunk) => (stderr = (stderr + chunk).slice(-2000)));
  const [code] = await once(child, 'close');
  return { seconds: (performance.now() - started) / 1000, megabytes: stopWatching(), code, stderr };
}

/** `task` gets a function that measures a command, and that throws unless it exits with `expected`. */
export async function onFreshControlPlane({ roundTrip = 0 }, task) {
  const sandbox = await startSandbox({
    apiServerArgs: (folder) => {
      writeFileSync(join(folder, 'audit.json'), JSON.stringify(AUDIT_POLICY));
      return [`--audit-policy-file=${join(folder, 'audit.json')}`, `--audit-log-path=${join(folder, 'audit.log')}`];
    },
  });
  const log = join(sandbox.folder, 'audit.log');
  const relay = roundTrip > 0 && (await slowRelay(sandbox.port, roundTrip));
  if (relay)
    writeFileSync(
      sandbox.kubeconfig,
      readFileSync(sandbox.kubeconfig, 'utf8').replace(`:${sandbox.port}`, `:${relay.port}`),
    );

  const requestsDuring = async (action) => {
    const before = statSync(log, { throwIfNoEntry: false })?.size ?? 0;
    await action();
    await sleep(200);
    const lines = readFileSync(log).subarray(before).toString().split('\n');
    return lines
      .filter(Boolean)
      .map((line) => JSON.parse(line))
      .filter(({ userAgent }) => userAgent !== 'bench');
  };
  const measure = async (command, expected = 0) => {
    let result;
    const requests = await requestsDuring(async () => (result = await timed(command, sandbox.env)));
    if (expected !== 'any' && result.code !== expected)
      throw new Error(`${command.join(' ')} exited with ${result.code}:\n${result.stderr}`);
    const writes = requests.filter(
      ({ verb, requestURI }) => !['get', 'list', 'watch'].includes(verb) && !requestURI.includes('dryRun'),
    );
    return { ...result, requests: requests.length, writes: writes.length };
  };
  try {
    return await task(measure, { sandbox, requestsDuring });
  } finally {
    if (relay) relay.close();
    await sandbox.down();
  }
}
