import type { Line } from '../terminal/stream.ts';
import { changeLines, planLines } from './plan.ts';
import type { PlanView } from './types.ts';

export const clusterView: PlanView = {
  async planLines({ targets: [only], refused }, verb) {
    // What needs replacing is worth seeing in full. The rest of a plan that cannot run would only bury the errors.
    if (!only) return changeLines(refused?.[0]?.changes.filter(({ action }) => action === 'replace') ?? [], verb);
    const { revision, metadata } = only.restores ?? {};
    const heading = `${metadata?.undoes ? 'Rolling back' : 'This is a rollback'} to revision ${revision?.number}.`;
    return [...(revision ? [[['bold', heading]] satisfies Line] : []), ...(await planLines(only.plan, verb))];
  },
  loadRunView: async (context) => new (await import('./progress.ts')).ClusterRunView(context),
};
