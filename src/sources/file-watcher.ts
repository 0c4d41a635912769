// Waits for tracked files to change, by polling: see file-tracker.ts for why notifications will not do.

import type { LoopContext } from '../base/retry.ts';
import type { FileTracker } from './file-tracker.ts';

/** How long files must be left alone before they count as completely written. */
export const FILE_DEBOUNCE = 250;
const POLL_INTERVAL = 250;
/** However many files there are, polling them takes no more than this share of the time. */
const MAX_POLL_SHARE = 0.02;

/** Resolves to true as soon as a tracked file has changed, or to false after `timeout` milliseconds. */
export async function changesWithin(
  { clock, signal }: LoopContext,
  tracker: FileTracker,
  timeout: number,
): Promise<boolean> {
  for (let pause = POLL_INTERVAL, end = clock.now() + timeout; clock.now() < end;) {
    await clock.sleep(Math.min(pause, end - clock.now()), signal);
    const started = clock.now();
    if (tracker.hasChanged()) return true;
    pause = Math.max(POLL_INTERVAL, (clock.now() - started) / MAX_POLL_SHARE);
  }
  return false;
}

/**
 * Waits for a change, or for `timeout` milliseconds, and then until the files are left alone. Returns a tracker of the
 * same paths in their new state.
 */
export async function waitForFileChange(
  context: LoopContext,
  tracker: FileTracker,
  timeout = Infinity,
): Promise<FileTracker> {
  await changesWithin(context, tracker, timeout);
  do tracker = tracker.again();
  while (await changesWithin(context, tracker, FILE_DEBOUNCE));
  return tracker;
}
