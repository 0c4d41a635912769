// A source Job's status, from those of its copies. Pure.

import { timestampOf } from '../../base/clock.ts';
import { listAt, numberAt, stringAt, type JsonObject } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ObservedCopy } from '../api/types.ts';

export const CRITERIA_MET = 'SuccessCriteriaMet';

const sumOf = (parts: readonly ObservedCopy[], read: (part: ObservedCopy) => number | undefined): number =>
  parts.reduce((sum, part) => sum + (read(part) ?? 0), 0);

/** The server rejects a Job's status if a counter falls, or if anything changes after the Job has ended. */
export function jobStatus(source: KubeObject, parts: readonly ObservedCopy[], now: number): JsonObject {
  if (listAt(source, 'status.conditions').length > 0) return {};
  const total = (name: 'succeeded' | 'failed'): number =>
    Math.max(
      sumOf(parts, ({ entry, copy }) => entry.outcome?.[name] ?? numberAt(copy, `status.${name}`)),
      numberAt(source, `status.${name}`) ?? 0,
    );
  const time = timestampOf(now);
  const hasEnded = parts.every(({ entry }) => entry.outcome);
  const starts = parts.flatMap(({ copy }) => stringAt(copy, 'status.startTime') ?? []).sort();
  const startTime = stringAt(source, 'status.startTime') ?? starts[0] ?? (hasEnded ? time : undefined);
  const active = hasEnded ? 0 : sumOf(parts, ({ copy }) => numberAt(copy, 'status.active'));
  const counts = {
    startTime,
    active: active || undefined,
    succeeded: total('succeeded') || undefined,
    failed: total('failed') || undefined,
  };
  if (!hasEnded) return counts;

  const failedIn = parts.filter(({ entry }) => entry.outcome?.phase === 'Failed').map(({ entry }) => entry.cluster);
  const [types, reason, message] =
    failedIn.length > 0
      ? [['FailureTarget', 'Failed'], 'FailedInMember', `It has failed in ${failedIn.join(', ')}`]
      : [[CRITERIA_MET, 'Complete'], 'CompletionsReached', 'It is complete in every cluster'];
  const condition = { status: 'True', reason, message, lastProbeTime: time, lastTransitionTime: time };
  return {
    ...counts,
    // A member's clock may be ahead of ours.
    completionTime: failedIn.length > 0 ? undefined : startTime && startTime > time ? startTime : time,
    conditions: types.map((type) => ({ type, ...condition })),
  };
}
