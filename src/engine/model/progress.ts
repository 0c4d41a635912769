import type { Clock } from '../../base/clock.ts';
import type { ObjectRef, Problem } from '../../base/errors.ts';

/** The events that a write or a wait reports while it is under way. */
export type ProgressEvent =
  | { readonly type: 'waiting'; readonly object: ObjectRef; readonly message: string }
  | { readonly type: 'settled'; readonly object: ObjectRef; readonly state: 'ready' | 'gone' }
  | { readonly type: 'warning'; readonly warning: Problem };

/** Where a wait reports, and when it must give up. */
export interface Progress {
  readonly emit: (event: ProgressEvent) => void;
  /** When a wait that starts now must end: at the run's own deadline if it has one, else after `timeout`. */
  readonly deadline: (timeout?: number) => number;
}

export const DEFAULT_WAIT_TIMEOUT = 5 * 60_000;

/** Emits `waiting` for one object, but only when the message has changed. */
export function waitingReporter({ emit }: Progress, object: ObjectRef): (message: string) => void {
  let last: string | undefined;
  return (message) => {
    if (message !== last) emit({ type: 'waiting', object, message });
    last = message;
  };
}

/** For work outside a run, where nobody follows the waits. */
export function warningsOnly(clock: Clock, warn: (warning: Problem) => void, longestWait = Infinity): Progress {
  return {
    emit: (event) => event.type === 'warning' && warn(event.warning),
    deadline: (timeout = DEFAULT_WAIT_TIMEOUT) => clock.now() + Math.min(timeout, longestWait),
  };
}
