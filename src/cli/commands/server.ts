// server, and the command that installs it in a cluster.

import { TrueupError, type Problem } from '../../base/errors.ts';
import { checkName } from '../../objects/identity.ts';
import type { LogEntry, Runtime, Service } from '../../runtime/index.ts';
import {
  loadServer,
  loadServerInstaller,
  SERVER_NAMESPACE,
  withFields,
  type ServerOptions,
} from '../../server/index.ts';
import { loadServerUi, uiRules } from '../../ui/index.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { withFlagsThroughout } from '../hints/index.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';
import { uiSettingsOf, type ServerUiFlags } from '../ui-settings.ts';
import { planAsMarkdown } from '../views/plan-markdown.ts';

interface ServerFlags extends ClusterFlags, ServerUiFlags {
  allowCode?: string[];
  allowSourceHost?: string[];
  allowClusterHost?: string[];
  allowNotificationHost?: string[];
  renderTimeout?: number;
  maxSourceDisk?: number;
}

function serverOptionsOf(session: Session, flags: ServerFlags): ServerOptions {
  const { namespace = SERVER_NAMESPACE, allowCode = [], renderTimeout = 120_000, maxSourceDisk = 10 * 2 ** 30 } = flags;
  for (const name of [namespace, ...allowCode]) checkName(name, 'a namespace');
  const allowedHosts = {
    source: flags.allowSourceHost,
    cluster: flags.allowClusterHost,
    notification: flags.allowNotificationHost,
  };
  return {
    namespace,
    allowCode,
    allowedHosts,
    renderTimeout,
    maxSourceDisk,
    variables: session.io.env,
    planAsMarkdown,
  };
}

export async function serverCommand(session: Session, flags: ServerFlags & ServiceFlags): Promise<0> {
  const options = serverOptionsOf(session, flags);
  const ui = uiSettingsOf(flags);
  if (ui && !flags.listen) throw new TrueupError({ code: 'InvalidArgument', message: '--ui needs --listen' });
  const { runServer } = await loadServer();
  const start = async (runtime: Runtime): Promise<Service> => {
    const cluster = await session.connect(flags);
    const { context, server } = cluster;
    runtime.log.write('info', 'starting', { context, server, namespace: options.namespace });
    if (!ui) return runServer(runtime, cluster, options, session.signal);
    const { namespace, allowedHosts } = options;
    const site = { home: cluster, readOnly: flags.readOnly ?? false, allowedHosts, reword: withFlagsThroughout };
    const { startSharedUi } = await loadServerUi();
    const web = await startSharedUi(
      runtime,
      { ...site, log: runtime.log, signal: session.signal },
      { ...ui, namespace },
    );
    const service = await runServer(runtime, cluster, options, session.signal);
    return { unready: () => service.unready(), stopped: Promise.all([service.stopped, web.stopped]).then(() => {}) };
  };
  return runService(session, flags, start, forAppOrOperator);
}

/** What a flag does for a command, a field does for an App. */
function forAppOrOperator(entry: LogEntry): LogEntry {
  if (entry.app === undefined) return withFlagsThroughout(entry);
  return { ...entry, problems: (entry.problems as readonly Problem[] | undefined)?.map(withFields) };
}

/** The flags of `install server` itself, which are not passed on to the Pod. */
const LOCAL = ['namespace', 'crdsOnly', 'image', 'output'];

export async function installServerCommand(
  session: Session,
  flags: ServerFlags & { crdsOnly?: boolean; image?: string },
): Promise<0> {
  const { namespace } = serverOptionsOf(session, flags);
  const { serverCrdManifests, serverManifests } = await loadServerInstaller();
  const moreRules = uiSettingsOf(flags) && uiRules(namespace);
  const installation = { namespace, image: flags.image, flags: session.flagsAsGiven(LOCAL), moreRules };
  await session.printObjects(flags.crdsOnly ? serverCrdManifests() : serverManifests(installation), flags);
  return 0;
}
