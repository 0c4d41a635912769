// Runs the built command. Starting Node and compiling trueup cost several times what most commands do, so commands
// take turns in a few warm processes. Each has its process to itself while it runs, with its own working directory.

import { fork } from 'node:child_process';
import { join } from 'node:path';
import { TRUEUP } from '../../scripts/support/tools.js';
import { LEAN_NODE_FLAGS } from './lean-node.js';
import { run } from './process.js';

/** Follows a command's output on both streams, with its exit code. */
const END = '\0end of command ';
const ENDED = new RegExp(`${END}(\\d+)\\n$`);
const idle = [];

/**
 * Resolves, whatever the exit code, to `{ code, stdout, stderr, all }`. While it runs there are `.output()` and
 * `.child.kill(signal)`: SIGKILL is real, and any other signal aborts the command as Ctrl-C would.
 *
 * `timings` shortens waits (src/base/timings.ts). With `ownProcess` the command is started as a user starts it, and
 * `.child` is that process: for signals, closed streams, and modules that exit, print or are imported natively.
 */
export function runTrueup(args, { ownProcess, timings, ...options }) {
  if (!ownProcess) return runInWorker(args, { ...options, timings });
  if (timings) throw new Error('a command in its own process has the real waits');
  return run(process.execPath, [TRUEUP, ...args], options);
}

function startWorker() {
  const worker = fork(join(import.meta.dirname, 'command-worker.js'), {
    env: {},
    execArgv: LEAN_NODE_FLAGS,
    serialization: 'advanced',
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  for (const stream of [worker.stdout, worker.stderr]) stream.setEncoding('utf8');
  return worker.on('exit', () => idle.includes(worker) && idle.splice(idle.indexOf(worker), 1));
}

function runInWorker(args, { cwd = process.cwd(), env, input, timings }) {
  const worker = idle.pop() ?? startWorker();
  const result = { stdout: '', stderr: '', all: '' };
  let [openStreams, isKilled, isOver] = [2, false, false];
  const child = {
    exitCode: null,
    kill: (signal) => {
      if (isOver) return false;
      if (signal !== 'SIGKILL') return worker.send('interrupt', () => {});
      isKilled = true;
      return worker.kill(signal);
    },
  };
  const done = new Promise((resolve) => {
    const finish = (code) => {
      isOver = true;
      child.exitCode = code;
      resolve({ ...result, code });
    };
    worker.once('close', finish);
    for (const name of ['stdout', 'stderr']) {
      let unread = '';
      worker[name].on('data', function onData(text) {
        unread += text;
        // The end may arrive in two pieces.
        const start = unread.lastIndexOf('\0');
        const isEnding = start >= 0 && END.startsWith(unread.slice(start, start + END.length));
        const printed = isEnding ? unread.slice(0, start) : unread;
        result[name] += printed;
        result.all += printed;
        unread = unread.slice(printed.length);
        const [, code] = ENDED.exec(unread) ?? [];
        if (code === undefined) return;
        worker[name].off('data', onData);
        if (--openStreams > 0 || isKilled) return;
        worker.off('close', finish);
        idle.push(worker);
        finish(Number(code));
      });
    }
  });
  const defined = Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined));
  worker.send({ args, cwd, env: defined, input, timings, end: END });
  return Object.assign(done, { child, output: () => result.all });
}
