// Validates the options of `defineController` and `defineDecorator`. A file is run without a type check.

import * as z from 'zod';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Schema } from '../../objects/crd.ts';
import { formatPath, type Path } from '../../objects/data/path.ts';
import { isMap } from '../../objects/data/values.ts';
import { isDnsLabel } from '../../objects/identity.ts';
import { selectorError, type LabelSelector } from '../../objects/selectors.ts';
import { invalidController, UPDATE_METHODS } from '../definition.ts';

/** The property by which a controller is recognised among a module's exports. */
export const CONTROLLER_KIND_KEY = 'trueup.dev/v1';

const text = z.string().min(1);
const callback = z.custom<(argument: unknown) => unknown>((value) => typeof value === 'function', 'must be a function');
const schema = z
  .custom<Schema>(
    (value) => typeof (value as Partial<Schema> | null)?.['~standard']?.validate === 'function',
    'must be a zod schema',
  )
  .optional();
const selector = z
  .custom<LabelSelector>((value) => !selectorError(value), { error: ({ input }) => selectorError(input) })
  .optional();
const kind = z.strictObject({ apiVersion: text, kind: text, plural: text.optional(), spec: schema, status: schema });
const validation = z.strictObject({
  field: text.optional(),
  rule: text,
  message: text.optional(),
  messageExpression: text.optional(),
  reason: z.enum(['FieldValueInvalid', 'FieldValueForbidden', 'FieldValueRequired', 'FieldValueDuplicate']).optional(),
  fieldPath: text.optional(),
  optionalOldSelf: z.boolean().optional(),
});
const crd = z.strictObject({
  scope: z.enum(['Namespaced', 'Cluster']).optional(),
  shortNames: z.array(text).optional(),
  columns: z.array(z.looseObject({})).optional(),
  validations: z.array(validation).optional(),
});
// RBAC accepts a misspelt rule and grants nothing. An empty `resourceNames` would grant every name.
const listOf = (pattern: RegExp, message: string) => z.array(z.string().regex(pattern, message)).min(1);
const rbacRule = z.strictObject({
  apiGroups: listOf(
    /^((?!v1$)[-.a-z0-9]*|\*)$/,
    "must be a group with no version, such as apps, or '' for the core group",
  ),
  resources: listOf(/^[-a-z0-9*/]+$/, 'must be a plural in lower case, such as deployments or pods/log'),
  verbs: listOf(/^([-:a-z]+|\*)$/, 'must be one verb in lower case, such as get'),
  resourceNames: z.array(text).min(1).optional(),
  namespace: z.string().refine(isDnsLabel, 'must be the name of a namespace').optional(),
});
const statusChecks = z.array(z.strictObject({ type: text, status: text.optional(), reason: text.optional() }));
const childKind = kind.extend({
  update: z.enum(UPDATE_METHODS).default('InPlace'),
  statusChecks: statusChecks.default([]),
  allowDataLoss: z.boolean().default(false),
});

const options = z.strictObject({
  [CONTROLLER_KIND_KEY]: z.enum(['CompositeController', 'DecoratorController']),
  name: z
    .string()
    .regex(/^[a-z0-9]([-.a-z0-9]{0,41}[a-z0-9])?$/, 'must be at most 43 lower-case letters, digits, dots and dashes')
    .optional(),
  parent: kind.extend({
    crd: z.preprocess((value) => (value === false ? null : value), crd.nullish()),
    labelSelector: selector,
    annotationSelector: selector,
    ignoreStatusChanges: z.boolean().optional(),
  }),
  children: z.record(text, childKind).default({}),
  related: z.record(text, kind).default({}),
  select: callback.optional(),
  sync: callback,
  finalize: callback.optional(),
  validate: callback.optional(),
  mutate: callback.optional(),
  admission: z.unknown().optional(),
  resyncPeriodSeconds: z.number().optional(),
  timeoutSeconds: z.number().positive().default(10),
  rbac: z.array(rbacRule).default([]),
  generateSelector: z.boolean().default(true),
  revisionPaths: z.array(text).min(1).default(['spec']),
});

export type InProcessOptions = z.infer<typeof options>;

/** What the options of admission hooks have in common with these. */
export const FIELDS = { callback, kind, selector };

export function isController(value: unknown): boolean {
  return isMap(value) && CONTROLLER_KIND_KEY in value;
}

/** Throws a problem, with this code and file, for each thing that is wrong with the value. */
export function parseOptions<Parsed>(
  schema: z.ZodType<Parsed>,
  value: unknown,
  problem: Pick<Problem, 'code' | 'file'>,
): Parsed {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  throw new TrueupError(
    error.issues.map(({ path, message }) => ({
      ...problem,
      message: [formatPath(path as Path), message].filter(Boolean).join(': '),
    })),
  );
}

export function parseInProcessOptions(value: unknown, file?: string): InProcessOptions {
  if (!isController(value))
    throw invalidController('a controller must be what defineController or defineDecorator returns');
  const data = parseOptions(options, value, { code: 'InvalidController', file });
  if (data[CONTROLLER_KIND_KEY] === 'DecoratorController' && !data.name)
    throw invalidController('a decorator needs a name', { file });
  return data;
}
