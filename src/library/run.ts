// A run is both a stream of events and a promise of its result. It starts only when it is used as one or the other.

import { TrueupError } from '../base/errors.ts';
import { RunError, type ApplyEvent, type RunResult } from './events.ts';
import { reportIfUnread } from './unread.ts';

/** What `apply` returns: events to read with `for await`, or a result to `await`. Until then it does nothing. */
export interface Run extends AsyncGenerator<ApplyEvent, void>, Promise<FinishedRun> {}

/** An `async` function that returns a `Run` awaits it, so the result also replays the events for its caller's loop. */
type FinishedRun = RunResult & AsyncGenerator<ApplyEvent, void>;

/** @internal `name` is the function that the program has called. */
export function runOf(name: string, events: AsyncGenerator<ApplyEvent, void>): Run {
  let result: RunResult | undefined;
  let failure: { error: unknown } | undefined;
  async function* recorded(): AsyncGenerator<ApplyEvent, void> {
    markRead();
    try {
      for await (const event of events) {
        if (event.type === 'finished') result = event.result;
        yield event;
      }
    } catch (error) {
      failure = { error };
      throw error;
    }
  }
  const stream = recorded();
  const markRead = reportIfUnread(stream, name);

  const readToEnd = async (): Promise<FinishedRun> => {
    const unread: ApplyEvent[] = [];
    for await (const event of stream) unread.push(event);
    if (failure) throw failure.error;
    if (result?.state === 'succeeded') return replaying(result, unread);
    if (result?.state === 'failed') throw new RunError(result);
    throw new TrueupError({
      code: 'Unfinished',
      message: "the program stopped reading the run's events before the run had finished",
    });
  };
  let ending: Promise<FinishedRun> | undefined;
  const end = (): Promise<FinishedRun> => (ending ??= readToEnd());
  const leave = stream.return.bind(stream);
  const methods: Pick<Run, 'return' | 'then' | 'catch' | 'finally'> = {
    return: (value) => {
      markRead();
      return leave(value);
    },
    // oxlint-disable-next-line unicorn/no-thenable
    then: (onResult, onError) => end().then(onResult, onError),
    catch: (onError) => end().catch(onError),
    finally: (onEnd) => end().finally(onEnd),
  };
  return Object.assign(stream, methods) as Run;
}

/** The stream's methods are not enumerable, so the result is still logged and compared as plain data. */
function replaying(result: RunResult, events: readonly ApplyEvent[]): FinishedRun {
  const replay = (async function* (): AsyncGenerator<ApplyEvent, void> {
    yield* events;
  })();
  const keys = ['next', 'return', 'throw', Symbol.asyncIterator] as const;
  const methods = Object.fromEntries(keys.map((key) => [key, { value: replay[key].bind(replay) }]));
  return Object.defineProperties({ ...result }, methods) as FinishedRun;
}
