// A sync carries out an approval, a resume or a prune, and reports no steps. They are read from the app's status.

import type { Change, ClusterStatus, ObjectRef, ObjectStatus } from '../api/types.ts';

type Snapshot = Pick<ClusterStatus, 'objects' | 'sync' | 'revision' | 'lastRun'>;

/** A status is given only once the object has been written. Until then it is that of the old object. */
export type SyncStep = 'queued' | 'writing' | 'gone' | { readonly failure: string } | ObjectStatus;

const keyOf = ({ group, kind, namespace, name }: ObjectRef) => [group, kind, namespace, name].join('/');
const byKey = ({ objects = [] }: Snapshot) => new Map(objects.map((status) => [keyOf(status.object), status]));

/** `before` is the cluster's status when the plan was confirmed. */
export function syncProgress(before: Snapshot, now: Snapshot): (change: Pick<Change, 'action' | 'object'>) => SyncStep {
  const [earlier, statuses] = [byKey(before), byKey(now)];
  const hasRevision = now.revision ? now.revision.number !== before.revision?.number : !now.sync?.waiting;
  const isRecorded = hasRevision && now.lastRun !== 'running';
  const pending = now.lastRun === 'running' ? 'writing' : 'queued';
  return ({ action, object }) => {
    const key = keyOf(object);
    const status = statuses.get(key);
    const problem = now.sync?.problems.find((one) => one.object && keyOf(one.object) === key);
    if (problem) return { failure: problem.message };
    if (action === 'delete' || action === 'release') {
      if (!now.objects) return pending;
      return !status ? 'gone' : status.state === 'terminating' ? status : pending;
    }
    if (!status || status.state === 'missing' || status.drift) return pending;
    const isRepaired = earlier.get(key)?.drift !== undefined;
    const isApplied = isRecorded && now.lastRun === 'succeeded' && !now.sync?.refused;
    return action === 'create' || isRepaired || isApplied ? status : pending;
  };
}
