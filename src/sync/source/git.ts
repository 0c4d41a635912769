import type { GitSource, OpenedSource, ResolveOptions } from '../../app/index.ts';
import { systemClock } from '../../base/clock.ts';
import { problemsOf } from '../../base/errors.ts';
import { CommitError } from '../../sources/index.ts';
import type { RenderedSource, SourceWatcher } from './watcher.ts';

/** Loads each commit once. A commit that fails to load is tried again at each poll, since the cause may be transient. */
export function gitWatcher<Loaded extends RenderedSource>(
  repository: GitSource,
  options: ResolveOptions,
  interval: number,
  load: (source: OpenedSource, signal: AbortSignal) => Promise<Loaded>,
): SourceWatcher<Loaded> {
  return async (handler, signal) => {
    const deliver = async (source: OpenedSource): Promise<void> =>
      handler.onSource({ ...(await load(source, signal)), commit: source.env.checkout?.commit.id });
    let loaded: string | undefined;
    while (!signal.aborted) {
      try {
        const tip = await repository.tip(signal);
        if (tip !== loaded) await repository.withCheckout(signal, options, deliver);
        loaded = tip;
      } catch (error) {
        const commit = error instanceof CommitError ? error.commit : undefined;
        if (!signal.aborted) handler.onError(problemsOf(error), commit);
        loaded = undefined;
      }
      await systemClock.sleep(interval, signal).catch(() => {});
    }
  };
}
