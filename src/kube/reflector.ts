import type { KubeObject } from '../objects/types.ts';
import { hasStatus, StallError, tolerate } from './api-error.ts';
import { acceptHeaderFor, type Client, type ListRequest, type WatchEvent } from './client.ts';
import { resourcePath, type Resource } from './resource.ts';
import { retryDelay, retryTimeoutFor } from './retry.ts';

export interface ReflectorStore {
  /** Receives the whole collection, at the start and after a gap. An object that is not in it has been deleted. */
  replace(objects: KubeObject[], resourceVersion: string): void;
  update(object: KubeObject): void;
  delete(object: KubeObject): void;
  onListStart?(): void;
  /** A watch has opened, or has ended. */
  onWatchState?(isWatching: boolean): void;
  /** Every change up to this version has been reported. */
  updateResourceVersion?(resourceVersion: string): void;
}

export interface ReflectorOptions extends ListRequest {
  /** How long a watch may receive nothing before it is closed and resumed with a new request. */
  readonly silenceLimit?: number | undefined;
  /** Events still bring whole objects. */
  readonly listsMetadataOnly?: boolean | undefined;
  /** Set if the field selector picks just this name. */
  readonly name?: string | undefined;
  /**
   * A wider selection, which a process with many such informers watches just once. The informer must select one name,
   * or one value of one label.
   */
  readonly within?: Pick<ListRequest, 'labelSelector' | 'fieldSelector'> | undefined;
}

export type ListWatcher = typeof listAndWatch;

const WATCH_SECONDS = 600;
/** Just over the minute at which the server sends bookmarks. */
const SILENCE_LIMIT = 70_000;

/** Lists a collection and then reports its changes, until the client's signal is aborted or the server refuses. */
export async function listAndWatch(
  client: Client,
  resource: Resource,
  options: ReflectorOptions,
  store: ReflectorStore,
): Promise<never> {
  let resourceVersion: string | undefined;
  let wasDisconnected = false;
  for (let failures = 0; ;) {
    const started = client.clock.now();
    let failure: unknown;
    try {
      if (resourceVersion === undefined) {
        store.onListStart?.();
        const list = await client.list(
          resource,
          options.listsMetadataOnly ? { ...options, metadataOnly: true } : options,
        );
        resourceVersion = list.resourceVersion;
        store.replace(list.items, resourceVersion);
      } else if (wasDisconnected) {
        await confirmVersion(client, resource, options, resourceVersion);
      }
      wasDisconnected = false;
      // Jittered, so that many watches do not all reconnect at once.
      const seconds = Math.round(WATCH_SECONDS * (0.5 + Math.random() / 2));
      // A watch stays open for minutes, so it must not count against a limit on concurrent requests.
      const watcher = client.unlimited().with({ stallLimit: options.silenceLimit ?? SILENCE_LIMIT });
      const onEvent = ({ type, object }: WatchEvent): void => {
        resourceVersion = object.metadata.resourceVersion;
        if (type === 'DELETED') store.delete(object);
        else if (type !== 'BOOKMARK') store.update(object);
        store.updateResourceVersion?.(resourceVersion ?? '');
      };
      await watcher.watch(resource, { ...options, resourceVersion, seconds }, onEvent, () =>
        store.onWatchState?.(true),
      );
      store.onWatchState?.(false);
    } catch (error) {
      client.signal?.throwIfAborted();
      store.onWatchState?.(false);
      if (!hasStatus(error, 410) && retryTimeoutFor(error, true) === 0) throw error;
      // List again if the version is too old (410) or too new (504), or a later event cannot be decoded (500).
      if (hasStatus(error, 410, 500, 504)) resourceVersion = undefined;
      wasDisconnected ||= !(error instanceof StallError || hasStatus(error, 429));
      failure = error;
    }
    failures = client.clock.now() - started > 5000 ? 0 : failures + 1;
    if (failures > 0) await client.clock.sleep(retryDelay(failures - 1, failure), client.signal);
  }
}

/**
 * A server restored from a backup may not have reached our resourceVersion. It would accept a watch from there and
 * send nothing, but it fails a list with 504.
 */
async function confirmVersion(
  client: Client,
  resource: Resource,
  { namespace, labelSelector, fieldSelector }: ListRequest,
  resourceVersion: string,
): Promise<void> {
  await client.rest
    .send({
      method: 'GET',
      path: resourcePath(resource, namespace),
      query: { labelSelector, fieldSelector, resourceVersion, resourceVersionMatch: 'NotOlderThan', limit: '1' },
      accept: acceptHeaderFor('PartialObjectMetadataList', { metadataOnly: true }),
      isFinal: (error) => !hasStatus(error, 401),
    })
    // An aggregated API may not support `resourceVersionMatch`.
    .catch(tolerate(400, 422));
}
