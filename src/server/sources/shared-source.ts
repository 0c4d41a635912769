// One repository with one set of credentials: when it is fetched, and who hears of it.

import { mkdir, rm } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { childController, deferred, unlessAborted, withTimeout } from '../../base/async.ts';
import { backoff, onAbort, systemClock } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { FairLimiter, Log } from '../../runtime/index.ts';
import type { FetchedVersion, FollowedRef, PlacedTree, RemoteOptions, SourceRemote, TreePlace } from './remote.ts';
import { Subscriber, type RefOutcome, type SubscriberOptions } from './subscriber.ts';
import { TreePool } from './tree-pool.ts';
import type { SourceSnapshot, SourceSubscription } from './types.ts';

export interface SharedSourceOptions {
  /** Resolves to an empty folder, which is removed at the end. */
  readonly folder: Promise<string>;
  readonly open: (options: Pick<RemoteOptions, 'folder' | 'signal' | 'inUse'>) => Promise<SourceRemote>;
  readonly limiter: FairLimiter;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** Takes out credentials and the server's paths. */
  readonly problemsOf: (error: unknown) => readonly Problem[];
  readonly onFetch: (result: 'changed' | 'unchanged' | 'failed') => void;
  /** Called when its folder may have grown. */
  readonly onWrite: () => void;
  /** Called when the last subscriber or reader has left. */
  readonly onIdle: () => void;
}

interface Ref extends FollowedRef {
  readonly subscribers: Set<Subscriber>;
  readonly abort: () => void;
  outcome: RefOutcome | undefined;
  /** The outcome of the last fetch that succeeded. */
  good: Extract<RefOutcome, { fetched: FetchedVersion }> | undefined;
  failures: number;
  fetchedAt: number;
  dueAt: number;
}

/** Those who wait for the next fetch of a ref, each with what ends its wait. */
type Waiters = Map<Subscriber, ReturnType<typeof deferred<void>>>;

const SHORTEST_INTERVAL = 1000;
const [FIRST_RETRY, LONGEST_RETRY] = [1000, 5 * 60_000];
/** How many subscribers are told before other work gets a turn. */
const BATCH = 100;
const GONE = { recursive: true, force: true, maxRetries: 5 };

export class SharedSource {
  /** Resolves once the source has been closed and its folder removed. */
  readonly stopped: Promise<void>;
  readonly #options: SharedSourceOptions;
  readonly #closing: AbortController;
  readonly #refs = new Map<string, Ref>();
  #trees: TreePool;
  #requested = new Map<Ref, Waiters>();
  #remote: SourceRemote | undefined;
  #closingRemote: AbortController;
  #eviction: { readonly error: Error; readonly until: number; isDone: boolean } | undefined;
  #users = 0;
  #wake = deferred();
  #wakesAt = Infinity;

  constructor(options: SharedSourceOptions) {
    this.#options = options;
    this.#closing = childController(options.signal);
    this.#closingRemote = childController(this.#closing.signal);
    this.#trees = this.#newTrees();
    this.stopped = this.#run();
  }

  get isIdle(): boolean {
    return this.#users === 0;
  }

