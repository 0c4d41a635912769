import { durationOf } from '../../base/clock.ts';
import { failOn, type Problem } from '../../base/errors.ts';
import {
  choiceProblems,
  problemIn,
  whyNotSelected,
  type Candidate,
  type ClusterChoice,
  type PlacementRules,
} from '../../placement/rules.ts';

export interface WaveRule extends ClusterChoice {
  readonly soak?: string | undefined;
  readonly maxParallel?: number | undefined;
}

export interface Wave {
  readonly clusters: readonly string[];
  /** Milliseconds for which it must stay ready before the next starts. */
  readonly soak: number;
  readonly maxParallel: number;
}

/** A cluster is in the first wave that selects it, and those that none selects go last. */
export function wavesOf(
  fleet: Pick<PlacementRules, 'placeOf'> & {
    readonly members: readonly Candidate[];
    readonly waves?: readonly WaveRule[] | undefined;
  },
): Wave[] {
  const problems: Problem[] = [];
  let left = fleet.members;
  const waves = [...(fleet.waves ?? []), {}].map((rule: WaveRule, index): Wave => {
    const path = ['rollout', 'waves', index];
    const soak = durationOf(rule.soak ?? '0');
    problems.push(...choiceProblems(fleet, path, rule, fleet.members));
    if (soak === undefined) problems.push(problemIn(fleet, [...path, 'soak'], 'must be a duration, such as 90s or 5m'));
    const selected = left.filter((member) => !whyNotSelected(rule, member));
    left = left.filter((member) => !selected.includes(member));
    return { clusters: selected.map(({ name }) => name), soak: soak ?? 0, maxParallel: rule.maxParallel ?? Infinity };
  });
  failOn(problems);
  return waves.filter(({ clusters }) => clusters.length > 0);
}
