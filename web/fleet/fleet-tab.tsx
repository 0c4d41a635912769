import type { AppDocument, ClusterStatus } from '../api/types.ts';
import type { AppProps } from '../app/app-screen.tsx';
import { CLUSTER, lookOf } from '../domain/looks.ts';
import { objectKey, objectPath } from '../domain/paths.ts';
import { Grid, type Cell, type Row } from './grid.tsx';

export function FleetTab({ app: { clusters = [], waves, summary } }: AppProps) {
  const groups = waves && wavesOf(clusters, waves);
  const ordered = groups?.flatMap((group) => group.clusters) ?? clusters;
  const columns = ordered.map((status) => ({
    cluster: status.cluster,
    look: CLUSTER[status.state],
    detail: <Release {...status} />,
    isUnread: status.state === 'unreachable',
  }));
  return (
    <Grid columns={columns} groups={groups} rows={rowsOf(ordered)} home={clusters[0]?.namespace ?? summary.namespace} />
  );
}

function Release({ release, revision, reason }: ClusterStatus) {
  if (!release) return <small>{reason ?? 'No release'}</small>;
  return (
    <small>
      Release <code>{release}</code>
      {revision && ` · revision ${revision.number}`}
    </small>
  );
}

function wavesOf(clusters: readonly ClusterStatus[], waves: NonNullable<AppDocument['waves']>) {
  const named = waves.map((wave, index) => ({
    title: `Wave ${index + 1}${wave.soak > 0 ? ` · soaks ${duration(wave.soak)}` : ''}`,
    clusters: clusters.filter(({ cluster }) => wave.clusters.includes(cluster)),
  }));
  const others = clusters.filter(({ cluster }) => !waves.some((wave) => wave.clusters.includes(cluster)));
  return [...named, { title: 'In no wave', clusters: others }]
    .map((group) => ({ ...group, span: group.clusters.length }))
    .filter(({ span }) => span > 0);
}

function duration(milliseconds: number): string {
  return milliseconds % 60_000 === 0 ? `${milliseconds / 60_000}m` : `${milliseconds / 1000}s`;
}

function rowsOf(clusters: readonly ClusterStatus[]): Row[] {
  const rows = new Map<string, Row & { cells: Map<string, Cell> }>();
  for (const { cluster, namespace, objects = [] } of clusters) {
    for (const status of objects) {
      // Each cluster may have the app in another namespace.
      const object = status.object.namespace === namespace ? { ...status.object, namespace: '' } : status.object;
      const row = rows.get(objectKey(object)) ?? { object, cells: new Map<string, Cell>() };
      rows.set(objectKey(object), row);
      row.cells.set(cluster, {
        look: lookOf(status),
        message: status.drift ?? status.message,
        get href() {
          return objectPath(status.object, { cluster });
        },
      });
    }
  }
  return [...rows.values()];
}
