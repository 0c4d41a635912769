import type { Path } from './data/path.ts';
import { at, isMap, listAt, own, type JsonObject } from './data/values.ts';
import type { KubeObject } from './types.ts';

const PRESERVES = 'x-kubernetes-preserve-unknown-fields';

/** The fields of a custom resource that its CRD does not declare, for when the server has yet to see that CRD. */
export function unknownFields(object: KubeObject, crd: KubeObject, version: string): Path[] {
  const served = listAt(crd, 'spec.versions').find((candidate) => own(candidate, 'name') === version);
  return unknownIn(object, at(served, 'schema.openAPIV3Schema'), []);
}

function unknownIn(value: unknown, schema: unknown, path: Path): Path[] {
  if (!isMap(schema)) return [];
  if (Array.isArray(value)) return value.flatMap((item, index) => unknownIn(item, itemsOf(schema), [...path, index]));
  if (!isMap(value)) return [];
  const isResource = path.length === 0 || schema['x-kubernetes-embedded-resource'] === true;
  const isOpen = schema[PRESERVES] === true || schema.type !== 'object';
  return Object.entries(value).flatMap(([key, item]) => {
    if (isResource && ['apiVersion', 'kind', 'metadata'].includes(key)) return [];
    const declared = own(schema.properties, key) ?? schema.additionalProperties;
    if (declared) return unknownIn(item, declared, [...path, key]);
    return isOpen ? [] : [[...path, key]];
  });
}

/** The schema of a list's items. If the list keeps unknown fields, the server keeps those of its items. */
export function itemsOf({ items, [PRESERVES]: preserves }: JsonObject): unknown {
  return preserves === true && isMap(items) ? { ...items, [PRESERVES]: true } : items;
}

/** A string that is equal for two objects exactly when they have the same fields, with values of the same types. */
export function outlineOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(outlineOf).join()}]`;
  if (!isMap(value)) return typeof value;
  let outline = '{';
  for (const key of Object.keys(value)) outline += `${key}:${outlineOf(value[key])},`;
  return `${outline}}`;
}
