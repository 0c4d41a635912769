// Repairs come in bursts. A batch is the time for which the app's Lease is held for them, and it ends with a single
// write of the inventory.

import { inBackground } from '../../base/async.ts';
import { messageOf, type Problem } from '../../base/errors.ts';
import type { App } from '../../engine/model/app.ts';
import type { InventoryEntry } from '../../engine/model/inventory.ts';
import { warningsOnly } from '../../engine/model/progress.ts';
import { amendInventory } from '../../engine/record/parent.ts';
import { AppLease, type LeaseHandle } from '../../engine/run/app-lease.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import type { ObjectMeta } from '../../objects/types.ts';

export interface RepairBatcherOptions {
  /** Whether the ApplySet's parent shows no run by another process since the plan in force. */
  readonly isLatestRun: (parent: ObjectMeta) => boolean;
  /** Whether a run of the whole app is under way. That run writes the inventory itself. */
  readonly isApplying: () => boolean;
  readonly objectCount: () => number;
  readonly onWarning: (warning: Problem) => void;
}

/** A batch lasts longer in a large app, whose inventory costs more to write. In milliseconds. */
const MIN_DURATION = 250;
const DURATION_PER_OBJECT = 0.5;

export class RepairBatcher {
  /** A run of the whole app shares this Lease, so repairs go on while the run waits for a dependency. */
  readonly lease: AppLease;
  /** Inventory entries that are newer than the stored ones, by key. */
  readonly unrecorded = new Map<string, InventoryEntry>();
  readonly #client: Client;
  readonly #app: App;
  readonly #options: RepairBatcherOptions;
  readonly #writes = new Set<Promise<unknown>>();
  #batch: Promise<LeaseHandle | undefined> | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  constructor(client: Client, app: App, options: RepairBatcherOptions) {
    this.#client = client;
    this.#app = app;
    this.#options = options;
    this.lease = new AppLease(app);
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

  /** Opens a batch in order to store the unrecorded entries, if there are any. */
  flushSoon(): void {
    if (this.unrecorded.size > 0 && !this.#options.isApplying() && !this.#client.signal?.aborted)
      void inBackground(this.#open());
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
    const client = this.#client;
    const acquiring = this.lease.hold({ client, ...warningsOnly(client.clock, this.#options.onWarning) });
    const batch = acquiring.then(async (lease) => {
      const { namespace, parent: name } = this.#app;
      const parent = await client.get(SECRETS, { namespace, name }, { metadataOnly: true });
      return parent && this.#options.isLatestRun(parent.metadata) ? lease : undefined;
    });
    this.#ended = Promise.all([this.#ended, this.#close(acquiring, batch)]).then(() => {});
    return (this.#batch = batch);
  }

  async #close(acquiring: Promise<LeaseHandle>, batch: Promise<LeaseHandle | undefined>): Promise<void> {
    const { clock, signal } = this.#client;
    const lease = await batch.catch(() => undefined);
    const duration = Math.max(MIN_DURATION, this.#options.objectCount() * DURATION_PER_OBJECT);
    if (lease) await clock.sleep(duration, signal).catch(() => {});
    this.#batch = undefined;
    await this.untilIdle();
    if (lease && !this.#options.isApplying()) await this.#writeInventory(lease);
    await (await acquiring.catch(() => undefined))?.release();
  }

  /** The inventory is only a cache, so a failure to write it is only a warning. */
  async #writeInventory(lease: LeaseHandle): Promise<void> {
    const entries = new Map(this.unrecorded);
    if (entries.size === 0) return;
    const signal = AbortSignal.timeout(this.#client.signal?.aborted ? 3000 : 10_000);
    try {
      await amendInventory(this.#client.detached().with({ signal }).fencedBy(lease.confirm), this.#app, entries);
      for (const [key, entry] of entries) if (this.unrecorded.get(key) === entry) this.unrecorded.delete(key);
    } catch (error) {
      const message = `the inventory was not brought up to date: ${messageOf(error)}`;
      this.#options.onWarning({ code: 'InventoryNotWritten', message });
    }
  }
}
