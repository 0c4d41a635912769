// One process's sync: its election, its feed, and its terms as the leader.

import { deferred, scoped } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { RECORD_OF_LABEL, type App } from '../engine/model/app.ts';
import { syncRecordName } from '../engine/record/sync-record.ts';
import { ensureNamespace } from '../engine/resource/ensure.ts';
import { hasStatus } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { stringAt } from '../objects/data/values.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { runWithLeaderElection, type Service } from '../runtime/service.ts';
import type { RenderedSource, SourceHandler, SourceWatcher } from './source/watcher.ts';

/** Whatever keeps the app in step for one term. It stops with the client that it was started with. */
export type Syncing = SourceHandler & Service;

export interface SyncProcess {
  readonly runtime: Runtime;
  /** Leads to the cluster that holds the leader's Lease. Aborting its signal stops everything. */
  readonly client: Client;
  readonly app: App;
  /** The cluster's name, in a fleet. */
  readonly cluster?: string;
  readonly watchSource: SourceWatcher;
  readonly start: (client: Client) => Syncing;
  readonly leaderElect: boolean;
  readonly createNamespace: boolean;
}

export function runSync(sync: SyncProcess): Service {
  const { runtime, client, app, cluster, watchSource } = sync;
  const lease = { ...syncRecordName(app), labels: { [RECORD_OF_LABEL]: app.id } };
  const election = sync.leaderElect
    ? { lease, cluster, prepare: (error: unknown) => ensureAppNamespace(sync, error) }
    : undefined;
  return runWithLeaderElection(runtime, client, election, (leading) => {
    const syncing = sync.start(leading);
    // The term is over only once the sync has left everything tidy.
    const watching = scoped(leading.signal, (signal) => watchSource(syncing, signal)).catch(
      (error: unknown) => leading.signal?.aborted || Promise.reject(error),
    );
    return { unready: () => syncing.unready(), stopped: Promise.all([watching, syncing.stopped]).then(() => {}) };
  });
}

/** The Lease needs the app's namespace, which the app may be about to bring. */
async function ensureAppNamespace(
  { client, app, watchSource, createNamespace }: SyncProcess,
  error: unknown,
): Promise<void> {
  if (!hasStatus(error, 404)) throw error;
  const isAppNamespace = (object: object): boolean =>
    stringAt(object, 'kind') === 'Namespace' && stringAt(object, 'metadata.name') === app.namespace;
  if (createNamespace || (await loadOnce(watchSource, client.signal)).objects.some(isAppNamespace))
    return ensureNamespace(client, app);
  throw new TrueupError({
    code: 'NamespaceNotFound',
    message: `the namespace "${app.namespace}" does not exist; create it, or add the Namespace to the app`,
  });
}

/** Loads the source once. */
export async function loadOnce(watchSource: SourceWatcher, signal: AbortSignal | undefined): Promise<RenderedSource> {
  const first = deferred<RenderedSource | TrueupError>();
  let watching: Promise<void> | undefined;
  const outcome = await scoped(signal, (stop) => {
    watching = watchSource(
      { onSource: first.resolve, onError: (problems) => first.resolve(new TrueupError(problems)) },
      stop,
    );
    return Promise.race([first.promise, watching]);
  });
  await watching;
  signal?.throwIfAborted();
  if (!outcome || outcome instanceof TrueupError) throw outcome;
  return outcome;
}
