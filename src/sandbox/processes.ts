// Background processes that outlive the command. Each has `NAME.pid` and `NAME.log` in its control plane's folder.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { systemClock } from '../base/clock.ts';
import { attempt, messageOf } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import { sandboxError } from './errors.ts';

/**
 * Nothing is inherited: etcd reads ETCD_* variables, and the servers would follow proxy settings. conda-forge's etcd is
 * 3.4, which starts on Apple silicon only with this consent.
 */
const ENV = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};

/** Returns a check for whether the process has ended. `runningPid` cannot tell at first: its command line is empty. */
export async function startProcess(folder: string, name: string, command: readonly string[]): Promise<() => boolean> {
  const [program = '', ...args] = command;
  const log = openSync(join(folder, `${name}.log`), 'a');
  const child = spawn(program, args, { cwd: folder, detached: true, stdio: ['ignore', log, log], env: ENV });
  try {
    await once(child, 'spawn');
  } catch (error) {
    throw sandboxError(`${program} cannot be started: ${messageOf(error)}`);
  } finally {
    closeSync(log);
  }
  child.unref();
  writeFileSync(join(folder, `${name}.pid`), String(child.pid));
  return () => child.exitCode !== null || child.signalCode !== null;
}

/** After a reboot the PID may be another program's, so the command line must name our folder. */
export function runningPid(folder: string, name: string): number | undefined {
  return attempt(() => {
    const pid = Number(readFileSync(join(folder, `${name}.pid`), 'utf8'));
    const command = existsSync('/proc/self')
      ? readFileSync(`/proc/${pid}/cmdline`, 'utf8')
      : execFileSync('ps', ['-ww', '-o', 'command=', '-p', String(pid)], { encoding: 'utf8' });
    return command.includes(folder + sep) ? pid : undefined;
  });
}

export async function stopProcess(folder: string, name: string): Promise<void> {
  const pid = runningPid(folder, name);
  if (pid !== undefined) process.kill(pid, 'SIGKILL');
  const isOver = (): boolean => runningPid(folder, name) === undefined && !(pid && isExiting(pid));
  await pollUntil({ clock: systemClock }, { interval: 10 }, isOver);
  rmSync(join(folder, `${name}.pid`), { force: true });
}

/** On Linux a killed process loses its command line first, and keeps its ports until its last thread has ended. */
function isExiting(pid: number): boolean {
  const status = attempt(() => readFileSync(`/proc/${pid}/status`, 'utf8'));
  return status !== undefined && !(/^State:\s+Z/m.test(status) && /^Threads:\s+1$/m.test(status));
}

export function endOfLog(folder: string, name: string): string {
  const log = readFileSync(join(folder, `${name}.log`), 'utf8');
  return log.trimEnd().split('\n').slice(-5).join('\n');
}
