// Takes the objects out of the side that no longer has control, without any operator cleaning up after them.

import { allOrProblems } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { isSpared } from '../../engine/rules/protection.ts';
import { amend, uproot, type Placed } from '../../engine/transplant.ts';
import type { Client } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Fields } from '../../objects/data/values.ts';

export interface Doomed extends Placed {
  readonly lastWords?: Fields | undefined;
}

/**
 * What they own goes in the same way if it has been `carried` to the other side. The garbage collector takes the rest,
 * but what is marked to stay, or has a finalizer that would run, is set free first. Returns a warning for each of those.
 */
export async function removeQuietly(
  client: Client,
  namespace: string,
  all: readonly Doomed[],
  carried: (object: KubeObject) => boolean,
): Promise<Problem[]> {
  const warnings: Problem[] = all
    .filter(({ object }) => isSpared(object))
    .map(({ object }) => ({ object: refOf(object), message: 'is marked to stay, and so is left' }));
  const doomed: Doomed[] = all.filter(({ object }) => !isSpared(object));
  if (doomed.length === 0) return warnings;
  const kinds = (await discover(client)).contentKinds();
  const byOwner = new Map<string | undefined, Placed[]>();
  await Promise.all(
    kinds.map(async (resource) => {
      for (const object of (await client.list(resource, { namespace, metadataOnly: true })).items)
        for (const { uid } of object.metadata.ownerReferences ?? [])
          getOrSet(byOwner, uid, () => []).push({ resource, object });
    }),
  );

  const going = new Set(doomed.map(({ object }) => object.metadata.uid));
  const freed = new Map<string | undefined, Placed>();
  // The loop goes on to what is added to the set.
  for (const uid of going) {
    for (const dependant of byOwner.get(uid) ?? []) {
      const { object } = dependant;
      if (going.has(object.metadata.uid) || object.metadata.deletionTimestamp) continue;
      const isCarried = carried(object);
      if (isSpared(object) || (!isCarried && object.metadata.finalizers?.length && object.kind !== 'Pod')) {
        freed.set(object.metadata.uid, dependant);
        continue;
      }
      going.add(object.metadata.uid);
      if (isCarried) doomed.push(dependant);
    }
  }
  await allOrProblems(
    [...freed.values()].map((placed) =>
      amend(client, placed, {
        metadata: { ownerReferences: placed.object.metadata.ownerReferences?.filter(({ uid }) => !going.has(uid)) },
      }),
    ),
  );
  // Finalizers come off all of them first, or deleting an owner would set off those of what it owns.
  const disarmed = await allOrProblems(
    doomed.map(async (one) =>
      one.object.metadata.finalizers?.length && one.object.metadata.ownerReferences?.length
        ? { ...one, object: await amend(client, one, { metadata: { finalizers: null, ownerReferences: null } }) }
        : one,
    ),
  );
  await allOrProblems(disarmed.map((one) => uproot(client, one, one.lastWords)));
  return [
    ...warnings,
    ...[...freed.values()]
      .filter(({ object }) => !isSpared(object))
      .map(({ object }) => ({ object: refOf(object), message: 'has a finalizer, so it is left without its owner' })),
  ];
}
