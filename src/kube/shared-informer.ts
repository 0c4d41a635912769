import { childController, deferred, inBackground, scoped } from '../base/async.ts';
import { backoff } from '../base/clock.ts';
import { own } from '../objects/data/values.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { hasStatus } from './api-error.ts';
import type { Client, ListRequest, NamespacedName } from './client.ts';
import { Indexer, type IndexFunc } from './indexer.ts';
import type { ListWatcher, ReflectorOptions } from './reflector.ts';
import { fieldIs, isOlderVersion, type Resource } from './resource.ts';
import type { RestClient } from './rest-client.ts';

export interface InformerOptions extends Omit<ListRequest, 'fieldSelector'>, Pick<ReflectorOptions, 'within'> {
  /** Only the object with this name. */
  readonly name?: string | undefined;
  /** Cuts each object down before it is stored. Informers are shared only if this is the very same function. */
  readonly transform?: ((object: KubeObject) => KubeObject) | undefined;
}

export interface EventHandler {
  /**
   * An object was added (no `old`), updated, or deleted (no `object`) after the initial list. An assumed write is
   * reported twice, the second time when the watch brings it: see `isNewVersion`.
   */
  onChange?(object: KubeObject | undefined, old: KubeObject | undefined, informer: SharedInformer): void;
  /** The watch reported a deletion. `last` is the object's final state, which `onChange` may never have seen. */
  onDelete?(last: KubeObject, informer: SharedInformer): void;
  /** A list has been stored. The objects of the initial one get no `onChange`: read them with `informer.list()`. */
  onSync?(informer: SharedInformer, isInitial: boolean): void;
  /** The server refused the list or the watch, or stayed away for long. The informer will try again. */
  onError?(error: unknown, informer: SharedInformer): void;
}

/** For `onChange`: false when the watch only confirms an assumed write. */
export function isNewVersion(object: KubeObject | undefined, old: KubeObject | undefined): boolean {
  return (
    object?.metadata.resourceVersion !== old?.metadata.resourceVersion || object?.metadata.uid !== old?.metadata.uid
  );
}

/** A write or a deletion of ours that the watch has yet to report. */
type Assumption = { readonly resourceVersion: string | undefined } | { readonly deletedUid: string | undefined };

const INITIAL_LIST_TIMEOUT = 60_000;

/**
 * A live copy of one collection, which runs while a cache uses it. It never gives up: a kind that is not served
 * counts as empty until it is. Get one from an `InformerCache`.
 */
export class SharedInformer {
  readonly resource: Resource;
  readonly options: InformerOptions;
  readonly #client: Client;
  readonly #listWatcher: ListWatcher;
  readonly #stop = childController();
  readonly #handlers = new Set<EventHandler>();
  readonly #indexer = new Indexer();
  readonly #assumed = new Map<string, Assumption>();
  readonly #assumedSinceListBegan = new Set<string>();
  #resourceVersion: string | undefined;
  #references = 0;
  #hasSynced = false;
  #error: unknown;
  #staleAt: number;
  #retry = deferred();

