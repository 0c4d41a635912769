// The hub's writes to its own records: FederatedObjects, finalizers and statuses.

import { TrueupError } from '../base/errors.ts';
import { bookkeepingManager, type DeletionCandidate, type SkipReason } from '../engine/index.ts';
import type { Resource } from '../kube/resource.ts';
import { parseJson, stringifyJson } from '../objects/data/json.ts';
import { equal } from '../objects/data/values.ts';
import { kindKeyOf } from '../objects/identity.ts';
import { withFinalizer } from '../objects/metadata.ts';
import type { KubeObject } from '../objects/types.ts';
import { PROPAGATION_FINALIZER } from '../objects/well-known.ts';
import type { HubContext } from './context.ts';

export function keptError({ ref }: DeletionCandidate, { code, message }: SkipReason): TrueupError {
  return new TrueupError({ code, object: ref, message: `cannot be deleted, since ${message}` });
}

/** Adds or removes the propagation finalizer, unless that is done already. Returns the object as it then is. */
export async function setFinalizer<Shape extends KubeObject>(
  hub: HubContext,
  live: Shape,
  isWanted: boolean,
): Promise<Shape> {
  if (Boolean(live.metadata.finalizers?.includes(PROPAGATION_FINALIZER)) === isWanted) return live;
  // An update and not a patch, because that is the verb which the hub's ClusterRole grants.
  const changed = withFinalizer(live, PROPAGATION_FINALIZER, isWanted);
  return (await bookkeepingManager(hub.client, { cache: hub.cache }).update(
    resourceOf(hub, live),
    live,
    changed,
  )) as Shape;
}

export async function updateStatusIfChanged(
  hub: HubContext,
  live: KubeObject,
  status: object,
  fieldManager?: string,
): Promise<void> {
  if (!equal(asSerialized(status), live.status ?? {}))
    await bookkeepingManager(hub.client, { cache: hub.cache, fieldManager }).updateStatus(
      resourceOf(hub, live),
      live,
      status,
    );
}

/** The value as the server would return it, with no undefined fields, so that the two can be compared. */
export function asSerialized<Value>(value: Value): Value {
  return parseJson(stringifyJson(value)) as Value;
}

function resourceOf({ cache }: HubContext, cached: KubeObject): Resource {
  return cache.resourceOf(kindKeyOf(cached)) as Resource;
}
