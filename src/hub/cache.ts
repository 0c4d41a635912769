// The objects of the hub's own API server: the hub's kinds, and each source kind once something asks for it.

import { messageOf } from '../base/errors.ts';
import type { Client } from '../kube/client.ts';
import type { IndexFunc } from '../kube/indexer.ts';
import { InformerCache } from '../kube/informer-cache.ts';
import { kindResolver } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import { isNewVersion, type EventHandler, type SharedInformer } from '../kube/shared-informer.ts';
import { kindKey, kindKeyOf, parseKindKey, parseRefKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Runtime, WorkQueue } from '../runtime/index.ts';
import { templateRefOf } from './api/federated-object.ts';
import { CLUSTERS, FEDERATED_OBJECTS, HUB_KINDS, type ClusterObject, type FederatedObject } from './api/types.ts';

export type TypeMeta = Pick<KubeObject, 'apiVersion' | 'kind'>;

interface HubCacheHandler {
  /** Not called for a kind's initial list. */
  readonly onChange: (object: KubeObject | undefined, old: KubeObject | undefined) => void;
  /** A kind has been listed, or has turned out not to be watchable. */
  readonly onKindChange: (kind: string) => void;
}

/** Only for these kinds does it matter who wrote which field. See `dropAssignedFields`. */
const NEEDS_MANAGED_FIELDS = new Set(['Service', 'Pod']);

const byNamespaceOfCopies: IndexFunc = (federated) => {
  const ref = templateRefOf(federated as FederatedObject);
  return [kindKey(ref) === 'Namespace' ? ref.name : ref.namespace];
};

/** Watches one version of each kind, across the cluster. A kind is given by its key, such as `Deployment.apps`. */
export class HubCache extends InformerCache {
  readonly #runtime: Runtime;
  readonly #handler: HubCacheHandler;
  readonly #sourceKinds = new Map<string, TypeMeta>();
  readonly #watchErrors = new Map<string, string>();
  /** Source kinds that have yet to be found through discovery. */
  readonly #unresolved: WorkQueue;

  constructor(runtime: Runtime, client: Client, signal: AbortSignal, handler: HubCacheHandler) {
    const events: EventHandler = {
      onChange: (object, old) => isNewVersion(object, old) && handler.onChange(object, old),
      onSync: ({ resource, isServed }) => {
        if (isServed) this.#watchErrors.delete(kindKey(resource));
        handler.onKindChange(kindKey(resource));
      },
      onError: (error, { resource }) => this.#recordWatchError(kindKey(resource), error),
    };
    super(client, events, runtime.informerPool);
    this.#runtime = runtime;
    this.#handler = handler;
    const { resolve } = kindResolver(client);
    this.#unresolved = runtime.queue('hub-kinds', {
      workers: 4,
      clock: client.clock,
      signal,
      firstBackoff: 250,
      longestBackoff: 5000,
      handle: async (kind) => void this.#watch(await resolve(this.#sourceKinds.get(kind) as TypeMeta)),
      onError: (kind, error) => this.#recordWatchError(kind, error),
    });
    // Source kinds do not count for the process's health: anybody's policy may name one that cannot be watched.
    for (const resource of HUB_KINDS) runtime.monitorInformer(this.#watch(resource));
  }

  get clusters(): ClusterObject[] {
    return this.list(CLUSTERS);
  }

  get federatedObjects(): FederatedObject[] {
    return this.list(...FEDERATED_OBJECTS);
  }

  /** Those whose copies are in this namespace, or are the Namespace itself. */
  federatedObjectsFor(namespace: string): FederatedObject[] {
    return FEDERATED_OBJECTS.flatMap(
      (resource) => this.#informerOf(kindKey(resource))?.byIndex(byNamespaceOfCopies, namespace) ?? [],
    ) as FederatedObject[];
  }

  hasCluster(name: string): boolean {
    return this.get(CLUSTERS, { name }) !== undefined;
  }

  get sourceKinds(): string[] {
    return [...this.#sourceKinds.keys()];
  }

  /** Starts watching a source kind. One that is watched in another version stays in that, unless `switchVersion`. */
  watchKind({ apiVersion, kind }: TypeMeta, { switchVersion = false } = {}): void {
    const key = kindKeyOf({ apiVersion, kind });
    const known = this.#sourceKinds.get(key);
    if (known && (!switchVersion || known.apiVersion === apiVersion)) return;
    this.#sourceKinds.set(key, { apiVersion, kind });
    this.#unresolved.add(key);
  }

  resourceOf(kind: string): Resource | undefined {
    return this.#informerOf(kind)?.resource;
  }

  hasSyncedOrFailed(kind: string): boolean {
    return this.#informerOf(kind)?.hasSynced || this.#watchErrors.has(kind);
  }

  watchErrorOf(kind: string): string | undefined {
    return this.#watchErrors.get(kind);
  }

  /** A line for each of the hub's own kinds that cannot be read yet. */
  unready(): string[] {
    return HUB_KINDS.map(kindKey).flatMap((kind) => {
      const reason = this.hasSyncedOrFailed(kind) ? this.watchErrorOf(kind) : 'it has not been listed yet';
      return reason ? `${kind}: ${reason}` : [];
    });
  }

  getByKey<Shape extends KubeObject>(key: string): Shape | undefined {
    const ref = parseRefKey(key);
    return this.get(ref, ref) as Shape | undefined;
  }

  list<Shape extends KubeObject>(...kinds: readonly (Resource | string)[]): Shape[] {
    const keys = kinds.map((kind) => (typeof kind === 'string' ? kind : kindKey(kind)));
    return keys.flatMap((key) => this.#informerOf(key)?.list() ?? []) as Shape[];
  }

  #informerOf(kind: string): SharedInformer | undefined {
    return this.informers(parseKindKey(kind))[0];
  }

  #watch(resource: Resource): SharedInformer {
    const kind = kindKey(resource);
    const earlier = this.#informerOf(kind);
    if (earlier && earlier.resource.version !== resource.version) this.release(earlier);
    return this.informerFor(resource, NEEDS_MANAGED_FIELDS.has(kind) ? {} : { transform: withoutFieldSets });
  }

  #recordWatchError(kind: string, cause: unknown): void {
    const error = messageOf(cause);
    if (this.#watchErrors.get(kind) === error) return;
    this.#watchErrors.set(kind, error);
    if (this.#sourceKinds.has(kind)) this.#runtime.log.write('warn', 'cannot watch', { watch: kind, error });
    this.#handler.onKindChange(kind);
  }
}

/** Keeps the names of the field managers, which say who writes the status, and drops their bulky field sets. */
function withoutFieldSets(object: KubeObject): KubeObject {
  for (const entry of object.metadata.managedFields ?? []) entry.fieldsV1 = undefined;
  return object;
}
