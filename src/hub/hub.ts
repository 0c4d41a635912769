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
import { federatedKeyFor } from './api/federated.ts';
import {
  CLUSTERS,
  FEDERATED,
  HUB_KINDS,
  OVERRIDE_POLICIES,
  PROPAGATION_POLICIES,
  type ClusterObject,
  type Federated,
  type Policy,
} from './api/types.ts';
import { identityOf, type Identity } from './identity.ts';
import { Federator } from './policies/federator.ts';
import { standingOf } from './policies/schedule.ts';
import { policyStatus } from './policies/status.ts';
import { Courier } from './propagation/courier.ts';
import { Propagator } from './propagation/propagator.ts';
import { letAllGo } from './propagation/runs.ts';
import { hubQueue, publishStatus, type HubSettings, type Shared } from './shared.ts';
import { Store } from './store.ts';

const POLICIES = [...PROPAGATION_POLICIES, ...OVERRIDE_POLICIES];

export class Hub {
  /** Resolves once the client's signal has been aborted, and nothing is being written. */
  readonly stopped: Promise<void>;
  readonly #shared: Shared;
  readonly #ownUid: string | undefined;
  readonly #couriers = new Map<string, Courier>();
  readonly #federator: Federator;
  readonly #propagator: Propagator;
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
          await identityOf(client, settings.namespace),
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
    identity: Identity,
    ownUid: string | undefined,
  ) {
    const signal = client.signal ?? new AbortController().signal;
    const cache = new Store(runtime, client, signal, {
      changed: (now, before) => this.#hasStarted && this.#changed(now, before),
      kindChanged: (kind) => this.#kindChanged(kind),
    });
    const events = new EventRecorder(client, runtime.log, 'trueup-hub');
    const shared = (this.#shared = { runtime, client, signal, cache, events, identity, settings });
    this.#ownUid = ownUid;
    this.#federator = new Federator(shared);
    this.#propagator = new Propagator(shared, this.#couriers);
    this.#statuses = hubQueue(shared, 'statuses', 4, (key) => this.#publish(key));
    const readiness = () =>
      [...this.#couriers].map(
        ([cluster, { member }]) => [{ cluster }, Number(member.standing?.holds ?? false)] as const,
      );
    runtime.gauge('trueup_hub_cluster_ready', 'Whether a member answers.', ['cluster'], readiness, signal);
    this.stopped = untilAborted(signal).then(async () => {
      const couriers = [...this.#couriers.values()].map((courier) => courier.stop());
      await Promise.all([this.#federator.untilIdle(), this.#propagator.untilIdle(), ...couriers]);
    });
  }

  /** A member that is down is not among them. */
  unready(): string[] {
    return this.#shared.cache.unready();
  }

  #kindChanged(kind: string): void {
    const { cache, runtime } = this.#shared;
    if (this.#hasStarted) {
      if (cache.sourceKinds.includes(kind)) this.#federator.reconsider([kind]);
      this.#propagator.addAll();
      return this.#republish();
    }
    if (cache.unready().length > 0) return;
    this.#hasStarted = true;
    runtime.log.write('info', 'hub started', { id: this.#shared.identity.id });
    for (const object of cache.all(...HUB_KINDS)) this.#changed(object, undefined);
  }

  #changed(now: KubeObject | undefined, before: KubeObject | undefined): void {
    const object = (now ?? before) as KubeObject;
    const isOneOf = (resources: typeof HUB_KINDS): boolean =>
      resources.some((resource) => kindKey(resource) === kindKeyOf(object));
    const isNews =
      now?.metadata.generation !== before?.metadata.generation || now?.metadata.uid !== before?.metadata.uid;
    if (isOneOf([CLUSTERS])) {
      this.#clusterChanged(object.metadata.name, now as ClusterObject | undefined);
    } else if (isOneOf(POLICIES)) {
      if (isNews) this.#federator.policiesChanged();
      this.#statuses.add(objectKey(object));
    } else if (isOneOf(FEDERATED)) {
      this.#federator.federatedChanged(now as Federated | undefined, before as Federated | undefined);
      this.#propagator.add(objectKey(object), isNews ? 'change' : 'resync');
    } else {
      this.#federator.sourceChanged(objectKey(object));
      if (!now || !before) this.#propagator.add(federatedKeyFor(refOf(object)), 'resync');
    }
  }

  #clusterChanged(name: string, cluster: ClusterObject | undefined): void {
    const known = this.#couriers.get(name);
    if (!equal(known?.member.secretRef, cluster?.spec.secretRef)) {
      if (known) void inBackground(this.#retire(known, !cluster));
      if (cluster) this.#couriers.set(name, this.#enlist(cluster));
      else this.#couriers.delete(name);
      this.#propagator.addAll();
    }
    this.#federator.reconsider();
    this.#republish();
  }

  #enlist(cluster: ClusterObject): Courier {
    const { runtime, events } = this.#shared;
    const { name } = cluster.metadata;
    const courier: Courier = new Courier(this.#shared, cluster, this.#propagator, {
      twinOf: (uid) => this.#twinOf(name, uid),
      standingChanged: () => {
        const { holds, reason = '', message } = courier.member.standing ?? {};
        runtime.log.write(holds ? 'info' : 'warn', holds ? 'cluster ready' : 'cluster not ready', {
          cluster: name,
          error: message || undefined,
        });
        if (!holds) events.record(cluster, 'Warning', reason, message ?? '');
        this.#statuses.add(objectKey(cluster));
      },
    });
    return courier;
  }

  /** The stored UID counts too, so that the same one of two names wins after a restart. */
  #twinOf(name: string, uid: string): string | undefined {
    if (uid === this.#ownUid) return 'the hub';
    const isTwin = ({ metadata, status }: ClusterObject): boolean =>
      metadata.name !== name && (this.#couriers.get(metadata.name)?.member.uid ?? status?.uid) === uid;
    return this.#shared.cache.all<ClusterObject>(CLUSTERS).find(isTwin)?.metadata.name;
  }

  async #retire(courier: Courier, isForgotten: boolean): Promise<void> {
    const { member } = courier;
    await courier.stop();
    const link = isForgotten ? member.partingLink() : undefined;
    if (isForgotten)
      this.#shared.runtime.log.write('info', 'cluster forgotten; its copies are left there', { cluster: member.name });
    await (link && letAllGo(link.client, link.app.selector))?.catch(() => {});
    member.stop();
  }

  #republish(): void {
    for (const object of this.#shared.cache.all(CLUSTERS, ...POLICIES)) this.#statuses.add(objectKey(object));
  }

  async #publish(key: string): Promise<void> {
    const { cache, client } = this.#shared;
    const [object, now] = [cache.at(key), client.clock.now()];
    if (!object) return;
    if (object.kind !== CLUSTERS.kind) {
      const status = policyStatus(object as Policy, cache.all<ClusterObject>(CLUSTERS).map(standingOf), cache, now);
      if (status) await publishStatus(this.#shared, object, status);
      return;
    }
    const {
      standing,
      link,
      uid = (object as ClusterObject).status?.uid,
    } = this.#couriers.get(object.metadata.name)?.member ?? {};
    if (!standing) return;
    const conditions = [conditionFor(object, standing, now)];
    await publishStatus(this.#shared, object, {
      observedGeneration: object.metadata.generation,
      server: link?.server,
      uid,
      conditions,
    });
  }
}
