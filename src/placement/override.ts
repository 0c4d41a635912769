// One override on one object.

import jsonPatch, { type Operation } from 'fast-json-patch';
import { formatPath } from '../objects/data/path.ts';
import { copyOf, equal, isMap, listAt, own, put, stringAt, type JsonObject } from '../objects/data/values.ts';
import { fieldsWhere, hiddenPathsOf, hiddenValuesOf, withHiddenFields } from '../objects/hidden-fields.ts';
import { kindKeyOf } from '../objects/identity.ts';
import { listKeyFor } from '../objects/merging/three-way.ts';
import { podTemplateOf } from '../objects/pods.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  APP_ANNOTATION,
  COMPONENT_ANNOTATION,
  COMPONENT_NEEDS_ANNOTATION,
  DIGEST_ANNOTATION,
  PART_OF_LABEL,
} from '../objects/well-known.ts';
import type { ImageOverride, OverrideRule } from './rules.ts';

const IDENTITY = ['name', 'namespace', 'generateName', 'uid', 'resourceVersion', 'managedFields'].map((field) => [
  'metadata',
  field,
]);
const PROJECT_MARKS = [COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION];
const MARKS = [
  ['metadata', 'labels', PART_OF_LABEL],
  ...[APP_ANNOTATION, DIGEST_ANNOTATION, ...PROJECT_MARKS].map((name) => ['metadata', 'annotations', name]),
];

const UNTOUCHABLE = [...IDENTITY, ...MARKS];

const PATCH_FAULTS: Record<string, string> = {
  OPERATION_PATH_UNRESOLVABLE: 'there is nothing at that path',
  OPERATION_FROM_UNRESOLVABLE: 'there is nothing at the `from` path',
  OPERATION_PATH_CANNOT_ADD: 'the parent of that path does not exist',
  OPERATION_VALUE_OUT_OF_BOUNDS: 'the index is past the end of the list',
  OPERATION_VALUE_REQUIRED: 'it has no value',
  OPERATION_FROM_REQUIRED: 'it has no `from` path',
  TEST_OPERATION_FAILED: 'the value is different',
};

/** A changed copy, or why the rule cannot be applied. */
export function override(object: KubeObject, rule: OverrideRule): KubeObject | string {
  let result: unknown = copyOf(object);
  if (rule.image) setImages(result as KubeObject, rule.image);
  if (rule.merge) result = merge(result, copyOf(rule.merge));
  for (const [index, operation] of (rule.jsonPatch ?? []).entries()) {
    try {
      result = jsonPatch.applyOperation(result, copyOf(operation) as unknown as Operation, true).newDocument;
    } catch (error) {
      // The library's own message quotes the whole object, which may be a Secret.
      const fault = PATCH_FAULTS[error instanceof Error ? error.name : ''] ?? 'it is not a valid operation there';
      return `fails at jsonPatch[${index}], ${String(operation.op)} ${String(operation.path)}: ${fault}`;
    }
  }
  if (!isMap(result) || !isMap(result.metadata) || typeof result.apiVersion !== 'string')
    return 'leaves no Kubernetes object';
  const changed = withProjectMarks(result as KubeObject, object);
  // Checked on the result, so that no way of writing the patch gets round it.
  if (kindKeyOf(changed) !== kindKeyOf(object)) return 'may not change the kind or the group';
  const forbidden = UNTOUCHABLE.find((path) => !equal(path.reduce(own, changed), path.reduce(own, object)));
  return forbidden ? `may not change ${formatPath(forbidden)}` : stillHidden(changed, object);
}

/** What was hidden stays so, wherever the override has moved or copied it. */
function stillHidden(changed: KubeObject, before: KubeObject): KubeObject {
  const values = new Set(hiddenValuesOf(before).map(String));
  const copies = values.size > 0 ? fieldsWhere(changed, (text) => values.has(text)) : [];
  return withHiddenFields(changed, [...hiddenPathsOf(before), ...copies]);
}

/** Puts back the component's annotations. trueup added those, so an override that replaces all annotations does not mean them. */
function withProjectMarks(changed: KubeObject, { metadata: { annotations = {} } }: KubeObject): KubeObject {
  const marks = Object.entries(annotations).filter(([name]) => PROJECT_MARKS.includes(name));
  if (marks.length > 0 && isMap(changed.metadata.annotations ?? {}))
    changed.metadata.annotations = { ...Object.fromEntries(marks), ...changed.metadata.annotations };
  return changed;
}

/** Null removes a field, and `$patch: delete` a list's item. */
function merge(value: unknown, patch: unknown): unknown {
  if (isMap(patch)) {
    const merged: JsonObject = isMap(value) ? value : {};
    for (const [key, item] of Object.entries(patch)) {
      if (item === null) delete merged[key];
      else put(merged, key, merge(own(merged, key), item));
    }
    return merged;
  }
  if (!Array.isArray(patch)) return patch;
  const isRemoval = (item: unknown): boolean => own(item, '$patch') === 'delete';
  const keyOf = Array.isArray(value) && patch.length > 0 ? listKeyFor([value, patch]) : undefined;
  if (!keyOf) return patch.filter((item) => !isRemoval(item));
  const items = new Map((value as unknown[]).map((item) => [keyOf(item), item]));
  for (const item of patch) {
    if (isRemoval(item)) items.delete(keyOf(item));
    else items.set(keyOf(item), merge(items.get(keyOf(item)), item));
  }
  return [...items.values()];
}

function setImages(workload: KubeObject, wanted: ImageOverride): void {
  const spec = own(podTemplateOf(workload), 'spec');
  for (const container of [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')].filter(isMap)) {
    const image = stringAt(container, 'image');
    if (image && (wanted.container ?? container.name) === container.name)
      container.image = withImageParts(image, wanted);
  }
}

const IMAGE = /^(?:(localhost|[^/]*[.:][^/]*)\/)?([^:@]+)(?::([^@]+))?(?:@(.+))?$/;

/** An empty string removes that part of the image. A digest decides what runs, so a new tag takes the old digest away. */
export function withImageParts(image: string, wanted: ImageOverride): string {
  const [, oldRegistry, oldRepository, oldTag, oldDigest] = IMAGE.exec(image) ?? [];
  if (!oldRepository || ![undefined, oldRepository, `${oldRegistry}/${oldRepository}`].includes(wanted.from))
    return image;
  const {
    registry = oldRegistry,
    repository = oldRepository,
    tag = oldTag,
    digest = wanted.tag ? undefined : oldDigest,
  } = wanted;
  return `${registry ? `${registry}/` : ''}${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;
}
