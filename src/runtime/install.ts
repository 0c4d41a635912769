// The manifests that run one of trueup's controllers in a cluster. Pure.

import { byText, getOrSet, groupBy, sortedUnique } from '../base/collections.ts';
import { TrueupError } from '../base/errors.ts';
import { VERSION } from '../base/version.ts';
import type { Resource } from '../kube/resource.ts';
import { parseKindKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';

export interface PolicyRule {
  readonly resource: Pick<Resource, 'group' | 'plural'>;
  /** Empty for the whole cluster. */
  readonly namespace: string;
  readonly verbs: readonly string[];
  /** The default is any object. */
  readonly name?: string;
}

export interface Installation {
  readonly name: string;
  readonly namespace: string;
  readonly image: string | undefined;
  readonly args: readonly string[];
  readonly rules: readonly PolicyRule[];
  readonly volumes?: readonly {
    readonly mountPath: string;
    readonly volume: { readonly name: string; readonly [source: string]: unknown };
  }[];
  readonly env?: Readonly<Record<string, string>>;
  /** The port of a Service that leads to the one that the process listens on. The default is no Service. */
  readonly servicePort?: number;
  /** Where the process serves admission webhooks. */
  readonly webhookPort?: number;
  readonly requests?: { readonly cpu: string; readonly memory: string };
  /** The Deployment's `replicas` and `strategy`. The default suits a service that elects a leader. */
  readonly rollout?: object;
}

export const READ_VERBS = ['get', 'list', 'watch'];
const PORT = 8080;
/** The UID of the image's user `node`. */
const USER = 1000;
export const RBAC = 'rbac.authorization.k8s.io';
/** A new Pod is not ready until it leads, so a rolling update would never end. */
const ONE_LEADER = { replicas: 1, strategy: { type: 'Recreate' } };
/** Requests may be refused until a Pod is ready. It takes as long as by default to count as unready again. */
const READY_SOON = { periodSeconds: 2, failureThreshold: 15 };

/** Parses `deployments.apps`. A kind's name is refused: RBAC would accept it, and grant nothing. */
export function parseGroupResource(text: string): PolicyRule['resource'] {
  const { kind: plural, group } = parseKindKey(text);
  if (/^[a-z][a-z0-9-]*$/.test(plural)) return { plural, group };
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `"${text}" is not a resource`,
    hint: 'write its plural in lower case, such as deployments.apps',
  });
}

export function leaseRules(namespace: string, name: string): PolicyRule[] {
  const resource = { group: 'coordination.k8s.io', plural: 'leases' };
  return [
    { resource, namespace, verbs: ['create'] },
    { resource, namespace, verbs: ['delete', 'get', 'update'], name },
  ];
}

export function installationLabels(name: string): Record<string, string> {
  return { 'app.kubernetes.io/name': 'trueup', 'app.kubernetes.io/instance': name };
}

export function manifestsFor(installation: Installation): KubeObject[] {
  const { name, namespace, rules: rights, servicePort } = installation;
  const labels = installationLabels(name);
  const roles = [...groupBy(rights, (rule) => rule.namespace)]
    .sort(byText(([where]) => where))
    .flatMap(([where, some]) => {
      const kind = where ? 'Role' : 'ClusterRole';
      // Outside its own namespace, a role's name must not clash with that of an installation in another namespace.
      const metadata = {
        name: where === namespace ? name : `${name}.${namespace}`,
        ...(where && { namespace: where }),
        labels,
      };
      const binding = {
        roleRef: { apiGroup: RBAC, kind, name: metadata.name },
        subjects: [{ kind: 'ServiceAccount', name, namespace }],
      };
      return [
        { apiVersion: `${RBAC}/v1`, kind, metadata, rules: compactRules(some) },
        { apiVersion: `${RBAC}/v1`, kind: `${kind}Binding`, metadata, ...binding },
      ];
    });
  const metadata = { name, namespace, labels };
  const service = { selector: labels, ports: [{ name: 'http', port: servicePort, targetPort: 'http' }] };
  const objects = [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...roles,
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: deploymentSpec(installation, labels) },
    ...(servicePort ? [{ apiVersion: 'v1', kind: 'Service', metadata, spec: service }] : []),
  ];
  // A deep copy, since shared parts would be printed as YAML aliases.
  return JSON.parse(JSON.stringify(objects)) as KubeObject[];
}

