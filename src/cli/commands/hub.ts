// hub, and the command that installs it.

import { HUB_NAMESPACE, hubCrdManifests, hubManifests, runHub } from '../../hub/index.ts';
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
