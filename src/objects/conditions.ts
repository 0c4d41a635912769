import { timestampOf } from '../base/clock.ts';
import { stringAt, type JsonObject } from './data/values.ts';
import { conditionOf } from './readiness/readiness.ts';
import type { KubeObject } from './types.ts';

export interface ConditionUpdate {
  readonly type: string;
  /** Undefined for the status `Unknown`. */
  readonly holds: boolean | undefined;
  readonly reason: string;
  readonly message?: string | undefined;
}

/** A condition for the object's status. `lastTransitionTime` changes only when the condition's status does. */
export function conditionFor(
  object: KubeObject,
  { type, holds, reason, message = '' }: ConditionUpdate,
  now: number,
): JsonObject {
  const [earlier, status] = [conditionOf(object, type), holds === undefined ? 'Unknown' : holds ? 'True' : 'False'];
  const lastTransitionTime =
    (earlier?.status === status && stringAt(earlier, 'lastTransitionTime')) || timestampOf(now);
  return { type, status, reason, message, lastTransitionTime };
}
