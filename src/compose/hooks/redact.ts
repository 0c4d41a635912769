// Hides Secret values in what a hook says: its errors, its Events and its conditions.

import { problemsOf, type Problem } from '../../base/errors.ts';
import { equal, isMap, mapValues, type JsonObject } from '../../objects/data/values.ts';
import { scrubbedProblem, type Scrub } from '../../objects/redact.ts';
import { HookError } from './errors.ts';
import type { HookEvent } from './response.ts';

const MAX_OUTPUT_READ = 1024 * 1024;
const MAX_OUTPUT_SHOWN = 300;
/** The characters of object names. A name that has others was never stored, so it is the hook's own text. */
const NAME = /^[a-z0-9.:-]*$/;

/** The error's problems, with the hook's output if there is any. It is scrubbed first, as a cut could split a value. */
export function redactedProblems(error: unknown, scrub: Scrub): readonly Problem[] {
  const output =
    error instanceof HookError ? scrub(error.output.slice(0, MAX_OUTPUT_READ)).replace(/\s+/g, ' ').trim() : '';
  const quoted = output && `: ${output.slice(0, MAX_OUTPUT_SHOWN)}${output.length > MAX_OUTPUT_SHOWN ? '…' : ''}`;
  return problemsOf(error)
    .map((problem) => redactedProblem(problem, scrub))
    .map((problem) => ({ ...problem, message: problem.message + quoted }));
}

export function redactedProblem(problem: Problem, scrub: Scrub): Problem {
  const { object } = problem;
  const shown = (name: string): string => (NAME.test(name) ? name : scrub(name));
  return {
    ...scrubbedProblem(problem, scrub),
    ...(object && { object: { ...object, namespace: shown(object.namespace), name: shown(object.name) } }),
  };
}

export function redactedEvent(event: HookEvent, scrub: Scrub): HookEvent {
  return { ...event, reason: redactedReason(event.reason, scrub), message: scrub(event.message) };
}

/**
 * Scrubs each condition's message and reason, except in the conditions that are `exempt`. The other fields of a status
 * are data for programs, and may rightly equal a Secret's value, as a user name does.
 */
export function redactedStatus(status: JsonObject, scrub: Scrub, exempt: readonly unknown[] = []): JsonObject {
  if (!Array.isArray(status.conditions)) return status;
  const conditions = status.conditions.map((condition: unknown) => {
    if (!isMap(condition) || exempt.some((other) => equal(other, condition))) return condition;
    const { message, reason } = condition;
    return {
      ...condition,
      ...(typeof message === 'string' && { message: scrub(message) }),
      ...(typeof reason === 'string' && { reason: redactedReason(reason, scrub) }),
    };
  });
  return { ...status, conditions };
}

/**
 * Programs branch on a reason, so `PostgresReady` stays though a Secret holds `postgres`. A schema may allow only one
 * word here, so the usual placeholder would have the status refused.
 */
function redactedReason(reason: string, scrub: Scrub): string {
  const scrubbed = scrub(reason);
  const isConstant = /^[A-Z][A-Za-z]*$/.test(reason) && scrubbed.replaceAll('(hidden)', '') !== '';
  return scrubbed === reason || isConstant ? reason : 'Hidden';
}

/** For a value that is only shown. */
export function redactedValue(value: unknown, scrub: Scrub): unknown {
  if (typeof value === 'string') return scrub(value);
  if (Array.isArray(value)) return value.map((item) => redactedValue(item, scrub));
  return isMap(value) ? mapValues(value, (item) => redactedValue(item, scrub)) : value;
}
