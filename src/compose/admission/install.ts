// What an installation needs in order to serve admission hooks. Pure.

import { NAMESPACES, SECRETS, STANDARD_VERBS, type Resource } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import {
  compactRules,
  installationLabels,
  RBAC,
  READ_VERBS,
  type Installation,
  type PolicyRule,
} from '../../runtime/index.ts';
import { CONTAINER_PORT } from './address.ts';
import { secretNameFor } from './certificates.ts';
import type { AdmissionHook } from './hook.ts';
import { configurationNameFor, CONFIGURATIONS, SERVICE_PORT } from './webhooks.ts';

export const CLUSTER_ROLES: Resource = {
  group: RBAC,
  version: 'v1',
  kind: 'ClusterRole',
  plural: 'clusterroles',
  namespaced: false,
  verbs: STANDARD_VERBS,
  hasStatus: false,
};

interface AdmissionInstallation extends Pick<Installation, 'rules' | 'webhookPort' | 'rollout'> {
  readonly objects: KubeObject[];
}

/** `namespace` is the only one that the process works in. */
export function admissionInstallation(
  hooks: readonly AdmissionHook[],
  service: { readonly namespace: string; readonly name: string },
  namespace = '',
): AdmissionInstallation {
  const [name, labels] = [configurationNameFor(service), installationLabels(service.name)];
  const metadata = { ...service, labels };
  const writing = [...READ_VERBS, 'create', 'patch', 'update'];
  // The configurations have a ClusterRole to themselves, which owns them. So they go when it is pruned or deleted.
  const clusterRules: PolicyRule[] = [
    ...Object.values(CONFIGURATIONS).map((resource) => ({
      resource,
      namespace: '',
      name,
      verbs: [...writing, 'delete'],
    })),
    { resource: CLUSTER_ROLES, namespace: '', name, verbs: ['get'] },
  ];
  const takesDeletions = hooks.some(({ operations }) => operations.includes('DELETE'));
  return {
    webhookPort: CONTAINER_PORT,
    // A standby is ready too, so there is always one that answers.
    rollout: { replicas: 2, strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } },
    rules: [
      { resource: SECRETS, namespace: service.namespace, name: secretNameFor(service), verbs: writing },
      ...(takesDeletions
        ? [{ resource: NAMESPACES, namespace, ...(namespace && { name: namespace }), verbs: ['get'] }]
        : []),
    ],
    objects: [
      { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata: { name, labels }, rules: compactRules(clusterRules) },
      {
        apiVersion: `${RBAC}/v1`,
        kind: 'ClusterRoleBinding',
        metadata: { name, labels },
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
        subjects: [{ kind: 'ServiceAccount', ...service }],
      },
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata,
        spec: { selector: labels, ports: [{ name: 'webhooks', port: SERVICE_PORT, targetPort: 'webhooks' }] },
      },
      {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata,
        spec: { selector: { matchLabels: labels }, maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' },
      },
    ].map((object) => JSON.parse(JSON.stringify(object)) as KubeObject),
  };
}
