// Lays an app's objects out as rows: trouble first and unfolded, and what is healthy folded.

import type { ObjectStatus } from '../api/types.ts';
import { objectKey } from '../domain/paths.ts';
import { matches } from '../lib/text.ts';

/** With more healthy members than these, they are folded by kind. */
const MOST_HEALTHY = 20;

export interface TreeNode {
  readonly key: string;
  /** Absent for a group of healthy members, which has a `kind`. */
  readonly status?: ObjectStatus;
  readonly kind: string;
  /** The worst of itself and all below it: 0 is healthy, 1 needs a look, and 2 has failed. */
  readonly severity: number;
  readonly children: readonly TreeNode[];
}

export interface TreeRow extends TreeNode {
  readonly level: number;
  readonly position: number;
  readonly siblings: number;
  readonly isOpen: boolean;
}

export function treeOf(objects: readonly ObjectStatus[], search: string): TreeNode[] {
  const nodes = nodesOf(objects, search, '');
  const healthy = nodes.filter(({ severity }) => severity === 0);
  if (search || healthy.length <= MOST_HEALTHY) return nodes;
  const kinds = new Map<string, TreeNode[]>();
  for (const node of healthy) (kinds.get(node.kind) ?? kinds.set(node.kind, []).get(node.kind))?.push(node);
  const groups = [...kinds]
    .sort(([a], [b]) => a.localeCompare(b))
    .flatMap(([kind, children]) => (children.length > 1 ? { key: kind, kind, severity: 0, children } : children));
  return [...nodes.filter(({ severity }) => severity > 0), ...groups];
}

function nodesOf(objects: readonly ObjectStatus[], search: string, parent: string): TreeNode[] {
  return objects
    .flatMap((status) => {
      const key = `${parent}>${objectKey(status.object)}`;
      const isFound = !search || matches(search, objectKey(status.object), status.state, status.message, status.drift);
      const children = nodesOf(status.children, isFound ? '' : search, key);
      const severity = Math.max(severityOf(status), children[0]?.severity ?? 0);
      return isFound || children.length > 0 ? { key, status, kind: status.object.kind, severity, children } : [];
    })
    .sort((a, b) => b.severity - a.severity);
}

function severityOf({ state, drift }: ObjectStatus): number {
  if (state === 'failed' || state === 'missing') return 2;
  return state !== 'ready' || drift ? 1 : 0;
}

export function rowsOf(nodes: readonly TreeNode[], isOpen: (node: TreeNode) => boolean, level = 1): TreeRow[] {
  return nodes.flatMap((node, index) => {
    const row = { ...node, level, position: index + 1, siblings: nodes.length, isOpen: isOpen(node) };
    return row.isOpen && node.children.length > 0 ? [row, ...rowsOf(node.children, isOpen, level + 1)] : row;
  });
}
