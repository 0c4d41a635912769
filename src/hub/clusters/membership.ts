// What joining a member puts in it and in the hub. Each half is an ordinary app, so leaving is two deletes.

import { TrueupError } from '../../base/errors.ts';
import { API_VERSION } from '../../base/formats.ts';
import type { Client } from '../../kube/client.ts';
import { readPem, type RestConfig } from '../../kube/auth/kubeconfig.ts';
import { NAMESPACES, SECRETS } from '../../kube/resource.ts';
import { isDnsLabel } from '../../objects/identity.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { CLUSTERS } from '../api/types.ts';
import { HUB_NAMESPACE, type HubIdentity } from '../identity.ts';

const RBAC = 'rbac.authorization.k8s.io';
const UID_ANNOTATION = 'trueup.dev/cluster-uid';
const TOKEN_TIMEOUT = 30_000;

/** The app in the member. Two hubs may share one. */
export function accountApp({ id }: HubIdentity): { app: string; namespace: string } {
  return { app: `hub-${id}-account`, namespace: HUB_NAMESPACE };
}

/** The app in the hub. */
export function registrationApp(name: string, namespace: string): { app: string; namespace: string } {
  const app = `cluster-${name}`;
  if (isDnsLabel(name) && isDnsLabel(app)) return { app, namespace };
  throw new TrueupError({
    message: `"${name}" is not a valid name for a cluster`,
    hint: 'use at most 55 lower-case letters, digits and dashes',
  });
}

export function accountObjects(identity: HubIdentity, role: string): KubeObject[] {
  const { app: name, namespace } = accountApp(identity);
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'kubernetes.io/service-account-token',
      metadata: {
        name,
        annotations: { 'kubernetes.io/service-account.name': name, 'trueup.dev/depends-on': `ServiceAccount/${name}` },
      },
    },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: `trueup-${name}`, annotations: { 'trueup.dev/update': 'recreate' } },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
      subjects: [{ kind: 'ServiceAccount', name, namespace }],
    },
  ];
}

/** The server takes a binding to a role that does not exist. */
export async function checkRole(client: Client, name: string): Promise<void> {
  const roles = { ...NAMESPACES, group: RBAC, kind: 'ClusterRole', plural: 'clusterroles' };
  if (!(await client.get(roles, { name }, { metadataOnly: true })))
    throw new TrueupError(`the member has no ClusterRole "${name}"`);
}

export async function waitForToken(client: Client, identity: HubIdentity): Promise<string> {
  const { app: name, namespace } = accountApp(identity);
  const { clock, signal } = client;
  for (const end = clock.now() + TOKEN_TIMEOUT; clock.now() < end; await clock.sleep(100, signal)) {
    const token = bytesIn(await client.get(SECRETS, { namespace, name }), 'token')?.toString();
    if (token) return token;
  }
  throw new TrueupError(`the member has put no token in the Secret ${namespace}/${name}`);
}

/** A slip of the context must not hand a name to another cluster, or a cluster a second name. */
export async function checkSameCluster(hub: Client, name: string, uid: string | undefined): Promise<void> {
  for (const { metadata } of uid ? (await hub.list(CLUSTERS, { metadataOnly: true })).items : []) {
    const joined = metadata.annotations?.[UID_ANNOTATION];
    if (joined && (joined === uid) !== (metadata.name === name))
      throw new TrueupError(
        joined === uid
          ? `that context is the cluster ${metadata.name}`
          : `that context is not the cluster that joined as ${name}`,
      );
  }
}

export interface Registration {
  readonly uid: string | undefined;
  readonly name: string;
  readonly namespace: string;
  readonly labels: Readonly<Record<string, string>>;
  /** As this machine reaches it. */
  readonly cluster: RestConfig['cluster'];
  readonly server: string | undefined;
  readonly token: string;
}

/** None of the user's own credentials go in. */
export function registrationObjects({
  name,
  namespace,
  labels,
  cluster,
  server,
  token,
  uid,
}: Registration): KubeObject[] {
  const authority = readPem(cluster['certificate-authority-data'], cluster['certificate-authority']);
  const entry = {
    server: server ?? cluster.server,
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'tls-server-name': cluster['tls-server-name'],
  };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: entry }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
  const secretRef = { namespace, name: `${name}-kubeconfig`, key: 'value' };
  return [
    {
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'trueup.dev/kubeconfig',
      metadata: { name: secretRef.name },
      stringData: { value: JSON.stringify(kubeconfig) },
    },
    {
      apiVersion: API_VERSION,
      kind: CLUSTERS.kind,
      metadata: { name, labels: { ...labels }, annotations: uid ? { [UID_ANNOTATION]: uid } : {} },
      spec: { secretRef },
    },
  ];
}
