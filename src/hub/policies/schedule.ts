// Where a policy sends one object, given where it is. Pure.

import { durationOf } from '../../base/clock.ts';
import { divide } from '../../placement/divide.ts';
import { place, replicasOf } from '../../placement/place.ts';
import { whyNotSelected, type Candidate, type Taint } from '../../placement/rules.ts';
import { objectKey } from '../../objects/identity.ts';
import { conditionOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject } from '../../objects/types.ts';
import { stringAt } from '../../objects/data/values.ts';
import { entryIn } from '../api/federated.ts';
import { SCHEDULER, type ClusterObject, type Federated, type Placement, type PropagationPolicy } from '../api/types.ts';

export interface Standing extends Candidate {
  /** When it stopped being ready. */
  readonly downSince: number | undefined;
}

/** A placement, with the replicas that its copy is to have for now. */
export interface Share extends Placement {
  readonly running?: number | undefined;
}

export interface Schedule {
  readonly shares: readonly Share[];
  /** Why these are only the last that a policy gave. */
  readonly held?: string;
  /** When a failover is due. */
  readonly changesAt?: number;
}

const DOWN = 'trueup.dev/not-ready';

export function standingOf(cluster: ClusterObject): Standing {
  const ready = conditionOf(cluster, 'Ready');
  const downSince = ready?.status === 'False' ? Date.parse(stringAt(ready, 'lastTransitionTime') ?? '') : undefined;
  return { name: cluster.metadata.name, labels: cluster.metadata.labels, taints: cluster.spec.taints, downSince };
}

function sharesIn(federated: Federated | undefined): Share[] {
  const { placements = [], overrides = [] } = federated?.spec ?? {};
  const patched = overrides.find(({ controller }) => controller === SCHEDULER)?.clusters ?? [];
  return (placements.find(({ controller }) => controller === SCHEDULER)?.placement ?? []).map((placement) => ({
    ...placement,
    running: patched.find(({ cluster }) => cluster === placement.cluster)?.patches[0]?.value as number | undefined,
  }));
}

const sumOf = (shares: readonly Share[]): number => shares.reduce((sum, { replicas = 0 }) => sum + replicas, 0);

export function schedule(
  source: KubeObject,
  policy: PropagationPolicy | undefined,
  clusters: readonly Standing[],
  federated: Federated | undefined,
  now: number,
): Schedule {
  const [before, total] = [sharesIn(federated), replicasOf(source)];
  if (!policy) return before.length > 0 ? holding(before, total, 'no policy selects it') : { shares: [] };
  const { spec: rule } = policy;
  const patience = rule.failover ? (durationOf(rule.failover.after) ?? Infinity) : Infinity;
  const failsAt = ({ downSince = Infinity }: Standing): number => downSince + patience;
  const candidates = clusters.map((cluster) => {
    const taint: Taint = { key: DOWN, effect: failsAt(cluster) <= now ? 'NoExecute' : 'PreferNoSchedule' };
    return cluster.downSince === undefined ? cluster : { ...cluster, taints: [...(cluster.taints ?? []), taint] };
  });
  const verdicts = place(objectKey(source), total, rule, candidates, (name) => {
    const share = before.find(({ cluster, leaving }) => cluster === name && !leaving);
    return { isThere: share !== undefined, replicas: share?.replicas };
  });
  if (typeof verdicts === 'string') return holding(before, total, `the policy ${policy.metadata.name} ${verdicts}`);

  const wanted = [...verdicts].flatMap(([cluster, { isChosen, replicas }]) =>
    isChosen ? { cluster, replicas, running: replicas } : [],
  );
  if (!rule.failover) return { shares: wanted };
  const selected = clusters.filter((cluster) => !whyNotSelected(rule, cluster));
  const failed = new Set(selected.filter((cluster) => failsAt(cluster) <= now).map(({ name }) => name));
  const isCurrent = federated?.status?.observedGeneration === federated?.metadata.generation;
  const isServing = ({ cluster, running = 0 }: Share): boolean =>
    isCurrent &&
    entryIn(federated, cluster)?.ready === true &&
    before.some((share) => share.cluster === cluster && (share.running ?? 0) >= running);
  // A smaller total is somebody's wish, and need not wait for anything.
  const mayLeave = wanted.every(isServing) || sumOf(wanted) < sumOf(before);
  // One that has failed cannot be written to. It keeps what it has, and so loses nothing if it returns too soon.
  const staying = before.filter(
    ({ cluster }) => clusters.some(({ name }) => name === cluster) && (failed.has(cluster) || !mayLeave),
  );
  return {
    shares: withStaying(wanted, staying),
    changesAt: Math.min(...selected.map(failsAt).filter((time) => time > now)),
  };
}

function withStaying(wanted: readonly Share[], staying: readonly Share[]): Share[] {
  const shares = new Map<string, Share>(
    staying.map(({ cluster, running }) => [cluster, { cluster, running, leaving: true }]),
  );
  for (const share of wanted) {
    const { running = 0 } = shares.get(share.cluster) ?? {};
    shares.set(
      share.cluster,
      share.running === undefined ? share : { ...share, running: Math.max(share.running, running) },
    );
  }
  return [...shares.values()];
}

/** A new total is divided as the last one was. */
function holding(shares: readonly Share[], total: number | undefined, held: string): Schedule {
  const last = sumOf(shares);
  if (total === undefined || total === last || shares.every(({ replicas }) => replicas === undefined))
    return { shares, held };
  const counts = divide(
    total,
    shares.map(({ replicas = 0 }) => ({ weight: last > 0 ? replicas : 1 })),
  );
  if (typeof counts === 'string') return { shares, held };
  return {
    shares: shares.map(({ cluster }, index) => ({ cluster, replicas: counts[index], running: counts[index] })),
    held,
  };
}
