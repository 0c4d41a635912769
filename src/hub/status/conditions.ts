// A source's conditions, from those of its copies. Pure.

import { timestampOf } from '../../base/clock.ts';
import { byText } from '../../base/collections.ts';
import { isMap, listAt, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { describeByCluster } from './messages.ts';

/** What one cluster says about its copy. */
export interface CopyReport {
  readonly cluster: string;
  /** Empty if there is nothing to go by. */
  readonly status: JsonObject;
  /** For a condition that the status lacks: why it is unknown. */
  readonly unknown: { readonly reason: string; readonly message: string };
}

/** The conditions that mean trouble when they are `True`, and that controllers often leave out otherwise. */
const NEGATIVE = /Stalled|Reconciling|Degraded|Fail|Error|Limited|Conflicted|Unavailable|Paused|Suspended|Issuing/;

const conditionsIn = (status: JsonObject): JsonObject[] => listAt(status, 'conditions').filter(isMap);

/**
 * Each condition is as bad as in the worst cluster, and has the message of every cluster where it is that bad.
 * `reports` has the worst first. `earlier` is the source's status.
 */
export function mergeConditions(reports: readonly CopyReport[], earlier: JsonObject, now: number): JsonObject[] {
  const reported = reports.flatMap(({ status }) => conditionsIn(status));
  // With no report at all, what was known before becomes unknown.
  const known = reported.length > 0 ? reported : conditionsIn(earlier);
  const types = new Set(known.flatMap((condition) => stringAt(condition, 'type') ?? []));
  return [...types].flatMap((type) => {
    const find = (status: JsonObject) => conditionsIn(status).find((condition) => condition.type === type);
    const isNegative = NEGATIVE.test(type);
    // An unknown condition takes the shape of a known one, since the kind may require more fields.
    const shape = { ...known.find((condition) => condition.type === type), observedGeneration: undefined };
    const all = reports.flatMap(({ cluster, status, unknown }) => {
      const condition: JsonObject | undefined =
        find(status) ?? (isNegative ? undefined : { ...shape, status: 'Unknown', ...unknown });
      return condition ? { cluster, condition, message: stringAt(condition, 'message') } : [];
    });
    const order: unknown[] = isNegative ? ['True', 'Unknown', 'False'] : ['False', 'Unknown', 'True'];
    const [worst] = all.toSorted((a, b) => order.indexOf(a.condition.status) - order.indexOf(b.condition.status));
    if (!worst) return [];

    const alike = all.filter(({ condition }) => condition.status === worst.condition.status);
    const generations = alike.map(({ condition }) => condition.observedGeneration).filter((one) => one !== undefined);
    const before = find(earlier);
    return {
      ...worst.condition,
      message: describeByCluster(alike.toSorted(byText(({ cluster }) => cluster))),
      observedGeneration: generations.toSorted((a, b) => Number(a) - Number(b))[0],
      lastTransitionTime: (before?.status === worst.condition.status && before?.lastTransitionTime) || timestampOf(now),
    };
  });
}
