// The parts of an environment that make it a fleet, and the rules that pick objects.

import * as z from 'zod';

const text = z.string();
const count = z.int().min(0);
const labels = z.record(text, text);
const pointer = text.regex(/^(\/|$)/, 'must start with /');
const effect = z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);

/** A CEL rule for the hub's CRDs, which share these schemas. In a project, placement/ makes the same checks. */
export const validated = (rule: string, message: string) => ({ 'x-kubernetes-validations': [{ rule, message }] });

export const selector = z.strictObject({
  matchLabels: labels.describe('Labels that must all be present with these values.').optional(),
  matchExpressions: z
    .array(
      z
        .strictObject({
          key: text.describe("The label's key."),
          operator: z
            .enum(['In', 'NotIn', 'Exists', 'DoesNotExist'])
            .describe('How the label is compared with `values`.'),
          values: z.array(text).describe('The values for In and NotIn.').optional(),
        })
        .meta(
          validated(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            'In and NotIn need values, and the other operators take none',
          ),
        ),
    )
    .describe('Requirements on labels, all of which must be met.')
    .optional(),
});

export const clusterFields = {
  labels: labels.describe("The cluster's labels, for `clusterSelector` to match.").optional(),
  taints: z
    .array(
      z.strictObject({
        key: text.describe("The taint's key."),
        value: text.describe("The taint's value.").optional(),
        effect: effect.describe(
          'NoSchedule adds no object or replica. PreferNoSchedule makes `maxClusters` choose the cluster last. NoExecute also removes objects.',
        ),
      }),
    )
    .describe('Taints, which keep away objects whose placement rule does not tolerate them.')
    .optional(),
};

const choice = {
  clusters: z
    .array(text)
    .describe(
      'Select clusters by name. If `clusterSelector` is set too, a cluster must match both. The default is all clusters.',
    )
    .optional(),
  clusterSelector: selector.describe('Select clusters by label.').optional(),
};

export const resourceSelector = z.strictObject({
  apiVersion: text.describe("The object's API version, such as apps/v1.").optional(),
  kind: text.describe("The object's kind.").optional(),
  namespace: text.describe("The object's namespace.").optional(),
  name: text.describe("The object's name.").optional(),
  component: text.describe("The project's component that declares the object.").optional(),
  labelSelector: selector.describe('Select objects by label.').optional(),
});

const resources = z
  .array(resourceSelector)
  .describe(
    'The objects that the rule applies to. An object must match every field of at least one entry. The default is all objects.',
  )
  .optional();

export const placementRule = z.strictObject({
  resources,
  ...choice,
  tolerations: z
    .array(
      z.strictObject({
        key: text.describe("The taint's key. With Exists and no key, every taint is tolerated.").optional(),
        operator: z
          .enum(['Equal', 'Exists'])
          .describe('Equal compares `value`, and Exists accepts any value. The default is Equal.')
          .optional(),
        value: text.describe("The taint's value.").optional(),
        effect: effect.describe('The effect to tolerate. The default is every effect.').optional(),
      }),
    )
    .describe('The cluster taints that the objects tolerate, as on a Pod.')
    .optional(),
  maxClusters: z
    .int()
    .min(1)
    .describe('Place each object in at most this many clusters. An object stays in the clusters that already have it.')
    .optional(),
  replicas: z
    .strictObject({
      mode: z
        .enum(['duplicate', 'divide'])
        .describe('With duplicate, every cluster runs all the replicas. With divide, the clusters share them.'),
      clusters: z
        .record(
          text,
          z.strictObject({
            weight: count.describe("The cluster's weight, relative to the others. The default is 1.").optional(),
            min: count.describe('The fewest replicas that the cluster gets.').optional(),
            max: count.describe('The most replicas that the cluster gets.').optional(),
          }),
        )
        .describe("For divide: each cluster's share, by cluster name.")
        .optional(),
    })
    .describe("How a workload's replicas are spread over the selected clusters. The default is to duplicate them.")
    .optional(),
});

export const overrideRule = z.strictObject({
  resources,
  ...choice,
  jsonPatch: z
    .array(
      z.strictObject({
        op: z.enum(['add', 'remove', 'replace', 'move', 'copy', 'test']).describe('The operation.'),
        path: pointer.describe('The JSON Pointer to operate on, such as /spec/replicas.'),
        from: pointer.describe('For move and copy: the JSON Pointer to read from.').optional(),
        value: z.unknown().describe('For add, replace and test: the value.').optional(),
      }),
    )
    .describe('JSON Patch (RFC 6902) operations. An override has exactly one of `jsonPatch`, `merge` and `image`.')
    .optional(),
  merge: z
    .record(text, z.unknown())
    .describe('A partial object to merge in. List items are matched by their key, and null removes a field.')
    .optional(),
  image: z
    .strictObject({
      container: text.describe('Change only the container with this name.').optional(),
      from: text.describe('Change only the images from this repository.').optional(),
      registry: text
        .regex(/^([^\s@]*[^\s@/])?$/, 'must be a host, with no space and no final /')
        .describe('The new registry host.')
        .optional(),
      repository: text
        .regex(/^[^\s:@]+$/, 'must have no tag, digest or space')
        .describe('The new repository.')
        .optional(),
      tag: text
        .regex(/^(\w[\w.-]*)?$/, 'must be letters, digits, dots, dashes and underscores')
        .describe('The new tag. Setting it drops the old digest.')
        .optional(),
      digest: text
        .regex(/^([a-z0-9]+:[0-9a-f]+)?$/, 'must look like sha256:…')
        .describe('The new digest, as sha256:….')
        .optional(),
    })
    .describe('Change parts of container images. An empty string removes that part.')
    .optional(),
});

export const ignoreRule = z.strictObject({
  resources,
  paths: z
    .array(text)
    .describe('Paths of fields that trueup sets when it creates the object, and never updates.')
    .optional(),
  managers: z
    .array(text.regex(/^[^\s,]([^,]*[^\s,])?$/, 'must be one name, with no comma'))
    .describe('Field managers. trueup does not update a field while one of them owns it.')
    .optional(),
});

export const rollout = z.strictObject({
  waves: z
    .array(
      z.strictObject({
        ...choice,
        soak: text.describe('How long the wave must stay ready before the next wave starts, such as 5m.').optional(),
        maxParallel: z
          .int()
          .min(1)
          .describe("The maximum number of the wave's clusters that are updated at once.")
          .optional(),
      }),
    )
    .describe(
      'The waves, in order. A cluster belongs to the first wave that selects it, and the remaining clusters go last.',
    ),
});
