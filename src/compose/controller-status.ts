// What a CompositeController or a DecoratorController says of itself. Pure.

import { plural } from '../base/collections.ts';
import { describeRef } from '../base/errors.ts';
import { parseRefKey } from '../objects/identity.ts';
import { conditionOf } from '../objects/readiness.ts';
import type { KubeObject } from '../objects/types.ts';
import { stringAt, type Fields } from '../objects/values.ts';

const MOST_ERRORS = 10;

/** `obstacle` is why it has not started. */
export function controllerStatus(
  object: KubeObject,
  obstacle: string | undefined,
  failures: ReadonlyMap<string, string>,
  now: number,
): Fields {
  const errors = [...failures.keys()]
    .sort()
    .slice(0, MOST_ERRORS)
    .map((key) => ({ parent: describeRef(parseRefKey(key)), message: failures.get(key) }));
  const [first] = errors;
  const [status, reason, message] = obstacle
    ? ['False', 'CreateError', obstacle]
    : first
      ? [
          'False',
          'SyncError',
          `the sync of ${plural(failures.size, 'parent')} fails; ${first.parent}: ${first.message}`,
        ]
      : ['True', 'Started', ''];
  const earlier = conditionOf(object, 'Ready');
  const lastTransitionTime =
    (earlier?.status === status && stringAt(earlier, 'lastTransitionTime')) ||
    new Date(now).toISOString().replace(/\.\d+/, '');
  return {
    observedGeneration: object.metadata.generation,
    conditions: [{ type: 'Ready', status, reason, message, lastTransitionTime }],
    failingParents: failures.size,
    ...(first && { errors }),
  };
}
