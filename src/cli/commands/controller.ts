// controller, and controller render.

import { hash } from 'node:crypto';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import type { ControllerDefinition } from '../../compose/definition.ts';
import { loadControllers } from '../../compose/load.ts';
import { ControllerManager, type ManagerSettings } from '../../compose/manager.ts';
import { serverSideApply } from '../../engine/resource/children/server-side.ts';
import { dynamicApply } from '../../engine/resource/children/three-way.ts';
import type { Client } from '../../kube/client.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { LogLevel } from '../../runtime/log.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { serve } from '../../runtime/probe-server.ts';
import { runWithLeaderElection } from '../../runtime/service.ts';
import { rateLimiter } from '../../runtime/rate-limit.ts';
import { FileTracker } from '../../sources/file-tracker.ts';
import { waitForFileChange } from '../../sources/file-watcher.ts';
import type { ControllerFlags, HookFlags, MetacontrollerFlags } from '../definitions/controller-flags.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';

type Flags = ControllerFlags & MetacontrollerFlags & ServiceFlags & ClusterFlags & { watch?: boolean };

export async function controllerCommand(session: Session, flags: Flags): Promise<0> {
  const { filename: files = [], namespace, targetLabelSelector, clientGoQps = 0, clientGoBurst = 10 } = flags;
  if (flags.watch && (files.length === 0 || files.includes('-')))
    throw new TrueupError('--watch needs files, named with -f');
  if (targetLabelSelector && files.length > 0)
    throw new TrueupError(
      "--target-label-selector picks among the cluster's controllers, so it cannot be used with -f",
    );
  const snapshot = new FileTracker();
  let { definitions } = await loadControllers(files, snapshot, session.io);

  return runService(session, { ...flags, ...loggingOf(flags) }, async (runtime) => {
    const cluster = await session.connect(flags);
    const { signal } = session;
    const client = cluster.client.with({
      signal,
      ...(clientGoQps > 0 && {
        limit: rateLimiter({ perSecond: clientGoQps, burst: clientGoBurst }, cluster.client.clock),
      }),
    });
    const homeNamespace = namespace ?? (flags.leaderElectionNamespace || cluster.namespace);
    for (const address of [flags.metricsAddress, flags.healthProbeBindAddress])
      if (address) await serve(runtime, address, () => [], signal);
    runtime.log.write('info', 'starting', { context: cluster.context, server: cluster.server, namespace });
    if (!['0', '', undefined].includes(flags.pprofAddress))
      runtime.log.write('warn', "--pprof-address has no effect; Node's own profiler is NODE_OPTIONS=--inspect");

    let manager: ControllerManager | undefined;
    const start = (leading: Client): ControllerManager => {
      manager = new ControllerManager(runtime, leading, settingsOf(flags, homeNamespace));
      if (files.length > 0) manager.run(definitions);
      else manager.watchCluster(targetLabelSelector || undefined);
      return manager;
    };
    const onLoaded = (loaded: readonly ControllerDefinition[]): void => {
      definitions = loaded;
      manager?.run(loaded);
    };
    if (flags.watch) void reloadOnChange(session, runtime, client, files, snapshot, onLoaded).catch(() => {});
    const lease = { namespace: flags.leaderElectionNamespace || homeNamespace, name: leaseNameOf(flags, definitions) };
    return runWithLeaderElection(
      runtime,
      client,
      (flags.leaderElect ?? flags.leaderElection) ? { lease } : undefined,
      start,
    );
  });
}

/** Processes that run different controllers must not wait for each other. */
export function leaseNameOf(
  flags: ControllerFlags & MetacontrollerFlags,
  fromFiles: readonly ControllerDefinition[],
): string {
  const share = flags.leaderElection
    ? ''
    : [...fromFiles.map(({ name }) => name).sort(), flags.targetLabelSelector ?? ''].join('');
  return (
    flags.leaderElectionId ??
    (share ? `trueup-controller-${hash('sha256', share, 'hex').slice(0, 8)}` : 'metacontroller')
  );
}

function settingsOf(flags: Flags, homeNamespace: string): ManagerSettings {
  return {
    namespace: flags.namespace,
    revisionNamespace: homeNamespace,
    strategy:
      flags.applyStrategy === 'server-side-apply'
        ? serverSideApply(flags.applyStrategySsaFieldManager ?? 'metacontroller')
        : dynamicApply,
    workers: flags.workers,
    resyncInterval: flags.cacheFlushInterval ?? 30 * 60_000,
    retryInterval: flags.discoveryInterval ?? 30_000,
    hosts: flags.hookHost ?? new Map(),
    eventRate: { perSecond: flags.eventsQps, burst: flags.eventsBurst },
  };
}

function loggingOf({ logLevel, output, zapLogLevel, zapEncoder, zapDevel }: Flags): ServiceFlags {
  const zapLevel: LogLevel =
    zapLogLevel === 'error'
      ? 'error'
      : /^(debug|[1-9])/.test(zapLogLevel ?? (zapDevel ? 'debug' : ''))
        ? 'debug'
        : 'info';
  return {
    logLevel: logLevel ?? zapLevel,
    output: output ?? (zapEncoder && (zapEncoder === 'json' ? 'json' : 'text')),
  };
}

/** A file that does not load leaves the controllers running as they were. It ends only by being aborted. */
async function reloadOnChange(
  session: Session,
  { log }: Runtime,
  client: Client,
  files: readonly string[],
  first: FileTracker,
  onLoaded: (definitions: readonly ControllerDefinition[]) => void,
): Promise<never> {
  for (let snapshot = first; ;) {
    snapshot = await waitForFileChange(client, snapshot);
    try {
      onLoaded((await loadControllers(files, snapshot, session.io)).definitions);
      log.write('info', 'reloaded');
    } catch (error) {
      log.write('error', 'cannot reload', { problems: problemsOf(error) });
    }
  }
}

export async function controllerRenderCommand(
  session: Session,
  flags: HookFlags & { parent?: string[]; finalizing?: boolean; output?: string },
  parents: string[],
): Promise<0> {
  if (!flags.filename) throw new TrueupError({ message: 'no controller is named', hint: 'pass -f FILE' });
  const { renderChildren } = await import('../../compose/render.ts');
  const loaded = await loadControllers(
    [...flags.filename, ...(flags.parent ?? []), ...parents],
    new FileTracker(),
    session.io,
  );
  const { namespace = 'default', finalizing = false, hookHost: hosts = new Map() } = flags;
  const rendered = await renderChildren(loaded, { namespace, finalizing, hosts, signal: session.signal });
  for (const { parent, status, labels, annotations, events, finalized } of rendered) {
    const rest = Object.entries({ status, labels, annotations, events, finalized }).filter(
      ([, value]) => value === true || Object.keys(value ?? {}).length > 0,
    );
    for (const [name, value] of rest)
      session.err.line(['dim', `${parent.kind} ${parent.metadata.name}: ${name}: `], stringifyJson(value));
  }
  await session.printObjects(
    rendered.flatMap(({ children }) => children),
    flags,
  );
  return 0;
}
