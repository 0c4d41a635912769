// Conditions for the status that a hook returns.

import { conditionFor, replaceCondition } from '../../objects/conditions.ts';
import { listAt } from '../../objects/data/values.ts';

/** A condition as Kubernetes' own kinds have them. */
export interface StatusCondition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  /** One word in CamelCase, for programs. */
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

interface NewCondition {
  readonly type: string;
  readonly status: boolean | StatusCondition['status'];
  readonly reason: string;
  readonly message?: string | undefined;
}

const HOLDS = new Map<unknown, boolean>([
  [true, true],
  ['True', true],
  [false, false],
  ['False', false],
]);

/**
 * The object's conditions with these set, as by `meta.SetStatusCondition`: the others stay, and a `lastTransitionTime`
 * changes only along with its status. Each is marked with the object's generation. The object is not changed.
 */
export function setConditions(
  object: { readonly metadata: { readonly generation?: number }; readonly status?: unknown },
  ...conditions: readonly NewCondition[]
): StatusCondition[] {
  const { generation } = object.metadata;
  const updates = conditions.map(({ status, ...rest }) => ({
    ...conditionFor(object, { ...rest, holds: HOLDS.get(status) }, Date.now()),
    ...(generation && { observedGeneration: generation }),
  }));
  return updates.reduce(replaceCondition, listAt(object, 'status.conditions')) as StatusCondition[];
}
