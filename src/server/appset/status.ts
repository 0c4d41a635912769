// An AppSet's status. Pure.

import { describeProblem, type Problem } from '../../base/errors.ts';
import { conditionsFor, sentenceOf } from '../status.ts';
import type { AppSetObject, AppSetStatus } from './types.ts';

/** Each reason, with the one condition that is true. */
const REASONS = {
  Generated: 'Ready',
  Progressing: 'Reconciling',
  GeneratorFailed: 'Stalled',
  InvalidSpec: 'Stalled',
  ApplyFailed: 'Stalled',
  PruneHeld: 'Stalled',
} as const;

/** The fields that it does not have stay as they are. */
export interface AppSetVerdict extends Pick<AppSetStatus, 'apps' | 'heldPrune' | 'refresh'> {
  readonly reason: keyof typeof REASONS;
  readonly message: string;
}

export function statusOf(appSet: AppSetObject, { reason, ...verdict }: AppSetVerdict, now: number): AppSetStatus {
  const message = sentenceOf(verdict.message);
  const conditions = conditionsFor(appSet, (type) => REASONS[reason] === type, { reason, message }, now);
  const status = { ...appSet.status, ...verdict, message, conditions, observedGeneration: appSet.metadata.generation };
  return Object.fromEntries(Object.entries(status).filter(([, value]) => value !== undefined));
}

export function failure(reason: AppSetVerdict['reason'], problems: readonly Problem[]): AppSetVerdict {
  const more = problems.length > 1 ? ` (and ${problems.length - 1} more)` : '';
  return { reason, message: problems.slice(0, 1).map(describeProblem).join() + more };
}
