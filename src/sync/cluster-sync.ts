// A sync in one cluster. With leader election, each term as the leader has a fresh `AppSync` and source watcher.

import { scoped } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { ensureNamespace, RECORD_OF_LABEL, syncRecordName } from '../engine/index.ts';
import { hasStatus } from '../kube/api-error.ts';
import { stringAt } from '../objects/data/values.ts';
import { runWithLeaderElection, type Service } from '../runtime/index.ts';
import { AppSync } from './app-sync.ts';
import type { SyncTarget } from './options.ts';
import { loadOnce, type SourceWatcher } from './source/watcher.ts';

export interface ClusterSyncOptions extends SyncTarget {
  readonly watchSource: SourceWatcher;
  readonly onTerm?: (sync: AppSync) => void;
}

/** `current` gives the sync of the latest term. */
export function runClusterSync(options: ClusterSyncOptions): Service & { current(): AppSync | undefined } {
  const { runtime, client, app, cluster, config, watchSource, onTerm } = options;
  const lease = { ...syncRecordName(app), labels: { [RECORD_OF_LABEL]: app.id } };
  const election = { lease, cluster, prepare: (error: unknown) => ensureAppNamespace(options, error) };
  let current: AppSync | undefined;
  const service = runWithLeaderElection(runtime, client, config.leaderElect ? election : undefined, (leading) => {
    const sync = (current = new AppSync({ runtime, client: leading, app, cluster, config }));
    onTerm?.(sync);
    // Being aborted is no failure of the watcher. The term must last until the sync has written its records.
    const watching = scoped(leading.signal, (signal) => watchSource(sync, signal)).catch(
      (error: unknown) => leading.signal?.aborted || Promise.reject(error),
    );
    return { unready: () => sync.unready(), stopped: Promise.all([watching, sync.stopped]).then(() => {}) };
  });
  return { ...service, current: () => current };
}

/** The leader's Lease is in the app's namespace, which the first run would otherwise be the one to create. */
async function ensureAppNamespace(
  { client, app, watchSource, config }: ClusterSyncOptions,
  error: unknown,
): Promise<void> {
  if (!hasStatus(error, 404)) throw error;
  const isAppNamespace = (object: object): boolean =>
    stringAt(object, 'kind') === 'Namespace' && stringAt(object, 'metadata.name') === app.namespace;
  if (config.policy.createNamespace || (await loadOnce(watchSource, client.signal)).objects.some(isAppNamespace))
    return ensureNamespace(client, app);
  throw new TrueupError({
    code: 'AppNamespaceNotFound',
    message: `the namespace "${app.namespace}" does not exist`,
    hint: 'create it, or add the Namespace to the app',
  });
}
