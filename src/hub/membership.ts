// Joining a member cluster to the hub, and taking it out again. Joining applies two ordinary apps: an account in the
// member, and a registration in the hub. Leaving deletes them.

import { appIn, applyApp, planIn, type AppEvent, type AppPlace } from '../app/index.ts';
import { listSome } from '../base/collections.ts';
import { describeRef, TrueupError, type Problem } from '../base/errors.ts';
import { API_VERSION } from '../base/formats.ts';
import { pollUntil } from '../base/retry.ts';
import { appNamed, candidateOf, ensureCrd, policyOf, readApplySetParent, ResourceManager } from '../engine/index.ts';
import { tolerate } from '../kube/api-error.ts';
import { readPem, type RestConfig } from '../kube/auth/kubeconfig.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { NAMESPACES, SECRETS } from '../kube/resource.ts';
import { clusterUid } from '../kube/uids.ts';
import { omit } from '../objects/data/values.ts';
import { isDnsLabel } from '../objects/identity.ts';
import { bytesIn } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { PART_OF_LABEL } from '../objects/well-known.ts';
import { hubCrds } from './api/crds.ts';
import { copyStatusIn, templateRefOf } from './api/federated-object.ts';
import { CLUSTERS, FEDERATED_OBJECTS, type FederatedObject } from './api/types.ts';
import { keptError } from './bookkeeping.ts';
import { listAll } from './drain.ts';
import { ensureHubIdentity, HUB_NAMESPACE, type HubIdentity } from './identity.ts';
import { removeAllOutcomeFinalizers } from './propagation/jobs.ts';

const RBAC = 'rbac.authorization.k8s.io';
const CLUSTER_ROLES = { ...NAMESPACES, group: RBAC, kind: 'ClusterRole', plural: 'clusterroles' };
const UID_ANNOTATION = 'trueup.dev/cluster-uid';
const TOKEN_TIMEOUT = 30_000;

interface MembershipOptions {
  /** The name of the member's Cluster object. */
  readonly name: string;
  /** Where the hub keeps its identity and its members' credentials. */
  readonly namespace?: string | undefined;
  readonly signal: AbortSignal;
}

export interface JoinOptions extends MembershipOptions {
  readonly member: Cluster;
  /** How the hub is to reach the member. */
  readonly endpoint: RestConfig['cluster'];
  readonly labels: Readonly<Record<string, string>>;
  /** The ClusterRole that the hub gets in the member. */
  readonly role: string;
}

export interface LeaveOptions extends MembershipOptions {
  /** Without it, the hub's account stays in the member. */
  readonly member?: Cluster | undefined;
  readonly onWarning: (warning: Problem) => void;
}

export async function joinCluster(hub: Cluster, options: JoinOptions): Promise<void> {
  const { name, namespace = HUB_NAMESPACE, member, endpoint, role, signal } = options;
  const registration = registrationApp(name, namespace);
  const [hubClient, memberClient] = [hub.client.with({ signal }), member.client.with({ signal })];
  const [hubUid, uid] = await Promise.all([clusterUid(hubClient), clusterUid(memberClient)]);
  if (uid && uid === hubUid)
    throw new TrueupError({
      code: 'ClusterIsHub',
      message: `the context ${member.context} is the hub itself`,
      hint: "name the hub's own context as well",
    });
  await Promise.all(hubCrds().map((crd) => ensureCrd(hubClient, crd, 'if missing')));
  await checkSameCluster(hubClient, name, uid);
  // The server would accept a binding to a role that does not exist.
  if (!(await memberClient.get(CLUSTER_ROLES, { name: role }, { metadataOnly: true })))
    throw new TrueupError({ code: 'NotFound', message: `the member has no ClusterRole "${role}"` });

  const account = accountApp(await ensureHubIdentity(hubClient, namespace));
  await applyWithoutHistory(member, { ...account, objects: accountObjects(account.app, role), signal });
  // Joining again, to renew the token, keeps the labels by which policies select the cluster.
  const earlier = omit((await hubClient.get(CLUSTERS, { name }))?.metadata.labels ?? {}, [PART_OF_LABEL]);
  const secret = kubeconfigSecret(name, endpoint, await waitForToken(memberClient, account.app));
  const cluster = {
    apiVersion: API_VERSION,
    kind: CLUSTERS.kind,
    metadata: { name, labels: { ...earlier, ...options.labels }, annotations: uid ? { [UID_ANNOTATION]: uid } : {} },
    spec: { secretRef: { namespace, name: secret.metadata.name, key: 'value' } },
  };
  await applyWithoutHistory(hub, { ...registration, objects: [secret, cluster], signal });
}

