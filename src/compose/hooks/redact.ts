// A sync's problems end up in a status, in Events and in the log, and a hook may quote any Secret that it was sent.

import { problemsOf, type Problem } from '../../base/errors.ts';
import { foldStringData } from '../../objects/normalise.ts';
import { isSecret, scrubberFor, type Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { HookError } from './errors.ts';

const MAX_OUTPUT_READ = 1024 * 1024;
const MAX_OUTPUT_SHOWN = 300;

/** Hides the values of the Secrets among these objects. */
export function secretScrubber(objects: readonly KubeObject[]): Scrub {
  const secrets = objects.filter(isSecret).map((secret) => ({ ...secret }));
  secrets.forEach(foldStringData);
  return scrubberFor(secrets);
}

/** The error's problems, with the hook's output if there is any. It is scrubbed first, as a cut could split a value. */
export function redactedProblems(error: unknown, scrub: Scrub): readonly Problem[] {
  const output =
    error instanceof HookError ? scrub(error.output.slice(0, MAX_OUTPUT_READ)).replace(/\s+/g, ' ').trim() : '';
  const quoted = output && `: ${output.slice(0, MAX_OUTPUT_SHOWN)}${output.length > MAX_OUTPUT_SHOWN ? '…' : ''}`;
  return problemsOf(error).map((problem) => ({ ...problem, message: scrub(problem.message) + quoted }));
}
