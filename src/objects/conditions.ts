import { timestampOf } from '../base/clock.ts';
import { at, listAt, own, stringAt, type JsonObject } from './data/values.ts';
import type { KubeObject } from './types.ts';

export interface Condition {
  type?: string;
  status?: string;
  reason?: string;
  message?: string;
  observedGeneration?: number;
}

export function conditionOf(object: object, type: string): Condition | undefined {
  return (listAt(object, 'status.conditions') as Condition[]).find((condition) => own(condition, 'type') === type);
}

export function trueCondition(object: KubeObject, type: string): Condition | undefined {
  const condition = conditionOf(object, type);
  return condition?.status === 'True' ? condition : undefined;
}

/** The condition that a controller gives a parent whose sync fails. The rest of the status may still say ready. */
export function syncErrorOf(object: KubeObject): Condition | undefined {
  return trueCondition(object, 'SyncError');
}

export function explain(detail: Condition | undefined, otherwise: string): string {
  return [detail?.reason, detail?.message].filter(Boolean).join(': ') || otherwise;
}

/** Whether the status, or one of its conditions, is about an earlier generation. Argo Rollouts writes it as a string. */
export function isOutdated(object: KubeObject, status = object.status): boolean {
  return Number(at(status, 'observedGeneration') ?? Infinity) < (object.metadata.generation ?? 0);
}

export interface ConditionUpdate {
  readonly type: string;
  /** Undefined for the status `Unknown`. */
  readonly holds: boolean | undefined;
  readonly reason: string;
  readonly message?: string | undefined;
}

/** A condition for the object's status. `lastTransitionTime` changes only when the condition's status does. */
export function conditionFor(
  object: object,
  { type, holds, reason, message = '' }: ConditionUpdate,
  now: number,
): JsonObject {
  const [earlier, status] = [conditionOf(object, type), holds === undefined ? 'Unknown' : holds ? 'True' : 'False'];
  const lastTransitionTime =
    (earlier?.status === status && stringAt(earlier, 'lastTransitionTime')) || timestampOf(now);
  return { type, status, reason, message, lastTransitionTime };
}

/** The list with this condition in the place of the one of its type, or at the end if there is none. */
export function replaceCondition(conditions: readonly unknown[], condition: JsonObject): unknown[] {
  const index = conditions.findIndex((other) => own(other, 'type') === condition.type);
  return index < 0 ? [...conditions, condition] : conditions.with(index, condition);
}
