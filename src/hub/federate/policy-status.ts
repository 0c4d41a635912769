// The status of a PropagationPolicy or an OverridePolicy.

import { conditionFor } from '../../objects/conditions.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import { whyNotSelected } from '../../placement/rules.ts';
import { CLUSTERS, PROPAGATION_POLICIES, type ClusterObject, type HubPolicy } from '../api/types.ts';
import type { HubCache, TypeMeta } from '../cache.ts';
import { toSchedulable } from './schedule.ts';

/** Undefined while one of the policy's kinds has yet to be looked up. */
export function policyStatus(policy: HubPolicy, cache: HubCache, now: number): object | undefined {
  const { metadata, spec } = policy;
  // An OverridePolicy starts no watch, and so cannot fail for one.
  const selectors = PROPAGATION_POLICIES.some(({ kind }) => kind === policy.kind) ? (spec.resources ?? []) : [];
  let failure: { reason: string; message: string } | undefined;
  for (const selector of selectors) {
    const { kind, namespace = metadata.namespace } = selector;
    const key = kindKeyOf(selector as TypeMeta);
    const [resource, watchError] = [cache.resourceOf(key), cache.watchErrorOf(key)];
    if (watchError) failure ??= { reason: 'KindNotWatched', message: watchError };
    else if (!resource) return undefined;
    else if (metadata.namespace && (namespace !== metadata.namespace || !resource.namespaced))
      failure ??= {
        reason: 'OutOfReach',
        message: `it reaches no ${kind} outside the namespace ${metadata.namespace}`,
      };
  }
  const selected = cache
    .list<ClusterObject>(CLUSTERS)
    .filter((cluster) => !whyNotSelected(spec, toSchedulable(cluster)));
  if (selected.length === 0) failure ??= { reason: 'NoCluster', message: 'it selects no cluster' };
  return {
    observedGeneration: metadata.generation,
    clusters: selected.length,
    conditions: [conditionFor(policy, { type: 'Ready', holds: !failure, reason: 'Accepted', ...failure }, now)],
  };
}
