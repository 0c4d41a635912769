// Keeps an app's members as they were last planned, one at a time, for a front end that watches them.

import { inBackground } from '../../base/async.ts';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { applySetOwner } from '../../engine/guards/ownership.ts';
import type { App } from '../../engine/model/app.ts';
import type { Change } from '../../engine/model/changes.ts';
import type { DesiredObject } from '../../engine/model/desired-object.ts';
import type { InventoryEntry } from '../../engine/model/inventory.ts';
import type { SkipReason } from '../../engine/model/live-object.ts';
import { warningsOnly } from '../../engine/model/progress.ts';
import { changeOfStep, type Step } from '../../engine/model/steps.ts';
import { finishedJobStep, missingJobsPolicy } from '../../engine/plan/missing-jobs.ts';
import type { PlanData } from '../../engine/plan/plan-data.ts';
import { Plan } from '../../engine/plan/plan.ts';
import { amendInventory, runOf } from '../../engine/record/parent.ts';
import { ResourceManager } from '../../engine/resource/manager.ts';
import { lostFields } from '../../engine/resource/server-side/drift.ts';
import { kubectlEdits } from '../../engine/resource/server-side/field-takeover.ts';
import { ServerSideApply, writtenOf, type Written } from '../../engine/resource/server-side/strategy.ts';
import { AppLease, type LeaseHandle } from '../../engine/run/app-lease.ts';
import { execute, type ApplyOptions } from '../../engine/run/apply.ts';
import type { ApplyEvent } from '../../engine/run/events.ts';
import type { Host } from '../../engine/run/execution.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { equal } from '../../objects/data/values.ts';
import type { StatusReader } from '../../objects/readiness/rules.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';

export type DriftResult =
  | { readonly state: 'in-sync' | 'terminating' }
  /** The plan has been overtaken, by a newer one or by another process's run. Nothing was written. */
  | { readonly state: 'superseded' | 'outdated' }
  | { readonly state: 'drifted' | 'repaired'; readonly change: Change }
  | { readonly state: 'protected'; readonly change: Change; readonly reason: SkipReason };

export interface DriftReconcilerOptions {
  /** Asked again just before each repair. */
  readonly mayWrite: () => boolean;
  /** A member's metadata, newer than any watch may have brought yet. */
  readonly onObserved: (key: string, object: KubeObject) => void;
  readonly onPlan: (data: PlanData, statusReader: StatusReader) => void;
  readonly onWarning: (warning: Problem) => void;
}

/** Repairs come in bursts, which share one turn at the Lease and one write of the inventory. */
const SHORTEST_TURN = 250;
const TURN_PER_MEMBER = 0.5;
/** The caller repeats a repair that fails, so a request need not try for long. */
const RETRY_TIMEOUT = 2000;

export class DriftReconciler {
  /** What is enforced, by key. */
  readonly desired = new Map<string, DesiredObject>();
  readonly #client: Client;
  readonly #app: App;
  readonly #options: DriftReconcilerOptions;
  readonly #lease: AppLease;
  /** Starts the ID of each of our runs. */
  readonly #runner = crypto.randomUUID().slice(0, 8);
  readonly #entries = new Map<string, InventoryEntry>();
  /** Entries that are newer than the stored inventory's. */
  readonly #unrecorded = new Map<string, InventoryEntry>();
  /** Objects that a run has yet to write. They are left to it, since it knows the order. */
  readonly #pending = new Set<string>();
  /** Of autoscaled workloads, when their autoscaler was last seen to exist. */
  readonly #generations = new Map<string, number | undefined>();
  readonly #repairs = new Set<Promise<unknown>>();
  #basis: (Pick<PlanData, 'discovery' | 'policy'> & { run: string | undefined }) | undefined;
  #turn: Promise<LeaseHandle | undefined> | undefined;
  #turnEnded: Promise<void> = Promise.resolve();
  #isRunning = false;

  constructor(client: Client, app: App, options: DriftReconcilerOptions) {
    this.#client = client;
    this.#app = app;
    this.#options = options;
    this.#lease = new AppLease(app);
  }

