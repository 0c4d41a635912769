// The hub's CRDs. A policy has the schema of the corresponding rule in a project file.

import * as z from 'zod';
import type { Resource } from '../../kube/resource.ts';
import { crdFor, type CrdOptions } from '../../objects/crd.ts';
import { commonStatusFields } from '../../objects/status-schema.ts';
import type { KubeObject } from '../../objects/types.ts';
import { clusterFields, overrideRule, placementRule, resourceSelector, validated } from '../../sources/index.ts';
import { CLUSTERS, FEDERATED_OBJECTS, OVERRIDE_POLICIES, PROPAGATION_POLICIES, PROPAGATION_STATUSES } from './types.ts';

const text = z.string();
const name = text.min(1).max(253);
const duration = text.regex(/^([0-9]+(ms|s|m|h))+$/);
const keyedBy = (key: string) => ({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] });
const priority = z
  .int()
  .describe('If several policies match an object, the highest priority takes precedence. The default is 0.')
  .optional();

const statusWith = (fields: z.ZodRawShape) => z.object({ ...commonStatusFields, ...fields }).partial();

const cluster = z.object({
  secretRef: z
    .object({
      namespace: name.describe("The Secret's namespace."),
      name: name.describe("The Secret's name."),
      key: name.describe("The Secret's key that holds the kubeconfig. The default is value or kubeconfig.").optional(),
    })
    .describe("A Secret with the member's kubeconfig, or one of Argo CD's cluster Secrets."),
  taints: clusterFields.taints,
});

const propagation = placementRule.extend({
  resources: z
    .array(resourceSelector.required({ apiVersion: true, kind: true }))
    .min(1)
    .describe('The objects to propagate. An object must match every field of at least one entry.'),
  priority,
  failover: z
    .object({ after: duration.describe('How long a member must be not ready before its share moves, such as 5m.') })
    .describe('Move the share of a member that is down to the other members, until the member is back.')
    .optional(),
});

const EXACTLY_ONE = '[has(self.jsonPatch), has(self.merge), has(self.image)].exists_one(it, it)';
const overriding = overrideRule
  .extend({ priority })
  .meta(validated(EXACTLY_ONE, 'needs exactly one of jsonPatch, merge and image'));

const groupOf = (object: string): string =>
  `(${object}.apiVersion.contains('/') ? ${object}.apiVersion.split('/')[0] : '')`;
const template = z
  .looseObject({
    apiVersion: text.min(1).max(317).describe("The object's API version."),
    kind: name.describe("The object's kind."),
    metadata: z.looseObject({ name: name.describe("The object's name.") }).describe("The object's metadata."),
  })
  .meta(
    validated(
      `self.kind == oldSelf.kind && self.metadata.name == oldSelf.metadata.name && ${groupOf('self')} == ${groupOf('oldSelf')}`,
      'cannot become another object, since the copies of the old one would be left behind',
    ),
  )
  .describe('The object to propagate. Its group, kind and name cannot be changed.');
const patch = z.object({
  op: z
    .enum(['add', 'remove', 'replace', 'move', 'copy', 'test', 'merge', 'image'])
    .describe('A JSON Patch operation, or merge or image as in an OverridePolicy. The default is replace.')
    .optional(),
  path: text.describe('The JSON Pointer to operate on.').optional(),
  from: text.describe('For move and copy: the JSON Pointer to read from.').optional(),
  value: z
    .unknown()
    .describe("The operation's value. For merge and image: that field of an OverridePolicy.")
    .optional(),
});
const contributions = (description: string, fields: z.ZodRawShape) =>
  z
    .array(
      z.object({ controller: name.describe('The name of the controller or person that owns this entry.'), ...fields }),
    )
    .meta(keyedBy('controller'))
    .describe(description)
    .optional();
const placement = z.object({
  cluster: name.describe('The name of a Cluster.'),
  replicas: z.int().describe("The cluster's share of the replicas, if they are divided.").optional(),
  leaving: z.boolean().describe('The copy stays only until its replacements in other clusters are ready.').optional(),
});
const federated = z.object({
  template,
  sourceGeneration: z.int().describe('The generation of the source object that the template was made from.').optional(),
  dataVersion: text
    .describe(
      "For a Secret, whose data is read from the source and not kept in the template: the source's resourceVersion.",
    )
    .optional(),
  placements: contributions('Where the object goes: to every cluster that any entry lists.', {
    placement: z.array(placement).describe('The clusters that this entry asks for.').optional(),
  }),
  overrides: contributions('Patches for the copies in particular clusters.', {
    clusters: z
      .array(
        z.object({
          cluster: name.describe('The name of a Cluster.'),
          patches: z.array(patch).describe('The patches, in order.'),
        }),
      )
      .describe('The patches of this entry, for each cluster.')
      .optional(),
  }),
});
const copyStatus = z
  .object({
    cluster: text.describe('The name of a Cluster.'),
    status: text.describe(`The state of the copy: one of ${PROPAGATION_STATUSES.join(', ')}.`),
    message: text.describe('Why the copy is not written, or not ready.'),
    sent: z.boolean().describe('Whether the cluster may have a copy. The hub records this before its first write.'),
    ready: z.boolean().describe('Whether the copy is ready. Absent unless the copy is written and the member answers.'),
    digest: text.describe('A hash of the copy as the hub last wrote it.'),
    proof: text.describe("A keyed hash of the copy's fields, which the hub uses to detect drift."),
    outcome: z
      .object({
        phase: text.describe('Succeeded, Failed or Skipped.'),
        succeeded: z.int().describe("How many of a Job's Pods succeeded."),
        failed: z.int().describe("How many of a Job's Pods failed."),
      })
      .partial()
      .describe('For a Job or a Pod: how it ended in this cluster.'),
  })
  .partial();

const lease = z
  .object({ namespace: text.describe("The Lease's namespace."), name: text.describe("The Lease's name.") })
  .describe("The Lease of the hub's leader. This status is current only while that Lease is being renewed.");

const strays = z
  .object({
    count: z.int().describe('How many such copies there are.'),
    objects: z.array(text).describe('The first 20 of these copies.').optional(),
  })
  .describe('Copies in this member that the hub wrote, but that no FederatedObject lists any more.');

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
  const policyStatus = statusWith({
    clusters: z.int().describe('How many clusters the policy selects.'),
    matched: z.int().describe('How many objects the policy matches.'),
  });
  const policyColumns = [
    ...readyColumns,
    column('Clusters', '.status.clusters', 'integer'),
    column('Priority', '.spec.priority', 'integer'),
    column('Matched', '.status.matched', 'integer'),
    messageColumn,
  ];
  const federatedStatus = statusWith({
    clusters: z.array(copyStatus).describe('The state of the copy in each cluster.'),
  });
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
        status: statusWith({
          server: text.describe("The URL of the member's API server."),
          uid: text.describe("The UID of the member's Namespace kube-system, which identifies the cluster."),
          lease,
          strays,
        }),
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
