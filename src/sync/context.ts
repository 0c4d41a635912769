import type { App } from '../engine/model/app.ts';
import type { Client } from '../kube/client.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { SyncConfig } from './options.ts';
import type { SyncRecorder } from './status/recorder.ts';

/** The dependencies that the parts of an `AppSync` share. */
export interface SyncContext {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly app: App;
  /** Prefixes the names of the work queues in metrics. */
  readonly name: string;
  readonly config: SyncConfig;
  readonly recorder: SyncRecorder;
  /** False if the sync only reports, is paused, or has not yet read whether it is paused. */
  readonly mayWrite: () => boolean;
}
