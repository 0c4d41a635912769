// The first line of output, which says where a run is.

import type { AppSpec, ConnectedTarget } from '../app/index.ts';
import { listSome, plural } from '../base/collections.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Commit } from '../objects/commit.ts';
import type { Line } from './text.ts';

export function clusterHeading({ context, server }: Cluster, topic?: string): Line {
  return [['bold', context], ['dim', ` (${server})`], topic ? `: ${topic}` : ''];
}

/** For an app that has no fleet. */
export function appHeading({ name, source }: AppSpec, { cluster, app }: ConnectedTarget, commit?: Commit): Line {
  const environment = source.environment?.name ? `, environment ${source.environment.name}` : '';
  return clusterHeading(cluster, `app ${name} in namespace ${app.namespace}${environment}${atCommit(commit)}`);
}

export function fleetHeading({ name, fleet, targets, source }: AppSpec, commit?: Commit): Line {
  const size = fleet?.targets.length ?? 0;
  const count = `${targets.length < size ? `${targets.length} of ` : ''}${plural(size, 'cluster')}`;
  const names = targets.map((target) => target.name);
  return [
    ['bold', source.environment?.name ?? ''],
    ['dim', ` (${count}: ${listSome(names, 6)})`],
    `: app ${name}${atCommit(commit)}`,
  ];
}

function atCommit(commit: Commit | undefined): string {
  return commit ? `, commit ${commit.id.slice(0, 8)}${commit.tag ? ` (${commit.tag})` : ''}` : '';
}
