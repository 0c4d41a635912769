// A plan's signs and words, as the terminal has them.

import type { Change, Counts, PlanDocument, PlanFields } from '../api/types.ts';
import type { Tone } from '../ui/status.tsx';

export type Action = Change['action'];

export const CHANGES: Record<Action, { sign: string; tone: Tone; verb: string; past: string }> = {
  create: { sign: '+', tone: 'good', verb: 'create', past: 'created' },
  update: { sign: '~', tone: 'warn', verb: 'update', past: 'updated' },
  adopt: { sign: '>', tone: 'busy', verb: 'adopt', past: 'adopted' },
  replace: { sign: '!', tone: 'bad', verb: 'replace', past: 'replaced' },
  delete: { sign: '−', tone: 'bad', verb: 'prune', past: 'pruned' },
  release: { sign: '<', tone: 'busy', verb: 'release', past: 'released' },
  keep: { sign: '=', tone: 'quiet', verb: 'keep', past: 'kept' },
  unchanged: { sign: '', tone: 'quiet', verb: 'unchanged', past: 'unchanged' },
};

export const isWrite = (action: string) => action !== 'keep' && action !== 'unchanged';

/** "2 to create, 1 to prune", or in the past, "2 created, 1 pruned". */
export function describeCounts(counts: readonly (Counts | undefined)[], tense: 'future' | 'past'): string {
  return Object.entries(CHANGES)
    .flatMap(([action, { verb, past }]) => {
      const count = countOf(counts, action as Action);
      return count > 0
        ? `${count.toLocaleString('en')} ${tense === 'future' && isWrite(action) ? `to ${verb}` : past}`
        : [];
    })
    .join(', ');
}

export function countOf(counts: readonly (Counts | undefined)[], ...actions: Action[]): number {
  return counts.flatMap((one) => actions.map((action) => one?.[action] ?? 0)).reduce((sum, count) => sum + count, 0);
}

/** `cluster` is empty for an app that has no fleet. */
export type ClusterPlan = Partial<PlanFields> & {
  readonly cluster: string;
  readonly namespace?: string | undefined;
  readonly reason?: string;
};

export function plansOf(plan: PlanDocument): readonly ClusterPlan[] {
  return plan.clusters ?? [{ ...plan, cluster: '' }];
}
