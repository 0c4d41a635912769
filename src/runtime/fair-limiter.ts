import { scoped } from '../base/async.ts';
import { onAbort, type Clock } from '../base/clock.ts';
import { getOrSet } from '../base/collections.ts';

export interface FairLimiterOptions {
  readonly clock: Clock;
  readonly slots: number;
  /** A task that takes longer, in milliseconds, runs on but gives up its slot, so that slow ones delay no other. */
  readonly patience: number;
}

/** Bounds how many tasks start at once. Tenants take turns, so that one with a long queue delays no other. */
export class FairLimiter {
  readonly #options: FairLimiterOptions;
  /** By tenant, in the order of their turns. */
  readonly #waiting = new Map<string, Set<() => void>>();
  #running = 0;

  constructor(options: FairLimiterOptions) {
    this.#options = options;
  }

  /** Rejects if the signal is aborted before the task's turn. */
  async run<Result>(tenant: string, signal: AbortSignal, task: () => Promise<Result>): Promise<Result> {
    await this.#acquire(tenant, signal);
    const { clock, patience } = this.#options;
    return scoped(undefined, (ended) => {
      const release = (): void => this.#release();
      clock.sleep(patience, ended).then(release, release);
      return task();
    });
  }

  async #acquire(tenant: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.#running < this.#options.slots) {
      this.#running++;
      return;
    }
    await new Promise<void>((resolve, reject) => {
      const queue = getOrSet(this.#waiting, tenant, () => new Set<() => void>());
      const start = (): void => {
        forget();
        resolve();
      };
      const forget = onAbort(signal, (reason) => {
        queue.delete(start);
        reject(reason);
      });
      queue.add(start);
    });
  }

  /** Hands the slot to the next tenant that waits, who then goes to the back. */
  #release(): void {
    for (const [tenant, queue] of this.#waiting) {
      const [start] = queue;
      this.#waiting.delete(tenant);
      if (!start) continue;
      queue.delete(start);
      if (queue.size > 0) this.#waiting.set(tenant, queue);
      return start();
    }
    this.#running--;
  }
}
