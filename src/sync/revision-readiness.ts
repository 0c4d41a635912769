import { problemsOf } from '../base/errors.ts';
import { markRevisionReady, type StoredRevision } from '../engine/index.ts';
import { WorkQueue } from '../runtime/index.ts';
import type { SyncContext } from './context.ts';

/** A check looks at every object in the informers' caches, so the events of a rollout share one. */
const DEBOUNCE = 50;

/**
 * A run that does not wait stores its revision as not ready. This marks the revision as ready once all its objects
 * are, so that a rollback can pass over the revisions that never were.
 */
export class RevisionReadiness {
  readonly #context: SyncContext;
  readonly #isReady: () => boolean;
  readonly #queue: WorkQueue;
  /** The revision in force, while it is stored as not ready. */
  #number: number | undefined;

  /** `isReady` says whether every object of the plan in force is ready. */
  constructor(context: SyncContext, isReady: () => boolean) {
    const { client, signal, recorder } = context;
    this.#context = context;
    this.#isReady = isReady;
    this.#queue = new WorkQueue({
      workers: 1,
      clock: client.clock,
      signal,
      firstBackoff: 500,
      longestBackoff: 30_000,
      handle: () => this.#markIfReady(),
      onError: (_, error) => problemsOf(error).forEach((problem) => recorder.warn(problem)),
    });
  }

  get isPending(): boolean {
    return this.#number !== undefined && this.#context.mayWrite();
  }

  /** Tracks the latest revision, after a run that has applied it. */
  track(latest: StoredRevision | undefined): void {
    this.#number = latest?.ready === false ? latest.number : undefined;
    this.#queue.add('');
  }

  /** To be called whenever an object may have become ready. */
  check(): void {
    if (this.isPending) this.#queue.addAfter('', DEBOUNCE);
  }

  /** Makes a check now, ahead of a plan that may add a revision. */
  async flush(): Promise<void> {
    this.#queue.add('');
    await this.#queue.untilIdle();
  }

  /** For when another plan comes into force, whose objects say nothing about the tracked revision. */
  forget(): void {
    this.#number = undefined;
  }

  async #markIfReady(): Promise<void> {
    const number = this.#number;
    if (number === undefined || !this.isPending || !this.#isReady()) return;
    // The write is skipped during another process's run. The sync answers that run with one of its own, and then tracks again.
    await markRevisionReady(this.#context.client, this.#context.app, number);
    if (this.#number === number) this.forget();
    this.#context.config.supervisor?.onChange();
  }
}
