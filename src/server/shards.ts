// Divides the Apps among the replicas. Each App is in one of a fixed number of shards, and each shard has a Lease.

import { hash } from 'node:crypto';
import { childController, untilAborted } from '../base/async.ts';
import { byText } from '../base/collections.ts';
import { messageOf } from '../base/errors.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import type { Runtime } from '../runtime/index.ts';
import type { ShardOwnership } from './context.ts';
import { SHARD_LEASES } from './options.ts';
import type { Replicas } from './replicas.ts';

const REBALANCE_INTERVAL = 500;

/** The time from asking for a shard's Lease to giving it up. */
interface Term {
  readonly stop: AbortController;
  /** What must end before another replica may have the shard. */
  readonly work: Set<Promise<unknown>>;
  /** Set while the Lease is held. */
  client?: Client | undefined;
}

function shardOf(key: string): string {
  return SHARD_LEASES[hash('sha256', key, 'buffer').readUInt32BE() % SHARD_LEASES.length] as string;
}

/** By rendezvous hashing, so that a replica that comes or goes moves no shard between two others. */
export function replicaFor(shard: string, replicas: readonly string[]): string | undefined {
  return replicas.toSorted(byText((replica) => hash('sha256', `${shard} ${replica}`)))[0];
}

/** The replicas may disagree for a moment on who should have a shard, but only the holder of its Lease can write. */
export class Shards implements ShardOwnership {
  /** Resolves once the client's signal has been aborted, all work has ended, and the Leases are free. */
  readonly stopped: Promise<void>;
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #replicas: Replicas;
  readonly #terms = new Map<string, Term & { ended: Promise<void> }>();
  readonly #listeners: (() => void)[] = [];

  constructor(runtime: Runtime, client: Client, replicas: Replicas) {
    [this.#runtime, this.#client, this.#replicas] = [runtime, client, replicas];
    const held = () => [[{}, [...this.#terms.values()].filter((term) => term.client).length] as const];
    runtime.gauge('trueup_server_shards', 'The shards that this replica holds.', [], held, client.signal);
    this.stopped = this.#run();
  }

  clientFor(key: string): Client | undefined {
    const client = this.#terms.get(shardOf(key))?.client;
    return client?.signal?.aborted ? undefined : client;
  }

  onAcquired(listener: () => void): void {
    this.#listeners.push(listener);
  }

  leaseFor(key: string): Required<NamespacedName> {
    return { namespace: this.#replicas.leases.options.namespace ?? '', name: shardOf(key) };
  }

  keepUntil(key: string, ended: Promise<unknown>): void {
    const work = this.#terms.get(shardOf(key))?.work.add(ended);
    const forget = (): unknown => work?.delete(ended);
    ended.then(forget, forget);
  }

  async #run(): Promise<void> {
    const { clock, signal } = this.#client;
    const rebalance = (): void => this.#rebalance();
    this.#replicas.leases.addEventHandler({
      onSync: rebalance,
      onChange: (lease, old) => (!lease || !old) && rebalance(),
    });
    // A replica's death is no event.
    while (!signal?.aborted) await clock.sleep(REBALANCE_INTERVAL, signal).then(rebalance, () => {});
    await Promise.all([...this.#terms.values()].map(({ ended }) => ended));
  }

  #rebalance(): void {
    const alive = this.#replicas.alive();
    for (const shard of alive && !this.#client.signal?.aborted ? SHARD_LEASES : []) {
      const [term, isOurs] = [this.#terms.get(shard), replicaFor(shard, alive ?? []) === this.#replicas.self];
      if (!isOurs) term?.stop.abort();
      else if (!term) this.#begin(shard);
    }
  }

  #begin(shard: string): void {
    const term: Term = { stop: childController(this.#client.signal), work: new Set() };
    const ended = this.#hold(shard, term)
      .catch(async (error: unknown) => {
        if (term.stop.signal.aborted) return;
        this.#runtime.log.write('warn', 'cannot take a shard', { shard, error: messageOf(error) });
        await this.#client.clock.sleep(this.#client.timings.leaseDuration / 4, term.stop.signal).catch(() => {});
      })
      .finally(() => {
        term.stop.abort();
        this.#terms.delete(shard);
      });
    this.#terms.set(shard, Object.assign(term, { ended }));
  }

  async #hold(shard: string, term: Term): Promise<void> {
    const { log } = this.#runtime;
    const client = this.#client.with({ signal: term.stop.signal });
    const lease = await this.#replicas.acquire(client, shard);
    term.client = client.fencedBy((signal) => lease.confirm(signal));
    log.write('debug', 'shard taken', { shard });
    for (const listener of this.#listeners) listener();
    const reason = await Promise.race([lease.ended, untilAborted(term.stop.signal)]);
    if (!term.stop.signal.aborted) log.write('warn', 'shard lost', { shard, error: messageOf(reason) });
    term.stop.abort();
    await Promise.allSettled(term.work);
    await lease.release();
  }
}
