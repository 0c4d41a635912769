// Kinds that the cluster does not serve: those that the app's own CRDs and APIServices will bring, and mistakes. Pure.

import type { Problem } from '../../base/errors.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { STANDARD_VERBS, type Resource } from '../../kube/resource.ts';
import { at, listAt, own, stringAt } from '../../objects/data/values.ts';
import {
  API_SERVICE,
  CRD,
  isBuiltInGroup,
  joinApiVersion,
  keyFor,
  kindKeyOf,
  splitApiVersion,
} from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { problemAt, type PreparedObject } from '../model/desired-object.ts';
import type { Inventory } from '../model/inventory.ts';

/** The keys of the CRD and the APIService that could serve a resource. The server requires these names. */
export function providerKeys(resource: Resource): string[] {
  return [crdKeyOf(resource), keyFor(API_SERVICE, '', `${resource.version}.${resource.group}`)];
}

export function crdKeyOf({ group, plural }: Resource): string {
  return keyFor(CRD, '', `${plural}.${group}`);
}

export function servedVersionsOf(crd: KubeObject): string[] {
  return listAt(crd, 'spec.versions').flatMap((entry) =>
    own(entry, 'served') === true ? (stringAt(entry, 'name') ?? []) : [],
  );
}

function definitionOf(
  { apiVersion, kind }: KubeObject,
  definitions: readonly PreparedObject[],
): KubeObject | undefined {
  const { group, version } = splitApiVersion(apiVersion);
  const inGroup = definitions.map(({ object }) => object).filter((object) => at(object, 'spec.group') === group);
  return (
    inGroup.find((object) => kindKeyOf(object) === CRD && at(object, 'spec.names.kind') === kind) ??
    inGroup.find(
      (object) =>
        kindKeyOf(object) === API_SERVICE && at(object, 'spec.version') === version && at(object, 'spec.service'),
    )
  );
}

/** The resource that an object will have once the app's definitions have been applied. */
export function promisedResource(
  object: KubeObject,
  definitions: readonly PreparedObject[],
  discovery: Discovery,
): Resource | undefined {
  const definition = definitionOf(object, definitions);
  if (!definition) return undefined;
  const groupVersion = splitApiVersion(object.apiVersion);
  const promised = { ...groupVersion, kind: object.kind, verbs: STANDARD_VERBS, hasStatus: false };
  if (kindKeyOf(definition) === CRD) {
    if (!servedVersionsOf(definition).includes(groupVersion.version)) return undefined;
    const plural = stringAt(definition, 'spec.names.plural') ?? '';
    return { ...promised, plural, namespaced: at(definition, 'spec.scope') === 'Namespaced' };
  }
  const isAnswering = discovery.kinds().some((other) => joinApiVersion(other) === object.apiVersion);
  // An APIService does not list its kinds. The real resource is looked up again before the write.
  return isAnswering ? undefined : { ...promised, plural: '', namespaced: true };
}

/** The kinds for whose objects an operator makes a CRD. */
export const TEMPLATE_KINDS = /^(ConstraintTemplate|CompositeResourceDefinition)$/;

/** The Gatekeeper template or the Crossplane definition that describes an object's kind. */
export function templateOf(object: KubeObject, templates: readonly PreparedObject[]): KubeObject | undefined {
  const { group } = splitApiVersion(object.apiVersion);
  const describes = (template: KubeObject): boolean =>
    template.kind === 'ConstraintTemplate'
      ? group === 'constraints.gatekeeper.sh' && at(template, 'spec.crd.spec.names.kind') === object.kind
      : group === at(template, 'spec.group') &&
        [at(template, 'spec.names.kind'), at(template, 'spec.claimNames.kind')].includes(object.kind);
  return templates.find((template) => describes(template.object))?.object;
}

/** A stand-in for a custom kind that somebody else may yet install. Undefined if it looks like a mistake instead. */
export function guessedResource(
  object: KubeObject,
  definitions: readonly PreparedObject[],
  discovery: Discovery,
  inventory: Inventory | undefined,
): Resource | undefined {
  const [groupVersion, kind] = [splitApiVersion(object.apiVersion), kindKeyOf(object)];
  if (isBuiltInGroup(groupVersion.group) || !groupVersion.group.includes('.')) return undefined;
  if (discovery.versionsOf(kind).length > 0 || definitionOf(object, definitions)) return undefined;
  const namespaced = !inventory?.has(keyFor(kind, '', object.metadata.name));
  return { ...groupVersion, kind: object.kind, plural: '', namespaced, verbs: STANDARD_VERBS, hasStatus: false };
}

export function unknownKind(
  item: PreparedObject,
  definitions: readonly PreparedObject[],
  discovery: Discovery,
): Problem {
  const { apiVersion, kind } = item.object;
  if (discovery.unavailable.includes(apiVersion)) {
    const message = `the API ${apiVersion} is registered, but does not answer`;
    return problemAt(item, ['apiVersion'], 'ApiUnavailable', message, '`kubectl get apiservices` shows why');
  }
  const definition = definitionOf(item.object, definitions);
  if (definition && kindKeyOf(definition) === CRD) {
    const hint = `use one of: ${servedVersionsOf(definition).join(', ')}`;
    return problemAt(item, ['apiVersion'], 'KindNotServed', `its CRD does not serve ${apiVersion}`, hint);
  }
  const similar = discovery.kinds().filter((other) => other.kind.toLowerCase() === kind.toLowerCase());
  const served = similar.map((other) => `${other.kind} in ${joinApiVersion(other)}`).join(' and ');
  const hint = served ? `the cluster serves ${served}` : 'check the spelling, or add its CRD to the app';
  const field = similar[0]?.kind === kind ? 'apiVersion' : 'kind';
  return problemAt(item, [field], 'KindNotServed', `the cluster has no kind ${kind} in ${apiVersion}`, hint);
}
