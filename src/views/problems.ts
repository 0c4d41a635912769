import { listSome } from '../base/collections.ts';
import { describeProblem, type Problem } from '../base/errors.ts';
import type { Line } from './text.ts';

/** Of several problems in a row with one hint, only the last shows it: pass the one that follows as `next`. */
export function plainProblemLines(problem: Problem, level: 'error' | 'warning', next?: Problem): Line[] {
  const cluster = problem.clusters ? listSome(problem.clusters) : problem.cluster;
  const [first = '', ...rest] = describeProblem({ ...problem, cluster }).split('\n');
  const hint = next && next.hint === problem.hint ? [] : (problem.hint?.split('\n') ?? []);
  return [
    [[level === 'error' ? 'red' : 'yellow', `${level}: `], first],
    ...rest.map((line) => [`  ${line}`]),
    ...hint.map((line, index): Line => ['  ', ['dim', index ? line : `hint: ${line}`]]),
  ];
}
