import { listSome } from '../../base/collections.ts';
import { describeProblem, type Problem } from '../../base/errors.ts';
import { withFlags } from '../hints/index.ts';
import type { Line } from '../terminal/stream.ts';

/** Of several problems in a row with one hint, only the last shows it: pass the one that follows as `next`. */
export function problemLines(problem: Problem, level: 'error' | 'warning', next?: Problem): Line[] {
  const worded = withFlags(problem);
  const cluster = problem.clusters ? listSome(problem.clusters) : problem.cluster;
  const [first = '', ...rest] = describeProblem({ ...worded, cluster }).split('\n');
  const hint = next && withFlags(next).hint === worded.hint ? [] : (worded.hint?.split('\n') ?? []);
  return [
    [[level === 'error' ? 'red' : 'yellow', `${level}: `], first],
    ...rest.map((line) => [`  ${line}`]),
    ...hint.map((line, index): Line => ['  ', ['dim', index ? line : `hint: ${line}`]]),
  ];
}
