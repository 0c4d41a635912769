// A follower is a ConfigMap, Secret, claim or ServiceAccount that a workload, its leader, uses. It goes wherever its
// leaders go.

import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { equal } from '../../objects/data/values.ts';
import { podTemplateOf } from '../../objects/pods.ts';
import { isSwitchedOn } from '../../objects/well-known.ts';
import { followersOf } from '../../placement/index.ts';
import { copyStatusIn, isLeaving, isOrphaning, targetClusters } from '../api/federated-object.ts';
import { ORPHAN_ANNOTATION, SCHEDULER_CONTROLLER, type FederatedObject } from '../api/types.ts';
import { applyOverrides, overridesFor } from '../propagation/render.ts';

export interface FollowerPlacement {
  readonly clusters: readonly string[];
  /** Those of them that every leader is leaving. */
  readonly leaving?: readonly string[];
  /** The clusters in which a leader was orphaned, and so still runs. */
  readonly orphanedIn: readonly string[];
  /** A leader is annotated to be orphaned when its source is deleted. */
  readonly mayBeOrphaned?: boolean;
}

export class FollowerIndex {
  readonly #order: readonly string[];
  /** By leader, then by follower: the clusters in which the one uses the other. */
  readonly #uses = new Map<string, Map<string, string[]>>();
  /** By leader: the clusters that it is leaving, if any. */
  readonly #leaving = new Map<string, string[]>();
  /** By follower. */
  readonly #leaders = new Map<string, Set<string>>();
  /** By follower, until its FederatedObject records the same. */
  readonly #orphanedIn = new Map<string, string[]>();
  readonly #orphaningLeaders = new Set<string>();

  constructor(controllerOrder: readonly string[]) {
    this.#order = controllerOrder;
  }

  /** Takes a leader's new state, undefined if it is gone. Returns the keys of the followers that this affects. */
  updateLeader(key: string, leader: FederatedObject | undefined): string[] {
    const before = this.#uses.get(key) ?? new Map<string, string[]>();
    const now = this.#usesOf(leader);
    // Until a rollout is done, the old Pods still need the followers that the new template has dropped.
    for (const [follower, clusters] of before) {
      const needing = clusters.filter((cluster) => leader && mayRunOldPods(leader, cluster));
      if (needing.length > 0) now.set(follower, sortedUnique(now.get(follower) ?? [], needing));
    }
    const isOrphaned = leader !== undefined && isOrphaning(leader);
    const wasAnnotated = this.#orphaningLeaders.delete(key);
    const isAnnotated = isSwitchedOn(leader?.metadata.annotations?.[ORPHAN_ANNOTATION]);
    if (isAnnotated) this.#orphaningLeaders.add(key);
    const leaving = leader ? targetClusters(leader).filter((cluster) => isLeaving(leader, cluster)) : [];
    const affectsAll = isOrphaned || isAnnotated !== wasAnnotated || !equal(leaving, this.#leaving.get(key) ?? []);
    if (leaving.length > 0) this.#leaving.set(key, leaving);
    else this.#leaving.delete(key);
    if (now.size > 0) this.#uses.set(key, now);
    else this.#uses.delete(key);
    return [...new Set([...before.keys(), ...now.keys()])].filter((follower) => {
      const leaders = getOrSet(this.#leaders, follower, () => new Set<string>());
      if (now.has(follower)) leaders.add(key);
      else if (leaders.delete(key) && leaders.size === 0) this.#leaders.delete(follower);
      if (isOrphaned)
        this.#orphanedIn.set(follower, sortedUnique(this.#orphanedIn.get(follower) ?? [], now.get(follower) ?? []));
      return affectsAll || !equal(before.get(follower), now.get(follower));
    });
  }

  placementOf(follower: string): FollowerPlacement {
    const leaders = [...(this.#leaders.get(follower) ?? [])];
    const usedIn = (leader: string): string[] => this.#uses.get(leader)?.get(follower) ?? [];
    const clusters = leaders.flatMap(usedIn);
    const staying = new Set(
      leaders.flatMap((leader) => usedIn(leader).filter((cluster) => !this.#leaving.get(leader)?.includes(cluster))),
    );
    return {
      clusters,
      leaving: clusters.filter((cluster) => !staying.has(cluster)),
      orphanedIn: this.#orphanedIn.get(follower) ?? [],
      mayBeOrphaned: leaders.some((leader) => this.#orphaningLeaders.has(leader)),
    };
  }

  /** Call this once the follower's FederatedObject records the placement. */
  markStored(follower: string, { orphanedIn }: FollowerPlacement): void {
    if (this.#orphanedIn.get(follower) === orphanedIn) this.#orphanedIn.delete(follower);
  }

  /** Includes the clusters that the leader is leaving: it needs its followers there until its copy is gone. */
  #usesOf(leader: FederatedObject | undefined): Map<string, string[]> {
    const uses = new Map<string, string[]>();
    if (!leader || !podTemplateOf(leader.spec.template)) return uses;
    const { template } = leader.spec;
    const { namespace = '' } = leader.metadata;
    const lingering = leader.status?.clusters?.flatMap(({ cluster, sent }) => (sent ? cluster : [])) ?? [];
    const everywhere = followersOf(template, namespace);
    // An override may name other followers. Those that set replicas or an image cannot, and are skipped.
    const overrides = leader.spec.overrides?.filter(({ controller }) => controller !== SCHEDULER_CONTROLLER);
    for (const cluster of sortedUnique(targetClusters(leader), lingering)) {
      const patches = overridesFor({ template, overrides }, cluster, this.#order).filter(({ op }) => op !== 'image');
      const own = patches.length > 0 && applyOverrides(template, patches);
      for (const follower of new Set([...everywhere, ...(typeof own === 'object' ? followersOf(own, namespace) : [])]))
        getOrSet(uses, follower, () => []).push(cluster);
    }
    return uses;
  }
}

function mayRunOldPods(leader: FederatedObject, cluster: string): boolean {
  const { sent = false, ready, outcome } = copyStatusIn(leader, cluster) ?? {};
  return sent && !outcome && !(ready && leader.status?.observedGeneration === leader.metadata.generation);
}
