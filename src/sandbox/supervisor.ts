// A program that starts a control plane in a temporary folder, and removes both once its channel to the process that
// forked it is closed. The system closes that however the other process ends, even when it is killed.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { untilAborted } from '../base/async.ts';
import { problemsOf } from '../base/errors.ts';
import { Sandbox } from './sandbox.ts';
import type { SupervisorMessage, SupervisorRequest } from './temporary.ts';

/** With a callback, a closed channel is no error. */
const tell = (message: SupervisorMessage): void => void process.send?.(message, () => {});

async function supervise({ env, ...options }: SupervisorRequest, signal: AbortSignal): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'trueup-sandbox-'));
  const sandbox = new Sandbox({ ...env, TRUEUP_SANDBOX_DIR: folder });
  try {
    await sandbox.up(['sandbox'], { ...options, signal, log: (log) => tell({ log }) });
    tell({ kubeconfig: sandbox.kubeconfig });
    await untilAborted(signal);
  } finally {
    await sandbox.down([]);
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

const stopping = new AbortController();
for (const event of ['disconnect', 'SIGINT', 'SIGTERM', 'SIGHUP']) process.on(event, () => stopping.abort());
process.once('message', (request: SupervisorRequest) => {
  supervise(request, stopping.signal).catch((error: unknown) => tell({ problems: problemsOf(error) }));
});
