// Runs one generation of one App: its sync, and what makes a change of its source wait.

import { resolveApp, type AppEnv, type AppSpec } from '../../app/index.ts';
import { childController, inBackground, scoped, untilAborted } from '../../base/async.ts';
import { backoff, timestampOf } from '../../base/clock.ts';
import { problemsOf } from '../../base/errors.ts';
import type { SyncOwner, WaitingSource } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import { Runtime } from '../../runtime/index.ts';
import { loadSync, type Supervisor, type SyncService } from '../../sync/index.ts';
import { keyOf, REFRESH_ANNOTATION, type AppObject } from '../api/types.ts';
import { repositoryIdOf } from '../sources/repository-id.ts';
import { asTenant } from '../tenant.ts';
import { unmetDependency, type UnmetDependency } from './dependencies.ts';
import { watchObject } from './object-watch.ts';
import { appOf, sourceNameOf, syncOptionsOf } from './options.ts';
import { RenderLoop } from './render-loop.ts';
import type { AppTask, TaskContext } from './task.ts';
import { describeProblems, type Verdict } from './verdict.ts';
import { windowState } from './windows.ts';
import { workerVerdict } from './worker-verdict.ts';

export class AppWorker implements AppTask, Supervisor {
  readonly owner: SyncOwner;
  readonly stopped: Promise<void>;
  readonly #context: TaskContext;
  readonly #app: AppObject;
  readonly #key: string;
  readonly #client: Client;
  readonly #stop: AbortController;
  #attempt: AbortController | undefined;
  #source: RenderLoop | undefined;
  #sync: SyncService | undefined;
  /** Why the sync could not be started. */
  #failure: Verdict | undefined;
  #refresh: string | undefined;
  #willResume = true;
  #isWaitingForDependency = false;
  #announced: string | undefined;
  #windowTimer: AbortController | undefined;

