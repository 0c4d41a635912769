// The word, shape and colour of every state that the API reports.

import type { AppRow, ClusterState, ClusterStatus, ObjectStatus, Revision } from '../api/types.ts';
import type { IconName } from '../ui/icon.tsx';
import type { Look, Tone } from '../ui/status.tsx';

const look =
  (icon: IconName, tone: Tone) =>
  (label: string): Look => ({ label, icon, tone });
export const good = look('ok', 'good');
export const bad = look('failed', 'bad');
export const warning = look('warning', 'warn');
export const busy = look('progress', 'busy');
const waiting = look('waiting', 'warn');
export const queued = look('waiting', 'quiet');
export const none = look('none', 'quiet');
const unknown = look('unknown', 'quiet');

export const DRIFTED = look('drift', 'warn')('Drifted');

export const ATTENTION: Record<AppRow['attention'], Look> = {
  trouble: bad('Trouble'),
  waiting: waiting('Waiting'),
  busy: busy('In progress'),
  none: good('Fine'),
};

export const HEALTH: Record<AppRow['health'], Look> = {
  healthy: good('Healthy'),
  progressing: busy('Progressing'),
  degraded: bad('Degraded'),
  suspended: look('paused', 'quiet')('Suspended'),
  unknown: unknown('Unknown'),
};

export const SYNC: Record<AppRow['sync'], Look> = {
  running: look('refresh', 'good')('Auto-sync'),
  none: none('No sync'),
  paused: look('paused', 'warn')('Paused'),
  held: waiting('Held'),
  refused: bad('Refused'),
  'rolled-back': look('undo', 'warn')('Rolled back'),
  failing: bad('Failing'),
  stopped: none('Stopped'),
  dead: bad('Dead'),
  unknown: unknown('Unknown'),
};

export const OBJECT: Record<ObjectStatus['state'], Look> = {
  ready: good('Ready'),
  progressing: busy('Progressing'),
  failed: bad('Failed'),
  terminating: busy('Terminating'),
  missing: bad('Missing'),
  unknown: unknown('Unknown'),
};

export const CLUSTER: Record<ClusterStatus['state'] | ClusterState, Look> = {
  ready: good('Ready'),
  written: busy('Written'),
  drifted: DRIFTED,
  failed: bad('Failed'),
  behind: waiting('Behind'),
  absent: none('Absent'),
  unreachable: look('offline', 'bad')('Unreachable'),
  queued: queued('Queued'),
  writing: busy('Writing'),
  soaking: busy('Soaking'),
  unchanged: good('Unchanged'),
  removed: good('Removed'),
  halted: warning('Halted'),
};

const REVISION: Record<Revision['state'], Look> = {
  succeeded: good('Succeeded'),
  failed: bad('Failed'),
  waiting: busy('Waiting'),
};

/** A sync does not wait, so its run succeeds whether or not the objects become ready. */
export function revisionLook({ state, ready }: Pick<Revision, 'state' | 'ready'>): Look {
  return state === 'succeeded' && ready === false ? warning('Not ready') : REVISION[state];
}

/** One look for an object, where there is no room for its readiness and its drift. */
export function lookOf({ state, drift, kept, protected: protection }: ObjectStatus): Look {
  if (kept) return none('Kept');
  return state === 'ready' && drift && !protection ? DRIFTED : OBJECT[state];
}
