// The status of a CompositeController or a DecoratorController.

import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import type { NamespacedName } from '../../kube/client.ts';
import { conditionFor, conditionOf } from '../../objects/conditions.ts';
import type { JsonObject } from '../../objects/data/values.ts';
import { parseRefKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';

const MAX_ERRORS = 10;
const STOPPED = { reason: 'Stopped', message: 'the process that ran this controller has stopped' };

/** What a process knows of one controller. */
export interface ControllerState {
  /** Why the controller has not started. */
  readonly startError?: string | undefined;
  readonly watchError?: string | undefined;
  /** The error of each failing parent, by key. */
  readonly failures?: ReadonlyMap<string, string> | undefined;
  readonly isStopped?: boolean;
  /** The leader's Lease. A process that is killed leaves its status behind, and this lets a reader tell. */
  readonly lease?: NamespacedName | undefined;
}

export function isMarkedStopped(object: KubeObject): boolean {
  return conditionOf(object, 'Ready')?.reason === STOPPED.reason;
}

export function controllerStatus(object: KubeObject, state: ControllerState, now: number): JsonObject {
  const { startError, watchError, failures = new Map<string, string>(), isStopped, lease } = state;
  const errors = [...failures.keys()]
    .sort()
    .slice(0, MAX_ERRORS)
    .map((key) => ({ parent: describeRef(parseRefKey(key)), message: failures.get(key) }));
  const [first] = errors;
  const syncError = first && `the sync of ${plural(failures.size, 'parent')} fails; ${first.parent}: ${first.message}`;
  const trouble = [
    ...(isStopped ? [STOPPED] : []),
    { reason: 'CreateError', message: startError },
    { reason: 'WatchError', message: watchError },
    { reason: 'SyncError', message: syncError },
  ].find(({ message }) => message);
  const ready = { type: 'Ready', holds: !trouble, reason: 'Started', ...trouble };
  return {
    observedGeneration: object.metadata.generation,
    conditions: [conditionFor(object, ready, now)],
    failingParents: failures.size,
    ...(first && { errors }),
    ...(lease && { lease }),
  };
}
