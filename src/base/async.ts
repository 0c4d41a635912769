import { setMaxListeners } from 'node:events';
import { onAbort, type Clock } from './clock.ts';
import { problemsOf, TrueupError } from './errors.ts';

/** Runs a task once fewer than the limit are running, in the order of the calls. */
export type Limiter = <T>(task: () => Promise<T>) => Promise<T>;

export function limiter(limit: number): Limiter {
  const waiting: ((() => void) | undefined)[] = [];
  let next = 0;
  let running = 0;
  return async (task) => {
    if (running < limit) running++;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      return await task();
    } finally {
      const wake = waiting[next];
      if (wake) {
        waiting[next++] = undefined;
        wake();
      } else {
        running--;
        next = waiting.length = 0;
      }
    }
  };
}

/** The reason for aborting what is no longer needed. Making a new one each time would capture a stack for nobody. */
export const NO_LONGER_NEEDED = new DOMException('This operation was aborted', 'AbortError');

/** A controller that also aborts with any parent, and that many tasks may listen to. Abort it when done. */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  for (const parent of parents) {
    const unsubscribe = onAbort(parent, (reason) => child.abort(reason));
    onAbort(child.signal, unsubscribe);
  }
  return child;
}

/** Each pair is combined once, so that asking again adds no listener to a long-lived signal. */
const combinedSignals = new WeakMap<AbortSignal, WeakMap<AbortSignal, AbortSignal>>();

/**
 * A signal that aborts with either, and then stops listening to the other. `AbortSignal.any` is not used because on
 * Node 20 a long-lived source keeps a record of every signal that was made from it.
 */
export function anySignal(a: AbortSignal | undefined, b: AbortSignal | undefined): AbortSignal | undefined {
  if (!a || !b || a === b) return a ?? b;
  const withA = combinedSignals.get(b) ?? new WeakMap<AbortSignal, AbortSignal>();
  const signal = withA.get(a) ?? childController(a, b).signal;
  combinedSignals.set(b, withA.set(a, signal));
  return signal;
}

/** Runs `task` with a signal that is aborted when it ends, so that nothing it started outlives it. */
export async function scoped<T>(
  parent: AbortSignal | undefined,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const scope = childController(parent);
  try {
    scope.signal.throwIfAborted();
    return await task(scope.signal);
  } finally {
    scope.abort(NO_LONGER_NEEDED);
  }
}

export function untilAborted(signal: AbortSignal | undefined): Promise<unknown> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

/** Waits for work that others share, or that cannot be told to stop. An abort ends the wait, and the work goes on. */
export function unlessAborted<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, reject);
    void work.then(resolve, reject).finally(forget);
  });
}

/** The result of `task`, or undefined if it takes longer than `milliseconds`, in which case it is aborted. */
export function withTimeout<T>(
  clock: Clock,
  milliseconds: number,
  parent: AbortSignal | undefined,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  return scoped(parent, (signal) =>
    Promise.race([task(signal), clock.sleep(milliseconds, signal).then(() => undefined)]),
  );
}

/** Marks a promise that is awaited later, or never, so that an early rejection does not end the process. */
export function inBackground<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** Like `Promise.all`, but waits for every promise, and throws the problems of all that failed. */
export async function allOrProblems<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  const outcomes = await Promise.allSettled(promises);
  const errors = outcomes.flatMap((outcome): unknown[] => (outcome.status === 'rejected' ? [outcome.reason] : []));
  for (const error of errors) if (!(error instanceof TrueupError)) throw error;
  if (errors.length > 0) throw new TrueupError([...new Set(errors)].flatMap(problemsOf));
  return Promise.all(promises);
}

export function deferred<T = void>(): { promise: Promise<T>; resolve(this: void, value: T): void } {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}

/**
 * Turns a task that emits events into a stream. The task never waits for the reader. A reader that leaves early
 * aborts the task, and waits until it has cleaned up.
 */
export async function* eventStream<Event>(
  parent: AbortSignal | undefined,
  task: (emit: (event: Event) => void, signal: AbortSignal) => Promise<void>,
): AsyncGenerator<Event, void> {
  const scope = childController(parent);
  const queue: Event[] = [];
  let arrival = deferred();
  let running = true;
  const emit = (event: Event): void => {
    queue.push(event);
    arrival.resolve();
  };
  const outcome = inBackground(
    task(emit, scope.signal).finally(() => {
      running = false;
      arrival.resolve();
    }),
  );
  try {
    while (running || queue.length > 0) {
      if (queue.length === 0) await arrival.promise;
      arrival = deferred();
      yield* queue.splice(0);
    }
    await outcome;
  } finally {
    scope.abort(NO_LONGER_NEEDED);
    await outcome.catch(() => {});
  }
}
