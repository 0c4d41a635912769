import type { ObjectRef, Problem } from '../../base/errors.ts';
import type { Action, Counts } from '../model/changes.ts';
import type { HookOutcome } from '../model/hook.ts';
import type { Plan } from '../plan/plan.ts';

/** What became of one object. */
export interface Outcome {
  readonly object: ObjectRef;
  /** What was done; if the state is not `done`, what was planned. */
  readonly action: Action;
  /** `skipped`: not tried. `unknown`: sent, but the run was aborted before the answer came. */
  readonly state: 'done' | 'failed' | 'skipped' | 'unknown';
  readonly reason?: string;
  /** The kind of reason, as the code of a `Problem`. */
  readonly code?: string;
}

/** How a run ended. */
export interface ApplyResult {
  readonly state: 'succeeded' | 'failed' | 'aborted';
  /** One for each change of the plan. */
  readonly outcomes: readonly Outcome[];
  /** Of the outcomes that are `done`. */
  readonly counts: Counts;
  readonly problems: readonly Problem[];
  /** The hooks that ran, if any did. */
  readonly hooks?: readonly HookOutcome[];
  /** After a change: what each chart has to tell its users, without Secrets' values. */
  readonly notes?: readonly { readonly release: string; readonly text: string }[];
}

/** What happens in one cluster. */
export type ExecutionEvent =
  /** Another run holds the app's Lease. */
  | { readonly type: 'locked'; readonly holder: string }
  /** The app changed before this run got the Lease. This plan is the one that runs. */
  | { readonly type: 'replanned'; readonly plan: Plan }
  /** A change was made, failed or was skipped. Objects that need no write have no event. */
  | ({ readonly type: 'outcome' } & Outcome)
  /** A hook that is waited for has been started, or any hook has ended. This also ends its `waiting`. */
  | ({ readonly type: 'hook' } & HookOutcome)
  /** Sent again whenever the message changes. */
  | { readonly type: 'waiting'; readonly object: ObjectRef; readonly message: string }
  /** The wait for an object is over: it is ready, or gone, as was wanted. */
  | { readonly type: 'settled'; readonly object: ObjectRef; readonly state: 'ready' | 'gone' }
  | { readonly type: 'warning'; readonly warning: Problem }
  /** Always the last. Unless the run succeeded, the stream then throws. */
  | { readonly type: 'finished'; readonly result: ApplyResult };
