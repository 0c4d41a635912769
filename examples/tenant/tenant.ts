// A Tenant gets a Namespace with a quota, its admins' access to it, and a copy of the platform's pull Secret.

import { defineController, setConditions } from 'trueup/controller';
import { z } from 'zod';

const RBAC = 'rbac.authorization.k8s.io';
const ROLES = ['admin', 'edit'] as const;

export default defineController({
  parent: {
    apiVersion: 'platform.example.com/v1',
    kind: 'Tenant',
    spec: z.object({
      admins: z.array(z.string().min(1)).min(1).describe('The users who work in the Namespace.'),
      role: z.enum(ROLES).default('edit').describe('The ClusterRole that they get there.'),
      cpu: z.object({ requests: z.int().min(1).default(2), limits: z.int().min(1).default(4) }).prefault({}),
    }),
    status: z.object({ namespace: z.string() }),
    crd: {
      scope: 'Cluster',
      columns: [
        { name: 'Namespace', type: 'string', jsonPath: '.status.namespace' },
        { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
      ],
      validations: [
        { rule: 'has(self.spec)', message: 'a Tenant needs a spec' },
        {
          rule: "self.metadata.name.matches('^[-a-z0-9]{1,56}$')",
          message: 'the name must fit into that of a Namespace',
        },
        { field: 'spec.cpu', rule: 'self.requests <= self.limits', message: 'requests must not exceed limits' },
      ],
    },
  },
  children: {
    namespaces: { apiVersion: 'v1', kind: 'Namespace' },
    quotas: { apiVersion: 'v1', kind: 'ResourceQuota' },
    // A binding's role cannot be changed in place.
    bindings: { apiVersion: `${RBAC}/v1`, kind: 'RoleBinding', update: 'Recreate' },
    secrets: { apiVersion: 'v1', kind: 'Secret' },
  },
  related: { pullSecrets: { apiVersion: 'v1', kind: 'Secret' } },
  select: () => ({ pullSecrets: { namespace: 'platform', names: ['pull'] } }),
  // Kubernetes lets a process grant only the rights that it has, or a role that it may bind.
  rbac: [{ apiGroups: [RBAC], resources: ['clusterroles'], resourceNames: ROLES, verbs: ['bind'] }],

  // CEL in the CRD cannot see who is asking.
  validate({ object, oldObject, user }) {
    const isRaised = object.spec.role === 'admin' && oldObject?.spec.role !== 'admin';
    if (isRaised && !user.groups.includes('platform-team'))
      return { deny: 'only platform-team may grant the role admin' };
    return { warnings: object.spec.admins.length === 1 ? ['the Tenant has only one admin'] : [] };
  },

  sync({ parent, children, related }) {
    const { admins, role, cpu } = parent.spec;
    const namespace = `tenant-${parent.metadata.name}`;
    const labels = { 'platform.example.com/tenant': parent.metadata.name };
    const hard = { 'requests.cpu': String(cpu.requests), 'limits.cpu': String(cpu.limits) };
    const pull = related.pullSecrets['platform/pull'];

    const isProvisioned = Boolean(
      children.quotas[`${namespace}/tenant`] &&
      children.bindings[`${namespace}/admins`] &&
      children.secrets[`${namespace}/pull`],
    );
    const ready = pull
      ? { status: isProvisioned, reason: isProvisioned ? 'Provisioned' : 'Provisioning' }
      : { status: false, reason: 'NoPullSecret', message: 'there is no Secret platform/pull' };

    return {
      status: { namespace, conditions: setConditions(parent, { type: 'Ready', ...ready }) },
      children: [
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } },
        { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { namespace, name: 'tenant' }, spec: { hard } },
        {
          apiVersion: `${RBAC}/v1`,
          kind: 'RoleBinding',
          metadata: { namespace, name: 'admins' },
          roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
          subjects: admins.map((name) => ({ apiGroup: RBAC, kind: 'User', name })),
        },
        ...(pull
          ? [
              {
                apiVersion: 'v1',
                kind: 'Secret',
                metadata: { namespace, name: 'pull' },
                type: pull.type,
                data: pull.data,
              } as const,
            ]
          : []),
      ],
    };
  },
});
