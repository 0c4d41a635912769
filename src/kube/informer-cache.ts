import { onAbort } from '../base/clock.ts';
import { getOrSet } from '../base/collections.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import { kindKey, type GroupKind } from '../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { hasStatus } from './api-error.ts';
import type { Client, NamespacedName } from './client.ts';
import { listAndWatch, type ListWatcher } from './reflector.ts';
import type { Resource } from './resource.ts';
import { SharedInformer, type EventHandler, type InformerOptions } from './shared-informer.ts';

export interface CacheHandler extends EventHandler {
  /** The cache has begun to use an informer. */
  onAcquire?(informer: SharedInformer): void;
}

/** One kind in some namespaces, for `watchOnly`. A cluster-scoped kind has the one namespace `''`. */
export interface KindWatch extends Omit<InformerOptions, 'namespace' | 'name'> {
  readonly resource: Resource;
  readonly namespaces: ReadonlySet<string>;
}

/** A `Resource`, or a kind in whichever version is watched. */
type Kind = GroupKind & { readonly version?: string };

/** For a kind in more namespaces than this, one watch across the cluster is cheaper. */
const MAX_NAMESPACE_WATCHES = 8;

/** Running informers. Caches with the same pool share them, but only with the same user in the same cluster. */
export class InformerPool {
  /** Feeds the informers that start from now on. */
  listWatcher: ListWatcher = listAndWatch;
  readonly #informers = new Map<string, Set<SharedInformer>>();

