// An app's status and history in each of its clusters.

import type { Problem } from '../base/errors.ts';
import {
  appNotFound,
  AppNotFoundError,
  isFleetWide,
  needsOperator,
  readStatus,
  releaseIn,
  shownRevisions,
  type AppStatus,
  type Policy,
  type Revision,
} from '../engine/index.ts';
import { readParent, type ConnectedApp, type TargetParent } from './connect.ts';
import { inEach, warnForEach, whereInstalled } from './each-target.ts';
import { expectedOf, hasRelease, headsOf, historiesOf, type ClusterHistory } from './fleet-history.ts';
import { knownWaves } from './recorded-fleet.ts';
import { releaseOf } from './release.ts';
import { renderApp } from './render.ts';
import type { AppSpec, Rendering, Wave } from './spec.ts';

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
): Promise<{ clusters: ClusterStatus[]; isHealthy: boolean; waves: readonly Wave[] }> {
  const { env, spec, connected, unreachable, informants } = app;
  const options = { protectable, missingJobs: spec.missingJobs, signal: env.signal };
  const { results, failures } = await inEach(connected, async (one) => ({
    ...one,
    ...(await readStatus(one.cluster.client, one.app, options)),
  }));
  env.signal.throwIfAborted();
  warnForEach(env, results, ({ status }) => status.warnings);

  let rendering: Promise<Rendering | undefined> | undefined;
  const render = (): Promise<Rendering | undefined> =>
    (rendering ??= renderApp({ ...env, onWarning: () => {} }, spec, informants).catch(() => undefined));
  const histories = historiesOf(results);
  const releases = await releasesIn(spec, histories, render);
  const failed = [
    ...unreachable.map(({ target, reason }) => ({ target, state: 'unreachable' as const, reason })),
    ...failures.map(({ target, error }) =>
      error instanceof AppNotFoundError
        ? { target, state: 'absent' as const }
        : { target, state: 'unreachable' as const, reason: error.message },
    ),
  ];
  const read = results.map(({ target, status }) => {
    const { release, isBehind = false } = releases.get(target.name) ?? {};
    return { target, ...status, warnings: undefined, state: stateOf(status, isBehind), release };
  });
  const clusters = [...read, ...failed]
    .sort((a, b) => spec.targets.indexOf(a.target) - spec.targets.indexOf(b.target))
    .map(({ target, ...status }): ClusterStatus => ({ cluster: target.name, ...status }));
  const rendered = clusters.some(({ state }) => state === 'absent') ? await render() : undefined;
  const isHealthy = clusters.every(
    ({ cluster, state }) =>
      state === 'ready' || (state === 'absent' && rendered?.desired.get(cluster)?.objects.length === 0),
  );
  return { clusters, isHealthy, waves: spec.fleet ? knownWaves(spec.fleet, histories) : [] };
}

/** By cluster: the ID of the latest release that it has, and whether the fleet has a later one. */
async function releasesIn(
  spec: AppSpec,
  histories: readonly ClusterHistory[],
  render: () => Promise<Rendering | undefined>,
): Promise<Map<string, { release: string; isBehind: boolean }>> {
  const current = expectedOf(histories);
  if (!current) return new Map();
  const heads = headsOf(histories);
  let behind = heads.filter(({ cluster, head }) => !hasRelease(cluster, head, current));
  // A run that could not ask a cluster about itself may have recorded a wrong digest for it. The source settles that.
  const isInDoubt = behind.length > 0 && !behind.some(({ head }) => head.release?.partial);
  const rendering = isInDoubt && (await render());
  const declared = rendering && (await releaseOf(spec, rendering, []));
  const isAsDeclared = ({ cluster, head }: (typeof heads)[number]): boolean =>
    Boolean(declared && head.release && head.release.clusters[cluster] === declared.clusters[cluster]);
  if (heads.every(isAsDeclared)) behind = [];
  return new Map(
    heads.map((one) => {
      const isBehind = behind.includes(one);
      return [one.cluster, { release: releaseIn(isBehind || !isFleetWide(current) ? one.head : current).id, isBehind }];
    }),
  );
}

function stateOf(status: AppStatus, isBehind: boolean): ClusterStatusState {
  const { drifted, lastRun, objects, ready, sync } = status;
  if (drifted) return 'drifted';
  if (lastRun === 'failed' || needsOperator(sync) || objects.some(({ state, kept }) => state === 'failed' && !kept))
    return 'failed';
  // A sync that was stopped on purpose may have been retired, so its source counts only if it was paused.
  if (sync?.differsFromSource && sync.paused) return 'drifted';
  if (isBehind) return 'behind';
  return ready && lastRun === 'succeeded' ? 'ready' : 'written';
}

/** `problems` are about the clusters of a fleet that could not be read. */
export async function appHistory(
  app: ConnectedApp,
): Promise<{ clusters: { cluster: string; revisions: Revision[] }[]; problems: Problem[] }> {
  const { results, problems } = await installedParents(app);
  const clusters = historiesOf(results).map(({ cluster, revisions }) => ({
    cluster,
    revisions: shownRevisions(revisions),
  }));
  return { clusters, problems };
}

export function installedParents(
  app: ConnectedApp,
): Promise<{ results: readonly TargetParent[]; problems: Problem[] }> {
  return whereInstalled(app, async (one) => {
    const found = await readParent(app.env, one);
    if (!found.parent) throw appNotFound(one.app);
    return found;
  });
}
