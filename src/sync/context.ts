import type { App } from '../engine/model/app.ts';
import type { Policy } from '../engine/model/policy.ts';
import type { PlanOptions } from '../engine/plan/library.ts';
import type { ApplyOptions } from '../engine/run/apply.ts';
import type { Client } from '../kube/client.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { MaxPrune } from './prune-limit.ts';
import type { SyncRecorder } from './status/recorder.ts';

export interface SyncOptions
  extends
    Omit<PlanOptions, 'objects' | 'readiness' | 'description' | 'signal' | 'app' | 'namespace'>,
    Pick<ApplyOptions, 'wait' | 'timeout' | 'history'> {
  /** Where the source is, for people. */
  readonly sourceName: string;
  readonly reportOnly?: boolean | undefined;
  /** The only components that it may write, also from the history. */
  readonly component?: readonly string[] | undefined;
  readonly missingJobs?: Policy['missingJobs'];
  readonly maxPrune?: MaxPrune | undefined;
  readonly rollbackOnFailure?: boolean | undefined;
}

/** What the parts of one app's sync in one cluster have in common. */
export interface SyncContext {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly app: App;
  /** For metrics. */
  readonly name: string;
  readonly options: SyncOptions;
  readonly recorder: SyncRecorder;
  /** False while it is paused, or only reports. */
  readonly mayWrite: () => boolean;
}
