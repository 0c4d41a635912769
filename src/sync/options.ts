import type { Policy } from '../engine/model/policy.ts';
import type { PlanOptions } from '../engine/plan/library.ts';
import type { ApplyOptions } from '../engine/run/apply.ts';
import type { MaxPrune } from './plan-filters.ts';

export interface SyncOptions
  extends
    Omit<PlanOptions, 'objects' | 'readiness' | 'description' | 'signal' | 'app' | 'namespace'>,
    Pick<ApplyOptions, 'wait' | 'timeout' | 'history'> {
  /** The paths or the repository, as the log and the status show them. */
  readonly sourceName: string;
  readonly reportOnly?: boolean | undefined;
  /** The only components that the sync may write, from the source or from a stored revision. */
  readonly component?: readonly string[] | undefined;
  readonly missingJobs?: Policy['missingJobs'];
  readonly maxPrune?: MaxPrune | undefined;
  readonly rollbackOnFailure?: boolean | undefined;
}
