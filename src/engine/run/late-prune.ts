// Prunes the configuration that only a rollout's old Pods needed. That follows the wait, during which the Lease is free.

import type { Client } from '../../kube/client.ts';
import { neededByPods } from '../guards/in-use.ts';
import type { Removal } from '../model/steps.ts';
import { ApplySetWriter, readApplySetParent } from '../record/parent.ts';
import type { PhaseContext } from './context.ts';
import type { PrunePhase } from './prune-phase.ts';

export class LatePrune {
  readonly #run: PhaseContext;
  readonly #prunePhase: PrunePhase;
  readonly #removals: readonly Removal[];

  constructor(run: PhaseContext, prunePhase: PrunePhase) {
    this.#run = run;
    this.#prunePhase = prunePhase;
    this.#removals = run.data.removals.filter(({ action, followsWait }) => action === 'delete' && followsWait);
  }

  get isDue(): boolean {
    return this.#removals.length > 0;
  }

  keepAll(message: string): void {
    for (const { ref } of this.#removals) this.#run.recorder.record(ref, 'keep', 'done', { code: 'InUse', message });
  }

  /**
   * The caller holds the Lease again, and `earlier` wrote the parent before the wait. Returns the write that records the
   * deletions; a run that is killed before it leaves them to the next.
   */
  async prune(
    earlier: ApplySetWriter,
    runner: string | undefined,
  ): Promise<((client: Client) => Promise<void>) | undefined> {
    const { client, data, recorder } = this.#run;
    const parent = await readApplySetParent(client, data.app);
    // A run that has come between may have declared these objects anew.
    if (!parent?.inventory || !earlier.isLatestRun(parent.metadata)) {
      this.keepAll('another run has changed the app');
      return undefined;
    }
    const writer = new ApplySetWriter(data.app, parent, data.digestKey);
    await writer.begin(client, parent.scope, runner, false);
    await this.#removeUnneeded().catch((error: unknown) => recorder.fail(error));
    const inventory = new Map([...parent.inventory].filter(([key]) => !recorder.departed.has(key)));
    const outcome =
      recorder.problems.length > 0 || client.signal?.aborted
        ? ({ state: 'failed' } as const)
        : ({ state: 'succeeded', scope: recorder.scope() } as const);
    return (closing) => writer.finish(closing, { ...parent, ...outcome, inventory });
  }

  /** A Pod may outlast the wait, as under a paused Deployment. */
  async #removeUnneeded(): Promise<void> {
    const { client, data, recorder, limit } = this.#run;
    const { discovery, steps, unselected } = data;
    const isStaying = (key: string): boolean => steps.has(key) || unselected.has(key);
    const needed = await neededByPods({ client, discovery, isStaying }, this.#removals);
    const removals = this.#removals.map(async (removal) => {
      const reason = needed.get(removal.key);
      if (reason) recorder.record(removal.ref, 'keep', 'done', reason);
      else await limit(() => this.#prunePhase.removeOne({ ...removal, reason: undefined }));
    });
    await Promise.all(removals);
  }
}
