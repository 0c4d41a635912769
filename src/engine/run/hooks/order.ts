// Puts a run's hooks into its graphs, around the members of their components. Pure.

import { groupBy } from '../../../base/collections.ts';
import { isContainer } from '../../../objects/identity.ts';
import { isShared } from '../../../objects/well-known.ts';
import { componentKey, componentsBefore, namespaceKey } from '../../desired/dependencies.ts';
import type { GraphNode } from '../../desired/order.ts';
import type { DesiredObject } from '../../model/desired-object.ts';
import { isDeletion, isPost, type HookGroup } from '../../model/hook.ts';
import type { PlanData } from '../../plan/plan-data.ts';

/** The keys of what must be ready before the group runs. `waits` says whether the run waits for its members. */
export function awaitedByGroup({ dependencies }: PlanData, group: HookGroup, waits: boolean): string[] {
  const { component, wave, due } = group;
  const needsHealth = isPost(group) && due.some(({ tool }) => waits || tool === 'argo');
  return [
    ...new Set(due.flatMap(({ desired }) => dependencies.awaitedByHook(desired))),
    ...(wave === undefined ? [] : dependencies.waves.before({ component, wave })),
    ...(needsHealth ? [componentKey(component)] : []),
  ];
}

/**
 * Adds the groups that some write or some other group must follow. The remaining ones, which come after an apply, run
 * once the app has been pruned.
 */
export function withHookNodes(data: PlanData, members: readonly GraphNode[]): GraphNode[] {
  const groups = data.releases.groups.filter((group) => !isDeletion(group) && group.event !== 'on-failure');
  if (groups.length === 0) return [...members];
  const nodes = new Map(members.map((node) => [node.key, node]));
  const written = members.flatMap(({ key }) => data.steps.get(key)?.desired ?? []);
  const byComponent = groupBy(written, ({ component = '' }) => component);
  const dependsOn = (item: DesiredObject | undefined, { component }: HookGroup): boolean =>
    item?.componentNeeds?.split(',').includes(component) ?? false;
  const precedes = (earlier: HookGroup, later: HookGroup): boolean =>
    earlier.component === later.component
      ? groups.indexOf(earlier) < groups.indexOf(later)
      : dependsOn(later.hooks[0]?.desired, earlier);
  const follows = (item: DesiredObject, group: HookGroup): boolean =>
    (item.component ?? '') === group.component
      ? !isPost(group) && (item.wave ?? 0) > (group.wave ?? -Infinity)
      : dependsOn(item, group) && !isContainer(item.kind);

  // A repair of drift is no part of the change, and a hook that keeps failing must not hold it back.
  const isRepair = ({ key, digest }: DesiredObject): boolean =>
    data.parent?.inventory?.get(key)?.digest === digest && !data.steps.get(key)?.followsHook;
  const changed = written.filter((item) => !isRepair(item));

  const early = groups.filter(
    (group) =>
      !isPost(group) || written.some((item) => follows(item, group)) || groups.some((other) => precedes(group, other)),
  );
  for (const group of early) {
    // Helm installs a chart's `crds/` before its hooks.
    const isFirst = (item: DesiredObject): boolean => !follows(item, group) || isShared(item.object.metadata);
    const needs = [
      ...groups.filter((other) => precedes(other, group)).map(({ key }) => key),
      ...(byComponent.get(group.component) ?? []).filter(isFirst).map(({ key }) => key),
      ...group.due.flatMap(({ desired }) => [namespaceKey(desired.ref.namespace), desired.provider ?? '']),
      ...awaitedByGroup(data, group, false),
    ];
    nodes.set(group.key, { key: group.key, kind: '', namespace: '', needs, waits: true });
  }
  for (const group of early) {
    // What a hook itself needs cannot wait for it.
    const needed = new Set([group.key]);
    for (const key of needed) for (const need of nodes.get(key)?.needs ?? []) needed.add(need);
    for (const { key } of changed.filter((item) => follows(item, group) && !needed.has(item.key))) {
      const node = nodes.get(key) as GraphNode;
      nodes.set(key, { ...node, needs: [...node.needs, group.key], gates: [...(node.gates ?? []), group.key] });
    }
  }
  return [...nodes.values()];
}

/** For a graph that will be reversed: a component's `pre-delete` hooks need its members, which need its `post-delete`. */
export function withDeletionHookNodes(
  groups: readonly HookGroup[],
  nodes: readonly GraphNode[],
  componentOf: (key: string) => string | undefined,
): GraphNode[] {
  const all = new Map(nodes.map((node) => [node.key, node]));
  const need = (key: string, needs: readonly string[], gates: readonly string[] = []): void => {
    const node = all.get(key) ?? { key, kind: '', namespace: '', needs: [] };
    all.set(key, { ...node, needs: [...node.needs, ...needs], gates: [...(node.gates ?? []), ...gates] });
  };
  for (const [component, own] of groupBy(groups, (group) => group.component)) {
    const members = nodes.flatMap(({ key }) => (componentOf(key) === component ? key : []));
    const post = own.filter(isPost).map(({ key }) => key);
    for (const key of members) need(key, post, post);
    for (const group of own) {
      const before = componentsBefore('', group.hooks[0]?.desired.componentNeeds);
      need(group.key, isPost(group) ? before : [...before, ...post, ...members]);
      need(componentKey(component), [group.key]);
    }
  }
  return [...all.values()];
}
