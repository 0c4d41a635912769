import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { deferred, NO_LONGER_NEEDED } from '../base/async.ts';
import { backoff, onAbort, type Clock } from '../base/clock.ts';

export interface WorkQueueOptions {
  readonly workers: number;
  /** How many keys may be in progress, with those that have called `freeWorker`. The default is `workers`. */
  readonly mostInProgress?: number;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** Reconciles one key, which was last added at `queuedAt`. If it throws, the key is requeued with backoff. */
  readonly handle: (key: string, queuedAt: number) => Promise<void>;
  readonly onError: (key: string, error: unknown) => void;
  readonly firstBackoff: number;
  readonly longestBackoff: number;
}

/** Requeues the key with backoff, for a failure that the handler has already logged. */
export class ReportedError extends Error {}

/** A `resync` is periodic work, and runs only when no `change` is queued. */
export type Priority = 'change' | 'resync';

/** Like client-go's workqueue: a key is queued once however often it is added, and has one worker at a time. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #waiting: Record<Priority, Set<string>> = { change: new Set(), resync: new Set() };
  /** The keys being processed, each with its priority if it has been added again since. */
  readonly #active = new Map<string, Priority | undefined>();
  /** Those of them that still hold a worker. */
  readonly #working = new Set<string>();
  readonly #queuedAt = new Map<string, number>();
  readonly #failures = new Map<string, number>();
  readonly #timers = new Map<string, { due: number; cancel: AbortController }>();
  #idle = deferred();
  #isDispatchDue = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    onAbort(options.signal, () => {
      for (const { cancel } of this.#timers.values()) cancel.abort(NO_LONGER_NEEDED);
      for (const keys of [this.#timers, this.#waiting.change, this.#waiting.resync]) keys.clear();
    });
  }

  /** How many keys are waiting for a worker. */
  get depth(): number {
    return this.#waiting.change.size + this.#waiting.resync.size;
  }

  get isBusy(): boolean {
    return this.#active.size > 0;
  }

  add(key: string, priority: Priority = 'change'): void {
    if (this.#options.signal.aborted) return;
    this.#queuedAt.set(key, this.#options.clock.now());
    if (this.#active.has(key))
      return void this.#active.set(key, this.#active.get(key) === 'change' ? 'change' : priority);
    if (priority === 'change') this.#waiting.resync.delete(key);
    if (!this.#waiting.change.has(key)) this.#waiting[priority].add(key);
    if (this.#isDispatchDue) return;
    // Deferred, so that the caller can finish adding a batch of keys first.
    this.#isDispatchDue = true;
    queueMicrotask(() => {
      this.#isDispatchDue = false;
      this.#dispatch();
    });
  }

  /** Adds the key after `delay`, unless it is already scheduled for sooner. */
  addAfter(key: string, delay: number, priority: Priority = 'change'): void {
    const { clock, signal } = this.#options;
    const [due, earlier] = [clock.now() + delay, this.#timers.get(key)];
    if (signal.aborted || (earlier && earlier.due <= due)) return;
    earlier?.cancel.abort(NO_LONGER_NEEDED);
    const cancel = new AbortController();
    this.#timers.set(key, { due, cancel });
    clock.sleep(delay, cancel.signal).then(
      () => {
        this.#timers.delete(key);
        this.add(key, priority);
      },
      () => {},
    );
  }

  /** Gives a key's worker to the next key. The key stays in progress until its handler ends, so it never runs twice. */
  freeWorker(key: string): void {
    if (this.#working.delete(key)) this.#dispatch();
  }

  /** Cancels the key's timer and resets its backoff. */
  forget(key: string): void {
    this.#timers.get(key)?.cancel.abort(NO_LONGER_NEEDED);
    this.#timers.delete(key);
    this.#failures.delete(key);
  }

  /** Requeues every key that is in backoff. */
  retryFailed(): void {
    for (const key of this.#failures.keys()) this.add(key, 'resync');
  }

  /** Resolves when no key is waiting or being worked on. Keys with a timer do not count. */
  async untilIdle(): Promise<void> {
    while (this.#active.size > 0 || this.depth > 0) await this.#idle.promise;
  }

  #dispatch(): void {
    const { workers, mostInProgress = workers } = this.#options;
    while (this.#working.size < workers && this.#active.size < mostInProgress && this.depth > 0) {
      const priority = this.#waiting.change.size > 0 ? 'change' : 'resync';
      const keys = this.#waiting[priority];
      const [key = ''] = keys;
      keys.delete(key);
      this.#active.set(key, undefined);
      this.#working.add(key);
      void this.#work(key, priority);
    }
    if (this.#active.size > 0) return;
    this.#idle.resolve();
    this.#idle = deferred();
  }

  async #work(key: string, priority: Priority): Promise<void> {
    const { handle, onError, clock, signal, firstBackoff, longestBackoff } = this.#options;
    // Resyncs that send no request would otherwise run back to back, and starve the watches.
    if (priority === 'resync') await yieldToEventLoop();
    const queuedAt = this.#queuedAt.get(key) ?? clock.now();
    try {
      await handle(key, queuedAt);
      this.#failures.delete(key);
    } catch (error) {
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      this.addAfter(key, backoff(failures, firstBackoff, longestBackoff));
      if (!signal.aborted) onError(key, error);
    }
    const again = this.#active.get(key);
    this.#active.delete(key);
    this.#working.delete(key);
    if (again && !signal.aborted) this.#waiting[again].add(key);
    else this.#queuedAt.delete(key);
    this.#dispatch();
  }
}
