// Turns OpenAPI schemas into types. Each schema gives two: one for an object that a program writes, and one for an
// object that the API server sends, in which defaults are filled in. The second is declared only where it differs.

import { byText, getOrSet } from '../base/collections.ts';
import { isMap, listAt, mapAt, own, stringAt, type JsonObject } from '../objects/data/values.ts';
import { joinApiVersion } from '../objects/identity.ts';
import { itemsOf } from '../objects/schema.ts';
import { OBJECT_META, type ApiSchemas, type KindSchema } from './schemas.ts';
import { TypeScope } from './type-scope.ts';
import { block, comment, literal, propertyName, typeName } from './syntax.ts';

export interface TypePair {
  readonly written: string;
  readonly live: string;
}

interface Position {
  readonly scope: TypeScope;
  readonly isCustom: boolean;
  /** The kind or definition, and the fields down to here. */
  readonly path: readonly string[];
}

interface Field extends TypePair {
  readonly isRequired: boolean;
  /** In an object that the server sends. */
  readonly isPresent: boolean;
  readonly comment: string;
}

/** The file for what belongs to no API group, such as `ObjectMeta`. */
export const SHARED_FILE = 'meta';

const same = (type: string): TypePair => ({ written: type, live: type });
const both = (types: TypePair, change: (type: string) => string): TypePair => ({
  written: change(types.written),
  live: change(types.live),
});
const required = (types: TypePair): Field => ({ ...types, isRequired: true, isPresent: true, comment: '' });

const SCALARS = new Map(Object.entries({ string: 'string', integer: 'number', number: 'number', boolean: 'boolean' }));

/** Definitions whose schemas say less than is known. */
const KNOWN = new Map<string, TypePair>([
  ['io.k8s.apimachinery.pkg.api.resource.Quantity', { written: 'number | string', live: 'string' }],
  ['io.k8s.apimachinery.pkg.util.intstr.IntOrString', same('number | string')],
]);

/** Required by the schema, but the API server's code gives them a default. */
const DEFAULTED_IN_GO = new Set(['RoleRef.apiGroup', 'PodFailurePolicyOnPodConditionsPattern.status']);

export class Converter {
  readonly shared = new TypeScope(SHARED_FILE);
  readonly #definitions: ApiSchemas['definitions'];
  readonly #scopeOf: (kind: KindSchema) => TypeScope;
  /** A Go package's definitions are declared beside its kinds. */
  readonly #packages = new Map<string, TypeScope>();
  readonly #kindNames = new Map<KindSchema, string>();
  readonly #converted = new Map<string, { readonly scope: TypeScope; names: TypePair }>();
  /** CRDs spell out a type wherever they use it, and it is declared once. */
  readonly #shapes = new Map<TypeScope, Map<string, TypePair>>();

  constructor({ kinds, definitions }: ApiSchemas, scopeOf: (kind: KindSchema) => TypeScope) {
    this.#definitions = definitions;
    this.#scopeOf = scopeOf;
    for (const kind of kinds) {
      this.#kindNames.set(kind, scopeOf(kind).reserve(typeName(kind.kind)));
      if (kind.definition && !kind.isCustom) getOrSet(this.#packages, packageOf(kind.definition), () => scopeOf(kind));
    }
    this.#declareShared();
  }

  /** Declares a kind and all that it uses. Returns its names in its own scope. */
  kind(kind: KindSchema): TypePair {
    const { schema, isCustom, deprecation } = kind;
    const name = this.#kindNames.get(kind) as string;
    const at = { scope: this.#scopeOf(kind), isCustom, path: [name] };
    const fields = this.#fields(schema, at, {
      apiVersion: required(same(literal(joinApiVersion(kind)))),
      kind: required(same(literal(kind.kind))),
      metadata: required(same(at.scope.refer(this.shared, 'NamedObjectMeta'))),
    });
    // Some schemas require a status, but it is not for an object's author to write.
    const status = fields.get('status');
    if (status) fields.set('status', { ...status, isRequired: false, isPresent: false });
    const about = comment(schema.description, { deprecated: deprecation });
    return this.#declare(at.scope, name, shapeOf(fields, isOpen(schema)), about);
  }

