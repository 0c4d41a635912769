// Which clusters need a ConfigMap, a Secret, a claim or a ServiceAccount, because a workload that uses it is there.

import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { followersOf } from '../../placement/distribute.ts';
import { isSwitchedOn } from '../../objects/well-known.ts';
import { podTemplateOf } from '../../objects/pods.ts';
import { equal } from '../../objects/data/values.ts';
import { entryIn, isOrphaning, targetsOf } from '../api/federated.ts';
import { ORPHAN_ANNOTATION, SCHEDULER, type Federated } from '../api/types.ts';
import { overridden, patchesFor } from '../propagation/render.ts';

export interface Following {
  readonly clusters: readonly string[];
  /** Where a workload that uses it has been left running. */
  readonly orphanedIn: readonly string[];
  /** A workload that uses it is to be left running when its source goes. */
  readonly mayBeOrphaned?: boolean;
}

export class Followers {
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
  note(key: string, leader: Federated | undefined): string[] {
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

  of(follower: string): Following {
    const leaders = [...(this.#leaders.get(follower) ?? [])];
    return {
      clusters: leaders.flatMap((leader) => this.#uses.get(leader)?.get(follower) ?? []),
      orphanedIn: this.#orphanedIn.get(follower) ?? [],
      mayBeOrphaned: leaders.some((leader) => this.#orphaningLeaders.has(leader)),
    };
  }

  /** Its FederatedObject now says where it was orphaned. */
  settled(follower: string, { orphanedIn }: Following): void {
    if (this.#orphanedIn.get(follower) === orphanedIn) this.#orphanedIn.delete(follower);
  }

  /** A workload needs them until its copy has gone, and not only until it is told to. */
  #usesOf(leader: Federated | undefined): Map<string, string[]> {
    const uses = new Map<string, string[]>();
    if (!leader || !podTemplateOf(leader.spec.template)) return uses;
    const { template } = leader.spec;
    const { namespace = '' } = leader.metadata;
    const lingering = leader.status?.clusters?.flatMap(({ cluster, sent }) => (sent ? cluster : [])) ?? [];
    const everywhere = followersOf(template, namespace);
    const others = {
      ...leader.spec,
      overrides: leader.spec.overrides?.filter(({ controller }) => controller !== SCHEDULER),
    };
    for (const cluster of sortedUnique(targetsOf(leader), lingering)) {
      const patches = patchesFor(others, cluster, this.#order).filter(({ op }) => op !== 'image');
      const own = patches.length > 0 && overridden(template, patches);
      for (const follower of new Set([...everywhere, ...(typeof own === 'object' ? followersOf(own, namespace) : [])]))
        getOrSet(uses, follower, () => []).push(cluster);
    }
    return uses;
  }
}

function mayRunOldPods(leader: Federated, cluster: string): boolean {
  const { sent = false, ready, outcome } = entryIn(leader, cluster) ?? {};
  return sent && !outcome && !(ready && leader.status?.observedGeneration === leader.metadata.generation);
}
