import { spawnSync } from 'node:child_process';

/**
 * Lets this process, and all that it starts, finish a turn on the CPU before a process that it has woken gets one. Dozens
 * of them share few cores, and would otherwise switch at every HTTP/2 frame. Does nothing without Linux's `chrt`.
 */
export function scheduleAsBatch() {
  spawnSync('chrt', ['--batch', '--all-tasks', '--pid', '0', String(process.pid)]);
}

/** For processes that share busy cores and mostly run cold code. */
export const LEAN_NODE_FLAGS = [
  // Spends memory to collect garbage less often, and keeps helper threads from competing for the cores.
  '--max-semi-space-size=32',
  '--min-semi-space-size=16',
  '--single-threaded-gc',
  // Optimises only what is very hot. Later releases of Node refuse this flag.
  ...(process.versions.node.startsWith('20.') ? ['--interrupt-budget=1500000'] : []),
];
