// One subscriber of a ref, and what it has been told.

import type { Problem } from '../../base/errors.ts';
import type { FetchedVersion } from './remote.ts';
import type { SnapshotHandler, SourceLocator, SourceSnapshot } from './types.ts';

/** The result of one fetch of one ref. */
export type RefOutcome =
  | { readonly fetched: FetchedVersion; readonly snapshot: SourceSnapshot; readonly problems?: undefined }
  | { readonly fetched?: undefined; readonly problems: readonly Problem[] };

export interface SubscriberOptions {
  readonly locator: SourceLocator;
  /** Infinity for one that hears only the answer to its refresh. */
  readonly interval: number;
  readonly handler: SnapshotHandler;
  readonly signal: AbortSignal;
}

export class Subscriber {
  readonly options: SubscriberOptions;
  /** The last version that it was given. It may go on using that after an error. */
  held: FetchedVersion | undefined;
  #heard: RefOutcome | undefined;
  #latest: Promise<void> = Promise.resolve();
  #hasFailed = false;

  constructor(options: SubscriberOptions) {
    this.options = options;
  }

  /** Outcomes reach the handler in the order of the calls, though some take longer to verify. */
  tell(outcome: RefOutcome, problemsOf: (error: unknown) => readonly Problem[]): Promise<void> {
    if (outcome === this.#heard) return this.#latest;
    this.#heard = outcome;
    const deliver = (): Promise<void> => this.#deliver(outcome, problemsOf);
    return (this.#latest = this.#latest.then(deliver, deliver));
  }

  async #deliver(outcome: RefOutcome, problemsOf: (error: unknown) => readonly Problem[]): Promise<void> {
    const { locator, handler, signal } = this.options;
    const { fetched } = outcome;
    if (fetched && fetched === this.held && !this.#hasFailed) return;
    const problems = outcome.problems ?? (await fetched?.verify?.(locator).catch(problemsOf));
    if (signal.aborted) return;
    this.#hasFailed = problems !== undefined;
    if (problems) return handler.onError(problems, fetched?.version);
    this.held = fetched;
    if (outcome.fetched) handler.onSnapshot(outcome.snapshot);
  }
}
