// Runs one of the commands that keep running, and measures it from outside.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { TRUEUP } from '../scripts/support/tools.js';

if (process.platform !== 'linux') throw new Error('The benchmarks read /proc, so they need Linux.');

export { bareClient } from '../scripts/support/bare-client.js';

export async function startService(args, env) {
  const child = spawn(process.execPath, [TRUEUP, ...args, '--listen', '127.0.0.1:0'], {
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(child, 'close');
  let address;
  createInterface({ input: child.stderr }).on('line', (line) => {
    address ??= /"address":"([^"]+)"/.exec(line)?.[1];
    if (!line.includes('"level":"info"')) console.error(line.slice(0, 400));
  });
  const megabytes = (field) =>
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]) / 1024;
  const probe = async (path) => {
    while (!address && child.exitCode === null) await sleep(20);
    return fetch(`http://${address}${path}`);
  };
  return {
    pid: child.pid,
    /** Linux only. */
    memory: () => megabytes('VmRSS'),
    peakMemory: () => megabytes('VmHWM'),
    metrics: async () => (await probe('/metrics')).text(),
    ready: async () => {
      while (!(await probe('/readyz')).ok) await sleep(250);
    },
    stop: () => (child.kill(), ended),
  };
}

export function percentile(numbers, share) {
  return numbers.toSorted((a, b) => a - b)[Math.min(Math.ceil(numbers.length * share) - 1, numbers.length - 1)];
}

export const spread = (milliseconds) =>
  `median ${percentile(milliseconds, 0.5).toFixed(0)} ms, 99th percentile ${percentile(milliseconds, 0.99).toFixed(0)} ms, of ${milliseconds.length}`;

/** "watch 7, update leases 20", of requests from the audit log. */
export function tally(requests) {
  const counts = new Map();
  for (const { verb, objectRef } of requests) {
    const target = [objectRef?.resource ?? 'discovery', objectRef?.subresource].filter(Boolean).join('/');
    const kind = verb === 'watch' ? verb : `${verb} ${target}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
  }
  return [...counts].map((entry) => entry.join(' ')).join(', ') || 'none';
}
