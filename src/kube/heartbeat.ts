// A process that is killed cannot say so. It therefore renews a Lease while it runs, and readers of its status look at that.

import { pollUntil } from '../base/retry.ts';
import { numberAt, stringAt } from '../objects/data/values.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { tolerate } from './api-error.ts';
import type { LeaseCheck } from './cached-reads.ts';
import type { Client, NamespacedName } from './client.ts';
import { LEASES, resourcePath } from './resource.ts';
import { Writer } from './writer.ts';

/** A Lease that two clocks both find this many durations old is not watched for a renewal. */
const ABANDONED_AFTER = 5;
/** Timestamps are rounded to the second. */
const ROUNDING = 2000;
const RELEASE_TIMEOUT = 2000;

export interface HeartbeatOptions {
  /** Undefined while nothing may be written. */
  readonly metadata: () => ObjectMeta | undefined;
  /** Called after each attempt, with its error if it failed. */
  readonly onAttempt: (error: unknown) => void;
}

/**
 * For a process that takes part in no election: renews a Lease until the client's signal is aborted, and then deletes
 * it. The Lease has no holder, so any candidate can take it at once, and is left alone while a leader renews it.
 */
export async function runHeartbeat(client: Client, { metadata, onAttempt }: HeartbeatOptions): Promise<void> {
  const { clock, signal, timings } = client;
  const writer = new Writer(client.unlimited().with({ retryTimeout: 0, stallLimit: timings.leaseDuration / 4 }));
  let written: KubeObject | undefined;
  const renew = async (wanted: ObjectMeta): Promise<KubeObject | undefined> => {
    const current = written ?? (await writer.get(LEASES, wanted));
    if (stringAt(current, 'spec.holderIdentity') && (await seesRenewal(client, wanted, current))) return undefined;
    const renewTime = new Date(clock.now()).toISOString().replace('Z', '000Z');
    const lease = {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { ...current?.metadata, ...wanted },
      spec: { leaseDurationSeconds: timings.leaseDuration / 1000, renewTime },
    };
    return (await (current ? writer.update(LEASES, lease) : writer.create(LEASES, lease)).catch(tolerate(404, 409)))
      ?.body;
  };
  while (!signal?.aborted) {
    try {
      const wanted = metadata();
      if (wanted) written = await renew(wanted);
      onAttempt(undefined);
    } catch (error) {
      if (!signal?.aborted) onAttempt(error);
    }
    await clock.sleep(timings.leaseDuration / 4, signal).catch(() => {});
  }
  const closing = new Writer(client.detached().with({ signal: AbortSignal.timeout(RELEASE_TIMEOUT) }));
  if (written) await closing.delete(LEASES, written.metadata).catch(() => {});
}

/**
 * Whether some process keeps renewing a Lease, as a leader or with a heartbeat. No single clock is trusted: the Lease's
 * age is taken both by the server's clock and by ours against the writer's. Unless the two agree that it is fresh or
 * long abandoned, it is watched for up to its duration.
 */
export async function checkLease(client: Client, name: NamespacedName): Promise<LeaseCheck> {
  if (client.policy.cache) return client.policy.cache.checkLease(name);
  const path = resourcePath(LEASES, name.namespace, name.name);
  const seen = await client.rest.send<KubeObject>({ method: 'GET', path }).catch(tolerate(404));
  const [lease, renewTime] = [seen?.body, stringAt(seen?.body, 'spec.renewTime')];
  const storedAt = Math.max(...(lease?.metadata.managedFields ?? []).map(({ time }) => Date.parse(time ?? '')));
  const ages = [(seen?.date ?? NaN) - storedAt, client.clock.now() - Date.parse(renewTime ?? '')];
  const duration = durationOf(client, lease);
  if (ages.every((age) => age >= -ROUNDING && age <= duration)) return { isRenewed: true, renewTime };
  const isAbandoned = ages.every((age) => age > duration * ABANDONED_AFTER);
  return { isRenewed: !isAbandoned && (await seesRenewal(client, name, lease)), renewTime };
}

async function seesRenewal(client: Client, name: NamespacedName, before: KubeObject | undefined): Promise<boolean> {
  const duration = durationOf(client, before);
  const isRenewed = async (): Promise<boolean> => {
    const renewTime = stringAt(await client.get(LEASES, name), 'spec.renewTime');
    return renewTime !== undefined && renewTime !== stringAt(before, 'spec.renewTime');
  };
  return (
    (await pollUntil(client, { interval: duration / 24, deadline: client.clock.now() + duration }, isRenewed)) ?? false
  );
}

/** At most a minute, since anybody may have edited the Lease, and a reader waits this long. */
function durationOf({ timings }: Client, lease: KubeObject | undefined): number {
  return Math.min((numberAt(lease, 'spec.leaseDurationSeconds') ?? 0) * 1000 || timings.leaseDuration, 60_000);
}
