import { EVERY_ITEM, valuesAt } from './data/path.ts';
import { at, stringAt } from './data/values.ts';
import { API_SERVICE, keyFor, kindKeyOf } from './identity.ts';
import { podReferences, podTemplateOf } from './pods.ts';
import type { KubeObject } from './types.ts';

const RBAC = 'rbac.authorization.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io';
const STORAGE_CLASS = 'StorageClass.storage.k8s.io';

/** The keys of the objects that this one names, and that should exist before it does. */
export function referencesOf(object: KubeObject): string[] {
  const namespace = object.metadata.namespace ?? '';
  const named = (kind: string, where: string, name: unknown): string[] =>
    typeof name === 'string' ? [keyFor(kind, where, name)] : [];

  const template = podTemplateOf(object);
  if (template) {
    const classes = valuesAt(object, ['spec', 'volumeClaimTemplates', EVERY_ITEM, 'spec', 'storageClassName']);
    return [...podReferences(template.spec, namespace), ...classes.flatMap((name) => named(STORAGE_CLASS, '', name))];
  }
  switch (kindKeyOf(object)) {
    case `RoleBinding.${RBAC}`:
    case `ClusterRoleBinding.${RBAC}`: {
      // Unless the caller may bind any role, the server reads the role to see that the caller has its permissions.
      const kind = stringAt(object, 'roleRef.kind');
      return named(`${kind}.${RBAC}`, kind === 'Role' ? namespace : '', at(object, 'roleRef.name'));
    }
    case 'PersistentVolumeClaim':
      return [
        ...named(STORAGE_CLASS, '', at(object, 'spec.storageClassName')),
        ...named('PersistentVolume', '', at(object, 'spec.volumeName')),
      ];
    case 'Secret':
      // The token controller deletes a token whose account does not exist.
      return named('ServiceAccount', namespace, object.metadata.annotations?.['kubernetes.io/service-account.name']);
    case `ValidatingAdmissionPolicyBinding.${ADMISSION}`:
      return named(`ValidatingAdmissionPolicy.${ADMISSION}`, '', at(object, 'spec.policyName'));
    default:
      return servicesBehind(object);
  }
}

/** The keys of the Services that the API server calls because of this object. */
export function servicesBehind(object: KubeObject): string[] {
  const kind = kindKeyOf(object);
  if (kind !== API_SERVICE && !isWebhookConfiguration(kind)) return [];
  const path = kind === API_SERVICE ? ['spec', 'service'] : ['webhooks', EVERY_ITEM, 'clientConfig', 'service'];
  return valuesAt(object, path).map((service) =>
    keyFor('Service', stringAt(service, 'namespace') ?? '', stringAt(service, 'name') ?? ''),
  );
}

export function isWebhookConfiguration(kind: string): boolean {
  return kind === `ValidatingWebhookConfiguration.${ADMISSION}` || kind === `MutatingWebhookConfiguration.${ADMISSION}`;
}
