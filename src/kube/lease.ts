import { hostname } from 'node:os';
import { childController, inBackground } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { pollUntil } from '../base/retry.ts';
import { equal, numberAt, stringAt } from '../objects/data/values.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { hasStatus, tolerate } from './api-error.ts';
import type { Client } from './client.ts';
import { LEASES } from './resource.ts';
import { Writer } from './writer.ts';

const renewInterval = ({ timings }: Client): number => timings.leaseDuration / 4;
/** The holder stops writing this long after it sent its last successful renewal, well before the Lease expires. */
const renewDeadline = ({ timings }: Client): number => (timings.leaseDuration * 2) / 3;
const durationSeconds = ({ timings }: Client): number => timings.leaseDuration / 1000;
const RETRY_PERIOD = 250;

export interface LeaseRequest {
  readonly metadata: ObjectMeta;
  /** Called each time that another process is found to hold the Lease. Throw to stop waiting. */
  readonly onHeld: (holder: string) => void;
  readonly retryPeriod?: number;
  /** For a caller that has been watching the Lease: its version, and when this process first saw that. */
  readonly observed?: { readonly resourceVersion: string | undefined; readonly since: number } | undefined;
}

/**
 * A lock between processes, kept in a Lease. As in client-go, it has expired once this process has itself seen it
 * unchanged for its duration: any time in the Lease, or in a gateway's `Date` header, is by another clock.
 */
export class Lease {
  readonly #client: Client;
  readonly #holder: string;
  readonly #renewing = childController();
  readonly #renewals: Promise<void>;
  #lease: KubeObject;
  #trustedUntil: number;
  #endReason: unknown;

  private constructor(client: Client, holder: string, lease: KubeObject, requestedAt: number) {
    // Renewals must not queue behind the work that they protect, nor stop when that is aborted.
    this.#client = client.detached().unlimited().with({ signal: this.#renewing.signal, stallLimit: 3000 });
    this.#holder = holder;
    this.#lease = lease;
    this.#trustedUntil = requestedAt + renewDeadline(client);
    this.#renewals = inBackground(this.#keepRenewing());
  }

  static async acquire(client: Client, request: LeaseRequest): Promise<Lease> {
    const { metadata, onHeld, retryPeriod = RETRY_PERIOD, observed } = request;
    const { clock } = client;
    const writer = new Writer(client);
    const holder = `${hostname()}_${process.pid}_${crypto.randomUUID().slice(0, 8)}`;
    let current: KubeObject | undefined;
    let unchangedSince = 0;
    for (let isFree = true, requestedAt = 0; ;) {
      if (isFree) {
        requestedAt = clock.now();
        const wanted = withHolder(client, { ...current?.metadata, ...metadata }, holder, requestedAt);
        const taken = await (current
          ? writer.update(LEASES, wanted).catch(tolerate(404, 409))
          : writer.create(LEASES, wanted).catch(tolerate(409)));
        if (taken) return new Lease(client, holder, taken.body, requestedAt);
      }
      const seen = await client.get(LEASES, metadata);
      const version = seen?.metadata.resourceVersion;
      if (version !== current?.metadata.resourceVersion)
        unchangedSince = observed && version === observed.resourceVersion ? observed.since : clock.now();
      current = seen;
      const other = stringAt(current, 'spec.holderIdentity');
      // Our write succeeded, but its response was lost.
      if (current && other === holder) return new Lease(client, holder, current, requestedAt);
      const idle = clock.now() - unchangedSince;
      isFree = !other || idle > (numberAt(current, 'spec.leaseDurationSeconds') ?? durationSeconds(client)) * 1000;
      if (isFree || !other) continue;
      onHeld(other);
      await clock.sleep(retryPeriod, client.signal);
    }
  }

  /** Whether the Lease was renewed so recently that no other process can have taken it. */
  get isTrusted(): boolean {
    return this.#endReason === undefined && this.#client.clock.now() < this.#trustedUntil;
  }

  /** Resolves, with the reason, when the Lease has been lost or released. */
  get ended(): Promise<unknown> {
    return this.#renewals.then(() => this.#endReason);
  }

  /**
   * Resolves once it is safe to write, and rejects if the Lease is lost. While the server is unreachable it waits,
   * since a renewal that then succeeds proves that no other process took the Lease meanwhile.
   */
  async confirm(signal: AbortSignal | undefined): Promise<void> {
    const isKnown = (): boolean => this.#endReason !== undefined || this.isTrusted;
    await pollUntil({ clock: this.#client.clock, signal }, { interval: 50 }, isKnown);
    if (this.#endReason !== undefined) throw this.#endReason;
  }

  /** Never fails: a Lease that cannot be deleted expires. */
  async release(): Promise<void> {
    const wasLost = this.#endReason !== undefined;
    this.#renewing.abort(new TrueupError({ code: 'Cancelled', message: 'the Lease has been released' }));
    await this.#renewals;
    if (wasLost) return;
    const writer = new Writer(this.#client.detached().with({ signal: AbortSignal.timeout(3000) }));
    const remove = (): Promise<unknown> => writer.delete(LEASES, this.#lease.metadata);
    await remove()
      .catch(async (error: unknown) => hasStatus(error, 409) && (await this.#reread(writer)) && remove())
      .catch(() => {});
  }

  async #keepRenewing(): Promise<void> {
    const client = this.#client;
    try {
      for (let pause = renewInterval(client); ;) {
        await client.clock.sleep(pause, client.signal);
        const requestedAt = client.clock.now();
        const wanted = withHolder(client, this.#lease.metadata, this.#holder, requestedAt);
        const answer = await new Writer(client).update(LEASES, wanted).catch(tolerate(404, 409));
        if (answer) this.#lease = answer.body;
        else if (!(await this.#reread(client)))
          throw new TrueupError({
            code: 'LeaseLost',
            message: 'the Lease has been taken over or deleted, so this run has stopped',
            hint: 'run the command again',
          });
        const renewed = equal(this.#lease.spec, wanted.spec);
        if (renewed) this.#trustedUntil = requestedAt + renewDeadline(client);
        pause = renewed ? Math.max(requestedAt + renewInterval(client) - client.clock.now(), 0) : 0;
      }
    } catch (error) {
      this.#endReason = error;
    }
  }

  /** Reads the Lease after a conflict. It is still ours if only the response to a renewal was lost. */
  async #reread(client: Client): Promise<boolean> {
    const current = await client.get(LEASES, this.#lease.metadata);
    if (!current || stringAt(current, 'spec.holderIdentity') !== this.#holder) return false;
    this.#lease = current;
    return true;
  }
}

function withHolder(client: Client, metadata: ObjectMeta, holderIdentity: string, now: number): KubeObject {
  const renewTime = new Date(now).toISOString().replace('Z', '000Z');
  const spec = { holderIdentity, leaseDurationSeconds: durationSeconds(client), renewTime };
  return { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata, spec };
}
