// Renders a source as an apply does, into desired states that a sync can keep and plan later.

import {
  commitFinder,
  connectTarget,
  isConnected,
  releaseOf,
  unreachableProblem,
  type AppEnv,
  type AppSpec,
  type ConnectedTarget,
  type ResolvedSource,
  type Target,
  type TargetParent,
} from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import { readApplySetParent, type DesiredState } from '../../engine/index.ts';
import type { SourceWatcher, SyncSource } from './watcher.ts';

export interface SyncRendering {
  /** By target name, for all of a fleet's clusters. Each carries the fleet's release. */
  readonly desired: ReadonlyMap<string, DesiredState>;
  /** Clusters that are not connected, and whose objects might be different if they were. */
  readonly provisional: ReadonlySet<string>;
  /** In a fleet, those of the connected clusters whose ApplySet parent could be read. */
  readonly parents: readonly TargetParent[];
}

export async function renderForSync(
  { env, spec, render }: ResolvedSource,
  connected: readonly ConnectedTarget[],
): Promise<SyncRendering> {
  const [rendering, read] = await Promise.all([
    render(connected),
    Promise.all(spec.fleet ? connected.map((one) => tryReadParent(one, env.signal)) : []),
  ]);
  const parents = read.filter((one) => one !== undefined);
  const release = await releaseOf(spec, rendering, parents);
  const findCommit = commitFinder(env, spec.source);
  const desired = new Map<string, DesiredState>();
  for (const [name, { selection, ...state }] of rendering.desired) {
    // A plan renders the unselected components only if it needs them, but by then a git checkout is gone.
    const elsewhere = selection?.declaredElsewhere() ?? Promise.resolve([]);
    await Promise.allSettled([elsewhere]);
    const settled = selection && { ...selection, declaredElsewhere: () => elsewhere };
    desired.set(name, { ...state, release, findCommit, selection: settled });
  }
  return { desired, provisional: rendering.provisional, parents };
}

/** Undefined if the cluster does not answer promptly. One cluster's trouble must not hold up a fleet. */
export function tryReadParent(one: ConnectedTarget, signal: AbortSignal): Promise<TargetParent | undefined> {
  return readApplySetParent(one.cluster.client.with({ signal, retryTimeout: 1000 }), one.app).then(
    (parent) => ({ ...one, parent }),
    () => undefined,
  );
}

/** For an app that has one cluster, or for a Pod that serves its own cluster of a fleet. */
export async function watchForOneCluster(
  env: AppEnv,
  { initialSpec, options: { environment, clusters }, watcherFor }: SyncSource,
): Promise<{ connected: ConnectedTarget; watchSource: SourceWatcher }> {
  if ((initialSpec.fleet ?? clusters) && clusters?.length !== 1)
    throw new TrueupError({
      code: 'SyncNeedsOneCluster',
      message: `the environment ${environment} has clusters, and each runs a sync of its own`,
      hint: 'select one of them',
    });
  const connected = await connectOnlyTarget(env, initialSpec);
  const { app, cluster } = connected;

  const watchSource = watcherFor(async (source) => {
    const { spec } = source;
    if (spec.fleet && !clusters)
      throw new TrueupError({
        code: 'BecameFleet',
        message: `the environment ${environment} has clusters`,
        hint: 'start the sync again, for one of them or for all',
      });
    const now = await connectOnlyTarget(source.env, spec);
    if (now.app.id !== app.id || now.cluster.server !== cluster.server)
      throw new TrueupError({
        code: 'AppMoved',
        file: spec.source.environment?.project.origin.file,
        message: `no longer names the app ${app.name} in the namespace ${app.namespace} of ${cluster.context}`,
        hint: 'to move the app, start the sync again',
      });
    if (spec.fleet?.placement?.some(({ maxClusters }) => maxClusters !== undefined))
      throw new TrueupError({
        code: 'InvalidProject',
        message: 'maxClusters needs access to every cluster, which a sync that runs inside one cluster does not have',
        hint: 'run one sync for the whole fleet',
      });
    return (await renderForSync(source, [now])).desired.get(now.target.name) as DesiredState;
  });
  return { connected, watchSource };
}

async function connectOnlyTarget(env: AppEnv, spec: AppSpec): Promise<ConnectedTarget> {
  const attempt = await connectTarget(env, spec, spec.targets[0] as Target);
  if (isConnected(attempt)) return attempt;
  throw new TrueupError(unreachableProblem(attempt));
}
