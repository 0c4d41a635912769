// One cluster of a fleet under sync. It has a leader of its own, so that no cluster's Lease can hold up another.

import { connectTarget, isConnected, type ConnectedTarget } from '../../app/connect.ts';
import { statusIn } from '../../app/rollout/soak.ts';
import type { AppEnv, AppSpec, Target } from '../../app/spec.ts';
import { childController, deferred, untilAborted } from '../../base/async.ts';
import { backoff, systemClock } from '../../base/clock.ts';
import { describeProblem, messageOf, type Problem } from '../../base/errors.ts';
import { policyOf } from '../../engine/model/policy.ts';
import { planFor } from '../../engine/plan/planner.ts';
import type { Client } from '../../kube/client.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { AppSync } from '../app-sync.ts';
import type { SyncOptions } from '../options.ts';
import { runSync } from '../run.ts';
import type { RenderedSource, SourceHandler, SourceWatcher } from '../source/watcher.ts';

export interface ClusterWorkerOptions {
  readonly runtime: Runtime;
  readonly options: SyncOptions;
  readonly leaderElect: boolean;
  readonly signal: AbortSignal;
  /** Says why the cluster must be left alone, if it must. */
  readonly onReached: (contact: ConnectedTarget) => Problem | undefined;
}

export class ClusterWorker {
  readonly member: Target;
  /** Resolves after the first attempt to reach it, whatever came of that. */
  readonly tried: Promise<void>;
  readonly stopped: Promise<void>;
  contact: ConnectedTarget | undefined;
  readonly #fleet: { env: AppEnv; spec: AppSpec };
  readonly #options: ClusterWorkerOptions;
  readonly #stop: AbortController;
  readonly #handlers = new Set<SourceHandler>();
  #source: RenderedSource | undefined;
  #refusal: Parameters<SourceHandler['onError']> | undefined;
  #obstacle: string | undefined = 'it has yet to be reached';
  #sync: AppSync | undefined;

  constructor(fleet: { env: AppEnv; spec: AppSpec }, member: Target, options: ClusterWorkerOptions) {
    const tried = deferred();
    this.member = member;
    this.#fleet = fleet;
    this.#options = options;
    this.#stop = childController(options.signal);
    this.tried = tried.promise;
    this.stopped = this.#run(tried.resolve).catch((error: unknown) => {
      if (!this.#stop.signal.aborted) throw error;
    });
  }

  stop(): void {
    this.#stop.abort();
  }

  offer(source: RenderedSource): void {
    [this.#source, this.#refusal] = [source, undefined];
    for (const handler of this.#handlers) handler.onSource(source);
  }

  /** Until its wave comes, it goes on with what it has, which after a restart is its latest revision. */
  hold(): void {
    if (!this.#source) this.#sync?.fallBackToHistory();
  }

  refuse(...refusal: Parameters<SourceHandler['onError']>): void {
    this.#refusal = refusal;
    for (const handler of this.#handlers) handler.onError(...refusal);
  }

  unready(): string[] {
    return (this.#obstacle ? [this.#obstacle] : (this.#sync?.unready() ?? ['another process leads'])).map(
      (reason) => `cluster ${this.member.name}: ${reason}`,
    );
  }

  async isReachable(signal: AbortSignal): Promise<boolean> {
    return (
      this.contact !== undefined &&
      isConnected(await connectTarget({ ...this.#fleet.env, signal }, this.#fleet.spec, this.member))
    );
  }

  /** For a wave's gate. Where another process leads, the cluster itself has to say. */
  async standing(source: RenderedSource, signal: AbortSignal): Promise<'ready' | 'busy' | 'unreachable'> {
    const { contact } = this;
    if (!contact || !(await this.isReachable(signal))) return 'unreachable';
    if (this.#sync) return this.#sync.unready().length === 0 ? 'ready' : 'busy';
    const { cluster, app } = contact;
    const { options } = this.#options;
    const plan = await planFor(cluster.client, {
      app,
      policy: { ...policyOf(options), missingJobs: 'skip' },
      load: async () => source.objects,
      selection: source.selection,
      concurrency: options.concurrency,
      signal,
    }).catch(() => undefined);
    return plan && !plan.hasChanges && (await statusIn(contact, signal).catch(() => undefined))?.ready
      ? 'ready'
      : 'busy';
  }

  async #run(onTried: () => void): Promise<void> {
    const { runtime, options, leaderElect } = this.#options;
    const { signal } = this.#stop;
    const { cluster, app } = await this.#untilReached(onTried);
    const watchSource: SourceWatcher = async (handler, stop) => {
      this.#handlers.add(handler);
      if (this.#source) handler.onSource(this.#source);
      if (this.#refusal) handler.onError(...this.#refusal);
      if (handler === this.#sync) this.hold();
      await untilAborted(stop);
      this.#handlers.delete(handler);
      if (handler === this.#sync) this.#sync = undefined;
    };
    const start = (client: Client): AppSync =>
      (this.#sync = new AppSync(runtime, client, app, { ...options, missingJobs: 'skip' }, this.member.name));
    await runSync({
      runtime,
      client: cluster.client.with({ signal }),
      app,
      cluster: this.member.name,
      watchSource,
      start,
      leaderElect,
      createNamespace: options.createNamespace ?? false,
    }).stopped;
  }

  async #untilReached(onTried: () => void): Promise<ConnectedTarget> {
    const { runtime, onReached } = this.#options;
    const { signal } = this.#stop;
    for (let failures = 0; ; failures++) {
      const contact = await connectTarget({ ...this.#fleet.env, signal }, this.#fleet.spec, this.member).catch(
        (error: unknown) => ({
          target: this.member,
          reason: messageOf(error),
        }),
      );
      const refusal = isConnected(contact) ? onReached(contact) : undefined;
      const obstacle = isConnected(contact)
        ? refusal && describeProblem(refusal)
        : `it is unreachable: ${contact.reason}`;
      if (obstacle && obstacle !== this.#obstacle && !signal.aborted)
        runtime.log.write('warn', 'cluster left out', { cluster: this.member.name, error: obstacle });
      this.#obstacle = obstacle;
      if (isConnected(contact) && !obstacle) this.contact = contact;
      onTried();
      if (this.contact) return this.contact;
      await systemClock.sleep(backoff(failures, 500, 10_000), signal);
    }
  }
}
