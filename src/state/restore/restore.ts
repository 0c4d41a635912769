import { problemsOf, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { Checkpoint } from '../checkpoint.ts';
import { planRestore, type RestorePlan } from './plan.ts';
import { Restorer } from './restorer.ts';

export interface RestoreOptions {
  readonly namespace: string;
  readonly allowIncomplete: boolean;
  /** Stops after the plan, for which every new object then gets a dry run. */
  readonly dryRun: boolean;
  /** Called before the first write. */
  readonly onPlan: (plan: RestorePlan) => Promise<void>;
}

/** Creates the checkpoint's objects paused, gives them their state, verifies them, and resumes them. */
export async function restoreCheckpoint(
  client: Client,
  checkpoint: Checkpoint,
  { namespace, allowIncomplete, dryRun, onPlan }: RestoreOptions,
): Promise<void> {
  const plan = await planRestore(client, checkpoint, {
    purpose: 'restore',
    namespace,
    allowIncomplete,
    dryRunsAll: dryRun,
  });
  await onPlan(plan);
  if (dryRun) return;
  try {
    const restorer = new Restorer(client, plan);
    await restorer.write();
    await restorer.resume();
  } catch (error) {
    throw new TrueupError([
      ...problemsOf(error),
      { code: 'Unfinished', message: 'the restore is not finished', hint: 'running the command again resumes it' },
    ]);
  }
}
