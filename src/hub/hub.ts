// One term of a hub. This file only joins the loops: clusters, policies to FederatedObjects, and those to copies.

import { inBackground, untilAborted } from '../base/async.ts';
import { backoff } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { ensureCrd } from '../engine/resource/ensure.ts';
import type { Client } from '../kube/client.ts';
import { clusterUid } from '../kube/uids.ts';
import { conditionFor } from '../objects/conditions.ts';
import { kindKey, kindKeyOf, objectKey, refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { equal } from '../objects/data/values.ts';
import { EventRecorder } from '../runtime/events.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import { hubCrds } from './api/crds.ts';
import { federatedKeyFor } from './api/federated-object.ts';
import {
  CLUSTERS,
  FEDERATED_OBJECTS,
  HUB_KINDS,
  OVERRIDE_POLICIES,
  PROPAGATION_POLICIES,
  type ClusterObject,
  type FederatedObject,
  type HubPolicy,
} from './api/types.ts';
import { ensureHubIdentity, type HubIdentity } from './identity.ts';
import { FederateController } from './federate/controller.ts';
import { toSchedulable } from './federate/schedule.ts';
import { policyStatus } from './federate/policy-status.ts';
import { ClusterWorker } from './propagation/cluster-worker.ts';
import { PropagationController } from './propagation/controller.ts';
import { removeAllOutcomeFinalizers } from './propagation/jobs.ts';
import { newHubQueue, updateStatusIfChanged, type HubSettings, type HubContext } from './context.ts';
import { HubCache } from './cache.ts';

const POLICIES = [...PROPAGATION_POLICIES, ...OVERRIDE_POLICIES];

export class Hub {
  /** Resolves once the client's signal has been aborted, and nothing is being written. */
  readonly stopped: Promise<void>;
  readonly #hub: HubContext;
  readonly #ownUid: string | undefined;
  readonly #workers = new Map<string, ClusterWorker>();
  readonly #federateController: FederateController;
  readonly #propagationController: PropagationController;
  readonly #statuses: WorkQueue;
  /** A half-listed hub would take what it has yet to see for deleted. */
  #hasStarted = false;

  /** Waits for as long as the hub's API server is away. */
  static async start(runtime: Runtime, client: Client, settings: HubSettings): Promise<Hub> {
    for (let failures = 0; ; failures++) {
      try {
        await Promise.all(hubCrds().map((crd) => ensureCrd(client, crd, 'if changed')));
        return new Hub(
          runtime,
          client,
          settings,
          await ensureHubIdentity(client, settings.namespace),
          await clusterUid(client),
        );
      } catch (error) {
        client.signal?.throwIfAborted();
        runtime.log.write('error', 'cannot start yet', { error: messageOf(error) });
        await client.clock.sleep(backoff(failures, 1000, 30_000), client.signal);
      }
    }
  }

  private constructor(
    runtime: Runtime,
    client: Client,
    settings: HubSettings,
    identity: HubIdentity,
    ownUid: string | undefined,
  ) {
    const signal = client.signal ?? new AbortController().signal;
    const cache = new HubCache(runtime, client, signal, {
      changed: (now, before) => this.#hasStarted && this.#changed(now, before),
      kindChanged: (kind) => this.#kindChanged(kind),
    });
    const events = new EventRecorder(client, runtime.log, 'trueup-hub');
    const hub = (this.#hub = { runtime, client, signal, cache, events, identity, settings });
    this.#ownUid = ownUid;
    this.#federateController = new FederateController(hub);
    this.#propagationController = new PropagationController(hub, this.#workers);
    this.#statuses = newHubQueue(hub, 'statuses', 4, (key) => this.#updateStatus(key));
    const readiness = () =>
      [...this.#workers].map(
        ([cluster, { member }]) => [{ cluster }, Number(member.readyCondition?.holds ?? false)] as const,
      );
    runtime.gauge('trueup_hub_cluster_ready', 'Whether a member answers.', ['cluster'], readiness, signal);
    this.stopped = untilAborted(signal).then(async () => {
      const workers = [...this.#workers.values()].map((worker) => worker.stop());
      await Promise.all([this.#federateController.untilIdle(), this.#propagationController.untilIdle(), ...workers]);
    });
  }

  /** A member that is down is not among them. */
  unready(): string[] {
    return this.#hub.cache.unready();
  }

  #kindChanged(kind: string): void {
    const { cache, runtime } = this.#hub;
    if (this.#hasStarted) {
      if (cache.sourceKinds.includes(kind)) this.#federateController.enqueueAll([kind]);
      this.#propagationController.enqueueAll();
      return this.#enqueueStatuses();
    }
    if (cache.unready().length > 0) return;
    this.#hasStarted = true;
    runtime.log.write('info', 'hub started', { id: this.#hub.identity.id });
    for (const object of cache.list(...HUB_KINDS)) this.#changed(object, undefined);
  }

  #changed(now: KubeObject | undefined, before: KubeObject | undefined): void {
    const object = (now ?? before) as KubeObject;
    const isOneOf = (resources: typeof HUB_KINDS): boolean =>
      resources.some((resource) => kindKey(resource) === kindKeyOf(object));
    const isSpecChange =
      now?.metadata.generation !== before?.metadata.generation || now?.metadata.uid !== before?.metadata.uid;
    if (isOneOf([CLUSTERS])) {
      this.#clusterChanged(object.metadata.name, now as ClusterObject | undefined);
    } else if (isOneOf(POLICIES)) {
      if (isSpecChange) this.#federateController.policiesChanged();
      this.#statuses.add(objectKey(object));
    } else if (isOneOf(FEDERATED_OBJECTS)) {
      this.#federateController.federatedChanged(
        now as FederatedObject | undefined,
        before as FederatedObject | undefined,
      );
      this.#propagationController.enqueue(objectKey(object), isSpecChange ? 'change' : 'resync');
    } else {
      this.#federateController.enqueue(objectKey(object));
      if (!now || !before) this.#propagationController.enqueue(federatedKeyFor(refOf(object)), 'resync');
    }
  }

  #clusterChanged(name: string, cluster: ClusterObject | undefined): void {
    const known = this.#workers.get(name);
    if (!equal(known?.member.secretRef, cluster?.spec.secretRef)) {
      if (known) void inBackground(this.#stopWorker(known, !cluster));
      if (cluster) this.#workers.set(name, this.#startWorker(cluster));
      else this.#workers.delete(name);
      this.#propagationController.enqueueAll();
    }
    this.#federateController.enqueueAll();
    this.#enqueueStatuses();
  }

  #startWorker(cluster: ClusterObject): ClusterWorker {
    const { runtime, events } = this.#hub;
    const { name } = cluster.metadata;
    const worker: ClusterWorker = new ClusterWorker(this.#hub, cluster, this.#propagationController, {
      duplicateOf: (uid) => this.#duplicateOf(name, uid),
      onReadyChange: () => {
        const { holds, reason = '', message } = worker.member.readyCondition ?? {};
        runtime.log.write(holds ? 'info' : 'warn', holds ? 'cluster ready' : 'cluster not ready', {
          cluster: name,
          error: message || undefined,
        });
        if (!holds) events.record(cluster, 'Warning', reason, message ?? '');
        this.#statuses.add(objectKey(cluster));
      },
    });
    return worker;
  }

  /** The stored UID counts too, so that the same one of two names wins after a restart. */
  #duplicateOf(name: string, uid: string): string | undefined {
    if (uid === this.#ownUid) return 'the hub';
    const isDuplicate = ({ metadata, status }: ClusterObject): boolean =>
      metadata.name !== name && (this.#workers.get(metadata.name)?.member.uid ?? status?.uid) === uid;
    return this.#hub.cache.list<ClusterObject>(CLUSTERS).find(isDuplicate)?.metadata.name;
  }

  async #stopWorker(worker: ClusterWorker, isForgotten: boolean): Promise<void> {
    const { member } = worker;
    await worker.stop();
    const clusterClient = isForgotten ? member.cleanupClient() : undefined;
    if (isForgotten)
      this.#hub.runtime.log.write('info', 'cluster forgotten; its copies are left there', { cluster: member.name });
    await (clusterClient && removeAllOutcomeFinalizers(clusterClient.client, clusterClient.app.selector))?.catch(
      () => {},
    );
    member.stop();
  }

  #enqueueStatuses(): void {
    for (const object of this.#hub.cache.list(CLUSTERS, ...POLICIES)) this.#statuses.add(objectKey(object));
  }

  async #updateStatus(key: string): Promise<void> {
    const { cache, client } = this.#hub;
    const [object, now] = [cache.getByKey(key), client.clock.now()];
    if (!object) return;
    if (object.kind !== CLUSTERS.kind) {
      const status = policyStatus(
        object as HubPolicy,
        cache.list<ClusterObject>(CLUSTERS).map(toSchedulable),
        cache,
        now,
      );
      if (status) await updateStatusIfChanged(this.#hub, object, status);
      return;
    }
    const {
      readyCondition,
      clusterClient,
      uid = (object as ClusterObject).status?.uid,
    } = this.#workers.get(object.metadata.name)?.member ?? {};
    if (!readyCondition) return;
    const conditions = [conditionFor(object, readyCondition, now)];
    await updateStatusIfChanged(this.#hub, object, {
      observedGeneration: object.metadata.generation,
      server: clusterClient?.server,
      uid,
      conditions,
    });
  }
}
