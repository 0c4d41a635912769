// What a program learns of a run.

import type { ClusterState } from '../app/cluster-states.ts';
import { TrueupError } from '../base/errors.ts';
import type { HookOutcome } from '../engine/model/hook.ts';
import type { ApplyResult, ExecutionEvent, Outcome } from '../engine/run/events.ts';

/** In a fleet, it also names the cluster that it is about. */
type InCluster<Item> = Item & { readonly cluster?: string | undefined };

/** How a run ended, in all of its clusters together. */
export interface RunResult extends ApplyResult {
  readonly outcomes: readonly InCluster<Outcome>[];
  readonly hooks?: readonly InCluster<HookOutcome>[];
  readonly notes?: readonly InCluster<{ readonly release: string; readonly text: string }>[];
  /** In a fleet: how far each cluster of the plan has come. */
  readonly clusters?: readonly { readonly cluster: string; readonly state: ClusterState }[];
  /** What `rollbackOnFailure` did, if it had something to return to. */
  readonly rollback?: RunResult;
}

/** Later releases may add types; pass over those that you do not know. */
export type ApplyEvent =
  | InCluster<Exclude<ExecutionEvent, { readonly type: 'finished' }>>
  /** A cluster of a fleet has a new state. */
  | { readonly type: 'progress'; readonly cluster: string; readonly state: ClusterState }
  /** The run has failed, and the events that follow are about its rollback. */
  | { readonly type: 'rollingBack' }
  /** The last event of a run that has started. Unless the run succeeded, the stream then throws. */
  | { readonly type: 'finished'; readonly result: RunResult };

/** A run has started and failed, so some of it may have been written. `result` says what. */
export class RunError extends TrueupError {
  readonly result: RunResult;

  /** @internal */
  constructor(result: RunResult) {
    super(result.problems);
    this.result = result;
  }
}
