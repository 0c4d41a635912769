// Watches Namespaces for `trueup.dev/protect`, so that asking whether a child is protected costs no request, and its
// parent is synced as soon as the protection ends.

import { isMarkedProtected } from '../engine/index.ts';
import { hasStatus } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { InformerCache, type InformerPool } from '../kube/informer-cache.ts';
import { NAMESPACES } from '../kube/resource.ts';
import type { EventHandler, SharedInformer } from '../kube/shared-informer.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';

/** A Role can allow reading its own Namespace, but not watching it. */
const POLL_INTERVAL = 5000;

export class NamespaceWatch {
  readonly #informer: SharedInformer;

  /** `only` is the one Namespace that the process works in, if there is one. */
  constructor(client: Client, pool: InformerPool, only: string | undefined, onUnprotected: (name: string) => void) {
    const handler: EventHandler = {
      onChange: (namespace, old) => {
        if (old && isMarkedProtected(old.metadata) && !isMarkedProtected(namespace?.metadata))
          onUnprotected(old.metadata.name);
      },
      onError: (error, informer) => hasStatus(error, 403) && cache.release(informer),
    };
    // Not one of the runtime's caches, since a forbidden watch is no fault, and must not make the process unhealthy.
    const cache = new InformerCache(client, handler, pool);
    this.#informer = cache.informerFor(NAMESPACES, { name: only, metadataOnly: true });
  }

  /** How soon a parent must be synced again to notice that a Namespace is no longer protected. */
  get pollInterval(): number {
    return this.#isWatching ? Infinity : POLL_INTERVAL;
  }

  /** The Namespaces of these objects, as far as the watch has them. A `ResourceManager` reads the others itself. */
  of(objects: Iterable<KubeObject>): ObjectMeta[] {
    if (!this.#isWatching) return [];
    const names = new Set(Array.from(objects, ({ metadata }) => metadata.namespace ?? ''));
    return [...names].flatMap((name) => this.#informer.get({ name })?.metadata ?? []);
  }

  get #isWatching(): boolean {
    return this.#informer.hasSynced && !this.#informer.error;
  }
}
