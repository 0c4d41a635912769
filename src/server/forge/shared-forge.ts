// What all the namespaces that use one repository with one token share, so that they ask the forge once.

import type { Clock } from '../../base/clock.ts';
import type { ForgeClient } from './client.ts';
import type { ForgeComment, PullRequest } from './dialects.ts';
import { ExpiringCache } from './expiring-cache.ts';

interface OpenPullRequests {
  /** None is from a fork. */
  readonly pulls: readonly PullRequest[];
  /** Undefined if there is no pull request. */
  readonly defaultBranch: string | undefined;
}

const LIFETIME = 60_000;

export class SharedForge {
  readonly client: ForgeClient;
  readonly #clock: Clock;
  readonly #mergeBases: ExpiringCache<string, Promise<string>>;
  readonly #comments: ExpiringCache<number, Promise<ForgeComment[]>>;
  #listing: { startedAt: number; result: Promise<OpenPullRequests> } | undefined;

  constructor(client: ForgeClient, clock: Clock) {
    this.client = client;
    this.#clock = clock;
    this.#mergeBases = new ExpiringCache(clock, LIFETIME);
    this.#comments = new ExpiringCache(clock, LIFETIME);
  }

  /** The answer to a request that was not sent before `since`. */
  open(since: number): Promise<OpenPullRequests> {
    if (this.#listing && this.#listing.startedAt >= since) return this.#listing.result;
    const listing = (this.#listing = { startedAt: this.#clock.now(), result: this.#list() });
    listing.result.catch(() => (listing.startedAt = -Infinity));
    return listing.result;
  }

  async #list(): Promise<OpenPullRequests> {
    const pulls = (await this.client.pullRequests()).filter(({ isFromFork, head }) => head && !isFromFork);
    return { pulls, defaultBranch: pulls.length > 0 ? await this.client.defaultBranch() : undefined };
  }

  mergeBaseOf(pull: PullRequest): Promise<string> {
    return unlessFailed(this.#mergeBases, JSON.stringify(pull), () => this.client.mergeBaseOf(pull));
  }

  /** They may be a minute old. */
  recentComments(number: number): Promise<ForgeComment[]> {
    return unlessFailed(this.#comments, number, () => this.client.ownComments(number));
  }
}

function unlessFailed<Key, Value>(
  cache: ExpiringCache<Key, Promise<Value>>,
  key: Key,
  load: () => Promise<Value>,
): Promise<Value> {
  const result = cache.get(key, load);
  result.catch(() => cache.delete(key));
  return result;
}
