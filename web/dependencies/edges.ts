import type { AppRow } from '../api/types.ts';

export type Edge = readonly [dependency: string, dependant: string];

/** The edges of each set of apps that are connected. A layout's cost grows fast with its size, so each has its own. */
export function connectedEdges(apps: readonly AppRow[]): Edge[][] {
  const edges = apps
    .flatMap(({ id, dependsOn }) => dependsOn.map((dependency): Edge => [dependency, id]))
    .sort((a, b) => (a.join() < b.join() ? -1 : 1));
  const parents = new Map<string, string>();
  const rootOf = (id: string): string => {
    const root = parents.has(id) ? rootOf(parents.get(id) as string) : id;
    if (root !== id) parents.set(id, root);
    return root;
  };
  for (const [from, to] of edges) if (rootOf(from) !== rootOf(to)) parents.set(rootOf(to), rootOf(from));
  const sets = new Map<string, Edge[]>();
  for (const edge of edges)
    (sets.get(rootOf(edge[0])) ?? sets.set(rootOf(edge[0]), []).get(rootOf(edge[0])))?.push(edge);
  return [...sets.values()];
}
