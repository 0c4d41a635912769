// An apply, a rollback or a delete from elsewhere may change anything, so the whole app is planned again after one.

import { runOf, summaryOf } from '../../engine/record/parent.ts';
import type { DriftReconciler } from '../drift-reconciler.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../../runtime/conflict-backoff.ts';
import type { SyncContext } from '../context.ts';

const DEBOUNCE = 200;

export class ExternalRunDetector {
  readonly #context: SyncContext;
  readonly #driftReconciler: DriftReconciler;
  readonly #reapply: (delay: number) => void;
  /** Two syncs with different sources would undo each other as fast as they can. */
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  #seen: string | undefined;
  #reapplyAt = 0;

  constructor(context: SyncContext, driftReconciler: DriftReconciler, reapply: (delay: number) => void) {
    this.#context = context;
    this.#driftReconciler = driftReconciler;
    this.#reapply = reapply;
  }

  /** `parent` is undefined if there is none. */
  observe(parent: ObjectMeta | undefined): void {
    if (this.#driftReconciler.desired.size === 0) return;
    const [before, now] = [this.#seen, parent ? `${runOf(parent)} ${summaryOf(parent).state}` : 'none'];
    if (now === before) return;
    this.#seen = now;
    // A sync that does not write does not wait for the Lease either, so it needs to hear of a run's end too.
    const isNewsInAnyCase = before !== undefined && (!parent || !this.#context.mayWrite());
    if (isNewsInAnyCase || (parent && !this.#driftReconciler.isLatestRun(parent))) this.requestReapply();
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
