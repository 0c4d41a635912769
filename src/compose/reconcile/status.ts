// A parent's status: the conditions that are added to the hook's, and writing it only when that would change it.

import { hash } from 'node:crypto';
import { timestampOf } from '../../base/clock.ts';
import { changedPaths } from '../../engine/resource/children/strategy.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { equal, isMap, listAt, omit, own, stringAt, type Fields } from '../../objects/data/values.ts';
import { diffValues } from '../../objects/diff.ts';
import type { KubeObject } from '../../objects/types.ts';
import { overwriteStatus, type ParentScope } from './bookkeeping.ts';
import type { WritePermit } from './hot-loops.ts';

/** A parent has this condition only while its sync fails. Hooks never see it. */
const ERROR_CONDITION = 'SyncError';

export function withCondition<Condition extends { readonly type: string }>(
  status: Fields | undefined,
  condition: Condition,
): Fields {
  const conditions = listAt(status, 'conditions');
  const index = conditions.findIndex((other) => own(other, 'type') === condition.type);
  return { ...status, conditions: index < 0 ? [...conditions, condition] : conditions.with(index, condition) };
}

function syncErrorIn(status: unknown): unknown {
  return listAt(status, 'conditions').find(
    (condition) => own(condition, 'type') === ERROR_CONDITION && own(condition, 'reason') === 'SyncFailed',
  );
}

/** `live` is the stored status. The condition keeps its time for as long as the sync keeps failing. */
export function withSyncError(status: Fields | undefined, live: unknown, message: string, now: number): Fields {
  const lastTransitionTime = stringAt(syncErrorIn(live), 'lastTransitionTime') ?? timestampOf(now);
  const condition = { type: ERROR_CONDITION, status: 'True', reason: 'SyncFailed', message, lastTransitionTime };
  return withCondition(status, condition);
}

export function withoutSyncError(parent: KubeObject): KubeObject {
  const error = syncErrorIn(parent.status);
  if (!error || !isMap(parent.status)) return parent;
  const conditions = listAt(parent.status, 'conditions').filter((condition) => condition !== error);
  const status = conditions.length > 0 ? { ...parent.status, conditions } : omit(parent.status, ['conditions']);
  return Object.keys(status).length > 0 ? { ...parent, status } : (omit(parent, ['status']) as KubeObject);
}

export interface StatusWriteOptions {
  /** Is given the paths that would change, and may hold the write back. */
  readonly permit: (fields: string[]) => WritePermit;
  /** Whether to write even if the parent has changed since it was read. */
  readonly overwrite: boolean;
}

/**
 * Writes one parent's status. A schema may drop or default part of a status, so that the stored one never equals the
 * sent one. The writer remembers that pair, and does not send it again.
 */
export class ParentStatusWriter {
  #isFirstWrite = true;
  #lastDigest: string | undefined;

  /** Returns the parent as it then stands. */
  async write(scope: ParentScope, status: Fields, { permit, overwrite }: StatusWriteOptions): Promise<KubeObject> {
    const { parent, resource, bookkeeper } = scope;
    const send = (dryRun: boolean): Promise<KubeObject> =>
      overwrite
        ? overwriteStatus(bookkeeper, resource, parent, status, { dryRun })
        : bookkeeper.updateStatus(resource, parent, status, { dryRun });
    let stored = parent;
    if (!equal(status, parent.status) && this.#lastDigest !== digestOfPair(status, parent.status)) {
      // After a restart, the difference may be just such a one, which only a dry run can tell.
      const isSettled =
        this.#isFirstWrite && parent.status !== undefined && equal((await send(true)).status, parent.status);
      if (!isSettled) {
        const written = permit(changedPaths(diffValues(parent.status, status, ['status'])));
        if (!written) return parent;
        stored = await send(false);
        written();
      }
      this.#lastDigest = digestOfPair(status, stored.status);
    }
    this.#isFirstWrite = false;
    return stored;
  }
}

function digestOfPair(sent: Fields, stored: unknown): string {
  // If the schema drops the SyncError condition, its time is new at every sync, and must not count.
  const error = syncErrorIn(sent);
  const timeless = isMap(error)
    ? withCondition(sent, { ...error, type: ERROR_CONDITION, lastTransitionTime: '' })
    : sent;
  return hash('sha256', stringifyJson([timeless, stored]), 'base64');
}
