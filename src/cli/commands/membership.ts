// hub join, and hub leave.

import { TrueupError, type Problem } from '../../base/errors.ts';
import { joinCluster, leaveCluster } from '../../hub/index.ts';
import { loadRestConfig } from '../../kube/auth/kubeconfig.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';

interface Flags extends ClusterFlags {
  memberContext?: string;
  memberKubeconfig?: string;
}

function parseLabel(text: string): string[] {
  const pair = /^([^=]+)=(.*)$/.exec(text)?.slice(1);
  if (!pair) throw new TrueupError({ code: 'InvalidArgument', message: `the label "${text}" must be KEY=VALUE` });
  return pair;
}

export async function joinCommand(
  session: Session,
  flags: Flags & { label?: string[]; server?: string; role: string },
  [name = '']: string[],
): Promise<0> {
  session.begin('Membership', flags);
  const { namespace, role, memberContext: context, memberKubeconfig: kubeconfig = flags.kubeconfig } = flags;
  const labels = Object.fromEntries((flags.label ?? []).map(parseLabel)) as Record<string, string>;
  const [hub, member] = await Promise.all([session.connect(flags), session.open({ kubeconfig, context })]);
  const { cluster } = loadRestConfig({ kubeconfig, context, env: session.io.env });
  const endpoint = { ...cluster, server: flags.server ?? cluster.server };
  await joinCluster(hub, { name, namespace, member, endpoint, labels, role, signal: session.signal });
  const memberServer = flags.server ?? member.server;
  session.report({ cluster: name, memberServer });
  session.print([[['bold', name], ` (${memberServer}) has joined the hub `, ['bold', hub.context], '.']]);
  return 0;
}

export async function leaveCommand(session: Session, flags: Flags, [name = '']: string[]): Promise<0> {
  session.begin('Membership', flags);
  const { namespace, memberContext: context, memberKubeconfig: kubeconfig = flags.kubeconfig } = flags;
  const hub = await session.connect(flags);
  const member = context ? await session.open({ kubeconfig, context }) : undefined;
  const onWarning = (warning: Problem): void => session.warn(warning);
  await leaveCluster(hub, { name, namespace, member, onWarning, signal: session.signal });
  session.report({ cluster: name });
  session.print([[['bold', name], ' has left the hub. Its copies stay there, and pending removals are cancelled.']]);
  return 0;
}
