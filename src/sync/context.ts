import type { SyncTarget } from './options.ts';
import type { SyncRecorder } from './status/recorder.ts';

/** The dependencies that the parts of an `AppSync` share. */
export interface SyncContext extends SyncTarget {
  readonly signal: AbortSignal;
  /** Prefixes the names of the work queues in metrics. */
  readonly name: string;
  readonly recorder: SyncRecorder;
  /** False if the sync only reports, is paused, or has not yet read whether it is paused. */
  readonly mayWrite: () => boolean;
}
