// A control plane that lasts no longer than the process that asked for it. `supervisor.ts` is the other half.

import { fork } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { onAbort } from '../base/clock.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import { sandboxError } from './errors.ts';

export interface SupervisorRequest {
  readonly env: Environment;
  readonly version: string | undefined;
  readonly apiServerArgs: readonly string[] | undefined;
  readonly isIdle: boolean;
}

export type SupervisorMessage = { log: string } | { kubeconfig: string } | { problems: readonly Problem[] };

export interface TemporarySandbox {
  readonly kubeconfig: string;
  /** Resolves once the processes have ended and the folder is gone. */
  readonly down: () => Promise<void>;
}

export async function startTemporarySandbox(
  request: SupervisorRequest,
  { log, signal }: { log: (line: string) => void; signal: AbortSignal | undefined },
): Promise<TemporarySandbox> {
  signal?.throwIfAborted();
  const root = dirname(createRequire(import.meta.filename).resolve('trueup/package.json'));
  // In a group of its own, so that it outlasts a Ctrl-C; and without the test runner's loaders and flags.
  const supervisor = fork(join(root, 'dist', 'cli', 'sandbox-supervisor.cjs'), [], {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    execArgv: [],
    env: { TMPDIR: request.env.TMPDIR },
  });
  const ended = new Promise((resolve) => supervisor.once('exit', resolve).once('error', resolve));
  const down = async (): Promise<void> => {
    forgetSignal();
    supervisor.ref();
    if (supervisor.connected) supervisor.disconnect();
    await ended;
  };
  const forgetSignal = onAbort(signal, () => void down());

  const outcome = await new Promise<SupervisorMessage | undefined>((resolve) => {
    supervisor.on('message', (message: SupervisorMessage) => ('log' in message ? log(message.log) : resolve(message)));
    supervisor.send(request, () => {});
    void ended.then(() => resolve(undefined));
  });
  if (outcome && 'kubeconfig' in outcome) {
    // A sandbox that a test forgets to stop must not keep its runner from ending.
    supervisor.unref();
    supervisor.channel?.unref();
    return { kubeconfig: outcome.kubeconfig, down };
  }
  await down();
  signal?.throwIfAborted();
  if (outcome && 'problems' in outcome) throw new TrueupError(outcome.problems);
  throw sandboxError(`the sandbox's supervisor ended early (${supervisor.signalCode ?? supervisor.exitCode})`);
}
