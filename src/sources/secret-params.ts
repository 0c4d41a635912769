// A renderer's error, or what a module throws, may quote a parameter, and nothing says which parameters are secret.

import { TrueupError, type Problem } from '../base/errors.ts';
import { scrubbedProblem, scrubberForValues } from '../objects/redact.ts';
import type { ParamUsage, SourceContext } from './context.ts';

/** Hiding every short word or number would garble a message, so those are hidden only under such a key. */
const SECRET_KEY = /pass|pwd|secret|token|key|credential|auth|pin$|salt/i;
const SHORTEST_SECRET = 5;

/** Runs a loader that takes parameters, and hides them in what its renderer says. */
export async function hidingParams(
  context: SourceContext,
  load: (context: SourceContext) => Promise<object[]>,
): Promise<object[]> {
  const scrub = scrubberForValues([likelySecrets(context.params), context.decrypted]);
  const hidden = (problem: Problem): Problem => scrubbedProblem(problem, scrub);
  try {
    let usage: ParamUsage | undefined;
    const onWarning = (warning: Problem): void => context.onWarning?.(hidden(warning));
    const objects = await load({ ...context, onWarning, onParamUsage: (reported) => (usage = reported) });
    if (usage) context.onParamUsage?.(usage);
    else if (context.onParamUsage) (await import('./param-usage.ts')).reportUsageByCode(objects, context);
    return objects;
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
