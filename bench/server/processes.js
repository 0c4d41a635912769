// Starts a peer's processes, and measures them together with all that they start.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The flag PF_FORKNOEXEC. */
const FORKED = 0x40;

function unlessEnded(reading, otherwise) {
  try {
    return reading();
  } catch {
    return otherwise;
  }
}

const read = (path) => unlessEnded(() => readFileSync(path, 'utf8'), '');
const readdirOrNone = (path) => unlessEnded(() => readdirSync(path), []);

const withDescendants = (pid) => [
  pid,
  ...readdirOrNone(`/proc/${pid}/task`)
    .flatMap((thread) => read(`/proc/${pid}/task/${thread}/children`).split(' ').filter(Boolean))
    .flatMap(withDescendants),
];

/** In seconds, with that of the children that have ended. */
const processorTime = (pid) =>
  read(`/proc/${pid}/stat`)
    .split(' ')
    .slice(13, 17)
    .reduce((sum, ticks) => sum + ticks / 100, 0);

/** A page that processes share counts for each of them. A child that has forked and not yet begun its program does not. */
const megabytes = (pid) =>
  (read(`/proc/${pid}/stat`).split(' ')[8] & FORKED
    ? 0
    : Number(/VmRSS:\s*(\d+)/.exec(read(`/proc/${pid}/status`))?.[1] ?? 0)) / 1024;

export function processTree(sandbox) {
  const children = [];
  const all = () => children.flatMap(({ pid }) => withDescendants(pid));
  const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
  let peak = 0;
  const timer = setInterval(() => (peak = Math.max(peak, sum(all().map(megabytes)))), 200);
  const end = async (child, signal) => {
    if (child.kill(signal)) await once(child, 'exit');
  };
  return {
    start(program, args, env) {
      const child = spawn(program, args, {
        cwd: sandbox.folder,
        env: { ...sandbox.env, TMPDIR: sandbox.folder, ...env },
        stdio: ['ignore', 'ignore', 'pipe'],
      });
      children.push(child);
      child.on('exit', (code) => child.killed || console.error(`${program} has ended with ${code}`));
      return { log: child.stderr.resume(), stop: (signal = 'SIGTERM') => end(child, signal) };
    },
    peakMegabytes: () => peak,
    processorTime: () => ({
      own: sum(all().map(processorTime)),
      ...Object.fromEntries(
        ['kube-apiserver', 'etcd'].map((name) => [
          name,
          processorTime(read(join(sandbox.folder, 'sandbox', `${name}.pid`)).trim()),
        ]),
      ),
    }),
    async stop() {
      clearInterval(timer);
      await Promise.all(children.map((child) => end(child, 'SIGKILL')));
    },
  };
}
