// hub, and the command that installs it.

import { SCHEDULER_CONTROLLER, OVERRIDES_CONTROLLER } from '../../hub/api/types.ts';
import { Hub } from '../../hub/hub.ts';
import { HUB_NAME, HUB_NAMESPACE } from '../../hub/identity.ts';
import { hubManifests, hubCrdManifests } from '../../hub/install.ts';
import { ensureNamespace } from '../../engine/run/home.ts';
import { hasStatus } from '../../kube/api-error.ts';
import { parseGroupResource } from '../../runtime/install.ts';
import { runWithLeaderElection } from '../../runtime/service.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';

interface HubFlags extends ClusterFlags {
  allowExec?: string[];
  allowExecEnv?: string[];
  probeInterval?: number;
  controllerOrder?: string[];
}

export async function hubCommand(session: Session, flags: HubFlags & ServiceFlags): Promise<0> {
  const { namespace = HUB_NAMESPACE, probeInterval = 5000, allowExec, allowExecEnv } = flags;
  const given = flags.controllerOrder ?? [];
  const controllerOrder = [
    ...[SCHEDULER_CONTROLLER, OVERRIDES_CONTROLLER].filter((controller) => !given.includes(controller)),
    ...given,
  ];
  return runService(session, flags, async (runtime) => {
    const cluster = await session.connect(flags);
    const client = cluster.client.with({ signal: session.signal });
    runtime.log.write('info', 'starting', { context: cluster.context, server: cluster.server, namespace });
    const settings = { namespace, probeInterval, controllerOrder, allowExec, allowExecEnv, env: session.io.env };
    const prepare = (error: unknown): Promise<void> =>
      hasStatus(error, 404) ? ensureNamespace(client, { namespace }) : Promise.reject(error);
    const election = flags.leaderElect ? { lease: { namespace, name: HUB_NAME }, prepare } : undefined;
    return runWithLeaderElection(runtime, client, election, (leading) => Hub.start(runtime, leading, settings));
  });
}

/** These are about this command, and are not for the Pod. */
const LOCAL = ['namespace', 'crdsOnly', 'resource', 'image', 'output'];

export async function installHubCommand(
  session: Session,
  flags: HubFlags & { crdsOnly?: boolean; resource?: string[]; image?: string },
): Promise<0> {
  const { namespace = HUB_NAMESPACE, image } = flags;
  const resources = (flags.resource ?? []).map(parseGroupResource);
  if (!flags.crdsOnly && resources.length === 0)
    session.warn({
      message: 'the hub may read and update every object of its cluster',
      hint: '--resource narrows that to what you propagate',
    });
  await session.printObjects(
    flags.crdsOnly
      ? hubCrdManifests()
      : hubManifests({ namespace, image, resources, flags: session.flagsAsGiven(LOCAL) }),
    flags,
  );
  return 0;
}
