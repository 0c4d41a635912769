// The informers on an app's objects. They keep each object's metadata, readiness and hashes, and drop its body.

import { groupBy } from '../../base/collections.ts';
import { type FieldHashes, type Policy } from '../../engine/index.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import type { Resource } from '../../kube/resource.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { at, equal } from '../../objects/data/values.ts';
import { isOurEntry } from '../../objects/fields.ts';
import { revertsEdits } from '../../objects/foreign-marks.ts';
import { kindKey, objectKey, refOf } from '../../objects/identity.ts';
import type { StatusReader } from '../../objects/readiness/rules.ts';
import type { Readiness } from '../../objects/readiness/state.ts';
import type { KubeObject, ObjectMeta, ObjectRef } from '../../objects/types.ts';
import { IGNORE_MANAGERS_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import type { SyncContext } from '../context.ts';

export interface LiveObjectsHandler {
  /** `object` is undefined after a deletion. Also called for each object of an initial list. */
  readonly onChange: (key: string, object: KubeObject | undefined) => void;
  /** An informer has stored a list, so an object that it lacks is known to be missing. */
  readonly onSync: () => void;
  /** The server has refused a list or a watch. */
  readonly onError?: () => void;
}

/** The metadata of an object in an informer, with the hashes of our fields in the body that was dropped. */
export interface WatchedMetadata extends ObjectMeta {
  readonly hashes?: FieldHashes | undefined;
}

type Hasher = (object: KubeObject) => FieldHashes | undefined;

export interface WatchedObject {
  readonly resource: Resource;
  readonly ref: ObjectRef;
}

const ALL_MEMBERS = { labelSelector: PART_OF_LABEL };
/** Marks an object that did not come from the watch. */
const ASSUMED = Symbol('assumed');
const JUST_WRITTEN: Readiness = { state: 'progressing', message: 'it has just been written' };

export class LiveObjects {
  readonly #context: SyncContext;
  readonly #cache: InformerCache;
  #hashesOf: Hasher | undefined;
  /** Kept while the readiness rules stay the same, since a new transform restarts every informer. */
  #reading: { statusReader: StatusReader; transform: (object: KubeObject) => KubeObject } | undefined;

  constructor(context: SyncContext, { onChange, onSync, onError }: LiveObjectsHandler) {
    this.#context = context;
    this.#cache = context.runtime.informerCache(context.client, {
      onChange: (object, old) => onChange(objectKey((object ?? old) as KubeObject), object),
      onSync: (informer, isInitial) => {
        if (isInitial) for (const object of informer.list()) onChange(objectKey(object), object);
        onSync();
      },
      onError: () => onError?.(),
    });
  }

  /** To be called before anything is watched. */
  hashWith(hashesOf: Hasher): void {
    this.#hashesOf = hashesOf;
  }

  /** Starts and stops informers, so that exactly the kinds and namespaces of these objects are watched. */
  watchOnly(objects: readonly WatchedObject[], statusReader: StatusReader): void {
    const { app, config } = this.#context;
    const settingsOf = ({ rules, lateBindingClasses }: StatusReader): unknown => [rules, lateBindingClasses];
    if (!this.#reading || !equal(settingsOf(statusReader), settingsOf(this.#reading.statusReader)))
      this.#reading = {
        statusReader,
        transform: transformFor(statusReader, config.policy, this.#hashesOf),
      };
    const { transform } = this.#reading;
    const watchable = objects.filter(({ resource }) => resource.verbs.includes('watch'));
    this.#cache.watchOnly(
      [...groupBy(watchable, ({ ref }) => kindKey(ref)).values()].map((ofKind) => {
        const { resource } = ofKind[0] as WatchedObject;
        const namespaces = new Set(ofKind.map(({ ref }) => ref.namespace));
        return { resource, namespaces, labelSelector: app.selector, within: ALL_MEMBERS, transform };
      }),
    );
  }

  isWatched(ref: ObjectRef): boolean {
    return this.#cache.informerCovering(ref, ref) !== undefined;
  }

  /** Until this is true, an object that `get` does not find may still exist. */
  hasSynced(ref: ObjectRef): boolean {
    return this.#cache.informerCovering(ref, ref)?.hasSynced ?? false;
  }

  get(ref: ObjectRef): KubeObject | undefined {
    return this.#cache.get(ref, ref);
  }

  readinessOf(ref: ObjectRef): Readiness | undefined {
    return this.get(ref)?.readiness as Readiness | undefined;
  }

  /** Whether its controller has acted on its current generation, and it is not ready yet. */
  isRollingOut(ref: ObjectRef): boolean {
    return this.get(ref)?.isObserved === true && this.readinessOf(ref)?.state === 'progressing';
  }

  list(): KubeObject[] {
    return this.#cache.informers().flatMap((informer) => informer.list());
  }

  /** Stores an object that the server has just returned. It is not ready until the watch brings its status. */
  assume(object: KubeObject): void {
    const ref = refOf(object);
    this.#cache.assume(ref, { ...object, [ASSUMED]: this.#reading?.statusReader.covers(ref) });
  }

  informers(): SharedInformer[] {
    return this.#cache.informers();
  }

  /** Ends every informer's backoff. After a CRD is written, a kind that was not served may be. */
  retryNow(): void {
    for (const informer of this.#cache.informers()) informer.retryNow();
  }
}

/** Other managers' `managedFields` take much memory, and matter only if their edits are to be reverted or ignored. */
function transformFor(
  statusReader: StatusReader,
  policy: Pick<Policy, 'revertEdits'>,
  hashesOf: Hasher | undefined,
): (object: KubeObject) => KubeObject {
  return (object) => {
    const { apiVersion, kind, metadata } = object;
    const keepsAllManagers = revertsEdits(metadata, policy) || metadata.annotations?.[IGNORE_MANAGERS_ANNOTATION];
    const managedFields = metadata.managedFields?.filter((entry) => keepsAllManagers || isOurEntry(entry));
    const readiness = (object as { [ASSUMED]?: boolean })[ASSUMED] ? JUST_WRITTEN : statusReader.readinessOf(object);
    const watched: WatchedMetadata = { ...metadata, managedFields, hashes: hashesOf?.(object) };
    const isObserved = at(object, 'status.observedGeneration') === metadata.generation;
    return { apiVersion, kind, metadata: watched, readiness, isObserved };
  };
}
