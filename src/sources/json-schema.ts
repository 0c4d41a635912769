// Which keys a JSON Schema declares. It follows `allOf` and references within the schema, and checks no value. Pure.

import { attempt } from '../base/errors.ts';
import { child, type Location } from '../objects/data/path.ts';
import { isMap, listAt, mapAt, own, stringAt, type JsonObject } from '../objects/data/values.ts';

export interface UndeclaredKey {
  readonly path: Location;
  /** The keys that the schema declares beside it. */
  readonly declared: readonly string[];
  readonly isForbidden: boolean;
}

/** With one of these, a key may be declared where it is not looked for. */
const CONDITIONAL = ['anyOf', 'oneOf', 'if', 'dependentSchemas', 'dependencies'];

/** A map for which the schema names no key at all may have any. */
export function undeclaredKeys(value: unknown, root: unknown): UndeclaredKey[] {
  const visit = (item: unknown, given: readonly unknown[], path: Location): UndeclaredKey[] => {
    const schemas = withReferenced(given, root);
    if (Array.isArray(item)) {
      const ofItems = schemas.map(({ items }) => items);
      return item.flatMap((inner: unknown, index) => visit(inner, ofItems, [...path, index]));
    }
    if (!isMap(item) || schemas.length === 0) return [];
    const declared = schemas.flatMap((schema) => Object.keys(mapAt(schema, 'properties')));
    const isCertain = !schemas.some((schema) => CONDITIONAL.some((keyword) => keyword in schema));
    const isClosed = isCertain && schemas.some(({ unevaluatedProperties }) => unevaluatedProperties === false);
    return Object.entries(item).flatMap(([key, inner]) => {
      const ofKey = schemas.flatMap((schema) => schemasOfKey(schema, key));
      const isForbidden = ofKey.includes(false) || (isClosed && ofKey.length === 0);
      return isForbidden || (isCertain && ofKey.length === 0 && declared.length > 0)
        ? { path: [...path, key], declared, isForbidden }
        : visit(inner, ofKey, [...path, key]);
    });
  };
  return visit(value, [root], []);
}

function schemasOfKey(schema: JsonObject, key: string): unknown[] {
  const matching = Object.entries(mapAt(schema, 'patternProperties')).flatMap(([pattern, inner]) =>
    (attempt(() => new RegExp(pattern, 'u').test(key)) ?? true) ? [inner] : [],
  );
  const named = [own(schema.properties, key), ...matching].filter((inner) => inner !== undefined);
  return named.length > 0 || schema.additionalProperties === undefined ? named : [schema.additionalProperties];
}

function withReferenced(given: readonly unknown[], root: unknown): JsonObject[] {
  const schemas = new Set(given);
  for (const schema of schemas) {
    for (const part of listAt(schema, 'allOf')) schemas.add(part);
    const reference = stringAt(schema, '$ref');
    if (reference && /^#(\/|$)/.test(reference)) schemas.add(locationOf(reference).reduce(child, root));
  }
  return [...schemas].filter(isMap);
}

/** Reads a JSON Pointer in a URI's fragment, such as `#/a/b`. */
export function locationOf(fragment: string): Location {
  const steps = (attempt(() => decodeURIComponent(fragment)) ?? fragment).split('/').slice(1);
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}
