import { durationOf } from '../../base/clock.ts';
import { failOn, type Problem } from '../../base/errors.ts';
import {
  choiceProblems,
  problemIn,
  whyNotSelected,
  type Candidate,
  type ClusterChoice,
  type PlacementRules,
} from '../../placement/index.ts';
import type { Wave } from '../spec.ts';

interface WaveRule extends ClusterChoice {
  readonly soak?: string | undefined;
  readonly maxParallel?: number | undefined;
}

/** A cluster is in the first wave that selects it, and those that none selects go last. */
export function wavesOf(
  rules: Pick<PlacementRules, 'placeOf'> & { readonly waves?: readonly WaveRule[] | undefined },
  clusters: readonly Candidate[],
): Wave[] {
  const problems: Problem[] = [];
  let left = clusters;
  const waves = [...(rules.waves ?? []), {}].map((rule: WaveRule, index): Wave => {
    const path = ['rollout', 'waves', index];
    const soak = durationOf(rule.soak ?? '0');
    problems.push(...choiceProblems(rules, path, rule, clusters));
    if (soak === undefined) problems.push(problemIn(rules, [...path, 'soak'], 'must be a duration, such as 90s or 5m'));
    const selected = left.filter((cluster) => !whyNotSelected(rule, cluster));
    left = left.filter((cluster) => !selected.includes(cluster));
    return { clusters: selected.map(({ name }) => name), soak: soak ?? 0, maxParallel: rule.maxParallel ?? Infinity };
  });
  failOn(problems);
  return waves.filter((wave) => wave.clusters.length > 0);
}
