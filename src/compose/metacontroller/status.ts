// The status of a CompositeController or a DecoratorController.

import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { conditionFor } from '../../objects/conditions.ts';
import type { JsonObject } from '../../objects/data/values.ts';
import { parseRefKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';

const MAX_ERRORS = 10;

/** `startError` is why the controller has not started. `failures` has the error of each failing parent, by key. */
export function controllerStatus(
  object: KubeObject,
  startError: string | undefined,
  failures: ReadonlyMap<string, string>,
  now: number,
): JsonObject {
  const errors = [...failures.keys()]
    .sort()
    .slice(0, MAX_ERRORS)
    .map((key) => ({ parent: describeRef(parseRefKey(key)), message: failures.get(key) }));
  const [first] = errors;
  const syncError = first && `the sync of ${plural(failures.size, 'parent')} fails; ${first.parent}: ${first.message}`;
  const reason = startError ? 'CreateError' : first ? 'SyncError' : 'Started';
  const ready = { type: 'Ready', holds: reason === 'Started', reason, message: startError || syncError };
  return {
    observedGeneration: object.metadata.generation,
    conditions: [conditionFor(object, ready, now)],
    failingParents: failures.size,
    ...(first && { errors }),
  };
}
