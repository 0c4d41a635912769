// hub, hub drain and hub uncordon, and the command that installs a hub.

import { describeRef } from '../../base/errors.ts';
import { DEFAULT_WAIT_TIMEOUT } from '../../engine/index.ts';
import {
  drainCluster,
  HUB_NAMESPACE,
  hubCrdManifests,
  hubManifests,
  runHub,
  uncordonCluster,
} from '../../hub/index.ts';
import { parseGroupResource } from '../../runtime/index.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { withFlags } from '../hints/index.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';

interface HubFlags extends ClusterFlags {
  allowExec?: string[];
  allowExecEnv?: string[];
  probeInterval?: number;
  controllerOrder?: string[];
}

export async function hubCommand(session: Session, flags: HubFlags & ServiceFlags): Promise<0> {
  const { namespace = HUB_NAMESPACE, probeInterval = 5000, controllerOrder = [], allowExec, allowExecEnv } = flags;
  return runService(session, flags, async (runtime) => {
    const cluster = await session.connect(flags);
    const client = cluster.client.with({ signal: session.signal });
    runtime.log.write('info', 'starting', { context: cluster.context, server: cluster.server, namespace });
    const settings = { namespace, probeInterval, controllerOrder, allowExec, allowExecEnv };
    return runHub(runtime, client, { ...settings, env: session.io.env, reword: withFlags }, flags);
  });
}

/** Exits with 1 if a copy cannot leave, so that `hub drain && hub leave` strands none. */
export async function drainCommand(
  session: Session,
  flags: ClusterFlags & { timeout?: number },
  [name = '']: string[],
): Promise<0 | 1> {
  session.begin('Membership', flags);
  const client = session.clientOf(await session.connect(flags));
  session.report({ cluster: name });
  let shown = '';
  const { isDrained, warnings } = await drainCluster(client, name, {
    deadline: client.clock.now() + (session.timeLeft ?? DEFAULT_WAIT_TIMEOUT),
    onProgress: ([first, ...others]) => {
      const more = others.length > 0 ? ` (and ${others.length} more)` : '';
      const line = first ? `${describeRef(first.object)}: ${first.message}${more}` : '';
      if (line !== shown) session.err.line(['dim', (shown = line)]);
    },
  });
  for (const warning of warnings) session.warn(warning);
  session.report({ drained: isDrained });
  session.print([
    [['bold', name], isDrained ? ' is drained.' : ' is drained, except for the copies that cannot be moved.'],
  ]);
  return isDrained ? 0 : 1;
}

export async function uncordonCommand(session: Session, flags: ClusterFlags, [name = '']: string[]): Promise<0> {
  session.begin('Membership', flags);
  const wasDrained = await uncordonCluster(session.clientOf(await session.connect(flags)), name);
  session.report({ cluster: name });
  session.print([[['bold', name], wasDrained ? ' can receive copies again.' : ' was not drained.']]);
  return 0;
}

/** The flags of `install hub` itself, which are not passed on to the Pod. */
const LOCAL = ['namespace', 'crdsOnly', 'resource', 'image', 'output'];

export async function installHubCommand(
  session: Session,
  flags: HubFlags & { crdsOnly?: boolean; resource?: string[]; image?: string },
): Promise<0> {
  const { namespace = HUB_NAMESPACE, image } = flags;
  const resources = (flags.resource ?? []).map(parseGroupResource);
  if (!flags.crdsOnly && resources.length === 0)
    session.warn({ code: 'UnrestrictedHub', message: 'the hub may read and update every object of its cluster' });
  const installation = { namespace, image, resources, flags: session.flagsAsGiven(LOCAL) };
  await session.printObjects(flags.crdsOnly ? hubCrdManifests() : hubManifests(installation), flags);
  return 0;
}
