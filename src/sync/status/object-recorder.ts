// Records what happens to single objects: drift, repairs and failures.

import { describeDuration } from '../../base/clock.ts';
import { listSome, sortedUnique } from '../../base/collections.ts';
import { describeRef, type ObjectRef, type Problem } from '../../base/errors.ts';
import type { Change } from '../../engine/index.ts';
import { equal } from '../../objects/data/values.ts';
import { parseRefKey, refKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { EventType, FieldConflict, Log } from '../../runtime/index.ts';
import type { SyncMetrics } from './metrics.ts';

/** Why an object differs from its declaration. */
export interface ObjectCondition {
  readonly state: 'drifted' | 'failing' | 'contested' | 'protected' | 'terminating';
  readonly message: string;
}

export interface ObjectRecorderOptions {
  readonly log: Log;
  readonly metrics: SyncMetrics;
  readonly recordEvent: (type: EventType, reason: string, message: string, object: KubeObject | undefined) => void;
  readonly onConditionChange: () => void;
}

/** Keeps a condition for each object that is out of sync, and logs a condition only when it changes. */
export class ObjectRecorder {
  readonly #options: ObjectRecorderOptions;
  readonly #conditions = new Map<string, ObjectCondition>();

  constructor(options: ObjectRecorderOptions) {
    this.#options = options;
  }

  conditionOf(key: string): ObjectCondition | undefined {
    return this.#conditions.get(key);
  }

  /** The conditions that need an operator. */
  problems(): Problem[] {
    return [...this.#conditions].flatMap(([key, { state, message }]) =>
      state === 'failing' || state === 'contested'
        ? { code: state === 'failing' ? 'WriteFailed' : 'FieldContested', object: parseRefKey(key), message }
        : [],
    );
  }

  /** The objects that differ from the source, and that the sync may not write. */
  driftedObjects(): ObjectRef[] {
    return [...this.#conditions].flatMap(([key, { state }]) => (state === 'drifted' ? parseRefKey(key) : []));
  }

  /** Drops the conditions of objects that the source has stopped declaring. */
  retain(isDeclared: (key: string) => boolean): void {
    for (const key of this.#conditions.keys()) if (!isDeclared(key)) this.inSync(key);
  }

  inSync(key: string): void {
    if (this.#conditions.delete(key)) this.#options.onConditionChange();
  }

  drifted(change: Change): void {
    const key = refKey(change.object);
    // An update that changes no field: somebody has restored the value by hand, and only its manager differs.
    if (change.action === 'update' && change.fields.length === 0) return this.inSync(key);
    if (!this.#set(key, 'drifted', describeDrift(change))) return;
    this.#options.log.write('warn', 'drift found', logFieldsOf(change));
    this.#options.metrics.countDrift(change.object.kind, 'reported');
  }

  leftProtected(change: Change): void {
    if (this.#set(refKey(change.object), 'protected', describeDrift(change)))
      this.#options.log.write('info', 'drift left in place', logFieldsOf(change));
  }

  terminating(key: string): void {
    this.#set(key, 'terminating', 'it will be created again once it is gone');
  }

  /** Logs nothing, since the run reports its failures together. */
  applyFailed(key: string, reason: string): void {
    this.#set(key, 'failing', reason);
  }

  repairFailed(key: string, problems: readonly Problem[], live: KubeObject | undefined): void {
    const { log, metrics, recordEvent } = this.#options;
    const ref = parseRefKey(key);
    metrics.countDrift(ref.kind, 'failed');
    if (!this.#set(key, 'failing', problems.map(({ message }) => message).join('; '))) return;
    log.write('error', 'repair failed, and will be repeated', { object: describeRef(ref), problems });
    recordEvent('Warning', 'RepairFailed', `${describeRef(ref)} cannot be repaired; \`trueup status\` says why`, live);
  }

  repaired(change: Change, live: KubeObject | undefined, took: number, conflict: FieldConflict | undefined): void {
    const { log, metrics, recordEvent } = this.#options;
    const [key, object] = [refKey(change.object), describeRef(change.object)];
    log.write('info', 'drift repaired', { ...logFieldsOf(change), milliseconds: Math.round(took) });
    metrics.countDrift(change.object.kind, 'repaired');
    metrics.observeRepair(took);
    if (!conflict) {
      this.inSync(key);
      return recordEvent('Normal', 'DriftRepaired', `${object} is repaired: ${describeDrift(change)}`, live);
    }
    const [field, rival] = [listSome(conflict.fields), managersOf(change) || 'another controller'];
    const message = `${rival} keeps changing ${field}`;
    this.#set(key, 'contested', message);
    log.write('warn', 'backing off from a contested field', {
      object,
      field,
      rival,
      backoff: describeDuration(conflict.pause),
      hint: 'stop the other controller, or leave the field to it with the annotation trueup.dev/ignore',
    });
    recordEvent('Warning', 'FieldContested', `${object}: ${message}`, live);
  }

  /** Returns whether the condition has changed. */
  #set(key: string, state: ObjectCondition['state'], message: string): boolean {
    if (equal({ state, message }, this.#conditions.get(key))) return false;
    this.#conditions.set(key, { state, message });
    this.#options.onConditionChange();
    return true;
  }
}

export function logFieldsOf(change: Change): object {
  const { object, action, fields, notes, code } = change;
  const manager = managersOf(change);
  return {
    object: describeRef(object),
    action,
    ...(manager && { manager }),
    ...(code && { code }),
    ...(notes.length > 0 && { note: notes.join('; ') }),
    ...(fields.length > 0 && { fields }),
  };
}

function managersOf({ fields }: Change): string {
  return sortedUnique(fields.flatMap(({ takenFrom = [] }) => takenFrom)).join(', ');
}

/** Names paths and managers but never a value, since the text goes into Events. */
function describeDrift(change: Change): string {
  if (change.action === 'create') return 'it was missing';
  if (change.action === 'delete') return 'it is not declared';
  const [paths, managers] = [listSome(change.fields.map(({ path }) => path)), managersOf(change)];
  return paths ? `${paths} differed${managers && `, set by ${managers}`}` : change.notes.join('; ');
}
