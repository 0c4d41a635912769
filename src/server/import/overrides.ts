// Kustomize's patches and images, which both tools take, as an App's overrides. Pure.

import { attempt } from '../../base/errors.ts';
import { isMap, mapAt, omit, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { isBuiltInGroup, kindKeyOf, parseKindKey } from '../../objects/identity.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { AppOverride } from './draft.ts';
import type { Field } from './field.ts';
import { resourcesFor, type Resources } from './selectors.ts';

/** An object with this mark is neither applied nor pruned. */
const LEFT_OUT = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' } } };

export function leavingOut(resources: Resources): AppOverride {
  return { resources, merge: LEFT_OUT };
}

/** `entry` has `patch`, and perhaps `target`. */
export function patchOverrides(entry: Field): AppOverride[] {
  const [patch, target] = [entry.at('patch'), entry.at('target')];
  const text = patch.text() ?? '';
  const targeted = target.isSet ? resourcesFor(target, 'suspend') : undefined;
  if (target.isSet && !targeted) return [];
  const documents = attempt(() => parseDocuments(text, ''));
  if (!documents) return patch.drop('it is not valid YAML', 'suspend') ?? [];
  return documents.flatMap(({ value }) => {
    const resources = targeted ?? namedIn(value);
    if (!resources) return patch.drop('it does not say which object it is for', 'suspend') ?? [];
    if (Array.isArray(value)) return jsonPatchOverride(patch, resources, value) ?? [];
    if (isMap(value)) return mergeOverride(patch, resources, value) ?? [];
    return patch.drop('it is neither a list of operations nor an object', 'suspend') ?? [];
  });
}

function namedIn(patch: unknown): Resources | undefined {
  const paths = ['apiVersion', 'kind', 'metadata.namespace', 'metadata.name'];
  const [apiVersion = '', kind, namespace, name] = paths.map((path) => stringAt(patch, path));
  return kind && name ? [{ kind: kindKeyOf({ apiVersion, kind }), namespace, name }] : undefined;
}

function jsonPatchOverride(patch: Field, resources: Resources, operations: unknown[]): AppOverride | undefined {
  if (operations.some((one) => /^\/(kind|metadata\/name(space)?)$/.test(stringAt(one, 'path') ?? '')))
    return patch.drop("an override cannot change an object's kind, name or namespace", 'suspend');
  return { resources, jsonPatch: operations as AppOverride['jsonPatch'] };
}

function mergeOverride(patch: Field, resources: Resources, object: JsonObject): AppOverride | undefined {
  if (object.$patch === 'delete') return leavingOut(resources);
  const metadata = omit(mapAt(object, 'metadata'), ['name', 'namespace']);
  const body = omit(object, ['apiVersion', 'kind', 'metadata']);
  const merge = Object.keys(metadata).length > 0 ? { metadata, ...body } : body;
  if (hasDirective(merge)) return patch.drop('of the $ directives, an App knows only `$patch: delete`', 'suspend');
  const isCustom = resources.some(({ kind = '' }) => !isBuiltInGroup(parseKindKey(kind).group));
  if (isCustom && hasListOfMaps(merge))
    patch.remark('has a list that Kustomize replaces, and that an App may merge by its keys', 'manual');
  return { resources, merge };
}

function hasDirective(value: unknown, isItem = false): boolean {
  if (Array.isArray(value)) return value.some((item) => hasDirective(item, true));
  const entries = Object.entries(isMap(value) ? value : {});
  if (isItem && own(value, '$patch') === 'delete') return false;
  return entries.some(
    ([key, item]) => /^\$(patch|retainKeys|setElementOrder|deleteFrom)/.test(key) || hasDirective(item),
  );
}

function hasListOfMaps(value: unknown): boolean {
  return Array.isArray(value) ? value.some(isMap) : isMap(value) && Object.values(value).some(hasListOfMaps);
}

type ImageChange = Readonly<Record<'name' | 'newName' | 'newTag' | 'digest', string | undefined>>;

export function imageOverride({ name, newName, newTag, digest }: ImageChange): AppOverride {
  const [, registry = '', repository] = /^(?:(localhost|[^/]*[.:][^/]*)\/)?(.+)$/.exec(newName ?? '') ?? [];
  // In Kustomize, a digest takes the old tag away.
  return { image: { from: name, ...(repository && { registry, repository }), tag: newTag ?? (digest && ''), digest } };
}
