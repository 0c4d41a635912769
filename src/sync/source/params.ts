// Polls the Secrets and ConfigMaps that a project takes parameters from. A read by name needs no right to list Secrets.

import { renderedHere, type AppEnv, type AppSpec } from '../../app/index.ts';
import { childController } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import type { ParamsRead, SourceContext } from '../../sources/index.ts';
import type { Render, RenderedSource, SourceWatcher, WatcherFactory } from './watcher.ts';

/** Like a `WatcherFactory`, for a source that has yet to be told how it is rendered. */
export type LocalWatcherFactory = <Loaded extends RenderedSource>(
  render: (env: AppEnv, spec: AppSpec, context: Partial<SourceContext>) => Promise<Loaded>,
) => SourceWatcher<Loaded>;

const LONGEST_INTERVAL = 5000;

/** Restarts the watcher, and so renders again, when one of the objects that the last rendering read has changed. */
export function watchingParams(watcherFor: LocalWatcherFactory, interval: number): WatcherFactory {
  return <Loaded extends RenderedSource>(render: Render<Loaded>): SourceWatcher<Loaded> =>
    async (handler, signal) => {
      while (!signal.aborted) {
        const stop = childController(signal);
        let reads: ParamsRead[] = [];
        let polling: Promise<void> | undefined;
        // A cluster that is down has not changed, and the sync reports it anyway.
        const hasChanged = async (): Promise<boolean> =>
          (await Promise.all(reads.map((read) => read.hasChanged().catch(() => false)))).includes(true);
        const poll = async (): Promise<void> => {
          do await systemClock.sleep(Math.min(interval, LONGEST_INTERVAL), stop.signal);
          while (!(await hasChanged()));
          stop.abort();
        };
        const watchSource = watcherFor(async (env, spec, context) => {
          const paramsReads: ParamsRead[] = (reads = []);
          const onParamsRead = (read: ParamsRead): void => {
            paramsReads.push(read);
            polling ??= poll().catch(() => {});
          };
          return { ...(await render(renderedHere(env, spec, { ...context, onParamsRead }))), paramsReads };
        });
        try {
          await watchSource(handler, stop.signal);
        } catch (error) {
          if (signal.aborted || !stop.signal.aborted) throw error;
        } finally {
          stop.abort();
        }
      }
    };
}
