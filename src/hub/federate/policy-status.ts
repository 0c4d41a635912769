// What a policy says of itself. Pure.

import { whyNotSelected, type Candidate, type ResourceSelector } from '../../placement/rules.ts';
import { conditionFor } from '../../objects/conditions.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import { PROPAGATION_POLICIES, type HubPolicy } from '../api/types.ts';
import type { TypeMeta, HubCache } from '../cache.ts';

type Kinds = Pick<HubCache, 'watchErrorOf' | 'resourceOf'>;

/** Undefined while one of its kinds has yet to be looked up. */
export function policyStatus(
  policy: HubPolicy,
  clusters: readonly Candidate[],
  kinds: Kinds,
  now: number,
): object | undefined {
  if (watchedBy(policy).some(({ key }) => !kinds.resourceOf(key) && !kinds.watchErrorOf(key))) return undefined;
  const selected = clusters.filter((cluster) => !whyNotSelected(policy.spec, cluster)).length;
  const failure = kindFailure(policy, kinds) ?? (selected === 0 ? ['NoCluster', 'it selects no cluster'] : undefined);
  const [reason = 'Accepted', message] = failure ?? [];
  return {
    observedGeneration: policy.metadata.generation,
    clusters: selected,
    conditions: [conditionFor(policy, { type: 'Ready', holds: !failure, reason, message }, now)],
  };
}

function watchedBy({ kind: own, spec }: HubPolicy): (ResourceSelector & { key: string })[] {
  const selectors = PROPAGATION_POLICIES.some(({ kind }) => kind === own) ? (spec.resources ?? []) : [];
  return selectors.map((selector) => ({ ...selector, key: kindKeyOf(selector as TypeMeta) }));
}

function kindFailure(policy: HubPolicy, kinds: Kinds): [string, string] | undefined {
  const { metadata } = policy;
  for (const { key, kind, namespace = metadata.namespace } of watchedBy(policy)) {
    const watchError = kinds.watchErrorOf(key);
    if (watchError) return ['KindNotWatched', watchError];
    if (metadata.namespace && (namespace !== metadata.namespace || kinds.resourceOf(key)?.namespaced === false))
      return ['OutOfReach', `it reaches no ${kind} outside the namespace ${metadata.namespace}`];
  }
  return undefined;
}
