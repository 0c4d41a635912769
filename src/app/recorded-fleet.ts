// A fleet whose project is not at hand, from the clusters that a record names. It can be read and rolled back.

import { latestOf, type ClusterHistory } from './fleet-history.ts';
import type { AppSpec, Fleet, Target, Wave } from './spec.ts';

export function recordedFleet(spec: AppSpec, targets: readonly Target[]): AppSpec {
  return { ...spec, targets, fleet: { targets, waves: [], needsEveryone: false }, missingJobs: 'skip' };
}

/** The project's waves, or else those of the latest release. Empty if that release records none. */
export function knownWaves(fleet: Pick<Fleet, 'waves'>, histories: readonly ClusterHistory[]): readonly Wave[] {
  if (fleet.waves.length > 0) return fleet.waves;
  const { waves = [] } = latestOf(histories.flatMap(({ revisions }) => revisions))?.release ?? {};
  return waves.map((wave) => ({ maxParallel: Infinity, ...wave }));
}

/** The release that the clusters return to has soaked before. Those in no known wave go last, one at a time. */
export function rollbackWaves(fleet: Pick<Fleet, 'waves'>, histories: readonly ClusterHistory[]): Wave[] {
  const waves = knownWaves(fleet, histories).map((wave) => ({ ...wave, soak: 0 }));
  const others = histories.filter(({ cluster }) => !waves.some(({ clusters }) => clusters.includes(cluster)));
  return [...waves, ...others.map(({ cluster }) => ({ clusters: [cluster], soak: 0, maxParallel: 1 }))];
}
