import { dirname } from 'node:path';
import { systemClock } from '../../base/clock.ts';
import { problemsOf, type Problem } from '../../base/errors.ts';
import { originOf, setOrigin } from '../../objects/origin.ts';
import type { Checkout, Repository } from '../../sources/index.ts';
import type { RenderedSource, SourceHandler, SourceWatcher } from './watcher.ts';

type Load<Loaded> = (folder: string, signal: AbortSignal) => Promise<Loaded>;

/** Loads each commit once. A commit that fails to load is tried again at each poll, since the cause may be transient. */
export function gitWatcher<Loaded extends RenderedSource>(
  repository: Repository,
  interval: number,
  load: Load<Loaded>,
): SourceWatcher<Loaded> {
  return async (handler, signal) => {
    let loaded: string | undefined;
    while (!signal.aborted) {
      try {
        const tip = await repository.tip(signal);
        if (tip !== loaded) {
          const isLoaded = await repository.withCheckout(signal, (checkout) =>
            deliver(checkout, load, handler, signal),
          );
          loaded = isLoaded ? tip : undefined;
        }
      } catch (error) {
        if (!signal.aborted) handler.onError(problemsOf(error));
        loaded = undefined;
      }
      await systemClock.sleep(interval, signal).catch(() => {});
    }
  };
}

async function deliver<Loaded extends RenderedSource>(
  checkout: Checkout,
  load: Load<Loaded>,
  handler: SourceHandler<Loaded>,
  signal: AbortSignal,
): Promise<boolean> {
  const { commit, folder, excluded } = checkout;
  try {
    const source = await load(folder, signal);
    for (const object of source.objects) {
      const origin = originOf(object);
      if (origin) setOrigin(object, { ...origin, file: inRepository(origin.file, folder) });
    }
    handler.onSource({ ...source, commit });
    return true;
  } catch (error) {
    signal.throwIfAborted();
    const problems = problemsOf(error).map((problem) => problemInRepository(problem, folder));
    // A path that was left out of the checkout is reported only if the failure names it.
    const isMentioned = ({ file = '' }: Problem): boolean =>
      JSON.stringify(problems).includes(file.split('/').at(-1) ?? '');
    handler.onError([...problems, ...excluded.filter(isMentioned)], commit);
    return false;
  }
}

/** Makes a problem's paths relative to the repository, since the checkout is in a different temporary folder each time. */
export function problemInRepository(problem: Problem, folder: string): Problem {
  const { file, message, hint } = problem;
  return {
    ...problem,
    message: inRepository(message, folder),
    ...(file && { file: inRepository(file, folder) }),
    ...(hint && { hint: inRepository(hint, folder) }),
  };
}

export function inRepository(text: string, folder: string): string {
  return text.replaceAll(`${folder}/`, '').replaceAll(folder, '.').replaceAll(dirname(folder), '..');
}
