// What a policy says of itself. Pure.

import { whyNotSelected, type Candidate, type ResourceSelector } from '../../placement/rules.ts';
import { conditionFor } from '../../objects/conditions.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import { PROPAGATION_POLICIES, type Policy } from '../api/types.ts';
import type { Kind, Store } from '../store.ts';

type Kinds = Pick<Store, 'obstacleTo' | 'resourceOf'>;

/** Undefined while one of its kinds has yet to be looked up. */
export function policyStatus(
  policy: Policy,
  clusters: readonly Candidate[],
  kinds: Kinds,
  now: number,
): object | undefined {
  if (watchedBy(policy).some(({ key }) => !kinds.resourceOf(key) && !kinds.obstacleTo(key))) return undefined;
  const selected = clusters.filter((cluster) => !whyNotSelected(policy.spec, cluster)).length;
  const trouble = kindTrouble(policy, kinds) ?? (selected === 0 ? ['NoCluster', 'it selects no cluster'] : undefined);
  const [reason = 'Accepted', message] = trouble ?? [];
  return {
    observedGeneration: policy.metadata.generation,
    clusters: selected,
    conditions: [conditionFor(policy, { type: 'Ready', holds: !trouble, reason, message }, now)],
  };
}

function watchedBy({ kind: own, spec }: Policy): (ResourceSelector & { key: string })[] {
  const selectors = PROPAGATION_POLICIES.some(({ kind }) => kind === own) ? (spec.resources ?? []) : [];
  return selectors.map((selector) => ({ ...selector, key: kindKeyOf(selector as Kind) }));
}

function kindTrouble(policy: Policy, kinds: Kinds): [string, string] | undefined {
  const { metadata } = policy;
  for (const { key, kind, namespace = metadata.namespace } of watchedBy(policy)) {
    const obstacle = kinds.obstacleTo(key);
    if (obstacle) return ['KindNotWatched', obstacle];
    if (metadata.namespace && (namespace !== metadata.namespace || kinds.resourceOf(key)?.namespaced === false))
      return ['OutOfReach', `it reaches no ${kind} outside the namespace ${metadata.namespace}`];
  }
  return undefined;
}