  /** Every folder has these under the same names, so the files of CRDs can stand beside the package's own. */
  #declareShared(): void {
    const { shared } = this;
    shared.declare(
      shared.reserve('With'),
      '{\n  [F in keyof (T & Fields)]: F extends keyof Fields ? Fields[F] : (T & Fields)[F];\n}',
      comment('`T`, with some fields narrowed.'),
      '<T, Fields>',
    );
    const { written } = this.#reference(OBJECT_META, shared);
    shared.declare(shared.reserve('NamedObjectMeta'), `With<${written}, { name: string }>`);
  }

  #type(schema: unknown, at: Position): TypePair {
    if (!isMap(schema)) return same('unknown');
    const types = this.#nonNullType(schema, at);
    return schema.nullable === true && types.written !== 'unknown' ? both(types, (type) => `${type} | null`) : types;
  }

  #nonNullType(schema: JsonObject, at: Position): TypePair {
    const reference = stringAt(schema, '$ref');
    if (reference) return this.#reference(reference.slice(reference.lastIndexOf('/') + 1), at.scope);
    const values = listAt(schema, 'enum').filter((value) => value !== null);
    if (values.length > 0 && values.every((value) => typeof value !== 'object'))
      return same([...new Set(values.map(literal))].join(' | '));
    if (schema['x-kubernetes-int-or-string'] === true || schema.format === 'int-or-string')
      return same('number | string');
    if (schema.type === 'array')
      return both(this.#type(itemsOf(schema), at), (item) => (item.includes(' | ') ? `(${item})[]` : `${item}[]`));
    if (schema.type === 'object') return this.#object(schema, at);
    // Beside a type, `allOf`, `anyOf` and `oneOf` only validate. Alone, an `allOf` gives a `$ref` a description.
    if (typeof schema.type === 'string') return same(SCALARS.get(schema.type) ?? 'unknown');
    const [only, ...more] = listAt(schema, 'allOf');
    return this.#type(more.length === 0 ? only : undefined, at);
  }

  #object(schema: JsonObject, at: Position): TypePair {
    const isEmbedded = schema['x-kubernetes-embedded-resource'] === true;
    if (!isEmbedded && !hasFields(schema)) {
      // The server prunes all that a CRD does not declare. In Go, an object with no fields holds any JSON.
      const rest = schema.additionalProperties;
      const values = rest || isOpen(schema) || !at.isCustom ? this.#type(rest, at) : same('never');
      return both(values, (value) => `{ [key: string]: ${value} }`);
    }
    const given = isEmbedded ? this.#embeddedFields(schema, at) : {};
    const shape = shapeOf(this.#fields(schema, at, given), isOpen(schema));
    const shapes = getOrSet(this.#shapes, at.scope, () => new Map<string, TypePair>());
    return getOrSet(shapes, shape.written + shape.live, () =>
      this.#declare(at.scope, at.scope.reserve(...namesFor(at.path)), shape),
    );
  }

  #embeddedFields(schema: JsonObject, at: Position): Record<string, Field> {
    const text = (name: string): Field => {
      const declared = own(schema.properties, name) ?? { type: 'string' };
      return required(this.#type(declared, at));
    };
    const metadata = required(this.#reference(OBJECT_META, at.scope));
    return {
      apiVersion: text('apiVersion'),
      kind: text('kind'),
      metadata: { ...metadata, isRequired: false, isPresent: false },
    };
  }

  /** `given` come first, and take the place of the schema's own. */
  #fields(schema: JsonObject, at: Position, given: Record<string, Field> = {}): Map<string, Field> {
    const fields = new Map(Object.entries(given));
    const listed = new Set(listAt(schema, 'required'));
    for (const [name, field] of Object.entries(mapAt(schema, 'properties')).sort(byText(([key]) => key))) {
      if (fields.has(name)) continue;
      const fallback = own(field, 'default') ?? undefined;
      const hasDefault = fallback !== undefined && (at.isCustom || !isZeroValue(fallback));
      const path = [...at.path, name];
      fields.set(name, {
        ...this.#type(field, { ...at, path }),
        // Defaults are filled in before validation.
        isRequired: listed.has(name) && !hasDefault && !DEFAULTED_IN_GO.has(path.join('.')),
        // For a kind that is written in Go, a default in the schema is documentation, and the code may differ.
        isPresent: listed.has(name) || (hasDefault && at.isCustom),
        comment: comment(own(field, 'description'), { default: hasDefault ? literal(fallback) : undefined }),
      });
    }
    return fields;
  }

  #reference(definition: string, from: TypeScope): TypePair {
    const known = KNOWN.get(definition);
    if (known) return known;
    const schema = this.#definitions.get(definition);
    if (!schema) return same('unknown');
    const { scope, names } = this.#converted.get(definition) ?? this.#convert(definition, schema);
    return both(names, (name) => from.refer(scope, name));
  }

  #convert(definition: string, schema: JsonObject): { scope: TypeScope; names: TypePair } {
    const scope = this.#packages.get(packageOf(definition)) ?? this.shared;
    const base = typeName(definition.slice(definition.lastIndexOf('.') + 1));
    // A kind inside another, as a claim is in a StatefulSet, needs neither its apiVersion nor a name.
    const name = scope.reserve(base, `Embedded${base}`);
    // It is known before its fields are, since they may lead back to it.
    const converted = { scope, names: same(name) };
    this.#converted.set(definition, converted);
    const at = { scope, isCustom: false, path: [name] };
    const about = comment(schema.description);
    if (hasFields(schema))
      converted.names = this.#declare(scope, name, shapeOf(this.#fields(schema, at), isOpen(schema)), about);
    else if (name === 'FieldsV1') scope.declare(name, `{ [key: string]: ${name} }`, about);
    else scope.declare(name, this.#type(schema, at).written, about);
    return converted;
  }

  #declare(scope: TypeScope, name: string, shape: TypePair, about = ''): TypePair {
    scope.declare(name, shape.written, about);
    if (!shape.live) return same(name);
    const live = scope.reserve(`Live${name}`);
    scope.declare(live, `${scope.refer(this.shared, 'With')}<${name}, ${shape.live}>`);
    return { written: name, live };
  }
}

