// An object that stays when a move removes its owner, such as a claim, remembers that owner. When a restore or an abort
// brings the owner back, the object is given to it again: an operator can neither use an orphan nor create it anew.

import { listSome } from '../../base/collections.ts';
import { attempt, type Problem } from '../../base/errors.ts';
import { DependentsCache, type ResourceManager } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { parseJson } from '../../objects/data/json.ts';
import { stringAt, type JsonObject } from '../../objects/data/values.ts';
import { kindKey, kindKeyOf, refOf } from '../../objects/identity.ts';
import { annotating, joinPatches } from '../../objects/merging/merge-patch.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import { FORMER_OWNERS_ANNOTATION, keyIn, problemWith } from '../checkpoint.ts';
import { managerFor, UNVALIDATED, type ResourceObject } from '../writes.ts';
import { ownersPatch } from './relocate.ts';

export interface Orphan extends ResourceObject {
  readonly key: string;
  /** Those of its former owners that the checkpoint has, each with its key. */
  readonly owners: readonly { readonly key: string; readonly reference: OwnerReference }[];
}

function formerOwnersOf({ metadata }: KubeObject): OwnerReference[] {
  const stored = attempt(() => parseJson(metadata.annotations?.[FORMER_OWNERS_ANNOTATION] ?? '[]'));
  const isReference = (owner: unknown): owner is OwnerReference =>
    ['apiVersion', 'kind', 'name', 'uid'].every((field) => stringAt(owner, field));
  return Array.isArray(stored) ? stored.filter(isReference) : [];
}

function remembering(owners: readonly OwnerReference[]): JsonObject {
  return annotating({ [FORMER_OWNERS_ANNOTATION]: owners.length > 0 ? JSON.stringify(owners) : null });
}

/** A merge patch that takes the owners with these UIDs off the object, and records them in the same write. */
export function orphaningPatch(object: KubeObject, uids: ReadonlySet<string | undefined>): JsonObject {
  const all = object.metadata.ownerReferences ?? [];
  const [going, staying] = [all.filter(({ uid }) => uids.has(uid)), all.filter(({ uid }) => !uids.has(uid))];
  const earlier = formerOwnersOf(object).filter(
    ({ kind, name }) => !going.some((owner) => owner.kind === kind && owner.name === name),
  );
  return joinPatches({ metadata: { ownerReferences: staying } }, remembering([...earlier, ...going]));
}

interface OrphanSearch {
  readonly discovery: Discovery;
  /** The checkpoint's namespace, and the one to search, which is empty for the whole cluster. */
  readonly namespace: string;
  readonly scope: string;
  /** The keys of the checkpoint's objects. */
  readonly keys: ReadonlySet<string>;
}

/** The orphans that a restore of these objects gives an owner, and a warning for each that it may not change. */
export async function findOrphans(
  client: Client,
  { discovery, namespace, scope, keys }: OrphanSearch,
): Promise<{ orphans: Orphan[]; warnings: Problem[] }> {
  const listing = { notBefore: -Infinity, discovery: async () => discovery };
  const { byUid, unlisted } = await new DependentsCache().indexFor(client, scope, listing);
  const marked = [...byUid.values()].filter(
    ({ object: { metadata } }) => metadata.annotations?.[FORMER_OWNERS_ANNOTATION] !== undefined,
  );
  const manager = managerFor(client);
  const [orphans, warnings]: [Orphan[], Problem[]] = [[], []];
  const down = unlisted.flatMap(({ resource, error }) => (error.status === 403 ? [] : kindKey(resource)));
  if (down.length > 0) {
    const message = `cannot be listed, so whatever a move has left of these kinds stays without its owner: ${listSome(down)}`;
    warnings.push({ code: 'Kept', message });
  }
  // The index leaves out long annotations, so each object is read again.
  const objects = await Promise.all(
    marked.map(({ resource, object }) => client.get(resource, object.metadata, { metadataOnly: true })),
  );
  for (const [index, { resource }] of marked.entries()) {
    const object = objects[index];
    if (!object || object.metadata.deletionTimestamp) continue;
    const owners = formerOwnersOf(object).flatMap((reference) => {
      const isBeside = discovery.versionsOf(kindKeyOf(reference))[0]?.namespaced;
      const metadata = { name: reference.name, namespace: isBeside ? object.metadata.namespace : undefined };
      const key = keyIn(namespace, { apiVersion: reference.apiVersion, kind: reference.kind, metadata });
      return keys.has(key) ? { key, reference } : [];
    });
    if (owners.length === 0) continue;
    const reason = await manager.whyProtected(refOf(object), object.metadata);
    if (reason) warnings.push(problemWith({ object }, 'Kept', `is left without its owner, since ${reason.message}`));
    else orphans.push({ key: keyIn(namespace, object), resource, object, owners });
  }
  return { orphans, warnings };
}

/** `uidAt` gives the UID that the owner with a key has now. */
export async function adoptOrphan(
  manager: ResourceManager,
  { resource, object, owners }: Orphan,
  uidAt: (key: string) => string | undefined,
): Promise<KubeObject> {
  const [uids, references] = [new Map<string, string>(), [] as OwnerReference[]];
  for (const { key, reference } of owners) {
    const uid = uidAt(key);
    if (!uid) continue;
    uids.set(reference.uid, uid);
    references.push({ ...reference, uid });
  }
  const rest = formerOwnersOf(object).filter(({ uid }) => !uids.has(uid));
  return manager.patch(
    resource,
    object,
    joinPatches(ownersPatch(object, references, uids), remembering(rest)),
    UNVALIDATED,
  );
}
