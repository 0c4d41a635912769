// The protocols by which operators are told to stop reconciling an object.

import { timestampOf } from '../../base/clock.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { parsePath } from '../../objects/data/path.ts';
import { own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { annotating, patchAt } from '../../objects/merging/merge-patch.ts';
import { compileCel } from '../../objects/readiness/rules.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isSwitchedOn, PAUSE_ACKNOWLEDGED_ANNOTATION, PAUSED_ANNOTATION } from '../../objects/well-known.ts';
import type { PausePolicy } from './schema.ts';

/** Each `Fields` is a merge patch to the object. */
export interface PauseProtocol {
  isOn(object: KubeObject): boolean;
  /** Pauses an object that its operator has been reconciling. */
  request(now: number): JsonObject;
  /** Makes an object start paused. */
  atCreation(now: number): JsonObject;
  release(now: number): JsonObject;
  /** Removes every trace of the pause from the saved copy of an object. */
  readonly cleanup: JsonObject;
  /** Why the object's state is not final yet, if it is not. Absent if the operator never acknowledges a pause. */
  pendingAfterRequest?(object: KubeObject): string | undefined;
  /** Why the operator has not taken the object over yet, if it has not. */
  pendingAfterRelease?(object: KubeObject): string | undefined;
  /** Whether somebody is moving or restoring the object by the operator's own protocol. */
  isInTransit?(object: KubeObject): boolean;
  /** Tells the operator that the coming deletion is part of a move. */
  readonly beforeDeletion?: JsonObject;
}

const annotationOf = ({ metadata }: KubeObject, name: string): string | undefined => metadata.annotations?.[name];

function pauseBySetting(path: readonly string[], value: unknown): PauseProtocol {
  const [on, off] = [patchAt(path, value), patchAt(path, null)];
  return {
    isOn: (object) => path.reduce<unknown>(own, object) === value,
    request: () => on,
    atCreation: () => on,
    release: () => off,
    cleanup: off,
  };
}

export async function customPause(policy: PausePolicy): Promise<PauseProtocol> {
  const { annotation, field = '', value, acknowledged } = policy;
  const pause = annotation
    ? pauseBySetting(['metadata', 'annotations', annotation], String(value ?? true))
    : pauseBySetting(parsePath(field) as string[], value ?? true);
  if (!acknowledged) return pause;
  const holds = await compileCel(acknowledged);
  return {
    ...pause,
    pendingAfterRequest: (object) => (holds(object) === true ? undefined : `${acknowledged} is not true yet`),
  };
}

const UNPAUSED = annotating({ [PAUSED_ANNOTATION]: null, [PAUSE_ACKNOWLEDGED_ANNOTATION]: null });
// The value is new each time, so that an old acknowledgement does not count.
const pausedAt = (now: number): JsonObject => annotating({ [PAUSED_ANNOTATION]: new Date(now).toISOString() });

export const TRUEUP_PAUSE: PauseProtocol = {
  isOn: (object) => isSwitchedOn(annotationOf(object, PAUSED_ANNOTATION)),
  request: pausedAt,
  atCreation: pausedAt,
  release: () => UNPAUSED,
  cleanup: UNPAUSED,
  pendingAfterRequest: (object) =>
    annotationOf(object, PAUSE_ACKNOWLEDGED_ANNOTATION) === annotationOf(object, PAUSED_ANNOTATION)
      ? undefined
      : 'its controller has not acknowledged the pause',
};

const OPERATION = 'gardener.cloud/operation';
const TIMESTAMP = 'gardener.cloud/timestamp';
const operating = (operation: string) => (now: number) =>
  annotating({ [OPERATION]: operation, [TIMESTAMP]: timestampOf(now) });
const lastOperation = (object: KubeObject): string =>
  ['type', 'state'].map((part) => stringAt(object, `status.lastOperation.${part}`) ?? 'none').join('/');

function pendingOperation(object: KubeObject, type: string): string | undefined {
  if (lastOperation(object) === `${type}/Succeeded` && annotationOf(object, OPERATION) !== 'restore') return undefined;
  const reason = `its last operation is ${lastOperation(object)}, and it has yet to ${type.toLowerCase()}`;
  return [reason, stringAt(object, 'status.lastOperation.description')].filter(Boolean).join(': ');
}

/** A Gardener extension removes the annotation once it has migrated, and then ignores all but `restore`. */
export const GARDENER_PAUSE: PauseProtocol = {
  isOn: (object) => {
    const operation = annotationOf(object, OPERATION);
    if (operation === 'migrate' || operation === 'wait-for-state') return true;
    return operation !== 'restore' && lastOperation(object) === 'Migrate/Succeeded';
  },
  request: operating('migrate'),
  atCreation: operating('wait-for-state'),
  release: operating('restore'),
  cleanup: annotating({ [OPERATION]: null, [TIMESTAMP]: null }),
  pendingAfterRequest: (object) =>
    annotationOf(object, OPERATION) === 'wait-for-state' ? undefined : pendingOperation(object, 'Migrate'),
  // A reconciliation may have followed the restoration already.
  pendingAfterRelease: (object) =>
    lastOperation(object).startsWith('Reconcile/') && annotationOf(object, OPERATION) !== 'restore'
      ? undefined
      : pendingOperation(object, 'Restore'),
  isInTransit: (object) =>
    ['migrate', 'restore', 'wait-for-state'].includes(annotationOf(object, OPERATION) ?? '') ||
    /^(Migrate\/|Restore\/(?!Succeeded))/.test(lastOperation(object)),
};

/** Cluster API pauses a Cluster by a field, and every other kind by an annotation. */
export function clusterApiPause(kind: string): PauseProtocol {
  const pause =
    kind === 'Cluster.cluster.x-k8s.io'
      ? pauseBySetting(['spec', 'paused'], true)
      : pauseBySetting(['metadata', 'annotations', 'cluster.x-k8s.io/paused'], 'true');
  return {
    ...pause,
    isOn: (object) => pause.isOn(object) || annotationOf(object, 'cluster.x-k8s.io/paused') !== undefined,
    pendingAfterRequest: (object) => {
      if (annotationOf(object, 'clusterctl.cluster.x-k8s.io/block-move') !== undefined)
        return 'it is annotated block-move';
      return (conditionOf(object, 'Paused')?.status ?? 'True') === 'True'
        ? undefined
        : 'its condition Paused is not true yet';
    },
    beforeDeletion: annotating({ 'clusterctl.cluster.x-k8s.io/delete-for-move': '' }),
  };
}