  /** Enforces this plan's objects from now on, without carrying it out. */
  setPlan(plan: Plan): void {
    const data = Plan.dataOf(plan);
    const { steps, parent, discovery } = data;
    const policy = { ...data.policy, missingJobs: missingJobsPolicy(data.policy.missingJobs, parent) };
    this.#basis = { discovery, policy, run: runOf(parent?.metadata) };
    for (const collection of [this.desired, this.#entries, this.#pending, this.#generations]) collection.clear();
    for (const [key, { digest }] of this.#unrecorded)
      if (steps.get(key)?.desired.digest !== digest) this.#unrecorded.delete(key);
    for (const [key, step] of steps) {
      const entry = this.#unrecorded.get(key) ?? step.entry ?? parent?.inventory?.get(key);
      this.desired.set(key, step.desired);
      if (step.action !== 'unchanged') this.#pending.add(key);
      if (entry) this.#entries.set(key, entry);
      if (entry?.autoscaled) this.#generations.set(key, step.live?.metadata.generation);
    }
    this.#options.onPlan(data, Plan.contextOf(plan).statusReader);
  }

  /** Adopts a plan and applies it. Members that it leaves unchanged go on being repaired, however long it waits. */
  async *apply(plan: Plan, options: ApplyOptions): AsyncGenerator<ApplyEvent, void> {
    this.#isRunning = true;
    try {
      this.setPlan(plan);
      await this.untilIdle();
      const host: Host = {
        lease: this.#lease,
        runner: this.#runner,
        onReplanned: (replanned) => this.setPlan(replanned),
        onWritten: (written) => {
          this.#pending.delete(written.desired.key);
          this.#unrecorded.delete(written.desired.key);
          this.#observe(written);
        },
      };
      yield* execute(plan, options, { host });
    } finally {
      this.#isRunning = false;
      this.#recordSoon();
    }
  }

  isPending(key: string): boolean {
    return this.#pending.has(key);
  }

  /** Whether the parent shows no run since the adopted plan but our own. */
  isLatestRun(parent: ObjectMeta | undefined): boolean {
    const run = runOf(parent);
    return run === this.#basis?.run || (run?.startsWith(`${this.#runner}-`) ?? false);
  }

  /** From metadata alone. False means only that `look` must ask the server. */
  isInSync(key: string, metadata: ObjectMeta | undefined): boolean {
    const entry = this.#entries.get(key);
    if (!entry || entry.digest !== this.desired.get(key)?.digest || entry.retired) return false;
    if (!metadata) return entry.finished === true;
    if (metadata.deletionTimestamp || (entry.autoscaled && this.#generations.get(key) !== metadata.generation))
      return false;
    return (
      lostFields(entry, metadata).length === 0 &&
      !(this.#basis?.policy.revertEdits && kubectlEdits(metadata).length > 0)
    );
  }

  /** Checks one member with the server, and repairs it if it may. Throws a `TrueupError` that is fit to show. */
  async reconcile(key: string): Promise<DriftResult> {
    const [desired, basis] = [this.desired.get(key), this.#basis];
    if (!desired?.served || !basis) return { state: 'superseded' };
    const client = this.#client.with({ retryTimeout: RETRY_TIMEOUT });
    const { discovery, policy } = basis;
    const manager = new ResourceManager(client, { policy, owner: applySetOwner(this.#app), staying: this.desired });
    const progress = warningsOnly(client.clock, this.#options.onWarning);
    const options = { app: this.#app, policy, discovery, inventory: this.#entries };
    // The plan has shown the server's warnings already.
    const checked = await manager.diff(new ServerSideApply({ ...options, progress: { ...progress, emit: () => {} } }), {
      desired,
    });
    const step = (!checked.live && finishedJobStep(desired, this.#entries.get(key), policy.missingJobs)) || checked;
    if (this.desired.get(key) !== desired) return { state: 'superseded' };
    if (step.entry) {
      if (!equal(step.entry, this.#entries.get(key))) this.#unrecorded.set(key, step.entry);
      this.#observe({ desired, entry: step.entry, metadata: step.live?.metadata });
      this.#recordSoon();
      return { state: 'in-sync' };
    }
    if (step.live?.metadata.deletionTimestamp) return { state: 'terminating' };
    if (step.protectedBy) return { state: 'protected', change: changeOfStep(step), reason: step.protectedBy };
    if (!this.#options.mayWrite()) return { state: 'drifted', change: changeOfStep(step) };
    if (step.problems) throw new TrueupError(step.problems);
    return this.#repair(manager, new ServerSideApply({ ...options, progress }), step);
  }

  /** Resolves when no repair is writing. */
  async untilIdle(): Promise<void> {
    await Promise.allSettled(this.#repairs);
  }

  /** After the client's signal has been aborted: resolves once the inventory is written and the Lease is free. */
  async untilClosed(): Promise<void> {
    await this.untilIdle();
    await this.#turnEnded;
  }

  async #repair(manager: ResourceManager, strategy: ServerSideApply, step: Step): Promise<DriftResult> {
    const { desired } = step;
    const { key } = desired;
    const turn = this.#takeTurn();
    const hold = await turn;
    if (!hold) return { state: 'outdated' };
    if (this.#turn !== turn || this.desired.get(key) !== desired || this.#pending.has(key) || !this.#options.mayWrite())
      return { state: 'superseded' };
    const writing = manager
      .using(manager.client.fencedBy(hold.confirm))
      .apply(strategy, step)
      .then((applied): DriftResult => {
        if ('protectedBy' in applied)
          return { state: 'protected', change: changeOfStep({ ...step, ...applied }), reason: applied.protectedBy };
        const written = writtenOf(step, applied);
        if (this.desired.get(key)?.digest === desired.digest) {
          this.#unrecorded.set(key, written.entry);
          this.#observe(written);
        }
        return { state: 'repaired', change: changeOfStep(step) };
      });
    this.#repairs.add(writing);
    return writing.finally(() => this.#repairs.delete(writing));
  }

  #observe({
    desired,
    entry,
    metadata,
  }: Pick<Written, 'desired' | 'entry'> & { metadata: ObjectMeta | undefined }): void {
    const { key, object } = desired;
    if (!this.desired.get(key)?.served) this.desired.set(key, desired);
    this.#entries.set(key, entry);
    if (entry.autoscaled) this.#generations.set(key, metadata?.generation);
    if (metadata) this.#options.onObserved(key, { apiVersion: object.apiVersion, kind: object.kind, metadata });
  }

  #recordSoon(): void {
    if (this.#unrecorded.size > 0 && !this.#isRunning && this.#options.mayWrite() && !this.#client.signal?.aborted)
      void inBackground(this.#takeTurn());
  }

  /** Undefined if another process has run meanwhile. It may have narrowed the record, so a repair could leak. */
  #takeTurn(): Promise<LeaseHandle | undefined> {
    if (this.#turn) return this.#turn;
    const client = this.#client;
    const holding = this.#lease.hold({ client, ...warningsOnly(client.clock, this.#options.onWarning) });
    const turn = holding.then(async (hold) => {
      const { namespace, parent: name } = this.#app;
      const parent = await client.get(SECRETS, { namespace, name }, { metadataOnly: true });
      return parent && this.isLatestRun(parent.metadata) ? hold : undefined;
    });
    this.#turnEnded = Promise.all([this.#turnEnded, this.#endTurn(holding, turn)]).then(() => {});
    return (this.#turn = turn);
  }

  async #endTurn(holding: Promise<LeaseHandle>, turn: Promise<LeaseHandle | undefined>): Promise<void> {
    const { clock, signal } = this.#client;
    const hold = await turn.catch(() => undefined);
    if (hold) await clock.sleep(Math.max(SHORTEST_TURN, this.desired.size * TURN_PER_MEMBER), signal).catch(() => {});
    this.#turn = undefined;
    await this.untilIdle();
    if (hold && !this.#isRunning) await this.#record(hold);
    await holding.then(
      (held) => held.release(),
      () => {},
    );
  }

  /** The inventory is only a cache, so failing to write it is worth a warning and no more. */
  async #record(hold: LeaseHandle): Promise<void> {
    const entries = new Map(this.#unrecorded);
    if (entries.size === 0) return;
    const signal = AbortSignal.timeout(this.#client.signal?.aborted ? 3000 : 10_000);
    try {
      await amendInventory(this.#client.detached().with({ signal }).fencedBy(hold.confirm), this.#app, entries);
      for (const [key, entry] of entries) if (this.#unrecorded.get(key) === entry) this.#unrecorded.delete(key);
    } catch (error) {
      this.#options.onWarning({ message: `the inventory was not brought up to date: ${messageOf(error)}` });
    }
  }
}
