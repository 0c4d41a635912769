// Holds the plan in force, and brings single objects back to it through the engine's ResourceManager.

import { inBackground } from '../../base/async.ts';
import { TrueupError } from '../../base/errors.ts';
import {
  applySetOwner,
  changeOfStep,
  driftSince,
  entryFor,
  execute,
  finishedJobStep,
  hashFields,
  isMarkedProtected,
  isSameEntry,
  kubectlEdits,
  lostFields,
  missingJobsPolicy,
  Plan,
  ResourceManager,
  runOf,
  ServerSideApply,
  warningsOnly,
  writtenOf,
  type ExecutionEvent,
  type ExecuteOptions,
  type Change,
  type DesiredObject,
  type FieldHashes,
  type Host,
  type InventoryEntry,
  type PlanData,
  type RevisionMetadata,
  type SkipReason,
  type Step,
  type StoredRevision,
  type Written,
} from '../../engine/index.ts';
import { revertsEdits } from '../../objects/foreign-marks.ts';
import { joinApiVersion, objectKey } from '../../objects/identity.ts';
import type { StatusReader } from '../../objects/readiness/rules.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import type { SyncContext } from '../context.ts';
import type { WatchedMetadata } from './live-objects.ts';
import { RepairBatcher } from './repair-batcher.ts';

export type DriftResult =
  | { readonly state: 'in-sync' | 'terminating' }
  /** Nothing was written, because of a newer plan (`superseded`) or a run by another process (`outdated`). */
  | { readonly state: 'superseded' | 'outdated' }
  | { readonly state: 'drifted' | 'repaired'; readonly change: Change }
  | { readonly state: 'protected'; readonly change: Change; readonly reason: SkipReason };

export interface DriftReconcilerOptions {
  /** The server has returned an object, which the informers may not have yet. */
  readonly onObserved: (key: string, object: KubeObject) => void;
  readonly onPlan: (data: PlanData, statusReader: StatusReader) => void;
}

/** The caller repeats a repair that fails, so a request need not try for long. */
const RETRY_TIMEOUT = 2000;

export class DriftReconciler {
  /** The objects of the plan in force, by key. */
  readonly desired = new Map<string, DesiredObject>();
  readonly batcher: RepairBatcher;
  /** The latest revision as the last run has left it. Undefined if that run stored nothing. */
  recorded: StoredRevision | undefined;
  readonly #context: SyncContext;
  readonly #options: DriftReconcilerOptions;
  /** Prefixes the ID of each run of this process, to tell those from other processes' runs. */
  readonly #runner = crypto.randomUUID().slice(0, 8);
  readonly #entries = new Map<string, InventoryEntry>();
  /** Objects that the plan has yet to write. They are not repaired, since only a run writes in dependency order. */
  readonly #pending = new Set<string>();
  /** Shared objects that are members of another app, and so are not watched. */
  readonly #leftToOthers = new Set<string>();
  /** The generation of each autoscaled workload when its autoscaler was last seen to exist. */
  readonly #generations = new Map<string, number | undefined>();
  #plan:
    | (Pick<PlanData, 'discovery' | 'digestKey' | 'policy' | 'restoredRenders'> & { run: string | undefined })
    | undefined;

  constructor(context: SyncContext, options: DriftReconcilerOptions) {
    this.#context = context;
    this.#options = options;
    this.batcher = new RepairBatcher(context, this);
  }

