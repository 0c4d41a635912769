// Plans and applies the whole app: for each new source, and whenever repairing single objects is not enough.

import { childController, deferred, NO_LONGER_NEEDED } from '../base/async.ts';
import { backoff } from '../base/clock.ts';
import { hasCode, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import {
  addsRevision,
  endRollbackHold,
  fleetMembershipOf,
  Plan,
  planFor,
  pruneOnly,
  recordFleetMembership,
  undoOf,
  wasRolledBack,
  type ApplyResult,
  type Outcome,
  type PendingPlan,
  type PlanFilter,
  type StoredRevision,
  type SyncRecord,
  type WaitingSource,
} from '../engine/index.ts';
import { ApiError, ConnectionError } from '../kube/api-error.ts';
import { equal } from '../objects/data/values.ts';
import { refKey } from '../objects/identity.ts';
import { ReportedError, type WorkQueue } from '../runtime/index.ts';
import { onlyApproved, pendingPlanOf } from './approval.ts';
import type { SyncContext } from './context.ts';
import type { DriftReconciler } from './drift/drift-reconciler.ts';
import { limitPrune, skipContested, yieldToRollback } from './plan-filters.ts';
import { RevisionReadiness } from './revision-readiness.ts';
import type { RenderedSource } from './source/watcher.ts';
import { descriptionOf, isStored, latestRevision, storedSource } from './stored-source.ts';

export interface AppReconcilerOptions {
  readonly driftReconciler: DriftReconciler;
  /** The held prune that an operator has allowed, and the plan that one has approved. */
  readonly controls: () => SyncRecord | undefined;
  readonly isContested: (key: string) => boolean;
  /** Whether every object of the plan in force is ready. */
  readonly isReady: () => boolean;
  readonly onRunEnded: () => void;
}

interface Run {
  readonly stop: AbortController;
  /** The keys of the objects whose readiness the run is waiting for. */
  readonly waits: Set<string>;
  readonly ended: Promise<void>;
}

/** The queue's two keys, each with a backoff of its own: a refused source is retried while the last one is enforced. */
const [VALIDATE, REAPPLY] = ['validate', 'reapply'];
const BACKOFF = { firstBackoff: 1000, longestBackoff: 60_000 };
const AWAITING_APPROVAL = { reason: 'AwaitingApproval', message: 'waits for approval' };
const PAUSED = { reason: 'Paused', message: 'waits for the app to be resumed' };

export class AppReconciler {
  readonly #context: SyncContext;
  readonly #options: AppReconcilerOptions;
  readonly #queue: WorkQueue;
  readonly #readiness: RevisionReadiness;
  /** The newest source, until it has been planned and accepted. */
  #candidate: RenderedSource | undefined;
  /** The candidate that last failed to plan, or had to wait. */
  #refused: RenderedSource | undefined;
  /** The newest source, until its first plan has been refused or its first run has ended. */
  #untried: RenderedSource | undefined;
  /** The source or the stored revision that is enforced. */
  #current: RenderedSource | undefined;
  #running: Run | undefined;
  /** The objects that runs have created since the last success, by key. A rollback prunes these and no others. */
  readonly #created = new Map<string, Outcome>();
  /** Why this process last rolled back. */
  #rollbackCause: readonly Problem[] = [];
  #failures = 0;
  #hasSucceeded = false;
  #mayFallBack = false;

  constructor(context: SyncContext, options: AppReconcilerOptions) {
    this.#context = context;
    this.#options = options;
    this.#readiness = new RevisionReadiness(context, options.isReady);
    this.#queue = context.runtime.queue(`${context.name}-passes`, {
      ...BACKOFF,
      workers: 1,
      clock: context.client.clock,
      signal: context.signal,
      handle: (key) => this.#handle(key),
      onError: (_, error) => context.recorder.runFailed(problemsOf(error)),
    });
  }

  /** Whether the newest source has yet to be applied and recorded. */
  get isBusy(): boolean {
    return this.#candidate !== undefined || this.#queue.isBusy || this.#readiness.isPending;
  }

  get hasNewSource(): boolean {
    return this.#untried !== undefined;
  }

  /** Whether a plan or a run is under way, or about to start. */
  get isWorking(): boolean {
    return this.#queue.isBusy || this.#queue.depth > 0;
  }

  setSource(source: RenderedSource): void {
    this.#candidate = this.#untried = source;
    this.#queue.forget(VALIDATE);
    this.#queue.add(VALIDATE);
    this.#preemptWait();
  }

  /** Plans the newest source again, if it is not accepted yet. */
  recheck(): void {
    this.#refused = undefined;
    if (this.#candidate) this.setSource(this.#candidate);
  }

  /** To be called whenever an object may have become ready. */
  checkReadiness(): void {
    this.#readiness.check();
  }

  /** For a source that has failed to load. An earlier rendering that is not accepted yet is out of date too. */
  clearSource(): void {
    this.#candidate = this.#refused = this.#untried = undefined;
    this.fallBackToHistory();
  }

  /** Enforces the app's latest revision, unless something is enforced already. */
  fallBackToHistory(): void {
    this.#mayFallBack = true;
    if (!this.#current) this.enqueue();
  }

  /** Plans and applies the enforced source again. */
  enqueue(delay = 0): void {
    this.#queue.addAfter(REAPPLY, delay);
  }

  /** Aborts the run that is under way. A later run finishes its work. */
  async interrupt(): Promise<void> {
    this.#running?.stop.abort();
    await this.#running?.ended;
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  /** A new source may be the fix for the rollout that the run is waiting for, so it must not queue behind the run. */
  #preemptWait(): void {
    if (this.#candidate && this.#running?.waits.size && this.#candidate !== this.#refused) void this.interrupt();
  }

  async #handle(key: string): Promise<void> {
    const source = this.#candidate;
    try {
      await (key === VALIDATE ? this.#validate() : this.#reapply());
    } finally {
      if (key === VALIDATE && this.#untried === source) this.#untried = undefined;
      this.#context.config.supervisor?.onChange();
    }
  }

  async #validate(): Promise<void> {
    const { recorder } = this.#context;
    const source = this.#candidate;
    if (!source) return;
    await this.#readiness.flush();
    const review: { approved?: PendingPlan | undefined } = {};
    const plan = await this.#plan(
      source,
      onlyApproved(() => review.approved),
    ).catch((error: unknown) => this.#refuse(source, error));
    if (!plan || this.#candidate !== source) return;
    if (wasRolledBack(Plan.dataOf(plan))) {
      recorder.rolledBack(this.#rollbackCause, source.commit);
      return this.clearSource();
    }
    const verdict = this.#admit(plan);
    if (verdict.waiting) {
      this.#refused = source;
      recorder.waiting({ commit: source.commit, ...verdict.waiting });
      return this.fallBackToHistory();
    }
    review.approved = verdict.approved;
    await this.#accept(plan, source);
  }

  async #accept(plan: Plan, source: RenderedSource): Promise<void> {
    const { client, app, recorder, mayWrite } = this.#context;
    const latest = Plan.dataOf(plan).parent?.history.at(-1);
    if (latest?.holdsAgainst && !addsRevision(plan) && mayWrite()) await endRollbackHold(client, app, latest.number);
    if (this.#candidate !== source) return;
    [this.#candidate, this.#refused, this.#current, this.#failures] = [undefined, undefined, source, 0];
    this.#queue.forget(REAPPLY);
    recorder.accepted(source);
    await this.#reconcile(plan, source).catch((error: unknown) => {
      // The queue retries VALIDATE, which has nothing left to do for an accepted source.
      this.#retryLater();
      throw error;
    });
  }

  /** Records the refusal and throws, so that the queue retries. A source rolled back by hand is dropped instead. */
  #refuse(source: RenderedSource, error: unknown): void {
    if (!(error instanceof TrueupError) || error instanceof ApiError || error instanceof ConnectionError) throw error;
    this.#refused = source;
    if (this.#candidate === source) this.#context.recorder.refused(error.problems, source.commit);
    if (this.#candidate === source && hasCode(error.problems, 'RollbackHolds')) {
      if (this.#current && !isStored(this.#current)) this.#current = undefined;
      return this.clearSource();
    }
    this.fallBackToHistory();
    // Throwing has the source tried again. It may become valid, as when a CRD gains the field that it lacked.
    throw new ReportedError();
  }

  /** Whether a plan must wait. Only a change of the source does, and not a repair or the rest of a run. */
  #admit(plan: Plan): { waiting?: Omit<WaitingSource, 'commit'> | undefined; approved?: PendingPlan | undefined } {
    const { config, recorder } = this.#context;
    // A plan with no write may still change what is enforced, as for a protected object. Only a history can tell.
    const isChange = addsRevision(plan) && (plan.hasChanges || Boolean(Plan.dataOf(plan).parent?.history.length));
    if (config.reportOnly || !isChange) return {};
    const pending = config.requiresApproval ? pendingPlanOf(plan, recorder.pendingPlan) : undefined;
    const { approvedPlan, paused } = this.#options.controls() ?? {};
    const isApproved = !pending || pending.id === approvedPlan;
    // Windows and dependencies must be checked when the pause ends, so a supervised sync accepts nothing until then.
    const isPaused = paused !== undefined && config.supervisor !== undefined;
    const why = !isApproved ? AWAITING_APPROVAL : isPaused ? PAUSED : config.supervisor?.whyWait();
    // The plan is stored, so that whoever resumes the app can see what will be applied.
    const shown = pending ?? (isPaused ? pendingPlanOf(plan, recorder.pendingPlan) : undefined);
    return { waiting: why && { ...why, plan: shown }, approved: pending };
  }

  async #reapply(): Promise<void> {
    const { recorder } = this.#context;
    if (!this.#current && this.#mayFallBack) {
      this.#current = await latestRevision(this.#context);
      recorder.fellBack(this.#current);
    }
    const source = this.#current;
    if (!source) return;
    const plan = await this.#plan(source).catch((error: unknown) => {
      // A stale rendering never becomes valid again, and the new one may be refused or have to wait.
      if (!['RollbackHolds', 'StaleRender'].some((code) => hasCode(problemsOf(error), code))) throw error;
      if (!isStored(source)) recorder.refused(problemsOf(error), source.commit);
      this.#returnToHistory();
    });
    if (plan) await this.#reconcile(plan, source);
  }

  /** Gives up what is enforced for the latest revision, against which any newer source is then planned. */
  #returnToHistory(): void {
    this.#current = undefined;
    this.fallBackToHistory();
    this.recheck();
  }

  #retryLater(): void {
    this.enqueue(backoff(this.#failures++, BACKOFF.firstBackoff, BACKOFF.longestBackoff));
  }

  #plan(source: RenderedSource, ...filters: PlanFilter[]): Promise<Plan> {
    const { client, app, config, recorder, signal } = this.#context;
    const { objects, readiness, selection, namespaces, restoredRenders } = source;
    const pruneFilter = isStored(source)
      ? pruneOnly(source.pruneOnly)
      : limitPrune(config.maxPrune, recorder, () => this.#options.controls()?.allowedPrune);
    return planFor(client, {
      app,
      // A sweep lists every kind, and one successful sweep is enough.
      policy: { ...config.policy, sweep: config.policy.sweep && !this.#hasSucceeded },
      load: async () => objects,
      mayBeEmpty: isStored(source) && source.pruneOnly.size > 0,
      selection,
      namespaces,
      readiness,
      restoredRenders,
      description: descriptionOf(source),
      filters: [
        yieldToRollback(isStored(source) ? source.revision : undefined),
        skipContested(this.#options.isContested),
        pruneFilter,
        ...filters,
      ],
      concurrency: config.concurrency,
      wait: config.wait,
      // Among many apps in one namespace, each list from etcd would read the objects of them all.
      listsNewAppFromCache: config.supervisor !== undefined,
      signal,
    }).catch((error: unknown) => {
      if (hasCode(problemsOf(error), 'StaleRender')) source.reload?.();
      throw error;
    });
  }

  async #reconcile(planned: Plan, source: RenderedSource): Promise<void> {
    const { recorder, mayWrite, config, signal } = this.#context;
    this.#readiness.forget();
    recorder.planned(planned);
    if (!mayWrite()) {
      this.#options.driftReconciler.setPlan(planned);
      recorder.observed(planned);
      return this.#options.onRunEnded();
    }
    const { plan, result, revision } = await this.#apply(planned, source).finally(this.#options.onRunEnded);
    if (signal.aborted) return;
    // Another run came first, and this one has written nothing.
    if (hasCode(result.problems, 'RollbackHolds')) return this.enqueue();
    if (hasCode(result.problems, 'StalePlan')) {
      this.#candidate ??= source;
      return this.#returnToHistory();
    }
    recorder.runFinished(result);
    for (const outcome of result.outcomes)
      if (outcome.action === 'create' && outcome.state !== 'skipped')
        this.#created.set(refKey(outcome.object), outcome);
    if (result.state === 'aborted') return this.enqueue();
    await this.#recordMembership(plan, source);
    if (result.state === 'succeeded') return this.#succeeded(plan, result, revision);
    const mayRollBack = config.rollbackOnFailure && !isStored(source);
    if (!mayRollBack || !(await this.#rollBack(plan, result, source))) this.#retryLater();
  }

  /** Returns the plan that was applied, which is a new one if the app changed before the run had the Lease. */
  async #apply(
    plan: Plan,
    source: RenderedSource,
  ): Promise<{ plan: Plan; result: ApplyResult; revision: StoredRevision | undefined }> {
    const { recorder, config, signal } = this.#context;
    const { wait, timeout, history } = config;
    const undoes = isStored(source) ? source.undoes : undefined;
    const revision = {
      release: source.release,
      findCommit: source.findCommit,
      undoes,
      ready: wait ? undefined : false,
    };
    const end = deferred();
    const run = (this.#running = { stop: childController(signal), waits: new Set<string>(), ended: end.promise });
    const options = { wait, timeout, history, signal: run.stop.signal };
    const hooks = new Set<string>();
    let result: ApplyResult | undefined;
    try {
      for await (const event of this.#options.driftReconciler.apply(plan, options, revision)) {
        if (event.type === 'replanned') ({ plan } = event);
        if (event.type === 'finished') ({ result } = event);
        // A hook may be migrating a database, so a new source waits for it to end.
        if (event.type === 'hook') hooks.add(refKey(event.object));
        if (event.type === 'waiting' && !hooks.has(refKey(event.object))) run.waits.add(refKey(event.object));
        if (event.type === 'settled') run.waits.delete(refKey(event.object));
        recorder.applyEvent(event);
        this.#preemptWait();
      }
    } catch (error) {
      // A failed run throws after its result, which says the same.
      if (!result) throw error;
    } finally {
      run.stop.abort(NO_LONGER_NEEDED);
      this.#running = undefined;
      end.resolve();
    }
    return { plan, result: result as ApplyResult, revision: this.#options.driftReconciler.recorded };
  }

  #succeeded(plan: Plan, { outcomes }: ApplyResult, revision: StoredRevision | undefined): void {
    const { wait } = this.#context.config;
    this.#hasSucceeded = true;
    const { unlisted, steps } = Plan.dataOf(plan);
    // No event announces that a kind can be listed again, or that the last Pod to need an object has gone.
    if (unlisted.length > 0 || outcomes.some(({ code }) => code === 'KindNotListed' || code === 'InUse'))
      this.#retryLater();
    else this.#failures = 0;
    // Drift repair needs a plan in which no kind is a guess.
    if ([...steps.values()].some(({ action, desired }) => action === 'create' && desired.absentKind)) this.enqueue();
    this.#created.clear();
    if (!wait && (addsRevision(plan) || Plan.dataOf(plan).parent?.history.at(-1)?.ready === false))
      this.#readiness.track(revision ?? Plan.dataOf(plan).parent?.history.at(-1));
  }

  /** Enforces the last good revision in place of a source that has failed. False if there is none to return to. */
  async #rollBack(plan: Plan, result: ApplyResult, failed: RenderedSource): Promise<boolean> {
    const { client, recorder } = this.#context;
    const undo = await undoOf(client, plan, { ...result, outcomes: [...this.#created.values()] });
    if (typeof undo === 'string') return false;
    [this.#current, this.#rollbackCause] = [
      storedSource(undo, Plan.dataOf(plan).parent?.history ?? []),
      result.problems,
    ];
    recorder.rolledBack(result.problems, failed.commit);
    recorder.fellBack(this.#current);
    this.enqueue();
    return true;
  }

  /** The membership serves only for warnings, so as in an apply, a cluster that refuses it is passed over. */
  async #recordMembership(plan: Plan, { membership }: RenderedSource): Promise<void> {
    const { client, app } = this.#context;
    if (membership && !equal(membership, fleetMembershipOf(Plan.dataOf(plan).parent?.metadata)))
      await recordFleetMembership(client, app, membership).catch(() => {});
  }
}
