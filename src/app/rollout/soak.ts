// A wave that is ready has to stay so for a while, before the next is risked.

import { describeDuration } from '../../base/clock.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import {
  DEFAULT_WAIT_TIMEOUT,
  readStatus,
  type AppStatus,
  type ObjectStatus,
  type StoredRevision,
} from '../../engine/index.ts';
import type { ConnectedTarget } from '../connect.ts';

const POLL_INTERVAL = 5000;
const SHORTEST_PAUSE = 250;

/** `inForce` is the cluster's revision, if this rollout has not changed it. The time that it has been there counts. */
export function soakLeft(
  duration: number,
  inForce: Pick<StoredRevision, 'state' | 'ready' | 'time'> | undefined,
  now: number,
): number {
  const age = inForce?.state === 'succeeded' && inForce.ready !== false ? now - Date.parse(inForce.time) : 0;
  return Math.min(Math.max(duration - age, 0), duration);
}

export async function statusIn({ cluster, app }: ConnectedTarget, signal: AbortSignal | undefined): Promise<AppStatus> {
  return (await readStatus(cluster.client, app, { signal, missingJobs: 'skip' })).status;
}

/** Throws as soon as something has failed. An object that is only busy, as under an autoscaler, must be ready by the end. */
export async function soak(
  one: ConnectedTarget,
  duration: number,
  { timeout = DEFAULT_WAIT_TIMEOUT, signal }: { timeout?: number | undefined; signal: AbortSignal },
): Promise<void> {
  const { clock } = one.cluster.client;
  const end = clock.now() + duration;
  for (;;) {
    const left = end - clock.now();
    await clock.sleep(Math.max(Math.min(POLL_INTERVAL, duration / 4, left > 0 ? left : 1000), SHORTEST_PAUSE), signal);
    const unready = (await statusIn(one, signal)).objects.filter(({ state, kept }) => state !== 'ready' && !kept);
    const about =
      (headline: string) =>
      (member: ObjectStatus): Problem => ({
        code: 'NotReady',
        object: member.object,
        message: `${headline}: ${(failureIn(member) ?? member).message || member.state}`,
      });
    const failed = unready.filter(failureIn);
    if (failed.length > 0) throw new TrueupError(failed.map(about('failed during the soak')));
    if (clock.now() >= end && unready.length === 0) return;
    if (clock.now() >= end + timeout)
      throw new TrueupError(unready.map(about(`is not ready ${describeDuration(timeout)} after the soak`)));
  }
}

/** A Job has its own budget for Pods that fail. */
function failureIn(member: ObjectStatus): ObjectStatus | undefined {
  if (member.state === 'failed' || member.state === 'missing') return member;
  return member.object.kind === 'Job' ? undefined : member.children.map(failureIn).find(Boolean);
}
