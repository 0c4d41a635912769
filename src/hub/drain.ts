// Draining a member: a taint makes the hub move its copies to the others, and this waits until that is done.

import { listSome } from '../base/collections.ts';
import { describeRef, TrueupError, type ObjectRef, type Problem } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import { ConflictError, isMarkedKeep, ResourceManager } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import { retryOnConflict } from '../kube/retry-on-conflict.ts';
import { conditionOf, explain } from '../objects/conditions.ts';
import { isContainer, kindKey, objectKey, refKey, refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { untolerated } from '../placement/index.ts';
import { copyStatusIn, hasCopyInside, mayHaveCopyIn, targetClusters, templateRefOf } from './api/federated-object.ts';
import {
  CLUSTERS,
  DRAIN_TAINT,
  FEDERATED_OBJECTS,
  FOLLOWER_CONTROLLER,
  HELD_ANNOTATION,
  ORPHANS_CONTROLLER,
  PROPAGATION_POLICIES,
  SCHEDULER_CONTROLLER,
  type ClusterObject,
  type FederatedObject,
  type PropagationPolicy,
} from './api/types.ts';
import { FollowerIndex } from './federate/followers.ts';
import { matchingPolicies } from './federate/policies.ts';
import { HUB_NAME } from './identity.ts';
import { whyNotReady } from './status/federated-object.ts';
import { describeByCluster } from './status/messages.ts';

/** A copy that is still in the member, and why. */
export interface RemainingCopy {
  readonly object: ObjectRef;
  readonly message: string;
}

export interface DrainOptions {
  /** A time on the client's clock. */
  readonly deadline: number;
  readonly onProgress: (leaving: readonly RemainingCopy[]) => void;
}

export interface DrainResult {
  /** Whether the hub has no copy left in the member. */
  readonly isDrained: boolean;
  /** About the copies that cannot leave, and those that were released instead of deleted. */
  readonly warnings: readonly Problem[];
}

const HOLDS_DATA = ['PersistentVolumeClaim', 'PersistentVolume'];
const TAINT = { key: DRAIN_TAINT, effect: 'NoExecute' } as const;

/** The taint stays whatever happens, so a run can be repeated. */
export async function drainCluster(hub: Client, name: string, options: DrainOptions): Promise<DrainResult> {
  await readCluster(hub, name);
  const before = await listAll<FederatedObject>(hub, FEDERATED_OBJECTS);
  await setDrainTaint(hub, name, true);
  let leaving: RemainingCopy[] = [];
  const poll = { interval: { first: 200, longest: 2000 }, deadline: options.deadline };
  const result = await pollUntil(hub, poll, async () => {
    const [cluster, federated, policies] = await Promise.all([
      readCluster(hub, name),
      listAll<FederatedObject>(hub, FEDERATED_OBJECTS),
      listAll<PropagationPolicy>(hub, PROPAGATION_POLICIES),
    ]);
    if (!isDraining(cluster))
      throw new TrueupError({ code: 'Conflict', message: `somebody has taken the taint ${DRAIN_TAINT} off ${name}` });
    const remaining = remainingCopies(name, federated, policies);
    leaving = remaining.leaving;
    if (leaving.length === 0) {
      const staying = warningsFor(cluster, remaining.staying);
      return { isDrained: staying.length === 0, warnings: [...staying, ...releasedFrom(name, before, federated)] };
    }
    checkReady(cluster);
    options.onProgress(leaving);
    return undefined;
  });
  if (result) return result;
  const hint = 'the hub continues to drain the member; run the command again to keep waiting';
  throw new TrueupError(
    leaving.map(({ object, message }) => ({
      code: 'Timeout',
      object,
      message: `is still in ${name}: ${message}`,
      hint,
    })),
  );
}

/** Returns whether the cluster was drained. */
export function uncordonCluster(hub: Client, name: string): Promise<boolean> {
  return setDrainTaint(hub, name, false);
}

export async function listAll<Shape extends KubeObject>(hub: Client, resources: readonly Resource[]): Promise<Shape[]> {
  const lists = await Promise.all(resources.map((resource) => hub.list(resource)));
  return lists.flatMap(({ items }) => items) as Shape[];
}

async function readCluster(hub: Client, name: string): Promise<ClusterObject> {
  const cluster = name && (await hub.get(CLUSTERS, { name }));
  if (!cluster) throw new TrueupError({ code: 'NotFound', message: `the hub has no cluster "${name}"` });
  return cluster as ClusterObject;
}

const isDraining = ({ spec }: ClusterObject): boolean => spec.taints?.some(({ key }) => key === DRAIN_TAINT) ?? false;

/** Returns whether that changed anything. */
function setDrainTaint(hub: Client, name: string, isWanted: boolean): Promise<boolean> {
  const manager = new ResourceManager(hub, { policy: { allowDataLoss: false }, fieldManager: HUB_NAME });
  const attempt = async (): Promise<boolean> => {
    const live = await readCluster(hub, name);
    if (isDraining(live) === isWanted) return false;
    const taints = [...(live.spec.taints ?? []).filter(({ key }) => key !== DRAIN_TAINT), ...(isWanted ? [TAINT] : [])];
    const spec = { ...live.spec, taints: taints.length > 0 ? taints : undefined };
    await manager.update(CLUSTERS, live, { ...live, spec });
    return true;
  };
  return retryOnConflict(hub, attempt, { isConflict: (error) => error instanceof ConflictError });
}

function checkReady(cluster: ClusterObject): void {
  const ready = conditionOf(cluster, 'Ready');
  if (!ready || ready.status === 'True') return;
  throw new TrueupError({
    code: 'ClusterNotReady',
    message: `${cluster.metadata.name} is tainted, but cannot be emptied while it is not ready (${explain(ready, '')})`,
    hint: 'the drain continues once the member is ready; if the member no longer exists, run `trueup hub leave`',
  });
}

function warningsFor({ metadata: { name }, status }: ClusterObject, staying: readonly RemainingCopy[]): Problem[] {
  const warnings = staying.map(({ object, message }) => ({
    code: 'CopyLeftBehind',
    object,
    message: `stays in ${name}, since ${message}`,
  }));
  const strays = status?.strays?.objects;
  if (!strays) return warnings;
  return [...warnings, { code: 'CopyLeftBehind', message: `${name} has stray copies: ${listSome(strays)}` }];
}

/** The copies that have left the hub's care, and that no deletion would ever remove. */
function releasedFrom(name: string, before: readonly FederatedObject[], after: readonly FederatedObject[]): Problem[] {
  const remaining = new Set(after.filter((federated) => mayHaveCopyIn(federated, name)).map(objectKey));
  return before.flatMap((federated) => {
    const object = templateRefOf(federated);
    const isKept = HOLDS_DATA.includes(kindKey(object)) || isMarkedKeep(federated.spec.template.metadata);
    if (!isKept || !copyStatusIn(federated, name)?.digest || remaining.has(objectKey(federated))) return [];
    return { code: 'CopyLeftBehind', object, message: `is released, and stays in ${name} with its data` };
  });
}

/** Tells the copies that the hub is going to remove from a drained cluster from those that it is not. Pure. */
export function remainingCopies(
  name: string,
  all: readonly FederatedObject[],
  policies: readonly PropagationPolicy[],
): { leaving: RemainingCopy[]; staying: RemainingCopy[] } {
  const remaining = all.filter((federated) => mayHaveCopyIn(federated, name));
  const reasons = new Map<FederatedObject, string>();
  const decide = (whyStays: (federated: FederatedObject) => string | false | undefined): void => {
    for (const federated of remaining) {
      const reason = reasons.get(federated) ?? whyStays(federated);
      if (reason) reasons.set(federated, reason);
    }
  };
  decide((federated) => whyStaysItself(federated, name, policies));
  const followers = new FollowerIndex([]);
  for (const leader of reasons.keys()) followers.updateLeader(objectKey(leader), leader);
  decide(
    (federated) =>
      followers.placementOf(refKey(templateRefOf(federated))).clusters.includes(name) &&
      'a workload that stays uses it',
  );
  decide(
    (federated) =>
      isContainer(kindKey(templateRefOf(federated))) &&
      [...reasons.keys()].some((other) => hasCopyInside(other, name, federated.spec.template)) &&
      'it holds copies that stay',
  );
  const isFollower = (federated: FederatedObject): boolean =>
    controllersPlacing(federated, name).includes(FOLLOWER_CONTROLLER);
  return {
    staying: [...reasons].map(([federated, message]) => ({ object: templateRefOf(federated), message })),
    leaving: remaining
      .filter((federated) => !reasons.has(federated))
      // Followers come last, since they only wait for the others.
      .sort((a, b) => Number(isFollower(a)) - Number(isFollower(b)))
      .map((federated) => ({ object: templateRefOf(federated), message: describeWait(federated, name) })),
  };
}

function controllersPlacing({ spec: { placements = [] } }: FederatedObject, name: string): string[] {
  return placements
    .filter(({ placement }) => placement?.some(({ cluster }) => cluster === name))
    .map(({ controller }) => controller);
}

function whyStaysItself(
  federated: FederatedObject,
  name: string,
  policies: readonly PropagationPolicy[],
): string | undefined {
  const entry = copyStatusIn(federated, name);
  if (!targetClusters(federated).includes(name)) return entry?.status === 'Protected' ? entry.message : undefined;
  const controllers = controllersPlacing(federated, name).filter((controller) => controller !== FOLLOWER_CONTROLLER);
  const other = controllers.find((controller) => controller !== SCHEDULER_CONTROLLER);
  if (other === ORPHANS_CONTROLLER) return 'an orphaned workload there uses it';
  if (other) return `"${other}" places it there, in ${describeRef(refOf(federated))}`;
  if (controllers.length === 0) return undefined;
  const policy = matchingPolicies(policies, federated.spec.template).at(-1);
  if (policy && !untolerated(policy.spec, { name, taints: [TAINT] }, 'NoExecute'))
    return `the policy ${policy.metadata.name} tolerates the taint`;
  return federated.metadata.annotations?.[HELD_ANNOTATION];
}

function describeWait(federated: FederatedObject, name: string): string {
  const targets = targetClusters(federated);
  if (!targets.includes(name)) return copyStatusIn(federated, name)?.message ?? 'it is being removed';
  if (!controllersPlacing(federated, name).includes(SCHEDULER_CONTROLLER)) return 'a workload there still uses it';
  const unready = (federated.status?.clusters ?? []).filter(
    ({ cluster, ready, outcome }) => cluster !== name && targets.includes(cluster) && !ready && !outcome,
  );
  const reports = unready.map((entry) => ({ cluster: entry.cluster, ...whyNotReady(entry) }));
  return reports.length > 0 ? `it waits for ${describeByCluster(reports)}` : 'the hub has not moved it yet';
}