  constructor(client: Client, resource: Resource, options: InformerOptions, listWatcher: ListWatcher) {
    this.#listWatcher = listWatcher;
    this.resource = resource;
    this.options = options;
    // The consumer that starts an informer need not be the last to use it.
    this.#client = client.detached().with({ signal: this.#stop.signal });
    this.#staleAt = client.clock.now() + INITIAL_LIST_TIMEOUT;
    void inBackground(this.#run());
  }

  /** Whether the initial list is stored. Until then, an object that the informer lacks may still exist. */
  get hasSynced(): boolean {
    return this.#hasSynced;
  }

  /** Why the last list or watch failed, until a watch is open again. */
  get error(): unknown {
    return this.#error;
  }

  get isServed(): boolean {
    return !hasStatus(this.#error, 404);
  }

  /** Whether it has been without a watch for so long that its objects should not be trusted. */
  get isStale(): boolean {
    return this.#client.clock.now() >= this.#staleAt;
  }

  /** Aborted when the informer stops. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  get rest(): RestClient {
    return this.#client.rest;
  }

  get(name: NamespacedName): KubeObject | undefined {
    return this.#indexer.get(keyOf(name));
  }

  list(): KubeObject[] {
    return this.#indexer.list();
  }

  /** `indexFunc` must be a constant: each new function builds and keeps another index. */
  byIndex(indexFunc: IndexFunc, value: string): KubeObject[] {
    return this.#indexer.byIndex(indexFunc, value);
  }

  /** Returns a function that removes the handler. */
  addEventHandler(handler: EventHandler): () => void {
    this.#handlers.add(handler);
    return () => void this.#handlers.delete(handler);
  }

  /** Adds a handler, and keeps the informer running. Returns a function to call once, which undoes both. */
  retain(handler: EventHandler): () => void {
    const remove = this.addEventHandler(handler);
    this.#references++;
    return () => {
      remove();
      if (--this.#references === 0) this.#stop.abort();
    };
  }

  /** Whether an object of this name is within the informer's namespace and name. Labels are not looked at. */
  covers({ namespace, name }: NamespacedName): boolean {
    const { options, resource } = this;
    return (
      (!options.namespace || !resource.namespaced || options.namespace === namespace) && (options.name ?? name) === name
    );
  }

  /** Stores the server's answer to a write or a read, and ignores older events, so that reads never go back in time. */
  assume(object: KubeObject): void {
    const { metadata } = object;
    if (!this.covers(metadata) || !hasLabels(metadata, this.options.labelSelector)) return;
    const { resourceVersion } = metadata;
    const isAhead =
      this.#resourceVersion === undefined ||
      (isOlderVersion(this.#resourceVersion, resourceVersion) &&
        !isOlderVersion(resourceVersion, this.get(metadata)?.metadata.resourceVersion));
    if (isAhead) this.#assume(keyOf(metadata), { resourceVersion }, this.options.transform?.(object) ?? object);
  }

  /** Drops an object that we have deleted, and ignores its events until the watch reports the deletion. */
  assumeDeleted(metadata: ObjectMeta): void {
    if (this.get(metadata)?.metadata.uid === metadata.uid)
      this.#assume(keyOf(metadata), { deletedUid: metadata.uid }, undefined);
  }

  /** Ends the backoff after an error, as when the kind's CRD has just been written. */
  retryNow(): void {
    this.#retry.resolve();
  }

  async #run(): Promise<never> {
    const { clock, signal } = this.#client;
    for (let failures = 0; ; failures++) {
      const started = clock.now();
      this.#retry = deferred();
      await this.#listAndWatch().catch((error: unknown) => {
        signal?.throwIfAborted();
        this.#fail(error);
      });
      if (clock.now() - started > 60_000) failures = 0;
      await scoped(signal, (stop) =>
        Promise.race([this.#retry.promise, clock.sleep(backoff(failures, 200, 10_000), stop)]),
      );
    }
  }

  #listAndWatch(): Promise<never> {
    const { name } = this.options;
    const fieldSelector = name === undefined ? undefined : fieldIs('metadata.name', name);
    const options = { ...this.options, fieldSelector };
    return this.#listWatcher(this.#client, this.resource, options, {
      onListStart: () => this.#assumedSinceListBegan.clear(),
      replace: (objects, resourceVersion) => {
        if (!this.isServed) this.#error = undefined;
        this.#replace(objects, resourceVersion);
      },
      update: (object) => this.#receive(object, false),
      delete: (object) => this.#receive(object, true),
      updateResourceVersion: (resourceVersion) => (this.#resourceVersion = resourceVersion),
      onWatchState: (isWatching) => {
        if (isWatching) [this.#error, this.#staleAt] = [undefined, Infinity];
        else this.#startGoingStale();
      },
    });
  }

  #startGoingStale(): void {
    this.#staleAt = Math.min(this.#staleAt, this.#client.clock.now() + this.#client.timings.staleAfter);
  }

  #fail(error: unknown): void {
    this.#error = error;
    if (this.isServed) {
      this.#startGoingStale();
    } else {
      // Deleting a CRD deletes its objects.
      this.#assumed.clear();
      if (this.list().length > 0 || !this.#hasSynced) this.#replace([], undefined);
      this.#staleAt = Infinity;
    }
    for (const handler of this.#handlers) handler.onError?.(error, this);
  }

  #assume(key: string, assumption: Assumption, object: KubeObject | undefined): void {
    this.#assumed.set(key, assumption);
    this.#assumedSinceListBegan.add(key);
    this.#store(key, object);
  }

  #predatesAssumption(key: string, { uid, resourceVersion }: Partial<ObjectMeta>, isDeletion: boolean): boolean {
    const assumed = this.#assumed.get(key);
    if (!assumed) return false;
    return 'deletedUid' in assumed
      ? uid === assumed.deletedUid && !isDeletion
      : isOlderVersion(resourceVersion, assumed.resourceVersion);
  }

  #receive(object: KubeObject, isDeletion: boolean): void {
    const key = keyOf(object.metadata);
    if (this.#predatesAssumption(key, object.metadata, isDeletion)) return;
    this.#assumed.delete(key);
    this.#assumedSinceListBegan.delete(key);
    if (isDeletion) for (const handler of this.#handlers) handler.onDelete?.(object, this);
    this.#store(key, isDeletion ? undefined : object);
  }

  /** An object that the list lacks has been deleted. Only a write made since the list began can be newer than it. */
  #replace(objects: readonly KubeObject[], resourceVersion: string | undefined): void {
    const listed = new Map(objects.map((object) => [keyOf(object.metadata), object]));
    for (const key of this.#assumed.keys()) {
      const state = { uid: listed.get(key)?.metadata.uid, resourceVersion };
      if (!this.#assumedSinceListBegan.has(key) || !this.#predatesAssumption(key, state, false))
        this.#assumed.delete(key);
    }
    this.#assumedSinceListBegan.clear();
    this.#resourceVersion = resourceVersion;
    for (const key of new Set([...this.#indexer.keys(), ...listed.keys()])) {
      if (this.#assumed.has(key)) continue;
      const object = listed.get(key);
      // The listed copy replaces even one of the same version, which may have been assumed from metadata alone.
      if (isNewVersion(object, this.#indexer.get(key))) this.#store(key, object);
      else this.#indexer.set(key, object);
    }
    const isInitial = !this.#hasSynced;
    this.#hasSynced = true;
    for (const handler of this.#handlers) handler.onSync?.(this, isInitial);
  }

  #store(key: string, object: KubeObject | undefined): void {
    const old = this.#indexer.set(key, object);
    if (this.#hasSynced && (object || old)) for (const handler of this.#handlers) handler.onChange?.(object, old, this);
  }
}

function keyOf({ namespace = '', name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

/** Understands only `key=value` terms. Under any other selector nothing is assumed, and the watch brings the write. */
function hasLabels({ labels }: ObjectMeta, selector: string | undefined): boolean {
  if (!selector) return true;
  return selector.split(',').every((term) => {
    const [key = '', value] = term.split('=');
    return value !== undefined && own(labels, key) === value;
  });
}
