import { backoff, type Clock } from './clock.ts';

/** Where a loop gets its time, and what ends it. A `Client` is one. */
export interface LoopContext {
  readonly clock: Clock;
  readonly signal?: AbortSignal | undefined;
}

/** Pauses that double, with jitter, from `first` up to `longest` milliseconds. */
export interface Backoff {
  readonly first: number;
  readonly longest: number;
}

export interface PollOptions {
  /** The pause between two checks: fixed, in milliseconds, or growing. */
  readonly interval: number | Backoff;
  /** A time on the context's clock. The default is never. */
  readonly deadline?: number | undefined;
}

type NoDeadline = { readonly deadline?: undefined };
type Check<T> = () => Promise<T | undefined | false> | T | undefined | false;

/**
 * Calls `check`, at once and then after each pause, until it returns something other than `undefined` or `false`.
 * Returns that, or `undefined` if a check made at the deadline still fails. An error from `check` ends the polling.
 */
export function pollUntil<T>(context: LoopContext, options: PollOptions & NoDeadline, check: Check<T>): Promise<T>;
export function pollUntil<T>(context: LoopContext, options: PollOptions, check: Check<T>): Promise<T | undefined>;
export async function pollUntil<T>(
  { clock, signal }: LoopContext,
  { interval, deadline = Infinity }: PollOptions,
  check: Check<T>,
): Promise<T | undefined> {
  for (let attempt = 0; ; attempt++) {
    const result = await check();
    if (result !== undefined && result !== false) return result;
    if (clock.now() >= deadline) return undefined;
    const pause = typeof interval === 'number' ? interval : backoff(attempt, interval.first, interval.longest);
    await clock.sleep(Math.min(pause, deadline - clock.now()), signal);
  }
}

/** Repeats `task` until it succeeds or the signal is aborted. `onError` is awaited, and may throw to end it. */
export async function retryForever<T>(
  { clock, signal }: LoopContext,
  { first, longest, onError }: Backoff & { readonly onError: (error: unknown) => unknown },
  task: () => Promise<T>,
): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await task();
    } catch (error) {
      signal?.throwIfAborted();
      await onError(error);
    }
    await clock.sleep(backoff(attempt, first, longest), signal);
  }
}
