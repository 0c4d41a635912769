import type { KubeObject } from '../objects/types.ts';
import { hasStatus, SilenceError, tolerate } from './api-error.ts';
import type { Client, ListOptions, WatchEvent } from './client.ts';
import { resourcePath, type Resource } from './resource.ts';
import { delayBefore, retryTimeoutFor } from './retry.ts';

export interface ReflectorStore {
  /** The whole collection, at the start and after any gap. Whatever is not in it has been deleted. */
  replace(objects: KubeObject[], resourceVersion: string): void;
  put(object: KubeObject): void;
  remove(object: KubeObject): void;
  listing?(): void;
  /** A watch has opened, or has ended. */
  contact?(isWatching: boolean, error?: unknown): void;
  /** Every change up to this version has been reported. */
  reached?(resourceVersion: string): void;
}

export interface ReflectorOptions extends ListOptions {
  /** How long a watch may say nothing before it is taken for dead, and resumed on a new request. */
  readonly silenceLimit?: number | undefined;
}

const WATCH_SECONDS = 600;
/** The server sends a bookmark every minute, if it has anything to mark. */
const SILENCE_LIMIT = 70_000;

/** Lists a collection and then reports its changes, until the client's signal is aborted or the server refuses. */
export async function listAndWatch(
  client: Client,
  resource: Resource,
  options: ReflectorOptions,
  follower: ReflectorStore,
): Promise<never> {
  let resourceVersion: string | undefined;
  let wasAway = false;
  for (let failures = 0; ;) {
    const started = client.clock.now();
    let failure: unknown;
    try {
      if (resourceVersion === undefined) {
        follower.listing?.();
        const list = await client.list(resource, options);
        resourceVersion = list.resourceVersion;
        follower.replace(list.items, resourceVersion);
      } else if (wasAway) {
        await confirmVersion(client, resource, options, resourceVersion);
      }
      wasAway = false;
      // Spread out, so that many watches do not all renew at once.
      const seconds = Math.round(WATCH_SECONDS * (0.5 + Math.random() / 2));
      // A watch holds its place for minutes, so it must not count against a limit on concurrent requests.
      const watcher = client.unlimited().with({ stallLimit: options.silenceLimit ?? SILENCE_LIMIT });
      const onEvent = ({ type, object }: WatchEvent): void => {
        resourceVersion = object.metadata.resourceVersion;
        if (type === 'DELETED') follower.remove(object);
        else if (type !== 'BOOKMARK') follower.put(object);
        follower.reached?.(resourceVersion ?? '');
      };
      await watcher.watch(resource, { ...options, resourceVersion, seconds }, onEvent, () => follower.contact?.(true));
      follower.contact?.(false);
    } catch (error) {
      client.signal?.throwIfAborted();
      follower.contact?.(false, error);
      if (!hasStatus(error, 410) && retryTimeoutFor(error, true) === 0) throw error;
      // The version is too old (410) or from the future (504), or a change after it cannot be read and never will (500).
      if (hasStatus(error, 410, 500, 504)) resourceVersion = undefined;
      wasAway ||= !(error instanceof SilenceError || hasStatus(error, 429));
      failure = error;
    }
    failures = client.clock.now() - started > 5000 ? 0 : failures + 1;
    if (failures > 0) await client.clock.sleep(delayBefore(failures - 1, failure), client.signal);
  }
}

/**
 * A server that comes back from a backup has not reached our version. It would accept a watch from there and say
 * nothing, but it refuses a list with 504.
 */
async function confirmVersion(
  client: Client,
  resource: Resource,
  { namespace, labelSelector, fieldSelector }: ListOptions,
  resourceVersion: string,
): Promise<void> {
  await client.rest
    .send({
      method: 'GET',
      path: resourcePath(resource, namespace),
      query: { labelSelector, fieldSelector, resourceVersion, resourceVersionMatch: 'NotOlderThan', limit: '1' },
      accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json',
      isFinal: (error) => !hasStatus(error, 401),
    })
    // An aggregated API need not understand the question.
    .catch(tolerate(400, 422));
}
