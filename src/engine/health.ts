// The health of many apps at once, from their live objects. Each kind is listed once for all of them.

import { getOrSet, groupBy, sortedUnique } from '../base/collections.ts';
import { describeRef, messageOf, type ObjectRef } from '../base/errors.ts';
import { ApiError, hasStatus } from '../kube/api-error.ts';
import type { Client, ListRequest } from '../kube/client.ts';
import type { Discovery } from '../kube/discovery.ts';
import { PODS, REPLICA_SETS, type Resource } from '../kube/resource.ts';
import { syncErrorOf } from '../objects/conditions.ts';
import { mapAt } from '../objects/data/values.ts';
import { kindKey, kindKeyOf, objectKey, parseKindKey, parseRefKey } from '../objects/identity.ts';
import { podTemplatePath } from '../objects/pods.ts';
import { hidingFieldsBelow } from '../objects/readiness/hiding.ts';
import { podFailureOf } from '../objects/readiness/pod-failure.ts';
import { statusReaderFor, type StatusReader } from '../objects/readiness/rules.ts';
import { childFinder, currentPods, type ChildFinder } from '../objects/readiness/workload.ts';
import { selectorText, type LabelSelector } from '../objects/selectors.ts';
import type { KubeObject } from '../objects/types.ts';
import { PART_OF_LABEL } from '../objects/well-known.ts';
import type { App } from './model/app.ts';
import type { InventoryEntry } from './model/inventory.ts';
import { kindsWithHiddenObjects } from './plan/hidden-kinds.ts';
import { lateBindingClasses } from './plan/volume-binding.ts';
import { ControllerLeases } from './record/controller-lease.ts';
import { isFleetWide } from './record/fleet-release.ts';
import { lastRunOf, type ApplySetParent } from './record/parent.ts';

/**
 * - `healthy`: every declared object exists and is ready, and the last run succeeded.
 * - `degraded`: an object has failed or is missing, a Pod crashes, or the last run failed.
 * - `suspended`: as `healthy`, but some object is at rest on purpose, and would not be ready otherwise.
 * - `unknown`: nothing is known to be degraded, but something could not be read.
 */
export type Health = 'healthy' | 'suspended' | 'progressing' | 'degraded' | 'unknown';

/** @internal */
export interface AppRecord {
  readonly app: App;
  readonly parent: ApplySetParent;
  readonly statusReader: StatusReader;
}

/** @internal */
export interface HealthVerdict {
  readonly health: Health;
  readonly reason?: string;
}

interface Member extends AppRecord {
  readonly key: string;
  readonly ref: ObjectRef;
  readonly entry: InventoryEntry;
}

/** The objects of one kind, and the server's refusal for each namespace that could not be listed. */
interface Listing {
  readonly objects: ReadonlyMap<string, KubeObject>;
  readonly refusalIn: (namespace: string) => string | undefined;
}

const WORST_FIRST: readonly Health[] = ['degraded', 'unknown', 'progressing', 'suspended'];
const HEALTHY: HealthVerdict = { health: 'healthy' };
/** A cluster may have far more Pods than the apps do, so they are listed by namespace in up to this many. */
const MAX_POD_LISTS = 8;
/** A kind whose API is failing must not hold up the rest for long. */
const LIST_RETRY_TIMEOUT = 3000;

