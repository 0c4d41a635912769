// Makes Apps from an AppSet's template. Parameters go into the strings of the parsed template, so no value can add a
// field beside its own. Pure.

import { API_VERSION } from '../../base/formats.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { formatPath, parsePath, valuesAt, type Location } from '../../objects/data/path.ts';
import { describeType, isMap, mapValues, type JsonObject } from '../../objects/data/values.ts';
import { isDnsLabel } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { APPS, REFRESH_ANNOTATION } from '../api/types.ts';
import {
  APP_SET_LABEL,
  APP_SET_LIMITS,
  invalidAppSet,
  overLimit,
  type AppSetObject,
  type AppSetSpec,
  type ParameterSet,
} from './types.ts';

/** An escaped `{{`, a reference, or a `{{` that starts none. In `${{{name}}}`, the innermost braces are the reference. */
const BRACES = /\\\{\{|\{\{([^{}]{0,512})\}\}|\{\{(?!\{)/g;
const ONE_REFERENCE = /^\{\{([^{}]{0,512})\}\}$/;
const SLUG = /\|\s*slug$/;

export function appsOf(
  { metadata: own, spec: { template } }: AppSetObject,
  sets: readonly ParameterSet[],
): KubeObject[] {
  if (!isDnsLabel(own.name))
    throw invalidAppSet("an AppSet's name must be at most 63 lower-case letters, digits and dashes");
  if (template.metadata.annotations?.[REFRESH_ANNOTATION] !== undefined)
    throw invalidAppSet(`the template sets ${REFRESH_ANNOTATION}, which would undo each refresh of an App`);
  let bytes = 0;
  const spend = (value: unknown): void => {
    bytes += stringifyJson(value).length;
    if (bytes > APP_SET_LIMITS.appBytes)
      throw overLimit(`the Apps would take more than ${APP_SET_LIMITS.appBytes >> 20} MiB together`);
  };
  const origins = new Map<string, string>();
  return sets.map((set) => {
    spend(template);
    const { metadata, spec } = filled(template, [], set, spend) as AppSetSpec['template'];
    const { name } = metadata;
    if (!isDnsLabel(name))
      throw invalidAppSet(
        `${set.origin} gives the name ${JSON.stringify(name.slice(0, 100))}, ` +
          'which is not at most 63 lower-case letters, digits and dashes',
      );
    if (origins.has(name)) throw invalidAppSet(`${origins.get(name)} and ${set.origin} both give the App ${name}`);
    origins.set(name, set.origin);
    const labels = { ...metadata.labels, [APP_SET_LABEL]: own.name };
    const placed = { ...metadata, namespace: own.namespace, labels } as KubeObject['metadata'];
    return { apiVersion: API_VERSION, kind: APPS.kind, metadata: placed, spec };
  });
}

function filled(value: unknown, location: Location, set: ParameterSet, spend: (value: unknown) => void): unknown {
  if (Array.isArray(value)) return value.map((item, index) => filled(item, [...location, index], set, spend));
  if (isMap(value)) return mapValues(value, (item, key) => filled(item, [...location, key], set, spend));
  if (typeof value !== 'string') return value;

  const fail = (cause: string): never => {
    throw invalidAppSet(`for ${set.origin}, ${formatPath(['template', ...location])} ${cause}`);
  };
  const textOf = (name: string, found: unknown): string => {
    if (typeof found === 'object') fail(`needs text, but {{${name}}} is ${describeType(found)}`);
    // YAML has read the version 1.10 as 1.1.
    if (typeof found === 'number' && !Number.isInteger(found))
      fail(`needs text, but {{${name}}} is a decimal number; put its value in quotes`);
    return String(found);
  };
  const valueOf = (reference: string): unknown => {
    const name = reference.trim().replace(SLUG, '').trim();
    const found = lookUp(set.params, name);
    if (found === undefined) fail(`uses {{${name}}}, which is not a parameter; write \\{{ to keep the braces`);
    // The API server would drop the field, and a missing `ref` or `path` means the default one.
    if (found === null) fail(`uses {{${name}}}, which is empty`);
    spend(found);
    return SLUG.test(reference.trim()) ? slugOf(textOf(name, found)) : found;
  };

  // A string that is only a reference takes the parameter's type, except in the metadata, which is all text.
  const [, whole] = ONE_REFERENCE.exec(value) ?? [];
  if (whole !== undefined && location[0] === 'spec') return valueOf(whole);
  return value.replace(BRACES, (match, reference: string | undefined) => {
    if (reference !== undefined) return textOf(reference.trim(), valueOf(reference));
    return match === '{{' ? fail('has {{ with no }}; write \\{{ to keep the braces') : '{{';
  });
}

function lookUp(params: JsonObject, name: string): unknown {
  const path = parsePath(name);
  return path?.every((step) => typeof step !== 'object') ? valuesAt(params, path)[0] : undefined;
}

function slugOf(text: string): string {
  return (text.toLowerCase().match(/[a-z0-9]+/g) ?? []).join('-');
}
