// What `status` and `list` say about a sync. Its stored status is checked against its Lease and the app's history, since
// the process may be gone, and others may have changed the app.

import { plural } from '../base/collections.ts';
import { describeProblem, messageOf } from '../base/errors.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { checkLease } from '../kube/heartbeat.ts';
import { APPS, LEASES } from '../kube/resource.ts';
import { at, stringAt } from '../objects/data/values.ts';
import type { App } from './model/app.ts';
import { commitInForce, rolledBackDigest, type StoredRevision } from './record/history.ts';
import { readSyncRecord, syncRecordName, type SyncRecord } from './record/sync-record.ts';
import type { SyncStatus, WaitingSource } from './record/sync-status.ts';

export type CheckedSyncStatus = SyncStatus & { readonly paused?: string };

/**
 * - `none`: no sync has run for the app.
 * - `running`: it enforces its source.
 * - `refused`, `rolled-back`: it enforces an earlier version than the source's latest.
 * - `held`: a prune waits for an operator, or the source's latest version waits for an approval, a window or another app.
 * - `failing`: some objects cannot be written.
 * - `stopped`: it ended cleanly.
 * - `dead`: it was killed, or cannot reach the cluster.
 * - `unknown`: its record or its Lease cannot be read.
 */
export type SyncState =
  | 'none'
  | 'running'
  | 'paused'
  | 'refused'
  | 'rolled-back'
  | 'held'
  | 'failing'
  | 'stopped'
  | 'dead'
  | 'unknown';

const NO_LEASE = 'it has no Lease, since it runs an earlier release of trueup or is not allowed to write Leases';

/** @internal Undefined if no sync has published a status. */
export async function checkSyncStatus(
  client: Client,
  app: App,
  record: SyncRecord | undefined,
  history: readonly StoredRevision[],
): Promise<CheckedSyncStatus | undefined> {
  if (!record?.status) return undefined;
  const { digest, renewsLease: _, pausedPlan: __, ...status } = record.status;
  const liveness = status.state === 'stopped' ? {} : await livenessOf(client, app, record.status);
  const report: CheckedSyncStatus = {
    ...status,
    ...(status.waiting && { waiting: { ...status.waiting, plan: undefined } }),
    ...liveness,
    ...(record.paused && { paused: record.paused }),
  };

  const latest = history.at(-1);
  const isEnforcing = report.state !== 'stopped' && record.paused === undefined;
  // A sync that may write undoes another run within moments, and publishes its digest only after its own.
  const hasOtherRevision = !isEnforcing && (digest && latest ? digest !== latest.digest : Boolean(status.pending));
  const isRolledBack = wasSourceRolledBack(status) && (isEnforcing || rolledBackDigest(history) !== undefined);
  if (hasOtherRevision)
    return { ...report, commit: commitInForce(history), sourceCommit: status.commit, differsFromSource: true };
  return isRolledBack || (status.pending && !isEnforcing) ? { ...report, differsFromSource: true } : report;
}

async function livenessOf(client: Client, app: App, { owner, renewsLease }: SyncStatus): Promise<Partial<SyncStatus>> {
  if (owner && !owner.lease) return { unconfirmed: `the App ${owner.namespace}/${owner.name} is in another cluster` };
  const name = owner?.lease ?? syncRecordName(app);
  try {
    // The App may have been deleted or suspended while no server ran.
    const object = owner && (await client.get(APPS, owner));
    if (owner && (object?.metadata.uid !== owner.uid || at(object, 'spec.suspend'))) return { state: 'stopped' };
    // A sync that does not say whether it renews a Lease does so only as a leader.
    if (!(renewsLease ?? stringAt(await client.get(LEASES, name), 'spec.holderIdentity')))
      return { unconfirmed: NO_LEASE };
    const { isRenewed, renewTime } = await checkLease(client, name);
    if (isRenewed) return {};
    const hasJustStopped = (await readSyncRecord(client, app))?.status?.state === 'stopped';
    return { state: 'stopped', ...(!hasJustStopped && { dead: { lastRenewed: renewTime?.replace(/\.\d+/, '') } }) };
  } catch (error) {
    tolerate(403)(error);
    return { unconfirmed: messageOf(error) };
  }
}

/** @internal */
export function wasSourceRolledBack({ refused }: Pick<SyncStatus, 'refused'>): boolean {
  return refused?.problems.some(({ code }) => code === 'RolledBack' || code === 'RollbackHolds') ?? false;
}

/** @internal */
export function wasRolledBackByHand({ refused }: Pick<SyncStatus, 'refused'>): boolean {
  return refused?.problems[0]?.code === 'RollbackHolds';
}

/** @internal */
export function describeWait({ commit, message }: WaitingSource): string {
  return `${commit ? `commit ${commit}` : 'the source'} ${message}`;
}

/** @internal Whether the sync needs an operator: it has died, or it runs and cannot bring the app in step. */
export function needsOperator(sync: CheckedSyncStatus | undefined): boolean {
  if (sync?.state === 'stopped') return sync.dead !== undefined;
  return Boolean(sync?.refused ?? sync?.heldPrune ?? sync?.problems.length);
}

/** @internal */
export function describeDeath({ lastRenewed }: NonNullable<SyncStatus['dead']>): string {
  return `it has not renewed its Lease${lastRenewed ? ` since ${lastRenewed}` : ''}, so it was killed or cannot reach the cluster`;
}

/** @internal The one state that matters most, and the reason for it. */
export function summariseSync(sync: CheckedSyncStatus): [SyncState, string?] {
  const { state, dead, paused, unconfirmed, refused, waiting, heldPrune, problems, differsFromSource } = sync;
  const notes = [paused && `paused since ${paused}`, differsFromSource && 'the cluster differs from the source'];
  const reason = (...first: (string | undefined)[]) => [...first, ...notes].filter(Boolean).join('; ') || undefined;
  const subject = refused?.commit ? `commit ${refused.commit}` : 'the source';
  const refusal =
    refused &&
    [
      `${subject} ${wasSourceRolledBack(sync) ? 'was rolled back' : 'is refused'}`,
      ...refused.problems.slice(0, 1).map(describeProblem),
    ].join(': ');
  if (dead) return ['dead', reason(describeDeath(dead))];
  if (state === 'stopped') return ['stopped', reason()];
  if (paused) return ['paused', reason(refusal)];
  if (refused) return [wasSourceRolledBack(sync) ? 'rolled-back' : 'refused', reason(refusal)];
  if (problems[0]) return ['failing', describeProblem(problems[0])];
  if (heldPrune) return ['held', `a prune of ${plural(heldPrune.count, 'object')} is held back`];
  if (waiting) return ['held', describeWait(waiting)];
  return unconfirmed ? ['unknown', `the sync may not be running: ${unconfirmed}`] : ['running'];
}
