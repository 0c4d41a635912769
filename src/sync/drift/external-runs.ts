// Notices an apply, a rollback or a delete by another process, from the ApplySet's parent Secret. Such a run may have
// changed anything, so the whole app is planned again.

import { runOf, summaryOf } from '../../engine/index.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../../runtime/index.ts';
import type { SyncContext } from '../context.ts';
import type { DriftReconciler } from './drift-reconciler.ts';

const DEBOUNCE = 200;

export class ExternalRunDetector {
  readonly #context: SyncContext;
  readonly #driftReconciler: DriftReconciler;
  readonly #reapply: (delay: number) => void;
  /** Without a backoff, two syncs with different sources would undo each other in a tight loop. */
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  #seen: string | undefined;
  #reapplyAt = 0;

  constructor(context: SyncContext, driftReconciler: DriftReconciler, reapply: (delay: number) => void) {
    this.#context = context;
    this.#driftReconciler = driftReconciler;
    this.#reapply = reapply;
  }

  /** `parent` is undefined if the Secret does not exist. */
  observe(parent: ObjectMeta | undefined): void {
    if (this.#driftReconciler.desired.size === 0) return;
    const [before, now] = [this.#seen, parent ? `${runOf(parent)} ${summaryOf(parent).state}` : 'none'];
    if (now === before) return;
    this.#seen = now;
    // A sync that may not write takes no Lease, so its plan can fall in the middle of the other run. It plans again
    // when that run ends.
    const anyChangeCounts = before !== undefined && (!parent || !this.#context.mayWrite());
    if (anyChangeCounts || (parent && !this.#driftReconciler.isLatestRun(parent))) this.requestReapply();
  }

  requestReapply(): void {
    const { client, mayWrite, recorder } = this.#context;
    const now = client.clock.now();
    if (now < this.#reapplyAt) return;
    const delay = this.#conflictBackoff.waitFor('', now) + DEBOUNCE;
    this.#reapplyAt = now + delay;
    const conflict = mayWrite() && this.#conflictBackoff.repaired('', ['the app'], this.#reapplyAt);
    if (conflict) recorder.externalRunConflict(conflict.pause);
    this.#reapply(delay);
  }
}
