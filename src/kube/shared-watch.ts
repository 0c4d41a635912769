// One watch that feeds many informers. It may run as a user with more rights than theirs. So an informer lists as its own
// user, and gets an event only if that user has just been seen to be allowed to list the kind in its namespace.

import { childController, deferred, limiter, untilAborted } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { own } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Client, ListRequest } from './client.ts';
import { listAndWatch, type ReflectorOptions, type ReflectorStore } from './reflector.ts';
import { isOlderVersion, type Resource } from './resource.ts';

/** How long a user's right to list is taken to last. The API server checks a watch only once in several minutes. */
const RIGHTS_LAST = 60_000;
/** After a gap in the watch all its informers list again, and must not crowd out other requests. */
const CONCURRENT_LISTS = 8;
const NO_OBJECT = 'trueup.dev/no-such-label';

export interface SharedWatchOptions extends ListRequest {
  /** Each informer selects one value of this label. Without it, each selects one name. */
  readonly routeLabel: string | undefined;
}

/** One informer's end of a shared watch. */
interface Subscriber {
  readonly namespace: string | undefined;
  readonly onEvent: (object: KubeObject, isDeletion: boolean) => void;
  /** The shared watch has listed, so events may have been missed. */
  readonly onList: () => void;
  readonly onWatchState: (isWatching: boolean) => void;
  readonly onFailure: (error: unknown) => void;
}

/** It keeps no object. It only knows each one's route: the value of its label, or else its namespace and name. */
export class SharedWatch {
  readonly client: Client;
  readonly #resource: Resource;
  readonly #options: SharedWatchOptions;
  readonly #onStopped: () => void;
  readonly #stop = childController();
  readonly #lists = limiter(CONCURRENT_LISTS);
  readonly #subscribers = new Map<string, Set<Subscriber>>();
  /** By `NAMESPACE/NAME`. */
  readonly #routes = new Map<string, string>();
  /** How many objects each route has. */
  readonly #sizes = new Map<string, number>();
  /** By user and namespace. */
  readonly #rights = new Map<string, { readonly until: number; readonly confirmed: Promise<unknown> }>();
  #resourceVersion: string | undefined;
  #isStarted = false;
  #isWatching = false;

