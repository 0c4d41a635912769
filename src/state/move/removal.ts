// Takes the objects out of the side that no longer has control, without any operator cleaning up after them.

import { allOrProblems } from '../../base/async.ts';
import { getOrSet, listSome } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { isSpared } from '../../engine/guards/protection.ts';
import { amend, uproot, type ResourceObject } from '../../engine/resource/verbatim.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { isBuiltInGroup, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { PauseProtocol } from '../policy/pause.ts';

export interface MarkedObject extends ResourceObject {
  readonly pause?: PauseProtocol | undefined;
}

type IsCarried = (object: KubeObject) => boolean;

/** What becomes of the things that doomed objects own. */
interface Dependants {
  /** On the other side too, and so removed in the same way. */
  readonly carried: ResourceObject[];
  /** Left to the garbage collector. */
  readonly collected: ResourceObject[];
  /** Left without their owner. */
  readonly freed: ResourceObject[];
}

async function dependantsOf(
  client: Client,
  namespace: string,
  doomed: readonly ResourceObject[],
  isCarried: IsCarried,
): Promise<Dependants> {
  const byOwner = new Map<string | undefined, ResourceObject[]>();
  await Promise.all(
    (await discover(client)).contentKinds().map(async (resource) => {
      for (const object of (await client.list(resource, { namespace, metadataOnly: true })).items)
        for (const { uid } of object.metadata.ownerReferences ?? [])
          getOrSet(byOwner, uid, () => []).push({ resource, object });
    }),
  );
  const going = new Set(doomed.map(({ object }) => object.metadata.uid));
  const { carried, collected, freed }: Dependants = { carried: [], collected: [], freed: [] };
  const decided = new Set<KubeObject>();
  // The loop goes on to what is added to the set.
  for (const uid of going) {
    for (const dependant of byOwner.get(uid) ?? []) {
      const { object, resource } = dependant;
      const { deletionTimestamp, finalizers, ownerReferences = [] } = object.metadata;
      const keepsAnOwner = ownerReferences.some((owner) => !going.has(owner.uid));
      if (going.has(object.metadata.uid) || decided.has(object) || deletionTimestamp || keepsAnOwner) continue;
      // A finalizer would run, and a custom resource may hold what nobody can make again.
      const isPrecious = (finalizers?.length && object.kind !== 'Pod') || !isBuiltInGroup(resource.group);
      decided.add(object);
      if (isSpared(object) || (isPrecious && !isCarried(object))) {
        freed.push(dependant);
      } else {
        going.add(object.metadata.uid);
        (isCarried(object) ? carried : collected).push(dependant);
      }
    }
  }
  return { carried, collected, freed };
}

/** Warnings, before a move, of what its objects own and its checkpoint would lack. */
export async function unsavedDependentWarnings(
  client: Client,
  namespace: string,
  doomed: readonly ResourceObject[],
  isCarried: IsCarried,
): Promise<Problem[]> {
  const { collected, freed } = await dependantsOf(client, namespace, doomed, isCarried);
  const warning = (some: readonly ResourceObject[], fate: string): Problem[] => {
    const names = some
      .filter(({ object }) => !isCarried(object))
      .map(({ object }) => `${object.kind} ${object.metadata.name}`);
    const message = `owned by what is moved, but not saved, and ${fate} when the source is removed: ${listSome(names.sort(), 5)}`;
    return names.length > 0
      ? [{ code: 'NotSaved', message, hint: 'unless the operator makes these again, name their kinds too' }]
      : [];
  };
  return [...warning(collected, 'deleted'), ...warning(freed, 'left without an owner')];
}

/** Returns a warning for each object that stays. */
export async function removeWithoutFinalizers(
  client: Client,
  namespace: string,
  all: readonly MarkedObject[],
  isCarried: IsCarried,
): Promise<Problem[]> {
  const warnings: Problem[] = all
    .filter(({ object }) => isSpared(object))
    .map(({ object }) => ({ code: 'Kept', object: refOf(object), message: 'is marked to stay, and so is left' }));
  const roots = all.filter(({ object }) => !isSpared(object));
  if (roots.length === 0) return warnings;
  const { carried, freed } = await dependantsOf(client, namespace, roots, isCarried);
  await allOrProblems(freed.map((item) => amend(client, item, { metadata: { ownerReferences: null } })));

  // Finalizers come off all of them first, or deleting an owner would set off those of what it owns.
  const disarmed = await allOrProblems(
    [...roots, ...carried].map(async (item: MarkedObject) =>
      item.object.metadata.finalizers?.length && item.object.metadata.ownerReferences?.length
        ? { ...item, object: await amend(client, item, { metadata: { finalizers: null, ownerReferences: null } }) }
        : item,
    ),
  );
  await allOrProblems(disarmed.map((item) => uproot(client, item, item.pause?.beforeDeletion)));
  const left = freed.filter(({ object }) => !isSpared(object));
  return [
    ...warnings,
    ...left.map(({ object }) => ({
      code: 'NotSaved',
      object: refOf(object),
      message: 'was not saved, so it is left without its owner',
    })),
  ];
}
