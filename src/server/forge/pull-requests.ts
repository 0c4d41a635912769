// Follows the open pull requests of each repository, for each namespace that asks for their plans.

import { hash } from 'node:crypto';
import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { byText, getOrSet } from '../../base/collections.ts';
import { problemsOf } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { IndexFunc } from '../../kube/indexer.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { equal } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import { FairLimiter, type WorkQueue } from '../../runtime/index.ts';
import { keyOf, nameOf, type AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { labelled } from '../notify/app-state.ts';
import type { ReportFailure } from '../notify/failures.ts';
import type { OutboundClient } from '../notify/http.ts';
import { requiredTextIn } from '../notify/secrets.ts';
import { repositoryIdOf } from '../sources/repository-id.ts';
import { asTenant, readSecret } from '../tenant.ts';
import { forgeAddressOf, type ForgeSpec } from './address.ts';
import { ForgeClient } from './client.ts';
import type { PullRequest } from './dialects.ts';
import { ExpiringCache } from './expiring-cache.ts';
import { PullRequestPlanner } from './pull-request-planner.ts';
import { deploymentOf, PullRequestReview, REPLAN_FAILED_AFTER } from './review.ts';
import { SharedForge } from './shared-forge.ts';

/** One repository in one namespace. Its key in the queues and the shards is `NAMESPACE/REPOSITORY`. */
interface Watch {
  readonly stop: AbortController;
  readonly client: Client;
  /** By number. */
  readonly pulls: Map<number, { pull: PullRequest; review: PullRequestReview }>;
  /** As of the last list. */
  listed?: { forge: SharedForge; app: AppObject; defaultBranch: string | undefined };
  pushedAt: number;
}

const POLL_INTERVAL = 60_000;
/** A commit changes many Apps within a moment, and one plan serves for them all. */
const DEBOUNCE = 500;
const FORGE_LIFETIME = 3_600_000;
const BACKOFF = { firstBackoff: 1000, longestBackoff: 300_000 };

const byWatch: IndexFunc = (app) => {
  const { forge, source, suspend } = (app as AppObject).spec;
  const isWanted = forge?.pullRequests && !suspend && !app.metadata.deletionTimestamp;
  return isWanted && source.git ? [`${app.metadata.namespace}/${repositoryIdOf(source.git.url)}`] : [];
};

export class PullRequestController {
  readonly #context: ServerContext;
  readonly #http: OutboundClient;
  readonly #planner: PullRequestPlanner;
  /** By repository, and then by key. */
  readonly #watches = new Map<string, Map<string, Watch>>();
  /** By a hash of the address and the token, so that nobody learns what only another token may see. */
  readonly #forges: ExpiringCache<string, SharedForge>;
  readonly #lists: WorkQueue;
  /** Its keys are `WATCH NUMBER`. */
  readonly #reviews: WorkQueue;

  constructor(context: ServerContext, http: OutboundClient, reportFailure: ReportFailure) {
    const { runtime, signal } = context;
    const { clock } = context.client;
    this.#context = context;
    this.#http = http;
    this.#planner = new PullRequestPlanner(context);
    this.#forges = new ExpiringCache(clock, FORGE_LIFETIME);
    const queue = (name: string, limiter: FairLimiter, handle: (key: string) => Promise<void>): WorkQueue =>
      runtime.queue(name, {
        ...BACKOFF,
        workers: Infinity,
        clock,
        signal,
        handle: (key) => limiter.run(nameOf(key).namespace, signal, () => handle(key)),
        onError: (key, error) => {
          const [watched = ''] = key.split(' ');
          const app = this.#existing(watched) && this.#firstApp(watched);
          if (app) reportFailure(keyOf(app.metadata), 'CommentFailed', problemsOf(error));
        },
      });
    this.#lists = queue('pull-request-lists', new FairLimiter({ clock, slots: 16, patience: 1000 }), (key) =>
      this.#list(key),
    );
    this.#reviews = queue('pull-requests', new FairLimiter({ clock, slots: 2, patience: 10_000 }), (key) =>
      this.#review(key),
    );
  }

  start(): void {
    const { apps, shards, onPush, client } = this.#context;
    const watchAll = (): void => {
      for (const key of apps.list().flatMap(byWatch))
        if (!this.#existing(key) && shards.clientFor(key)) this.#lists.add(key);
    };
    apps.addEventHandler({ onChange: (app, old) => this.#onAppChange(app, old) });
    onPush((repository) => {
      for (const [key, watch] of this.#watches.get(repository) ?? []) {
        watch.pushedAt = client.clock.now();
        this.#lists.add(key);
      }
    });
    shards.onAcquired(watchAll);
    watchAll();
  }

  #onAppChange(app: KubeObject | undefined, old: KubeObject | undefined): void {
    const isEdited = app?.metadata.generation !== old?.metadata.generation || app?.metadata.uid !== old?.metadata.uid;
    // Half-way through a rollout, a plan would be out of date at once.
    const isDeployed =
      app &&
      old &&
      conditionOf(app, 'Ready')?.reason !== 'Progressing' &&
      deploymentOf(app as AppObject) !== deploymentOf(old as AppObject);
    if (!isEdited && !isDeployed) return;
    for (const key of new Set([app, old].flatMap((one) => (one ? byWatch(one) : [])))) {
      if (isEdited && this.#context.shards.clientFor(key)) this.#lists.addAfter(key, DEBOUNCE);
      for (const number of this.#existing(key)?.pulls.keys() ?? [])
        this.#reviews.addAfter(`${key} ${number}`, DEBOUNCE);
    }
  }

  #existing(key: string): Watch | undefined {
    return this.#watches.get(nameOf(key).name)?.get(key);
  }

  #open(key: string, owned: Client): Watch {
    const repository = nameOf(key).name;
    const stop = childController(owned.signal, this.#context.signal);
    const watch = {
      stop,
      client: owned.with({ signal: stop.signal }),
      pulls: new Map(),
      pushedAt: this.#context.client.clock.now() - DEBOUNCE,
    };
    const siblings = getOrSet(this.#watches, repository, () => new Map<string, Watch>()).set(key, watch);
    onAbort(stop.signal, () => {
      siblings.delete(key);
      if (siblings.size === 0) this.#watches.delete(repository);
    });
    return watch;
  }

  #appsOf(key: string): AppObject[] {
    return this.#context.apps.byIndex(byWatch, key) as AppObject[];
  }

  /** A namespace has one comment on a pull request, which is written with this App's `spec.forge`. */
  #firstApp(key: string): AppObject | undefined {
    return this.#appsOf(key).sort(byText(({ metadata }) => metadata.name))[0];
  }

  async #list(key: string): Promise<void> {
    const [owned, app] = [this.#context.shards.clientFor(key), this.#firstApp(key)];
    if (!owned || !app) return this.#existing(key)?.stop.abort();
    const watch = this.#existing(key) ?? this.#open(key, owned);
    const forge = await this.#forgeOf(watch.client, app);
    const { pulls, defaultBranch } = await forge.open(Math.max(watch.pushedAt, owned.clock.now() - POLL_INTERVAL));
    const { listed: before, pulls: known } = watch;
    const isAllNew = before?.defaultBranch !== defaultBranch || before?.app.spec.forge?.label !== app.spec.forge?.label;
    watch.listed = { forge, app, defaultBranch };

    for (const number of known.keys()) if (!pulls.some((pull) => pull.number === number)) known.delete(number);
    for (const pull of pulls) {
      const earlier = known.get(pull.number);
      known.set(pull.number, { pull, review: earlier?.review ?? new PullRequestReview(this.#context, this.#planner) });
      if (isAllNew || before?.forge !== forge || !equal(pull, earlier?.pull))
        this.#reviews.add(`${key} ${pull.number}`);
    }
    this.#lists.addAfter(key, POLL_INTERVAL, 'resync');
  }

  async #forgeOf(client: Client, app: AppObject): Promise<SharedForge> {
    const spec = app.spec.forge as ForgeSpec;
    const address = forgeAddressOf(spec, app.spec.source.git?.url ?? '');
    const token = requiredTextIn(await readSecret(asTenant(client, app), app, spec.secretRef), 'token');
    return this.#forges.get(
      hash('sha256', JSON.stringify([address, token]), 'base64'),
      () => new SharedForge(new ForgeClient(this.#http, address, token, this.#context.signal), client.clock),
    );
  }

  async #review(item: string): Promise<void> {
    const [key = '', number] = item.split(' ');
    const watch = this.#existing(key);
    const open = watch?.pulls.get(Number(number));
    if (!watch?.listed || !open || !this.#context.shards.clientFor(key)) return;
    const [{ pull, review }, { forge, app, defaultBranch }] = [open, watch.listed];
    const apps = this.#appsOf(key).filter(({ spec }) => {
      const ref = spec.source.git?.ref ?? 'HEAD';
      return pull.base === (ref === 'HEAD' ? defaultBranch : ref.replace(/^(refs\/)?heads\//, ''));
    });
    const owner = labelled(app.spec.forge?.label, app.metadata.namespace);
    await review.update({ forge, owner, pull, apps, client: watch.client, signal: watch.stop.signal });
    if (review.hasFailures) this.#reviews.addAfter(item, REPLAN_FAILED_AFTER, 'resync');
  }
}
