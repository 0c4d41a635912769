// The newest version of an App's source, fetched with the credentials that its Secrets hold just now.

import { childController, inBackground, untilAborted } from '../../base/async.ts';
import { problemsOf, type Problem } from '../../base/errors.ts';
import { retryForever } from '../../base/retry.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import type { AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import type { SourceLocator, SourceSnapshot, SourceSubscription } from '../sources/types.ts';
import { locateSource } from '../tenant.ts';
import { watchObject } from './object-watch.ts';
import { intervalOf } from './options.ts';

export interface Fetched {
  readonly locator: SourceLocator;
  readonly snapshot: SourceSnapshot;
}

interface Unfetched {
  readonly problems: readonly Problem[];
  readonly version?: string | undefined;
}

/** Apps that start together share one fetch, at most this often in milliseconds. */
const START_INTERVAL = 500;

export class SourceFeed {
  /** Undefined until the first fetch has ended. */
  latest: Fetched | Unfetched | undefined;
  readonly #context: ServerContext;
  readonly #app: AppObject;
  readonly #home: Client;
  readonly #onChange: () => void;
  #subscription: SourceSubscription | undefined;
  #failingSince: number | undefined;
  /** The callers of `refresh` that have yet to be answered. */
  readonly #refreshes = new Set<() => void>();

  /** It runs until the signal of `home` is aborted. */
  constructor(context: ServerContext, app: AppObject, home: Client, onChange: () => void) {
    [this.#context, this.#app, this.#home, this.#onChange] = [context, app, home, onChange];
    void inBackground(this.#run());
  }

  /** `onFetched` is called once `latest` is from a fetch that began after this call. */
  refresh(onFetched: () => void): void {
    this.#refreshes.add(onFetched);
    void this.#subscription?.refresh().then(() => this.#refreshes.delete(onFetched) && onFetched());
  }

  async #run(): Promise<void> {
    const home = this.#home;
    const onError = (error: unknown): void => this.#set({ problems: problemsOf(error) });
    while (!home.signal?.aborted) {
      const locator = await retryForever(home, { first: 500, longest: 10_000, onError }, () =>
        locateSource(home, this.#app, this.#app.spec.source),
      );
      const stop = childController(home.signal);
      for (const { metadata } of [locator.credentials, locator.signers].filter((secret) => secret !== undefined)) {
        const { namespace = '', name, resourceVersion } = metadata;
        const read = { client: home, resource: SECRETS, namespace, name, resourceVersion };
        watchObject(this.#context, read, stop.signal, () => stop.abort());
      }
      await inBackground(this.#subscribe(locator, stop.signal)).catch(() => {});
      await untilAborted(stop.signal);
      this.#subscription = undefined;
    }
  }

  /** What is cached may be older than what the App's author has just pushed, so nothing counts before a fresh fetch. */
  async #subscribe(locator: SourceLocator, signal: AbortSignal): Promise<void> {
    const { clock } = this.#home;
    await clock.sleep(START_INTERVAL - (clock.now() % START_INTERVAL), signal);
    let first: Fetched | Unfetched | undefined;
    const hear = (news: Fetched | Unfetched): unknown => (this.#subscription ? this.#receive(news) : (first = news));
    const handler = {
      onSnapshot: (snapshot: SourceSnapshot) => hear({ locator, snapshot }),
      onError: (problems: readonly Problem[], version?: string) => hear({ problems, version }),
    };
    const subscription = this.#context.sources.subscribe(locator, intervalOf(this.#app.spec), handler, signal);
    const answered = [...this.#refreshes];
    await subscription.refresh();
    signal.throwIfAborted();
    [this.#subscription, this.#failingSince] = [subscription, undefined];
    if (first) this.#set(first);
    for (const onFetched of answered) if (this.#refreshes.delete(onFetched)) onFetched();
    for (const onFetched of this.#refreshes) this.refresh(onFetched);
  }

  /** A single failed poll is not passed on. Otherwise every App of the repository would fail, and then recover. */
  #receive(news: Fetched | Unfetched): void {
    const now = this.#home.clock.now();
    const isOutage = 'problems' in news && news.version === undefined;
    this.#failingSince = isOutage ? (this.#failingSince ?? now) : undefined;
    const mayPass =
      this.#refreshes.size === 0 && now - (this.#failingSince ?? 0) < Math.min(intervalOf(this.#app.spec), 60_000);
    if (!isOutage || !mayPass) this.#set(news);
  }

  #set(news: Fetched | Unfetched): void {
    const before = this.latest;
    this.latest = news;
    const isSame = before && 'snapshot' in before && 'snapshot' in news && before.snapshot === news.snapshot;
    // A refresh that is under way announces its own result, which saves rendering twice.
    if (!isSame && (this.#refreshes.size === 0 || !this.#subscription)) this.#onChange();
  }
}
