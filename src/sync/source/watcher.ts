import type { AppSpec, ResolvedSource, ResolveOptions } from '../../app/index.ts';
import { childController, deferred, scoped } from '../../base/async.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { DesiredState, FleetMembership } from '../../engine/index.ts';
import type { ParamsRead } from '../../sources/index.ts';

/** One rendering of the source. It is held in memory, so it can be enforced whatever becomes of the files. */
export interface RenderedSource extends DesiredState {
  readonly commit?: string | undefined;
  /** The fleet's clusters, to be recorded in this one. */
  readonly membership?: FleetMembership | undefined;
  readonly paramsReads?: readonly ParamsRead[] | undefined;
  /** Has the source rendered again, though it has not changed. */
  readonly reload?: (() => void) | undefined;
}

/** Hears of each new rendering of the source, and of each failure to fetch or render it. */
export interface SourceHandler<Loaded = RenderedSource> {
  onSource(source: Loaded): void;
  onError(problems: readonly Problem[], commit?: string): void;
}

/** Renders the source at once, and again after each change, until the signal is aborted. */
export type SourceWatcher<Loaded = RenderedSource> = (
  handler: SourceHandler<Loaded>,
  signal: AbortSignal,
) => Promise<void>;

/** Renders one state of the source. The signal of its `env` lasts only as long as the watcher. */
export type Render<Loaded> = (source: ResolvedSource) => Promise<Loaded>;

export type WatcherFactory = <Loaded extends RenderedSource>(render: Render<Loaded>) => SourceWatcher<Loaded>;

/** What a sync keeps an app in step with. */
export interface SyncSource {
  /** The paths or the repository, as the log and the status show them. */
  readonly name: string;
  readonly options: Pick<ResolveOptions, 'environment' | 'components' | 'clusters' | 'inCluster'>;
  /** Fixes the app and its clusters. A later spec that names another app is refused. */
  readonly initialSpec: AppSpec;
  readonly watcherFor: WatcherFactory;
}

/** Gives each rendering a `reload`, which restarts the watcher. */
export function reloadable(watchSource: SourceWatcher): SourceWatcher {
  return async (handler, signal) => {
    while (!signal.aborted) {
      const stop = childController(signal);
      const onSource = (source: RenderedSource): void => handler.onSource({ ...source, reload: () => stop.abort() });
      await watchSource({ onSource, onError: handler.onError.bind(handler) }, stop.signal).catch(
        (error: unknown) => stop.signal.aborted || Promise.reject(error),
      );
    }
  };
}

/** Returns a watcher's first rendering, or throws its first failure. */
export async function loadOnce(watchSource: SourceWatcher, signal: AbortSignal | undefined): Promise<RenderedSource> {
  const first = deferred<RenderedSource | TrueupError>();
  const handler: SourceHandler = {
    onSource: first.resolve,
    onError: (problems) => first.resolve(new TrueupError(problems)),
  };
  let watching: Promise<void> | undefined;
  const outcome = await scoped(signal, (stop) =>
    Promise.race([first.promise, (watching = watchSource(handler, stop))]),
  );
  await watching;
  signal?.throwIfAborted();
  if (!outcome || outcome instanceof TrueupError) throw outcome;
  return outcome;
}
