// A sync into one cluster. Its app and its cluster are settled at the start.

import { connectTarget, isConnected, unreachableProblem, type ConnectedTarget } from '../../app/connect.ts';
import { renderApp } from '../../app/render.ts';
import type { AppEnv, AppSpec, Target } from '../../app/spec.ts';
import { TrueupError } from '../../base/errors.ts';
import type { App } from '../../engine/model/app.ts';
import type { DesiredState } from '../../engine/plan/desired-state.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { RenderedSource, SourceWatcher } from '../../sync/source/watcher.ts';
import type { Load, SyncSource, SyncSourceFlags } from './sync-source.ts';

export interface SyncSubject {
  readonly cluster: Cluster;
  readonly app: App;
  readonly watchSource: SourceWatcher;
}

export async function openSyncSubject(
  env: AppEnv,
  { first, watchSource }: SyncSource,
  flags: SyncSourceFlags,
): Promise<SyncSubject> {
  if ((first.fleet ?? flags.cluster) && flags.cluster?.length !== 1)
    throw new TrueupError({
      message: `the environment ${flags.env} has clusters, and each runs a sync of its own`,
      hint: 'name one with --cluster',
    });
  const connectOnly = async (spec: AppSpec, signal: AbortSignal): Promise<ConnectedTarget> => {
    const attempt = await connectTarget({ ...env, signal }, spec, spec.targets[0] as Target);
    if (isConnected(attempt)) return attempt;
    throw new TrueupError(unreachableProblem(attempt));
  };
  const { cluster, app } = await connectOnly(first, env.signal);
  const load: Load<RenderedSource> = async (spec, context) => {
    if (spec.fleet && !flags.cluster)
      throw new TrueupError({
        message: `the environment ${flags.env} has clusters`,
        hint: 'start the sync again, with --cluster or without --context',
      });
    const now = await connectOnly(spec, context.signal);
    if (now.app.id !== app.id || now.cluster.server !== cluster.server)
      throw new TrueupError({
        file: spec.source.environment?.project.origin.file,
        message: `no longer names the app ${app.name} in the namespace ${app.namespace} of ${cluster.context}`,
        hint: 'to move the app, start the sync again',
      });
    if (spec.fleet?.placement?.some(({ maxClusters }) => maxClusters !== undefined))
      throw new TrueupError({
        message: 'maxClusters needs a view of every cluster, which a sync inside one does not have',
        hint: 'run one sync for the whole fleet',
      });
    const { desired } = await renderApp({ ...env, signal: context.signal }, spec, [now], { context });
    const { selection, ...state } = desired.get(now.target.name) as DesiredState;
    // A checkout is gone by the time that a plan asks for these.
    const elsewhere = selection?.declaredElsewhere() ?? Promise.resolve([]);
    await Promise.allSettled([elsewhere]);
    return { ...state, selection: selection && { ...selection, declaredElsewhere: () => elsewhere } };
  };
  return { cluster, app, watchSource: watchSource(load) };
}
