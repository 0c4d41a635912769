import type { Problem } from '../../base/errors.ts';
import { plainProblemLines } from '../../views/problems.ts';
import type { Line } from '../../views/text.ts';
import { withFlags } from '../hints/index.ts';

export function problemLines(problem: Problem, level: 'error' | 'warning', next?: Problem): Line[] {
  return plainProblemLines(withFlags(problem), level, next && withFlags(next));
}
