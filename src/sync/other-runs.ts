// An apply, a rollback or a delete from elsewhere may change anything, so the whole app is planned again after one.

import { runOf, summaryOf } from '../engine/record/parent.ts';
import type { DriftReconciler } from './drift-reconciler.ts';
import type { ObjectMeta } from '../objects/types.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../runtime/conflict-backoff.ts';
import type { Shared } from './shared.ts';

const SETTLING = 200;

export class OtherRuns {
  readonly #shared: Shared;
  readonly #driftReconciler: DriftReconciler;
  readonly #requestPass: (delay: number) => void;
  /** Two syncs with different sources would undo each other as fast as they can. */
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  #seen: string | undefined;
  #answerDue = 0;

  constructor(shared: Shared, driftReconciler: DriftReconciler, requestPass: (delay: number) => void) {
    this.#shared = shared;
    this.#driftReconciler = driftReconciler;
    this.#requestPass = requestPass;
  }

  /** `parent` is undefined if there is none. */
  notice(parent: ObjectMeta | undefined): void {
    if (this.#driftReconciler.desired.size === 0) return;
    const [before, now] = [this.#seen, parent ? `${runOf(parent)} ${summaryOf(parent).state}` : 'none'];
    if (now === before) return;
    this.#seen = now;
    // A sync that does not write does not wait for the Lease either, so it needs to hear of a run's end too.
    const isNewsInAnyCase = before !== undefined && (!parent || !this.#shared.mayWrite());
    if (isNewsInAnyCase || (parent && !this.#driftReconciler.isLatestRun(parent))) this.answer();
  }

  answer(): void {
    const { client, mayWrite, report } = this.#shared;
    const now = client.clock.now();
    if (now < this.#answerDue) return;
    const delay = this.#conflictBackoff.waitFor('', now) + SETTLING;
    this.#answerDue = now + delay;
    const contest = mayWrite() && this.#conflictBackoff.repaired('', ['the app'], this.#answerDue);
    if (contest) report.rivalRuns(contest.pause);
    this.#requestPass(delay);
  }
}
