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
  matchLabels: labels.optional(),
  matchExpressions: z
    .array(
      z
        .strictObject({
          key: text,
          operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
          values: z.array(text).optional(),
        })
        .meta(
          validated(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            'In and NotIn need values, and the other operators take none',
          ),
        ),
    )
    .optional(),
});

export const clusterFields = {
  labels: labels.optional(),
  taints: z.array(z.strictObject({ key: text, value: text.optional(), effect })).optional(),
};

const choice = {
  clusters: z.array(text).describe('Only these. With clusterSelector too, both must hold.').optional(),
  clusterSelector: selector.optional(),
};

export const resourceSelector = z.strictObject({
  apiVersion: text.optional(),
  kind: text.optional(),
  namespace: text.optional(),
  name: text.optional(),
  component: text.optional(),
  labelSelector: selector.optional(),
});

const resources = z
  .array(resourceSelector)
  .describe('The objects that match any of these. The default is all.')
  .optional();

export const placementRule = z.strictObject({
  resources,
  ...choice,
  tolerations: z
    .array(
      z.strictObject({
        key: text.optional(),
        operator: z.enum(['Equal', 'Exists']).optional(),
        value: text.optional(),
        effect: effect.optional(),
      }),
    )
    .optional(),
  maxClusters: z.int().min(1).optional(),
  replicas: z
    .strictObject({
      mode: z.enum(['duplicate', 'divide']),
      clusters: z
        .record(
          text,
          z.strictObject({
            weight: count.describe('The default is 1.').optional(),
            min: count.optional(),
            max: count.optional(),
          }),
        )
        .optional(),
    })
    .optional(),
});

export const overrideRule = z.strictObject({
  resources,
  ...choice,
  jsonPatch: z
    .array(
      z.strictObject({
        op: z.enum(['add', 'remove', 'replace', 'move', 'copy', 'test']),
        path: pointer,
        from: pointer.optional(),
        value: z.unknown().optional(),
      }),
    )
    .optional(),
  merge: z
    .record(text, z.unknown())
    .describe('Laid over the object. List items are matched by key, and null removes a field.')
    .optional(),
  image: z
    .strictObject({
      container: text.describe('Only the container of this name.').optional(),
      from: text.describe('Only images of this repository.').optional(),
      registry: text.regex(/^([^\s@]*[^\s@/])?$/, 'must be a host, with no space and no final /').optional(),
      repository: text.regex(/^[^\s:@]+$/, 'must have no tag, digest or space').optional(),
      tag: text.regex(/^(\w[\w.-]*)?$/, 'must be letters, digits, dots, dashes and underscores').optional(),
      digest: text.regex(/^([a-z0-9]+:[0-9a-f]+)?$/, 'must look like sha256:…').optional(),
    })
    .optional(),
});

export const ignoreRule = z.strictObject({
  resources,
  paths: z.array(text).describe('Fields that are set at creation, and then left to others.').optional(),
  managers: z
    .array(text.regex(/^[^\s,]([^,]*[^\s,])?$/, 'must be one name, with no comma'))
    .describe('Field managers. Whatever they set is left to them.')
    .optional(),
});

export const rollout = z.strictObject({
  waves: z
    .array(
      z.strictObject({
        ...choice,
        soak: text.describe('How long it must stay ready before the next starts, such as 5m.').optional(),
        maxParallel: z.int().min(1).optional(),
      }),
    )
    .describe('A cluster is in the first that selects it. Those that none selects go last.'),
});
