import { getOrSet } from './collections.ts';

interface Dependent {
  readonly key: string;
  /** The keys of the nodes that come first. A key that is no node's is ignored. */
  readonly needs: readonly string[];
}

/** A topological sort. Nodes in or behind a cycle are left out. */
export function sortByNeeds<Node extends Dependent>(nodes: readonly Node[]): Node[] {
  const keys = new Set(nodes.map(({ key }) => key));
  const unmet = new Map<Node, number>();
  const dependants = new Map<string, Node[]>();
  for (const node of nodes) {
    const needs = node.needs.filter((key) => keys.has(key));
    unmet.set(node, needs.length);
    for (const key of needs) getOrSet(dependants, key, () => []).push(node);
  }
  const sorted = nodes.filter((node) => unmet.get(node) === 0);
  for (const { key } of sorted) {
    for (const dependant of dependants.get(key) ?? []) {
      const left = (unmet.get(dependant) ?? 0) - 1;
      unmet.set(dependant, left);
      if (left === 0) sorted.push(dependant);
    }
  }
  return sorted;
}

/** One cycle, if there is any, as a path that ends where it starts. */
export function findCycle(nodes: readonly Dependent[]): string[] | undefined {
  const sorted = new Set(sortByNeeds(nodes));
  const stuck = new Map(nodes.filter((node) => !sorted.has(node)).map((node) => [node.key, node]));
  const visited = new Set<string>();
  let key = stuck.keys().next().value;
  while (key !== undefined && !visited.has(key)) {
    visited.add(key);
    key = stuck.get(key)?.needs.find((next) => stuck.has(next));
  }
  return key === undefined ? undefined : [...[...visited].slice([...visited].indexOf(key)), key];
}