  /** `client` is the shard's. */
  constructor(context: TaskContext, app: AppObject, client: Client) {
    const { namespace, name, uid = '' } = app.metadata;
    [this.#context, this.#app, this.#key] = [context, app, keyOf(app.metadata)];
    this.#stop = childController(client.signal);
    this.#client = client.detached();
    this.owner = { namespace, name, uid, ...(!app.spec.kubeConfig && { lease: context.shards.leaseFor(this.#key) }) };
    this.#refresh = app.metadata.annotations?.[REFRESH_ANNOTATION];
    this.stopped = this.#run();
  }

  /** The paths that its last rendering read. */
  get inputs(): readonly string[] | undefined {
    return this.#source?.paths;
  }

  stop(willResume: boolean): void {
    this.#willResume = willResume;
    this.#stop.abort();
  }

  /** Ends its sync, and starts a new one. */
  restart(): void {
    this.#attempt?.abort();
  }

  update({ metadata }: AppObject): void {
    const refresh = metadata.annotations?.[REFRESH_ANNOTATION];
    if (refresh !== undefined && refresh !== this.#refresh) this.#source?.refresh(refresh);
    this.#refresh = refresh;
  }

  /** A chart may render differently now that the dependency is there, so planning again would not be enough. */
  onDependencyChange(): void {
    if (!this.#isWaitingForDependency) return;
    if (this.#unmetDependency()) return;
    this.#isWaitingForDependency = false;
    this.#source?.renderAgain();
  }

  verdict(stored: AppObject): Verdict | undefined {
    const state = {
      app: this.#app,
      source: this.#source,
      reports: this.#sync?.reports() ?? [],
      failure: this.#failure,
      unmetDependency: () => this.#unmetDependency(),
    };
    const { verdict, waitsForDependency } = workerVerdict(state, stored);
    if (waitsForDependency) this.#isWaitingForDependency = true;
    return verdict;
  }

  whyWait(): Pick<WaitingSource, 'reason' | 'message'> | undefined {
    const unmet = this.#unmetDependency();
    this.#isWaitingForDependency = unmet !== undefined;
    if (unmet) return { reason: 'DependencyNotReady', message: unmet.message };
    const { clock } = this.#client;
    const { isOpen, changesAt } = windowState(this.#app.spec.windows, clock.now());
    if (isOpen) return undefined;
    this.#windowTimer?.abort();
    const { signal } = (this.#windowTimer = childController(this.#stop.signal));
    const recheck = () => this.#inTurn(async () => this.#sync?.recheck());
    if (changesAt !== undefined) void inBackground(clock.sleep(changesAt - clock.now(), signal).then(recheck));
    const until = changesAt === undefined ? '' : `, until ${timestampOf(changesAt)} at least`;
    return { reason: 'OutsideWindow', message: `waits for a window${until}` };
  }

  isRunning(other: SyncOwner): boolean {
    const app = this.#context.findApp(keyOf(other));
    return app?.metadata.uid === other.uid && !app.spec.suspend;
  }

  willResume(): boolean {
    return this.#willResume;
  }

  onChange(): void {
    this.#context.onChange(this.#key);
  }

  /** If the dependency is only at another commit, every replica is told to fetch now, and not at its next poll. */
  #unmetDependency(): UnmetDependency | undefined {
    const version = this.#source?.version;
    const unmet = unmetDependency(this.#app, version, this.#context.findApp);
    const { git } = this.#app.spec.source;
    if (git && version && unmet?.isAtOtherCommit && this.#announced !== version) {
      this.#announced = version;
      void this.#context.announcePush(repositoryIdOf(git.url));
    }
    return unmet;
  }

  /**
   * Runs `task` in one of the server's limited slots, which is held until the sync has applied what `task` gave it.
   * The caller waits only for `task`, so that it can go on to a newer commit, which may mend a stuck rollout.
   */
  #inTurn(task: () => Promise<void>): Promise<void> {
    const { signal } = this.#stop;
    return new Promise((resolve, reject) => {
      const turn = async (): Promise<void> => {
        resolve(await task());
        await scoped(signal, (stop) => Promise.race([this.#sync?.untilIdle(), untilAborted(stop)]));
      };
      this.#context.turns.run(this.#app.metadata.namespace, signal, turn).catch(reject);
    });
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted;) {
      const [attempt, closing] = [(this.#attempt = childController(signal)), childController()];
      try {
        await this.#runSync(attempt, closing.signal);
        failures = 0;
      } catch (error) {
        if (!attempt.signal.aborted) this.#fail(error);
        await this.#client.clock.sleep(backoff(failures++, 500, 30_000), attempt.signal).catch(() => {});
      } finally {
        attempt.abort();
        await this.#sync?.stopped.catch(() => {});
        closing.abort();
        [this.#source, this.#sync] = [undefined, undefined];
      }
    }
  }

  /** Ends when `attempt` is aborted, which a change of the kubeconfig also does. */
  async #runSync(attempt: AbortController, closing: AbortSignal): Promise<void> {
    const [context, app] = [this.#context, this.#app];
    const { signal } = attempt;
    const client = this.#client.with({ signal });
    const options = { ...syncOptionsOf(app.spec), supervisor: this };
    windowState(app.spec.windows, client.clock.now());
    const runtime = new Runtime(
      context.runtime.log.with({ namespace: app.metadata.namespace, app: app.metadata.name }),
      context.runtime,
    );
    const onSecret = ({ metadata: { namespace = '', name, resourceVersion } }: KubeObject): void =>
      watchObject(context, { client, resource: SECRETS, namespace, name, resourceVersion }, signal, () =>
        attempt.abort(),
      );
    const { runSync, warnOnce } = await loadSync();
    const env: AppEnv = { ...(await context.envOf(app, { client, closing, onSecret })), onWarning: warnOnce(runtime) };

    const inTurn = (task: () => Promise<void>) => this.#inTurn(task);
    const source = (this.#source = new RenderLoop(context, {
      app,
      env,
      home: asTenant(client, app),
      inTurn,
      onChange: (isTouched) => this.#onSourceChange(isTouched),
    }));
    if (this.#refresh !== undefined) source.refresh(this.#refresh);
    const { environment, kubeConfig } = app.spec;
    // Only a project's environment can say where the app goes. Any other App starts even if its source is broken.
    const initialSpec: AppSpec = await (kubeConfig && environment
      ? source.resolve()
      : resolveApp(appOf(app), 'inspect'));
    this.#sync = await runSync(
      env,
      runtime,
      {
        name: sourceNameOf(app.spec.source),
        options: { environment },
        initialSpec,
        watcherFor: (render) => (handler, stop) => source.watch(render, handler, stop),
      },
      options,
    );
    this.#failure = undefined;
    await this.#sync.stopped;
  }

  #onSourceChange(isTouched: boolean): void {
    this.onDependencyChange();
    if (isTouched) this.onChange();
    else this.#context.onUntouched(this.#key);
  }

  #fail(error: unknown): void {
    const problems = problemsOf(error);
    const { namespace, name } = this.#app.metadata;
    const isOfSource =
      this.#source !== undefined &&
      !this.#source.isFetching &&
      this.#sync === undefined &&
      problems.every(({ code }) => code !== 'InvalidCredentials');
    const message = describeProblems(problems);
    if (message !== this.#failure?.message)
      this.#context.runtime.log.write('error', 'cannot start', { namespace, app: name, problems });
    this.#failure = { reason: isOfSource ? 'SourceRefused' : 'InvalidSpec', message };
    this.onChange();
  }
}
