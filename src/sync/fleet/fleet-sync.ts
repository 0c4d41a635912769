// A sync in each cluster of a fleet. Each repairs its own drift, and a new rendering goes out to them in waves.

import {
  connectTargets,
  findRemovedTargets,
  membershipOf,
  type AppEnv,
  type AppSpec,
  type ResolvedSource,
} from '../../app/index.ts';
import { childController, inBackground } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import type { FleetMembership } from '../../engine/index.ts';
import type { ClusterReport, SyncService } from '../service.ts';
import { renderForSync, type SyncRendering } from '../source/render.ts';
import type { SourceHandler, SyncSource } from '../source/watcher.ts';
import type { ClusterWorker, FleetContext } from './cluster-worker.ts';
import { FleetRollout, type FleetSource } from './fleet-rollout.ts';
import { WorkerPool } from './worker-pool.ts';

const RECONNECT_INTERVAL = 2000;

export async function startFleetSync(context: FleetContext, source: SyncSource): Promise<SyncService> {
  const pool = new WorkerPool(context);
  await pool.start(source.initialSpec);
  return new FleetSync(context, pool, source);
}

class FleetSync implements SyncService, SourceHandler<FleetSource> {
  readonly stopped: Promise<void>;
  readonly #context: FleetContext;
  readonly #pool: WorkerPool;
  readonly #app: string;
  #rollout: FleetRollout | undefined;
  #stopRollout = new AbortController();
  #stopWatcher = new AbortController();

  constructor(context: FleetContext, pool: WorkerPool, source: SyncSource) {
    this.#context = context;
    this.#pool = pool;
    this.#app = source.initialSpec.name;
    this.stopped = this.#run(source);
  }

  unready(): string[] {
    const { workers } = this.#pool;
    if (workers.size === 0) return ['the source has yet to be applied'];
    return [...workers].flatMap(([name, worker]) => {
      if (this.#rollout?.unused.has(name)) return [];
      const reasons = this.#rollout?.queued.has(name) ? ['it waits for its wave'] : worker.unready();
      return reasons.map((reason) => `cluster ${name}: ${reason}`);
    });
  }

  reports(): ClusterReport[] {
    const waitsForWave = { isFailure: false, message: 'it waits for its wave' };
    return [...this.#pool.workers].flatMap(([name, worker]) => {
      if (this.#rollout?.unused.has(name)) return [];
      const report = worker.report();
      return this.#rollout?.queued.has(name) === false ? report : { obstacle: waitsForWave, ...report };
    });
  }

  recheck(): void {
    for (const worker of this.#pool.workers.values()) worker.recheck();
  }

  /** A rollout may take hours, and paces itself. */
  async untilIdle(): Promise<void> {}

  onSource(source: FleetSource): void {
    const { workers } = this.#pool;
    this.#stopRollout.abort();
    const { signal } = (this.#stopRollout = childController(this.#context.env.signal));
    for (const [name, worker] of workers)
      if (!source.byCluster.has(name)) void inBackground(this.#renderWhenReachable(worker, signal));
    this.#rollout = new FleetRollout(this.#context, workers, source);
    void this.#rollout.run(signal);
  }

  onError(...error: Parameters<SourceHandler['onError']>): void {
    for (const worker of this.#pool.workers.values()) worker.onError(...error);
  }

  async #run({ watcherFor }: SyncSource): Promise<void> {
    const { signal } = this.#context.env;
    const watchSource = watcherFor((source) => this.#render(source));
    while (!signal.aborted) {
      this.#stopWatcher = childController(signal);
      await watchSource(this, this.#stopWatcher.signal);
    }
    await this.#pool.untilStopped();
  }

  /** Restarts the watcher, whose first rendering then includes the cluster. */
  async #renderWhenReachable(worker: ClusterWorker, signal: AbortSignal): Promise<void> {
    do await systemClock.sleep(RECONNECT_INTERVAL, signal);
    while (!(await worker.isReachable(signal)));
    this.#stopWatcher.abort();
  }

  async #render(source: ResolvedSource): Promise<FleetSource> {
    const { env, spec } = source;
    const { fleet, targets } = spec;
    if (!fleet || spec.name !== this.#app)
      throw new TrueupError({
        code: 'AppMoved',
        message: `the project no longer names the app ${this.#app} in a fleet`,
        hint: 'to move the app, start the sync again',
      });
    const unselected = fleet.needsEveryone ? fleet.targets.filter((target) => !targets.includes(target)) : [];
    const [selected, others] = await Promise.all([this.#pool.update(spec), connectTargets(env, spec, unselected)]);
    const rendering = await renderForSync(source, [...selected, ...others.connected]);
    const membership = await checkMembership(env, spec, rendering);
    const { desired, provisional } = rendering;
    const watcher = this.#stopWatcher;
    const reload = (): void => watcher.abort();
    const certain = [...desired].filter(([name]) => !provisional.has(name));
    return {
      objects: [...new Set([...desired.values()].flatMap(({ objects }) => objects))],
      waves: fleet.waves,
      byCluster: new Map(certain.map(([name, state]) => [name, { ...state, membership, reload }])),
    };
  }
}

/** Warns of the clusters that have left the project but still have the app, and returns the membership to record. */
async function checkMembership(
  env: AppEnv,
  spec: AppSpec,
  { parents, desired }: SyncRendering,
): Promise<FleetMembership | undefined> {
  // A removed cluster that refuses to be read is no reason to refuse the source. The record then stays as it is.
  const removed = await findRemovedTargets(env, spec, parents, parents).catch(() => undefined);
  if (!removed) return undefined;
  for (const warning of removed.warnings) env.onWarning(warning);
  const used = parents.filter(({ target, parent }) => parent ?? desired.get(target.name)?.objects.length);
  return membershipOf(spec, used, removed.remembered);
}
