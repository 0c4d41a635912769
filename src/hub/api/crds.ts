// The hub's CRDs. A policy has the schema of the corresponding rule in a project file.

import * as z from 'zod';
import type { Resource } from '../../kube/resource.ts';
import { crdFor, type CrdOptions } from '../../objects/crd.ts';
import type { KubeObject } from '../../objects/types.ts';
import { clusterFields, overrideRule, placementRule, resourceSelector, validated } from '../../sources/index.ts';
import { CLUSTERS, FEDERATED_OBJECTS, OVERRIDE_POLICIES, PROPAGATION_POLICIES, PROPAGATION_STATUSES } from './types.ts';

const text = z.string();
const name = text.min(1).max(253);
const duration = text.regex(/^([0-9]+(ms|s|m|h))+$/);
const keyedBy = (key: string) => ({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] });
const priority = z.int().describe('Of several policies, the higher wins. The default is 0.').optional();

const statusWith = (fields: z.ZodRawShape) => {
  const condition = z.object({ type: text, status: text, reason: text, message: text, lastTransitionTime: text });
  const conditions = z.array(condition).meta(keyedBy('type'));
  return z.object({ observedGeneration: z.int(), conditions, ...fields }).partial();
};

const cluster = z.object({
  secretRef: z
    .object({ namespace: name, name, key: name.describe('The default is value or kubeconfig.').optional() })
    .describe("A kubeconfig, or one of Argo CD's cluster Secrets."),
  taints: clusterFields.taints,
});

const propagation = placementRule.extend({
  resources: z.array(resourceSelector.required({ apiVersion: true, kind: true })).min(1),
  priority,
  failover: z.object({ after: duration.describe('How long a cluster must not be ready, such as 5m.') }).optional(),
});

const EXACTLY_ONE = '[has(self.jsonPatch), has(self.merge), has(self.image)].exists_one(it, it)';
const overriding = overrideRule
  .extend({ priority })
  .meta(validated(EXACTLY_ONE, 'needs exactly one of jsonPatch, merge and image'));

const groupOf = (object: string): string =>
  `(${object}.apiVersion.contains('/') ? ${object}.apiVersion.split('/')[0] : '')`;
const template = z
  .looseObject({ apiVersion: text.min(1).max(317), kind: name, metadata: z.looseObject({ name }) })
  .meta(
    validated(
      `self.kind == oldSelf.kind && self.metadata.name == oldSelf.metadata.name && ${groupOf('self')} == ${groupOf('oldSelf')}`,
      'cannot become another object, since the copies of the old one would be left behind',
    ),
  );
const patch = z.object({
  op: z
    .enum(['add', 'remove', 'replace', 'move', 'copy', 'test', 'merge', 'image'])
    .describe('The default is replace.')
    .optional(),
  path: text.optional(),
  from: text.optional(),
  value: z.unknown().optional(),
});
const contributions = (fields: z.ZodRawShape) =>
  z
    .array(z.object({ controller: name, ...fields }))
    .meta(keyedBy('controller'))
    .optional();
const placement = z.object({ cluster: name, replicas: z.int().optional(), leaving: z.boolean().optional() });
const federated = z.object({
  template,
  sourceGeneration: z.int().optional(),
  dataVersion: text.describe("Set for a Secret, whose data is read from the source of the template's name.").optional(),
  placements: contributions({ placement: z.array(placement).optional() }),
  overrides: contributions({ clusters: z.array(z.object({ cluster: name, patches: z.array(patch) })).optional() }),
});
const copyStatus = z
  .object({
    cluster: text,
    status: text.describe(`One of ${PROPAGATION_STATUSES.join(', ')}.`),
    message: text,
    sent: z.boolean(),
    ready: z.boolean(),
    digest: text,
    proof: text,
    outcome: z.object({ phase: text, succeeded: z.int(), failed: z.int() }).partial(),
  })
  .partial();

const lease = z
  .object({ namespace: text, name: text })
  .describe("The leader's Lease. This status holds only while that is renewed.");

const strays = z
  .object({ count: z.int(), objects: z.array(text).describe('The first few.').optional() })
  .describe("The hub's copies in this cluster that no FederatedObject accounts for.");

const column = (title: string, jsonPath: string, type = 'string') => ({ name: title, type, jsonPath });
const conditionColumn = (title: string, type: string, field = 'status') =>
  column(title, `.status.conditions[?(@.type=="${type}")].${field}`);
const readyColumns = [conditionColumn('Ready', 'Ready'), conditionColumn('Reason', 'Ready', 'reason')];
const messageColumn = conditionColumn('Message', 'Ready', 'message');

export function hubCrds(): KubeObject[] {
  const define = (resources: readonly Resource[], fields: CrdOptions['fields'], columns: object[], short?: string) =>
    resources.map((resource) =>
      crdFor(resource, {
        fields,
        required: ['spec'],
        columns: [...columns, column('Age', '.metadata.creationTimestamp', 'date')],
        shortNames: short ? [resource.namespaced ? short : `c${short}`] : undefined,
      }),
    );
  const policyStatus = statusWith({ clusters: z.int(), matched: z.int().describe('How many objects it matches.') });
  const policyColumns = [
    ...readyColumns,
    column('Clusters', '.status.clusters', 'integer'),
    column('Priority', '.spec.priority', 'integer'),
    column('Matched', '.status.matched', 'integer'),
    messageColumn,
  ];
  const federatedStatus = statusWith({ clusters: z.array(copyStatus) });
  const federatedColumns = [
    column('Kind', '.spec.template.kind'),
    ...['Placed', 'Propagated'].map((type) => conditionColumn(type, type)),
    ...readyColumns,
    messageColumn,
  ];
  return [
    ...define(PROPAGATION_POLICIES, { spec: propagation, status: policyStatus }, policyColumns, 'pp'),
    ...define(OVERRIDE_POLICIES, { spec: overriding, status: policyStatus }, policyColumns, 'op'),
    ...define(FEDERATED_OBJECTS, { spec: federated, status: federatedStatus }, federatedColumns, 'fo'),
    // Last, so that under `kubectl delete -f` the hub keeps its members until it has released their copies.
    ...define(
      [CLUSTERS],
      {
        spec: cluster,
        status: statusWith({ server: text, uid: text.describe('Of its Namespace kube-system.'), lease, strays }),
      },
      [
        ...readyColumns,
        column('Server', '.status.server'),
        column('Taints', '.spec.taints[*].key'),
        column('Strays', '.status.strays.count', 'integer'),
      ],
    ),
  ];
}
