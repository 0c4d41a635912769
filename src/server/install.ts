// The manifests that run the server inside its cluster. Pure.

import { withSchemaDigest } from '../engine/index.ts';
import { EVENTS, LEASES, STANDARD_VERBS } from '../kube/resource.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  compactRules,
  installationLabels,
  manifestsFor,
  parseGroupResource,
  RBAC,
  READ_VERBS,
  type PolicyRule,
} from '../runtime/index.ts';
import { serverCrds } from './api/crds.ts';
import { APP_SETS, APPS } from './api/types.ts';
import { SERVER_NAME, SHARD_LEASES } from './options.ts';

interface ServerInstallation {
  readonly namespace: string;
  readonly image: string | undefined;
  readonly flags: readonly string[];
  /** What the process needs besides, for a part that is not the server's own. */
  readonly moreRules?: readonly PolicyRule[] | undefined;
}

const KINDS = [APPS, APP_SETS];

const anywhere = (verbs: readonly string[], ...resources: PolicyRule['resource'][]): PolicyRule[] =>
  resources.map((resource) => ({ resource, namespace: '', verbs }));

export function serverCrdManifests(): KubeObject[] {
  return serverCrds().map(withSchemaDigest);
}

export function serverManifests({ namespace, image, flags, moreRules = [] }: ServerInstallation): KubeObject[] {
  const ownKinds = KINDS.flatMap(({ group, plural }) =>
    ['', '/status', '/finalizers'].map((subresource) => ({ group, plural: plural + subresource })),
  );
  const rules = [
    // One watch serves each kind. Its results go only to the Apps whose own identity may list them.
    ...anywhere(READ_VERBS, { group: '*', plural: '*' }),
    ...anywhere(['impersonate'], parseGroupResource('serviceaccounts')),
    ...anywhere(['patch', 'update'], ...ownKinds),
    ...anywhere(['create', 'patch'], EVENTS),
    { resource: LEASES, namespace, verbs: STANDARD_VERBS },
    ...moreRules,
  ];
  return [
    ...serverCrdManifests(),
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    ...manifestsFor({
      name: SERVER_NAME,
      namespace,
      image,
      args: ['server', ...flags, `--namespace=${namespace}`],
      rules,
      // For the forges' webhooks.
      servicePort: 80,
      metricsPort: 9090,
      requests: { cpu: '250m', memory: '512Mi' },
      // Replicas share the work. Their number is left out, so that applying this again does not undo a scaling.
      rollout: { strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0 } } },
    }),
    ...shardReaders(namespace),
    aggregatedRole('view', READ_VERBS),
    // Not `edit`: who may make an App deploy with a ServiceAccount is for the admins of its namespace to decide.
    aggregatedRole('admin', ['create', 'delete', 'deletecollection', 'patch', 'update']),
  ];
}

/** Lets `trueup status` tell any user whether the server is alive. */
function shardReaders(namespace: string): KubeObject[] {
  const name = `${SERVER_NAME}-status`;
  const metadata = () => ({ name, namespace, labels: installationLabels(SERVER_NAME) });
  const rules = compactRules(
    SHARD_LEASES.map((lease) => ({ resource: LEASES, namespace, verbs: ['get'], name: lease })),
  );
  return [
    { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata: metadata(), rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata: metadata(),
      roleRef: { apiGroup: RBAC, kind: 'Role', name },
      subjects: [{ apiGroup: RBAC, kind: 'Group', name: 'system:authenticated' }],
    },
  ];
}

/** Adds rights on Apps and AppSets to one of Kubernetes' own roles. */
function aggregatedRole(role: string, verbs: readonly string[]): KubeObject {
  const labels = { ...installationLabels(SERVER_NAME), [`${RBAC}/aggregate-to-${role}`]: 'true' };
  const metadata = { name: `${SERVER_NAME}-${role}`, labels };
  return { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata, rules: compactRules(anywhere(verbs, ...KINDS)) };
}
