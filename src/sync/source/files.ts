// Polls the files of a source. A file that is cut off between two documents is valid YAML, and applying it would prune
// the missing objects. So a change counts only once the files have been still for a moment, and for longer if the change
// removes an object or a field.

import { systemClock } from '../../base/clock.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import type { Timings } from '../../base/timings.ts';
import { isMap, stringAt } from '../../objects/data/values.ts';
import {
  changesWithin,
  FILE_DEBOUNCE,
  FileTracker,
  waitForFileChange,
  type SourceAccess,
} from '../../sources/index.ts';
import type { RenderedSource, SourceWatcher } from './watcher.ts';

const FILE_IN_USE = 'FileInUse';

/** The number of values in each object: enough of a rendering to tell whether the next one removes something. */
type Outline = ReadonlyMap<string, number>;

/** A source that fails to load is tried again after `interval`, though it has not changed. */
export function fileWatcher<Loaded extends RenderedSource>(
  interval: number,
  timings: Timings,
  load: (access: SourceAccess, signal: AbortSignal) => Promise<Loaded>,
): SourceWatcher<Loaded> {
  return async (handler, signal) => {
    const loop = { clock: systemClock, signal };
    let previous: Outline | undefined;
    /** Returns how long to wait for a change before the next load. */
    const loadOnce = async (tracker: FileTracker): Promise<number> => {
      const source = await load(tracker, signal);
      const outline = outlineOf(source);
      const writer = tracker.beingWritten();
      const message = 'is open for writing, so it may be incomplete';
      if (writer) throw new TrueupError({ code: FILE_IN_USE, file: writer, message });
      const isLoss = previous && [...previous].some(([key, size]) => (outline.get(key) ?? 0) < size);
      if (await changesWithin(loop, tracker, isLoss ? timings.quietBeforeLoss : FILE_DEBOUNCE)) return 0;
      previous = outline;
      handler.onSource(source);
      return Infinity;
    };

    while (!signal.aborted) {
      const tracker = new FileTracker();
      try {
        const timeout = await loadOnce(tracker).catch(async (error: unknown) => {
          if (await changesWithin(loop, tracker, FILE_DEBOUNCE)) return 0;
          const problems = problemsOf(error);
          handler.onError(problems);
          // Closing a file does not change it, so only another load can tell that the writer has finished.
          return problems[0]?.code === FILE_IN_USE ? 1000 : interval;
        });
        await waitForFileChange(loop, tracker, timeout);
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    }
  };
}

function outlineOf({ objects }: RenderedSource): Outline {
  const keyOf = (object: object): string =>
    ['kind', 'metadata.namespace', 'metadata.name'].map((path) => stringAt(object, path)).join('/');
  return new Map(objects.map((object) => [keyOf(object), sizeOf(object)]));
}

function sizeOf(value: unknown): number {
  const parts: unknown[] | undefined = Array.isArray(value) ? value : isMap(value) ? Object.values(value) : undefined;
  if (parts) return parts.reduce<number>((sum, part) => sum + sizeOf(part), 1);
  return typeof value === 'string' ? value.split('\n').length : Number(value !== null);
}
