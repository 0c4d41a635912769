// Plans and applies the whole app: at the start, for a new source, and when something is beyond a single repair.

import { childController, deferred } from '../base/async.ts';
import { backoff } from '../base/clock.ts';
import { problemsOf, TrueupError } from '../base/errors.ts';
import type { ApplyResult } from '../engine/run/events.ts';
import { createdBy } from '../engine/history.ts';
import { planSource, type Plan } from '../engine/plan/plan.ts';
import type { PlanData } from '../engine/plan/compute.ts';
import { skippedStep, type Step } from '../engine/model/steps.ts';
import { isGood, type StoredRevision } from '../engine/record/history.ts';
import type { DriftReconciler } from './drift-reconciler.ts';
import { ApiError, ConnectionError } from '../kube/api-error.ts';
import { refKey } from '../objects/identity.ts';
import { Reported, type WorkQueue } from '../runtime/work-queue.ts';
import { excessPrune, withoutPruning } from './prune-limit.ts';
import type { Shared } from './shared.ts';
import { descriptionOf, storedSource, type Source } from './feeds/source.ts';

export interface PassesOptions {
  readonly driftReconciler: DriftReconciler;
  readonly allowedPrune: () => string | undefined;
  readonly isContested: (key: string) => boolean;
  readonly onEnded: () => void;
}

/** The queue's two keys: to weigh the source that is on offer, and to enforce the one that was accepted. */
const [WEIGH, ENFORCE] = ['weigh', 'enforce'];
const BACKOFF = { firstBackoff: 1000, longestBackoff: 60_000 };

export class Passes {
  readonly #shared: Shared;
  readonly #options: PassesOptions;
  readonly #queue: WorkQueue;
  #offered: Source | undefined;
  #refused: Source | undefined;
  #enforced: Source | undefined;
  #running: { readonly stop: AbortController; readonly waits: Set<string>; readonly ended: Promise<void> } | undefined;
  #failures = 0;
  #hasSwept = false;
  #mayFallBack = false;

