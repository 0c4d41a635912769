// Lets code that was written to read once run again at every change, at no cost to the API server. Each collection
// that it lists gets an informer. Many users can share those, since each read is first checked against its user's rights.

import { deferred, inBackground, withTimeout } from '../base/async.ts';
import { onAbort } from '../base/clock.ts';
import { getOrSet } from '../base/collections.ts';
import { own } from '../objects/data/values.ts';
import { kindKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { AccessReviews } from './access-review.ts';
import type { CachedReads, LeaseCheck, Selection } from './cached-reads.ts';
import type { Client, NamespacedName } from './client.ts';
import { checkLease } from './heartbeat.ts';
import type { IndexFunc } from './indexer.ts';
import { listAndWatch, type ListWatcher } from './reflector.ts';
import type { Resource } from './resource.ts';
import { SharedInformer } from './shared-informer.ts';

/** Is called with the old and the new state of an object, or with none if anything may have changed. */
export type ChangeListener = (objects: readonly KubeObject[]) => void;

interface Collection {
  readonly informer: SharedInformer;
  /** Resolves once the first list is stored, or has failed. */
  readonly started: Promise<void>;
  readonly release: () => void;
  usedAt: number;
}

const IDLE_LIMIT = 5 * 60_000;
/** A Lease that is in doubt is watched for seconds. Until that ends it counts as it did before, or else as renewed. */
const LEASE_PATIENCE = 250;
const LABEL_TERM = /^([\w./-]+)(?:=([\w.-]+))?$/;

/** The informers of one cluster, which last until they have been idle for long, or the client's signal is aborted. */
export class ReadCache {
  readonly #client: Client;
  readonly #rights: AccessReviews;
  readonly #onChange: ChangeListener;
  /** By kind and version, and then by selection. */
  readonly #collections = new Map<string, Map<string, Collection>>();
  readonly #indexes = new Map<string, IndexFunc>();

  constructor(client: Client, onChange: ChangeListener) {
    [this.#client, this.#rights, this.#onChange] = [client, new AccessReviews(client), onChange];
    const sweeper = setInterval(() => this.#releaseUnusedSince(client.clock.now() - IDLE_LIMIT), IDLE_LIMIT).unref();
    onAbort(client.signal, () => {
      clearInterval(sweeper);
      this.#releaseUnusedSince(Infinity);
    });
  }

  /** For one user's client. What the user may not list is left to the server, which then words the refusal. */
  readsFor(user: Client, rights: AccessReviews): CachedReads {
    return {
      list: async (resource, selection) =>
        (await rights.allowsListing(resource, selection.namespace)) ? this.#list(resource, selection) : undefined,
      get: async (resource, name) => {
        const object = this.#get(resource, name);
        return object && (await rights.allowsListing(resource, name.namespace)) ? object : undefined;
      },
      checkLease: leaseChecker(user, () => this.#onChange([])),
    };
  }

  async #list(resource: Resource, selection: Selection): Promise<KubeObject[] | undefined> {
    const terms = selection.labelSelector?.split(',').map((term) => LABEL_TERM.exec(term)) ?? [];
    const [valued, another] = terms.filter((term) => term?.[2] !== undefined);
    if (terms.includes(null) || another || !resource.verbs.includes('watch')) return undefined;
    const namespace = (resource.namespaced && selection.namespace) || undefined;
    // One informer serves every value of a label, in every namespace. Without a selector, that would be too many objects.
    const labelSelector = terms.map((term) => term?.[1]).join() || undefined;
    const { fieldSelector, metadataOnly = false } = selection;
    for (const where of (labelSelector ?? fieldSelector) ? new Set([undefined, namespace]) : [namespace]) {
      if (!(await this.#mayWatch(resource, where))) continue;
      const collection = this.#collection(resource, { namespace: where, labelSelector, fieldSelector, metadataOnly });
      await collection.started;
      const { informer } = collection;
      if (!isCurrent(informer)) return undefined;
      const objects = valued ? informer.byIndex(this.#indexOf(valued[1] ?? ''), valued[2] ?? '') : informer.list();
      return where === namespace ? objects : objects.filter(({ metadata }) => metadata.namespace === namespace);
    }
    return undefined;
  }

  #get(resource: Resource, name: NamespacedName): KubeObject | undefined {
    for (const { informer } of this.#collections.get(keyOf(resource))?.values() ?? []) {
      const object = !informer.options.metadataOnly && isCurrent(informer) && informer.get(name);
      if (object) return object;
    }
    return undefined;
  }

  async #mayWatch(resource: Resource, namespace: string | undefined): Promise<boolean> {
    const verb = 'watch';
    const [mayList, mayWatchAll] = await Promise.all([
      this.#rights.allowsListing(resource, namespace),
      this.#rights.allows({ verb, resource }),
    ]);
    return mayList && (mayWatchAll || this.#rights.allows({ verb, resource, namespace }));
  }

  #collection(resource: Resource, selection: Selection): Collection {
    this.#client.signal?.throwIfAborted();
    const ofKind = getOrSet(this.#collections, keyOf(resource), () => new Map<string, Collection>());
    const collection = getOrSet(ofKind, JSON.stringify(selection), () => this.#start(resource, selection));
    collection.usedAt = this.#client.clock.now();
    return collection;
  }

  #start(resource: Resource, { fieldSelector, ...options }: Selection): Collection {
    const listWatcher: ListWatcher = (client, _, given, store) =>
      listAndWatch(client, resource, { ...given, fieldSelector }, store);
    const informer = new SharedInformer(this.#client, resource, options, listWatcher);
    const started = deferred();
    let hasFailed = false;
    onAbort(informer.stopped, () => started.resolve());
    const release = informer.retain({
      onChange: (object, old) => this.#onChange([old ?? [], object ?? []].flat()),
      onSync: () => {
        started.resolve();
        // Whoever has asked the server meanwhile may have missed a change.
        if (hasFailed && informer.isServed) this.#onChange([]);
      },
      onError: () => {
        hasFailed = true;
        started.resolve();
      },
    });
    return { informer, started: started.promise, release, usedAt: 0 };
  }

  #indexOf(label: string): IndexFunc {
    return getOrSet(this.#indexes, label, () => (object) => [String(own(object.metadata.labels, label))]);
  }

  #releaseUnusedSince(time: number): void {
    for (const ofKind of this.#collections.values())
      for (const [key, { usedAt, release }] of ofKind) if (usedAt < time && ofKind.delete(key)) release();
  }
}

function keyOf(resource: Resource): string {
  return `${kindKey(resource)}/${resource.version}`;
}

function isCurrent({ hasSynced, error, isStale }: SharedInformer): boolean {
  return hasSynced && !error && !isStale;
}

/** Many apps share one Lease, and a process that has died must not hold up the news about the others. */
function leaseChecker(client: Client, onChange: () => void): CachedReads['checkLease'] {
  const { clock, timings, signal } = client;
  const checks = new Map<string, { until: number; last: LeaseCheck; answer: Promise<LeaseCheck> }>();
  return (name) => {
    const key = `${name.namespace}/${name.name}`;
    const known = checks.get(key);
    if (known && clock.now() < known.until) return known.answer;
    const before = known?.last ?? { isRenewed: true, renewTime: undefined };
    const checking = inBackground(checkLease(client, name));
    const answer = withTimeout(clock, LEASE_PATIENCE, signal, () => checking).then((result) => result ?? before);
    const check = { until: Infinity, last: before, answer };
    checks.set(key, check);
    checking.then(
      (last) => {
        // A process that was dead is asked about again soon, since its return is announced by no change of the Lease.
        const until = clock.now() + (last.isRenewed ? timings.staleAfter : LEASE_PATIENCE);
        checks.set(key, { until, last, answer: Promise.resolve(last) });
        if (last.isRenewed !== before.isRenewed) onChange();
      },
      () => Object.assign(check, { until: clock.now() + timings.staleAfter, answer: checking }),
    );
    return answer;
  };
}
