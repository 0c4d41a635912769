// server, and the command that installs it in a cluster.

import { checkName } from '../../objects/identity.ts';
import { loadServer, loadServerInstaller, SERVER_NAMESPACE, type ServerOptions } from '../../server/index.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';
import { planAsMarkdown } from '../views/plan-markdown.ts';

interface ServerFlags extends ClusterFlags {
  allowCode?: string[];
  allowSourceHost?: string[];
  allowClusterHost?: string[];
  allowNotificationHost?: string[];
  renderTimeout?: number;
}

function serverOptionsOf(session: Session, flags: ServerFlags): ServerOptions {
  const { namespace = SERVER_NAMESPACE, allowCode = [], renderTimeout = 120_000 } = flags;
  for (const name of [namespace, ...allowCode]) checkName(name, 'a namespace');
  const allowedHosts = {
    source: flags.allowSourceHost,
    cluster: flags.allowClusterHost,
    notification: flags.allowNotificationHost,
  };
  return { namespace, allowCode, allowedHosts, renderTimeout, variables: session.io.env, planAsMarkdown };
}

export async function serverCommand(session: Session, flags: ServerFlags & ServiceFlags): Promise<0> {
  const options = serverOptionsOf(session, flags);
  const { runServer } = await loadServer();
  return runService(session, flags, async (runtime) => {
    const cluster = await session.connect(flags);
    const { context, server } = cluster;
    runtime.log.write('info', 'starting', { context, server, namespace: options.namespace });
    return runServer(runtime, cluster, options, session.signal);
  });
}

/** The flags of `install server` itself, which are not passed on to the Pod. */
const LOCAL = ['namespace', 'crdsOnly', 'image', 'output'];

export async function installServerCommand(
  session: Session,
  flags: ServerFlags & { crdsOnly?: boolean; image?: string },
): Promise<0> {
  const { namespace } = serverOptionsOf(session, flags);
  const { serverCrdManifests, serverManifests } = await loadServerInstaller();
  const installation = { namespace, image: flags.image, flags: session.flagsAsGiven(LOCAL) };
  await session.printObjects(flags.crdsOnly ? serverCrdManifests() : serverManifests(installation), flags);
  return 0;
}