  constructor(shared: Shared, options: PassesOptions) {
    this.#shared = shared;
    this.#options = options;
    this.#queue = shared.runtime.queue(`${shared.name}-passes`, {
      ...BACKOFF,
      workers: 1,
      clock: shared.client.clock,
      signal: shared.signal,
      handle: (key) => (key === WEIGH ? this.#weigh() : this.#enforce()),
      onError: (_, error) => shared.report.passFailed(problemsOf(error)),
    });
  }

  get isBusy(): boolean {
    return this.#offered !== undefined || this.#running !== undefined;
  }

  offer(source: Source): void {
    this.#offered = source;
    this.#queue.forget(WEIGH);
    this.#queue.add(WEIGH);
    this.#giveWay();
  }

  /** The source is broken, so an older one that was still on offer no longer stands for it. */
  withdraw(): void {
    this.#offered = this.#refused = undefined;
    this.fallBack();
  }

  /** With no source to enforce, the app's latest revision is. */
  fallBack(): void {
    this.#mayFallBack = true;
    if (!this.#enforced) this.request();
  }

  request(delay = 0): void {
    this.#queue.addAfter(ENFORCE, delay);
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
  #giveWay(): void {
    if (this.#offered && this.#running?.waits.size && this.#offered !== this.#refused) void this.interrupt();
  }

  async #weigh(): Promise<void> {
    const source = this.#offered;
    if (!source) return;
    const plan = await this.#plan(source).catch((error: unknown) => {
      if (!(error instanceof TrueupError) || error instanceof ApiError || error instanceof ConnectionError) throw error;
      this.#refused = source;
      if (this.#offered === source) this.#shared.report.refused(error.problems, source.commit);
      this.fallBack();
      // The cluster may change its mind, as when a CRD gains the field that it lacked.
      throw new Reported();
    });
    if (this.#offered !== source) return;
    [this.#offered, this.#refused, this.#enforced, this.#failures] = [undefined, undefined, source, 0];
    this.#queue.forget(ENFORCE);
    this.#shared.report.accepted(source);
    await this.#carryOut(plan, source);
  }

  async #enforce(): Promise<void> {
    if (!this.#enforced && this.#mayFallBack) {
      this.#enforced = await storedSource(this.#shared, (history) => history.at(-1));
      this.#shared.report.fellBack(this.#enforced);
    }
    if (this.#enforced) await this.#carryOut(await this.#plan(this.#enforced), this.#enforced);
  }

  #plan(source: Source): Promise<Plan> {
    const { client, app, options, signal } = this.#shared;
    const { objects, readiness, selection, stored } = source;
    const sweep = options.sweep && !this.#hasSwept;
    return planSource(
      { client, namespace: app.namespace },
      { ...options, app: app.name, readiness, description: descriptionOf(source), sweep, signal },
      async () => objects,
      {
        selection,
        prunesOnly: stored?.prunesOnly,
        isTolerant: true,
        runsJobsOnce: options.runsJobsOnce ?? 'self-cleaning',
        amend: (data) => this.#amend(data, source),
      },
    );
  }

  async #amend(data: PlanData, source: Source): Promise<PlanData> {
    const { options, report } = this.#shared;
    const isFoughtOver = ({ action, desired: { key, digest } }: Step): boolean =>
      action !== 'unchanged' && data.parent?.inventory?.get(key)?.digest === digest && this.#options.isContested(key);
    const steps = new Map([...data.steps].map(([key, step]) => [key, isFoughtOver(step) ? skippedStep(step) : step]));
    if (source.stored) return { ...data, steps };

    const excess = excessPrune(data, options.maxPrune, report.heldPrune);
    const held = excess?.id === this.#options.allowedPrune() ? undefined : excess;
    // Stored before anything is created, since the app's size as it was is what keeps the hold in place.
    await report.holdPrune(held);
    return held ? withoutPruning({ ...data, steps }) : { ...data, steps };
  }

  async #carryOut(plan: Plan, source: Source): Promise<void> {
    const { report, mayWrite, options, signal } = this.#shared;
    report.planned(plan);
    if (!mayWrite()) {
      this.#options.driftReconciler.adopt(plan);
      report.observed(plan);
      return this.#options.onEnded();
    }
    const result = await this.#apply(plan).finally(this.#options.onEnded);
    if (signal.aborted) return;
    report.finished(result);
    if (result.state === 'succeeded') [this.#failures, this.#hasSwept] = [0, true];
    else if (result.state === 'aborted') this.request();
    else if (!(options.rollbackOnFailure && !source.stored && (await this.#rollBack(source, result))))
      this.request(backoff(this.#failures++, BACKOFF.firstBackoff, BACKOFF.longestBackoff));
  }

  async #apply(plan: Plan): Promise<ApplyResult> {
    const { report, options, signal } = this.#shared;
    const { wait, timeout, history, rollbackOnFailure } = options;
    const end = deferred();
    const running = (this.#running = { stop: childController(signal), waits: new Set<string>(), ended: end.promise });
    let result: ApplyResult | undefined;
    try {
      for await (const event of this.#options.driftReconciler.carryOut(plan, {
        wait: wait ?? rollbackOnFailure,
        timeout,
        history,
        signal: running.stop.signal,
      })) {
        if (event.type === 'finished') result = event.result;
        if (event.type === 'waiting') running.waits.add(refKey(event.object));
        if (event.type === 'settled') running.waits.delete(refKey(event.object));
        report.event(event);
        this.#giveWay();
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
  async #rollBack(failed: Source, result: ApplyResult): Promise<boolean> {
    const { report } = this.#shared;
    const earlierGood = (history: readonly StoredRevision[]): StoredRevision | undefined =>
      history.findLast(isGood) === history.at(-1) ? undefined : history.findLast(isGood);
    const good = await storedSource(this.#shared, earlierGood, createdBy(result));
    if (!good) return false;
    this.#enforced = good;
    report.refused(result.problems, failed.commit);
    report.fellBack(good);
    this.request();
    return true;
  }
}
