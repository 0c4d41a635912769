// The order of one run's writes, with the obstacles that it has to clear first. Pure.

import { groupBy } from '../../base/collections.ts';
import { findCycle } from '../../base/graph.ts';
import { kindKey, parseRefKey } from '../../objects/identity.ts';
import { isWebhookConfiguration } from '../../objects/references.ts';
import { buildGraph, type Graph, type GraphNode } from '../desired/order.ts';
import type { Step } from '../model/steps.ts';
import type { PlanData } from '../plan/plan-data.ts';
import { withHookNodes } from './hooks/order.ts';

/** Besides the `steps`, the graph has hooks, and the removals that stand in their way. */
export function writeOrder(data: PlanData, steps: readonly Step[]): Graph {
  const { dependencies, removals } = data;
  const usual = withHookNodes(data, dependencies.nodesOf(steps.map(({ desired }) => desired)));
  const obstaclesOf = new Map(
    steps.flatMap(({ desired, blocked }) => (blocked ? [[desired.key, blocked.obstacles]] : [])),
  );
  if (obstaclesOf.size === 0) return buildGraph(usual);

  const obstacles = new Set([...obstaclesOf.values()].flat());
  const claimants = groupBy(
    usual.flatMap((node) =>
      (obstaclesOf.get(node.key) ?? []).filter((key) => isRival(key, node.key)).map((key) => ({ key, node })),
    ),
    ({ key }) => key,
  );
  const pruned = removals
    .filter(({ key, action, followsWait }) => obstacles.has(key) && action === 'delete' && !followsWait)
    .map(({ key, ref }): GraphNode => {
      // What is still serving goes only when the object that takes its place can be written at once.
      const successors = (claimants.get(key) ?? []).map(({ node }) => node);
      const [needs, waits] = [successors.flatMap((node) => node.needs), successors.some((node) => node.waits)];
      return { key, kind: kindKey(ref), namespace: ref.namespace, needs, waits, obstructs: 'until pruned' };
    });
  const written = usual.map((node): GraphNode => {
    if (!obstacles.has(node.key)) return node;
    // A webhook that refuses its own backend must change before it, and not after it as usual.
    const needs = isWebhookConfiguration(node.kind) ? node.needs.filter((key) => !obstaclesOf.has(key)) : node.needs;
    return { ...node, needs, obstructs: 'until updated' };
  });
  const nodesWith = (waitsForObstacles: (key: string) => boolean): GraphNode[] => [
    ...pruned,
    ...written.map((node) => ({
      ...node,
      needs: [...node.needs, ...((waitsForObstacles(node.key) && obstaclesOf.get(node.key)) || [])],
    })),
  ];
  const nodes = nodesWith(() => true);
  if (!findCycle(nodes)) return buildGraph(nodes);
  // What an obstacle needs cannot wait for it, and is left to its retries.
  const needsOf = new Map([...pruned, ...written].map(({ key, needs }) => [key, needs]));
  const needed = new Set(obstacles);
  for (const key of needed) for (const need of needsOf.get(key) ?? []) needed.add(need);
  return buildGraph(nodesWith((key) => !needed.has(key)));
}

/** An obstacle of the object's own kind holds what the object wants, such as a port. Any other is a rule. */
export function isRival(obstacle: string, key: string): boolean {
  return kindKey(parseRefKey(obstacle)) === kindKey(parseRefKey(key));
}
