// Turns the zod issues of a project or a StatePolicy into problems, each with its line and key.

import * as z from 'zod';
import { TrueupError, type Problem } from '../base/errors.ts';
import { API_VERSION } from '../base/formats.ts';
import { nearest } from '../base/nearest.ts';
import { child, formatPath, type Location, type Path } from '../objects/data/path.ts';
import { at, describeType, mapAt, own, stringAt } from '../objects/data/values.ts';
import { placeOf, type Origin } from '../objects/origin.ts';

const TYPE_NAMES: Record<string, string> = { object: 'a map', record: 'a map', array: 'a list' };

export type ProblemFactory = (path: Path, message: string, hint?: string) => Problem;

export function problemFactory(origin: Origin, code: string): ProblemFactory {
  return (path, message, hint) => ({
    code,
    ...placeOf(origin, path),
    message: `${formatPath(path)} ${message}`,
    ...(hint && { hint }),
  });
}

/** Throws for a newer apiVersion, to which the schema does not apply. */
export function schemaProblems(schema: z.ZodType, value: unknown, problem: ProblemFactory): Problem[] {
  const version = stringAt(value, 'apiVersion') ?? '';
  if (/^trueup\.dev\/v\d/.test(version) && version !== API_VERSION) {
    const newer = problem(['apiVersion'], `is ${version}, which this release of trueup cannot read`, 'upgrade trueup');
    throw new TrueupError({ ...newer, code: 'NewerFormat' });
  }
  return (schema.safeParse(value).error?.issues ?? []).flatMap((issue) => {
    const path = issue.path as Location;
    if (issue.code !== 'unrecognized_keys') return problem(path, describeIssue(issue, path.reduce(child, value)));
    const known = keysAt(schema, path);
    return issue.keys.map((key) =>
      problem([...path, key], 'is not a known key', `did you mean ${nearest(key, known)}?`),
    );
  });
}

function describeIssue(issue: z.core.$ZodIssue, found: unknown): string {
  if (found === undefined) return 'is missing';
  if (issue.code === 'invalid_type')
    return `must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}, but is ${describeType(found)}`;
  if (issue.code === 'invalid_value') return `must be ${issue.values.join(' or ')}`;
  if (issue.code === 'invalid_key') return issue.issues[0]?.message ?? issue.message;
  return issue.message.replace('Invalid URL', 'must be a URL');
}

function keysAt(schema: z.ZodType, path: Location): string[] {
  const descend = (part: unknown, key: string | number): unknown =>
    typeof key === 'number'
      ? at(part, 'items')
      : (own(at(part, 'properties'), key) ?? at(part, 'additionalProperties'));
  return Object.keys(mapAt(path.reduce<unknown>(descend, z.toJSONSchema(schema, { io: 'input' })), 'properties'));
}
