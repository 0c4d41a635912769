// The options of `openApp`, its plans and the state functions are checked, as JavaScript has no compiler. Passing
// over `cluster` for `clusters` would deploy to a whole fleet, and an empty list or name would deploy nothing or elsewhere.

import * as z from 'zod';
import { failOn } from '../base/errors.ts';
import { formatPath } from '../objects/data/path.ts';
import { schemaProblems } from '../sources/schema-problems.ts';

/** A field for each option, so that the compiler keeps a schema in step with its type. */
export type Shape<Options> = Record<keyof Options, z.ZodType>;

export const word = z.string().min(1, 'is empty');
export const name = word.optional();
export const names = z.array(word).min(1, 'is empty').optional();
export const maybeNames = z.array(word).optional();
export const flag = z.boolean().optional();
export const amount = z.number().nonnegative('is negative').optional();
export const anything = z.unknown().optional();
export const callback = anything.refine((value) => !value || typeof value === 'function', 'must be a function');
export const signal = anything.refine((value) => !value || value instanceof AbortSignal, 'must be an AbortSignal');

export function checkOptions<Options>(options: Options, shape: Shape<Options>): void {
  const problems = schemaProblems(z.strictObject(shape), options, (path, message, hint) => ({
    code: 'InvalidArgument',
    message: `${path.length > 0 ? `the option ${formatPath(path)}` : 'the options'} ${message}`,
    ...(hint && { hint }),
  }));
  failOn(problems);
}
