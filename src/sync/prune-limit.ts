// A source that has lost most of its objects is more often a mistake than a wish. Pure.

import { hash } from 'node:crypto';
import type { Removal } from '../engine/model/steps.ts';
import type { PlanData } from '../engine/plan/plan-data.ts';
import type { HeldPrune } from '../engine/record/sync-status.ts';

export type MaxPrune = { readonly count: number } | { readonly percent: number };

const DEFAULT_MINIMUM = 10;
const OBJECTS_NAMED = 100;

export function pruneLimit(maxPrune: MaxPrune | undefined, appSize: number): number {
  if (!maxPrune) return Math.max(Math.floor(appSize / 2), DEFAULT_MINIMUM);
  return 'count' in maxPrune ? maxPrune.count : Math.floor((appSize * maxPrune.percent) / 100);
}

/** `earlier` keeps the app's size as it was, or what the same source has created since would raise the limit. */
export function excessPrune(
  { steps, removals, unselected }: PlanData,
  maxPrune: MaxPrune | undefined,
  earlier: HeldPrune | undefined,
): HeldPrune | undefined {
  const deletions = removals.filter(({ action }) => action === 'delete');
  const staying = [...steps.values()].filter(({ action }) => action !== 'create' && action !== 'adopt');
  const appSize = Math.min(staying.length + removals.length + unselected.size, earlier?.appSize ?? Infinity);
  if (deletions.length <= pruneLimit(maxPrune, appSize)) return undefined;
  return {
    id: hash('sha256', deletions.map(({ key, metadata }) => `${key} ${metadata.uid}`).join('\n'), 'hex').slice(0, 16),
    count: deletions.length,
    objects: deletions.slice(0, OBJECTS_NAMED).map(({ ref }) => ref),
    appSize,
  };
}

export function withoutPruning(data: PlanData): PlanData {
  const hold = (removal: Removal): Removal =>
    removal.action === 'delete' ? { ...removal, action: 'keep', reason: 'its prune is held back' } : removal;
  return { ...data, removals: data.removals.map(hold) };
}
