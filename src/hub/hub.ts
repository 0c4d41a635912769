// Starts the hub's controllers, and routes each change in the cache to the ones that it concerns.

import { inBackground, untilAborted } from '../base/async.ts';
import { messageOf } from '../base/errors.ts';
import { retryForever } from '../base/retry.ts';
import { bookkeepingManager, ensureCrd, ensureNamespace } from '../engine/index.ts';
import { hasStatus } from '../kube/api-error.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import { NAMESPACES, type Resource } from '../kube/resource.ts';
import { clusterUid } from '../kube/uids.ts';
import { conditionFor, conditionOf } from '../objects/conditions.ts';
import { equal, mapAt } from '../objects/data/values.ts';
import { kindKey, kindKeyOf, objectKey, refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { EventRecorder, runWithLeaderElection, type Runtime, type Service, type WorkQueue } from '../runtime/index.ts';
import { hubCrds } from './api/crds.ts';
import { federatedKeyFor } from './api/federated-object.ts';
import {
  CLUSTERS,
  FEDERATED_OBJECTS,
  HUB_KINDS,
  OVERRIDE_POLICIES,
  OVERRIDES_CONTROLLER,
  PROPAGATION_POLICIES,
  SCHEDULER_CONTROLLER,
  type ClusterObject,
  type FederatedObject,
  type HubPolicy,
} from './api/types.ts';
import { updateStatusIfChanged } from './bookkeeping.ts';
import { HubCache } from './cache.ts';
import { newHubQueue, type HubContext, type HubSettings } from './context.ts';
import { FederateController } from './federate/controller.ts';
import { policyMatches } from './federate/policies.ts';
import { ensureHubIdentity, HUB_NAME } from './identity.ts';
import { PropagationController } from './propagation/controller.ts';
import { CopyWorker } from './propagation/copy-worker.ts';
import { removeAllOutcomeFinalizers } from './propagation/jobs.ts';
import { policyStatus } from './status/policy.ts';

const POLICIES = [...PROPAGATION_POLICIES, ...OVERRIDE_POLICIES];
const HUB_STOPPED = { type: 'Ready', holds: undefined, reason: 'HubStopped', message: 'the hub has stopped' };
/** How long a hub that stops may spend on saying so. */
const LAST_WRITE_TIMEOUT = 2000;
/** Objects come in bursts, and those within this time share one count of what a policy matches. */
const RECOUNT_DELAY = 300;

/** Runs a hub until the client's signal is aborted. With an election, each term as the leader starts afresh. */
export function runHub(runtime: Runtime, client: Client, given: HubSettings, { leaderElect = false }): Service {
  const { namespace, controllerOrder } = given;
  const builtIn = [SCHEDULER_CONTROLLER, OVERRIDES_CONTROLLER].filter((name) => !controllerOrder.includes(name));
  const settings = { ...given, controllerOrder: [...builtIn, ...controllerOrder] };
  const prepare = (error: unknown): Promise<void> =>
    hasStatus(error, 404) ? ensureNamespace(client, { namespace }) : Promise.reject(error);
  const election = leaderElect ? { lease: { namespace, name: HUB_NAME }, prepare } : undefined;
  const onError = (error: unknown): void => runtime.log.write('error', 'cannot start yet', { error: messageOf(error) });
  return runWithLeaderElection(runtime, client, election, (leading) =>
    retryForever(leading, { first: 1000, longest: 30_000, onError }, async () => {
      await Promise.all(hubCrds().map((crd) => ensureCrd(leading, crd, 'if changed')));
      const identity = await ensureHubIdentity(leading, namespace);
      return new Hub({ runtime, client: leading, settings, identity }, await clusterUid(leading), election?.lease);
    }),
  );
}

class Hub implements Service {
  /** Resolves once the client's signal has been aborted, and nothing is being written. */
  readonly stopped: Promise<void>;
  readonly #hub: HubContext;
  /** The UID of the hub's own cluster, which must not become a member. */
  readonly #ownUid: string | undefined;
  /** The leader's Lease, under an election. A killed hub leaves its statuses behind, and this lets a reader tell. */
  readonly #lease: NamespacedName | undefined;
  readonly #workers = new Map<string, CopyWorker>();
  readonly #federation: FederateController;
  readonly #propagation: PropagationController;
  readonly #statuses: WorkQueue;
  /** False until the hub's own kinds are listed. Before that, an object missing from the cache may still exist. */
  #hasStarted = false;

  constructor(
    base: Pick<HubContext, 'runtime' | 'client' | 'settings' | 'identity'>,
    ownUid: string | undefined,
    lease: NamespacedName | undefined,
  ) {
    const { runtime, client } = base;
    const signal = client.signal ?? new AbortController().signal;
    const cache = new HubCache(runtime, client, signal, {
      onChange: (object, old) => this.#hasStarted && this.#onChange(object, old),
      onKindChange: (kind) => this.#onKindChange(kind),
    });
    const events = new EventRecorder(client, runtime.log, 'trueup-hub');
    const hub = (this.#hub = { ...base, signal, cache, events });
    this.#ownUid = ownUid;
    this.#lease = lease;
    this.#federation = new FederateController(hub);
    this.#propagation = new PropagationController(hub, this.#workers);
    this.#statuses = newHubQueue(hub, 'statuses', 4, (key) => this.#updateStatus(key));
    const readiness = () =>
      [...this.#workers].map(([cluster, { member }]) => [{ cluster }, member.readyClient ? 1 : 0] as const);
    runtime.gauge('trueup_hub_cluster_ready', 'Whether a member answers.', ['cluster'], readiness, signal);
    this.stopped = untilAborted(signal).then(async () => {
      const workers = [...this.#workers.values()].map((worker) => worker.stop());
      await Promise.all([
        this.#federation.queue.untilIdle(),
        this.#propagation.queue.untilIdle(),
        this.#statuses.untilIdle(),
        ...workers,
      ]);
      await publishStopped(client).catch(() => {});
    });
  }

  /** A member that is down does not make the hub unready. */
  unready(): string[] {
    return this.#hub.cache.unready();
  }

  #onKindChange(kind: string): void {
    const { cache, runtime } = this.#hub;
    if (this.#hasStarted) {
      if (cache.sourceKinds.includes(kind)) this.#federation.enqueueAll([kind]);
      if (kind === NAMESPACES.kind) for (const worker of this.#workers.values()) worker.namespaces.enqueueAll();
      this.#propagation.enqueueAll();
      return this.#enqueueStatuses();
    }
    if (cache.unready().length > 0) return;
    this.#hasStarted = true;
    runtime.log.write('info', 'hub started', { id: this.#hub.identity.id });
    // For their labels, which implicit Namespaces get.
    cache.watchKind({ apiVersion: 'v1', kind: NAMESPACES.kind });
    for (const object of cache.list(...HUB_KINDS)) this.#onChange(object, undefined);
  }

  #onChange(current: KubeObject | undefined, old: KubeObject | undefined): void {
    const object = (current ?? old) as KubeObject;
    const [key, kind] = [objectKey(object), kindKeyOf(object)];
    const isOneOf = (resources: readonly Resource[]): boolean => resources.some((other) => kindKey(other) === kind);
    const [is, was] = [current?.metadata, old?.metadata];
    const isSpecChange = is?.generation !== was?.generation || is?.uid !== was?.uid;
    if (isOneOf([CLUSTERS])) {
      this.#onClusterChange(object.metadata.name, current as ClusterObject | undefined);
    } else if (isOneOf(POLICIES)) {
      if (isSpecChange) this.#federation.onPolicyChange();
      this.#statuses.add(key);
      // It may outrank others now, or no longer.
      if (isSpecChange && isOneOf(PROPAGATION_POLICIES)) this.#recount(PROPAGATION_POLICIES);
    } else if (isOneOf(FEDERATED_OBJECTS)) {
      this.#federation.onFederatedObjectChange(object as FederatedObject, { isDeleted: !current });
      this.#propagation.queue.add(key, isSpecChange ? 'change' : 'resync');
      const versions = [current, old].filter(Boolean) as FederatedObject[];
      if (isSpecChange || versions.some(hasFailedOverride))
        this.#recount(
          OVERRIDE_POLICIES,
          versions.map(({ spec }) => spec.template),
        );
      if (isSpecChange) for (const worker of this.#workers.values()) worker.checkForStrays();
    } else {
      this.#federation.queue.add(key);
      if (!current || !old) this.#propagation.queue.add(federatedKeyFor(refOf(object)), 'resync');
      if (current && old && equal(is?.labels, was?.labels)) return;
      this.#recount(
        PROPAGATION_POLICIES,
        [current, old].filter((version) => version !== undefined),
      );
      if (kind === NAMESPACES.kind)
        for (const worker of this.#workers.values()) worker.namespaces.labels.add(object.metadata.name);
    }
  }

  /** Updates the status of these policies: all, or those that match one of the objects. */
  #recount(kinds: readonly Resource[], objects?: readonly KubeObject[]): void {
    for (const policy of this.#hub.cache.list<HubPolicy>(...kinds))
      if (objects?.some((object) => policyMatches(policy, object)) ?? true)
        this.#statuses.addAfter(objectKey(policy), RECOUNT_DELAY, 'resync');
  }

  #onClusterChange(name: string, cluster: ClusterObject | undefined): void {
    const known = this.#workers.get(name);
    if (!equal(known?.member.cluster.spec.secretRef, cluster?.spec.secretRef)) {
      if (known) void inBackground(this.#stopWorker(known, !cluster));
      if (cluster) this.#workers.set(name, this.#startWorker(cluster));
      else this.#workers.delete(name);
      this.#propagation.enqueueAll();
    }
    this.#federation.enqueueAll();
    this.#enqueueStatuses();
  }

  #startWorker(cluster: ClusterObject): CopyWorker {
    return new CopyWorker(this.#hub, cluster, this.#propagation, {
      duplicateOf: (uid) => this.#duplicateOf(cluster.metadata.name, uid),
      onStatusChange: () => this.#statuses.add(objectKey(cluster)),
    });
  }

  /** The UID in a Cluster's status counts too, so that of two names for a cluster the same one wins after a restart. */
  #duplicateOf(name: string, uid: string): string | undefined {
    if (uid === this.#ownUid) return 'the hub';
    const isDuplicate = ({ metadata, status }: ClusterObject): boolean =>
      metadata.name !== name && (this.#workers.get(metadata.name)?.member.uid ?? status?.uid) === uid;
    return this.#hub.cache.clusters.find(isDuplicate)?.metadata.name;
  }

  async #stopWorker(worker: CopyWorker, isForgotten: boolean): Promise<void> {
    const { member } = worker;
    await worker.stop();
    if (isForgotten) {
      this.#hub.runtime.log.write('info', 'cluster forgotten; its copies are left there', { cluster: member.name });
      const client = member.cleanupClient()?.client;
      // Only an attempt: a member is often forgotten because it is down.
      if (client) await removeAllOutcomeFinalizers(client, this.#hub.identity.app.selector).catch(() => {});
    }
    member.stop();
  }

  #enqueueStatuses(): void {
    for (const object of this.#hub.cache.list(CLUSTERS, ...POLICIES)) this.#statuses.add(objectKey(object));
  }

  async #updateStatus(key: string): Promise<void> {
    const { cache, client } = this.#hub;
    const [object, now] = [cache.getByKey(key), client.clock.now()];
    if (!object) return;
    const status =
      object.kind === CLUSTERS.kind
        ? this.#clusterStatus(object as ClusterObject, now)
        : policyStatus(object as HubPolicy, cache, now);
    if (status) await updateStatusIfChanged(this.#hub, object, status);
  }

  #clusterStatus(cluster: ClusterObject, now: number): object | undefined {
    const worker = this.#workers.get(cluster.metadata.name);
    const status = worker?.member.statusFor(cluster, now);
    return status && { ...status, lease: this.#lease, strays: worker?.strayFinder.strays };
  }
}

function hasFailedOverride({ status }: FederatedObject): boolean {
  return status?.clusters?.some((entry) => entry.status === 'OverrideFailed') ?? false;
}

/**
 * Nothing probes the members once the hub has stopped. Those that were ready become `Unknown`, since `False` would
 * start the clock for a failover. The client of a leader that has lost its Lease refuses these writes.
 */
async function publishStopped(stopped: Client): Promise<void> {
  const client = stopped.detached().with({ signal: AbortSignal.timeout(LAST_WRITE_TIMEOUT) });
  const manager = bookkeepingManager(client);
  const ready = (await client.list(CLUSTERS)).items.filter(
    (cluster) => conditionOf(cluster, 'Ready')?.status === 'True',
  );
  await Promise.allSettled(
    ready.map((cluster) => {
      const conditions = [conditionFor(cluster, HUB_STOPPED, client.clock.now())];
      return manager.updateStatus(CLUSTERS, cluster, { ...mapAt(cluster, 'status'), conditions });
    }),
  );
}