  /** Finds or starts an informer. The caller must retain it at once, since nothing else would ever stop it. */
  informerFor(client: Client, resource: Resource, options: InformerOptions): SharedInformer {
    const key = keyOf(resource, options);
    const running = getOrSet(this.#informers, key, () => new Set());
    for (const informer of running)
      if (informer.options.transform === options.transform && informer.rest.isSameUserAs(client.rest)) return informer;
    const informer = new SharedInformer(client, resource, options, this.listWatcher);
    running.add(informer);
    onAbort(informer.stopped, () => running.delete(informer) && running.size === 0 && this.#informers.delete(key));
    return informer;
  }
}

/**
 * The informers that one consumer uses, until its client's signal is aborted. Reads and assumed writes go to these
 * alone, so a consumer never sees objects that another's transform has cut down. `handler` hears from all of them.
 */
export class InformerCache {
  readonly #client: Client;
  readonly #handler: CacheHandler;
  readonly #pool: InformerPool;
  /** By kind: each informer, with the function that releases it. */
  readonly #acquired = new Map<string, Map<SharedInformer, () => void>>();
  /** Kinds whose watch across the cluster was forbidden. */
  readonly #namespacedOnly = new Set<string>();
  #watches: readonly KindWatch[] = [];

  constructor(client: Client, handler: CacheHandler = {}, pool = new InformerPool()) {
    this.#client = client;
    this.#handler = handler;
    this.#pool = pool;
    onAbort(client.signal, () => this.informers().forEach((informer) => this.release(informer)));
  }

  /** The informer with these options, which is started unless it is running. Asking again gives the same one. */
  informerFor(resource: Resource, options: InformerOptions = {}): SharedInformer {
    const informer = this.#pool.informerFor(this.#client, resource, options);
    const acquired = getOrSet(this.#acquired, kindKey(resource), () => new Map<SharedInformer, () => void>());
    if (acquired.has(informer)) return informer;
    const onError = (error: unknown): void => {
      this.#handler.onError?.(error, informer);
      if (hasStatus(error, 403)) this.#fallBackToNamespaces(informer);
    };
    acquired.set(informer, informer.retain({ ...this.#handler, onError }));
    this.#handler.onAcquire?.(informer);
    if (this.#client.signal?.aborted) this.release(informer);
    // An informer that was already running tells this handler what it has missed, once the caller has returned.
    const { hasSynced, error } = informer;
    queueMicrotask(() => {
      if (hasSynced && acquired.has(informer)) this.#handler.onSync?.(informer, true);
      if (error && acquired.has(informer)) onError(error);
    });
    return informer;
  }

  /** Stops using an informer. It runs on if another cache uses it. */
  release(informer: SharedInformer): void {
    const acquired = this.#acquired.get(kindKey(informer.resource));
    acquired?.get(informer)?.();
    acquired?.delete(informer);
  }

  /**
   * Uses exactly the informers that these watches need, and releases every other. A kind in many namespaces gets one
   * informer across the cluster, or one for each namespace if that is forbidden.
   */
  watchOnly(watches: Iterable<KindWatch>): void {
    this.#watches = [...watches];
    const wanted = new Set(
      this.#watches.flatMap(({ resource, namespaces, ...options }) => {
        const isClusterWide = namespaces.size > MAX_NAMESPACE_WATCHES && !this.#namespacedOnly.has(kindKey(resource));
        return [...(isClusterWide ? [''] : namespaces)].map((namespace) =>
          this.informerFor(resource, { ...options, namespace }),
        );
      }),
    );
    for (const informer of this.informers()) if (!wanted.has(informer)) this.release(informer);
  }

  /** The informers in use: all, or those of one kind. */
  informers(kind?: Kind): SharedInformer[] {
    if (!kind) return [...this.#acquired.values()].flatMap((acquired) => [...acquired.keys()]);
    const all = [...(this.#acquired.get(kindKey(kind))?.keys() ?? [])];
    return kind.version ? all.filter(({ resource }) => resource.version === kind.version) : all;
  }

  /** The informer in use that would hold an object of this name. */
  informerCovering(kind: Kind, name: NamespacedName): SharedInformer | undefined {
    return this.informers(kind).find((informer) => informer.covers(name));
  }

  /** Resolves once the informer has synced. Rejects if its next attempt fails, or the client's signal is aborted. */
  async waitForCacheSync(informer: SharedInformer): Promise<void> {
    const { signal } = this.#client;
    if (informer.hasSynced && !informer.error) return;
    const undo: (() => void)[] = [];
    const failure = await new Promise<unknown>((resolve) => {
      const onSync = (): void => resolve(informer.isServed ? undefined : informer.error);
      undo.push(
        informer.addEventHandler({ onSync, onError: resolve }),
        onAbort(informer.stopped, resolve),
        onAbort(signal, resolve),
      );
      informer.retryNow();
    });
    for (const remove of undo) remove();
    signal?.throwIfAborted();
    if (failure !== undefined)
      throw new TrueupError({
        code: 'WatchFailed',
        message: `${kindKey(informer.resource)} cannot be watched: ${messageOf(failure)}`,
      });
  }

  get(kind: Kind, name: NamespacedName): KubeObject | undefined {
    for (const informer of this.informers(kind)) {
      const object = informer.get(name);
      if (object) return object;
    }
    return undefined;
  }

  /** Stores the server's answer to a write in each informer that selects the object, ahead of its watch. */
  assume(kind: Kind, object: KubeObject): void {
    for (const informer of this.informers(kind)) informer.assume(object);
  }

  assumeDeleted(kind: Kind, metadata: ObjectMeta): void {
    for (const informer of this.informers(kind)) informer.assumeDeleted(metadata);
  }

  #fallBackToNamespaces({ resource, options }: SharedInformer): void {
    const kind = kindKey(resource);
    const isOfWatch = this.#watches.some((watch) => kindKey(watch.resource) === kind);
    if (!isOfWatch || options.namespace || !resource.namespaced) return;
    this.#namespacedOnly.add(kind);
    this.watchOnly(this.#watches);
  }
}

function keyOf(resource: Resource, { namespace, name, labelSelector, metadataOnly }: InformerOptions): string {
  const scope = (resource.namespaced && namespace) || '';
  return JSON.stringify([kindKey(resource), resource.version, scope, name, labelSelector, Boolean(metadataOnly)]);
}
