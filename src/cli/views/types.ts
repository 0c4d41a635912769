// A plan and its run are shown in one of two ways: object by object for one cluster, or cluster by cluster for a fleet.

import type { AppPlan } from '../../app/app-plan.ts';
import type { AppEvent } from '../../app/apply.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import type { Session } from '../session.ts';
import type { Line } from '../terminal/stream.ts';

/** What a deletion is called: an apply prunes. */
export type DeletionVerb = 'prune' | 'delete';

export interface ViewContext {
  readonly session: Session;
  readonly verb: DeletionVerb;
  /** The source is piped in, so an answer has to come from the terminal itself. */
  readonly readsStdin: boolean;
}

export interface PlanView {
  planLines(plan: AppPlan, verb: DeletionVerb): Promise<Line[]>;
  /** Loads the code that asks about the plan and follows its run. */
  loadRunView(context: ViewContext): Promise<RunView>;
}

export interface RunView {
  confirm(plan: AppPlan): Promise<boolean>;
  confirmReplan(plan: Plan): Promise<boolean>;
  show(event: AppEvent): void | Promise<void>;
  /** Takes the live lines away. */
  clear(): void;
}
