// The ways in which a sync narrows a plan. Nobody reviews its plans, and it makes them again and again.

import { hash } from 'node:crypto';
import {
  keeping,
  skippedStep,
  wasRolledBack,
  type DeletionCandidate,
  type HeldPrune,
  type PlanData,
  type PlanFilter,
  type Step,
} from '../engine/index.ts';

export type MaxPrune = { readonly count: number } | { readonly percent: number };

interface PruneHold {
  readonly heldPrune: HeldPrune | undefined;
  holdPrune(held: HeldPrune | undefined): Promise<void>;
}

const DEFAULT_MIN_LIMIT = 10;
const MAX_OBJECTS_LISTED = 100;

/** Leaves alone the objects that drift repair is backing off from, unless their declaration has changed. */
export function skipContested(isContested: (key: string) => boolean): PlanFilter {
  return (data) => {
    const isSkipped = ({ action, desired: { key, digest } }: Step): boolean =>
      action !== 'unchanged' && data.parent?.inventory?.get(key)?.digest === digest && isContested(key);
    const steps = [...data.steps].map(([key, step]) => [key, isSkipped(step) ? skippedStep(step) : step] as const);
    return { ...data, steps: new Map(steps) };
  };
}

/** Refuses to undo a rollback by hand that is to hold. `revision` is set if the plan is of a stored revision. */
export function yieldToRollback(revision: number | undefined): PlanFilter {
  return (data) => {
    const latest = data.parent?.history.at(-1);
    if (!latest?.holdsAgainst || !(revision === undefined ? wasRolledBack(data) : revision < latest.number))
      return data;
    const message = `revision ${latest.number}, a ${latest.description}, holds until the source changes`;
    return { ...data, problems: [{ code: 'RollbackHolds', message }] };
  };
}

/** Holds back a large prune: a source that has lost most of its objects is more often a mistake than a wish. */
export function limitPrune(
  maxPrune: MaxPrune | undefined,
  hold: PruneHold,
  allowed: () => string | undefined,
): PlanFilter {
  return async (data) => {
    const excess = excessPrune(data, maxPrune, hold.heldPrune);
    const held = excess?.id === allowed() ? undefined : excess;
    // Stored before the plan creates anything, since the app's earlier size keeps the hold in place across a restart.
    await hold.holdPrune(held);
    return held ? keeping(data, 'its prune is held back') : data;
  };
}

export function pruneLimit(maxPrune: MaxPrune | undefined, appSize: number): number {
  if (!maxPrune) return Math.max(Math.floor(appSize / 2), DEFAULT_MIN_LIMIT);
  return 'count' in maxPrune ? maxPrune.count : Math.floor((appSize * maxPrune.percent) / 100);
}

/** Covers each object's UID, so that allowing one prune allows no other. */
export function heldPruneId(deletions: readonly Pick<DeletionCandidate, 'key' | 'metadata'>[]): string {
  return hash('sha256', deletions.map(({ key, metadata }) => `${key} ${metadata.uid}`).join('\n'), 'hex').slice(0, 16);
}

function excessPrune(
  { steps, removals, unselected }: PlanData,
  maxPrune: MaxPrune | undefined,
  earlier: HeldPrune | undefined,
): HeldPrune | undefined {
  const deletions = removals.filter(({ action }) => action === 'delete');
  const staying = [...steps.values()].filter(({ action }) => action !== 'create' && action !== 'adopt');
  // The size from before the hold stands. Otherwise the objects that the same source creates would raise the limit.
  const appSize = Math.min(staying.length + removals.length + unselected.size, earlier?.appSize ?? Infinity);
  if (deletions.length <= pruneLimit(maxPrune, appSize)) return undefined;
  return {
    id: heldPruneId(deletions),
    count: deletions.length,
    objects: deletions.slice(0, MAX_OBJECTS_LISTED).map(({ ref }) => ref),
    appSize,
  };
}
