import { TrueupError } from '../../base/errors.ts';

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
  /** What a function in this process threw, for a test to show. */
  readonly thrown: unknown;

  constructor(code: string, message: string, output = '', thrown?: unknown) {
    super({ code, message });
    this.output = output;
    this.thrown = thrown;
  }
}
