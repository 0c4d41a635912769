// A sync into one cluster. Its app and its cluster are settled at the start.

import { TrueupError } from '../../base/errors.ts';
import { appNamed, type App } from '../../engine/model/app.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { SourceWatcher, RenderedSource } from '../../sync/source/watcher.ts';
import type { Session } from '../session.ts';
import type { Load, SyncSource, SyncSourceFlags } from './sync-source.ts';

export interface SyncSubject {
  readonly cluster: Cluster;
  readonly app: App;
  readonly watchSource: SourceWatcher;
}

export async function openSyncSubject(
  session: Session,
  { first, watchSource }: SyncSource,
  flags: SyncSourceFlags,
): Promise<SyncSubject> {
  if (first.isFleet || flags.cluster)
    return (await import('../commands/fleet/sync.ts')).openOneOfFleet(session, first, watchSource, flags);
  const cluster = await first.connect();
  const app = appNamed(first.app, first.namespace ?? cluster.namespace);
  const load: Load<RenderedSource> = async (subject, context) => {
    if (subject.isFleet)
      throw new TrueupError({
        message: `the environment ${flags.env} has clusters`,
        hint: 'start the sync again, with --cluster or without --context',
      });
    subject.checkLeadsTo(cluster, app);
    const { environment } = subject;
    const render = (components?: readonly string[]): Promise<object[]> =>
      subject.render({
        namespace: app.namespace,
        capabilities: () => subject.capabilitiesOf(cluster),
        components,
        context,
      });
    const components = flags.component && environment?.select(flags.component);
    const [objects, elsewhere] = await Promise.all([
      render(),
      // A checkout is gone by the time that a plan asks for these.
      components && Promise.allSettled([render(environment?.components.filter((name) => !components.includes(name)))]),
    ]);
    const declaredElsewhere = async (): Promise<KubeObject[]> => {
      if (elsewhere?.[0].status !== 'fulfilled') throw elsewhere?.[0].reason;
      return elsewhere[0].value as KubeObject[];
    };
    return {
      objects,
      readiness: environment?.project.readiness,
      selection: components && { components, declaredElsewhere },
    };
  };
  return { cluster, app, watchSource: watchSource(load) };
}
