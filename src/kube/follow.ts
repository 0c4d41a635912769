import { backoff } from '../base/clock.ts';
import type { KubeObject } from '../objects/types.ts';
import { hasStatus } from './api-error.ts';
import type { Client, ListOptions, WatchEvent } from './client.ts';
import type { Resource } from './resource.ts';
import { patienceFor } from './retry.ts';

export interface Follower {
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

export interface FollowOptions extends ListOptions {
  /** How long a watch may say nothing before it is taken for dead, and resumed on a new request. */
  readonly silenceLimit?: number | undefined;
}

const WATCH_SECONDS = 600;
/** The server sends a bookmark every minute. */
const SILENCE_LIMIT = 70_000;

/** Lists a collection and then reports its changes, until the client's signal is aborted or the server refuses. */
export async function follow(
  client: Client,
  resource: Resource,
  options: FollowOptions,
  follower: Follower,
): Promise<never> {
  let resourceVersion: string | undefined;
  for (let failures = 0; ;) {
    const started = client.clock.now();
    try {
      if (resourceVersion === undefined) {
        follower.listing?.();
        const list = await client.list(resource, options);
        resourceVersion = list.resourceVersion;
        follower.replace(list.items, resourceVersion);
      }
      // Spread out, so that many watches do not all renew at once.
      const seconds = Math.round(WATCH_SECONDS * (0.5 + Math.random() / 2));
      // A watch holds its place for minutes, so it must not count against a limit on concurrent requests.
      const watcher = client.with({ stallLimit: options.silenceLimit ?? SILENCE_LIMIT, limit: (task) => task() });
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
      // 504 is a version from the future: the server has been restored from a backup, or is behind its peers.
      if (hasStatus(error, 410, 504)) resourceVersion = undefined;
      else if (patienceFor(error, true) === 0) throw error;
    }
    failures = client.clock.now() - started > 5000 ? 0 : failures + 1;
    if (failures > 0) await client.clock.sleep(backoff(failures - 1), client.signal);
  }
}
