// A CustomResourceDefinition from zod schemas, or from any others that can describe themselves as JSON Schema.

import { messageOf, TrueupError } from '../base/errors.ts';
import { at, isMap, listAt, mapAt, mapValues, omit, own, type JsonObject } from './data/values.ts';
import type { GroupKind } from './identity.ts';
import type { KubeObject } from './types.ts';

/** A Standard Schema (standardschema.dev), as zod 4.2 and other libraries implement it. */
export interface Schema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
    validate(value: unknown): Validation<Output> | Promise<Validation<Output>>;
    readonly jsonSchema?: {
      input(options: { target: string; libraryOptions?: Record<string, unknown> }): Record<string, unknown>;
    };
  };
}

export type Validation<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[];
    };

export interface CrdOptions {
  readonly fields: Readonly<Record<string, Schema | undefined>>;
  readonly required?: readonly string[];
  /** The status, and each of its conditions, keeps unknown fields, since trueup writes to it too. It requires none. */
  readonly isStatusOpen?: boolean;
  /** The spec, and each default in it, gets the defaults of its fields. */
  readonly completesDefaults?: boolean;
  /** CEL rules, each with the dotted path of its `field` unless it is about the whole object. */
  readonly validations?: readonly { readonly field?: string | undefined }[] | undefined;
  readonly shortNames?: readonly string[] | undefined;
  readonly columns?: readonly object[] | undefined;
  readonly annotations?: Record<string, string>;
}

const ANYTHING = { 'x-kubernetes-preserve-unknown-fields': true };
const VALIDATIONS = 'x-kubernetes-validations';
const COPIED = new Set([
  'description',
  'default',
  'enum',
  'format',
  'nullable',
  'pattern',
  'multipleOf',
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'minProperties',
  'maxProperties',
  'required',
  'type',
]);

export function crdFor(
  { group, version, kind, plural, namespaced }: GroupKind & { version: string; plural: string; namespaced: boolean },
  { fields, required, shortNames, columns, annotations, isStatusOpen, completesDefaults, validations = [] }: CrdOptions,
): KubeObject {
  const properties = mapValues(fields, (schema, name) => {
    const described = schema ? structural(jsonSchemaOf(schema as Schema, name)) : { type: 'object', ...ANYTHING };
    return name === 'status' && isStatusOpen ? openStatus(described) : described;
  });
  const openAPIV3Schema = { type: 'object', ...(required?.length && { required }), properties };
  for (const { field, ...rule } of validations) {
    const schema = field ? schemaAt(openAPIV3Schema, field) : (openAPIV3Schema as JsonObject);
    schema[VALIDATIONS] = [...listAt(schema, VALIDATIONS), rule];
  }
  if (completesDefaults && properties.spec) completeSpecDefaults(properties.spec);
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, ...(annotations && { annotations: { ...annotations } }) },
    spec: {
      group,
      scope: namespaced ? 'Namespaced' : 'Cluster',
      names: { kind, plural, singular: kind.toLowerCase(), ...(shortNames && { shortNames }) },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          ...(columns && { additionalPrinterColumns: structuredClone(columns) }),
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

function openStatus(status: JsonObject): JsonObject {
  const condition = at(status, 'properties.conditions.items');
  if (isMap(condition) && condition.properties) Object.assign(condition, ANYTHING);
  return { ...omit(status, ['required']), ...ANYTHING };
}

/** A spec that is left out is empty too, unless that might break a rule: the server would then refuse the CRD. */
function completeSpecDefaults(spec: JsonObject): void {
  const isRestricted = ['default', 'required', 'minProperties', VALIDATIONS].some((key) => key in spec);
  const hasDefaults = Object.values(mapAt(spec, 'properties')).some((field) => own(field, 'default') !== undefined);
  if (hasDefaults && !isRestricted) spec.default = {};
  completeDefaults(spec);
}

/** The server checks an object's default against the CEL rules without giving it the defaults of its fields. */
function completeDefaults(schema: unknown): void {
  if (!isMap(schema)) return;
  const fields = mapAt(schema, 'properties');
  for (const inner of [...Object.values(fields), schema.items, schema.additionalProperties]) completeDefaults(inner);
  if (schema.default !== undefined) schema.default = defaulted(schema.default, schema);
}

function defaulted(value: unknown, schema: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => defaulted(item, own(schema, 'items')));
  if (!isMap(value)) return value;
  const fields = mapAt(schema, 'properties');
  const defaults = Object.entries(fields).flatMap(([name, field]) =>
    own(field, 'default') === undefined ? [] : [[name, own(field, 'default')] as const],
  );
  return mapValues({ ...Object.fromEntries(defaults), ...value }, (item, name) =>
    defaulted(item, own(fields, name) ?? own(schema, 'additionalProperties')),
  );
}

