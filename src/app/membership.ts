// A fleet has no hub, so each of its clusters records the others. That is how a cluster that is taken out of the
// project is still known to have the app.

import { byText } from '../base/collections.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { fleetMembershipOf, recordFleetMembership, type FleetMembership } from '../engine/index.ts';
import { equal } from '../objects/data/values.ts';
import {
  connectTarget,
  isConnected,
  readParent,
  twinOf,
  unreachableProblem,
  type ConnectedTarget,
  type TargetParent,
} from './connect.ts';
import type { AppEnv, AppSpec } from './spec.ts';

type Membership = FleetMembership[number];

interface RemovedTargets {
  /** The clusters of `removeFrom` that still have the app. */
  readonly leaving: readonly ConnectedTarget[];
  /** The clusters that may still have the app, and stay on record. */
  readonly remembered: FleetMembership;
  readonly warnings: readonly Problem[];
}

/** The clusters that `parents` record and the project does not list. `staying` are the project's connected ones. */
export async function findRemovedTargets(
  env: AppEnv,
  spec: AppSpec,
  parents: readonly TargetParent[],
  staying: readonly ConnectedTarget[],
  { removeFrom = [], forget = [] }: Partial<Record<'removeFrom' | 'forget', readonly string[]>> = {},
): Promise<RemovedTargets> {
  const recorded = new Map(recordedIn(parents).map((entry) => [currentName(entry, staying), entry]));
  const removed = [...recorded].flatMap(([name, entry]) => (isListed(spec, name) ? [] : { ...entry, name }));
  const unknown = [...removeFrom.filter((name) => !isListed(spec, name)), ...forget].find(
    (name) => !removed.some((entry) => entry.name === name),
  );
  if (unknown)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: isListed(spec, unknown)
        ? `${unknown} is still in the project, so it cannot be forgotten`
        : `the app has no record of a cluster "${unknown}"`,
    });

  const [leaving, remembered, warnings]: [ConnectedTarget[], Membership[], Problem[]] = [[], [], []];
  const inspect = async (entry: Membership): Promise<void> => {
    const { name: cluster, context, server } = entry;
    const isLeaving = removeFrom.includes(cluster);
    const attempt = await connectTarget(env, spec, { ...entry, server: undefined });
    if (!isConnected(attempt) || attempt.cluster.server !== server) {
      const reason = isConnected(attempt) ? `the context ${context} no longer leads to ${server}` : attempt.reason;
      if (isLeaving) throw new TrueupError(unreachableProblem({ target: entry, reason }));
      const message = `is no longer in the project, and may still have the app: ${reason}`;
      warnings.push({ code: 'RemovedCluster', cluster, message, hint: 'if the cluster no longer exists, forget it' });
      return void remembered.push(entry);
    }
    const renamed = twinOf(attempt, staying);
    if (renamed && isLeaving) {
      const message = `is the cluster that the project now calls ${renamed.target.name}`;
      throw new TrueupError({ code: 'InvalidArgument', cluster, message });
    }
    if (renamed || !(await readParent(env, attempt)).parent) return;
    remembered.push(entry);
    if (isLeaving) leaving.push(attempt);
    else
      warnings.push({ code: 'RemovedCluster', cluster, message: 'is no longer in the project, but still has the app' });
  };
  await Promise.all(removed.filter(({ name }) => !forget.includes(name)).map(inspect));
  return { leaving, remembered, warnings };
}

/** Writes only where the record differs. It serves only for warnings, so a cluster that refuses it is passed over. */
export async function recordMembership(
  { signal }: AppEnv,
  spec: AppSpec,
  parents: readonly TargetParent[],
  remembered: FleetMembership,
): Promise<void> {
  const membership = membershipOf(spec, parents, remembered);
  await Promise.allSettled(
    parents
      .filter(({ parent }) => !equal(fleetMembershipOf(parent?.metadata), membership))
      .map(({ cluster, app }) =>
        recordFleetMembership(cluster.client.with({ signal, retryTimeout: 1000 }), app, membership),
      ),
  );
}

/** What each cluster should record: the clusters of `parents`, the others that the project lists, and `remembered`. */
export function membershipOf(
  spec: AppSpec,
  parents: readonly TargetParent[],
  remembered: FleetMembership,
): FleetMembership {
  const current = parents.map(({ target: { name, context }, cluster, app: { namespace } }) => ({
    name,
    context: context ?? cluster.context,
    server: cluster.server,
    namespace,
  }));
  const entries = [...recordedIn(parents).filter(({ name }) => isListed(spec, name)), ...remembered, ...current];
  return [...new Map(entries.map((entry) => [entry.name, entry])).values()].sort(byText(({ name }) => name));
}

function recordedIn(parents: readonly TargetParent[]): FleetMembership {
  return parents.flatMap(({ parent }) => fleetMembershipOf(parent?.metadata));
}

function isListed({ fleet }: AppSpec, name: string): boolean {
  return fleet?.targets.some((target) => target.name === name) ?? false;
}

/** If the project has given a cluster's name to another place, the old place is `NAME@NAMESPACE` or `NAME@CONTEXT`. */
function currentName({ name, context, server, namespace }: Membership, staying: readonly ConnectedTarget[]): string {
  const now = staying.find(({ target }) => target.name === name);
  if (now && now.app.namespace !== namespace) return `${name}@${namespace}`;
  return now && now.target.context !== context && now.cluster.server !== server ? `${name}@${context}` : name;
}
