// Lets many informers, each on a few objects and each with its own user, share one watch for their kind.

import { getOrSet } from '../base/collections.ts';
import { hasStatus } from './api-error.ts';
import type { Client } from './client.ts';
import { listAndWatch, type ListWatcher } from './reflector.ts';
import type { Resource } from './resource.ts';
import { SharedWatch, type SharedWatchOptions } from './shared-watch.ts';

export class WatchMultiplexer {
  readonly #privileged: Client;
  readonly #watches = new Map<string, Set<SharedWatch>>();

  /** `privileged` watches for every user of its own connections. Any other client watches for itself. */
  constructor(privileged: Client) {
    this.#privileged = privileged;
  }

  /** Uses the widest watch that is allowed: across the cluster, across the namespace, or the informer's own. */
  readonly listAndWatch: ListWatcher = async (client, resource, options, store) => {
    const { within, metadataOnly, name, labelSelector } = options;
    const widest = client.sharesConnectionsWith(this.#privileged) ? this.#privileged : client;
    const routeLabel = name === undefined ? labelSelector?.split('=')[0] : undefined;
    const scopes = [{ watcher: widest }, { watcher: client, namespace: options.namespace }];
    for (const { watcher, namespace } of within ? scopes : []) {
      const watch = this.#watchFor(watcher, resource, { ...within, namespace, metadataOnly, routeLabel });
      try {
        return await watch.feed(client, options, store);
      } catch (error) {
        if (!hasStatus(error, 403)) throw error;
      }
    }
    return listAndWatch(client, resource, options, store);
  };

  #watchFor(client: Client, resource: Resource, options: SharedWatchOptions): SharedWatch {
    const key = JSON.stringify([resource.group, resource.version, resource.plural, options]);
    const running = getOrSet(this.#watches, key, () => new Set());
    for (const watch of running) if (watch.client.rest.isSameUserAs(client.rest)) return watch;
    const watch = new SharedWatch(client, resource, options, () => {
      if (running.delete(watch) && running.size === 0) this.#watches.delete(key);
    });
    running.add(watch);
    return watch;
  }
}
