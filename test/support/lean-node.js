import { spawnSync } from 'node:child_process';

/**
 * Lets this process, and all that it starts, finish a turn on the CPU before a process that it has woken gets one. Dozens
 * of them share few cores, and would otherwise switch at every HTTP/2 frame. Does nothing without Linux's `chrt`.
 */
export function scheduleAsBatch() {
  spawnSync('chrt', ['--batch', '--all-tasks', '--pid', '0', String(process.pid)]);
}
