// What the statuses of Apps and AppSets have in common: three conditions, one sentence, and how they are written.

import { bookkeepingManager } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import { conditionFor } from '../objects/conditions.ts';
import type { JsonObject } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';

const MAX_MESSAGE_LENGTH = 1000;

/** The conditions that kstatus, Flux and Argo CD read. At most one of them is true. */
export type ConditionType = 'Ready' | 'Reconciling' | 'Stalled';

/** `Ready` always has the message, and the other two have it only while they are true. */
export function conditionsFor(
  object: KubeObject,
  holds: (type: ConditionType) => boolean | undefined,
  { reason, message }: { reason: string; message: string },
  now: number,
): JsonObject[] {
  return (['Ready', 'Reconciling', 'Stalled'] as const).map((type) => {
    const shown = holds(type) || type === 'Ready' ? message : '';
    return conditionFor(object, { type, holds: holds(type), reason, message: shown }, now);
  });
}

/** One line. A message that starts with a file's name keeps its spelling. */
export function sentenceOf(clause: string): string {
  const line = clause.replace(/[\s\p{Cc}]+/gu, ' ').trim();
  const text =
    line.length > MAX_MESSAGE_LENGTH ? `${line.slice(0, MAX_MESSAGE_LENGTH).replace(/[\ud800-\udbff]$/, '')}…` : line;
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/(?<![.?…])$/, '.');
}

/** A merge patch, so that several controllers can each keep their own fields of one status. Null removes a field. */
export function patchStatus(
  client: Client,
  resource: Resource,
  live: KubeObject,
  status: JsonObject,
): Promise<KubeObject> {
  return bookkeepingManager(client).patch(resource, live, { status }, { subresource: 'status' });
}
