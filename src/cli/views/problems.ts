import { describeProblem, type Problem } from '../../base/errors.ts';
import type { Line } from '../terminal/stream.ts';

export function problemLines(problem: Problem, level: 'error' | 'warning'): Line[] {
  const [first = '', ...rest] = describeProblem(problem).split('\n');
  const hint =
    problem.hint?.split('\n').map((line, index): Line => ['  ', ['dim', index ? line : `hint: ${line}`]]) ?? [];
  return [[[level === 'error' ? 'red' : 'yellow', `${level}: `], first], ...rest.map((line) => [`  ${line}`]), ...hint];
}
