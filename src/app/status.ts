// How an app stands in each of its clusters, and what it has been through.

import type { Problem } from '../base/errors.ts';
import { appNotFound, AppNotFoundError } from '../engine/model/app.ts';
import type { Revision } from '../engine/model/changes.ts';
import type { Policy } from '../engine/model/policy.ts';
import type { StoredRevision } from '../engine/record/history.ts';
import { releaseIn, shownRevisions } from '../engine/record/release.ts';
import { isStuck, readStatus, type AppStatus } from '../engine/status.ts';
import { readParent, type ConnectedApp } from './connect.ts';
import { inCluster, inEach, merged, whereInstalled } from './each-target.ts';
import { currentOf, hasRelease, historiesOf } from './fleet-history.ts';
import { renderApp } from './render.ts';
import type { AppSpec, Rendering } from './spec.ts';

/**
 * - `written`: applied, but not all ready.
 * - `behind`: the cluster does not have the fleet's latest release.
 * - `absent`: the app is not there.
 */
export type ClusterStatusState = 'ready' | 'written' | 'drifted' | 'failed' | 'behind' | 'absent' | 'unreachable';

export interface ClusterStatus extends Partial<Omit<AppStatus, 'warnings'>> {
  readonly cluster: string;
  readonly state: ClusterStatusState;
  /** The latest release that the cluster has, whether or not that release changed anything there. */
  readonly release?: string | undefined;
  readonly reason?: string;
}

/** `isHealthy`: every selected cluster is ready, or is right not to have the app. */
export async function appStatus(
  app: ConnectedApp,
  { protectable }: Pick<Policy, 'protectable'>,
): Promise<{ clusters: ClusterStatus[]; isHealthy: boolean }> {
  const { env, spec, connected, unreachable, informants } = app;
  const options = { protectable, missingJobs: spec.missingJobs, signal: env.signal };
  const { results, failures } = await inEach(connected, async (one) => ({
    ...one,
    ...(await readStatus(one.cluster.client, one.app, options)),
  }));
  env.signal.throwIfAborted();
  const warnings = results.flatMap(({ target, status }) => status.warnings.map((own) => inCluster(target, own)));
  for (const warning of merged(warnings)) env.onWarning(warning);

  let rendering: Promise<Rendering | undefined> | undefined;
  const render = (): Promise<Rendering | undefined> =>
    (rendering ??= renderApp({ ...env, onWarning: () => {} }, spec, informants).catch(() => undefined));
  const histories = historiesOf(results);
  const heads = new Map(histories.map(({ cluster, revisions }) => [cluster, revisions.at(-1)]));
  const latest = currentOf(histories);
  const behind = [...heads].flatMap(([name, head]) => (head && latest && !hasRelease(name, head, latest) ? name : []));
  const isFalseAlarm = behind.length > 0 && (await allHaveTheSource(spec, heads, await render()));

  const clusters = spec.targets.map((target): ClusterStatus => {
    const { name: cluster } = target;
    const found = results.find((one) => one.target === target);
    const { error } = failures.find((one) => one.target === target) ?? {};
    if (error instanceof AppNotFoundError) return { cluster, state: 'absent' };
    if (!found)
      return {
        cluster,
        state: 'unreachable',
        reason: error?.message ?? unreachable.find((one) => one.target === target)?.reason,
      };
    const { warnings: _, ...status } = found.status;
    const isBehind = behind.includes(cluster) && !isFalseAlarm;
    const head = heads.get(cluster);
    const had = isBehind || !(latest?.release ?? latest?.rollout) ? head : head && latest;
    return { ...status, cluster, state: stateOf(found.status, isBehind), release: had && releaseIn(had).id };
  });
  const rendered = clusters.some(({ state }) => state === 'absent') ? await render() : undefined;
  const isHealthy = clusters.every(
    ({ cluster, state }) =>
      state === 'ready' || (state === 'absent' && rendered?.desired.get(cluster)?.objects.length === 0),
  );
  return { clusters, isHealthy };
}

/** A run that could not ask a cluster about itself may have recorded a wrong digest for it. The source settles that. */
async function allHaveTheSource(
  spec: AppSpec,
  heads: ReadonlyMap<string, StoredRevision | undefined>,
  rendering: Rendering | undefined,
): Promise<boolean> {
  const wanted = rendering && (await (await import('./release.ts')).releaseOf(spec, rendering, []));
  return [...heads].every(([name, head]) => head?.release && head.release.clusters[name] === wanted?.clusters[name]);
}

function stateOf(status: AppStatus, isBehind: boolean): ClusterStatusState {
  const { drifted, lastRun, objects, ready } = status;
  if (drifted) return 'drifted';
  if (lastRun === 'failed' || isStuck(status) || objects.some(({ state, kept }) => state === 'failed' && !kept))
    return 'failed';
  if (isBehind) return 'behind';
  return ready && lastRun === 'succeeded' ? 'ready' : 'written';
}

/** `problems` are about the clusters of a fleet that could not be read. */
export async function appHistory(
  app: ConnectedApp,
): Promise<{ clusters: { cluster: string; revisions: Revision[] }[]; problems: Problem[] }> {
  const { results, problems } = await whereInstalled(app, async (one) => {
    const found = await readParent(app.env, one);
    if (!found.parent) throw appNotFound(one.app);
    return found;
  });
  const clusters = historiesOf(results).map(({ cluster, revisions }) => ({
    cluster,
    revisions: shownRevisions(revisions),
  }));
  return { clusters, problems };
}
