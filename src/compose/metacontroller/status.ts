// What a CompositeController or a DecoratorController says of itself. Pure.

import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { parseRefKey } from '../../objects/identity.ts';
import { conditionFor } from '../../objects/conditions.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Fields } from '../../objects/data/values.ts';

const MOST_ERRORS = 10;

/** `obstacle` is why it has not started. */
export function controllerStatus(
  object: KubeObject,
  startError: string | undefined,
  failures: ReadonlyMap<string, string>,
  now: number,
): Fields {
  const errors = [...failures.keys()]
    .sort()
    .slice(0, MOST_ERRORS)
    .map((key) => ({ parent: describeRef(parseRefKey(key)), message: failures.get(key) }));
  const [first] = errors;
  const trouble = first && `the sync of ${plural(failures.size, 'parent')} fails; ${first.parent}: ${first.message}`;
  const reason = startError ? 'CreateError' : first ? 'SyncError' : 'Started';
  const verdict = { type: 'Ready', holds: reason === 'Started', reason, message: startError || trouble };
  return {
    observedGeneration: object.metadata.generation,
    conditions: [conditionFor(object, verdict, now)],
    failingParents: failures.size,
    ...(first && { errors }),
  };
}
