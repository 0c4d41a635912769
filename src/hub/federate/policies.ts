// Which policies apply to a source. Pure.

import { controllerOf, CRD, isBuiltInGroup, kindKeyOf, splitApiVersion } from '../../objects/identity.ts';
import { isOwnRecord } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { selectsObject } from '../../placement/index.ts';
import { HUB_GROUP, HUB_KINDS, MANAGED_LABEL, type HubPolicy } from '../api/types.ts';
import { HUB_NAME, HUB_NAMESPACE } from '../identity.ts';

const groupOf = (apiVersion: string): string => splitApiVersion(apiVersion).group;

/** True for what each cluster creates for itself, and for trueup's own records, the hub itself and any hub's copies. */
export function isNeverPropagated(object: KubeObject): boolean {
  const { name, namespace, labels } = object.metadata;
  const controller = controllerOf(object.metadata);
  if (labels?.[MANAGED_LABEL] || groupOf(object.apiVersion) === HUB_GROUP) return true;
  if (namespace === HUB_NAMESPACE || labels?.['app.kubernetes.io/instance'] === HUB_NAME) return true;
  if (controller && isBuiltInGroup(groupOf(controller.apiVersion))) return true;
  switch (kindKeyOf(object)) {
    case 'Namespace':
      return name === HUB_NAMESPACE;
    case CRD:
      return HUB_KINDS.some(({ plural }) => name === `${plural}.${HUB_GROUP}`);
    case 'ServiceAccount':
      return name === 'default';
    case 'ConfigMap':
      return name === 'kube-root-ca.crt';
    default:
      return isOwnRecord(object);
  }
}

/** Compares a selector's group and not its version, since an object is the same in every version of its kind. */
export function policyMatches({ metadata: { namespace }, spec }: HubPolicy, object: KubeObject): boolean {
  if (namespace !== undefined && namespace !== object.metadata.namespace) return false;
  const resources = spec.resources?.map((selector) =>
    selector.apiVersion && groupOf(selector.apiVersion) === groupOf(object.apiVersion)
      ? { ...selector, apiVersion: object.apiVersion }
      : selector,
  );
  return selectsObject({ resources }, object, '');
}

/** Sorted with the winner last: the higher priority wins, then a namespaced policy, then the name that sorts first. */
export function matchingPolicies<Shape extends HubPolicy>(policies: readonly Shape[], object: KubeObject): Shape[] {
  return policies
    .filter((policy) => policyMatches(policy, object))
    .sort(
      (a, b) =>
        (a.spec.priority ?? 0) - (b.spec.priority ?? 0) ||
        Number(Boolean(a.metadata.namespace)) - Number(Boolean(b.metadata.namespace)) ||
        (a.metadata.name < b.metadata.name ? 1 : -1),
    );
}