/** @internal By app ID. */
export async function healthOf(
  client: Client,
  discovery: Discovery,
  apps: readonly AppRecord[],
): Promise<Map<string, HealthVerdict>> {
  const members: Member[] = [];
  for (const { app, parent, statusReader } of apps)
    for (const [key, entry] of parent.inventory ?? [])
      if (!entry.retired) members.push({ app, parent, statusReader, key, ref: parseRefKey(key), entry });
  const leases = new ControllerLeases(client);
  const kinds = [...groupBy(members, ({ ref }) => kindKey(ref))].map(async ([kind, ofKind]) => {
    const { objects, refusalIn } = await listMembers(client, discovery, kind, ofKind);
    const classes = await lateBindingClasses(client, kind === 'PersistentVolumeClaim' ? [...objects.values()] : []);
    const judged = ofKind.map(async (listed) => {
      const { rules } = listed.statusReader;
      const member = classes.length > 0 ? { ...listed, statusReader: await statusReaderFor(rules, classes) } : listed;
      const [object, refusal] = [objects.get(member.key), refusalIn(member.ref.namespace)];
      const verdict: HealthVerdict = refusal
        ? { health: 'unknown', reason: refusal }
        : await judge(member, object, leases);
      return { member, object, verdict };
    });
    return Promise.all(judged);
  });
  const judged = (await Promise.all(kinds)).flat().filter(({ verdict }) => verdict !== HEALTHY);

  const workloads = judged.flatMap(({ object, verdict }) =>
    object && ['progressing', 'suspended'].includes(verdict.health) && podTemplatePath(kindKeyOf(object))
      ? [object]
      : [],
  );
  const { diagnose, childrenOf } = await podDiagnosis(client, workloads);
  const byApp = new Map<string, HealthVerdict[]>();
  for (const { member, object, verdict } of judged) {
    const { health, reason } = (object && diagnose(object)) ?? verdict;
    const shown = object ? hidingFieldsBelow(object, childrenOf)(reason ?? '') : reason;
    getOrSet(byApp, member.app.id, () => []).push({ health, reason: `${describeRef(member.ref)}: ${shown}` });
  }
  return new Map(
    apps.map(({ app, parent }) => [app.id, worstOf([...(byApp.get(app.id) ?? []), ...recordVerdicts(parent)])]),
  );
}

function recordVerdicts({ metadata, inventory }: ApplySetParent): HealthVerdict[] {
  const lastRun = lastRunOf(metadata);
  if (lastRun === 'failed') return [{ health: 'degraded', reason: 'the last run failed' }];
  if (lastRun === 'running') return [{ health: 'progressing', reason: 'a run is under way, or was killed' }];
  return inventory ? [] : [{ health: 'unknown', reason: 'the app has no inventory; the next apply writes one' }];
}

function worstOf(verdicts: readonly HealthVerdict[]): HealthVerdict {
  const byHealth = groupBy(verdicts, ({ health }) => health);
  const [first, ...others] = WORST_FIRST.map((health) => byHealth.get(health)).find(Boolean) ?? [];
  if (!first) return HEALTHY;
  return others.length > 0 ? { ...first, reason: `${first.reason} (and ${others.length} more)` } : first;
}

async function judge(member: Member, object: KubeObject | undefined, leases: ControllerLeases): Promise<HealthVerdict> {
  const { app, parent, ref, entry, statusReader } = member;
  if (object?.metadata.labels?.[PART_OF_LABEL] !== app.id) {
    const latest = parent.history.at(-1);
    // A fleet runs no Job again, so one that is gone is taken to have run.
    const hasRun = entry.finished ?? (kindKey(ref) === 'Job.batch' && latest && isFleetWide(latest));
    return hasRun ? HEALTHY : { health: 'degraded', reason: "it is missing, or has lost the app's label" };
  }
  const { state, message, suspended } = statusReader.readinessOf(object);
  if (suspended) return { health: 'suspended', reason: message };
  if (state !== 'ready')
    return { health: state === 'failed' || syncErrorOf(object) ? 'degraded' : 'progressing', reason: message };
  const stale = await leases.check(object);
  return stale ? { health: stale.state === 'failed' ? 'degraded' : 'unknown', reason: stale.message } : HEALTHY;
}

async function listMembers(
  client: Client,
  discovery: Discovery,
  kind: string,
  members: readonly Member[],
): Promise<Listing> {
  const resource = discovery.versionsOf(kind).find(({ verbs }) => verbs.includes('list'));
  if (!resource) {
    const isServed = discovery.versionsOf(kind).length > 0;
    const isUnavailable = discovery.isUnavailable(parseKindKey(kind).group);
    const [hidden] = isServed || isUnavailable ? [] : await kindsWithHiddenObjects(client, [kind]);
    const refusal = isServed ? 'its kind cannot be listed' : isUnavailable ? 'its API is unavailable' : hidden?.reason;
    return { objects: new Map(), refusalIn: () => refusal };
  }
  const metadataOnly = !members.some(({ statusReader }) => statusReader.covers(resource));
  const namespaces = sortedUnique(members.map(({ ref }) => ref.namespace));
  return listIn(client, resource, namespaces, 1, { labelSelector: PART_OF_LABEL, metadataOnly });
}