  /** Makes this the plan in force, without applying it. */
  setPlan(plan: Plan): void {
    const data = Plan.dataOf(plan);
    const { steps, parent, discovery, digestKey, restoredRenders } = data;
    const policy = { ...data.policy, missingJobs: missingJobsPolicy(data.policy.missingJobs, parent) };
    this.#plan = { discovery, digestKey, policy, restoredRenders, run: runOf(parent?.metadata) };
    for (const collection of [this.desired, this.#entries, this.#pending, this.#leftToOthers, this.#generations])
      collection.clear();
    for (const [key, { digest }] of this.batcher.unrecorded)
      if (steps.get(key)?.desired.digest !== digest) this.batcher.unrecorded.delete(key);
    for (const [key, step] of steps) {
      const entry = this.batcher.unrecorded.get(key) ?? step.entry ?? parent?.inventory?.get(key);
      this.desired.set(key, step.desired);
      if (step.action !== 'unchanged') this.#pending.add(key);
      if (isLeftToOthers(step)) this.#leftToOthers.add(key);
      if (entry) this.#entries.set(key, entry);
      if (entry?.autoscaled) this.#generations.set(key, step.live?.metadata.generation);
    }
    this.#options.onPlan(data, Plan.contextOf(plan).statusReader);
  }

  /** Puts a plan in force and applies it. Its unchanged objects go on being repaired, however long the run waits. */
  async *apply(plan: Plan, options: ExecuteOptions, revision: RevisionMetadata): AsyncGenerator<ExecutionEvent, void> {
    [this.batcher.isApplying, this.recorded] = [true, undefined];
    try {
      this.setPlan(plan);
      await this.batcher.untilIdle();
      const host: Host = {
        lease: this.batcher.lease,
        runner: this.#runner,
        onReplanned: (replanned) => this.setPlan(replanned),
        onRecorded: (history) => (this.recorded = history.at(-1)),
        onWritten: (written) => {
          this.#pending.delete(written.desired.key);
          this.batcher.unrecorded.delete(written.desired.key);
          this.#observe(written);
        },
      };
      yield* execute(plan, options, { host, revision });
    } finally {
      this.batcher.isApplying = false;
      this.batcher.flushSoon();
    }
  }

  isPending(key: string): boolean {
    return this.#pending.has(key);
  }

  /** Whether the ApplySet's parent shows no run by another process since the plan in force was made. */
  isLatestRun(parent: ObjectMeta | undefined): boolean {
    const run = runOf(parent);
    return run === this.#plan?.run || (run?.startsWith(`${this.#runner}-`) ?? false);
  }

  /** For `isInSync`, from a whole object that an informer is about to cut down to its metadata. */
  hashesOf(object: KubeObject): FieldHashes | undefined {
    const key = objectKey(object);
    const [desired, entry] = [this.desired.get(key), this.#entries.get(key)];
    if (!this.#plan || !desired || joinApiVersion(desired.resource) !== object.apiVersion) return undefined;
    // The event of a write can come before the write's answer, and so before its entry.
    const isRecorded = entry && entry.digest === object.metadata.annotations?.[DIGEST_ANNOTATION];
    return hashFields(object, isRecorded ? entry : entryFor(object.metadata), this.#plan.digestKey);
  }

  /** Makes no request. False is no proof of drift: it means that `reconcile` must ask the server. */
  isInSync(key: string, metadata: WatchedMetadata | undefined): boolean {
    const [desired, entry, plan] = [this.desired.get(key), this.#entries.get(key), this.#plan];
    if (!plan || !desired || entry?.digest !== desired.digest || entry.retired) return false;
    if (!metadata) return entry.finished === true || this.#leftToOthers.has(key);
    if (metadata.deletionTimestamp || (entry.autoscaled && this.#generations.get(key) !== metadata.generation))
      return false;
    if (revertsEdits(metadata, plan.policy) && kubectlEdits(metadata).length > 0) return false;
    const live = { apiVersion: joinApiVersion(desired.resource), kind: desired.ref.kind, metadata };
    const { lost, values } = driftSince(entry, live, plan.digestKey, () => metadata.hashes);
    return lost.length === 0 && values === 'same';
  }

  /** Diffs one object against the server, and repairs it if writing is allowed. Errors are redacted. */
  async reconcile(key: string, metadata: WatchedMetadata | undefined): Promise<DriftResult> {
    const [desired, plan] = [this.desired.get(key), this.#plan];
    if (!desired?.served || !plan) return { state: 'superseded' };
    const { app, recorder, mayWrite } = this.#context;
    // A repair needs the Lease, and taking that lasts as long as the diff.
    if (metadata && mayWrite() && this.#isEdited(key, metadata)) this.batcher.prepare();
    const client = this.#context.client.with({ retryTimeout: RETRY_TIMEOUT });
    const { discovery, digestKey, policy } = plan;
    const manager = new ResourceManager(client, { policy, owner: applySetOwner(app), staying: this.desired });
    // The diff would ask about the Namespace only once it has read the object.
    if (metadata) void inBackground(manager.whyProtected(desired.ref, metadata));
    const progress = warningsOnly(client.clock, (warning) => recorder.warn(warning));
    const options = {
      app,
      policy,
      discovery,
      digestKey,
      inventory: this.#entries,
      isRollback: plan.restoredRenders !== undefined,
    };
    // The plan has shown the server's warnings already.
    const quiet = new ServerSideApply({ ...options, progress: { ...progress, emit: () => {} } });
    const checked = await manager.diff(quiet, { desired });
    const step = finishedJobStep(checked, this.#entries.get(key), policy.missingJobs) ?? checked;
    if (this.desired.get(key) !== desired) return { state: 'superseded' };
    if (isLeftToOthers(step)) this.#leftToOthers.add(key);
    else this.#leftToOthers.delete(key);
    if (step.entry) {
      if (!isSameEntry(step.entry, this.#entries.get(key))) this.batcher.unrecorded.set(key, step.entry);
      this.#observe({ desired, entry: step.entry, object: step.live });
      this.batcher.flushSoon();
      return { state: 'in-sync' };
    }
    if (step.live?.metadata.deletionTimestamp) return { state: 'terminating' };
    if (step.protectedBy) return { state: 'protected', change: changeOfStep(step), reason: step.protectedBy };
    if (!mayWrite()) return { state: 'drifted', change: changeOfStep(step) };
    if (step.problems) throw new TrueupError(step.problems);
    const strategy = new ServerSideApply({ ...options, progress });
    return this.batcher.run(({ confirm }) =>
      this.#repair(manager.using(client.fencedBy(confirm)), strategy, step, digestKey),
    );
  }

  /** Whether the object is all but certain to need a repair. */
  #isEdited(key: string, metadata: ObjectMeta): boolean {
    const entry = this.#entries.get(key);
    if (!entry || entry.autoscaled || metadata.deletionTimestamp || isMarkedProtected(metadata)) return false;
    return lostFields(entry, metadata).length > 0;
  }

  async #repair(
    manager: ResourceManager,
    strategy: ServerSideApply,
    step: Step,
    digestKey: Buffer,
  ): Promise<DriftResult> {
    const { desired } = step;
    const { key } = desired;
    // A new plan or a pause may have come while the Lease was being acquired.
    if (this.desired.get(key) !== desired || this.#pending.has(key) || !this.#context.mayWrite())
      return { state: 'superseded' };
    const applied = await manager.apply(strategy, step);
    if ('protectedBy' in applied)
      return { state: 'protected', change: changeOfStep({ ...step, ...applied }), reason: applied.protectedBy };
    const written = writtenOf(step, applied, digestKey);
    if (this.desired.get(key)?.digest === desired.digest) {
      this.batcher.unrecorded.set(key, written.entry);
      this.#observe(written);
    }
    return { state: 'repaired', change: changeOfStep(step) };
  }

  /** Takes in an object that is known to match its declaration. */
  #observe({ desired, entry, object }: Omit<Written, 'action'>): void {
    const { key } = desired;
    // The object's kind was not served when the plan was made, and the run has resolved it since.
    if (!this.desired.get(key)?.served) this.desired.set(key, desired);
    this.#entries.set(key, entry);
    if (entry.autoscaled) this.#generations.set(key, object?.metadata.generation);
    if (object) this.#options.onObserved(key, object);
  }
}

function isLeftToOthers({ isSkipped, entry }: Step): boolean {
  return Boolean(isSkipped && entry?.shared);
}
