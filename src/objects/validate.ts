// The checks on an object that need no server. No message quotes a value: it may be secret.

import { nearest } from '../base/nearest.ts';
import { ALLOW_ANNOTATION, ciphertextIn } from './ciphertext.ts';
import { formatPath, parsePath, splitPaths, type Path } from './data/path.ts';
import { at, describeType, isMap, own, type JsonObject } from './data/values.ts';
import { DELETE_POLICIES, integerIn, OWN_EVENTS, wordsIn } from './hooks.ts';
import { isDnsLabel } from './identity.ts';
import {
  COMPONENT_ANNOTATION,
  COMPONENT_NEEDS_ANNOTATION,
  DEPENDS_ON_ANNOTATION,
  HIDDEN_ANNOTATION,
  HOOK_ANNOTATION,
  HOOK_DELETE_ANNOTATION,
  HOOK_WEIGHT_ANNOTATION,
  IGNORE_ANNOTATION,
  IGNORE_MANAGERS_ANNOTATION,
  KEEP_ANNOTATION,
  PROTECT_ANNOTATION,
  RESTART_ANNOTATION,
  SHARED_ANNOTATION,
  UPDATE_ANNOTATION,
} from './well-known.ts';

/** Something wrong at one place in an object. */
export interface FieldError {
  /** Only where the problem is more specific than an invalid object. */
  readonly code?: string;
  readonly path: Path;
  readonly message: string;
  readonly hint?: string;
}

const KNOWN = [
  KEEP_ANNOTATION,
  PROTECT_ANNOTATION,
  UPDATE_ANNOTATION,
  IGNORE_ANNOTATION,
  IGNORE_MANAGERS_ANNOTATION,
  HIDDEN_ANNOTATION,
  DEPENDS_ON_ANNOTATION,
  RESTART_ANNOTATION,
  COMPONENT_ANNOTATION,
  COMPONENT_NEEDS_ANNOTATION,
  SHARED_ANNOTATION,
  HOOK_ANNOTATION,
  HOOK_WEIGHT_ANNOTATION,
  HOOK_DELETE_ANNOTATION,
];
const API_VERSION = /^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9-]+$/;
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;

export function validateObject(object: JsonObject): FieldError[] {
  const encrypted = ciphertextIn(object);
  const hint = `name the encrypted file itself as a source; or if this is intended, annotate it ${ALLOW_ANNOTATION}: "true"`;
  if (encrypted) return [fieldError(encrypted, 'is still encrypted by SOPS', hint)];
  const metadata = own(object, 'metadata');
  if (!(metadata ?? object.kind ?? object.apiVersion)) {
    const message = 'has no apiVersion, kind or metadata, so it is not a Kubernetes object';
    return [
      { code: 'NotAnObject', path: [], message, hint: "if this file holds a chart's values, give them as parameters" },
    ];
  }
  const errors = [...validateIdentity(object), ...validateAnnotations(own(metadata, 'annotations'))];
  const stringMaps = [
    ['metadata', 'labels'],
    ['metadata', 'annotations'],
  ];
  if (object.apiVersion === 'v1' && object.kind === 'Secret') stringMaps.push(['data'], ['stringData']);
  if (object.apiVersion === 'v1' && object.kind === 'ConfigMap') stringMaps.push(['data'], ['binaryData']);
  return [...errors, ...stringMaps.flatMap((path) => validateStringMap(object, path))];
}

function fieldError(path: Path, detail: string, hint?: string): FieldError {
  return { path, message: `${formatPath(path)} ${detail}`, ...(hint && { hint }) };
}

export function notAnObject(value: unknown): string {
  return `expected a Kubernetes object, but found ${describeType(value)}`;
}

function notAString(path: Path, value: unknown): FieldError {
  if (value === undefined || value === null || value === '') return fieldError(path, 'is missing');
  const hint = typeof value === 'object' ? undefined : 'put it in quotes';
  return fieldError(path, `must be a string, but is ${describeType(value)}`, hint);
}

