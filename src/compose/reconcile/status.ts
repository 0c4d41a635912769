// A parent's status: the conditions that are added to the hook's, and writing it only when that would change it.

import { hash } from 'node:crypto';
import { changedPaths, ConflictError, type EditOptions, type ResourceManager } from '../../engine/index.ts';
import type { Resource } from '../../kube/resource.ts';
import { retryOnConflict } from '../../kube/retry-on-conflict.ts';
import { conditionFor, replaceCondition } from '../../objects/conditions.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { equal, isMap, listAt, omit, own, type JsonObject } from '../../objects/data/values.ts';
import { diffValues } from '../../objects/diff.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ParentSync } from './context.ts';

/** A parent has this condition only while its sync fails. Hooks never see it. */
const ERROR_CONDITION = 'SyncError';
const STATUS_ATTEMPTS = 6;

export function withCondition(status: JsonObject | undefined, condition: JsonObject): JsonObject {
  return { ...status, conditions: replaceCondition(listAt(status, 'conditions'), condition) };
}

function syncErrorIn(status: unknown): unknown {
  return listAt(status, 'conditions').find(
    (condition) => own(condition, 'type') === ERROR_CONDITION && own(condition, 'reason') === 'SyncFailed',
  );
}

export function syncErrorFor(parent: KubeObject, message: string, now: number): JsonObject {
  return conditionFor(parent, { type: ERROR_CONDITION, holds: true, reason: 'SyncFailed', message }, now);
}

export function withoutSyncError(parent: KubeObject): KubeObject {
  const error = syncErrorIn(parent.status);
  if (!error || !isMap(parent.status)) return parent;
  const conditions = listAt(parent.status, 'conditions').filter((condition) => condition !== error);
  const status = conditions.length > 0 ? { ...parent.status, conditions } : omit(parent.status, ['conditions']);
  return Object.keys(status).length > 0 ? { ...parent, status } : (omit(parent, ['status']) as KubeObject);
}

/** Whether the parent's schema stores the `SyncError` condition of this status. A dry run tells, once. */
export async function keepsSyncError(sync: ParentSync, status: JsonObject): Promise<boolean> {
  const { parent, rule, bookkeeper, state } = sync;
  if (syncErrorIn(parent.status)) return true;
  const stored = () => overwriteStatus(bookkeeper, rule.resource, parent, status, { dryRun: true });
  return (state.keepsSyncError ??= syncErrorIn((await stored()).status) !== undefined);
}

/**
 * A schema may drop or default part of a status, so that the stored one never equals the sent one. That pair is
 * remembered, and not sent again.
 */
export async function writeStatus(sync: ParentSync, status: JsonObject): Promise<void> {
  const { parent, rule, bookkeeper, state, context } = sync;
  // A decorator shares the status with other controllers, so it must not write over what it has not seen.
  const send = (dryRun: boolean) =>
    context.definition.kind === 'CompositeController'
      ? overwriteStatus(bookkeeper, rule.resource, parent, status, { dryRun })
      : bookkeeper.updateStatus(rule.resource, parent, status, { dryRun });
  if (equal(status, parent.status)) return void (state.statusDigest ??= '');
  if (state.statusDigest === digestOfPair(status, parent.status)) return;
  // After a restart, the difference may be just such a one, which only a dry run can tell.
  const mayBeSettled = state.statusDigest === undefined && parent.status !== undefined;
  if (!mayBeSettled || !equal((await send(true)).status, parent.status)) {
    const written = sync.hotLoops.permitParent('status', changedPaths(diffValues(parent.status, status, ['status'])));
    if (!written) return;
    sync.parent = await send(false);
    written();
  }
  state.statusDigest = digestOfPair(status, sync.parent.status);
}

/** For a status that is ours alone: it is written even if the rest of the object has changed since it was read. */
export function overwriteStatus(
  bookkeeper: ResourceManager,
  resource: Resource,
  object: KubeObject,
  status: JsonObject,
  options?: EditOptions,
): Promise<KubeObject> {
  const { client } = bookkeeper;
  const attempt = async (conflicts: number): Promise<KubeObject> => {
    const live = conflicts === 0 ? object : await client.get(resource, object.metadata);
    if (!live || live.metadata.uid !== object.metadata.uid) throw new ConflictError(undefined, 404);
    return bookkeeper.updateStatus(resource, live, status, options);
  };
  const isConflict = (error: unknown): boolean => error instanceof ConflictError && error.status === 409;
  return retryOnConflict(client, attempt, { attempts: STATUS_ATTEMPTS, isConflict });
}

function digestOfPair(sent: JsonObject, stored: unknown): string {
  // If the schema drops a condition's time, that is new at every sync, and must not count.
  const timed = listAt(stored, 'conditions').filter((condition) => own(condition, 'lastTransitionTime'));
  const conditions = listAt(sent, 'conditions').map((condition) =>
    isMap(condition) && !timed.some((other) => own(other, 'type') === condition.type)
      ? omit(condition, ['lastTransitionTime'])
      : condition,
  );
  return hash('sha256', stringifyJson([conditions.length > 0 ? { ...sent, conditions } : sent, stored]), 'base64');
}
