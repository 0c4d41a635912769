// The scheduler: decides a source's clusters and replicas from its policy and its current placement. Pure.

import { durationOf } from '../../base/clock.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { stringAt } from '../../objects/data/values.ts';
import { objectKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import {
  divide,
  place,
  replicasOf,
  untolerated,
  whyNotSelected,
  type Candidate,
  type PlacementRule,
  type Taint,
} from '../../placement/index.ts';
import { copyStatusIn } from '../api/federated-object.ts';
import {
  DRAIN_TAINT,
  SCHEDULER_CONTROLLER,
  type ClusterObject,
  type ClusterPlacement,
  type CopyStatus,
  type FederatedObject,
  type PropagationPolicy,
} from '../api/types.ts';

interface SchedulableCluster extends Candidate {
  /** When the cluster stopped being ready, if it is not. */
  readonly downSince: number | undefined;
}

/** One cluster's place in a schedule. */
interface Share extends ClusterPlacement {
  /** The replicas that the copy gets. During a failover, that may be more than its share. */
  readonly running?: number | undefined;
}

export interface ScheduleResult {
  readonly shares: readonly Share[];
  /** Why the last placement is kept, if no policy gave a new one. */
  readonly held?: string;
  /** When the next failover is due. */
  readonly changesAt?: number;
}

const NOT_READY_TAINT = 'trueup.dev/not-ready';

export function toSchedulable(cluster: ClusterObject): SchedulableCluster {
  const ready = conditionOf(cluster, 'Ready');
  const downSince = ready?.status === 'False' ? Date.parse(stringAt(ready, 'lastTransitionTime') ?? '') : undefined;
  return { name: cluster.metadata.name, labels: cluster.metadata.labels, taints: cluster.spec.taints, downSince };
}

function scheduledPlacements(federated: FederatedObject | undefined): Share[] {
  const { placements = [], overrides = [] } = federated?.spec ?? {};
  const patched = overrides.find(({ controller }) => controller === SCHEDULER_CONTROLLER)?.clusters ?? [];
  const placed = placements.find(({ controller }) => controller === SCHEDULER_CONTROLLER)?.placement ?? [];
  return placed.map((share) => ({
    ...share,
    running: patched.find(({ cluster }) => cluster === share.cluster)?.patches[0]?.value as number | undefined,
  }));
}

const sumOf = (shares: readonly Share[]): number => shares.reduce((sum, { replicas = 0 }) => sum + replicas, 0);

export function schedule(
  source: KubeObject,
  policy: PropagationPolicy | undefined,
  clusters: readonly SchedulableCluster[],
  federated: FederatedObject | undefined,
  now: number,
): ScheduleResult {
  const [before, total] = [scheduledPlacements(federated), replicasOf(source)];
  if (!policy) return before.length > 0 ? holdPlacements(before, total, 'no policy selects it') : { shares: [] };
  const { spec: rule } = policy;
  const failoverAfter = rule.failover ? (durationOf(rule.failover.after) ?? Infinity) : Infinity;
  const failsAt = ({ downSince = Infinity }: SchedulableCluster): number => downSince + failoverAfter;
  const candidates = clusters.map((cluster) => {
    const taint: Taint = { key: NOT_READY_TAINT, effect: failsAt(cluster) <= now ? 'NoExecute' : 'PreferNoSchedule' };
    return cluster.downSince === undefined ? cluster : { ...cluster, taints: [...(cluster.taints ?? []), taint] };
  });
  const decisions = place(objectKey(source), total, rule, candidates, (name) => {
    const share = before.find(({ cluster, leaving }) => cluster === name && !leaving);
    return { isThere: share !== undefined, replicas: share?.replicas };
  });
  if (typeof decisions === 'string')
    return holdPlacements(before, total, `the policy ${policy.metadata.name} ${decisions}`);

  const wanted = [...decisions].flatMap(([cluster, { isChosen, replicas }]) =>
    isChosen ? { cluster, replicas, running: replicas } : [],
  );
  const selected = clusters.filter((cluster) => !whyNotSelected(rule, cluster));
  const draining = new Set(selected.filter((cluster) => isOnlyDraining(rule, cluster)).map(({ name }) => name));
  if (!rule.failover && draining.size === 0) return { shares: wanted };
  const failed = new Set(selected.filter((cluster) => failsAt(cluster) <= now).map(({ name }) => name));
  const isCurrent = federated?.status?.observedGeneration === federated?.metadata.generation;
  const isServing = ({ cluster, running = 0 }: Share): boolean =>
    isCurrent &&
    isReadyOrEnded(copyStatusIn(federated, cluster)) &&
    before.some((share) => share.cluster === cluster && (share.running ?? 0) >= running);
  // No cluster loses replicas until every chosen one is ready, unless the user has scaled the workload down.
  const mayLeave = wanted.every(isServing) || sumOf(wanted) < sumOf(before);
  const mayStay = (cluster: string): boolean =>
    rule.failover ? clusters.some(({ name }) => name === cluster) : draining.has(cluster);
  // A failed cluster cannot be written to. It keeps its replicas, in case it returns before the others are ready.
  const staying = before.filter(({ cluster }) => mayStay(cluster) && (failed.has(cluster) || !mayLeave));
  return {
    shares: withStaying(wanted, staying),
    changesAt: Math.min(...selected.map(failsAt).filter((time) => time > now)),
  };
}

const isReadyOrEnded = (entry: CopyStatus | undefined): boolean => Boolean(entry?.ready ?? entry?.outcome);

/** Any other `NoExecute` taint evicts at once, which is how to get past a drain that waits. */
function isOnlyDraining(rule: PlacementRule, cluster: Candidate): boolean {
  const others = { ...cluster, taints: cluster.taints?.filter(({ key }) => key !== DRAIN_TAINT) };
  return untolerated(rule, cluster, 'NoExecute') !== undefined && !untolerated(rule, others, 'NoExecute');
}

function withStaying(wanted: readonly Share[], staying: readonly Share[]): Share[] {
  const shares = new Map<string, Share>(
    staying.map(({ cluster, running }) => [cluster, { cluster, running, leaving: true }]),
  );
  for (const share of wanted) {
    const { running = 0 } = shares.get(share.cluster) ?? {};
    const most = share.running === undefined ? undefined : Math.max(share.running, running);
    shares.set(share.cluster, { ...share, running: most });
  }
  return [...shares.values()];
}

/** Keeps the clusters. If the total has changed, it is divided in the same proportions as before. */
function holdPlacements(shares: readonly Share[], total: number | undefined, held: string): ScheduleResult {
  const last = sumOf(shares);
  if (total === undefined || total === last || shares.every(({ replicas }) => replicas === undefined))
    return { shares, held };
  const weights = shares.map(({ replicas = 0 }) => ({ weight: last > 0 ? replicas : 1 }));
  const counts = divide(total, weights);
  if (typeof counts === 'string') return { shares, held };
  const divided = shares.map(({ cluster }, index) => ({ cluster, replicas: counts[index], running: counts[index] }));
  return { shares: divided, held };
}
