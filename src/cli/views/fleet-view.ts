import type { TargetPlan } from '../../app/app-plan.ts';
import { latestOf } from '../../app/fleet-history.ts';
import { releaseIn } from '../../engine/record/release.ts';
import type { Line } from '../terminal/stream.ts';
import { fleetChangeLines, fleetSummaryLine } from './fleet-plan.ts';
import type { PlanView } from './types.ts';

/** Says which release a rollback returns to. */
function rollbackLines(targets: readonly TargetPlan[]): Line[] {
  const restored = latestOf(targets.map(({ restores }) => restores?.revision));
  if (!restored) return [];
  const isUndo = targets.some(({ restores }) => restores?.metadata.undoes);
  return [[['bold', isUndo ? 'Rolling back.' : `This is a rollback to release ${releaseIn(restored).id}.`]]];
}

export const fleetView: PlanView = {
  async planLines({ targets, waves, unreachable, refused }, verb) {
    if (refused) return [];
    const changes = await fleetChangeLines(targets, waves, verb);
    return [...rollbackLines(targets), ...changes, fleetSummaryLine(targets, unreachable.length, verb)];
  },
  loadRunView: async (context) => new (await import('./fleet-progress.ts')).FleetRunView(context),
};
