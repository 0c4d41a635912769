// Runs one whole process against a fresh control plane, and counts what it asks of the server.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startSandbox } from '../scripts/support/sandbox.js';
import { slowRelay } from './latency.js';

if (process.platform !== 'linux') throw new Error('The benchmarks read /proc, so they need Linux.');

const SERVERS = ['etcd', 'kube-apiserver', 'kube-controller-manager'];
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived', 'ResponseStarted'],
  rules: [{ level: 'Metadata', users: ['admin'] }, { level: 'None' }],
};

/** In seconds. Linux only. */
export function processorTime(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) / 100;
}

/** The kernel keeps a high-water mark, so only the last few milliseconds can be missed. Linux only. */
function watchUse(pid) {
  const use = {};
  const timer = setInterval(() => {
    try {
      use.own = processorTime(pid);
      use.megabytes = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
    } catch {
      // It has just ended, or this is not Linux.
    }
  }, 10);
  return () => (clearInterval(timer), use);
}

export async function timed([program, ...args], env) {
  const started = performance.now();
  const child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const stopWatching = watchUse(child.pid);
  let stderr = '';
  child.stderr.on('data', (chunk) => (stderr = (stderr + chunk).slice(-2000)));
  const [code] = await once(child, 'close');
  return { seconds: (performance.now() - started) / 1000, ...stopWatching(), code, stderr };
}

/** How many requests were each sent after the answer to the one before. Exact only if the round trip dwarfs all work. */
function longestChain(requests, roundTrip) {
  const ended = ({ stageTimestamp }) => Date.parse(stageTimestamp);
  let [length, answered] = [0, -Infinity];
  for (const request of requests.toSorted((a, b) => ended(a) - ended(b))) {
    if (Date.parse(request.requestReceivedTimestamp) < answered) continue;
    [length, answered] = [length + 1, ended(request) + roundTrip * 0.9];
  }
  return length;
}

/** `task` gets a function that measures a command, and that throws unless it exits with `expected`. */
export async function onFreshControlPlane(task) {
  const sandbox = await startSandbox({
    apiServerArgs: (folder) => {
      writeFileSync(join(folder, 'audit.json'), JSON.stringify(AUDIT_POLICY));
      return [
        `--audit-policy-file=${join(folder, 'audit.json')}`,
        `--audit-log-path=${join(folder, 'audit.log')}`,
        '--audit-log-maxsize=10000',
      ];
    },
  });
  const log = join(sandbox.folder, 'audit.log');
  const relays = [];
  /** The environment of a command that is `roundTrip` milliseconds away. */
  const envAt = async (roundTrip) => {
    if (!roundTrip) return sandbox.env;
    const [relay, KUBECONFIG] = [await slowRelay(sandbox.port, roundTrip), `${sandbox.kubeconfig}.${roundTrip}`];
    relays.push(relay);
    writeFileSync(KUBECONFIG, readFileSync(sandbox.kubeconfig, 'utf8').replace(`:${sandbox.port}`, `:${relay.port}`));
    return { ...sandbox.env, KUBECONFIG };
  };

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
  const home = join(dirname(sandbox.kubeconfig), 'sandbox');
  const serverTime = () =>
    SERVERS.reduce((sum, name) => sum + processorTime(Number(readFileSync(join(home, `${name}.pid`), 'utf8'))), 0);
  /** The controllers go on making ReplicaSets and endpoints for a while after a first apply. */
  const untilIdle = async () => {
    for (let before = -1; serverTime() - before > 0.4; await sleep(2000)) before = serverTime();
  };
  const measure = async (command, expected = 0, roundTrip = 0) => {
    let result;
    const env = await envAt(roundTrip);
    const requests = await requestsDuring(async () => {
      const before = serverTime();
      result = await timed(command, env);
      result.processor = { own: result.own ?? NaN, server: serverTime() - before };
    });
    if (expected !== 'any' && result.code !== expected)
      throw new Error(`${command.join(' ')} exited with ${result.code}:\n${result.stderr}`);
    const writes = requests.filter(
      ({ verb, requestURI }) => !['get', 'list', 'watch'].includes(verb) && !requestURI.includes('dryRun'),
    );
    return { ...result, requests: requests.length, writes: writes.length, chain: longestChain(requests, roundTrip) };
  };
  try {
    return await task(measure, { sandbox, requestsDuring, untilIdle });
  } finally {
    for (const relay of relays) relay.close();
    await sandbox.down();
  }
}
