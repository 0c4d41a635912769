// One process's sync: its election, its feed, and its terms as the leader.

import { deferred, scoped } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { RECORD_OF_LABEL, type App } from '../engine/app.ts';
import { makeHome } from '../engine/applying/home.ts';
import { syncRecordName } from '../engine/record/sync-record.ts';
import { hasStatus } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { stringAt } from '../objects/values.ts';
import { lead } from '../runtime/leader.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Feed, Receiver, Source } from './source.ts';

/** Whatever keeps the app in step for one term. It stops with the client that it was started with. */
export interface Syncing extends Receiver {
  readonly stopped: Promise<void>;
  unready(): string[];
}

export interface SyncProcess {
  readonly runtime: Runtime;
  /** Leads to the cluster that holds the leader's Lease. Aborting its signal stops everything. */
  readonly client: Client;
  readonly app: App;
  readonly feed: Feed;
  readonly start: (client: Client) => Syncing;
  readonly leaderElect: boolean;
  readonly createNamespace: boolean;
}

export function runSync(sync: SyncProcess): { unready: () => string[]; stopped: Promise<void> } {
  const { runtime, client, app, feed } = sync;
  let current: Syncing | undefined;
  const term = async (leading: Client): Promise<void> => {
    const syncing = (current = sync.start(leading));
    await Promise.all([
      scoped(leading.signal, (signal) => feed(syncing, signal)).catch(
        (error: unknown) => leading.signal?.aborted || Promise.reject(error),
      ),
      syncing.stopped,
    ]);
    current = undefined;
  };
  const lease = { ...syncRecordName(app), labels: { [RECORD_OF_LABEL]: app.id } };
  return {
    unready: () => current?.unready() ?? ['standing by: this process does not lead'],
    stopped: sync.leaderElect
      ? lead(runtime, client, { lease, prepare: (error) => prepareHome(sync, error) }, term)
      : term(client),
  };
}

/** The Lease needs the app's namespace, which the app may be about to bring. */
async function prepareHome({ client, app, feed, createNamespace }: SyncProcess, error: unknown): Promise<void> {
  if (!hasStatus(error, 404)) throw error;
  const isHome = (object: object): boolean =>
    stringAt(object, 'kind') === 'Namespace' && stringAt(object, 'metadata.name') === app.namespace;
  if (createNamespace || (await firstOf(feed, client.signal)).objects.some(isHome)) return makeHome(client, app);
  throw new TrueupError(
    `the namespace "${app.namespace}" does not exist; pass --create-namespace, or add the Namespace to the app`,
  );
}

/** Loads the source once. */
export async function firstOf(feed: Feed, signal: AbortSignal | undefined): Promise<Source> {
  const first = deferred<Source | TrueupError>();
  let feeding: Promise<void> | undefined;
  const outcome = await scoped(signal, (stop) => {
    feeding = feed({ offer: first.resolve, refuse: (problems) => first.resolve(new TrueupError(problems)) }, stop);
    return Promise.race([first.promise, feeding]);
  });
  await feeding;
  signal?.throwIfAborted();
  if (!outcome || outcome instanceof TrueupError) throw outcome;
  return outcome;
}
