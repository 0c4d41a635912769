// A renderer's error, or what a module throws, may quote a parameter, and nothing says which parameters are secret.

import { TrueupError, type Problem } from '../base/errors.ts';
import { scrubbedProblem, scrubberForValues } from '../objects/redact.ts';
import type { SourceContext } from './context.ts';

/** Hiding every short word or number would garble a message, so those are hidden only under such a key. */
const SECRET_KEY = /pass|pwd|secret|token|key|credential|auth|pin$|salt/i;
const SHORTEST_SECRET = 5;

/** Runs a loader, and hides the parameters in what its renderer says. */
export async function hidingParams<Result>(
  context: SourceContext,
  load: (context: SourceContext) => Promise<Result>,
): Promise<Result> {
  const scrub = scrubberForValues([likelySecrets(context.params), context.decrypted]);
  const hidden = (problem: Problem): Problem => scrubbedProblem(problem, scrub);
  try {
    return await load({ ...context, onWarning: (warning) => context.onWarning?.(hidden(warning)) });
  } catch (error) {
    if (!(error instanceof TrueupError)) throw error;
    const isQuoted = ({ code }: Problem): boolean => code === 'RenderFailed' || code === 'InvalidSyntax';
    throw new TrueupError(error.problems.map((problem) => (isQuoted(problem) ? hidden(problem) : problem)));
  }
}

function likelySecrets(value: unknown): unknown[] {
  if (typeof value !== 'object' || value === null) return String(value).length >= SHORTEST_SECRET ? [value] : [];
  return Object.entries(value).flatMap(([key, item]: [string, unknown]) =>
    SECRET_KEY.test(key) ? [item] : likelySecrets(item),
  );
}
