import { limiter } from '../base/async.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import { AppNotFoundError } from '../engine/model/app.ts';
import { isStuck, type AppStatus } from '../engine/status.ts';
import type { ConnectedTarget, UnreachableTarget } from './connect.ts';
import { latestOf } from './rollout/rollout.ts';
import { statusIn } from './rollout/soak.ts';

/**
 * - `written`: applied, but not all ready.
 * - `behind`: the latest rollout stopped before it came here.
 * - `absent`: the app is not there.
 */
export type ClusterStatusState = 'ready' | 'written' | 'drifted' | 'failed' | 'behind' | 'absent' | 'unreachable';

export interface ClusterStatus extends Partial<AppStatus> {
  readonly cluster: string;
  readonly state: ClusterStatusState;
  readonly reason?: string;
}

const CLUSTERS_AT_ONCE = 10;

export async function fleetStatus(
  reached: readonly ConnectedTarget[],
  unreachable: readonly UnreachableTarget[],
  options: { signal: AbortSignal; protectable?: readonly string[] | undefined },
): Promise<ClusterStatus[]> {
  const limit = limiter(CLUSTERS_AT_ONCE);
  const outcomes = await Promise.all(
    reached.map(async (contact) => ({
      cluster: contact.target.name,
      outcome: await limit(() => statusIn(contact, options.signal, options.protectable)).catch((error: unknown) => {
        if (!(error instanceof TrueupError) || options.signal.aborted) throw error;
        return error;
      }),
    })),
  );
  const latest = latestOf(
    outcomes.map(({ outcome }) => (outcome instanceof Error ? undefined : outcome.revision?.rollout)),
  );
  const statuses = outcomes.map(({ cluster, outcome }): ClusterStatus => {
    if (outcome instanceof AppNotFoundError) return { cluster, state: 'absent' };
    if (outcome instanceof Error) return { cluster, state: 'unreachable', reason: messageOf(outcome) };
    const { revision, drifted, lastRun, objects } = outcome;
    // A revision with no mark was made by a sync, which keeps to no rollout of ours.
    const isBehind =
      latest?.clusters.includes(cluster) && (revision?.rollout ? revision.rollout.id !== latest.id : false);
    const hasFailed =
      lastRun === 'failed' || isStuck(outcome) || objects.some(({ state, kept }) => state === 'failed' && !kept);
    const state = drifted
      ? 'drifted'
      : hasFailed
        ? 'failed'
        : isBehind
          ? 'behind'
          : outcome.ready && lastRun === 'succeeded'
            ? 'ready'
            : 'written';
    return { ...outcome, cluster, state };
  });
  return [
    ...statuses,
    ...unreachable.map(({ target: member, reason }): ClusterStatus => ({
      cluster: member.name,
      state: 'unreachable',
      reason,
    })),
  ];
}
