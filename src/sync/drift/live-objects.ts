// The watches on an app's members: one for each kind in each namespace.

import { getOrSet } from '../../base/collections.ts';
import type { App } from '../../engine/model/app.ts';
import { hasStatus } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import { isOurEntry } from '../../objects/fields.ts';
import { kindKey, objectKey, refOf } from '../../objects/identity.ts';
import type { StatusReader } from '../../objects/readiness/rules.ts';
import type { Readiness } from '../../objects/readiness/readiness.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import type { Informer } from '../../kube/informer.ts';
import type { Runtime } from '../../runtime/runtime.ts';

export interface LiveObjectsOptions {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly app: App;
  /** Whether other managers' fields matter, and so are worth their memory. */
  readonly needsAllOwners: boolean;
  readonly onChange: (key: string, now: KubeObject | undefined) => void;
  readonly onListed: () => void;
}

export interface WatchedObject {
  readonly resource: Resource;
  readonly ref: ObjectRef;
}

/** For a kind in more namespaces than these, one watch across the cluster is cheaper, if it is allowed. */
const MOST_NAMESPACES = 8;
/** Carries a readiness that cannot be worked out from the object. */
const JUDGED = Symbol('judged');

export class LiveObjects {
  readonly #options: LiveObjectsOptions;
  /** By kind and namespace, which is empty for all of them. */
  readonly #informers = new Map<string, Informer>();
  readonly #confinedKinds = new Set<string>();
  #wanted = new Map<string, { resource: Resource; namespaces: Set<string> }>();
  #statusReader: StatusReader | undefined;

  constructor(options: LiveObjectsOptions) {
    this.#options = options;
  }

  /** Starts and stops watches so that exactly these places are covered. */
  watchOnly(places: Iterable<WatchedObject>, statusReader: StatusReader): void {
    if (!equal(statusReader.rules, this.#statusReader?.rules))
      for (const key of this.#informers.keys()) this.#stop(key);
    this.#statusReader = statusReader;
    this.#wanted = new Map();
    for (const { resource, ref } of places) {
      if (!resource.verbs.includes('watch')) continue;
      getOrSet(this.#wanted, kindKey(ref), () => ({ resource, namespaces: new Set<string>() })).namespaces.add(
        ref.namespace,
      );
    }
    this.#arrange(statusReader);
  }

  isWatched(ref: ObjectRef): boolean {
    return this.#informerFor(ref) !== undefined;
  }

  /** Whether `get` can be believed when it finds nothing. */
  hasSynced(ref: ObjectRef): boolean {
    return this.#informerFor(ref)?.hasSynced ?? false;
  }

  /** Only its type and metadata. */
  get(ref: ObjectRef): KubeObject | undefined {
    return this.#informerFor(ref)?.get(ref);
  }

  readinessOf(ref: ObjectRef): Readiness | undefined {
    return this.get(ref)?.readiness as Readiness | undefined;
  }

  *list(): Iterable<KubeObject> {
    for (const informer of this.#informers.values()) yield* informer.values();
  }

  /** The object's readiness is not known until the watch brings all of it. */
  assume(object: KubeObject): void {
    const ref = refOf(object);
    const readiness = this.#statusReader?.covers(ref)
      ? { state: 'progressing', message: 'it has just been written' }
      : undefined;
    this.#informerFor(ref)?.assume({ ...object, [JUDGED]: readiness });
  }

  /** For when a CRD has been written, and so a kind may have come back. */
  retryNow(): void {
    for (const informer of this.#informers.values()) informer.nudge();
  }

  #informerFor(ref: ObjectRef): Informer | undefined {
    return this.#informers.get(`${kindKey(ref)}/${ref.namespace}`) ?? this.#informers.get(`${kindKey(ref)}/`);
  }

  #arrange(statusReader: StatusReader): void {
    const keys = new Set<string>();
    for (const [kind, { resource, namespaces }] of this.#wanted) {
      const isWide = namespaces.size > MOST_NAMESPACES && !this.#confinedKinds.has(kind);
      for (const namespace of isWide ? [''] : namespaces) {
        const key = `${kind}/${namespace}`;
        keys.add(key);
        if (this.#informers.get(key)?.resource.version !== resource.version) this.#stop(key);
        getOrSet(this.#informers, key, () => this.#watch(resource, namespace, statusReader));
      }
    }
    for (const key of this.#informers.keys()) if (!keys.has(key)) this.#stop(key);
  }

  #stop(key: string): void {
    this.#informers.get(key)?.stop();
    this.#informers.delete(key);
  }

  #watch(resource: Resource, namespace: string, statusReader: StatusReader): Informer {
    const { runtime, client, app, needsAllOwners, onChange, onListed } = this.#options;
    const transform = (object: KubeObject): KubeObject => {
      const { apiVersion, kind, metadata } = object;
      const managedFields = metadata.managedFields?.filter((entry) => needsAllOwners || isOurEntry(entry));
      const readiness = (object as { [JUDGED]?: Readiness })[JUDGED] ?? statusReader.readinessOf(object);
      return { apiVersion, kind, metadata: { ...metadata, managedFields }, readiness };
    };
    const informer = runtime.watch(client, resource, {
      namespace,
      labelSelector: app.selector,
      metadataOnly: !statusReader.covers(resource),
      transform,
    });
    informer.subscribe({
      changed: (now, before) => onChange(objectKey((now ?? before) as KubeObject), now),
      listed: onListed,
      failed: (error) => {
        if (!hasStatus(error, 403) || namespace || !resource.namespaced) return;
        this.#confinedKinds.add(kindKey(resource));
        this.#arrange(statusReader);
      },
    });
    return informer;
  }
}
