import { backoff } from '../base/clock.ts';
import type { LoopContext } from '../base/retry.ts';
import { hasStatus } from './api-error.ts';

export interface ConflictRetryOptions {
  /** How often to try in all. The default is 10. */
  readonly attempts?: number;
  /** Which errors a fresh read may cure. The default is HTTP 409. */
  readonly isConflict?: (error: unknown) => boolean;
}

/**
 * Repeats `task` while it fails with a conflict, and throws the last error once the attempts are used up. `task` gets
 * the number of conflicts so far, and must read the object again if that is not 0.
 */
export async function retryOnConflict<T>(
  { clock, signal }: LoopContext,
  task: (conflicts: number) => Promise<T>,
  { attempts = 10, isConflict = (error) => hasStatus(error, 409) }: ConflictRetryOptions = {},
): Promise<T> {
  for (let conflicts = 0; ; conflicts++) {
    try {
      return await task(conflicts);
    } catch (error) {
      if (!isConflict(error) || conflicts + 1 >= attempts) throw error;
    }
    // One conflict is usually a stale read. More mean a busy writer, which a pause lets finish.
    if (conflicts > 0) await clock.sleep(backoff(conflicts - 1, 20, 1000), signal);
  }
}
