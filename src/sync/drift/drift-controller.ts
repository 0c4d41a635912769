// Decides when a member is worth a look, and what follows from it. One member's trouble is never another's.

import { getOrSet } from '../../base/collections.ts';
import { problemsOf } from '../../base/errors.ts';
import { isContainer } from '../../engine/desired/order.ts';
import type { Change } from '../../engine/model/changes.ts';
import type { DesiredObject } from '../../engine/model/desired-object.ts';
import { contentVersionOf } from '../../engine/model/live-object.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../../runtime/conflict-backoff.ts';
import type { Priority, WorkQueue } from '../../runtime/work-queue.ts';
import type { SyncContext } from '../context.ts';
import type { DriftReconciler } from '../drift-reconciler.ts';
import type { LiveObjects } from './live-objects.ts';

export interface DriftControllerOptions {
  readonly driftReconciler: DriftReconciler;
  readonly liveObjects: LiveObjects;
  /** Another process has run, so the whole app needs planning. */
  readonly onOutdated: () => void;
  /** A member stays as it is until this Namespace's protection is lifted. */
  readonly onProtectedBy: (namespace: string) => void;
}

const WORKERS = 16;
/** Stands for a field, in a fight over whether the object exists at all. */
const EXISTENCE = 'the object itself';

export class DriftController {
  readonly #context: SyncContext;
  readonly #options: DriftControllerOptions;
  readonly #queue: WorkQueue;
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  /** The state in which each unsound member was last looked at. A change to its status alone is not a new one. */
  readonly #reconciledVersions = new Map<string, string>();
  readonly #driftSeenAt = new Map<string, number>();

  constructor(context: SyncContext, options: DriftControllerOptions) {
    this.#context = context;
    this.#options = options;
    this.#queue = context.runtime.queue(`${context.name}-repairs`, {
      workers: WORKERS,
      clock: context.client.clock,
      signal: context.signal,
      firstBackoff: 250,
      longestBackoff: 30_000,
      handle: (key) => this.#handle(key),
      onError: (key, error) => {
        const desired = options.driftReconciler.desired.get(key);
        if (desired) context.recorder.failing(key, problemsOf(error), options.liveObjects.get(desired.ref));
      },
    });
  }

  /** Makes no request, so it can be called for every event. */
  enqueue(key: string, urgency: Priority = 'change'): void {
    const desired = this.#outOfSync(key);
    if (!desired || this.#reconciledVersions.get(key) === this.#versionOf(desired)) return;
    getOrSet(this.#driftSeenAt, key, () => this.#context.client.clock.now());
    this.#queue.add(key, urgency);
  }

  enqueueAll(): void {
    for (const key of this.#options.driftReconciler.desired.keys()) this.enqueue(key, 'resync');
  }

  /** Looks again at members whose last look may no longer hold, though they have not changed. */
  invalidate(isAffected: (desired: DesiredObject) => boolean = () => true): void {
    const { desired } = this.#options.driftReconciler;
    for (const key of this.#reconciledVersions.keys()) {
      const item = desired.get(key);
      if (item && !isAffected(item)) continue;
      this.#reconciledVersions.delete(key);
      if (item) this.enqueue(key, 'resync');
      else this.#forget(key);
    }
  }

  /** A plan has just looked at this member. */
  markReconciled(key: string, state: string): void {
    this.#reconciledVersions.set(key, state);
  }

  isContested(key: string): boolean {
    return this.#conflictBackoff.isContested(key, this.#context.client.clock.now());
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  /** The member, unless there is nothing to do about it. */
  #outOfSync(key: string): DesiredObject | undefined {
    const { driftReconciler, liveObjects } = this.#options;
    const desired = driftReconciler.desired.get(key);
    if (
      !desired?.served ||
      !liveObjects.hasSynced(desired.ref) ||
      (driftReconciler.isPending(key) && this.#context.mayWrite())
    )
      return undefined;
    if (!driftReconciler.isSound(key, liveObjects.get(desired.ref)?.metadata)) return desired;
    this.#markInSync(key);
    return undefined;
  }

  #versionOf({ ref }: DesiredObject): string {
    return contentVersionOf(this.#options.liveObjects.get(ref)?.metadata);
  }

  #markInSync(key: string): void {
    this.#reconciledVersions.delete(key);
    this.#driftSeenAt.delete(key);
    this.#conflictBackoff.resolved(key);
    if (this.isContested(key)) this.#queue.addAfter(key, DEFAULT_CONFLICT_BACKOFF.window / 3, 'resync');
    else this.#context.recorder.inSync(key);
  }

  #forget(key: string): void {
    this.#driftSeenAt.delete(key);
    this.#conflictBackoff.forget(key);
    this.#queue.forget(key);
  }

  async #handle(key: string): Promise<void> {
    const { recorder, client } = this.#context;
    const { driftReconciler, onOutdated, onProtectedBy } = this.#options;
    const desired = this.#outOfSync(key);
    if (!desired) return;
    this.#reconciledVersions.set(key, this.#versionOf(desired));
    const wait = this.#conflictBackoff.waitFor(key, client.clock.now());
    if (wait > 0) return this.#queue.addAfter(key, wait);

    // The answer to the write settles the member, and so forgets this.
    const noticedAt = this.#driftSeenAt.get(key) ?? client.clock.now();
    const finding = await driftReconciler.look(key);
    switch (finding.state) {
      case 'sound':
        return this.#markInSync(key);
      case 'superseded':
        return this.#queue.addAfter(key, 10);
      case 'outdated':
        return onOutdated();
      case 'terminating':
        // Without the app's label, its end brings no event.
        if (!this.#options.liveObjects.get(desired.ref)) this.#queue.addAfter(key, 1000);
        return recorder.terminating(key);
      case 'protected':
        if (finding.reason.code === 'NamespaceProtected') onProtectedBy(desired.ref.namespace);
        return recorder.leftProtected(finding.change);
      case 'drifted':
        return recorder.drifted(finding.change);
      case 'repaired':
        return this.#repaired(desired, finding.change, noticedAt);
    }
  }

  #repaired({ key, kind, ref }: DesiredObject, change: Change, noticedAt: number): void {
    const { recorder, client } = this.#context;
    const { liveObjects } = this.#options;
    const now = client.clock.now();
    const fields = change.fields.length > 0 ? change.fields.map(({ path }) => path) : [EXISTENCE];
    const conflict = this.#conflictBackoff.repaired(key, fields, now);
    recorder.repaired(change, liveObjects.get(ref), now - noticedAt, conflict);
    this.#reconciledVersions.delete(key);
    this.#driftSeenAt.delete(key);
    // It may have been changed again already, in an event that was taken for one that had been looked at.
    this.enqueue(key);
    if (!isContainer(kind)) return;
    liveObjects.retryNow();
    this.#queue.retryFailed();
  }
}
