// Takes one rendering through a fleet, with the waves and the soak of an apply. An apply halts at a cluster that fails.
// A sync waits for that cluster instead, until it is ready or a newer rendering aborts the rollout.

import { rollOut, soak, soakLeft, type Wave } from '../../app/index.ts';
import { describeDuration, systemClock } from '../../base/clock.ts';
import { problemsOf } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { tryReadParent } from '../source/render.ts';
import type { RenderedSource } from '../source/watcher.ts';
import type { ClusterWorker, FleetContext } from './cluster-worker.ts';

/** `objects` are those of all the clusters together. */
export interface FleetSource extends RenderedSource {
  readonly waves: readonly Wave[];
  /** Lacks the clusters that must be connected before their objects can be rendered. */
  readonly byCluster: ReadonlyMap<string, RenderedSource>;
}

const POLL_INTERVAL = 500;

export class FleetRollout {
  /** The clusters whose turn has yet to come. */
  readonly queued: Set<string>;
  /** The clusters that get no object, and do not have the app. */
  readonly unused = new Set<string>();
  readonly #context: FleetContext;
  readonly #workers: ReadonlyMap<string, ClusterWorker>;
  readonly #source: FleetSource;
  readonly #startedAt = systemClock.now();
  /** The clusters that have been seen ready with this rendering. */
  readonly #ready = new Set<string>();

  constructor(context: FleetContext, workers: ReadonlyMap<string, ClusterWorker>, source: FleetSource) {
    this.#context = context;
    this.#workers = workers;
    this.#source = source;
    this.queued = new Set(workers.keys());
  }

  async run(signal: AbortSignal): Promise<void> {
    const { runtime, config } = this.#context;
    const { commit } = this.#source;
    // A sync that only reports changes nothing, so it has nothing to pace.
    const all = config.reportOnly
      ? [{ clusters: [...this.queued], soak: 0, maxParallel: Infinity }]
      : this.#source.waves;
    const waves = all
      .map((wave) => ({ ...wave, clusters: wave.clusters.filter((name) => this.queued.has(name)) }))
      .filter(({ clusters }) => clusters.length > 0);
    const failures = await rollOut(waves, {
      signal,
      onWave: (wave, { clusters }) =>
        runtime.log.write('info', 'wave started', { wave, clusters: clusters.join(', '), commit }),
      deliver: (name, { wait }) => this.#deliver(name, wait, signal),
      soak: (name, duration, stop) => this.#soak(name, duration, stop),
    });
    if (failures.size > 0 && !signal.aborted)
      runtime.log.write('error', 'rollout failed', { problems: [...failures.values()].flatMap(problemsOf) });
  }

  async #deliver(name: string, wait: boolean, signal: AbortSignal): Promise<void> {
    const { commit, byCluster } = this.#source;
    const [worker, source] = [this.#workers.get(name), byCluster.get(name)];
    this.queued.delete(name);
    this.#context.config.supervisor?.onChange();
    if (!worker || !source) return;
    if (source.objects.length > 0) {
      worker.onSource({ ...source, commit });
      if (wait && (await this.#untilReady(worker, signal))) this.#ready.add(name);
    } else if (worker.connected && (await tryReadParent(worker.connected, signal))?.parent) {
      const message = 'the cluster gets no object, which would remove the whole app from it';
      const hint = 'if this is intended, remove the app from the cluster with `trueup apply`';
      worker.onError([{ code: 'SyncWouldEmptyCluster', clusters: [name], message, hint }], commit);
    } else {
      this.unused.add(name);
    }
  }

  /** A soak that fails starts over once the cluster is ready again. */
  async #soak(name: string, duration: number, signal: AbortSignal): Promise<void> {
    const worker = this.#workers.get(name);
    const connected = worker?.connected;
    if (!connected || !this.#ready.has(name)) return;
    const latest = (await tryReadParent(connected, signal))?.parent?.history.at(-1);
    // A revision's time is rounded down to the second.
    const isFromEarlier = latest && Date.parse(latest.time) < this.#startedAt - 1000;
    let left = soakLeft(duration, isFromEarlier ? latest : undefined, systemClock.now());
    if (left > 0) this.#context.runtime.log.write('info', 'soaking', { cluster: name, for: describeDuration(left) });
    while (left > 0) {
      left = await soak(connected, left, { signal }).then(
        () => 0,
        async () => ((await this.#untilReady(worker, signal)) ? duration : 0),
      );
    }
  }

  /** Resolves to false if the cluster is unreachable, so that a cluster that is down holds up no wave. */
  async #untilReady(worker: ClusterWorker, signal: AbortSignal): Promise<boolean> {
    const state = await pollUntil({ clock: systemClock, signal }, { interval: POLL_INTERVAL }, async () => {
      if (!(await worker.isReachable(signal))) return 'unreachable';
      return (await worker.isReady(signal)) && 'ready';
    });
    const cluster = worker.target.name;
    if (state === 'unreachable')
      this.#context.runtime.log.write('warn', 'wave goes on without a cluster that is unreachable', { cluster });
    return state === 'ready';
  }
}
