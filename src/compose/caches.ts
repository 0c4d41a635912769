// One informer for each kind, shared by every controller of the process, with the indexes that they need.

import { deferred } from '../base/async.ts';
import { onAbort } from '../base/clock.ts';
import { getOrSet } from '../base/collections.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import type { Cache } from '../engine/resource/children/types.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import { controllerOf, joinApiVersion, kindKey } from '../objects/identity.ts';
import type { FieldsV1, KubeObject, ObjectMeta } from '../objects/types.ts';
import type { Informer } from '../kube/informer.ts';
import type { Runtime } from '../runtime/runtime.ts';

export type OnChange = (now: KubeObject | undefined, before: KubeObject | undefined) => void;

export const UID_LABEL = 'controller-uid';
const FIELD_SETS_KEPT = 2000;

export class Collection {
  readonly informer: Informer;
  readonly listeners = new Set<OnChange>();
  readonly #index = new Map<string, Set<KubeObject>>();

  constructor(informer: Informer) {
    this.informer = informer;
    informer.subscribe({
      changed: (now, before) => {
        for (const key of before ? indexKeysOf(before) : []) {
          const some = this.#index.get(key);
          if (before && some?.delete(before) && some.size === 0) this.#index.delete(key);
        }
        for (const key of now ? indexKeysOf(now) : []) if (now) getOrSet(this.#index, key, () => new Set()).add(now);
        // Whoever opened the collection waits for its first list, and reads that for themselves.
        if (!informer.hasSynced) return;
        // The watch brings each of our own writes a second time.
        if (
          now?.metadata.resourceVersion === before?.metadata.resourceVersion &&
          now?.metadata.uid === before?.metadata.uid
        )
          return;
        for (const listener of this.listeners) listener(now, before);
      },
    });
  }

  controlledBy(uid: string | undefined): KubeObject[] {
    return this.#indexed(`owner ${uid}`);
  }

  /** Those with no controller. With no namespace, in any. */
  orphansIn(namespace: string | undefined): KubeObject[] {
    return this.#indexed(`orphans in ${namespace ?? ''}`);
  }

  orphansLabelledFor(uid: string | undefined): KubeObject[] {
    return this.#indexed(`orphans of ${uid}`);
  }

  in(namespace: string | undefined): KubeObject[] {
    return namespace ? this.#indexed(`in ${namespace}`) : [...this.informer.values()];
  }

  #indexed(key: string): KubeObject[] {
    return [...(this.#index.get(key) ?? [])];
  }
}

function indexKeysOf({ metadata }: KubeObject): string[] {
  const { namespace = '', labels } = metadata;
  const controller = controllerOf(metadata);
  if (controller) return [`in ${namespace}`, `owner ${controller.uid}`];
  return [
    `in ${namespace}`,
    'orphans in ',
    `orphans in ${namespace}`,
    ...(labels?.[UID_LABEL] ? [`orphans of ${labels[UID_LABEL]}`] : []),
  ];
}

export class Caches implements Cache {
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #namespace: string | undefined;
  readonly #collections = new Map<string, Collection>();
  readonly #fieldSets = new Map<string, FieldsV1>();

  /** With a namespace, nothing outside it is seen. */
  constructor(runtime: Runtime, client: Client, namespace: string | undefined) {
    this.#runtime = runtime;
    this.#client = client;
    this.#namespace = namespace;
  }

  /** Resolves once the kind has been listed. It is watched for as long as anybody's signal is not aborted. */
  async open(resource: Resource, onChange: OnChange, signal: AbortSignal): Promise<Collection> {
    if (this.#namespace && !resource.namespaced)
      throw new TrueupError(`${resource.kind} is cluster-scoped, so it is out of reach with --namespace`);
    const key = keyOf(resource);
    const collection = getOrSet(this.#collections, key, () => {
      const options = { namespace: this.#namespace, transform: (object: KubeObject) => this.#sharingFieldSets(object) };
      return new Collection(this.#runtime.watch(this.#client, resource, options));
    });
    const { informer, listeners } = collection;
    const listener: OnChange = (now, before) => onChange(now, before);
    const close = (): void => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      informer.stop();
      this.#collections.delete(key);
    };
    listeners.add(listener);
    const outcome = deferred<unknown>();
    const forget = onAbort(signal, (reason) => {
      close();
      outcome.resolve(reason);
    });
    if (informer.hasSynced && !informer.error) return collection;

    const unsubscribe = informer.subscribe({
      listed: () => outcome.resolve(informer.isServed ? undefined : 'it is not served'),
      failed: outcome.resolve,
    });
    informer.nudge();
    const error = await outcome.promise.finally(unsubscribe);
    signal.throwIfAborted();
    if (error === undefined) return collection;
    forget();
    close();
    throw new TrueupError(`${kindKey(resource)} cannot be watched: ${messageOf(error)}`);
  }

  get(resource: Resource, name: NamespacedName): KubeObject | undefined {
    return this.#collections.get(keyOf(resource))?.informer.get(name);
  }

  assume(resource: Resource, object: KubeObject): void {
    this.#collections.get(keyOf(resource))?.informer.assume(object);
  }

  assumeDeleted(resource: Resource, metadata: ObjectMeta): void {
    this.#collections.get(keyOf(resource))?.informer.assumeDeleted(metadata);
  }

  /** Hooks get whole objects. Their field sets are a third of that, and are mostly the same. */
  #sharingFieldSets(object: KubeObject): KubeObject {
    if (this.#fieldSets.size > FIELD_SETS_KEPT) this.#fieldSets.clear();
    for (const entry of object.metadata.managedFields ?? []) {
      const { fieldsV1 } = entry;
      if (fieldsV1) entry.fieldsV1 = getOrSet(this.#fieldSets, JSON.stringify(fieldsV1), () => fieldsV1);
    }
    return object;
  }
}

function keyOf(resource: Resource): string {
  return `${joinApiVersion(resource)}/${resource.plural}`;
}
