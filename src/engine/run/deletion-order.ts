// The order of one run's deletions. Only metadata is at hand, so it comes from tiers and annotations. Pure.

import { groupBy } from '../../base/collections.ts';
import { findCycle } from '../../base/graph.ts';
import { hasSyncOption } from '../../objects/foreign-marks.ts';
import { integerIn, SYNC_WAVE } from '../../objects/hooks.ts';
import { kindKey } from '../../objects/identity.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION, DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import { componentKey, componentsBefore, dependsOnTargets, targetFinder } from '../desired/dependencies.ts';
import { buildGraph, reversed, type Graph, type GraphNode } from '../desired/order.ts';
import { Waves } from '../desired/waves.ts';
import type { HookGroup } from '../model/hook.ts';
import type { Removal } from '../model/steps.ts';
import { withDeletionHookNodes } from './hooks/order.ts';

export function deletionOrder(removals: readonly Removal[], hooks: readonly HookGroup[]): Graph {
  const find = targetFinder(removals.map(({ ref }) => ref));
  const members = removals.map((removal) => {
    const { annotations = {} } = removal.metadata;
    const wave = isPrunedLast(removal) ? -Infinity : integerIn(annotations[SYNC_WAVE]);
    return { ...removal, annotations, wave, component: annotations[COMPONENT_ANNOTATION] ?? '' };
  });
  const waves = new Waves(members.some(({ wave }) => wave) ? members : []);
  const roles = members.filter((member) => member.ref.kind === 'ClusterRole' && !isAggregated(member));
  const nodes = members.map((member): GraphNode => {
    const { key, ref, annotations } = member;
    const named = dependsOnTargets(annotations[DEPENDS_ON_ANNOTATION]).flatMap((target) => find(target, ref));
    const gates = [...componentsBefore(kindKey(ref), annotations[COMPONENT_NEEDS_ANNOTATION]), ...waves.before(member)];
    const parts = isAggregated(member)
      ? roles.filter((role) => role.component === member.component && role.wave === member.wave).map((role) => role.key)
      : [];
    return { key, kind: kindKey(ref), namespace: ref.namespace, needs: [...named, ...parts, ...gates], gates };
  });
  const components = [...groupBy(members, ({ component }) => component)].flatMap(([name, own]) =>
    name ? { key: componentKey(name), kind: '', namespace: '', needs: own.map(({ key }) => key) } : [],
  );
  const componentOf = new Map(members.map(({ key, component }) => [key, component]));
  const withHooks = (some: GraphNode[]): GraphNode[] =>
    withDeletionHookNodes(hooks, some, (key) => componentOf.get(key));
  const all = withHooks([...nodes, ...components, ...waves.nodes()]);
  // Annotations from different revisions, or edited by hand, can form a cycle. That must not make an app undeletable.
  return reversed(
    buildGraph(findCycle(all) ? withHooks(nodes.map((node) => ({ ...node, needs: [], gates: [] }))) : all),
  );
}

/** It must go before the roles that it sums up. Kubernetes applies it when one of those goes, which would create it again. */
function isAggregated({ metadata }: Removal): boolean {
  return metadata.managedFields?.some(({ manager }) => manager === 'clusterrole-aggregation-controller') ?? false;
}

export function isPrunedLast({ metadata }: Removal): boolean {
  return hasSyncOption(metadata, 'PruneLast=true');
}

/** The keys that have to be gone, not just deleted, before the run can go on. */
export function comeBeforeADeletion(graph: Graph, isDeletion: (key: string) => boolean): Set<string> {
  const earlier = new Set([...graph].flatMap(([key, { needs }]) => (isDeletion(key) ? needs : [])));
  for (const key of earlier) for (const need of graph.get(key)?.needs ?? []) earlier.add(need);
  return earlier;
}
