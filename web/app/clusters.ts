import type { AppDocument, ClusterStatus, ObjectStatus } from '../api/types.ts';

export type ClusterView = Pick<ClusterStatus, 'objects' | 'namespace' | 'sync' | 'revision' | 'reason' | 'lastRun'> & {
  readonly cluster?: string | undefined;
};

export function clustersOf(app: AppDocument): readonly ClusterView[] {
  return app.clusters ?? [{ ...app, cluster: undefined }];
}

/** The named cluster of a fleet, else its first, or the app's only one. */
export function clusterOf(app: AppDocument, name: string | undefined): ClusterView {
  const all = clustersOf(app);
  return all.find(({ cluster }) => cluster === name) ?? all[0] ?? {};
}

export function findObject(
  objects: readonly ObjectStatus[],
  isWanted: (status: ObjectStatus) => boolean,
): ObjectStatus | undefined {
  for (const status of objects) {
    const found = isWanted(status) ? status : findObject(status.children, isWanted);
    if (found) return found;
  }
  return undefined;
}
