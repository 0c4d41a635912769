// Validates a hook's response. Leaving a child out deletes it, so a response that is in any doubt is refused whole.

import * as z from 'zod';
import { messageOf } from '../../base/errors.ts';
import { formatPath, type Path } from '../../objects/data/path.ts';
import { NotJson, toPlain } from '../../objects/data/plain.ts';
import { describeType, isMap, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { selectorError, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ControllerDefinition, RelatedRule } from '../definition.ts';
import { HookError } from './errors.ts';

const MAX_CHILDREN = 10_000;
const MAX_EVENTS = 20;
const TYPE_NAMES: Partial<Record<string, string>> = {
  array: 'a list',
  object: 'a map',
  record: 'a map',
  boolean: 'true or false',
};

/** Passes the value on without the copy that `z.looseObject` would make. `flawOf` says what is wrong with it. */
function checked<Value>(flawOf: (value: unknown) => string | undefined): z.ZodType<Value> {
  return z.custom<Value>((value) => flawOf(value) === undefined, { error: ({ input }) => flawOf(input) });
}

/** Go encodes what is absent as null, so every optional field takes null too. */
function optional<Value>(schema: z.ZodType<Value>) {
  return schema.nullish().transform((value) => value ?? undefined);
}

const child = checked<KubeObject>((value) => {
  if (!isMap(value)) return `is ${describeType(value)}`;
  const missing = ['apiVersion', 'kind', 'metadata.name'].find((path) => !stringAt(value, path));
  return missing && `has no ${missing}`;
});
const childList = z.array(child).max(MAX_CHILDREN, `has more than ${MAX_CHILDREN} items`).nullish();
/** Labels or annotations for a decorator's parent. Null removes a key. */
const edits = z.record(z.string(), z.string().nullable()).nullish();
const event = z.object({
  type: z.enum(['Normal', 'Warning'], 'must be Normal or Warning').nullish(),
  reason: z.string(),
  message: z.string(),
});
const common = z.object({
  status: checked<JsonObject>((value) => (isMap(value) ? undefined : wrongType('object', value))).nullish(),
  resyncAfterSeconds: z.number().nullish(),
  finalized: z.boolean().nullish(),
  events: z.array(event).nullish(),
});
const composite = common.extend({ children: childList });
const decorator = common.extend({ attachments: childList, labels: edits, annotations: edits });

const relatedRule = z
  .object({
    apiVersion: z.string().min(1, 'is empty'),
    resource: z.string().min(1, 'is empty'),
    kind: optional(z.string()),
    labelSelector: optional(checked<LabelSelector>(selectorError)),
    namespaceSelector: optional(checked<LabelSelector>(selectorError)),
    namespace: optional(z.string().transform((name) => name || undefined)),
    names: optional(z.array(z.string()).transform((names) => (names.length > 0 ? names : undefined))),
  })
  .refine((rule) => !(rule.names && (rule.labelSelector ?? rule.namespaceSelector)), 'has both names and a selector')
  .refine((rule) => !(rule.namespace && rule.namespaceSelector), 'has both a namespace and a namespaceSelector');
const customize = z.object({ relatedResources: z.array(z.unknown()).nullish() });

export type HookEvent = z.infer<typeof event>;
export type HookResponse = Readonly<ReturnType<typeof parseHookResponse>>;

/** The response of a sync or finalize hook, with its defaults. */
export function parseHookResponse(value: unknown, kind: ControllerDefinition['kind'], isStrict: boolean) {
  const schema = kind === 'CompositeController' ? composite : decorator;
  const response: z.infer<typeof composite> & z.infer<typeof decorator> = parse(schema, toJson(value), isStrict);
  return {
    children: response.children ?? response.attachments ?? [],
    status: response.status ?? undefined,
    labels: response.labels ?? {},
    annotations: response.annotations ?? {},
    resyncAfterSeconds: Math.max(response.resyncAfterSeconds ?? 0, 0) || Infinity,
    finalized: response.finalized ?? false,
    events: response.events?.slice(0, MAX_EVENTS) ?? [],
  };
}

export function parseCustomizeResponse(value: unknown, isStrict: boolean): RelatedRule[] {
  const { relatedResources } = parse(customize, toJson(value), isStrict);
  return (relatedResources ?? []).map((rule, index) => parse(relatedRule, rule, isStrict, ['relatedResources', index]));
}

/** A function in this process may return class instances, or values that JSON cannot hold. */
function toJson(value: unknown): unknown {
  try {
    return toPlain(value, false);
  } catch (error) {
    throw refusal(error instanceof NotJson ? error.path : [], messageOf(error));
  }
}

function parse<Schema extends z.ZodObject>(
  schema: Schema,
  value: unknown,
  isStrict: boolean,
  path: Path = [],
): z.infer<Schema> {
  const keys = isMap(value) ? Object.keys(value) : [];
  const unknown = keys.filter((key) => !Object.hasOwn(schema.shape, key));
  // Even in loose mode, a response such as {"error": …} must not be taken to mean that no child is wanted.
  if (unknown.length > 0 && (isStrict || unknown.length === keys.length))
    throw refusal(path, 'has unknown fields', unknown.join(', '));
  const { data, error } = schema.safeParse(value, {
    error: (issue) => (issue.code === 'invalid_type' ? wrongType(issue.expected, issue.input) : undefined),
  });
  if (!error) return data;
  const [issue] = error.issues;
  throw refusal([...path, ...((issue?.path ?? []) as Path)], issue?.message ?? error.message);
}

function wrongType(expected: string, value: unknown): string {
  return `must be ${TYPE_NAMES[expected] ?? `a ${expected}`}, but is ${describeType(value)}`;
}

function refusal(path: Path, flaw: string, output?: string): HookError {
  const message = `the hook's answer is refused, since ${formatPath(path) || 'it'} ${flaw}`;
  return new HookError('InvalidHookResponse', message, output);
}
