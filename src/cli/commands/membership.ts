// hub join, and hub leave.

import { TrueupError } from '../../base/errors.ts';
import { appNamed } from '../../engine/model/app.ts';
import { plan, type PlanOptions } from '../../engine/plan/plan.ts';
import { readApplySetParent } from '../../engine/record/parent.ts';
import { ensureCrd } from '../../engine/resource/ensure.ts';
import { apply, deleteApp } from '../../engine/run/apply.ts';
import { hubCrds } from '../../hub/api/crds.ts';
import { CLUSTERS } from '../../hub/api/types.ts';
import {
  accountApp,
  accountObjects,
  checkRole,
  checkSameCluster,
  waitForToken,
  registrationApp,
  registrationObjects,
} from '../../hub/clusters/membership.ts';
import { HUB_NAMESPACE, ensureHubIdentity } from '../../hub/identity.ts';
import { removeAllOutcomeFinalizers } from '../../hub/propagation/jobs.ts';
import { loadRestConfig } from '../../kube/auth/kubeconfig.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { clusterUid } from '../../kube/uids.ts';
import { Writer } from '../../kube/writer.ts';
import { omit } from '../../objects/data/values.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';

interface Flags extends ClusterFlags {
  memberContext?: string;
  memberKubeconfig?: string;
}

async function finish(events: AsyncIterator<unknown>): Promise<void> {
  while (!(await events.next()).done);
}

/** With no history, which would be one more place for a token. */
async function applyApp(cluster: Cluster, options: PlanOptions): Promise<void> {
  await finish(
    apply(await plan(cluster, { ...options, createNamespace: true }), { history: 0, signal: options.signal }),
  );
}

export async function joinCommand(
  session: Session,
  flags: Flags & { label?: string[]; server?: string; role: string },
  [name = '']: string[],
): Promise<0> {
  session.begin('Membership', flags);
  const {
    namespace = HUB_NAMESPACE,
    memberContext: context,
    memberKubeconfig: kubeconfig = flags.kubeconfig,
    server,
    role,
  } = flags;
  const { signal } = session;
  const registration = registrationApp(name, namespace);
  const pairs = (flags.label ?? []).map((text) => /^([^=]+)=(.*)$/.exec(text)?.slice(1) ?? text);
  const malformed = pairs.find((pair) => typeof pair === 'string');
  if (malformed !== undefined) throw new TrueupError(`the label "${malformed}" must be KEY=VALUE`);
  const [hub, member] = await Promise.all([session.connect(flags), session.open({ kubeconfig, context })]);
  const [hubClient, memberClient] = [hub.client.with({ signal }), member.client.with({ signal })];
  const [hubUid, uid] = await Promise.all([clusterUid(hubClient), clusterUid(memberClient)]);
  if (uid && uid === hubUid)
    throw new TrueupError({ message: `the context ${context} is the hub itself`, hint: 'name the hub with --context' });
  await Promise.all(hubCrds().map((crd) => ensureCrd(hubClient, crd, 'if missing')));
  await checkSameCluster(hubClient, name, uid);
  await checkRole(memberClient, role);

  const identity = await ensureHubIdentity(hubClient, namespace);
  await applyApp(member, { ...accountApp(identity), objects: accountObjects(identity, role), signal });
  const { cluster } = loadRestConfig({ kubeconfig, context, env: session.io.env });
  // Joining again, to renew the token, must not take the cluster out of its policies.
  const earlier = omit((await hubClient.get(CLUSTERS, { name }))?.metadata.labels ?? {}, [PART_OF_LABEL]);
  const labels = { ...earlier, ...Object.fromEntries(pairs as [string, string][]) };
  const token = await waitForToken(memberClient, identity);
  await applyApp(hub, {
    ...registration,
    objects: registrationObjects({ name, namespace, labels, cluster, server, token, uid }),
    signal,
  });
  session.report({ cluster: name, memberServer: server ?? member.server });
  session.print([[['bold', name], ` (${server ?? member.server}) has joined the hub `, ['bold', hub.context], '.']]);
  return 0;
}

export async function leaveCommand(session: Session, flags: Flags, [name = '']: string[]): Promise<0> {
  session.begin('Membership', flags);
  const { namespace = HUB_NAMESPACE, memberContext: context, memberKubeconfig: kubeconfig = flags.kubeconfig } = flags;
  const { signal } = session;
  const hub = await session.connect(flags);
  const hubClient = hub.client.with({ signal });
  const registered = await hubClient.get(CLUSTERS, { name });
  const registration = registrationApp(name, namespace);
  if (!registered && !context && !(await readApplySetParent(hubClient, appNamed(registration.app, namespace))))
    throw new TrueupError(`the hub ${hub.context} has no cluster "${name}"`);

  // The member comes first, so that a run which fails there can be repeated.
  if (context) {
    const member = await session.open({ kubeconfig, context });
    const memberClient = member.client.with({ signal });
    await checkSameCluster(hubClient, name, await clusterUid(memberClient));
    const identity = await ensureHubIdentity(hubClient, namespace);
    await finish(deleteApp(member, { ...accountApp(identity), ignoreNotFound: true, signal }));
    await removeAllOutcomeFinalizers(memberClient, identity.app.selector);
  } else {
    session.warn({
      message: "the hub's ServiceAccount is left in the member",
      hint: '--member-context removes it too',
    });
  }
  // It may have been registered by hand, and the hub should hear of this before its credentials go.
  if (registered) await new Writer(hubClient).delete(CLUSTERS, { ...registered.metadata, resourceVersion: undefined });
  await finish(deleteApp(hub, { ...registration, ignoreNotFound: true, signal }));
  session.report({ cluster: name });
  session.print([[['bold', name], ' has left the hub. Its copies stay there, and pending removals are forgotten.']]);
  return 0;
}