function schemaAt(root: JsonObject, field: string): JsonObject {
  return field.split('.').reduce((schema, step) => {
    const inner = step === '*' ? (schema.items ?? schema.additionalProperties) : own(schema.properties, step);
    if (isMap(inner)) return inner;
    throw new TrueupError({
      code: 'InvalidArgument',
      message: `a rule is about ${field}, which the CRD does not have`,
    });
  }, root);
}

function jsonSchemaOf(schema: Schema, name: string): JsonObject {
  const invalid = (cause: string): TrueupError =>
    new TrueupError({ code: 'InvalidArgument', message: `the schema of ${name} ${cause}` });
  const converter = schema['~standard']?.jsonSchema;
  if (!converter) throw invalid('must come from zod 4.2 or later');
  try {
    return converter.input({ target: 'openapi-3.0', libraryOptions: { unrepresentable: 'any' } });
  } catch (error) {
    throw invalid(`cannot be made into a CRD: ${messageOf(error)}`);
  }
}

/**
 * Converts a JSON Schema to a structural schema, which has one type for each field. Whatever that cannot express is
 * loosened, never tightened, so that the server prunes no field that the original accepts.
 */
function structural(schema: unknown): JsonObject {
  if (!isMap(schema)) return { ...ANYTHING };
  const [only, ...more] = listAt(schema, 'allOf');
  const copied = Object.entries(schema).filter(
    ([key, value]) =>
      (COPIED.has(key) && Math.abs(Number(value)) !== Number.MAX_SAFE_INTEGER) || key.startsWith('x-kubernetes-'),
  );
  const result = Object.fromEntries(copied);
  if (only && more.length === 0 && !schema.type) return { ...structural(only), ...result };
  // Go's regular expressions have no lookaround, which zod's patterns for addresses and dates use.
  if (/\(\?<?[=!]|\\[1-9u]/.test(String(result.pattern))) delete result.pattern;

  const choices = [...listAt(schema, 'anyOf'), ...listAt(schema, 'oneOf')];
  if (choices.length > 0 && !schema.type) return { ...union(choices), ...result };
  if (schema.type === 'array') return { ...result, items: structural(schema.items) };
  if (schema.type !== 'object') return schema.type ? result : { ...result, ...ANYTHING };

  const properties = mapValues(mapAt(schema, 'properties'), structural);
  const hasProperties = Object.keys(properties).length > 0;
  const rest = schema.additionalProperties;
  if (!hasProperties && isMap(rest) && Object.keys(rest).length > 0)
    return { ...result, additionalProperties: structural(rest) };
  return { ...result, ...(hasProperties && { properties }), ...(Boolean(rest) && ANYTHING) };
}

function union(choices: readonly unknown[]): JsonObject {
  const types = [...new Set(choices.map((choice) => own(choice, 'type')))];
  if (types.length === 2 && types.includes('string') && types.includes('integer'))
    return { 'x-kubernetes-int-or-string': true };
  const [type] = types;
  if (types.length > 1 || type === undefined || type === 'array') return { ...ANYTHING };
  if (type === 'object') return { type, ...ANYTHING };
  return choices.every((choice) => own(choice, 'enum'))
    ? { type, enum: choices.flatMap((choice) => listAt(choice, 'enum')) }
    : { type };
}
