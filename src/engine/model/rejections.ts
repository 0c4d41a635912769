// Turns the server's refusals into problems that are short, have a line, and hold no Secret's value.

import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { ApiError, type StatusCause } from '../../kube/api-error.ts';
import { refOf } from '../../objects/identity.ts';
import { placeOf, type Origin } from '../../objects/origin.ts';
import { formatPath, parsePath } from '../../objects/data/path.ts';
import { badQuantities } from '../../objects/data/quantity.ts';
import { isSecret, scrubberFor } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';

const IMMUTABLE =
  /\bimmutable\b|cannot change roleRef|may not change once set|updates to .* are forbidden|pod updates may not|(may not|cannot|can't) be (changed|updated|modified)|== oldSelf|oldSelf ==/i;
const TAKEN = 'if a Service that this run would prune holds it, prune that one in an apply of its own first';
const LONGEST_VALUE = 80;
const LONGEST_MESSAGE = 600;

/** The parts of a refusal that say that a field cannot be changed in place. */
export function immutableCauses(error: unknown): StatusCause[] {
  if (!(error instanceof ApiError) || error.status !== 422) return [];
  // A policy's denial names no field. Replacing the object would be a way round the policy.
  return error.causes.filter(({ field, message }) => field !== '' && IMMUTABLE.test(withoutValue(message, true)));
}

/** An object that no cluster would take, as opposed to one that this cluster does not take just now. */
export class InvalidObjectError extends TrueupError {}

/** The server's refusal of a declared object, as an error that is fit to show. */
export function rejectionOf(
  error: ApiError,
  { object, origin }: { object: KubeObject; origin: Origin | undefined },
  live?: KubeObject,
): TrueupError {
  const isInvalid =
    (error.isSchemaMismatch || error.status === 400 || error.status === 422) &&
    !/denied (the )?request|already allocated/.test(error.message);
  return new (isInvalid ? InvalidObjectError : TrueupError)(explainRejection(error, object, origin, live));
}

/** `live` is given because a webhook may quote the old values too. */
export function explainRejection(error: unknown, object: KubeObject, origin?: Origin, live?: KubeObject): Problem[] {
  const scrub = scrubberFor([object, live]);
  const about = (field: string, message: string, hint?: string): Problem => ({
    object: refOf(object),
    ...placeOf(origin, parsePath(field)),
    message: (field ? `${field}: ` : '') + shorten(scrub(message)),
    ...(hint && { hint }),
  });
  if (!(error instanceof ApiError))
    return problemsOf(error).map((problem) => (problem.object ? problem : about('', problem.message, problem.hint)));

  const mismatches = error.isSchemaMismatch
    ? [
        ...error.message.matchAll(
          /(?:^|\s)\.(\S+): (field not declared|expected|duplicate entries|element|associative)(.*)/g,
        ),
      ]
    : [];
  if (mismatches.length > 0) {
    return mismatches.map(([, field = '', start, rest = '']) =>
      start === 'field not declared'
        ? about(field, `is not a field of ${object.kind}`, 'check its spelling and its indentation')
        : about(field, start + rest.replace(/, got (&|\{|\[|map\[).*/, '')),
    );
  }
  const amounts = /quantities must match|unable to parse quantity/.test(error.message) ? badQuantities(object) : [];
  if (amounts.length > 0)
    return amounts.map((path) => about(formatPath(path), 'is not a quantity', 'write it as 500m, 1G or 1Gi'));
  const causes = error.status === 422 ? error.causes.filter(({ field }) => field !== '' && field !== '<nil>') : [];
  if (causes.length > 0)
    return causes.map(({ field, message }) =>
      about(
        field,
        withoutValue(message, isSecret(object)).split('\n', 1)[0] ?? '',
        message.includes('already allocated') ? TAKEN : undefined,
      ),
    );
  return [about('', error.message, error.problems[0]?.hint)];
}

/** For a write that no source declares: the server's refusal of it, explained, or any other error as it is. */
export function redactedError(error: unknown, object: KubeObject): unknown {
  return error instanceof ApiError ? new TrueupError(explainRejection(error, object)) : error;
}

/** The server quotes the value that it refuses, which can be a whole Pod template with its environment. */
function withoutValue(message: string, always: boolean): string {
  const [prefix] = /^(?:Invalid|Unsupported|Duplicate) value: /.exec(message) ?? [];
  if (!prefix) return message;
  const rest = message.slice(prefix.length);
  let depth = 0;
  let end = rest.length;
  for (const { 0: token, index } of rest.matchAll(/"(?:[^"\\]|\\.)*"|[{[(]|[}\])]|: /g)) {
    if ('{[('.includes(token)) depth++;
    else if ('}])'.includes(token)) depth--;
    else if (token === ': ' && depth === 0) {
      end = index;
      break;
    }
  }
  const isShort = end <= LONGEST_VALUE && !/^[^"]*\{/.test(rest.slice(0, end));
  return isShort && !always ? message : prefix.slice(0, -2) + rest.slice(end);
}

function shorten(message: string): string {
  return message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message;
}
