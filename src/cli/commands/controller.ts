// `trueup controller` and `trueup controller render`.

import { TrueupError } from '../../base/errors.ts';
import { controllerService, METACONTROLLER_LEASE, renderChildren, type RenderedCall } from '../../compose/index.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { Scrub } from '../../objects/redact.ts';
import { serve } from '../../runtime/index.ts';
import type { ControllerFlags, HookFlags, MetacontrollerFlags, WebhookFlags } from '../definitions/controller-flags.ts';
import type { ClusterFlags } from '../definitions/flags.ts';
import { runService, type ServiceFlags } from '../service.ts';
import type { Session } from '../session.ts';

type Flags = ControllerFlags & MetacontrollerFlags & WebhookFlags & ServiceFlags & ClusterFlags & { watch?: boolean };

export async function controllerCommand(session: Session, flags: Flags): Promise<0> {
  const { filename: paths = [], targetLabelSelector, clientGoQps = 0, clientGoBurst = 10 } = flags;
  if (flags.watch && (paths.length === 0 || paths.includes('-')))
    throw new TrueupError({ code: 'InvalidArgument', message: '--watch needs files, named with -f' });
  if (targetLabelSelector && paths.length > 0)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: "--target-label-selector picks among the cluster's controllers, so it cannot be used with -f",
    });

  const { signal, io } = session;
  const start = await controllerService({
    connect: () => session.connect(flags),
    signal,
    io,
    paths,
    watch: flags.watch,
    labelSelector: targetLabelSelector || undefined,
    namespace: flags.namespace,
    leaderElect: flags.leaderElect ?? flags.leaderElection,
    leaseName: flags.leaderElectionId ?? (flags.leaderElection ? METACONTROLLER_LEASE : undefined),
    leaseNamespace: flags.leaderElectionNamespace || undefined,
    serverSideApply:
      flags.applyStrategy === 'server-side-apply' ? { fieldManager: flags.applyStrategySsaFieldManager } : undefined,
    workers: flags.workers,
    resyncInterval: flags.cacheFlushInterval,
    retryInterval: flags.discoveryInterval,
    requestRate: clientGoQps > 0 ? { perSecond: clientGoQps, burst: clientGoBurst } : undefined,
    eventRate: { perSecond: flags.eventsQps, burst: flags.eventsBurst },
    hosts: flags.hookHost ?? new Map(),
    webhooks: flags.webhooks !== false && {
      service: flags.webhookService,
      url: flags.webhookUrl,
      listen: flags.webhookListen && { ...flags.webhookListen, host: flags.webhookListen.host ?? '' },
    },
  });
  return runService(session, { ...flags, ...loggingOf(flags) }, async (runtime) => {
    for (const address of [flags.metricsAddress, flags.healthProbeBindAddress])
      if (address) await serve(runtime, address, () => [], signal);
    if (!['0', '', undefined].includes(flags.pprofAddress))
      runtime.log.write('warn', "--pprof-address has no effect; Node's own profiler is NODE_OPTIONS=--inspect");
    return start(runtime);
  });
}

/** Metacontroller's logging flags count where trueup's own are not given. */
function loggingOf({ logLevel, output, zapLogLevel, zapEncoder, zapDevel }: Flags): ServiceFlags {
  const isDebug = /^(debug|[1-9])/.test(zapLogLevel ?? (zapDevel ? 'debug' : ''));
  return {
    logLevel: logLevel ?? (zapLogLevel === 'error' ? 'error' : isDebug ? 'debug' : 'info'),
    output: output ?? (zapEncoder && (zapEncoder === 'json' ? 'json' : 'text')),
  };
}

export async function controllerRenderCommand(
  session: Session,
  flags: HookFlags & {
    parent?: string[];
    finalizing?: boolean;
    old?: string[];
    as?: string;
    asGroup?: string[];
    output?: string;
  },
  parents: string[],
): Promise<0> {
  if (!flags.filename)
    throw new TrueupError({ code: 'InvalidArgument', message: 'no controller is named', hint: 'pass -f FILE' });
  const paths = [...flags.filename, ...(flags.parent ?? []), ...parents];
  const { namespace = 'default', finalizing = false, hookHost: hosts = new Map() } = flags;
  const { io, signal } = session;
  const onScrubber = (scrub: Scrub): void => void (session.scrubCrash = scrub);
  const admission = {
    oldPaths: flags.old ?? [],
    user: { username: flags.as, groups: flags.asGroup },
    onCall: (call: RenderedCall) => printCall(session, call),
  };
  const { parents: rendered, mutated } = await renderChildren(paths, {
    io,
    namespace,
    finalizing,
    hosts,
    signal,
    onScrubber,
    admission,
  });
  for (const { parent, status, labels, annotations, events, finalized } of rendered) {
    const rest = Object.entries({ status, labels, annotations, events, finalized }).filter(
      ([, value]) => value === true || Object.keys(value ?? {}).length > 0,
    );
    for (const [name, value] of rest)
      session.err.line(['dim', `${parent.kind} ${parent.metadata.name}: ${name}: `], stringifyJson(value));
  }
  const objects = [...rendered.flatMap(({ children }) => children), ...mutated];
  await session.printObjects(objects, flags);
  return 0;
}

function printCall(
  session: Session,
  { object, operation, hook, skipped, isDenied, warnings, patch }: RenderedCall,
): void {
  const print = (text: string): void =>
    session.err.line(['dim', `${operation} ${object.kind} ${object.metadata.name}: ${hook.type} ${hook.name}: `], text);
  for (const { op, path, value } of patch)
    print(`${op} ${path}${value === undefined ? '' : ` ${stringifyJson(value)}`}`);
  for (const warning of warnings) print(`warning: ${warning}`);
  if (patch.length === 0) print(skipped ? `not called, since ${skipped}` : isDenied ? 'denied' : 'allowed');
}
