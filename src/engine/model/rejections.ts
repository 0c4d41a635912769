// Turns the server's rejections into problems that are short, have a line, and hold no Secret's value.

import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { ApiError, type StatusCause } from '../../kube/api-error.ts';
import { formatPath, parsePath } from '../../objects/data/path.ts';
import { badQuantities } from '../../objects/data/quantity.ts';
import { refOf } from '../../objects/identity.ts';
import { placeOf, type Origin } from '../../objects/origin.ts';
import { holdsSecrets, scrubberFor } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';

const IMMUTABLE =
  /\bimmutable\b|cannot change roleRef|may not change once set|updates to .* are forbidden|pod updates may not|(may not|cannot|can't) be (changed|updated|modified)|== oldSelf|oldSelf ==/i;
const MISMATCH = /(?:^|\s)\.(\S+): (field not declared|expected|duplicate entries|element|associative)(.*)/g;
const LONGEST_VALUE = 80;
const LONGEST_MESSAGE = 600;

/**
 * The causes for which an update may have been refused where a create would pass. A policy's denial names no field, and
 * does not count: replacing the object would be a way round the policy.
 */
export function validationCauses({ status, causes, isDenial }: ApiError): StatusCause[] {
  return status === 422 ? causes.filter(({ field }) => field !== '' || !isDenial) : [];
}

/** The usual wordings. They prove nothing, but save searching for another cause before a create is tried. */
export function saysImmutable(error: ApiError): boolean {
  return validationCauses(error).some(({ message }) => IMMUTABLE.test(withoutValue(message, true)));
}

/** The server's rejection of a write, explained, and without any value of a Secret. */
export class RejectedError extends TrueupError {
  readonly status: number;

  constructor(problems: Problem | readonly Problem[], status: number) {
    super(problems);
    this.status = status;
  }
}

/** An object that no cluster would take, as opposed to one that this cluster does not take just now. */
export class InvalidObjectError extends RejectedError {}

/** The object is not as it was read. Nothing is wrong, and reading it again shows what to do. */
export class ConflictError extends RejectedError {
  constructor(
    problems: Problem | readonly Problem[] = { code: 'Conflict', message: 'has changed since it was read' },
    status = 409,
  ) {
    super(problems, status);
  }
}

/** If the object `existed`, a 404 means that it has gone meanwhile, and not that its namespace is missing. */
export function rejectedError(
  error: ApiError,
  { object, origin }: { object: KubeObject; origin?: Origin | undefined },
  live?: KubeObject,
  existed = false,
): RejectedError {
  const isConflict = error.status === 409 || (error.status === 404 && existed);
  const Type = isConflict ? ConflictError : isInvalid(error) ? InvalidObjectError : RejectedError;
  return new Type(explainRejection(error, object, origin, live), error.status);
}

function isInvalid({ isSchemaMismatch, isDenial, status, message }: ApiError): boolean {
  return (isSchemaMismatch || status === 400 || status === 422) && !isDenial && !message.includes('already allocated');
}

/** Pass `live` too, since a webhook may quote a Secret's old values. */
export function explainRejection(error: unknown, object: KubeObject, origin?: Origin, live?: KubeObject): Problem[] {
  const scrub = scrubberFor([object, live], origin);
  const code = error instanceof ApiError && isInvalid(error) ? 'InvalidObject' : problemsOf(error)[0]?.code;
  const about = (field: string, message: string, hint?: string): Problem => ({
    code: code ?? 'Rejected',
    object: refOf(object),
    ...placeOf(origin, parsePath(field)),
    // A list item is named by the values of its keys.
    message: (field ? `${field.replace(/(?<==)"[^"]*"/g, (value) => scrub(value))}: ` : '') + shorten(scrub(message)),
    ...(hint && { hint }),
  });
  if (!(error instanceof ApiError))
    return problemsOf(error).map((problem) => (problem.object ? problem : about('', problem.message, problem.hint)));

  const mismatches = error.isSchemaMismatch ? [...error.message.matchAll(MISMATCH)] : [];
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
  if (causes.length === 0) return [about('', error.message, error.problems[0]?.hint)];
  return causes.map(({ field, message }) => {
    const [firstLine = ''] = withoutValue(message, holdsSecrets(object)).split('\n', 1);
    return about(field, firstLine);
  });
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
