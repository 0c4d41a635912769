// The status of a policy: what it selects, and what looks like a mistake in it.

import { listSome, sortedUnique } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { conditionFor, type ConditionUpdate } from '../../objects/conditions.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { override, whyNotSelected } from '../../placement/index.ts';
import { isGenerated, templateRefOf } from '../api/federated-object.ts';
import {
  FEDERATED_OBJECTS,
  PROPAGATION_POLICIES,
  type FederatedObject,
  type HubPolicy,
  type OverridePolicy,
  type PropagationPolicy,
} from '../api/types.ts';
import type { HubCache, TypeMeta } from '../cache.ts';
import { isNeverPropagated, matchingPolicies, policyMatches } from '../federate/policies.ts';
import { toSchedulable } from '../federate/schedule.ts';

type Finding = Omit<ConditionUpdate, 'type'>;

interface Matches {
  readonly objects: readonly KubeObject[];
  readonly findings: readonly Finding[];
}

const failure = (reason: string, message: string): Finding => ({ holds: false, reason, message });
/** A policy may well come before its objects or its clusters, so these leave it `Ready`. */
const doubt = (reason: string, message: string): Finding => ({ holds: true, reason, message });

/** Undefined while one of the policy's kinds has yet to be listed. */
export function policyStatus(policy: HubPolicy, cache: HubCache, now: number): object | undefined {
  const { metadata, spec } = policy;
  const selected = cache.clusters.map(toSchedulable).filter((cluster) => !whyNotSelected(spec, cluster));
  const names = selected.map(({ name }) => name);
  const matches = PROPAGATION_POLICIES.some(({ kind }) => kind === policy.kind)
    ? sourcesOf(policy, cache)
    : overriddenBy(policy, cache, names);
  if (!matches) return undefined;

  const findings = [...matches.findings];
  if (selected.length === 0) findings.push(failure('NoCluster', 'it selects no cluster'));
  const weighted = Object.keys((spec as PropagationPolicy['spec']).replicas?.clusters ?? {});
  const unknown = sortedUnique(spec.clusters ?? [], weighted).filter((name) => !cache.hasCluster(name));
  if (unknown.length > 0) findings.push(doubt('UnknownCluster', `the hub has no cluster ${listSome(unknown)}`));
  findings.push(...unmatchedSelectors(policy, matches.objects));
  const first = findings.find(({ holds }) => !holds) ?? findings[0] ?? { holds: true, reason: 'Accepted' };
  const message = findings.map((finding) => finding.message).join('; ');
  return {
    observedGeneration: metadata.generation,
    clusters: selected.length,
    matched: matches.objects.length,
    conditions: [conditionFor(policy, { type: 'Ready', ...first, message }, now)],
  };
}

function sourcesOf(policy: PropagationPolicy, cache: HubCache): Matches | undefined {
  const [own, selectors] = [policy.metadata.namespace, policy.spec.resources ?? []];
  const findings: Finding[] = [];
  for (const selector of selectors) {
    const { kind, namespace = own } = selector;
    const key = kindKeyOf(selector as TypeMeta);
    const watchError = cache.watchErrorOf(key);
    if (!cache.hasSyncedOrFailed(key)) return undefined;
    if (watchError) findings.push(failure('KindNotWatched', watchError));
    else if (own && (namespace !== own || !cache.resourceOf(key)?.namespaced))
      findings.push(failure('OutOfReach', `it reaches no ${kind} outside the namespace ${own}`));
  }
  const objects = cache
    .list(...sortedUnique(selectors.map((selector) => kindKeyOf(selector as TypeMeta))))
    .filter((source) => policyMatches(policy, source) && !isNeverPropagated(source));
  const policies = cache.list<PropagationPolicy>(...PROPAGATION_POLICIES);
  const winnerFor = (source: KubeObject) => matchingPolicies(policies, source).at(-1)?.metadata ?? policy.metadata;
  if (objects.length > 0 && objects.every((source) => winnerFor(source).uid !== policy.metadata.uid)) {
    const winners = listSome(sortedUnique(objects.map((source) => winnerFor(source).name)));
    findings.push(doubt('Outranked', `what it matches is placed by the policy ${winners}`));
  }
  return { objects, findings };
}

/** An OverridePolicy starts no watch. It matches only what is propagated. */
function overriddenBy(policy: OverridePolicy, cache: HubCache, clusters: readonly string[]): Matches {
  const matching = cache
    .list<FederatedObject>(...FEDERATED_OBJECTS)
    .filter((federated) => isGenerated(federated) && policyMatches(policy, federated.spec.template));
  const failures = matching.flatMap((federated) => {
    const hasFailed = federated.status?.clusters?.some(
      ({ cluster, status }) => status === 'OverrideFailed' && clusters.includes(cluster),
    );
    // Of the policies that match, this tells the one that is at fault.
    const outcome = hasFailed && override(federated.spec.template, policy.spec);
    return typeof outcome === 'string' ? `for ${describeRef(templateRefOf(federated))}, it ${outcome}` : [];
  });
  return {
    objects: matching.map(({ spec }) => spec.template),
    findings: failures.length > 0 ? [failure('OverrideFailed', listSome(failures.sort(), 1))] : [],
  };
}

function unmatchedSelectors(policy: HubPolicy, objects: readonly KubeObject[]): Finding[] {
  if (objects.length === 0) return [doubt('NoMatch', 'it matches no object')];
  const unmatched = (policy.spec.resources ?? []).flatMap((selector, index) => {
    const alone = { ...policy, spec: { resources: [selector] } };
    return objects.some((object) => policyMatches(alone, object)) ? [] : `resources[${index}]`;
  });
  return unmatched.length > 0 ? [doubt('PartialMatch', `no object matches ${listSome(unmatched)}`)] : [];
}
