import { TrueupError } from '../base/errors.ts';
import type { KubeObject, ObjectMeta, ObjectRef, OwnerReference } from './types.ts';

export type GroupKind = Pick<ObjectRef, 'group' | 'kind'>;

export const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';
export const API_SERVICE = 'APIService.apiregistration.k8s.io';

export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: slash < 0 ? '' : apiVersion.slice(0, slash), version: apiVersion.slice(slash + 1) };
}

export function joinApiVersion({ group, version }: { group: string; version: string }): string {
  return group ? `${group}/${version}` : version;
}

/** `Deployment.apps`, or a bare `Service` for the core group, as the ApplySet specification spells kinds. */
export function kindKey({ group, kind }: GroupKind): string {
  return group ? `${kind}.${group}` : kind;
}

export function kindKeyOf({ apiVersion, kind }: { apiVersion: string; kind: string }): string {
  return kindKey({ group: splitApiVersion(apiVersion).group, kind });
}

export function parseKindKey(key: string): GroupKind {
  const dot = key.indexOf('.');
  return dot < 0 ? { group: '', kind: key } : { group: key.slice(dot + 1), kind: key.slice(0, dot) };
}

/** The plural resource name, by the rules that Kubernetes' own kinds follow. */
export function pluralOf(kind: string): string {
  const singular = kind.toLowerCase();
  if (singular === 'endpoints') return singular;
  return /(s|x|ch|sh)$/.test(singular) ? `${singular}es` : singular.replace(/(?<![aeiou])y$/, 'ie') + 's';
}

/** Whether a person who wrote `text` means this kind: in any case, singular or plural, with or without its group. */
export function isKindCalled({ group, kind }: GroupKind, text: string): boolean {
  const written = parseKindKey(text.toLowerCase());
  return (
    [kind.toLowerCase(), pluralOf(kind)].includes(written.kind) && (written.group === '' || written.group === group)
  );
}

export function refTo(
  { group, kind }: GroupKind,
  { namespace, name }: Pick<ObjectMeta, 'namespace' | 'name'>,
): ObjectRef {
  return { group, kind, namespace: namespace ?? '', name };
}

export function refOf(object: KubeObject): ObjectRef {
  return refTo({ group: splitApiVersion(object.apiVersion).group, kind: object.kind }, object.metadata);
}

export function refKey(ref: ObjectRef): string {
  return keyFor(kindKey(ref), ref.namespace, ref.name);
}

export function objectKey(object: KubeObject): string {
  return refKey(refOf(object));
}

export function keyFor(kind: string, namespace: string, name: string): string {
  return `${kind}/${namespace}/${name}`;
}

export function parseRefKey(key: string): ObjectRef {
  const parts = key.split('/');
  const { group, kind } = parseKindKey(parts[0] ?? '');
  return { group, kind, namespace: parts[1] ?? '', name: parts[2] ?? '' };
}

export function controllerOf(metadata: ObjectMeta): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isDnsLabel(name: string): boolean {
  return /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name);
}

/** Returns `name` if it is a DNS label, and throws otherwise. `what` words the error, such as "an app". */
export function checkName(name: string, what: string): string {
  if (typeof name === 'string' && isDnsLabel(name)) return name;
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `${JSON.stringify(name)} is not a valid name for ${what}`,
    hint: 'use at most 63 lower-case letters, digits and dashes',
  });
}

const BUILT_IN_GROUP =
  /^(|apps|autoscaling|batch|policy|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io)$/;

export function isBuiltInGroup(group: string): boolean {
  return BUILT_IN_GROUP.test(group);
}

/** A Namespace or a CRD: deleting it deletes every object in it. */
export function isContainer(kind: string): boolean {
  return kind === 'Namespace' || kind === CRD;
}
