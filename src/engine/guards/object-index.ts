// Kubernetes cannot be asked what an object owns, so the guards list every kind, as metadata, and index the result.

import { getOrSet, groupBy } from '../../base/collections.ts';
import { ApiError, ConnectionError, StallError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, objectKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { LiveObject } from '../model/live-object.ts';

/** A kind whose list the server refused. */
export interface UnlistedKind {
  readonly resource: Resource;
  readonly error: ApiError;
}

/** A custom kind that is down, as behind a broken conversion webhook, must not hold up every deletion for long. */
const RETRY_TIMEOUT = { builtIn: 10_000, custom: 2000 };
/** Annotations can be large, and the guards read only short ones. */
const LONGEST_ANNOTATION = 512;

/** The metadata of every object in one namespace, or in the whole cluster, at one moment. */
export interface ObjectIndex {
  readonly discovery: Discovery;
  readonly unlisted: readonly UnlistedKind[];
  readonly byUid: ReadonlyMap<string | undefined, LiveObject>;
  readonly byNamespace: ReadonlyMap<string | undefined, LiveObject[]>;
  readonly byCrdName: ReadonlyMap<string, LiveObject[]>;
  readonly byOwner: ReadonlyMap<string | undefined, LiveObject[]>;
}

/** A Role may allow in one namespace what is forbidden across the cluster. */
const mayBeAllowedLocally = ({ resource, error }: UnlistedKind): boolean => resource.namespaced && error.status === 403;

/** With an empty namespace, the whole cluster. With the cluster's index, `wide`, only its forbidden kinds are listed. */
async function listIndex(
  client: Client,
  discovery: Discovery,
  namespace: string,
  wide?: ObjectIndex,
): Promise<ObjectIndex> {
  const unlisted = wide?.unlisted.filter((kind) => kind.resource.namespaced && !mayBeAllowedLocally(kind)) ?? [];
  const kinds =
    wide?.unlisted.filter(mayBeAllowedLocally).map(({ resource }) => resource) ??
    discovery.deletableKinds().filter(({ namespaced, kind }) => (namespaced || !namespace) && kind !== 'Event');
  const lists = kinds.map(async (resource): Promise<LiveObject[]> => {
    try {
      const { items } = await listMetadata(client, resource, namespace);
      return items.map((object) => ({ key: objectKey(object), resource, object }));
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401) throw error;
      // 404: the kind has just been removed, and its objects with it.
      if (error.status !== 404) unlisted.push({ resource, error });
      return [];
    }
  });
  const objects = [wide?.byNamespace.get(namespace) ?? [], ...(await Promise.all(lists))].flat();
  return {
    discovery,
    unlisted,
    byUid: new Map(objects.map((item) => [item.object.metadata.uid, item])),
    byNamespace: groupBy(objects, ({ object }) => object.metadata.namespace),
    byCrdName: groupBy(objects, ({ resource }) => crdNameOf(resource)),
    byOwner: indexByOwner(objects),
  };
}

async function listMetadata(client: Client, resource: Resource, namespace: string): ReturnType<Client['list']> {
  const isBuiltIn = isBuiltInGroup(resource.group);
  const options = { namespace, metadataOnly: true, transform: trimmed };
  try {
    return await client.with({ retryTimeout: RETRY_TIMEOUT[isBuiltIn ? 'builtIn' : 'custom'] }).list(resource, options);
  } catch (error) {
    // A custom kind that never answers is down. A lost connection says nothing of the kind, and gets the usual time.
    if (error instanceof StallError && !isBuiltIn) throw new ApiError(504, { message: error.message });
    if (error instanceof ConnectionError) return client.list(resource, options);
    throw error;
  }
}

export function crdNameOf({ plural, group }: Resource): string {
  return `${plural}.${group}`;
}

export function indexByOwner(objects: Iterable<LiveObject>): Map<string | undefined, LiveObject[]> {
  const index = new Map<string | undefined, LiveObject[]>();
  for (const item of objects)
    for (const { uid } of item.object.metadata.ownerReferences ?? []) getOrSet(index, uid, () => []).push(item);
  return index;
}

function trimmed(object: KubeObject): KubeObject {
  const { annotations = {} } = object.metadata;
  for (const [key, value] of Object.entries(annotations)) if (value.length > LONGEST_ANNOTATION) annotations[key] = '';
  object.metadata.managedFields = undefined;
  return object;
}

interface CachedIndex {
  /** Infinity while it waits for its turn. */
  startedAt: number;
  readonly index: Promise<ObjectIndex>;
}

/** For more namespaces than these, listing across the cluster takes fewer requests. */
const MOST_NAMESPACES = 3;
/** In milliseconds. A large index is kept for longer, so that deleting many objects one by one takes linear time. */
const maxAgeOf = ({ byUid }: ObjectIndex): number => Math.max(1000, byUid.size);

/** Lets the deletions in one cluster that were asked for together share their lists. */
export class DependentsCache {
  /** By namespace, which is empty for the whole cluster. */
  readonly #indexes = new Map<string, CachedIndex>();

  /** An index that covers the namespace, and whose lists started no earlier than `notBefore`. */
  async indexFor(
    client: Client,
    namespace: string,
    { notBefore, discovery }: { notBefore: number; discovery: () => Promise<Discovery> },
  ): Promise<ObjectIndex> {
    const cached = (scope: string): CachedIndex | undefined => {
      const known = this.#indexes.get(scope);
      return known && known.startedAt >= notBefore ? known : undefined;
    };
    const list = (scope: string): CachedIndex => {
      // One round of lists at a time, so that all the deletions that come in meanwhile share the next.
      const turn = Promise.allSettled([this.#indexes.get(scope)?.index]);
      const entry: CachedIndex = {
        startedAt: Infinity,
        index: turn.then(async () => {
          entry.startedAt = client.clock.now();
          return listIndex(client, await discovery(), scope);
        }),
      };
      return this.#remember(scope, entry);
    };
    const own = cached(namespace);
    if (own || !namespace) return (own ?? list('')).index;
    if (!cached('') && [...this.#indexes.keys()].filter(cached).length < MOST_NAMESPACES) return list(namespace).index;

    const entry = cached('') ?? list('');
    const wide = await entry.index;
    const { startedAt } = entry;
    if (!wide.unlisted.some(mayBeAllowedLocally)) return wide;
    const narrow = (): CachedIndex => ({ startedAt, index: listIndex(client, wide.discovery, namespace, wide) });
    return (cached(namespace) ?? this.#remember(namespace, narrow())).index;
  }

  #remember(scope: string, entry: CachedIndex): CachedIndex {
    const expire = (): boolean => this.#indexes.get(scope) === entry && this.#indexes.delete(scope);
    entry.index.then((listed) => setTimeout(expire, maxAgeOf(listed)).unref(), expire);
    this.#indexes.set(scope, entry);
    return entry;
  }
}