function validateIdentity(object: JsonObject): FieldError[] {
  const check = (path: string, isValid: (text: string) => boolean, detail: string): FieldError[] => {
    const value = at(object, path);
    if (typeof value !== 'string' || value === '') return [notAString(path.split('.'), value)];
    return isValid(value) ? [] : [fieldError(path.split('.'), detail)];
  };
  const hint =
    'set metadata.name: trueup generates a name only for a Job, a Pod, a custom resource or a hook of an app';
  return [
    check('apiVersion', (text) => API_VERSION.test(text), 'must look like v1 or apps/v1'),
    check('kind', (text) => /^[A-Za-z][A-Za-z0-9-]*$/.test(text), 'must be one word, such as Deployment'),
    !at(object, 'metadata.name') && at(object, 'metadata.generateName')
      ? [fieldError(['metadata', 'generateName'], 'cannot be used for this kind, which needs metadata.name', hint)]
      : check('metadata.name', (text) => !/^\.\.?$|[/%]/.test(text), 'may not be . or .., or contain / or %'),
    (at(object, 'metadata.namespace') ?? '') === ''
      ? []
      : check('metadata.namespace', isDnsLabel, 'must be at most 63 lower-case letters, digits and dashes'),
  ].flat();
}

function validateStringMap(object: JsonObject, path: readonly string[]): FieldError[] {
  const map = path.reduce<unknown>(own, object) ?? {};
  if (!isMap(map)) return [fieldError(path, `must be a map, but is ${describeType(map)}`)];
  // A Secret's bad key may be part of a value that YAML cut at a comma, so it is not quoted.
  if (object.kind === 'Secret' && path.length === 1 && Object.keys(map).some((key) => !/^[\w.-]+$/.test(key)))
    return [
      fieldError(path, 'has a key with characters other than letters, digits, - _ and .', 'a value may need quotes'),
    ];
  const [encoded, plain] = object.kind === 'Secret' ? ['data', 'stringData'] : ['binaryData', 'data'];
  return Object.keys(map).flatMap((key) => {
    const value = map[key] ?? '';
    if (typeof value !== 'string') return notAString([...path, key], value);
    const isValid = path[0] !== encoded || isBase64(value);
    return isValid ? [] : fieldError([...path, key], 'is not base64', `plain text goes under ${plain}`);
  });
}

function isBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '');
  return joined.length % 4 === 0 && BASE64.test(joined);
}

/** Checks trueup's own annotations: a misspelt `keep` or `protect` would silently protect nothing. */
function validateAnnotations(annotations: unknown): FieldError[] {
  if (!isMap(annotations)) return [];
  return Object.entries(annotations).flatMap(([key, value]) => {
    const detail = typeof value === 'string' ? annotationError(key, value) : undefined;
    return detail ? [fieldError(['metadata', 'annotations', key], detail)] : [];
  });
}

function annotationError(key: string, value: string): string | undefined {
  switch (key) {
    case KEEP_ANNOTATION:
    case PROTECT_ANNOTATION:
    case RESTART_ANNOTATION:
    case SHARED_ANNOTATION:
      return ['true', 'false'].includes(value) ? undefined : 'must be "true" or "false"';
    case UPDATE_ANNOTATION:
      return ['in-place', 'recreate', 'on-delete'].includes(value)
        ? undefined
        : 'must be in-place, recreate or on-delete';
    case HOOK_ANNOTATION:
      return listError(value, Object.keys(OWN_EVENTS));
    case HOOK_DELETE_ANNOTATION:
      return listError(value, DELETE_POLICIES);
    case HOOK_WEIGHT_ANNOTATION:
      return integerIn(value) === undefined ? 'must be a whole number' : undefined;
    case IGNORE_ANNOTATION:
      return splitPaths(value).map(ignoredPathError).find(Boolean);
    case HIDDEN_ANNOTATION:
      return splitPaths(value).every(parsePath) ? undefined : 'has a path that cannot be read';
    default: {
      const meant = key.startsWith('trueup.') && !KNOWN.includes(key) ? nearest(key, KNOWN, 2) : undefined;
      return meant && `is not one of trueup's; did you mean ${meant}?`;
    }
  }
}

function listError(list: string, known: readonly string[]): string | undefined {
  return wordsIn(list).every((word) => known.includes(word)) ? undefined : `must be one or more of ${known.join(', ')}`;
}

export function ignoredPathError(text: string): string | undefined {
  const path = parsePath(text);
  if (!path) return `has a path that cannot be read: ${text}`;
  const [first, second] = path;
  const isIdentity =
    first === 'metadata'
      ? second === undefined || second === 'name' || second === 'namespace'
      : typeof first !== 'string' || first === 'kind' || first === 'apiVersion';
  return isIdentity ? `cannot ignore ${text}, which identifies the object` : undefined;
}
