// Takes something through a fleet wave by wave. An apply and a sync differ only in the steps that they pass in.

import { childController, limiter } from '../../base/async.ts';
import type { Wave } from '../spec.ts';

export interface RolloutSteps {
  readonly signal: AbortSignal;
  /** With `wait`, other clusters depend on this one, and the promise must not resolve until the cluster is ready. */
  readonly deliver: (cluster: string, options: { wait: boolean }) => Promise<void>;
  /** Resolves once the cluster has stayed ready for `duration`. */
  readonly soak: (cluster: string, duration: number, signal: AbortSignal) => Promise<void>;
  /** Whether the rollout changes the cluster. No cluster is waited for on behalf of one that it does not change. */
  readonly hasWork?: (cluster: string) => boolean;
  readonly onWave?: (number: number, wave: Wave) => void;
  readonly onFailure?: (cluster: string) => void;
}

/** Returns the error of each cluster that failed. After a failure or an abort, no further cluster is started. */
export async function rollOut(waves: readonly Wave[], steps: RolloutSteps): Promise<Map<string, unknown>> {
  const { signal, deliver, soak, hasWork = () => true, onWave, onFailure } = steps;
  const failures = new Map<string, unknown>();
  const fail = (cluster: string, error: unknown): void => {
    failures.set(cluster, error);
    onFailure?.(cluster);
  };
  const isHalted = (): boolean => failures.size > 0 || signal.aborted;

  for (const [index, wave] of waves.entries()) {
    if (isHalted()) break;
    onWave?.(index + 1, wave);
    const { clusters, maxParallel } = wave;
    const isGate = waves.slice(index + 1).some((later) => later.clusters.some(hasWork));
    const isThrottled = clusters.length > maxParallel;
    const wait = isGate || (isThrottled && clusters.some(hasWork));
    const deliverTo = async (cluster: string): Promise<void> => {
      if (!isHalted()) await deliver(cluster, { wait }).catch((error: unknown) => fail(cluster, error));
    };
    // A cluster that failed in an earlier run has nothing left to write, but must be ready before others start.
    const first = isThrottled ? clusters.filter((cluster) => !hasWork(cluster)) : [];
    await Promise.all(first.map(deliverTo));
    const limit = limiter(maxParallel);
    await Promise.all(clusters.map(async (cluster) => first.includes(cluster) || limit(() => deliverTo(cluster))));
    if (!isGate || wave.soak === 0 || isHalted()) continue;

    // The first failure ends the soak of the other clusters, which is no failure of theirs.
    const soaking = childController(signal);
    const soakIn = (cluster: string): Promise<void> =>
      soak(cluster, wave.soak, soaking.signal).catch((error: unknown) => {
        if (!soaking.signal.aborted) fail(cluster, error);
        soaking.abort();
      });
    await Promise.all(clusters.map(soakIn));
    soaking.abort();
  }
  return failures;
}