  get namespaces(): Set<string> {
    const subscribers = [...this.#refs.values()].flatMap((ref) => [...ref.subscribers]);
    return new Set(subscribers.map(({ options }) => options.locator.namespace));
  }

  get isBeingEvicted(): boolean {
    return this.#eviction?.isDone === false;
  }

  /** Empties its folder once nobody reads there. For `duration`, every fetch fails with the error. */
  evict(error: Error, duration: number): void {
    this.#eviction = { error, until: systemClock.now() + duration, isDone: false };
    this.refreshAll();
    this.#wake.resolve();
  }

  close(): void {
    this.#closing.abort(new TrueupError({ code: 'FetchFailed', message: 'the source is no longer kept' }));
  }

  subscribe(name: string, options: SubscriberOptions): SourceSubscription {
    const subscriber = new Subscriber(options);
    const ref = getOrSet(this.#refs, name, () => newRef(name));
    ref.subscribers.add(subscriber);
    this.#users++;
    onAbort(options.signal, () => {
      ref.subscribers.delete(subscriber);
      if (ref.subscribers.size === 0) {
        this.#refs.delete(name);
        ref.abort();
      }
      this.#leave();
    });
    if (ref.outcome && isListening(subscriber)) void this.#tell(subscriber, ref.outcome);
    ref.dueAt = Math.min(ref.dueAt, ref.fetchedAt + intervalOf(subscriber));
    if (ref.dueAt < this.#wakesAt) this.#wake.resolve();
    return {
      refresh: async () => {
        if (options.signal.aborted) return;
        const { promise } = getOrSet(this.#request(ref), subscriber, () => deferred());
        await unlessAborted(this.#closing.signal, unlessAborted(options.signal, promise)).catch(() => {});
      },
    };
  }

  refreshAll(): void {
    for (const ref of this.#refs.values()) this.#request(ref);
  }

  #newTrees(): TreePool {
    return new TreePool({
      folder: this.#options.folder,
      write: (version, place) => this.#write(version, place).finally(this.#options.onWrite),
      isCurrent: (content) => [...this.#refs.values()].some(({ good }) => good?.fetched.content === content),
    });
  }

  #request(ref: Ref): Waiters {
    this.#wake.resolve();
    return getOrSet(this.#requested, ref, () => new Map());
  }

  #leave(): void {
    if (--this.#users === 0) this.#options.onIdle();
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing;
    const { limiter, folder } = this.#options;
    while (!signal.aborted)
      try {
        const namespace = await this.#untilDue();
        await limiter.run(namespace, signal, () => this.#fetch());
        await this.#remote?.tidy?.();
      } catch (error) {
        if (!signal.aborted) this.#warn('cannot tidy a source', error);
      }
    await this.#trees.settled();
    await folder.then((path) => rm(path, GONE)).catch((error: unknown) => this.#warn('cannot remove a source', error));
  }

  /** A tree that lost files while it was being rendered would have objects pruned. */
  async #empty(): Promise<void> {
    await unlessAborted(this.#closing.signal, this.#trees.drained());
    this.#closingRemote.abort();
    [this.#remote, this.#trees] = [undefined, this.#newTrees()];
    this.#closingRemote = childController(this.#closing.signal);
    for (const ref of this.#refs.values()) ref.good = undefined;
    const folder = await this.#options.folder;
    await rm(folder, GONE)
      .then(() => mkdir(folder, { mode: 0o700 }))
      .finally(() => this.#eviction && (this.#eviction.isDone = true));
  }

  /** Resolves to the namespace on whose turn the fetch is made. */
  async #untilDue(): Promise<string> {
    for (;;) {
      this.#wake = deferred();
      if (this.isBeingEvicted) await this.#empty();
      const refs = [...this.#refs.values()];
      const due = refs.find((ref) => this.#requested.has(ref)) ?? refs.find(({ dueAt }) => dueAt <= systemClock.now());
      const [asking] = (due && this.#requested.get(due)?.keys()) ?? [];
      const [first] = due?.subscribers ?? [];
      if (first) return (asking ?? first).options.locator.namespace;
      this.#wakesAt = refs.reduce((soonest, { dueAt }) => Math.min(soonest, dueAt), Infinity);
      await withTimeout(systemClock, this.#wakesAt - systemClock.now(), this.#closing.signal, () => this.#wake.promise);
    }
  }

  async #fetch(): Promise<void> {
    const requested = this.#requested;
    this.#requested = new Map();
    const all = [...this.#refs.values()];
    // One listing answers for every ref, so a poll takes them all.
    const isPoll = all.some(({ dueAt }) => dueAt <= systemClock.now());
    const refs = all.filter((ref) => requested.has(ref) || (isPoll && ref.dueAt < Infinity));
    if (refs.length === 0) return;
    const results = await this.#open()
      .then((remote) =>
        remote.fetch(
          refs,
          refs.every((ref) => requested.has(ref)),
        ),
      )
      .catch(
        (error: unknown) =>
          new Map(refs.map((ref) => [ref, error instanceof Error ? error : new Error(String(error))])),
      );
    this.#closing.signal.throwIfAborted();

    const hasChanged = refs.some((ref) => results.get(ref) !== ref.good?.fetched);
    if (hasChanged) this.#options.onWrite();
    for (const ref of refs) this.#record(ref, results.get(ref) as FetchedVersion | Error);
    this.#options.onFetch(refs.some(({ failures }) => failures > 0) ? 'failed' : hasChanged ? 'changed' : 'unchanged');
    for (const [{ outcome }, waiters] of requested)
      for (const [subscriber, { resolve }] of waiters) if (outcome) void this.#tell(subscriber, outcome).then(resolve);
    void this.#tellAll(refs);
  }

  async #open(): Promise<SourceRemote> {
    const { open, folder } = this.#options;
    if (this.#eviction && this.#eviction.until > systemClock.now()) throw this.#eviction.error;
    const inUse = (): string[] => [
      ...this.#trees.inUse,
      ...[...this.#refs.values()].flatMap(({ good, subscribers }) =>
        [good?.fetched, ...[...subscribers].map(({ held }) => held)].flatMap((version) => version?.content ?? []),
      ),
    ];
    return (this.#remote ??= await open({ folder: await folder, signal: this.#closingRemote.signal, inUse }));
  }

  #record(ref: Ref, result: FetchedVersion | Error): void {
    let pause = Infinity;
    for (const subscriber of ref.subscribers) pause = Math.min(pause, intervalOf(subscriber));
    if (result instanceof Error) {
      ref.outcome = { problems: this.#options.problemsOf(result) };
      if (pause < Infinity) pause = Math.min(pause, backoff(ref.failures, FIRST_RETRY, LONGEST_RETRY));
      ref.failures++;
    } else {
      const snapshot = ref.good?.fetched === result ? ref.good.snapshot : this.#snapshotOf(result);
      ref.outcome = ref.good = { fetched: result, snapshot };
      ref.failures = 0;
    }
    ref.fetchedAt = systemClock.now();
    ref.dueAt = ref.fetchedAt + pause;
  }

  async #tellAll(refs: readonly Ref[]): Promise<void> {
    let count = 0;
    for (const ref of refs)
      for (const subscriber of ref.subscribers) {
        if (count++ % BATCH === 0) await nextTurn();
        if (ref.outcome && isListening(subscriber)) void this.#tell(subscriber, ref.outcome);
      }
  }

  #tell(subscriber: Subscriber, outcome: RefOutcome): Promise<void> {
    return subscriber
      .tell(outcome, this.#options.problemsOf)
      .catch((error: unknown) => this.#warn('a subscriber of a source failed', error));
  }

  #snapshotOf(fetched: FetchedVersion): SourceSnapshot {
    const trees = this.#trees;
    return {
      version: fetched.version,
      commit: fetched.commit,
      touches: (version, paths, signal) => unlessAborted(signal, fetched.touches(version, paths)),
      withTree: async (signal, task) => {
        this.#closing.signal.throwIfAborted();
        if (this.#eviction && (!this.#eviction.isDone || trees !== this.#trees)) throw this.#eviction.error;
        this.#users++;
        return trees.use(fetched, signal, task).finally(() => this.#leave());
      },
    };
  }

  async #write(version: FetchedVersion, place: TreePlace): Promise<PlacedTree> {
    const { problemsOf } = this.#options;
    try {
      const tree = await version.write(place);
      return { ...tree, excluded: problemsOf(new TrueupError(tree.excluded)) };
    } catch (error) {
      throw new TrueupError(problemsOf(error));
    }
  }

  #warn(message: string, error: unknown): void {
    this.#options.log.write('warn', message, { error: messageOf(new TrueupError(this.#options.problemsOf(error))) });
  }
}

function newRef(name: string): Ref {
  const end = new AbortController();
  return {
    name,
    signal: end.signal,
    abort: () => end.abort(),
    subscribers: new Set(),
    outcome: undefined,
    good: undefined,
    failures: 0,
    fetchedAt: 0,
    dueAt: 0,
  };
}

function intervalOf({ options }: Subscriber): number {
  return Math.max(options.interval, SHORTEST_INTERVAL);
}

function isListening({ options }: Subscriber): boolean {
  return options.interval < Infinity;
}
