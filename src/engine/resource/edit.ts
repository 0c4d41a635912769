// Writes to objects that a controller looks after but does not declare: its owner, and children that it claims.

import { hasStatus } from '../../kube/api-error.ts';
import type { Resource } from '../../kube/resource.ts';
import { Writer, type WriteOptions } from '../../kube/writer.ts';
import type { KubeObject } from '../../objects/types.ts';
import { ConflictError, redactedError } from '../model/rejections.ts';
import { withOwner, type ObservedChild, type OwnerScope } from './children/types.ts';

type Editing = Pick<OwnerScope, 'client' | 'cache'>;

/** Stores a changed copy, unless the object has changed or gone since it was read. */
export async function store(
  { client, cache }: Editing,
  resource: Resource,
  object: KubeObject,
  options: WriteOptions = {},
): Promise<KubeObject> {
  // The server keeps its own record of managers, and it is half of a small object.
  const sent = { ...object, metadata: { ...object.metadata, managedFields: undefined } };
  try {
    const { body } = await new Writer(client).update(resource, sent, { fieldValidation: 'Ignore', ...options });
    const isGone =
      body.metadata.deletionTimestamp &&
      !sent.metadata.finalizers?.length &&
      !body.metadata.deletionGracePeriodSeconds &&
      resource.kind !== 'Namespace';
    if (isGone && !options.dryRun && !options.subresource) cache.assumeDeleted(resource, body.metadata);
    else if (!options.dryRun) cache.assume(resource, body);
    return body;
  } catch (error) {
    if (hasStatus(error, 404, 409)) throw new ConflictError();
    throw redactedError(error, object);
  }
}

const MOST_CONFLICTS = 5;

/** With `insists`, whatever else of this very object has changed meanwhile. */
export async function storeStatus(
  editing: Editing,
  resource: Resource,
  object: KubeObject,
  status: unknown,
  { insists = false, dryRun = false },
): Promise<KubeObject> {
  const options = { dryRun, ...(resource.hasStatus && { subresource: 'status' }) };
  for (let [current, conflicts] = [object, 0]; ; conflicts++) {
    try {
      return await store(editing, resource, { ...current, status }, options);
    } catch (error) {
      const newer =
        error instanceof ConflictError &&
        insists &&
        conflicts < MOST_CONFLICTS &&
        (await editing.client.get(resource, object.metadata));
      if (!newer || newer.metadata.uid !== object.metadata.uid) throw error;
      current = newer;
    }
  }
}

/** For a controller's own bookkeeping, which no hook describes. */
export async function create({ client, cache }: Editing, resource: Resource, object: KubeObject): Promise<void> {
  try {
    cache.assume(resource, (await new Writer(client).create(resource, object)).body);
  } catch (error) {
    throw redactedError(error, object);
  }
}

export async function discard({ client, cache }: Editing, resource: Resource, { metadata }: KubeObject): Promise<void> {
  await new Writer(client).delete(resource, { ...metadata, resourceVersion: undefined });
  cache.assumeDeleted(resource, metadata);
}

export function withFinalizer(object: KubeObject, finalizer: string, isWanted: boolean): KubeObject {
  const others = object.metadata.finalizers?.filter((other) => other !== finalizer) ?? [];
  return { ...object, metadata: { ...object.metadata, finalizers: isWanted ? [...others, finalizer] : others } };
}

/** The garbage collector would delete an orphan that was given to an owner which the cache only thinks exists. */
export async function adopt(
  family: OwnerScope,
  ownerResource: Resource,
  orphans: readonly ObservedChild[],
): Promise<ObservedChild[]> {
  if (orphans.length === 0) return [];
  const { client, owner } = family;
  const live = await client.get(ownerResource, owner.metadata, { metadataOnly: true });
  if (!live || live.metadata.uid !== owner.metadata.uid || live.metadata.deletionTimestamp) throw new ConflictError();
  return Promise.all(
    orphans.map(async ({ resource, object }) => ({
      resource,
      object: await store(family, resource, withOwner(object, owner)),
    })),
  );
}

export async function release(family: OwnerScope, { resource, object }: ObservedChild): Promise<void> {
  const ownerReferences = object.metadata.ownerReferences?.filter(({ uid }) => uid !== family.owner.metadata.uid);
  await store(family, resource, { ...object, metadata: { ...object.metadata, ownerReferences } });
}
