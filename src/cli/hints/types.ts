import type { Problem } from '../../base/errors.ts';

/** A string replaces the problem's hint. A function returns the message, the hint or both. */
export type Hint = string | ((problem: Problem) => Partial<Pick<Problem, 'message' | 'hint'>>);

/** By `Problem.code`. */
export type Hints = Readonly<Record<string, Hint>>;
