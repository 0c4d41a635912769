// Repairs come in bursts. A batch is the time for which the app's Lease is held for them, and it ends with a single
// write of the inventory.

import { inBackground } from '../../base/async.ts';
import { messageOf } from '../../base/errors.ts';
import { amendInventory, AppLease, warningsOnly, type InventoryEntry, type LeaseHandle } from '../../engine/index.ts';
import { SECRETS } from '../../kube/resource.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import type { SyncContext } from '../context.ts';

interface PlanInForce {
  readonly desired: ReadonlyMap<string, unknown>;
  isLatestRun(parent: ObjectMeta): boolean;
}

/** A batch lasts longer in a large app, whose inventory costs more to write. In milliseconds. */
const MIN_DURATION = 250;
const DURATION_PER_OBJECT = 0.5;

export class RepairBatcher {
  /** A run of the whole app shares this Lease, so repairs go on while the run waits for a dependency. */
  readonly lease: AppLease;
  /** Inventory entries that are newer than the stored ones, by key. */
  readonly unrecorded = new Map<string, InventoryEntry>();
  /** True during a run of the whole app, which writes the inventory itself. */
  isApplying = false;
  readonly #context: SyncContext;
  readonly #plan: PlanInForce;
  readonly #writes = new Set<Promise<unknown>>();
  #batch: Promise<LeaseHandle | undefined> | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  constructor(context: SyncContext, plan: PlanInForce) {
    this.#context = context;
    this.#plan = plan;
    this.lease = new AppLease(context.app);
  }

  /**
   * Calls `write` under the Lease, unless the batch has ended while the Lease was being acquired (`superseded`), or
   * another process has run (`outdated`). That run may have narrowed the ApplySet's scope, and an object that was
   * created outside the scope would never be pruned.
   */
  async run<T>(write: (lease: LeaseHandle) => Promise<T>): Promise<T | { state: 'superseded' | 'outdated' }> {
    const batch = this.#open();
    const lease = await batch;
    if (!lease) return { state: 'outdated' };
    if (this.#batch !== batch) return { state: 'superseded' };
    const writing = write(lease);
    this.#writes.add(writing);
    return writing.finally(() => this.#writes.delete(writing));
  }

  /** Opens a batch ahead of a repair. */
  prepare(): void {
    void inBackground(this.#open());
  }

  /** Opens a batch in order to store the unrecorded entries, if there are any. */
  flushSoon(): void {
    const { mayWrite, signal } = this.#context;
    if (this.unrecorded.size > 0 && !this.isApplying && mayWrite() && !signal.aborted) this.prepare();
  }

  /** Resolves when the writes that are under way have ended. */
  async untilIdle(): Promise<void> {
    await Promise.allSettled(this.#writes);
  }

  /** Resolves when the inventory is written and the Lease is free. Aborting the client's signal hastens that. */
  async untilClosed(): Promise<void> {
    await this.#ended;
  }

  #open(): Promise<LeaseHandle | undefined> {
    if (this.#batch) return this.#batch;
    const { client, app, recorder } = this.#context;
    const acquiring = this.lease.hold({ client, ...warningsOnly(client.clock, (warning) => recorder.warn(warning)) });
    const batch = acquiring.then(async (lease) => {
      const parent = await client.get(SECRETS, { namespace: app.namespace, name: app.parent }, { metadataOnly: true });
      return parent && this.#plan.isLatestRun(parent.metadata) ? lease : undefined;
    });
    this.#ended = Promise.all([this.#ended, this.#close(acquiring, batch)]).then(() => {});
    return (this.#batch = batch);
  }

  async #close(acquiring: Promise<LeaseHandle>, batch: Promise<LeaseHandle | undefined>): Promise<void> {
    const { clock, signal } = this.#context.client;
    const lease = await batch.catch(() => undefined);
    const duration = Math.max(MIN_DURATION, this.#plan.desired.size * DURATION_PER_OBJECT);
    if (lease) await clock.sleep(duration, signal).catch(() => {});
    this.#batch = undefined;
    await this.untilIdle();
    if (lease && !this.isApplying) await this.#writeInventory(lease);
    await (await acquiring.catch(() => undefined))?.release();
  }

  /** The inventory is only a cache, so a failure to write it is only a warning. */
  async #writeInventory(lease: LeaseHandle): Promise<void> {
    const { client, app, recorder } = this.#context;
    const entries = new Map(this.unrecorded);
    if (entries.size === 0) return;
    const signal = AbortSignal.timeout(client.signal?.aborted ? 3000 : 10_000);
    try {
      await amendInventory(client.detached().with({ signal }).fencedBy(lease.confirm), app, entries);
      for (const [key, entry] of entries) if (this.unrecorded.get(key) === entry) this.unrecorded.delete(key);
    } catch (error) {
      const message = `the inventory was not brought up to date: ${messageOf(error)}`;
      recorder.warn({ code: 'InventoryNotWritten', message });
    }
  }
}