/** `live` has only the fields that differ, and is empty if none does. */
function shapeOf(fields: ReadonlyMap<string, Field>, hasOtherFields: boolean): TypePair {
  const member = (name: string, isThere: boolean, type: string): string =>
    `${propertyName(name)}${isThere ? '' : '?'}: ${type};`;
  const written = [...fields].map(([name, field]) => field.comment + member(name, field.isRequired, field.written));
  const live = [...fields]
    .filter(([, field]) => field.live !== field.written || field.isPresent !== field.isRequired)
    .map(([name, field]) => member(name, field.isPresent, field.live));
  if (hasOtherFields) written.push('[field: string]: unknown;');
  return { written: block(written), live: live.length > 0 ? block(live) : '' };
}

/** The shortest first, since the compiler's errors show it: `TlsConfig`, `EndpointsTlsConfig`, and so on. */
function namesFor(path: readonly string[]): string[] {
  const lengths = path.length <= 2 ? [2] : [1, 2, 3];
  return lengths.map((length) => path.slice(-length).map(typeName).join(''));
}

function hasFields(schema: JsonObject): boolean {
  return Object.keys(mapAt(schema, 'properties')).length > 0;
}

function isOpen(schema: JsonObject): boolean {
  return schema['x-kubernetes-preserve-unknown-fields'] === true || Boolean(schema.additionalProperties);
}

function isZeroValue(value: unknown): boolean {
  return !value || (isMap(value) && Object.keys(value).length === 0);
}

function packageOf(definition: string): string {
  return definition.slice(0, definition.lastIndexOf('.'));
}
