import { graphlib, layout } from '@dagrejs/dagre';
import { useMemo } from 'preact/hooks';
import type { AppRow } from '../api/types.ts';
import { ATTENTION, none } from '../domain/looks.ts';
import { appPath } from '../domain/paths.ts';
import { classes, matches } from '../lib/text.ts';
import { Status } from '../ui/status.tsx';
import type { Edge } from './edges.ts';

const [WIDTH, HEIGHT] = [230, 58];
type Point = { x: number; y: number };

function place(edges: readonly Edge[]) {
  const graph = new graphlib.Graph().setGraph({ rankdir: 'LR', nodesep: 16, ranksep: 72, marginx: 24, marginy: 24 });
  const ids = [...new Set(edges.flat())];
  for (const id of ids) graph.setNode(id, { width: WIDTH, height: HEIGHT });
  for (const [from, to] of edges) graph.setEdge(from, to, {});
  layout(graph);
  const at = (id: string) => graph.node(id) as Point;
  const { width, height } = graph.graph() as { width: number; height: number };
  const paths = edges.map(([from, to]) => {
    // An edge that skips columns follows the layout's way around their nodes.
    const between = (graph.edge(from, to) as { points: Point[] }).points.slice(1, -1);
    const [start, end] = [
      { ...at(from), x: at(from).x + WIDTH / 2 },
      { ...at(to), x: at(to).x - WIDTH / 2 - 1 },
    ];
    const around = between
      .filter((_, index) => index % 2 === 1)
      .flatMap(({ x, y }) => [
        { x: x - WIDTH / 2, y },
        { x: x + WIDTH / 2, y },
      ]);
    return `${curve([start, ...(start.x < end.x ? around : []), end])}m-5 -4l5 4l-5 4`;
  });
  const nodes = ids.map((id) => ({ id, ...at(id) }));
  return { width, height, paths, nodes: nodes.sort((a, b) => a.x - b.x || a.y - b.y) };
}

function curve(points: readonly Point[]): string {
  return points
    .map(({ x, y }, index) => {
      const last = points[index - 1];
      return last ? `C${last.x + 36} ${last.y} ${x - 36} ${y} ${x} ${y}` : `M${x} ${y}`;
    })
    .join('');
}

export function Graph({
  edges,
  apps,
  search,
}: {
  edges: readonly Edge[];
  apps: ReadonlyMap<string, AppRow>;
  search: string;
}) {
  const { width, height, paths, nodes } = useMemo(() => place(edges), [edges.join()]);
  return (
    <div class="graph">
      <div style={{ width: `${width}px`, height: `${height}px` }}>
        <svg width={width} height={height} aria-hidden="true">
          {paths.map((path) => (
            <path d={path} />
          ))}
        </svg>
        {nodes.map(({ id, x, y }) => {
          const app = apps.get(id);
          const [namespace, name] = id.split('/');
          const look = app ? ATTENTION[app.attention] : none('Missing or hidden');
          return (
            <a
              key={id}
              class={classes('graph-node', look.tone, search && matches(search, id) && 'found')}
              href={appPath(id)}
              title={app?.message}
              style={{
                left: `${x - WIDTH / 2}px`,
                top: `${y - HEIGHT / 2}px`,
                width: `${WIDTH}px`,
                height: `${HEIGHT}px`,
              }}
            >
              <span class="clip">
                <strong>{name}</strong> <span class="muted">{namespace}</span>
              </span>
              <Status look={look} />
              {app && app.dependsOn.length > 0 && <span class="unseen">Depends on {app.dependsOn.join(', ')}.</span>}
            </a>
          );
        })}
      </div>
    </div>
  );
}
