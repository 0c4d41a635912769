import type { Limiter } from '../../base/async.ts';
import type { Client } from '../../kube/client.ts';
import type { Progress } from '../model/progress.ts';
import type { PlanData } from '../plan/plan-data.ts';
import type { ResourceManager } from '../resource/manager.ts';
import type { ExecutionEvent } from './events.ts';
import type { RunRecorder } from './run-recorder.ts';

/** What every part of one run shares. */
export interface RunContext extends Progress {
  readonly client: Client;
  readonly emit: (event: ExecutionEvent) => void;
  /** Admits the objects that are written or deleted at once. */
  readonly limit: Limiter;
}

/** What the phases share while they carry out one plan. */
export interface PhaseContext extends RunContext {
  readonly data: PlanData;
  readonly manager: ResourceManager;
  readonly recorder: RunRecorder;
}
