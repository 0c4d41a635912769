// Connects to an app's clusters. In a fleet each is probed first, so that one that is down delays no other.

import { withTimeout } from '../base/async.ts';
import { describeDuration } from '../base/clock.ts';
import { getOrSet } from '../base/collections.ts';
import { messageOf, TrueupError, type Problem } from '../base/errors.ts';
import { appNamed, readApplySetParent, releaseReader, type App, type ApplySetParent } from '../engine/index.ts';
import type { Cluster } from '../kube/cluster.ts';
import { clusterUid, namespaceUid } from '../kube/uids.ts';
import { formatPath } from '../objects/data/path.ts';
import type { ChartCluster } from '../sources/index.ts';
import type { AppEnv, AppSpec, Target } from './spec.ts';

export interface ConnectedTarget {
  readonly target: Target;
  readonly cluster: Cluster;
  readonly app: App;
  /** Two targets that have one of these in common are the same namespace of the same cluster. */
  readonly identities: readonly string[];
}

export interface UnreachableTarget {
  readonly target: Target;
  readonly reason: string;
}

interface Connections {
  readonly connected: readonly ConnectedTarget[];
  readonly unreachable: readonly UnreachableTarget[];
}

/** An app with connections to its selected targets. */
export interface ConnectedApp extends Connections {
  readonly env: AppEnv;
  readonly spec: AppSpec;
  /** The connected targets, and the unselected ones that placement has to ask. */
  readonly informants: readonly ConnectedTarget[];
}

/** For an `AppEnv`: opens each context once, unless that fails. */
export function keepingConnections(open: AppEnv['connect']): AppEnv['connect'] {
  const connections = new Map<string | undefined, Promise<Cluster>>();
  return (context) =>
    getOrSet(connections, context, () =>
      open(context).catch((error: unknown) => {
        connections.delete(context);
        throw error;
      }),
    );
}

export async function connectApp(env: AppEnv, spec: AppSpec): Promise<ConnectedApp> {
  const all = await connectTargets(env, spec, spec.fleet?.needsEveryone ? spec.fleet.targets : spec.targets);
  const isSelected = ({ target }: { target: Target }): boolean => spec.targets.includes(target);
  const [connected, unreachable] = [all.connected.filter(isSelected), all.unreachable.filter(isSelected)];
  return { env, spec, connected, unreachable, informants: all.connected };
}

export async function connectTargets(env: AppEnv, spec: AppSpec, targets: readonly Target[]): Promise<Connections> {
  const attempts = await Promise.all(targets.map((target) => connectTarget(env, spec, target)));
  const connected = attempts.filter(isConnected);
  for (const [index, one] of connected.entries()) {
    const twin = twinOf(one, connected.slice(0, index));
    if (twin) throw new TrueupError(twinProblem(spec, one, twin));
  }
  return { connected, unreachable: attempts.filter((attempt) => 'reason' in attempt) };
}

/** A cluster of a fleet that cannot be reached is a result. Only a context that leads to the wrong server throws. */
export async function connectTarget(
  { connect, signal }: AppEnv,
  spec: AppSpec,
  target: Target,
): Promise<ConnectedTarget | UnreachableTarget> {
  const unreachable = (error: unknown): UnreachableTarget => {
    signal.throwIfAborted();
    if (!spec.fleet) throw error;
    return { target, reason: messageOf(error) };
  };
  const cluster = await connect(target.context).catch(unreachable);
  if ('reason' in cluster) return cluster;
  if (target.server && new URL(target.server).href.replace(/\/+$/, '') !== cluster.server)
    throw new TrueupError(wrongServerProblem(spec, target, cluster));
  const app = appNamed(spec.name, target.namespace ?? cluster.namespace);
  if (!spec.fleet) return { target, cluster, app, identities: [] };
  return probe(cluster, app, signal).then((identities) => ({ target, cluster, app, identities }), unreachable);
}

async function probe({ client, server }: Cluster, { namespace }: App, signal: AbortSignal): Promise<string[]> {
  const { reachTimeout } = client.timings;
  const uids = await withTimeout(client.clock, reachTimeout, signal, (stop) => {
    const impatient = client.with({ signal: stop, retryTimeout: 1000 });
    return Promise.all([clusterUid(impatient), namespaceUid(impatient, namespace)]);
  });
  if (uids) return [server, ...uids.filter(Boolean)].map((identity) => `${identity} ${namespace}`);
  const message = `${server} did not answer in ${describeDuration(reachTimeout)}`;
  throw new TrueupError({ code: 'Unreachable', message });
}

export function isConnected(attempt: ConnectedTarget | UnreachableTarget): attempt is ConnectedTarget {
  return 'cluster' in attempt;
}

/** Another target that is the same namespace of the same cluster. Each would prune what the other was given. */
export function twinOf(one: ConnectedTarget, others: readonly ConnectedTarget[]): ConnectedTarget | undefined {
  return others.find(
    ({ target, identities }) => target.name !== one.target.name && identities.some((id) => one.identities.includes(id)),
  );
}

export function twinProblem({ fleet }: AppSpec, one: ConnectedTarget, twin: ConnectedTarget): Problem {
  const path = ['clusters', one.target.name];
  return {
    code: 'InvalidProject',
    ...fleet?.placeOf?.(path),
    message: `${formatPath(path)} is the same cluster and namespace as ${twin.target.name}`,
    hint: 'remove one of the two clusters, or give it another namespace',
  };
}

function wrongServerProblem({ fleet, source: { environment } }: AppSpec, target: Target, cluster: Cluster): Problem {
  const path = ['clusters', target.name, 'server'];
  const pinned = fleet ? `${formatPath(path)} is` : `the environment ${environment?.name} is pinned to`;
  const message = `${pinned} ${target.server}, but the context ${cluster.context} leads to ${cluster.server}`;
  const place = fleet ? fleet.placeOf?.(path) : environment?.problemAt('server', message);
  return { ...place, code: 'WrongCluster', message, hint: 'correct the kubeconfig, or the project' };
}

export function unreachableProblem({ target, reason }: UnreachableTarget): Problem {
  return { code: 'Unreachable', cluster: target.name, message: `is unreachable: ${reason}` };
}

/** A target with the app's ApplySet parent there, if the app is there. */
export interface TargetParent extends ConnectedTarget {
  readonly parent: ApplySetParent | undefined;
}

export async function readParent({ signal }: AppEnv, one: ConnectedTarget): Promise<TargetParent> {
  return { ...one, parent: await readApplySetParent(one.cluster.client.with({ signal }), one.app) };
}

/** `parent` is a read of the app's parent that is under way. */
export function chartClusterOf(
  { signal }: AppEnv,
  { cluster, app }: ConnectedTarget,
  parent?: Promise<ApplySetParent | undefined>,
): ChartCluster {
  const client = cluster.client.with({ signal });
  return { client, releases: releaseReader(client, app, parent), context: cluster.context, server: cluster.server };
}
