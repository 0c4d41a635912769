// What a test can wait for in an object, and how to say why that has not come. Pure.

import { messageOf } from '../base/errors.ts';
import { conditionOf, explain, isOutdated, syncErrorOf, type Condition } from '../objects/conditions.ts';
import { listAt } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import { invalidArgument } from './given.ts';

/** Undefined if the object is as expected, and otherwise what it is like. */
export type Expectation = (object: KubeObject) => Promise<string | undefined>;

/** `Ready` or `Ready=False`, as for `kubectl wait`. A condition about an earlier generation does not count. */
export function expectCondition(text: string): Expectation {
  const [, type, status = 'True'] = /^([^=\s]+)(?:=(True|False|Unknown))?$/.exec(text) ?? [];
  if (!type) throw invalidArgument(`"${text}" is not a condition, such as Ready or Ready=False`);
  return async (object) => {
    const condition = conditionOf(object, type);
    if (condition?.status !== status) return describeConditions(object);
    if (type === 'SyncError') return undefined;
    // As for `apply --wait`: whatever the hook said, the children may not have been written.
    if (status === 'True' && syncErrorOf(object)) return describeConditions(object);
    const isStale = isOutdated(object) || isOutdated(object, condition);
    return isStale ? `its status is about an earlier generation; ${describeConditions(object)}` : undefined;
  };
}

/** An error counts as "not yet", since a predicate may well read a field that is still missing. */
export function expectTrue(predicate: (object: KubeObject) => unknown): Expectation {
  return async (object) => {
    try {
      const result = await predicate(object);
      return result ? undefined : `the function returned ${String(result)}; ${describeConditions(object)}`;
    } catch (error) {
      return `the function threw: ${messageOf(error)}; ${describeConditions(object)}`;
    }
  };
}

function describeConditions(object: KubeObject): string {
  const conditions = (listAt(object, 'status.conditions') as Condition[]).map(
    (condition) => `${condition.type}=${condition.status} (${explain(condition, 'no reason')})`,
  );
  return conditions.length > 0 ? `it has ${conditions.join(', ')}` : 'it has no conditions';
}
