// The types that a test's objects get from a controller's kinds.

import type { StatusCondition } from '../compose/in-process/conditions.ts';
import type { Controller } from '../compose/in-process/define.ts';
import type { Desired, Kind } from '../compose/in-process/kinds.ts';
import type { ObjectMeta } from '../objects/types.ts';

export type KindsByName = Readonly<Record<string, Kind>>;

/** A controller stands for the kind of its parents. */
export type KindOf<K extends Kind | Controller> = K extends Kind ? K : K extends Controller<infer P> ? P : never;

export type DeepPartial<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { [Key in keyof T]?: DeepPartial<T[Key]> }
    : T;

/** An object as a user would write it, with no need for `apiVersion` and `kind`. */
export interface GivenParent<K extends Kind> {
  metadata: ObjectMeta;
  spec?: Desired<K>['spec'];
  [field: string]: unknown;
}

/** A status may have conditions, whether or not its schema mentions them. */
export type WithConditions<Status> = 'conditions' extends keyof Status
  ? string extends keyof Status
    ? Status & { conditions?: StatusCondition[] }
    : Status
  : Status & { conditions?: StatusCondition[] };
