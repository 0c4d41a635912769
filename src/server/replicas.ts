// What the replicas of a server know of each other. They share nothing but the Leases in the server's namespace.

import { randomUUID } from 'node:crypto';
import { inBackground, untilAborted } from '../base/async.ts';
import { getOrSet } from '../base/collections.ts';
import { messageOf } from '../base/errors.ts';
import { retryForever } from '../base/retry.ts';
import { ensureNamespace } from '../engine/index.ts';
import { hasStatus } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { Lease, type LeaseRequest } from '../kube/lease.ts';
import { LEASES } from '../kube/resource.ts';
import type { SharedInformer } from '../kube/shared-informer.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Runtime } from '../runtime/index.ts';
import { SERVER_NAME } from './options.ts';

const LEASE_LABELS = { 'trueup.dev/server': 'true' };
const REPLICA_PREFIX = `${SERVER_NAME}-replica-`;

type Observation = NonNullable<LeaseRequest['observed']>;

/** Each replica renews a Lease of its own. One whose Lease stands still for its whole duration has died. */
export class Replicas {
  readonly self = REPLICA_PREFIX + randomUUID().slice(0, 8);
  readonly leases: SharedInformer;
  /** Resolves once the client's signal has been aborted, and the others have been told. */
  readonly stopped: Promise<void>;
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #namespace: string;
  /** By the name of a Lease. Its own timestamps are by another clock. */
  readonly #observed = new Map<string, Observation>();
  readonly #removals = new Map<string, Promise<unknown>>();

  constructor(runtime: Runtime, client: Client, namespace: string) {
    [this.#runtime, this.#client, this.#namespace] = [runtime, client, namespace];
    const cache = runtime.informerCache(client, {
      onChange: (lease, old) => (lease ? this.#observe(lease) : this.#observed.delete(old?.metadata.name ?? '')),
      onSync: (informer) => informer.list().forEach((lease) => this.#observe(lease)),
    });
    const labelSelector = Object.entries(LEASE_LABELS).flat().join('=');
    this.leases = cache.informerFor(LEASES, { namespace, labelSelector, metadataOnly: true });
    this.stopped = this.#announce().catch((error: unknown) => {
      if (!client.signal?.aborted) throw error;
    });
  }

  /** The names of the replicas that are alive. Undefined while this process cannot tell. */
  alive(): string[] | undefined {
    if (!this.leases.hasSynced || this.leases.isStale || !this.#observed.has(this.self)) return undefined;
    const { clock, timings } = this.#client;
    return [...this.#observed].flatMap(([name, { since }]) => {
      if (!name.startsWith(REPLICA_PREFIX)) return [];
      if (name === this.self || clock.now() - since <= timings.leaseDuration) return name;
      this.#removeDead(name);
      return [];
    });
  }

  /** Waits for a Lease. The time for which it has been seen to stand still already counts towards its expiry. */
  acquire(client: Client, name: string, onHeld: LeaseRequest['onHeld'] = () => {}): Promise<Lease> {
    const metadata = { namespace: this.#namespace, name, labels: LEASE_LABELS };
    return Lease.acquire(client, { metadata, onHeld, observed: this.#observed.get(name) });
  }

  #observe({ metadata: { name, resourceVersion } }: KubeObject): void {
    if (this.#observed.get(name)?.resourceVersion !== resourceVersion)
      this.#observed.set(name, { resourceVersion, since: this.#client.clock.now() });
  }

  async #announce(): Promise<void> {
    const client = this.#client;
    const onError = async (error: unknown): Promise<void> => {
      if (hasStatus(error, 404)) return ensureNamespace(client, { namespace: this.#namespace });
      this.#runtime.log.write('error', 'cannot take a Lease', { error: messageOf(error) });
    };
    while (!client.signal?.aborted) {
      const lease = await retryForever(client, { first: 50, longest: 10_000, onError }, () =>
        this.acquire(client, this.self),
      );
      await Promise.race([lease.ended, untilAborted(client.signal)]);
      await lease.release();
    }
  }

  /** Taking the Lease first makes sure that it has not just been renewed. */
  #removeDead(name: string): void {
    const giveUp = (): never => {
      throw new Error('it is alive');
    };
    void getOrSet(this.#removals, name, () =>
      inBackground(
        this.acquire(this.#client, name, giveUp)
          .then((lease) => lease.release())
          .finally(() => this.#removals.delete(name)),
      ),
    );
  }
}
