// Holds back a large removal of Apps, by the rule that a sync has for objects. Pure.

import type { DeletionCandidate } from '../../engine/index.ts';
import { heldPruneId, pruneLimit, type MaxPrune } from '../../sync/index.ts';
import { ALLOW_PRUNE_ANNOTATION, type AppSetObject, type HeldApps } from './types.ts';

const MAX_APPS_LISTED = 100;

export function heldAppsOf(
  { metadata, status }: AppSetObject,
  prunable: readonly DeletionCandidate[],
  { maxPrune, members, generated }: { maxPrune: MaxPrune | undefined; members: number; generated: number },
): HeldApps | undefined {
  // The size from before the hold stands. Otherwise the Apps that the same change creates would raise the limit.
  const setSize = Math.min(members, status?.heldPrune?.setSize ?? Infinity);
  // As an empty source is refused, generators that give nothing remove nothing, however small the set.
  const limit = generated === 0 && !maxPrune ? 0 : pruneLimit(maxPrune, setSize);
  if (prunable.length <= limit) return undefined;
  const id = heldPruneId(prunable);
  if (id === metadata.annotations?.[ALLOW_PRUNE_ANNOTATION]) return undefined;
  return { id, count: prunable.length, apps: prunable.slice(0, MAX_APPS_LISTED).map(({ ref }) => ref.name), setSize };
}
