// Rewords a job's problems for the App's owner, who has no command line and must not see the server's disk.

import { homedir } from 'node:os';
import { dirname } from 'node:path';
import { withTexts, type Problem } from '../../../base/errors.ts';
import { withFields } from '../../hints.ts';
import { OUT_OF_MEMORY, pastMemoryLimit } from '../limits.ts';

const MOST_PROBLEMS = 50;
const LONGEST_MESSAGE = 20_000;

export function forTenant(problems: readonly Problem[]): Problem[] {
  return problems.slice(0, MOST_PROBLEMS).map((problem) => {
    const { code, message } = problem;
    const isStarved = (code === 'RenderFailed' || code === 'Unexpected') && OUT_OF_MEMORY.test(message);
    const shown = withTexts(withFields(problem), (text) => withoutOwnPaths(text).slice(0, LONGEST_MESSAGE));
    return { ...shown, ...(isStarved && pastMemoryLimit().problems[0]) };
  });
}

function withoutOwnPaths(text: string): string {
  return text.replaceAll(homedir(), '~').replaceAll(dirname(dirname(import.meta.dirname)), 'trueup');
}
