// What the hub's own API server holds: the hub's kinds, and each kind that is propagated.

import { messageOf } from '../base/errors.ts';
import type { Cache } from '../engine/resource/children/types.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import { kindResolver } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import { joinApiVersion, kindKey, kindKeyOf, parseRefKey } from '../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { Informer } from '../kube/informer.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import { HUB_KINDS } from './api/types.ts';

export type TypeMeta = Pick<KubeObject, 'apiVersion' | 'kind'>;

export interface HubCacheHandler {
  /** Only once its kind has been listed. */
  readonly changed: (now: KubeObject | undefined, before: KubeObject | undefined) => void;
  /** A kind has been listed, or has turned out not to be there. */
  readonly kindChanged: (kind: string) => void;
}

/** Only for these does it matter who wrote which field. See `dropAssignedFields`. */
const AUTHORED = new Set(['Service', 'Pod']);

export class HubCache implements Cache {
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #handler: HubCacheHandler;
  readonly #informers = new Map<string, Informer>();
  readonly #wanted = new Map<string, TypeMeta>();
  readonly #obstacles = new Map<string, string>();
  readonly #opening: WorkQueue;

  constructor(runtime: Runtime, client: Client, signal: AbortSignal, handler: HubCacheHandler) {
    this.#runtime = runtime;
    this.#client = client;
    this.#handler = handler;
    const { resolve } = kindResolver(client);
    this.#opening = runtime.queue('hub-kinds', {
      workers: 4,
      clock: client.clock,
      signal,
      firstBackoff: 250,
      longestBackoff: 5000,
      handle: async (kind) => this.#open(await resolve(this.#wanted.get(kind) as TypeMeta)),
      onError: (kind, error) => this.#obstruct(kind, messageOf(error)),
    });
    for (const resource of HUB_KINDS) this.#open(resource);
  }

  /** Watches a kind from now on. It keeps to one version of it, which changes only if `insists`. */
  watchKind(kind: TypeMeta, insists = false): void {
    const key = kindKeyOf(kind);
    const known = this.#wanted.get(key);
    if (known && (!insists || known.apiVersion === kind.apiVersion)) return;
    this.#wanted.set(key, { apiVersion: kind.apiVersion, kind: kind.kind });
    this.#opening.add(key);
  }

  resourceOf(kind: string): Resource | undefined {
    return this.#informers.get(kind)?.resource;
  }

  hasSynced(kind: string): boolean {
    return this.#informers.get(kind)?.hasSynced ?? false;
  }

  /** Whether the kind has been listed, or will not be. */
  hasSyncedOrFailed(kind: string): boolean {
    return this.hasSynced(kind) || this.#obstacles.has(kind);
  }

  /** Why a kind is not watched, once that is known. */
  watchErrorOf(kind: string): string | undefined {
    return this.#obstacles.get(kind);
  }

  unready(): string[] {
    return HUB_KINDS.map(kindKey).flatMap((kind) =>
      this.hasSynced(kind) && !this.watchErrorOf(kind)
        ? []
        : `${kind}: ${this.watchErrorOf(kind) ?? 'it has yet to be listed'}`,
    );
  }

  getByKey<Shape extends KubeObject>(key: string): Shape | undefined {
    const ref = parseRefKey(key);
    return this.#informers.get(kindKey(ref))?.get(ref) as Shape | undefined;
  }

  list<Shape extends KubeObject>(...kinds: readonly (Resource | string)[]): Shape[] {
    return kinds.flatMap((kind) => [
      ...(this.#informers.get(typeof kind === 'string' ? kind : kindKey(kind))?.values() ?? []),
    ]) as Shape[];
  }

  get sourceKinds(): string[] {
    return [...this.#wanted.keys()];
  }

  get(resource: Resource, name: NamespacedName): KubeObject | undefined {
    return this.#informers.get(kindKey(resource))?.get(name);
  }

  assume(resource: Resource, object: KubeObject): void {
    this.#informers.get(kindKey(resource))?.assume(object);
  }

  assumeDeleted(resource: Resource, metadata: ObjectMeta): void {
    this.#informers.get(kindKey(resource))?.assumeDeleted(metadata);
  }

  #open(resource: Resource): void {
    const kind = kindKey(resource);
    const earlier = this.#informers.get(kind);
    if (earlier && joinApiVersion(earlier.resource) === joinApiVersion(resource)) return;
    earlier?.stop();
    const options = AUTHORED.has(kind) ? {} : { transform: withoutFieldSets };
    // Anybody's policy may name a kind that cannot be watched, and that must not make the process unhealthy.
    const informer = HUB_KINDS.includes(resource)
      ? this.#runtime.watch(this.#client, resource, options)
      : new Informer(this.#client, resource, options);
    this.#informers.set(kind, informer);
    informer.subscribe({
      changed: (now, before) => {
        // The watch brings each of our own writes a second time.
        if (informer.hasSynced && now?.metadata.resourceVersion !== before?.metadata.resourceVersion)
          this.#handler.changed(now, before);
      },
      listed: () => {
        if (informer.isServed) this.#obstacles.delete(kind);
        this.#handler.kindChanged(kind);
      },
      failed: (error) => this.#obstruct(kind, messageOf(error)),
    });
  }

  #obstruct(kind: string, obstacle: string): void {
    if (this.#obstacles.get(kind) === obstacle) return;
    this.#obstacles.set(kind, obstacle);
    if (this.#wanted.has(kind)) this.#runtime.log.write('warn', 'cannot watch', { watch: kind, error: obstacle });
    this.#handler.kindChanged(kind);
  }
}

function withoutFieldSets(object: KubeObject): KubeObject {
  for (const entry of object.metadata.managedFields ?? []) entry.fieldsV1 = undefined;
  return object;
}
