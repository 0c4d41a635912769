import { childController, deferred, scoped } from '../base/async.ts';
import { backoff, onAbort } from '../base/clock.ts';
import { hasStatus } from './api-error.ts';
import type { Client, NamespacedName } from './client.ts';
import { listAndWatch, type ReflectorStore, type ReflectorOptions } from './reflector.ts';
import type { Resource } from './resource.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';

export interface Listener {
  /** `now` is undefined for a deletion, and `before` for a creation. */
  changed?(now: KubeObject | undefined, before: KubeObject | undefined): void;
  /** With the state that the object ended in, which `changed` may never have seen. */
  deleted?(last: KubeObject): void;
  /** The collection has been listed: for the first time, or after a gap. */
  listed?(): void;
  /** The server refused the list or the watch, or stayed away for long. It will be tried again. */
  failed?(error: unknown): void;
}

const FIRST_LIST_PATIENCE = 60_000;

function keyOf({ namespace = '', name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

/** False if the versions cannot be compared, as an aggregated API's need not be. */
function isOlder(version: string | undefined, than: string | undefined): boolean {
  if (!version || !than || !/^\d+$/.test(version + than)) return false;
  return version.length === than.length ? version < than : version.length < than.length;
}

/** A live copy of one collection. It never gives up: a kind that is not served is empty until it is. */
export class Informer {
  readonly resource: Resource;
  readonly options: ReflectorOptions;
  /** The refusal that it is waiting out. */
  error: unknown;
  readonly #client: Client;
  readonly #stop: AbortController;
  readonly #listeners = new Set<Listener>();
  readonly #objects = new Map<string, KubeObject>();
  /** Our own writes and deletions that the watch has yet to bring, by key. Older news of these is passed over. */
  readonly #ahead = new Map<string, { resourceVersion: string | undefined } | { deleted: string | undefined }>();
  #aheadOfList = new Set<string>();
  #resourceVersion: string | undefined;
  #isListed = false;
  #staleAt: number;
  #nudge = deferred();

  constructor(client: Client, resource: Resource, options: ReflectorOptions = {}) {
    this.resource = resource;
    this.options = options;
    this.#stop = childController(client.signal);
    this.#client = client.with({ signal: this.#stop.signal });
    this.#staleAt = client.clock.now() + FIRST_LIST_PATIENCE;
    void this.#run().catch(() => {}); // it ends only by being stopped
  }

  /** Until it is, an object that it lacks may still exist. */
  get hasSynced(): boolean {
    return this.#isListed;
  }

  get server(): string {
    return this.#client.rest.server;
  }

  get isServed(): boolean {
    return !hasStatus(this.error, 404);
  }

  get isStale(): boolean {
    return this.#client.clock.now() >= this.#staleAt;
  }

  get isStopped(): boolean {
    return this.#stop.signal.aborted;
  }

  get(name: NamespacedName): KubeObject | undefined {
    return this.#objects.get(keyOf(name));
  }

  values(): IterableIterator<KubeObject> {
    return this.#objects.values();
  }

  /** Returns a function that unsubscribes. */
  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Resolves once it has listed or been refused, and so may be asked. Rejects when `signal` is aborted. */
  async untilAnswered(signal: AbortSignal = this.#stop.signal): Promise<void> {
    const answered = deferred<unknown>();
    const forget = [
      this.subscribe({ listed: () => answered.resolve(undefined), failed: answered.resolve }),
      onAbort(signal, answered.resolve),
    ];
    await answered.promise;
    for (const undo of forget) undo();
    signal.throwIfAborted();
  }

  /** Takes in the answer to a write or a read, so that nothing is decided from an older state. */
  assume(object: KubeObject): void {
    const key = keyOf(object.metadata);
    const { resourceVersion } = object.metadata;
    const isNews =
      this.#resourceVersion === undefined ||
      (isOlder(this.#resourceVersion, resourceVersion) &&
        !isOlder(resourceVersion, this.#objects.get(key)?.metadata.resourceVersion));
    if (!isNews) return;
    this.#markAhead(key, { resourceVersion });
    this.#set(key, this.options.transform?.(object) ?? object);
  }

  /** The same, for an object that we have deleted. */
  assumeDeleted(metadata: ObjectMeta): void {
    const key = keyOf(metadata);
    if (this.#objects.get(key)?.metadata.uid !== metadata.uid) return;
    this.#markAhead(key, { deleted: metadata.uid });
    this.#set(key, undefined);
  }

  /** Cuts short the wait after a refusal, for when there is reason to think that the kind has appeared. */
  nudge(): void {
    this.#nudge.resolve();
  }

  stop(): void {
    this.#stop.abort();
  }

  async #run(): Promise<never> {
    const { clock, signal } = this.#client;
    for (let failures = 0; ; failures++) {
      const started = clock.now();
      this.#nudge = deferred();
      await listAndWatch(this.#client, this.resource, this.options, this.#follower()).catch((error: unknown) => {
        signal?.throwIfAborted();
        this.#refused(error);
      });
      if (clock.now() - started > 60_000) failures = 0;
      await scoped(signal, (stop) =>
        Promise.race([this.#nudge.promise, clock.sleep(backoff(failures, 200, 10_000), stop)]),
      );
    }
  }

  #refused(error: unknown): void {
    this.error = error;
    if (hasStatus(error, 404)) {
      // Its objects went with the kind.
      const hadObjects = this.#objects.size > 0;
      this.#ahead.clear();
      if (hadObjects || !this.#isListed) this.#replace([], undefined);
      this.#staleAt = Infinity;
    } else {
      this.#staleAt = Math.min(this.#staleAt, this.#client.clock.now() + this.#client.timings.staleAfter);
    }
    for (const listener of this.#listeners) listener.failed?.(error);
  }

  #follower(): ReflectorStore {
    return {
      onListStart: () => (this.#aheadOfList = new Set()),
      replace: (objects, resourceVersion) => {
        if (!this.isServed) this.error = undefined;
        this.#replace(objects, resourceVersion);
      },
      update: (object) => this.#receive(object, false),
      delete: (object) => this.#receive(object, true),
      updateResourceVersion: (resourceVersion) => (this.#resourceVersion = resourceVersion),
      onWatchState: (isWatching) => {
        if (isWatching) this.error = undefined;
        this.#staleAt = isWatching
          ? Infinity
          : Math.min(this.#staleAt, this.#client.clock.now() + this.#client.timings.staleAfter);
      },
    };
  }

  #markAhead(key: string, state: { resourceVersion: string | undefined } | { deleted: string | undefined }): void {
    this.#ahead.set(key, state);
    this.#aheadOfList.add(key);
  }

  #isBehindUs(key: string, { uid, resourceVersion }: ObjectMeta, isDeletion: boolean): boolean {
    const ahead = this.#ahead.get(key);
    if (!ahead) return false;
    return 'deleted' in ahead ? uid === ahead.deleted && !isDeletion : isOlder(resourceVersion, ahead.resourceVersion);
  }

  #receive(object: KubeObject, isDeletion: boolean): void {
    const key = keyOf(object.metadata);
    if (this.#isBehindUs(key, object.metadata, isDeletion)) return;
    this.#ahead.delete(key);
    if (isDeletion) for (const listener of this.#listeners) listener.deleted?.(object);
    this.#set(key, isDeletion ? undefined : object);
  }

  /** Whatever the list lacks was deleted while we were not looking. Only a write made since it began can be newer. */
  #replace(objects: readonly KubeObject[], resourceVersion: string | undefined): void {
    const listed = new Map(objects.map((object) => [keyOf(object.metadata), object]));
    for (const key of this.#ahead.keys()) {
      const metadata = { name: '', uid: listed.get(key)?.metadata.uid, resourceVersion };
      if (!this.#aheadOfList.has(key) || !this.#isBehindUs(key, metadata, false)) this.#ahead.delete(key);
    }
    this.#aheadOfList.clear();
    this.#resourceVersion = resourceVersion;
    for (const key of new Set([...this.#objects.keys(), ...listed.keys()])) {
      const [known, object] = [this.#objects.get(key), listed.get(key)];
      if (this.#ahead.has(key)) continue;
      const isSame =
        known?.metadata.resourceVersion === object?.metadata.resourceVersion &&
        known?.metadata.uid === object?.metadata.uid;
      if (isSame && object) this.#objects.set(key, object);
      else this.#set(key, object);
    }
    this.#isListed = true;
    for (const listener of this.#listeners) listener.listed?.();
  }

  #set(key: string, object: KubeObject | undefined): void {
    const before = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else if (!this.#objects.delete(key)) return;
    for (const listener of this.#listeners) listener.changed?.(object, before);
  }
}
