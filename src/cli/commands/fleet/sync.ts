// sync, for an environment that has clusters.

import { TrueupError } from '../../../base/errors.ts';
import { appNamed } from '../../../engine/model/app.ts';
import {
  isConnected,
  connectTarget,
  connectTargets,
  unreachableProblem,
  type Target,
  type ConnectedTarget,
} from '../../../app/connect.ts';
import { FleetSync, type FleetSource, type FleetSyncOptions } from '../../../sync/fleet/fleet-sync.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import type { Service } from '../../../runtime/service.ts';
import type { RenderedSource } from '../../../sync/source/watcher.ts';
import type { Session } from '../../session.ts';
import type { Subject } from '../../subjects/subject.ts';
import type { Load, SyncSource, SyncSourceFlags } from '../../subjects/sync-source.ts';
import type { SyncSubject } from '../../subjects/sync-subject.ts';
import { FleetSubject, type Shares } from '../../subjects/fleet-subject.ts';

function rereading(session: Session, first: Subject, flags: SyncSourceFlags): (subject: Subject) => FleetSubject {
  const connections = new Map<string, Promise<Cluster>>();
  return (subject) => {
    if (subject.isFleet && subject.app === first.app) return new FleetSubject(session, subject, flags, connections);
    throw new TrueupError({
      message: `the project no longer names the app ${first.app} in a fleet`,
      hint: 'to move the app, start the sync again',
    });
  };
}

function sourceOf(cluster: string, shares: Shares, { environment }: FleetSubject): RenderedSource {
  return {
    objects: shares.objects.get(cluster) ?? [],
    selection: shares.selectionOf(cluster),
    readiness: environment.project.readiness,
  };
}

export async function startFleetSync(
  session: Session,
  { first, watchSource }: SyncSource,
  flags: SyncSourceFlags,
  options: FleetSyncOptions,
): Promise<Service> {
  const open = rereading(session, first, flags);
  const sync = new FleetSync(options);
  const { fleet, selected } = open(first);
  await sync.start(fleet, selected);

  const load: Load<FleetSource> = async (reread, context) => {
    const subject = open(reread);
    const unselected = subject.needsEveryone
      ? subject.fleet.members.filter((member) => !subject.selected.includes(member))
      : [];
    const [ours, { reached: others }] = await Promise.all([
      sync.enlist(subject.fleet, subject.selected),
      connectTargets(subject.fleet, unselected, context.signal),
    ]);
    const shares = await subject.render({ reached: [...ours, ...others], signal: context.signal, context });
    for (const warning of shares.warnings) context.onWarning?.(warning);
    const known = subject.selected.filter(({ name }) => !shares.provisional.has(name));
    const byCluster = new Map(known.map(({ name }) => [name, sourceOf(name, shares, subject)]));
    return { objects: [...new Set([...shares.objects.values()].flat())], fleet: subject.fleet, byCluster };
  };
  return { unready: () => sync.unready(), stopped: sync.run(watchSource(load)) };
}

/** For a Pod, which has no way to the other clusters, and for the command that installs one. */
export async function openOneOfFleet(
  session: Session,
  first: Subject,
  watchSource: SyncSource['watchSource'],
  flags: SyncSourceFlags,
): Promise<SyncSubject> {
  if (flags.cluster?.length !== 1)
    throw new TrueupError({
      message: `the environment ${flags.env} has clusters, and each runs a sync of its own`,
      hint: 'name one with --cluster',
    });
  const open = rereading(session, first, flags);
  const contactOf = async (
    { fleet, selected: [member] }: FleetSubject,
    signal: AbortSignal,
  ): Promise<ConnectedTarget> => {
    const contact = await connectTarget(fleet, member as Target, signal);
    if (isConnected(contact)) return contact;
    throw new TrueupError(unreachableProblem(contact));
  };
  const settled = first.isFleet ? await contactOf(open(first), session.signal) : undefined;
  const cluster = settled?.cluster ?? (await first.connect());
  const app = settled?.app ?? appNamed(first.app, first.namespace ?? cluster.namespace);
  const load: Load<RenderedSource> = async (reread, context) => {
    const subject = open(reread);
    const contact = await contactOf(subject, context.signal);
    if (contact.app.id !== app.id || contact.cluster.server !== cluster.server)
      throw new TrueupError(`the project has moved the cluster ${contact.target.name}; start the sync again`);
    if (subject.fleet.placement?.some(({ maxClusters }) => maxClusters !== undefined))
      throw new TrueupError({
        message: 'maxClusters needs a view of every cluster, which a sync inside one does not have',
        hint: 'run one sync for the whole fleet',
      });
    return sourceOf(
      contact.target.name,
      await subject.render({ reached: [contact], signal: context.signal, context }),
      subject,
    );
  };
  return { cluster, app, watchSource: watchSource(load) };
}
