// Holds back a large removal of Apps, by the rule that a sync has for objects. Pure.

import { hash } from 'node:crypto';
import type { DeletionCandidate } from '../../engine/index.ts';
import { ALLOW_PRUNE_ANNOTATION, invalidAppSet, type AppSetObject, type AppSetSpec, type HeldApps } from './types.ts';

const MAX_APPS_LISTED = 100;

export function heldPruneOf(
  { metadata, spec, status }: AppSetObject,
  prunable: readonly DeletionCandidate[],
  counts: { readonly members: number; readonly generated: number },
): HeldApps | undefined {
  // The size from before the hold stands. Otherwise the Apps that the same change creates would raise the limit.
  const setSize = Math.min(counts.members, status?.heldPrune?.setSize ?? Infinity);
  // As an empty source is refused, generators that give nothing remove nothing, however small the set.
  const limit = counts.generated === 0 && spec.maxPrune === undefined ? 0 : limitOf(spec.maxPrune, setSize);
  if (prunable.length <= limit) return undefined;
  const id = hash('sha256', prunable.map((app) => `${app.key} ${app.metadata.uid}`).join('\n'), 'hex').slice(0, 16);
  if (id === metadata.annotations?.[ALLOW_PRUNE_ANNOTATION]) return undefined;
  return { id, count: prunable.length, apps: prunable.slice(0, MAX_APPS_LISTED).map(({ ref }) => ref.name), setSize };
}

function limitOf(maxPrune: AppSetSpec['maxPrune'], setSize: number): number {
  if (maxPrune === undefined) return Math.max(Math.floor(setSize / 2), 10);
  const [, amount, percent] = /^(\d+)(%?)$/.exec(String(maxPrune)) ?? [];
  if (!amount) throw invalidAppSet('maxPrune must be a number or a percentage, such as 5 or 20%');
  return percent ? Math.floor((setSize * Number(amount)) / 100) : Number(amount);
}
