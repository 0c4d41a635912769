// Queues the objects that are not proven to be in sync, and has each reconciled by itself, so that one object's failure or
// backoff delays no other.

import { getOrSet } from '../../base/collections.ts';
import { problemsOf } from '../../base/errors.ts';
import { contentVersionOf, type Change, type DesiredObject } from '../../engine/index.ts';
import { isContainer } from '../../objects/identity.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF, type Priority, type WorkQueue } from '../../runtime/index.ts';
import type { SyncContext } from '../context.ts';
import type { DriftReconciler } from './drift-reconciler.ts';
import type { LiveObjects } from './live-objects.ts';

export interface DriftControllerOptions {
  readonly driftReconciler: DriftReconciler;
  readonly liveObjects: LiveObjects;
  /** Another process has applied the app, so the whole app must be planned again. */
  readonly onOutdated: () => void;
  /** An object's drift is left in place because this Namespace is protected. */
  readonly onProtectedBy: (namespace: string) => void;
}

const WORKERS = 16;
/** Takes the place of a field's path when another controller keeps deleting the object. */
const EXISTENCE = 'the object itself';

export class DriftController {
  readonly #context: SyncContext;
  readonly #options: DriftControllerOptions;
  readonly #queue: WorkQueue;
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  /** The version at which each out-of-sync object was last reconciled. A change of status is no new version. */
  readonly #reconciledVersions = new Map<string, string>();
  readonly #driftSeenAt = new Map<string, number>();

  constructor(context: SyncContext, options: DriftControllerOptions) {
    this.#context = context;
    this.#options = options;
    options.liveObjects.hashWith((object) => options.driftReconciler.hashesOf(object));
    this.#queue = context.runtime.queue(`${context.name}-repairs`, {
      workers: WORKERS,
      clock: context.client.clock,
      signal: context.signal,
      firstBackoff: 250,
      longestBackoff: 30_000,
      handle: (key) => this.#handle(key),
      onError: (key, error) => {
        const desired = options.driftReconciler.desired.get(key);
        if (desired)
          context.recorder.objects.repairFailed(key, problemsOf(error), options.liveObjects.get(desired.ref));
      },
    });
  }

  /** Makes no request, so it can be called for every event. */
  enqueue(key: string, priority: Priority = 'change'): void {
    const desired = this.#outOfSync(key);
    if (!desired || this.#reconciledVersions.get(key) === this.#versionOf(desired)) return;
    getOrSet(this.#driftSeenAt, key, () => this.#context.client.clock.now());
    this.#queue.add(key, priority);
  }

  enqueueAll(): void {
    for (const key of this.#options.driftReconciler.desired.keys()) this.enqueue(key, 'resync');
  }

  /** Reconciles out-of-sync objects again though they have not changed, as after a new plan or a lifted protection. */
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

  /** Skips the object until it changes from `version`, which a plan has just checked. */
  markReconciled(key: string, version: string): void {
    this.#reconciledVersions.set(key, version);
  }

  isContested(key: string): boolean {
    return this.#conflictBackoff.isContested(key, this.#context.client.clock.now());
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  /** The object's declaration, unless the object is in sync, not listed yet, or about to be written by a run. */
  #outOfSync(key: string): DesiredObject | undefined {
    const { driftReconciler, liveObjects } = this.#options;
    const desired = driftReconciler.desired.get(key);
    if (!desired?.served || !liveObjects.hasSynced(desired.ref)) return undefined;
    if (driftReconciler.isPending(key) && this.#context.mayWrite()) return undefined;
    if (!driftReconciler.isInSync(key, liveObjects.get(desired.ref)?.metadata)) return desired;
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
    // A contested object keeps its condition until the other controller has left it alone for a while.
    if (this.isContested(key)) this.#queue.addAfter(key, DEFAULT_CONFLICT_BACKOFF.window / 3, 'resync');
    else this.#context.recorder.objects.inSync(key);
  }

  #forget(key: string): void {
    this.#driftSeenAt.delete(key);
    this.#conflictBackoff.forget(key);
    this.#queue.forget(key);
  }

  async #handle(key: string): Promise<void> {
    const { recorder, client } = this.#context;
    const { driftReconciler, liveObjects, onOutdated, onProtectedBy } = this.#options;
    const desired = this.#outOfSync(key);
    if (!desired) return;
    this.#reconciledVersions.set(key, this.#versionOf(desired));
    const wait = this.#conflictBackoff.waitFor(key, client.clock.now());
    if (wait > 0) return this.#queue.addAfter(key, wait);

    // Read before the repair, whose response marks the object as in sync and so clears the entry.
    const seenAt = this.#driftSeenAt.get(key) ?? client.clock.now();
    const versionSeen = (): string | undefined => liveObjects.get(desired.ref)?.metadata.resourceVersion;
    const before = versionSeen();
    const result = await driftReconciler.reconcile(key, liveObjects.get(desired.ref)?.metadata);
    switch (result.state) {
      case 'in-sync':
        this.#markInSync(key);
        // The object may have drifted during the check, in an event that `enqueue` skipped.
        if (versionSeen() !== before) this.enqueue(key);
        return;
      case 'superseded':
        return this.#queue.addAfter(key, 10);
      case 'outdated':
        return onOutdated();
      case 'terminating':
        // An object that has lost the app's label is not watched, so its deletion has to be polled for.
        if (!liveObjects.get(desired.ref)) this.#queue.addAfter(key, 1000);
        return recorder.objects.terminating(key);
      case 'protected':
        if (result.reason.code === 'NamespaceProtected') onProtectedBy(desired.ref.namespace);
        return recorder.objects.leftProtected(result.change);
      case 'drifted':
        return recorder.objects.drifted(result.change);
      case 'repaired':
        return this.#repaired(desired, result.change, seenAt);
    }
  }

  #repaired({ key, kind, ref }: DesiredObject, change: Change, seenAt: number): void {
    const { recorder, client } = this.#context;
    const { liveObjects } = this.#options;
    const now = client.clock.now();
    const fields = change.fields.length > 0 ? change.fields.map(({ path }) => path) : [EXISTENCE];
    const conflict = this.#conflictBackoff.repaired(key, fields, now);
    recorder.objects.repaired(change, liveObjects.get(ref), now - seenAt, conflict);
    this.#reconciledVersions.delete(key);
    this.#driftSeenAt.delete(key);
    // The object may have drifted again during the repair, in an event that `enqueue` skipped.
    this.enqueue(key);
    if (!isContainer(kind)) return;
    // A Namespace or a CRD is back, so the watches and repairs that failed without it can succeed.
    liveObjects.retryNow();
    this.#queue.retryFailed();
  }
}
