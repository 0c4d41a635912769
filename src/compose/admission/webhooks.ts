// The entries of the webhook configurations, spelt as the API server stores them, so that equal means unchanged. Pure.

import { LEASES, STANDARD_VERBS, type Resource } from '../../kube/resource.ts';
import type { JsonObject } from '../../objects/data/values.ts';
import { kindKeyOf, splitApiVersion } from '../../objects/identity.ts';
import type { LabelSelector } from '../../objects/selectors.ts';
import { matchConditionsFor, namespaceSelectorFor, type Self } from './exemptions.ts';
import { pathOf, type AdmissionHook, type HookType } from './hook.ts';

/** Where the API server reaches the process. */
export type Endpoint =
  | {
      readonly service: { readonly namespace: string; readonly name: string; readonly port?: number | undefined };
      readonly url?: undefined;
    }
  | { readonly url: URL; readonly service?: undefined };

export interface WebhookTarget {
  readonly endpoint: Endpoint;
  /** The certificates to trust, as PEM. */
  readonly caBundle: string;
}

export const SERVICE_PORT = 443;
export const PROBE_PATH = '/probe';
export const PROBE_LABEL = 'trueup.dev/webhook-probe';

const configurationKind = (kind: string): Resource => ({
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: false,
  verbs: STANDARD_VERBS,
  hasStatus: false,
});

export const CONFIGURATIONS: Record<HookType, Resource> = {
  mutate: configurationKind('MutatingWebhookConfiguration'),
  validate: configurationKind('ValidatingWebhookConfiguration'),
};

/** A node cannot join without these, and with no node the process could never start again. */
const NEEDED_BY_NODES = ['Node', 'CSINode.storage.k8s.io', 'CertificateSigningRequest.certificates.k8s.io'];
const PROBE_TIMEOUT_SECONDS = 3;

/** The name of an installation's two configurations, and of the ClusterRole that owns them. */
export function configurationNameFor({ namespace, name }: { namespace: string; name: string }): string {
  return `${name}.${namespace}.trueup.dev`;
}

export function webhookFor(hook: AdmissionHook, plural: string, target: WebhookTarget, self: Self): JsonObject {
  const { group, version } = splitApiVersion(hook.rule.apiVersion);
  const resource = hook.subresource ? `${plural}/${hook.subresource}` : plural;
  // Nothing restarts a process outside the cluster, so one that is killed must not block anything. While it runs, it
  // applies the hook's own policy itself.
  const mayBlock = target.endpoint.service && !NEEDED_BY_NODES.includes(kindKeyOf(hook.rule));
  return entry(hook.type, pathOf(hook), target, {
    name: `${hook.name}.${hook.type}.trueup.dev`,
    rules: [
      {
        apiGroups: [group],
        apiVersions: [version],
        resources: [resource],
        operations: hook.operations,
        scope: self.namespace ? 'Namespaced' : '*',
      },
    ],
    namespaceSelector: stored(namespaceSelectorFor(hook, self)),
    objectSelector: stored(hook.labelSelector),
    matchConditions: matchConditionsFor(hook, self),
    failurePolicy: mayBlock ? hook.failurePolicy : 'Ignore',
    // A second more, so that the client hears which hook was late, and not only that the call failed.
    timeoutSeconds: Math.ceil(hook.timeoutSeconds) + 1,
  });
}

/** Matches nothing but a Lease that is labelled with `token`, whose dry run shows that this configuration is in force. */
export function probeWebhook(type: HookType, token: string, target: WebhookTarget): JsonObject {
  const { group, version, plural } = LEASES;
  return entry(type, `${PROBE_PATH}/${token}`, target, {
    name: 'probe.trueup.dev',
    rules: [{ apiGroups: [group], apiVersions: [version], resources: [plural], operations: ['CREATE'], scope: '*' }],
    namespaceSelector: {},
    objectSelector: { matchLabels: { [PROBE_LABEL]: token } },
    failurePolicy: 'Fail',
    timeoutSeconds: PROBE_TIMEOUT_SECONDS,
  });
}

function entry(type: HookType, path: string, { endpoint, caBundle }: WebhookTarget, fields: JsonObject): JsonObject {
  const address = endpoint.service
    ? { service: { ...endpoint.service, port: endpoint.service.port ?? SERVICE_PORT, path } }
    : { url: endpoint.url.origin + path };
  return {
    ...fields,
    clientConfig: { ...address, caBundle: btoa(caBundle) },
    admissionReviewVersions: ['v1'],
    matchPolicy: 'Equivalent',
    sideEffects: 'NoneOnDryRun',
    ...(type === 'mutate' && { reinvocationPolicy: 'Never' }),
  };
}

/** The server drops whatever is empty in a selector. */
function stored({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): LabelSelector {
  const expressions = matchExpressions.map(({ key, operator, values }) => ({
    key,
    operator,
    ...(values?.length && { values }),
  }));
  return {
    ...(Object.keys(matchLabels).length > 0 && { matchLabels }),
    ...(expressions.length > 0 && { matchExpressions: expressions }),
  };
}
