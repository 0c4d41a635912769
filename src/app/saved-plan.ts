// The file that `diff --out` writes and `apply --plan` reads. See docs/formats.md.

import { TrueupError } from '../base/errors.ts';
import { API_VERSION } from '../base/formats.ts';
import type { Change } from '../engine/model/changes.ts';
import type { PlanOptions } from '../engine/plan/library.ts';
import { Plan } from '../engine/plan/plan.ts';
import { fingerprintOf, type PlanFingerprint } from '../engine/plan/saved-plan-filter.ts';
import { at, isMap, mapAt, stringAt } from '../objects/data/values.ts';

const FLAGS = ['prune', 'createNamespace', 'adopt', 'replace', 'revertEdits', 'allowDataLoss', 'sweep'] as const;

export interface SavedPlan extends PlanFingerprint {
  readonly apiVersion: typeof API_VERSION;
  readonly kind: 'SavedPlan';
  readonly context: string;
  readonly server: string;
  readonly app: string;
  readonly namespace: string;
  readonly environment?: string | undefined;
  readonly components?: readonly string[] | undefined;
  readonly options: Pick<PlanOptions, (typeof FLAGS)[number] | 'protectable'>;
  /** For the reviewer. */
  readonly changes: readonly Change[];
}

export function savePlan(plan: Plan, where: Pick<SavedPlan, 'context' | 'server' | 'environment'>): SavedPlan {
  const data = Plan.dataOf(plan);
  const { adopt, prune, replace, revertEdits, createNamespace, allowDataLoss, sweep, protectable } = data.policy;
  return {
    apiVersion: API_VERSION,
    kind: 'SavedPlan',
    ...where,
    app: plan.app,
    namespace: plan.namespace,
    components: data.components,
    options: {
      prune: prune === 'delete',
      createNamespace,
      adopt: adopt === 'always',
      replace,
      revertEdits,
      allowDataLoss,
      sweep,
      protectable,
    },
    changes: plan.changes.filter(({ action }) => action !== 'unchanged'),
    ...fingerprintOf(data),
  };
}

export function openPlan(value: unknown, file: string): SavedPlan {
  const apiVersion = stringAt(value, 'apiVersion');
  if (/^Saved(Fleet)?Plan$/.test(stringAt(value, 'kind') ?? '') && apiVersion !== API_VERSION) {
    throw new TrueupError({
      file,
      message: `is a plan of ${apiVersion}, which is newer than this trueup reads`,
      hint: 'upgrade trueup',
    });
  }
  const isWhole = ['context', 'server', 'app', 'namespace', 'salt', 'source'].every((field) => stringAt(value, field));
  if (!isMap(value) || value.kind !== 'SavedPlan' || !isWhole || !isMap(value.touches)) {
    throw new TrueupError({ file, message: 'is not a saved plan', hint: 'save one with `trueup diff --out FILE`' });
  }
  const options = Object.fromEntries(FLAGS.map((flag) => [flag, mapAt(value, 'options')[flag] === true]));
  const listed = at(value, 'options.protectable');
  const protectable = Array.isArray(listed) ? listed.map(String) : undefined;
  return { ...(value as unknown as SavedPlan), options: { ...options, protectable } };
}

export function saveFleetPlan(plans: ReadonlyMap<string, SavedPlan>): object {
  return { apiVersion: API_VERSION, kind: 'SavedFleetPlan', clusters: Object.fromEntries(plans) };
}

/** By cluster. Undefined if it is not a fleet's plan of a version that is read here. */
export function openFleetPlan(value: unknown, file: string): Map<string, SavedPlan> | undefined {
  if (stringAt(value, 'kind') !== 'SavedFleetPlan' || stringAt(value, 'apiVersion') !== API_VERSION) return undefined;
  return new Map(Object.entries(mapAt(value, 'clusters')).map(([name, plan]) => [name, openPlan(plan, file)]));
}
