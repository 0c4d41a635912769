// Watches files. A file that is cut off between two documents is valid YAML, and would prune the rest; so nothing is
// loaded until it has been left alone, and what takes something away has to stand for longer.

import { statSync } from 'node:fs';
import type { Clock } from '../../base/clock.ts';
import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Timings } from '../../base/timings.ts';
import { originOf } from '../../objects/origin.ts';
import { isMap, stringAt } from '../../objects/data/values.ts';
import type { Access } from '../../sources/context.ts';
import { FileTracker } from '../../sources/file-tracker.ts';
import type { SourceWatcher, RenderedSource } from './watcher.ts';

export interface FileWatcherOptions<Loaded> {
  /** How often a source that failed to load is tried again, though it has not changed. */
  readonly interval: number;
  readonly clock: Clock;
  readonly timings: Timings;
  readonly load: (access: Access, signal: AbortSignal) => Promise<Loaded>;
}

const POLL_INTERVAL = 250;
const DEBOUNCE = 250;
/** However many files there are, looking at them takes no more than this share of the time. */
const MAX_POLL_SHARE = 0.02;

/** For each object, how many values it has; and the files that gave any. */
interface Outline {
  readonly sizes: ReadonlyMap<string, number>;
  readonly files: ReadonlySet<string>;
}

export function fileWatcher<Loaded extends RenderedSource>({
  interval,
  clock,
  timings,
  load,
}: FileWatcherOptions<Loaded>): SourceWatcher<Loaded> {
  const changesWithin = async (tracker: FileTracker, timeout: number, signal: AbortSignal): Promise<boolean> => {
    for (let pause = POLL_INTERVAL, end = clock.now() + timeout; clock.now() < end;) {
      await clock.sleep(Math.min(pause, end - clock.now()), signal);
      const started = clock.now();
      if (tracker.hasChanged()) return true;
      pause = Math.max(POLL_INTERVAL, (clock.now() - started) / MAX_POLL_SHARE);
    }
    return false;
  };

  return async (handler, signal) => {
    let offered: Outline | undefined;
    const loadOnce = async (tracker: FileTracker): Promise<'offered' | 'changed'> => {
      const source = await load(tracker, signal);
      const outline = outlineOf(source);
      const writer = tracker.beingWritten();
      if (writer) throw new FileOpenError({ file: writer, message: 'is open for writing, so it may not be whole yet' });
      const emptied = offered && emptiedFiles(offered, outline);
      if (emptied?.length) throw new TrueupError(emptied);
      const isLoss = offered && [...offered.sizes].some(([key, size]) => (outline.sizes.get(key) ?? 0) < size);
      if (await changesWithin(tracker, isLoss ? timings.quietBeforeLoss : DEBOUNCE, signal)) return 'changed';
      offered = outline;
      handler.onSource(source);
      return 'offered';
    };

    while (!signal.aborted) {
      let tracker = new FileTracker();
      try {
        const timeout = await loadOnce(tracker).then(
          (outcome) => (outcome === 'offered' ? Infinity : 0),
          async (error: unknown) => {
            if (await changesWithin(tracker, DEBOUNCE, signal)) return 0;
            handler.onError(problemsOf(error));
            return error instanceof FileOpenError ? 1000 : interval;
          },
        );
        await changesWithin(tracker, timeout, signal);
        do tracker = tracker.again();
        while (await changesWithin(tracker, DEBOUNCE, signal));
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    }
  };
}

class FileOpenError extends TrueupError {}

function outlineOf({ objects }: RenderedSource): Outline {
  const keyOf = (object: object): string =>
    ['kind', 'metadata.namespace', 'metadata.name'].map((path) => stringAt(object, path)).join('/');
  return {
    sizes: new Map(objects.map((object) => [keyOf(object), sizeOf(object)])),
    files: new Set(objects.flatMap((object) => originOf(object)?.file ?? [])),
  };
}

function sizeOf(value: unknown): number {
  const parts: unknown[] | undefined = Array.isArray(value) ? value : isMap(value) ? Object.values(value) : undefined;
  if (parts) return parts.reduce<number>((sum, part) => sum + sizeOf(part), 1);
  return typeof value === 'string' ? value.split('\n').length : Number(value !== null);
}

/** As `command > app.yaml` leaves it, while the command runs and if it fails. */
function emptiedFiles(before: Outline, now: Outline): Problem[] {
  const isEmpty = (file: string): boolean => {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats !== undefined && stats.size === 0 && !stats.isDirectory();
  };
  return [...before.files]
    .filter((file) => !now.files.has(file) && isEmpty(file))
    .map((file) => ({ file, message: 'has been emptied', hint: 'to prune its objects, delete the file' }));
}
