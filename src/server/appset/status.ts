// An AppSet's status. Pure.

import { describeProblem, type Problem } from '../../base/errors.ts';
import { conditionFor } from '../../objects/conditions.ts';
import type { AppSetObject, AppSetStatus } from './types.ts';

/** The reason of the `Ready` condition, and which other condition is true with it. */
const REASONS = {
  Generated: undefined,
  Progressing: 'Reconciling',
  GeneratorFailed: 'Stalled',
  InvalidSpec: 'Stalled',
  ApplyFailed: 'Stalled',
  PruneHeld: 'Stalled',
} as const;

const MAX_MESSAGE_LENGTH = 1024;

/** The fields that it does not have stay as they are. */
export interface AppSetVerdict extends Pick<AppSetStatus, 'apps' | 'heldPrune' | 'refresh'> {
  readonly reason: keyof typeof REASONS;
  readonly message: string;
}

export function statusOf(appSet: AppSetObject, { reason, ...verdict }: AppSetVerdict, now: number): AppSetStatus {
  const message = verdict.message.replace(/\s+/g, ' ').slice(0, MAX_MESSAGE_LENGTH);
  const other = REASONS[reason];
  const updates = [{ type: 'Ready', holds: !other }, ...(other ? [{ type: other, holds: true }] : [])];
  const conditions = updates.map((update) => conditionFor(appSet, { ...update, reason, message }, now));
  const status = { ...appSet.status, ...verdict, message, conditions, observedGeneration: appSet.metadata.generation };
  return Object.fromEntries(Object.entries(status).filter(([, value]) => value !== undefined));
}

export function failure(reason: AppSetVerdict['reason'], problems: readonly Problem[]): AppSetVerdict {
  const more = problems.length > 1 ? ` (and ${problems.length - 1} more)` : '';
  return { reason, message: problems.slice(0, 1).map(describeProblem).join() + more };
}
