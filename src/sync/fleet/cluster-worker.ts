// The sync in one cluster of a fleet. Each cluster elects its own leader, so no cluster's Lease can hold up another.

import {
  connectTarget,
  isConnected,
  statusIn,
  type AppEnv,
  type AppSpec,
  type ConnectedTarget,
  type Target,
} from '../../app/index.ts';
import { childController, deferred, untilAborted } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { retryForever } from '../../base/retry.ts';
import { planFor } from '../../engine/index.ts';
import type { Runtime } from '../../runtime/index.ts';
import type { AppSync } from '../app-sync.ts';
import { runClusterSync } from '../cluster-sync.ts';
import type { SyncConfig } from '../options.ts';
import type { ClusterReport } from '../service.ts';
import type { RenderedSource, SourceHandler } from '../source/watcher.ts';

export interface FleetContext {
  readonly env: AppEnv;
  readonly runtime: Runtime;
  readonly config: SyncConfig;
}

/** Keeps the last source and the last error that it was given, and replays them to each new term as the leader. */
export class ClusterWorker implements SourceHandler {
  readonly target: Target;
  /** Resolves after the first attempt to connect, whatever its result. */
  readonly attempted: Promise<void>;
  readonly stopped: Promise<void>;
  readonly #context: FleetContext;
  readonly #spec: AppSpec;
  readonly #stop: AbortController;
  readonly #handlers = new Set<SourceHandler>();
  #connected: ConnectedTarget | undefined;
  #whyNotConnected = 'it has not been reached yet';
  #source: RenderedSource | undefined;
  #error: Parameters<SourceHandler['onError']> | undefined;
  /** Set while this process leads in the cluster. */
  #sync: AppSync | undefined;

  /** `admit` throws for a connection that must not be used. */
  constructor(context: FleetContext, spec: AppSpec, target: Target, admit: (connected: ConnectedTarget) => void) {
    const attempted = deferred();
    this.target = target;
    this.attempted = attempted.promise;
    this.#context = context;
    this.#spec = spec;
    this.#stop = childController(context.env.signal);
    this.stopped = this.#connect(admit, attempted.resolve)
      .finally(attempted.resolve)
      .then((connected) => this.#run(connected))
      .catch((error: unknown) => {
        if (!this.#stop.signal.aborted) throw error;
      });
  }

  /** Set from the first successful connection on, even while the cluster is down. */
  get connected(): ConnectedTarget | undefined {
    return this.#connected;
  }

  stop(): void {
    this.#stop.abort();
  }

  onSource(source: RenderedSource): void {
    [this.#source, this.#error] = [source, undefined];
    for (const handler of this.#handlers) handler.onSource(source);
  }

  onError(problems: readonly Problem[], commit?: string): void {
    this.#error = [problems, commit];
    for (const handler of this.#handlers) handler.onError(problems, commit);
  }

  unready(): string[] {
    return this.#connected ? (this.#sync?.unready() ?? ['another process leads']) : [this.#whyNotConnected];
  }

  report(): ClusterReport {
    const report = { target: this.target, namespace: this.#connected?.app.namespace, sync: this.#sync?.report() };
    return this.#connected ? report : { ...report, obstacle: { isFailure: true, message: this.#whyNotConnected } };
  }

  recheck(): void {
    this.#sync?.recheck();
  }

  async isReachable(signal: AbortSignal): Promise<boolean> {
    const env = { ...this.#context.env, signal };
    return this.#connected !== undefined && isConnected(await connectTarget(env, this.#spec, this.target));
  }

  /** Whether the last source is applied and ready. If another process leads, a plan and the app's status have to tell. */
  async isReady(signal: AbortSignal): Promise<boolean> {
    if (this.#sync) return this.#sync.unready().length === 0;
    if (!this.#connected || !this.#source) return false;
    const { cluster, app } = this.#connected;
    const { objects, selection } = this.#source;
    const { policy, concurrency } = this.#context.config;
    try {
      const load = async () => objects;
      const plan = await planFor(cluster.client, { app, policy, load, selection, concurrency, signal });
      return !plan.hasChanges && (await statusIn(this.#connected, signal)).ready;
    } catch {
      return false;
    }
  }

  #connect(admit: (connected: ConnectedTarget) => void, onFailure: () => void): Promise<ConnectedTarget> {
    const { env, runtime } = this.#context;
    const { signal } = this.#stop;
    const onError = (error: unknown): void => {
      if (messageOf(error) !== this.#whyNotConnected)
        runtime.log.write('warn', 'cluster left out', { cluster: this.target.name, error: messageOf(error) });
      this.#whyNotConnected = messageOf(error);
      this.#context.config.supervisor?.onChange();
      onFailure();
    };
    return retryForever({ clock: systemClock, signal }, { first: 500, longest: 10_000, onError }, async () => {
      const attempt = await connectTarget({ ...env, signal }, this.#spec, this.target).catch((error: unknown) => ({
        target: this.target,
        reason: messageOf(error),
      }));
      if (!isConnected(attempt))
        throw new TrueupError({ code: 'Unreachable', message: `it is unreachable: ${attempt.reason}` });
      admit(attempt);
      return (this.#connected = attempt);
    });
  }

  #run({ cluster, app }: ConnectedTarget): Promise<void> {
    const { runtime, config } = this.#context;
    return runClusterSync({
      runtime,
      client: cluster.client.with({ signal: this.#stop.signal }),
      app,
      cluster: this.target.name,
      config,
      onTerm: (sync) => {
        this.#sync = sync;
        // After a restart, a cluster that waits for its wave goes on enforcing its latest revision.
        if (!this.#source) sync.fallBackToHistory();
      },
      watchSource: async (handler, signal) => {
        this.#handlers.add(handler);
        if (this.#source) handler.onSource(this.#source);
        if (this.#error) handler.onError(...this.#error);
        await untilAborted(signal);
        this.#handlers.delete(handler);
        if (handler === this.#sync) this.#sync = undefined;
      },
    }).stopped;
  }
}
