// Runs a sync for a program, as `trueup sync` does.

import type { AppEnv } from '../app/spec.ts';
import { TrueupError } from '../base/errors.ts';
import { startService } from '../runtime/start.ts';
import type { MaxPrune } from '../sync/plan-filters.ts';
import type { SyncSourceOptions } from '../sync/source/open.ts';
import { startSync } from '../sync/start.ts';
import type { RunningSync, StartSyncOptions } from './app-handle.ts';
import { writingOf } from './operations.ts';

export function launchSync(
  env: AppEnv,
  stopping: AbortController,
  source: SyncSourceOptions,
  options: StartSyncOptions,
): Promise<RunningSync> {
  const { timeout, history, interval, reportOnly, rollbackOnFailure, leaderElect, listen, log = () => {} } = options;
  const maxPrune = maxPruneOf(options);
  const settings = { ...writingOf(options), timeout, history, maxPrune, reportOnly, rollbackOnFailure, leaderElect };
  return startService({ stopping, log, listen }, async (runtime) => {
    stopping.signal.throwIfAborted();
    if (!reportOnly || !leaderElect) return startSync(env, runtime, { ...source, interval }, settings);
    const message = 'reportOnly writes nothing, so it cannot hold the Lease of leaderElect';
    throw new TrueupError({ code: 'InvalidArgument', message });
  });
}

function maxPruneOf({ maxPrune }: StartSyncOptions): MaxPrune | undefined {
  if (maxPrune === undefined) return undefined;
  return String(maxPrune).endsWith('%') ? { percent: parseInt(String(maxPrune), 10) } : { count: Number(maxPrune) };
}
