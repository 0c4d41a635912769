// Where one object goes by one rule, and with how many replicas.

import { numberAt } from '../objects/data/values.ts';
import { kindKeyOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { divide } from './divide.ts';
import { untolerated, whyNotSelected, type Candidate, type PlacementRule, type Taint } from './rules.ts';

/** Whether a cluster has the object now. Undefined if that is not known, as for a cluster that is down. */
export type Presence = { readonly isThere: boolean; readonly replicas?: number | undefined } | undefined;

export interface PlacementDecision {
  readonly isChosen: boolean;
  readonly why: string;
  /** The cluster's part of a divided total. */
  readonly replicas?: number;
}

const SCALED_KINDS = ['Deployment.apps', 'StatefulSet.apps', 'ReplicaSet.apps', 'ReplicationController'];
const CHOSEN: PlacementDecision = { isChosen: true, why: 'it is selected' };

export function replicasOf(object: KubeObject): number | undefined {
  return numberAt(object, 'spec.replicas') ?? (SCALED_KINDS.includes(kindKeyOf(object)) ? 1 : undefined);
}

/** Whether `place` would ask where objects are now. */
export function needsPresence(rule: PlacementRule, cluster: Candidate): boolean {
  return (
    !whyNotSelected(rule, cluster) &&
    (rule.maxClusters !== undefined || untolerated(rule, cluster, 'NoSchedule') !== undefined)
  );
}

/** A decision for each cluster, or why the object cannot be placed. `key` names the object, and breaks ties. */
export function place(
  key: string,
  total: number | undefined,
  rule: PlacementRule,
  clusters: readonly Candidate[],
  presenceIn: (cluster: string) => Presence,
): Map<string, PlacementDecision> | string {
  const decisions = new Map(clusters.map((cluster) => [cluster.name, admit(rule, cluster, presenceIn)]));
  const admitted = clusters.filter(({ name }) => decisions.get(name)?.isChosen);
  const { maxClusters = Infinity, replicas } = rule;
  if (admitted.length === 0) return 'leaves it no cluster';
  const divides = replicas?.mode === 'divide' && total !== undefined;
  if (!divides && admitted.length <= maxClusters) return decisions;

  let chosen = sortedBy(admitted, ({ name }) => tieBreaker(`${name} ${key}`));
  if (chosen.length > maxClusters) {
    // Clusters that have the object come first, then those that may have it. Taints and the hash only break ties.
    const rankOf = (cluster: Candidate): number => {
      const presence = presenceIn(cluster.name);
      return (
        (presence ? (presence.isThere ? 0 : 4) : 2) +
        Number(untolerated(rule, cluster, 'PreferNoSchedule') !== undefined)
      );
    };
    const kept = new Set(sortedBy(chosen, rankOf).slice(0, maxClusters));
    for (const cluster of chosen)
      if (!kept.has(cluster))
        decisions.set(cluster.name, {
          isChosen: false,
          why: `maxClusters is ${maxClusters}, and other clusters are preferred`,
        });
    chosen = chosen.filter((cluster) => kept.has(cluster));
  }
  if (!divides) return decisions;

  const shares = chosen.map((cluster) => {
    const share = Object.hasOwn(replicas.clusters ?? {}, cluster.name) ? (replicas.clusters?.[cluster.name] ?? {}) : {};
    const cap = (untolerated(rule, cluster, 'NoSchedule') && presenceIn(cluster.name)?.replicas) ?? Infinity;
    return { ...share, min: Math.min(share.min ?? 0, cap), max: Math.min(share.max ?? Infinity, cap) };
  });
  const counts = divide(total, shares);
  if (typeof counts === 'string') return `cannot divide its ${total} replicas: ${counts}`;
  for (const [index, { name }] of chosen.entries())
    decisions.set(name, { ...(decisions.get(name) ?? CHOSEN), replicas: counts[index] ?? 0 });
  return decisions;
}

function admit(rule: PlacementRule, cluster: Candidate, presenceIn: (cluster: string) => Presence): PlacementDecision {
  const refusal = whyNotSelected(rule, cluster);
  if (refusal) return { isChosen: false, why: refusal };
  const [evicting, barring] = [untolerated(rule, cluster, 'NoExecute'), untolerated(rule, cluster, 'NoSchedule')];
  const taint = evicting ?? barring;
  if (!taint) return CHOSEN;
  const presence = evicting ? { isThere: false } : presenceIn(cluster.name);
  const why = `its taint ${describeTaint(taint)} is not tolerated`;
  return presence?.isThere === false
    ? { isChosen: false, why }
    : { isChosen: true, why: `${why}, but it ${presence ? 'is' : 'may be'} there already` };
}

function describeTaint({ key, value, effect }: Taint): string {
  return `${key}${value ? `=${value}` : ''}:${effect}`;
}

function sortedBy<Item>(items: readonly Item[], rankOf: (item: Item) => number): Item[] {
  return items
    .map((item) => ({ item, rank: rankOf(item) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/** FNV-1a with a final mix. Each object ranks the clusters its own way, so the odd replicas do not all land on one. */
function tieBreaker(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return (hash ^ (hash >>> 13)) >>> 0;
}
