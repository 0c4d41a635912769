// What can be said to be wrong with an object without asking a server. No message quotes a value: it may be secret.

import { nearest } from '../base/nearest.ts';
import { ALLOW_ANNOTATION, ciphertextIn } from './ciphertext.ts';
import { isDnsLabel } from './identity.ts';
import {
  COMPONENT_ANNOTATION,
  COMPONENT_NEEDS_ANNOTATION,
  DEPENDS_ON_ANNOTATION,
  IGNORE_ANNOTATION,
  KEEP_ANNOTATION,
  PROTECT_ANNOTATION,
  RESTART_ANNOTATION,
  UPDATE_ANNOTATION,
} from './well-known.ts';
import { formatPath, parsePath, splitPaths, type Path } from './data/path.ts';
import { describeType, isMap, own, type Fields } from './data/values.ts';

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
  DEPENDS_ON_ANNOTATION,
  RESTART_ANNOTATION,
  COMPONENT_ANNOTATION,
  COMPONENT_NEEDS_ANNOTATION,
];
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;

export function validateObject(object: Fields): FieldError[] {
  const encrypted = ciphertextIn(object);
  const hint = `name the encrypted file itself as a source; or if this is meant, annotate it ${ALLOW_ANNOTATION}: "true"`;
  if (encrypted) return [fieldError(encrypted, 'is still encrypted by SOPS', hint)];
  const metadata = own(object, 'metadata');
  if (!(metadata ?? object.kind ?? object.apiVersion))
    return [
      {
        code: 'NotAnObject',
        path: [],
        message: 'has no apiVersion, kind or metadata, so it is no Kubernetes object',
        hint: "a chart's values are given as parameters",
      },
    ];
  const errors = [...validateIdentity(object), ...validateAnnotations(own(metadata, 'annotations'))];
  const stringMaps = [
    ['metadata', 'labels'],
    ['metadata', 'annotations'],
  ];
  if (object.apiVersion === 'v1' && object.kind === 'Secret') stringMaps.push(['data'], ['stringData']);
  if (object.apiVersion === 'v1' && object.kind === 'ConfigMap') stringMaps.push(['data'], ['binaryData']);
  for (const path of stringMaps) {
    const map = path.reduce<unknown>(own, object);
    const encoded = path[0] === (object.kind === 'Secret' ? 'data' : 'binaryData');
    // A bad key may be part of a value that YAML cut at a comma, so it is not quoted.
    const hasBadKey =
      object.kind === 'Secret' &&
      path.length === 1 &&
      isMap(map) &&
      Object.keys(map).some((key) => !/^[\w.-]+$/.test(key));
    if (hasBadKey)
      errors.push(
        fieldError(path, 'has a key with characters other than letters, digits, - _ and .', 'a value may need quotes'),
      );
    else if (map !== undefined && map !== null) errors.push(...validateStringMap(map, path, encoded));
  }
  return errors;
}

function fieldError(path: Path, detail: string, hint?: string): FieldError {
  return { path, message: `${formatPath(path)} ${detail}`, ...(hint && { hint }) };
}

function notAString(path: Path, value: unknown): FieldError {
  if (value === undefined || value === null || value === '') return fieldError(path, 'is missing');
  return fieldError(
    path,
    `must be a string, but is ${describeType(value)}`,
    typeof value === 'object' ? undefined : 'put it in quotes',
  );
}

function validateIdentity({ apiVersion, kind, metadata }: Fields): FieldError[] {
  const errors: FieldError[] = [];
  const require = (path: Path, value: unknown, valid: (text: string) => boolean, detail: string): void => {
    if (typeof value !== 'string' || value === '') errors.push(notAString(path, value));
    else if (!valid(value)) errors.push(fieldError(path, detail));
  };
  require(['apiVersion'], apiVersion, (text) =>
    /^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9-]+$/.test(text), 'must look like v1 or apps/v1');
  require(['kind'], kind, (text) => /^[A-Za-z][A-Za-z0-9-]*$/.test(text), 'must be one word, such as Deployment');

  const [name, namespace] = [own(metadata, 'name'), own(metadata, 'namespace')];
  if (!name && own(metadata, 'generateName')) {
    const hint = 'set metadata.name: an object with a random name could never be found again';
    errors.push(fieldError(['metadata', 'generateName'], 'is not enough: a name is needed', hint));
  } else {
    require(['metadata', 'name'], name, (text) => !/^\.\.?$|[/%]/.test(text), 'may not be . or .., or contain / or %');
  }
  if (namespace !== undefined && namespace !== null && namespace !== '') {
    require([
      'metadata',
      'namespace',
    ], namespace, isDnsLabel, 'must be at most 63 lower-case letters, digits and dashes');
  }
  return errors;
}

function validateStringMap(map: unknown, path: Path, encoded: boolean): FieldError[] {
  if (!isMap(map)) return [fieldError(path, `must be a map, but is ${describeType(map)}`)];
  const errors: FieldError[] = [];
  for (const key of Object.keys(map)) {
    const value = map[key] ?? '';
    if (typeof value !== 'string') errors.push(notAString([...path, key], value));
    else if (encoded && !isBase64(value)) {
      errors.push(
        fieldError(
          [...path, key],
          'is not base64',
          `plain text goes under ${path[0] === 'data' ? 'stringData' : 'data'}`,
        ),
      );
    }
  }
  return errors;
}

function isBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '');
  return joined.length % 4 === 0 && BASE64.test(joined);
}

/** A misspelt safeguard that did nothing would be found out only by the damage. */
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
      return ['true', 'false'].includes(value) ? undefined : 'must be "true" or "false"';
    case UPDATE_ANNOTATION:
      return ['in-place', 'recreate', 'on-delete'].includes(value)
        ? undefined
        : 'must be in-place, recreate or on-delete';
    case IGNORE_ANNOTATION:
      return splitPaths(value).map(ignoredPathError).find(Boolean);
    default: {
      const meant = key.startsWith('trueup.') && !KNOWN.includes(key) ? nearest(key, KNOWN, 2) : undefined;
      return meant && `is not one of trueup's; did you mean ${meant}?`;
    }
  }
}

function ignoredPathError(text: string): string | undefined {
  const path = parsePath(text);
  if (!path) return `has a path that cannot be read: ${text}`;
  const [first, second] = path;
  const isIdentity =
    first === 'metadata'
      ? second === undefined || second === 'name' || second === 'namespace'
      : typeof first !== 'string' || first === 'kind' || first === 'apiVersion';
  return isIdentity ? `cannot ignore ${text}, which identifies the object` : undefined;
}
