import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Scrub } from '../../objects/redact.ts';

const MAX_OUTPUT_READ = 1024 * 1024;
const MAX_OUTPUT_SHOWN = 300;

/** The hook has asked to be called later. The parent's sync has not failed. */
export class ThrottledError extends Error {
  /** In milliseconds. */
  readonly delay: number;

  constructor(delay: number) {
    super('the hook is busy');
    this.delay = delay;
  }
}

export class HookError extends TrueupError {
  /** What the hook said. It may quote a Secret, so it stays out of the message until `redactedProblems` has seen it. */
  readonly output: string;

  constructor(code: string, message: string, output = '') {
    super({ code, message });
    this.output = output;
  }
}

/** The error's problems, with the hook's output if there is any. It is scrubbed first, as a cut could split a value. */
export function redactedProblems(error: unknown, scrub: Scrub): readonly Problem[] {
  const output =
    error instanceof HookError ? scrub(error.output.slice(0, MAX_OUTPUT_READ)).replace(/\s+/g, ' ').trim() : '';
  const quoted = output && `: ${output.slice(0, MAX_OUTPUT_SHOWN)}${output.length > MAX_OUTPUT_SHOWN ? '…' : ''}`;
  return problemsOf(error).map((problem) => ({ ...problem, message: scrub(problem.message) + quoted }));
}
