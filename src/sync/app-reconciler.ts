// Plans and applies the whole app: at the start, for a new source, and when something is beyond a single repair.

import { childController, deferred } from '../base/async.ts';
import { backoff } from '../base/clock.ts';
import { problemsOf, TrueupError } from '../base/errors.ts';
import { policyOf } from '../engine/model/policy.ts';
import { pruneOnly } from '../engine/plan/plan-data.ts';
import type { Plan } from '../engine/plan/plan.ts';
import { planFor } from '../engine/plan/planner.ts';
import { isGood, type StoredRevision } from '../engine/record/history.ts';
import type { ApplyResult } from '../engine/run/events.ts';
import { ApiError, ConnectionError } from '../kube/api-error.ts';
import { refKey } from '../objects/identity.ts';
import { ReportedError, type WorkQueue } from '../runtime/work-queue.ts';
import type { SyncContext } from './context.ts';
import type { DriftReconciler } from './drift/drift-reconciler.ts';
import { limitPrune, skipContested } from './plan-filters.ts';
import { storedSource } from './source/stored.ts';
import { descriptionOf, type RenderedSource } from './source/watcher.ts';

export interface AppReconcilerOptions {
  readonly driftReconciler: DriftReconciler;
  readonly allowedPrune: () => string | undefined;
  readonly isContested: (key: string) => boolean;
  readonly onRunEnded: () => void;
}

/** The queue's two keys: to weigh the source that is on offer, and to enforce the one that was accepted. */
const [VALIDATE, REAPPLY] = ['weigh', 'enforce'];
const BACKOFF = { firstBackoff: 1000, longestBackoff: 60_000 };

export class AppReconciler {
  readonly #context: SyncContext;
  readonly #options: AppReconcilerOptions;
  readonly #queue: WorkQueue;
  #candidate: RenderedSource | undefined;
  #refused: RenderedSource | undefined;
  #current: RenderedSource | undefined;
  #running: { readonly stop: AbortController; readonly waits: Set<string>; readonly ended: Promise<void> } | undefined;
  #failures = 0;
  #hasSwept = false;
  #mayFallBack = false;

