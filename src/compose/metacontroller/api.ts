// The three kinds of metacontroller.k8s.io. Their CRDs are generated from these schemas.

import * as z from 'zod';
import { customResource } from '../../kube/resource.ts';
import { crdFor } from '../../objects/crd.ts';
import type { KubeObject } from '../../objects/types.ts';
import { UPDATE_METHODS } from '../definition.ts';

export const METACONTROLLER_API = 'metacontroller.k8s.io/v1alpha1';

export const COMPOSITES = customResource(METACONTROLLER_API, 'CompositeController', false);
export const DECORATORS = customResource(METACONTROLLER_API, 'DecoratorController', false);
export const CONTROLLER_REVISIONS = customResource(METACONTROLLER_API, 'ControllerRevision', true);

const text = z.string();
const operator = z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']);
const matchExpressions = z.array(z.object({ key: text, operator, values: z.array(text).optional() })).optional();
const labelSelector = z.object({ matchLabels: z.record(text, text).optional(), matchExpressions }).optional();
const rule = { apiVersion: text, resource: text.describe('The plural, such as deployments.') };
const ignoreStatusChanges = z.boolean().describe('Do not sync when only the status has changed.').optional();
const method = z
  .enum(['', ...UPDATE_METHODS])
  .describe('What to do when a child differs. The default is OnDelete.')
  .optional();
const named = { name: text, namespace: text };

const connection = z.object({
  caBundle: z
    .object({
      inline: text.optional(),
      secretRef: z.object({ ...named, key: text.optional() }).optional(),
      configMapRef: z.object({ ...named, key: text.optional() }).optional(),
    })
    .describe("PEM to trust in place of the system's roots. The default key is ca.crt.")
    .optional(),
  clientTLS: z
    .object({ secretRef: z.object(named), certKey: text.optional(), privateKeyKey: text.optional() })
    .optional(),
  authorization: z
    .object({ type: text.describe('The default is Bearer.').optional(), secretRef: z.object({ ...named, key: text }) })
    .optional(),
  basicAuth: z
    .object({ secretRef: z.object(named), usernameKey: text.optional(), passwordKey: text.optional() })
    .optional(),
});

const webhook = connection.extend({
  url: text.describe('Without it, both service and path are needed.').optional(),
  service: z.object({ ...named, port: z.int32().optional(), protocol: text.optional() }).optional(),
  path: text.optional(),
  timeout: text.describe('For the whole call. The default is 10s.').optional(),
  responseUnMarshallMode: z
    .enum(['loose', 'strict'])
    .describe('The default is loose for v1, and strict for v2.')
    .optional(),
  etag: z
    .object({
      enabled: z.boolean().optional(),
      cacheTimeoutSeconds: z.int32().optional(),
      cacheCleanupSeconds: z.int32().optional(),
    })
    .optional(),
});
const hook = z.object({ version: z.enum(['v1', 'v2']).optional(), webhook: webhook.optional() }).optional();
const hooks = { sync: hook, finalize: hook, customize: hook };

const shared = {
  resyncPeriodSeconds: z.int32().describe('Sync every parent this often, though nothing has changed.').optional(),
  endpointConfigs: z
    .array(connection.extend({ host: text }))
    .describe('TLS and logins, for webhooks that set none.')
    .optional(),
};

const statusCheck = z.object({ type: text, status: text.optional(), reason: text.optional() });
const statusChecks = z.object({ conditions: z.array(statusCheck).optional() }).optional();
const updateStrategy = z.object({ method, statusChecks }).optional();

export const compositeSpec = z.object({
  parentResource: z.object({
    ...rule,
    labelSelector,
    ignoreStatusChanges,
    revisionHistory: z.object({ fieldPaths: z.array(text).optional() }).optional(),
  }),
  childResources: z.array(z.object({ ...rule, updateStrategy })).optional(),
  generateSelector: z
    .boolean()
    .describe("Select children by the parent's UID, instead of by its spec.selector.")
    .optional(),
  hooks: z.object({ ...hooks, preUpdateChild: hook, postUpdateChild: hook }).optional(),
  ...shared,
});

export const decoratorSpec = z.object({
  resources: z.array(
    z.object({
      ...rule,
      labelSelector,
      annotationSelector: z.object({ matchAnnotations: z.record(text, text).optional(), matchExpressions }).optional(),
      ignoreStatusChanges,
    }),
  ),
  attachments: z.array(z.object({ ...rule, updateStrategy: z.object({ method }).optional() })).optional(),
  hooks: z.object(hooks).optional(),
  ...shared,
});

export type WebhookAuth = z.infer<typeof connection>;
export type WebhookSpec = z.infer<typeof webhook>;
export type HookSpec = NonNullable<z.infer<typeof hook>>;

const condition = statusCheck.extend({ status: text, message: text.optional(), lastTransitionTime: text.optional() });
const status = z.object({
  observedGeneration: z.int().optional(),
  conditions: z.array(condition).optional(),
  failingParents: z.int().optional(),
  errors: z
    .array(z.object({ parent: text, message: text }))
    .describe('Of the first parents that fail.')
    .optional(),
  lease: z.object(named).describe("The leader's Lease. This status holds only while that is renewed.").optional(),
});

const APPROVAL = { 'api-approved.kubernetes.io': 'unapproved, an implementation of the Metacontroller API' };
const READY = '.status.conditions[?(@.type=="Ready")]';
const COLUMNS = [
  { name: 'Ready', type: 'string', jsonPath: `${READY}.status` },
  { name: 'Reason', type: 'string', jsonPath: `${READY}.reason` },
  { name: 'Failing', type: 'integer', jsonPath: '.status.failingParents' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
];

export function revisionCrd(): KubeObject {
  const children = z.array(z.object({ apiGroup: text, kind: text, names: z.array(text) }));
  return crdFor(CONTROLLER_REVISIONS, {
    fields: { parentPatch: z.looseObject({}), children },
    required: ['parentPatch'],
    annotations: APPROVAL,
  });
}

export function metacontrollerCrds(): KubeObject[] {
  const common = { required: ['spec'], annotations: APPROVAL, columns: COLUMNS };
  return [
    crdFor(COMPOSITES, { ...common, fields: { spec: compositeSpec, status }, shortNames: ['cc', 'cctl'] }),
    crdFor(DECORATORS, { ...common, fields: { spec: decoratorSpec, status }, shortNames: ['dec', 'decorators'] }),
    revisionCrd(),
  ];
}
