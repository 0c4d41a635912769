// Which clusters need a ConfigMap, a Secret, a claim or a ServiceAccount, because a workload that uses it is there.

import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { followersOf } from '../../placement/distribute.ts';
import { isSwitchedOn } from '../../objects/well-known.ts';
import { podTemplateOf } from '../../objects/pods.ts';
import { equal } from '../../objects/data/values.ts';
import { copyStatusIn, isOrphaning, targetClusters } from '../api/federated-object.ts';
import { ORPHAN_ANNOTATION, SCHEDULER_CONTROLLER, type FederatedObject } from '../api/types.ts';
import { applyOverrides, overridesFor } from '../propagation/render.ts';

export interface FollowerPlacement {
  readonly clusters: readonly string[];
  /** Where a workload that uses it has been left running. */
  readonly orphanedIn: readonly string[];
  /** A workload that uses it is to be left running when its source goes. */
  readonly mayBeOrphaned?: boolean;
}

export class FollowerIndex {
  readonly #order: readonly string[];
  /** By a leader's key: the clusters in which it uses each follower. */
  readonly #uses = new Map<string, Map<string, string[]>>();
  readonly #leaders = new Map<string, Set<string>>();
  readonly #orphanedIn = new Map<string, string[]>();
  readonly #orphaningLeaders = new Set<string>();

  constructor(controllerOrder: readonly string[]) {
    this.#order = controllerOrder;
  }

  /** Returns the keys of the followers for which that changes something. */
  updateLeader(key: string, leader: FederatedObject | undefined): string[] {
    const [before = new Map<string, string[]>(), now] = [this.#uses.get(key), this.#usesOf(leader)];
    for (const [follower, clusters] of before) {
      const needing = clusters.filter((cluster) => leader && mayRunOldPods(leader, cluster));
      if (needing.length > 0) now.set(follower, sortedUnique(now.get(follower) ?? [], needing));
    }
    const isOrphaned = leader !== undefined && isOrphaning(leader);
    const [orphaned, orphans] = [
      this.#orphaningLeaders.delete(key),
      isSwitchedOn(leader?.metadata.annotations?.[ORPHAN_ANNOTATION]),
    ];
    if (orphans) this.#orphaningLeaders.add(key);
    if (now.size > 0) this.#uses.set(key, now);
    else this.#uses.delete(key);
    return [...new Set([...before.keys(), ...now.keys()])].filter((follower) => {
      const leaders = getOrSet(this.#leaders, follower, () => new Set<string>());
      if (now.has(follower)) leaders.add(key);
      else if (leaders.delete(key) && leaders.size === 0) this.#leaders.delete(follower);
      if (isOrphaned)
        this.#orphanedIn.set(follower, sortedUnique(this.#orphanedIn.get(follower) ?? [], now.get(follower) ?? []));
      return isOrphaned || orphans !== orphaned || !equal(before.get(follower), now.get(follower));
    });
  }

  placementOf(follower: string): FollowerPlacement {
    const leaders = [...(this.#leaders.get(follower) ?? [])];
    return {
      clusters: leaders.flatMap((leader) => this.#uses.get(leader)?.get(follower) ?? []),
      orphanedIn: this.#orphanedIn.get(follower) ?? [],
      mayBeOrphaned: leaders.some((leader) => this.#orphaningLeaders.has(leader)),
    };
  }

  /** Its FederatedObject now says where it was orphaned. */
  markStored(follower: string, { orphanedIn }: FollowerPlacement): void {
    if (this.#orphanedIn.get(follower) === orphanedIn) this.#orphanedIn.delete(follower);
  }

  /** A workload needs them until its copy has gone, and not only until it is told to. */
  #usesOf(leader: FederatedObject | undefined): Map<string, string[]> {
    const uses = new Map<string, string[]>();
    if (!leader || !podTemplateOf(leader.spec.template)) return uses;
    const { template } = leader.spec;
    const { namespace = '' } = leader.metadata;
    const lingering = leader.status?.clusters?.flatMap(({ cluster, sent }) => (sent ? cluster : [])) ?? [];
    const everywhere = followersOf(template, namespace);
    const others = {
      ...leader.spec,
      overrides: leader.spec.overrides?.filter(({ controller }) => controller !== SCHEDULER_CONTROLLER),
    };
    for (const cluster of sortedUnique(targetClusters(leader), lingering)) {
      const patches = overridesFor(others, cluster, this.#order).filter(({ op }) => op !== 'image');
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
