// A parent's status: what goes in it beside the hook's own, and writing it only when that would change it.

import { hash } from 'node:crypto';
import { timestampOf } from '../../base/clock.ts';
import { storeStatus } from '../../engine/resource/edit.ts';
import type { OwnerScope } from '../../engine/resource/children/types.ts';
import type { Resource } from '../../kube/resource.ts';
import { diffValues } from '../../objects/diff.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { formatPath } from '../../objects/data/path.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal, isMap, listAt, omit, own, stringAt, type Fields } from '../../objects/data/values.ts';

/** It is there only while the parent's sync fails. Hooks never see it. */
const ERROR_CONDITION = 'SyncError';

export function withCondition(
  status: Fields | undefined,
  condition: { readonly type: string; readonly status: string },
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

/** A schema may drop or default part of a status, so that what is stored never equals what is sent. */
export class ParentStatusWriter {
  /** Of the last status sent, and of what the server made of it. */
  #settled: string | undefined;

  /** Gives the parent as it then stands. */
  async write(
    family: OwnerScope,
    resource: Resource,
    status: Fields,
    { permit, insists }: { permit: (fields: string[]) => boolean; insists: boolean },
  ): Promise<KubeObject> {
    const parent = family.owner;
    if (equal(status, parent.status) || this.#settled === pairOf(status, parent.status)) {
      this.#settled ??= '';
      return parent;
    }
    // The first time, a difference may be one that an earlier process had already settled.
    const preview =
      this.#settled === undefined && parent.status !== undefined
        ? await storeStatus(family, resource, parent, status, { insists, dryRun: true })
        : undefined;
    const isSame = preview !== undefined && equal(preview.status, parent.status);
    if (!isSame && !permit(diffValues(parent.status, status, ['status']).map(({ path }) => formatPath(path))))
      return parent;
    const stored = isSame ? parent : await storeStatus(family, resource, parent, status, { insists });
    this.#settled = pairOf(status, stored.status);
    return stored;
  }
}

function pairOf(sent: Fields, stored: unknown): string {
  // A schema that drops the error's condition drops its time, which is then new at every attempt.
  return hash(
    'sha256',
    stringifyJson([sent, stored]).replace(
      /"SyncFailed",("message":"(?:[^"\\]|\\.)*"),"lastTransitionTime":"[^"]*"/,
      '$1',
    ),
    'base64',
  );
}
