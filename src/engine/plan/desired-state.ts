import type { CommitFinder, Release } from '../record/history.ts';
import type { PlanRequest } from './planner.ts';

/** What an app should be in one cluster, held in memory: a rendering of its source, or a stored revision. */
export interface DesiredState extends Pick<
  PlanRequest,
  'selection' | 'namespaces' | 'readiness' | 'description' | 'restoredRenders'
> {
  readonly objects: readonly object[];
  /** In a fleet: the release to record when this is applied. */
  readonly release?: Release | undefined;
  readonly findCommit?: CommitFinder | undefined;
}
