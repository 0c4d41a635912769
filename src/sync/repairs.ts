// Decides when a member is worth a look, and what follows from it. One member's trouble is never another's.

import { getOrSet } from '../base/collections.ts';
import { problemsOf } from '../base/errors.ts';
import type { Change } from '../engine/model/changes.ts';
import { isContainer } from '../engine/desired/order.ts';
import type { DesiredObject } from '../engine/model/desired-object.ts';
import { contentVersionOf } from '../engine/plan/saved-plan-filter.ts';
import { BY_NAMESPACE } from '../engine/guards/protection.ts';
import type { DriftReconciler } from './drift-reconciler.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../runtime/conflict-backoff.ts';
import type { Urgency, WorkQueue } from '../runtime/work-queue.ts';
import type { Members } from './members.ts';
import type { Shared } from './shared.ts';

export interface RepairsOptions {
  readonly driftReconciler: DriftReconciler;
  readonly members: Members;
  /** Another process has run, so the whole app needs planning. */
  readonly onOutdated: () => void;
  /** A member stays as it is until this Namespace's protection is lifted. */
  readonly onProtectedBy: (namespace: string) => void;
}

const WORKERS = 16;
/** Stands for a field, in a fight over whether the object exists at all. */
const EXISTENCE = 'the object itself';

export class Repairs {
  readonly #shared: Shared;
  readonly #options: RepairsOptions;
  readonly #queue: WorkQueue;
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  /** The state in which each unsound member was last looked at. A change to its status alone is not a new one. */
  readonly #looked = new Map<string, string>();
  readonly #noticedAt = new Map<string, number>();

  constructor(shared: Shared, options: RepairsOptions) {
    this.#shared = shared;
    this.#options = options;
    this.#queue = shared.runtime.queue(`${shared.name}-repairs`, {
      workers: WORKERS,
      clock: shared.client.clock,
      signal: shared.signal,
      firstBackoff: 250,
      longestBackoff: 30_000,
      handle: (key) => this.#handle(key),
      onError: (key, error) => {
        const desired = options.driftReconciler.desired.get(key);
        if (desired) shared.report.failing(key, problemsOf(error), options.members.get(desired.ref));
      },
    });
  }

  /** Makes no request, so it can be called for every event. */
  notice(key: string, urgency: Urgency = 'change'): void {
    const desired = this.#suspect(key);
    if (!desired || this.#looked.get(key) === this.#stateOf(desired)) return;
    getOrSet(this.#noticedAt, key, () => this.#shared.client.clock.now());
    this.#queue.add(key, urgency);
  }

  noticeAll(): void {
    for (const key of this.#options.driftReconciler.desired.keys()) this.notice(key, 'resync');
  }

  /** Looks again at members whose last look may no longer hold, though they have not changed. */
  reconsider(isAffected: (desired: DesiredObject) => boolean = () => true): void {
    const { desired } = this.#options.driftReconciler;
    for (const key of this.#looked.keys()) {
      const item = desired.get(key);
      if (item && !isAffected(item)) continue;
      this.#looked.delete(key);
      if (item) this.notice(key, 'resync');
      else this.#forget(key);
    }
  }

  /** A plan has just looked at this member. */
  markLooked(key: string, state: string): void {
    this.#looked.set(key, state);
  }

  isContested(key: string): boolean {
    return this.#conflictBackoff.isContested(key, this.#shared.client.clock.now());
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  /** The member, unless there is nothing to do about it. */
  #suspect(key: string): DesiredObject | undefined {
    const { driftReconciler, members } = this.#options;
    const desired = driftReconciler.desired.get(key);
    if (
      !desired?.served ||
      !members.isKnown(desired.ref) ||
      (driftReconciler.isPending(key) && this.#shared.mayWrite())
    )
      return undefined;
    if (!driftReconciler.isSound(key, members.get(desired.ref)?.metadata)) return desired;
    this.#settle(key);
    return undefined;
  }

  #stateOf({ ref }: DesiredObject): string {
    return contentVersionOf(this.#options.members.get(ref)?.metadata);
  }

  #settle(key: string): void {
    this.#looked.delete(key);
    this.#noticedAt.delete(key);
    this.#conflictBackoff.conceded(key);
    if (this.isContested(key)) this.#queue.addAfter(key, DEFAULT_CONFLICT_BACKOFF.memory / 3, 'resync');
    else this.#shared.report.sound(key);
  }

  #forget(key: string): void {
    this.#noticedAt.delete(key);
    this.#conflictBackoff.forget(key);
    this.#queue.forget(key);
  }

  async #handle(key: string): Promise<void> {
    const { report, client } = this.#shared;
    const { driftReconciler, onOutdated, onProtectedBy } = this.#options;
    const desired = this.#suspect(key);
    if (!desired) return;
    this.#looked.set(key, this.#stateOf(desired));
    const wait = this.#conflictBackoff.waitFor(key, client.clock.now());
    if (wait > 0) return this.#queue.addAfter(key, wait);

    // The answer to the write settles the member, and so forgets this.
    const noticedAt = this.#noticedAt.get(key) ?? client.clock.now();
    const finding = await driftReconciler.look(key);
    switch (finding.state) {
      case 'sound':
        return this.#settle(key);
      case 'superseded':
        return this.#queue.addAfter(key, 10);
      case 'outdated':
        return onOutdated();
      case 'terminating':
        // Without the app's label, its end brings no event.
        if (!this.#options.members.get(desired.ref)) this.#queue.addAfter(key, 1000);
        return report.terminating(key);
      case 'protected':
        if (finding.reason === BY_NAMESPACE) onProtectedBy(desired.ref.namespace);
        return report.leftProtected(finding.change);
      case 'drifted':
        return report.drifted(finding.change);
      case 'repaired':
        return this.#repaired(desired, finding.change, noticedAt);
    }
  }

  #repaired({ key, kind, ref }: DesiredObject, change: Change, noticedAt: number): void {
    const { report, client } = this.#shared;
    const { members } = this.#options;
    const now = client.clock.now();
    const fields = change.fields.length > 0 ? change.fields.map(({ path }) => path) : [EXISTENCE];
    const contest = this.#conflictBackoff.repaired(key, fields, now);
    report.repaired(change, members.get(ref), now - noticedAt, contest);
    this.#looked.delete(key);
    this.#noticedAt.delete(key);
    // It may have been changed again already, in an event that was taken for one that had been looked at.
    this.notice(key);
    if (!isContainer(kind)) return;
    members.nudge();
    this.#queue.retryFailed();
  }
}