  constructor(context: SyncContext, options: AppReconcilerOptions) {
    this.#context = context;
    this.#options = options;
    this.#queue = context.runtime.queue(`${context.name}-passes`, {
      ...BACKOFF,
      workers: 1,
      clock: context.client.clock,
      signal: context.signal,
      handle: (key) => (key === VALIDATE ? this.#validate() : this.#reapply()),
      onError: (_, error) => context.recorder.runFailed(problemsOf(error)),
    });
  }

  get isBusy(): boolean {
    return this.#candidate !== undefined || this.#running !== undefined;
  }

  setSource(source: RenderedSource): void {
    this.#candidate = source;
    this.#queue.forget(VALIDATE);
    this.#queue.add(VALIDATE);
    this.#preemptWait();
  }

  /** The source is broken, so an older one that was still on offer no longer stands for it. */
  clearSource(): void {
    this.#candidate = this.#refused = undefined;
    this.fallBackToHistory();
  }

  /** With no source to enforce, the app's latest revision is. */
  fallBackToHistory(): void {
    this.#mayFallBack = true;
    if (!this.#current) this.enqueue();
  }

  enqueue(delay = 0): void {
    this.#queue.addAfter(REAPPLY, delay);
  }

  /** Stops the run that is under way. Whatever it leaves undone is done by a later one. */
  async interrupt(): Promise<void> {
    this.#running?.stop.abort();
    await this.#running?.ended;
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  /** A fix must not have to wait for the rollout that it fixes. */
  #preemptWait(): void {
    if (this.#candidate && this.#running?.waits.size && this.#candidate !== this.#refused) void this.interrupt();
  }

  async #validate(): Promise<void> {
    const source = this.#candidate;
    if (!source) return;
    const plan = await this.#plan(source).catch((error: unknown) => {
      if (!(error instanceof TrueupError) || error instanceof ApiError || error instanceof ConnectionError) throw error;
      this.#refused = source;
      if (this.#candidate === source) this.#context.recorder.refused(error.problems, source.commit);
      this.fallBackToHistory();
      // The cluster may change its mind, as when a CRD gains the field that it lacked.
      throw new ReportedError();
    });
    if (this.#candidate !== source) return;
    [this.#candidate, this.#refused, this.#current, this.#failures] = [undefined, undefined, source, 0];
    this.#queue.forget(REAPPLY);
    this.#context.recorder.accepted(source);
    await this.#reconcile(plan, source);
  }

  async #reapply(): Promise<void> {
    if (!this.#current && this.#mayFallBack) {
      this.#current = await storedSource(this.#context, (history) => history.at(-1));
      this.#context.recorder.fellBack(this.#current);
    }
    if (this.#current) await this.#reconcile(await this.#plan(this.#current), this.#current);
  }

  #plan(source: RenderedSource): Promise<Plan> {
    const { client, app, options, recorder, signal } = this.#context;
    const { objects, readiness, selection, stored } = source;
    const sweep = options.sweep && !this.#hasSwept;
    return planFor(client, {
      app,
      policy: {
        ...policyOf({ ...options, sweep }),
        onRejection: 'fail-object',
        missingJobs: options.missingJobs ?? 'skip-ttl',
      },
      load: async () => objects,
      selection,
      readiness,
      description: descriptionOf(source),
      filters: [
        skipContested(this.#options.isContested),
        stored
          ? pruneOnly(stored.prunesOnly)
          : limitPrune({
              maxPrune: options.maxPrune,
              state: () => ({ held: recorder.heldPrune, allowed: this.#options.allowedPrune() }),
              onHold: (held) => recorder.holdPrune(held),
            }),
      ],
      concurrency: options.concurrency,
      signal,
    });
  }

  async #reconcile(plan: Plan, source: RenderedSource): Promise<void> {
    const { recorder, mayWrite, options, signal } = this.#context;
    recorder.planned(plan);
    if (!mayWrite()) {
      this.#options.driftReconciler.setPlan(plan);
      recorder.observed(plan);
      return this.#options.onRunEnded();
    }
    const result = await this.#apply(plan).finally(this.#options.onRunEnded);
    if (signal.aborted) return;
    recorder.runFinished(result);
    if (result.state === 'succeeded') [this.#failures, this.#hasSwept] = [0, true];
    else if (result.state === 'aborted') this.enqueue();
    else if (!(options.rollbackOnFailure && !source.stored && (await this.#rollBack(source, result))))
      this.enqueue(backoff(this.#failures++, BACKOFF.firstBackoff, BACKOFF.longestBackoff));
  }

  async #apply(plan: Plan): Promise<ApplyResult> {
    const { recorder, options, signal } = this.#context;
    const { wait, timeout, history, rollbackOnFailure } = options;
    const end = deferred();
    const running = (this.#running = { stop: childController(signal), waits: new Set<string>(), ended: end.promise });
    let result: ApplyResult | undefined;
    try {
      for await (const event of this.#options.driftReconciler.apply(plan, {
        wait: wait ?? rollbackOnFailure,
        timeout,
        history,
        signal: running.stop.signal,
      })) {
        if (event.type === 'finished') result = event.result;
        if (event.type === 'waiting') running.waits.add(refKey(event.object));
        if (event.type === 'settled') running.waits.delete(refKey(event.object));
        recorder.applyEvent(event);
        this.#preemptWait();
      }
    } catch (error) {
      if (!result) throw error;
    } finally {
      running.stop.abort();
      this.#running = undefined;
      end.resolve();
    }
    return result as ApplyResult;
  }

  /** The source that failed is not tried again until it changes. */
  async #rollBack(failed: RenderedSource, result: ApplyResult): Promise<boolean> {
    const { recorder } = this.#context;
    const earlierGood = (history: readonly StoredRevision[]): StoredRevision | undefined =>
      history.findLast(isGood) === history.at(-1) ? undefined : history.findLast(isGood);
    const created = result.outcomes.filter(({ action, state }) => action === 'create' && state !== 'skipped');
    const good = await storedSource(this.#context, earlierGood, new Set(created.map(({ object }) => refKey(object))));
    if (!good) return false;
    this.#current = good;
    recorder.refused(result.problems, failed.commit);
    recorder.fellBack(good);
    this.enqueue();
    return true;
  }
}
