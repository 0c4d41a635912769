import { onAbort } from '../../base/clock.ts';

/** Waits for work that others share, and which therefore goes on when the signal is aborted. */
export function waitFor<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, reject);
    void work.then(resolve, reject).finally(forget);
  });
}
