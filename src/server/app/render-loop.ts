// An App's source, as its sync sees it. A new version is rendered only if it touches what the last rendering read.

import type { AppEnv, AppSpec, ResolvedSource } from '../../app/index.ts';
import { childController, deferred, withTimeout } from '../../base/async.ts';
import { backoff, onAbort } from '../../base/clock.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { Render, RenderedSource, SourceHandler } from '../../sync/index.ts';
import type { AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import type { RenderInputs } from '../render/types.ts';
import type { SourceSnapshot } from '../sources/types.ts';
import { watchObject } from './object-watch.ts';
import { SourceFeed, type Fetched } from './source-feed.ts';

export interface RenderLoopOptions {
  readonly app: AppObject;
  readonly env: AppEnv;
  /** The server's own cluster, as the App's ServiceAccount. */
  readonly home: Client;
  /** Runs a rendering, and the run that follows it, when it is the App's turn. */
  readonly inTurn: (task: () => Promise<void>) => Promise<void>;
  /** `isTouched` is false if only `version` has moved, and true if the sync has been given something new. */
  readonly onChange: (isTouched: boolean) => void;
}

const RETRY = { first: 1000, longest: 60_000 };

export class RenderLoop {
  /** The newest version of the source that is known to give the same objects as the last rendering. */
  version: string | undefined;
  /** The last version that touched the App. The sync labels the last rendering with this version. */
  renderedVersion: string | undefined;
  /** The `renderedVersion` of the first rendering. */
  firstVersion: string | undefined;
  /** The latest value of the refresh annotation for which the source has been fetched and rendered. */
  answered: string | undefined;
  /** The paths that the last rendering read. */
  paths: readonly string[] | undefined;
  isRendering = false;
  readonly #context: ServerContext;
  readonly #options: RenderLoopOptions;
  readonly #feed: SourceFeed;
  #wake = deferred();
  #mustRender = true;
  #hasFailed = false;
  #refreshed: string | undefined;
  #stopWatchingInputs: AbortController | undefined;

  constructor(context: ServerContext, options: RenderLoopOptions) {
    this.#context = context;
    this.#options = options;
    this.#feed = new SourceFeed(context, options.app, options.home, () => this.#wake.resolve());
  }

  /** Whether the source has yet to answer for the first time. */
  get isFetching(): boolean {
    return this.#feed.latest === undefined;
  }

  /** Whether what the sync was last given is about to be replaced. */
  get isOutdated(): boolean {
    return this.isRendering || (this.#mustRender && this.#feed.latest !== undefined && 'snapshot' in this.#feed.latest);
  }

  /** Fetches at once, and renders again whatever that brings. */
  refresh(annotation: string): void {
    this.#feed.refresh(() => {
      this.#refreshed = annotation;
      this.renderAgain();
    });
  }

  /** For a change that the source does not show, such as a dependency that now serves its kinds. */
  renderAgain(): void {
    this.#mustRender = true;
    this.#wake.resolve();
  }

  /** For an App whose project says where it goes. Throws if the source does not load. */
  async resolve(): Promise<AppSpec> {
    const { env } = this.#options;
    while (!this.#feed.latest) await this.#untilWoken(env.signal, undefined);
    const { latest } = this.#feed;
    if ('problems' in latest) throw new TrueupError(latest.problems);
    return this.#withSource(latest, env.signal, { paths: new Set(), objects: [] }, async ({ spec }) => spec);
  }

  /** A `SourceWatcher`. */
  async watch<Loaded extends RenderedSource>(
    render: Render<Loaded>,
    handler: SourceHandler<Loaded>,
    signal: AbortSignal,
  ): Promise<void> {
    this.#mustRender = true;
    for (let failures = 0; !signal.aborted;) {
      this.#wake = deferred();
      await this.#update(render, handler, signal).catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
      failures = this.#hasFailed ? failures + 1 : 0;
      // The cause of a failure may pass, as when a Secret that was missing is made.
      await this.#untilWoken(
        signal,
        failures > 0 ? backoff(failures - 1, RETRY.first, RETRY.longest) : undefined,
      ).catch(() => {});
    }
  }

  async #untilWoken(signal: AbortSignal, timeout: number | undefined): Promise<void> {
    const { clock } = this.#context.client;
    const { promise, resolve } = this.#wake;
    const forget = onAbort(signal, () => resolve());
    await (timeout === undefined ? promise : withTimeout(clock, timeout, undefined, () => promise));
    forget();
    signal.throwIfAborted();
    this.#wake = deferred();
  }

  async #update<Loaded extends RenderedSource>(
    render: Render<Loaded>,
    handler: SourceHandler<Loaded>,
    signal: AbortSignal,
  ): Promise<void> {
    const { latest } = this.#feed;
    if (!latest) return;
    if ('problems' in latest) {
      [this.#mustRender, this.answered] = [true, this.#refreshed];
      handler.onError(latest.problems, latest.version);
    } else if (this.#mustRender || this.#hasFailed || (await this.#isTouchedBy(latest.snapshot, signal))) {
      await this.#options.inTurn(() => this.#render(render, handler, signal));
    } else {
      this.version = latest.snapshot.version;
      return this.#options.onChange(false);
    }
    this.#options.onChange(true);
  }

  async #isTouchedBy(snapshot: SourceSnapshot, signal: AbortSignal): Promise<boolean> {
    const { version, paths } = this;
    if (version === undefined || !paths) return true;
    return version !== snapshot.version && snapshot.touches(version, paths, signal).catch(() => true);
  }

  /** Takes the newest version, which may have come while the App waited for its turn. */
  async #render<Loaded extends RenderedSource>(
    render: Render<Loaded>,
    handler: SourceHandler<Loaded>,
    signal: AbortSignal,
  ): Promise<void> {
    const { latest } = this.#feed;
    if (!latest || 'problems' in latest || signal.aborted) return;
    const { version } = latest.snapshot;
    const commit = this.#labelFor(version);
    const [inputs, refreshed]: [RenderInputs, string | undefined] = [
      { paths: new Set(), objects: [] },
      this.#refreshed,
    ];
    [this.#mustRender, this.isRendering] = [false, true];
    this.#options.onChange(true);
    const result = await this.#withSource(latest, signal, inputs, render).catch(
      (error: unknown) => new TrueupError(problemsOf(error)),
    );
    this.isRendering = false;
    if (signal.aborted) return;
    [this.version, this.renderedVersion, this.paths, this.answered] = [version, commit, [...inputs.paths], refreshed];
    this.firstVersion ??= commit;
    this.#hasFailed = result instanceof TrueupError;
    this.#watchInputs(inputs);
    if (result instanceof TrueupError) handler.onError(result.problems, commit);
    else handler.onSource({ ...result, commit });
  }

  /** The `renderedVersion` for a rendering of `version`. Rendering it again, as after a restart, keeps its label. */
  #labelFor(version: string): string {
    const { metadata, status } = this.#options.app;
    if (this.version !== undefined) return (version === this.version && this.renderedVersion) || version;
    const isAsLeft = status?.observedGeneration === metadata.generation && status?.commit === version;
    return (isAsLeft && status.attemptedCommit) || version;
  }

  #withSource<Result>(
    fetched: Fetched,
    signal: AbortSignal,
    inputs: RenderInputs,
    task: (source: ResolvedSource) => Promise<Result>,
  ): Promise<Result> {
    const { app, env, home } = this.#options;
    return this.#context.renderers.withSource({ ...fetched, app, home, env: { ...env, signal }, inputs }, task);
  }

  #watchInputs({ objects }: RenderInputs): void {
    this.#stopWatchingInputs?.abort();
    if (objects.length === 0) return;
    const { signal } = (this.#stopWatchingInputs = childController(this.#options.env.signal));
    for (const read of objects) watchObject(this.#context, read, signal, () => this.renderAgain());
  }
}