  constructor(client: Client, resource: Resource, options: SharedWatchOptions, onStopped: () => void) {
    this.client = client.detached().with({ signal: this.#stop.signal });
    this.#resource = resource;
    this.#options = options;
    this.#onStopped = onStopped;
  }

  /** As `listAndWatch`. */
  async feed(client: Client, options: ReflectorOptions, store: ReflectorStore): Promise<never> {
    const { namespace, name, labelSelector = '', transform = (object) => object } = options;
    const route = name === undefined ? labelSelector.slice(labelSelector.indexOf('=') + 1) : `${namespace}/${name}`;
    const failure = deferred<unknown>();
    let listedAt: string | undefined;
    let hasEnded = false;
    // A step may have to wait for a request, and later ones must not overtake it.
    let steps: Promise<unknown> = Promise.resolve();
    const inOrder = (step: () => Promise<void>): void => {
      steps = steps.then(() => (hasEnded ? undefined : step())).catch((error: unknown) => subscriber.onFailure(error));
    };
    const list = async (): Promise<void> => {
      store.onListStart?.();
      const isEmpty = this.#isWatching && !this.#sizes.has(route);
      const empty = { items: [], resourceVersion: this.#resourceVersion ?? '' };
      if (isEmpty) await this.#confirmRights(client, namespace);
      const { items, resourceVersion } = isEmpty
        ? empty
        : await client.with({ limit: this.#lists }).list(this.#resource, options);
      if (hasEnded) return;
      store.replace(items, (listedAt = resourceVersion));
      store.onWatchState?.(this.#isWatching);
    };
    const subscriber: Subscriber = {
      namespace,
      onEvent: (object, isDeletion) =>
        inOrder(async () => {
          const { resourceVersion = '' } = object.metadata;
          if (resourceVersion === listedAt || isOlderVersion(resourceVersion, listedAt)) return;
          await this.#confirmRights(client, namespace);
          if (hasEnded) return;
          store[isDeletion ? 'delete' : 'update'](transform(object));
          store.updateResourceVersion?.(resourceVersion);
        }),
      onList: () => inOrder(list),
      onWatchState: (isWatching) => listedAt !== undefined && store.onWatchState?.(isWatching),
      onFailure: (error) => {
        hasEnded = true;
        failure.resolve(error);
      },
    };

    const peers = getOrSet(this.#subscribers, route, () => new Set()).add(subscriber);
    if (this.#resourceVersion !== undefined) subscriber.onList();
    // A user who may not list must not be able to make the other user do it.
    else inOrder(() => this.#confirmRights(client, namespace).then(() => this.#start()));
    const error = await Promise.race([failure.promise, untilAborted(client.signal)]);
    hasEnded = true;
    if (peers.delete(subscriber) && peers.size === 0) this.#subscribers.delete(route);
    if (this.#subscribers.size === 0) this.#end();
    throw error;
  }

  /** Rejects with the server's refusal. */
  async #confirmRights(client: Client, namespace: string | undefined): Promise<unknown> {
    if (client.rest.isSameUserAs(this.client.rest)) return undefined;
    const [key, now] = [JSON.stringify([client.policy.impersonate, namespace]), client.clock.now()];
    const known = this.#rights.get(key);
    if (known && now < known.until) return known.confirmed;
    // Entries expire in the order in which they were made.
    for (const [old, { until }] of this.#rights) {
      if (now < until) break;
      this.#rights.delete(old);
    }
    const asking = client.detached().unlimited().with({ signal: this.#stop.signal });
    const request = { namespace, labelSelector: NO_OBJECT, metadataOnly: true, mayBeStale: true };
    const confirmed = asking.list(this.#resource, request);
    confirmed.catch(() => this.#rights.delete(key));
    this.#rights.set(key, { until: now + RIGHTS_LAST, confirmed });
    return confirmed;
  }

  #start(): void {
    if (this.#isStarted) return;
    this.#isStarted = true;
    const everyone = (): Subscriber[] => [...this.#subscribers.values()].flatMap((peers) => [...peers]);
    const store: ReflectorStore = {
      replace: (objects, resourceVersion) => {
        this.#routes.clear();
        this.#sizes.clear();
        for (const object of objects) this.#reroute(object, this.#routeOf(object));
        [this.#resourceVersion, this.#isWatching] = [resourceVersion, true];
        for (const subscriber of everyone()) subscriber.onList();
      },
      update: (object) => this.#dispatch(object, this.#routeOf(object)),
      delete: (object) => this.#dispatch(object, undefined),
      updateResourceVersion: (resourceVersion) => (this.#resourceVersion = resourceVersion),
      onWatchState: (isWatching) => {
        this.#isWatching = isWatching;
        for (const subscriber of everyone()) subscriber.onWatchState(isWatching);
      },
    };
    const options = { ...this.#options, listsMetadataOnly: true };
    listAndWatch(this.client, this.#resource, options, store).catch((error: unknown) => {
      this.#end();
      for (const subscriber of everyone()) subscriber.onFailure(error);
    });
  }

  #end(): void {
    this.#stop.abort();
    this.#onStopped();
  }

  #routeOf({ metadata: { namespace, name, labels } }: KubeObject): string {
    const { routeLabel } = this.#options;
    return routeLabel === undefined ? `${namespace}/${name}` : String(own(labels, routeLabel));
  }

  /** To an informer on the old value of a label, an object with a new value has been deleted. */
  #dispatch(object: KubeObject, route: string | undefined): void {
    const old = this.#reroute(object, route);
    const tell = (where: string | undefined, isDeletion: boolean): void => {
      for (const { namespace, onEvent } of (where !== undefined && this.#subscribers.get(where)) || [])
        if (!namespace || !this.#resource.namespaced || namespace === object.metadata.namespace)
          onEvent(object, isDeletion);
    };
    if (old !== route) tell(old, true);
    tell(route, false);
  }

  /** Returns the object's earlier route. */
  #reroute({ metadata: { namespace, name } }: KubeObject, route: string | undefined): string | undefined {
    const key = `${namespace}/${name}`;
    const old = this.#routes.get(key);
    if (old === route) return old;
    if (old !== undefined) this.#resize(old, -1);
    if (route === undefined) this.#routes.delete(key);
    else this.#routes.set(key, this.#resize(route, 1));
    return old;
  }

  #resize(route: string, change: number): string {
    const size = (this.#sizes.get(route) ?? 0) + change;
    if (size > 0) this.#sizes.set(route, size);
    else this.#sizes.delete(route);
    return route;
  }
}
