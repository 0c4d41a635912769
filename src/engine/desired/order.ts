// The order of writes, as a graph. Pure.

import { getOrSet, groupBy } from '../../base/collections.ts';
import { sortByNeeds } from '../../base/graph.ts';
import { API_SERVICE, isBuiltInGroup, isContainer, parseKindKey } from '../../objects/identity.ts';
import { podTemplatePath } from '../../objects/pods.ts';

export interface GraphNode {
  readonly key: string;
  readonly kind: string;
  readonly namespace: string;
  /** The keys of objects that must be written first, and successfully. Keys that are not nodes are passed over. */
  readonly needs: readonly string[];
  /** The object waits for another to be ready, which can take long, so later tiers do not wait for it. */
  readonly waits?: boolean;
  /** Those of its needs that a whole component or wave has in common. */
  readonly gates?: readonly string[] | undefined;
  /** Another object is refused until this one has been updated or pruned. */
  readonly obstructs?: 'until updated' | 'until pruned' | undefined;
}

/**
 * Each node's predecessors. A failure among those that it `needs` blocks it, while those that it `follows` only order
 * it. Some nodes are barriers, which stand for a whole tier and write nothing.
 */
export type Graph = ReadonlyMap<string, { readonly needs: readonly string[]; readonly follows: readonly string[] }>;

const [CONTAINERS, CONFIGURATION, WORKLOADS, CUSTOM_RESOURCES, OBSTACLES, EXTENSIONS] = [0, 1, 2, 3, 4, 5];

/**
 * What a run loosens or removes comes once everything else has been written, but before the admission rules that it may
 * be tightening. What was refused needs it, and so comes between the two.
 */
function tierOf({ kind, obstructs }: GraphNode): number {
  if (obstructs === 'until pruned') return OBSTACLES;
  const { group } = parseKindKey(kind);
  if (isContainer(kind)) return CONTAINERS;
  if (kind === API_SERVICE || group === 'admissionregistration.k8s.io') return obstructs ? OBSTACLES : EXTENSIONS;
  if (!isBuiltInGroup(group)) return CUSTOM_RESOURCES;
  return podTemplatePath(kind) ? WORKLOADS : CONFIGURATION;
}

/**
 * Adds the order of the tiers to nodes that have no cycle. Tiers cover the references that we cannot see, such as a
 * Pod's need for a RoleBinding, and they give way to `needs`: a node rises to the tier of what it needs.
 */
export function buildGraph(nodes: readonly GraphNode[]): Graph {
  const { graph, placed } = withTiers(nodes, '');
  // Behind their gates, nodes have all risen to one tier, or are waited for by none. So they get tiers of their own.
  const isSettled = (key: string): boolean => !placed.get(key)?.waits && (placed.get(key)?.tier ?? 0) <= CONFIGURATION;
  const gated = nodes.filter(({ gates }) => gates?.length);
  for (const [stage, members] of groupBy(gated, ({ gates = [] }) => gates.join())) {
    const inside = new Set([...members.map(({ key }) => key), ...(members[0]?.gates ?? [])]);
    const local = members.map((node) => ({
      ...node,
      waits: Boolean(node.waits) || node.needs.some((key) => !inside.has(key) && !isSettled(key)),
    }));
    for (const [key, { follows }] of withTiers(local, ` behind ${stage}`).graph) {
      const node = graph.get(key);
      graph.set(key, { needs: node?.needs ?? [], follows: [...(node?.follows ?? []), ...follows] });
    }
  }
  return graph;
}

type PlacedNode = GraphNode & { tier: number; waits: boolean };

function withTiers(
  nodes: readonly GraphNode[],
  suffix: string,
): { graph: Map<string, { needs: readonly string[]; follows: string[] }>; placed: Map<string, PlacedNode> } {
  const placed = new Map<string, PlacedNode>();
  for (const node of sortByNeeds(nodes)) {
    const needed = [...new Set(node.needs)].flatMap((key) => placed.get(key) ?? []);
    const tier = needed.reduce((highest, other) => Math.max(highest, other.tier), tierOf(node));
    const waits = Boolean(node.waits) || needed.some((other) => other.waits);
    placed.set(node.key, { ...node, needs: needed.map(({ key }) => key), tier, waits });
  }

  const graph = new Map<string, { needs: readonly string[]; follows: string[] }>();
  const prompt = [...placed.values()].filter(({ tier, waits }) => tier > CONTAINERS && !waits);
  const configuration = groupBy(
    prompt.filter(({ tier }) => tier === CONFIGURATION),
    ({ namespace }) => namespace,
  );
  const barrier = (name: string, members: () => GraphNode[] | undefined): string => {
    getOrSet(graph, name + suffix, () => ({ needs: [], follows: (members() ?? []).map(({ key }) => key) }));
    return name + suffix;
  };
  for (const { key, needs, tier, namespace } of placed.values()) {
    let follows: string[] = [];
    if (tier === WORKLOADS)
      follows = ['', namespace].map((where) => barrier(`configuration in ${where}`, () => configuration.get(where)));
    if (tier > WORKLOADS) follows = [barrier(`below tier ${tier}`, () => prompt.filter((other) => other.tier < tier))];
    graph.set(key, { needs, follows });
  }
  return { graph, placed };
}

/** The order of deletion. Every edge is a need: an operator must outlive a custom resource that fails to go. */
export function reversed(graph: Graph): Graph {
  const result = new Map([...graph.keys()].map((key) => [key, { needs: [] as string[], follows: [] }]));
  for (const [key, { needs, follows }] of graph)
    for (const earlier of [...needs, ...follows]) result.get(earlier)?.needs.push(key);
  return result;
}
