// Writes to objects that are carried over as they were, and that no app declares. Each is guarded by a UID, or creates.

import { hasStatus } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import { Writer, type WriteOptions } from '../../kube/writer.ts';
import type { Fields } from '../../objects/data/values.ts';
import { joinPatches } from '../../objects/merging/merge-patch.ts';
import type { KubeObject } from '../../objects/types.ts';
import { redactedError } from '../model/rejections.ts';
import { MOST_CONFLICTS } from './strategy.ts';

export interface ResourceObject {
  readonly resource: Resource;
  readonly object: KubeObject;
}

// Strict validation parses a body twice, and what was written is read back in any case.
const WRITE = { fieldManager: 'trueup-state', metadataOnly: true, fieldValidation: 'Ignore' } as const;

async function explained<Result>(object: KubeObject, request: Promise<Result>): Promise<Result> {
  try {
    return await request;
  } catch (error) {
    throw redactedError(error, object);
  }
}

/** Gives its metadata. `isOurs` tells an earlier attempt of ours, whose answer was lost, from somebody else's object. */
export function plant(
  client: Client,
  { resource, object }: ResourceObject,
  isOurs: (live: KubeObject) => boolean,
  dryRun = false,
): Promise<KubeObject> {
  const creating = new Writer(client)
    .create(resource, object, { ...WRITE, dryRun, ...(dryRun && { fieldValidation: 'Strict' }) })
    .then(
      ({ body }) => body,
      async (error: unknown) => {
        const live = hasStatus(error, 409) && (await client.get(resource, object.metadata, { metadataOnly: true }));
        if (live && isOurs(live)) return live;
        throw error;
      },
    );
  return explained(object, creating);
}

/** A merge patch to this very object, whatever else of it has changed. */
export async function amend(
  client: Client,
  { resource, object }: ResourceObject,
  patch: Fields,
  options: WriteOptions = {},
): Promise<KubeObject> {
  const guarded = joinPatches(patch, { metadata: { uid: object.metadata.uid } });
  return (
    await explained(object, new Writer(client).patch(resource, object.metadata, guarded, { ...WRITE, ...options }))
  ).body;
}

/** Gives the whole object, with the status as the server has kept it. */
export async function replaceStatus(
  client: Client,
  { resource, object }: ResourceObject,
  status: unknown,
): Promise<KubeObject> {
  const patch = [
    { op: 'test', path: '/metadata/uid', value: object.metadata.uid },
    { op: 'add', path: '/status', value: status },
  ];
  const options = { ...WRITE, metadataOnly: false, ...(resource.hasStatus && { subresource: 'status' }) };
  return (await explained(object, new Writer(client).patch(resource, object.metadata, patch, options))).body;
}

/** Replaces all but the identity of the `live` object, unless that has changed since it was read. */
export async function overwrite(
  client: Client,
  { resource, object }: ResourceObject,
  live: KubeObject,
): Promise<KubeObject> {
  const { uid, resourceVersion } = live.metadata;
  return (
    await explained(
      object,
      new Writer(client).update(resource, { ...object, metadata: { ...object.metadata, uid, resourceVersion } }, WRITE),
    )
  ).body;
}

/**
 * Deletes an object so that no finalizer runs: they are taken off, and the deletion holds only for that version. Its
 * controller never sees it terminating, and so cleans up nothing.
 */
export async function uproot(
  client: Client,
  { resource, object }: ResourceObject,
  lastWords: Fields = {},
): Promise<void> {
  const { uid } = object.metadata;
  const patch = joinPatches(lastWords, { metadata: { uid, finalizers: null } });
  let metadata = object.metadata;
  for (let conflicts = 0; ; conflicts++) {
    try {
      if (conflicts > 0 || metadata.finalizers?.length || Object.keys(lastWords).length > 0)
        ({ metadata } = (await new Writer(client).patch(resource, metadata, patch, WRITE)).body);
      await new Writer(client).delete(resource, metadata);
      return;
    } catch (error) {
      if (!hasStatus(error, 404, 409, 422) || conflicts >= MOST_CONFLICTS)
        return explained(object, Promise.reject(error));
      if ((await client.get(resource, metadata, { metadataOnly: true }))?.metadata.uid !== uid) return;
    }
  }
}