/** Merges the rules into as few RBAC rules as grant exactly the same. */
export function compactRules(rights: readonly PolicyRule[]): object[] {
  const verbsByTarget = new Map<string, { rule: PolicyRule; verbs: string[] }>();
  for (const rule of rights) {
    const { resource, name = '' } = rule;
    getOrSet(verbsByTarget, `${resource.group} ${resource.plural} ${name}`, () => ({ rule, verbs: [] })).verbs.push(
      ...rule.verbs,
    );
  }
  const targets = [...verbsByTarget.values()].flatMap(({ rule: { resource, name }, verbs }) => {
    const forAny = name === undefined ? [] : (verbsByTarget.get(`${resource.group} ${resource.plural} `)?.verbs ?? []);
    const needed = sortedUnique(verbs).filter((verb) => !forAny.includes(verb));
    return needed.length > 0 ? [{ ...resource, name, verbs: needed }] : [];
  });
  const alike = groupBy(
    targets,
    ({ group, plural, name, verbs }) => `${group} ${name === undefined ? '' : plural} ${verbs.join()}`,
  );
  return [...alike].sort(byText(([key]) => key)).map(([, some]) => ({
    apiGroups: sortedUnique(some.map(({ group }) => group)),
    resources: sortedUnique(some.map(({ plural }) => plural)),
    ...(some[0]?.name !== undefined && { resourceNames: sortedUnique(some.map(({ name = '' }) => name)) }),
    verbs: some[0]?.verbs,
  }));
}

function deploymentSpec(installation: Installation, labels: object): object {
  const { name, image = `trueup:${VERSION}`, args, volumes = [], env = {}, webhookPort } = installation;
  const { requests = { cpu: '50m', memory: '192Mi' }, rollout = ONE_LEADER } = installation;
  const mounts = [{ mountPath: '/tmp', volume: { name: 'tmp', emptyDir: {} } }, ...volumes];
  const container = {
    name: 'trueup',
    image,
    // Escaped, since the kubelet expands $(NAME) in arguments.
    args: [...args, `--listen=:${PORT}`].map((arg) => arg.replace(/\$(?=[($])/g, '$$$$')),
    env: Object.entries({ HOME: '/tmp', ...env }).map(([variable, value]) => ({ name: variable, value })),
    ports: [
      { name: 'http', containerPort: PORT },
      ...(webhookPort ? [{ name: 'webhooks', containerPort: webhookPort }] : []),
    ],
    livenessProbe: {
      httpGet: { path: '/healthz', port: 'http' },
      periodSeconds: 20,
      timeoutSeconds: 5,
      failureThreshold: 6,
    },
    readinessProbe: { httpGet: { path: '/readyz', port: 'http' }, timeoutSeconds: 5, ...(webhookPort && READY_SOON) },
    // Requests go on coming until every API server has heard that the Pod is leaving the Service.
    lifecycle: webhookPort && { preStop: { sleep: { seconds: 5 } } },
    resources: { requests },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: mounts.map(({ mountPath, volume }) => ({ name: volume.name, mountPath })),
  };
  return {
    ...rollout,
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        serviceAccountName: name,
        securityContext: {
          runAsNonRoot: true,
          runAsUser: USER,
          runAsGroup: USER,
          fsGroup: USER,
          seccompProfile: { type: 'RuntimeDefault' },
        },
        containers: [container],
        topologySpreadConstraints: webhookPort && [
          {
            maxSkew: 1,
            topologyKey: 'kubernetes.io/hostname',
            whenUnsatisfiable: 'ScheduleAnyway',
            labelSelector: { matchLabels: labels },
          },
        ],
        volumes: mounts.map(({ volume }) => volume),
      },
    },
  };
}