/** The hub forgets the member, whose copies stay there. */
export async function leaveCluster(hub: Cluster, options: LeaveOptions): Promise<void> {
  const { name, namespace = HUB_NAMESPACE, member, signal } = options;
  const hubClient = hub.client.with({ signal });
  const cluster = await hubClient.get(CLUSTERS, { name });
  const registration = registrationApp(name, namespace);
  if (!cluster && !member && !(await readApplySetParent(hubClient, appNamed(registration.app, namespace))))
    throw new TrueupError({ code: 'NotFound', message: `the hub ${hub.context} has no cluster "${name}"` });

  const manager = new ResourceManager(hubClient, { policy: { allowDataLoss: false } });
  const candidate = cluster && candidateOf(CLUSTERS, cluster);
  // A Cluster that has to stay must not lose its account or its credentials, so this is asked before any deletion.
  const [reason] = candidate ? (await manager.whyKeep([candidate])).values() : [];
  if (candidate && reason) throw keptError(candidate, reason);

  const warning = cluster && (await copiesLeftIn(hubClient, name));
  // The member comes first, so that a run which fails there can be repeated.
  if (member) {
    const memberClient = member.client.with({ signal });
    await checkSameCluster(hubClient, name, await clusterUid(memberClient));
    const identity = await ensureHubIdentity(hubClient, namespace);
    await deleteIfThere(member, { ...accountApp(identity), signal });
    await removeAllOutcomeFinalizers(memberClient, identity.app.selector);
  } else {
    options.onWarning({ code: 'AccountLeftBehind', message: "the hub's ServiceAccount is left in the member" });
  }
  // The Cluster may have been written by hand, outside the app. It goes first, while the hub has its credentials.
  const deletion = candidate && (await manager.delete(candidate));
  if (candidate && deletion?.state === 'kept') throw keptError(candidate, deletion.reason);
  await deleteIfThere(hub, { ...registration, signal });
  if (warning) options.onWarning(warning);
}

/** Only for a warning, so it must not stop a user who may not read them, or a hub that is half uninstalled. */
async function copiesLeftIn(hub: Client, name: string): Promise<Problem | undefined> {
  const all = await listAll<FederatedObject>(hub, FEDERATED_OBJECTS).catch(tolerate(403, 404));
  const left = (all ?? []).filter((federated) => copyStatusIn(federated, name)?.sent);
  if (left.length === 0) return undefined;
  const names = listSome(left.map((federated) => describeRef(templateRefOf(federated))));
  const message = `the hub no longer updates or removes its copies in ${name}: ${names}`;
  return { code: 'CopyLeftBehind', message, hint: 'to empty a member, run `trueup hub drain` before it leaves' };
}

/** The app in the member. Its name has the hub's ID, since two hubs may share a member. */
function accountApp({ id }: HubIdentity): { app: string; namespace: string } {
  return { app: `hub-${id}-account`, namespace: HUB_NAMESPACE };
}

/** The app in the hub. */
function registrationApp(name: string, namespace: string): { app: string; namespace: string } {
  const app = `cluster-${name}`;
  if (isDnsLabel(name) && isDnsLabel(app)) return { app, namespace };
  throw new TrueupError({
    code: 'InvalidArgument',
    message: `"${name}" is not a valid name for a cluster`,
    hint: 'use at most 55 lower-case letters, digits and dashes',
  });
}

/** A mistyped context must not give a name to another cluster, or a second name to a cluster. */
async function checkSameCluster(hub: Client, name: string, uid: string | undefined): Promise<void> {
  for (const { metadata } of uid ? (await hub.list(CLUSTERS, { metadataOnly: true })).items : []) {
    const joinedUid = metadata.annotations?.[UID_ANNOTATION];
    if (!joinedUid || (joinedUid === uid) === (metadata.name === name)) continue;
    const actual = joinedUid === uid ? `the cluster ${metadata.name}` : `not the cluster that joined as ${name}`;
    throw new TrueupError({ code: 'WrongCluster', message: `that context is ${actual}` });
  }
}

function accountObjects(name: string, role: string): KubeObject[] {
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
      roleRef: { apiGroup: RBAC, kind: CLUSTER_ROLES.kind, name: role },
      subjects: [{ kind: 'ServiceAccount', name, namespace: HUB_NAMESPACE }],
    },
  ];
}

async function waitForToken(client: Client, name: string): Promise<string> {
  const token = await pollUntil(client, { interval: 100, deadline: client.clock.now() + TOKEN_TIMEOUT }, async () => {
    const secret = await client.get(SECRETS, { namespace: HUB_NAMESPACE, name });
    return bytesIn(secret, 'token')?.toString() || undefined;
  });
  if (token) return token;
  const message = `the member has put no token in the Secret ${HUB_NAMESPACE}/${name}`;
  throw new TrueupError({ code: 'Timeout', message });
}

/** Holds the account's token, and none of the user's own credentials. */
function kubeconfigSecret(name: string, endpoint: RestConfig['cluster'], token: string): KubeObject {
  const authority = readPem(endpoint['certificate-authority-data'], endpoint['certificate-authority']);
  const cluster = {
    server: endpoint.server,
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    'insecure-skip-tls-verify': endpoint['insecure-skip-tls-verify'],
    'tls-server-name': endpoint['tls-server-name'],
  };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  };
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'trueup.dev/kubeconfig',
    metadata: { name: `${name}-kubeconfig` },
    stringData: { value: JSON.stringify(kubeconfig) },
  };
}

/** A revision would be one more place that holds a token. */
async function applyWithoutHistory(cluster: Cluster, place: AppPlace & { objects: readonly object[] }): Promise<void> {
  const app = await appIn(cluster, place, { load: async () => place.objects });
  const plan = await planIn(app, { type: 'apply' }, { policy: policyOf({ createNamespace: true }) });
  await runToEnd(applyApp(plan, { history: 0 }));
}

async function deleteIfThere(cluster: Cluster, place: AppPlace): Promise<void> {
  const operation = { type: 'delete', ignoreNotFound: true } as const;
  await runToEnd(applyApp(await planIn(await appIn(cluster, place), operation, { policy: policyOf() })));
}

async function runToEnd(events: AsyncIterator<AppEvent>): Promise<void> {
  while (!(await events.next()).done);
}