/** @internal Why the current Pods of one workload will not become ready, if they show that and may be listed. */
export async function lastingPodFailure(
  client: Client,
  resource: Resource,
  ref: ObjectRef,
): Promise<string | undefined> {
  const workload = await client.with({ retryTimeout: LIST_RETRY_TIMEOUT }).get(resource, ref);
  if (!workload) return undefined;
  const labelSelector = selectorText(mapAt(workload, 'spec.selector') as LabelSelector);
  const { diagnose, childrenOf } = await podDiagnosis(client, [workload], { labelSelector });
  const { health, reason = '' } = diagnose(workload) ?? {};
  return health === 'degraded' ? hidingFieldsBelow(workload, childrenOf)(reason) : undefined;
}

/** Tells a workload whose Pods crash from one that is only rolling out, which its own status does not. */
async function podDiagnosis(
  client: Client,
  workloads: readonly KubeObject[],
  options: ListRequest = {},
): Promise<{ diagnose: (object: KubeObject) => HealthVerdict | undefined; childrenOf: ChildFinder }> {
  const listFor = (resource: Resource, owners: readonly KubeObject[]): Promise<Listing> =>
    listIn(
      client,
      resource,
      sortedUnique(owners.map(({ metadata }) => metadata.namespace ?? '')),
      MAX_POD_LISTS,
      options,
    );
  const [pods, replicaSets] = await Promise.all([
    listFor(
      PODS,
      workloads.filter(({ kind }) => kind !== 'Pod'),
    ),
    listFor(
      REPLICA_SETS,
      workloads.filter(({ kind }) => kind === 'Deployment'),
    ),
  ]);
  const childrenOf = childFinder([...pods.objects.values(), ...replicaSets.objects.values()]);
  const isWorkload = new Set(workloads);
  const diagnose = (workload: KubeObject): HealthVerdict | undefined => {
    if (!isWorkload.has(workload)) return undefined;
    const {
      kind,
      metadata: { namespace = '' },
    } = workload;
    const refusal =
      (kind !== 'Pod' && pods.refusalIn(namespace)) || (kind === 'Deployment' && replicaSets.refusalIn(namespace));
    if (refusal) return { health: 'unknown', reason: `it is not ready, and its Pods cannot be seen: ${refusal}` };
    const failures = currentPods(workload, childrenOf).flatMap((pod) => podFailureOf(pod) ?? []);
    // A Job has its own budget for Pods that crash.
    const lasting = failures.find(
      ({ mayClear, reason }) => !mayClear && !(kind === 'Job' && reason === 'CrashLoopBackOff'),
    );
    const failure = lasting ?? failures[0];
    return failure && { health: lasting ? 'degraded' : 'progressing', reason: failure.message };
  };
  return { diagnose, childrenOf };
}

/** One request for each namespace, or across the cluster if there are more than `most` and that is allowed. */
async function listIn(
  client: Client,
  resource: Resource,
  namespaces: readonly string[],
  most: number,
  options: ListRequest,
): Promise<Listing> {
  const [objects, refusals] = [new Map<string, KubeObject>(), new Map<string, ApiError>()];
  const list = async (namespace: string): Promise<void> => {
    try {
      const request = { ...options, namespace, pageSize: Infinity };
      const { items } = await client.with({ retryTimeout: LIST_RETRY_TIMEOUT }).list(resource, request);
      for (const object of items) objects.set(objectKey(object), object);
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401) throw error;
      // 404: the kind has just been removed, and its objects with it.
      if (error.status !== 404) refusals.set(namespace, error);
    }
  };
  if (namespaces.length > most) await list('');
  if (namespaces.length <= most || (hasStatus(refusals.get(''), 403) && refusals.delete('')))
    await Promise.all(namespaces.map(list));
  const refusalIn = (namespace: string): string | undefined => {
    const error = refusals.get(namespace) ?? refusals.get('');
    return error && messageOf(error);
  };
  return { objects, refusalIn };
}
