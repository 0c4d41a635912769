// A fleet whose project is not at hand, from the clusters that a record names. It can be read and rolled back.

import type { AppSpec, Target } from './spec.ts';

/** Only the project knows the waves, so a rollback takes one cluster at a time. */
export function recordedFleet(spec: AppSpec, targets: readonly Target[]): AppSpec {
  const waves = targets.map(({ name }) => ({ clusters: [name], soak: 0, maxParallel: 1 }));
  return { ...spec, targets, fleet: { targets, waves, needsEveryone: false }, missingJobs: 'skip' };
}
