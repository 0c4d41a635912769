// What is kept for each user between requests: their views of the clusters, and the rows of their apps.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import type { Impersonation } from '../../kube/auth/impersonation.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { ChangeListener } from '../../kube/read-cache.ts';
import { readSecret, RemoteClusters, type AppObject } from '../../server/index.ts';
import type { UiOptions } from '../options.ts';
import { AppList } from './app-list.ts';
import { ClusterView, WatchedCluster } from './cluster-view.ts';

const IDLE_LIMIT = 5 * 60_000;

interface ViewerEntry {
  readonly viewer: Viewer;
  readonly stop: AbortController;
  uses: number;
  timer?: NodeJS.Timeout;
}

export class Viewers {
  readonly options: UiOptions;
  readonly remotes: RemoteClusters;
  readonly #listeners = new Set<ChangeListener>();
  readonly #clusters = new Map<Cluster, WatchedCluster>();
  readonly #viewers = new Map<string, ViewerEntry>();

  constructor(options: UiOptions) {
    this.options = options;
    this.remotes = new RemoteClusters(options, options.home.client.timings);
  }

  /** With no `user`, the viewer has the process's own identity. It is forgotten once no task has used it for long. */
  async use<Result>(user: Impersonation | undefined, task: (viewer: Viewer) => Promise<Result>): Promise<Result> {
    const key = JSON.stringify(user ?? null);
    const entry = getOrSet(this.#viewers, key, (): ViewerEntry => {
      const stop = childController(this.options.signal);
      return { viewer: new Viewer(this, user, stop.signal), stop, uses: 0 };
    });
    entry.uses++;
    clearTimeout(entry.timer);
    try {
      return await task(entry.viewer);
    } finally {
      const forget = (): unknown => this.#viewers.delete(key) && entry.stop.abort();
      if (--entry.uses === 0) entry.timer = setTimeout(forget, IDLE_LIMIT).unref();
    }
  }

  /** `listener` hears of every change in every cluster, also of objects that its user may not see. */
  onChange(signal: AbortSignal, listener: ChangeListener): void {
    this.#listeners.add(listener);
    onAbort(signal, () => this.#listeners.delete(listener));
  }

  readonly announce: ChangeListener = (objects) => {
    for (const listener of this.#listeners) listener(objects);
  };

  async watched(context: string | undefined): Promise<WatchedCluster> {
    const { home, contexts, signal } = this.options;
    const isHome = context === undefined || context === home.context;
    if (!isHome && !contexts?.names.includes(context))
      throw new TrueupError({ code: 'ContextNotFound', message: `the context "${context}" does not exist` });
    const cluster = isHome || !contexts ? home : await contexts.connect(context);
    return getOrSet(this.#clusters, cluster, () => new WatchedCluster(cluster, signal, this.announce));
  }
}

export class Viewer {
  readonly options: UiOptions;
  readonly #viewers: Viewers;
  readonly #user: Impersonation | undefined;
  readonly #signal: AbortSignal;
  readonly #views = new Map<Cluster, ClusterView>();
  readonly #lists = new Map<ClusterView, AppList>();

  constructor(viewers: Viewers, user: Impersonation | undefined, signal: AbortSignal) {
    [this.options, this.#viewers, this.#user, this.#signal] = [viewers.options, viewers, user, signal];
  }

  async view(context: string | undefined): Promise<ClusterView> {
    const watched = await this.#viewers.watched(context);
    if (!this.#user) return watched.own;
    return getOrSet(this.#views, watched.cluster, () => new ClusterView(watched, this.#user, this.#signal));
  }

  /** An App's other clusters are open to whoever may read their credentials, and so could use them anyway. */
  async remoteView(home: ClusterView, app: AppObject, context: string | undefined): Promise<ClusterView> {
    const ref = app.spec.kubeConfig?.secretRef ?? { name: '' };
    const secret = await readSecret(home.cached.client, app, ref);
    const cluster = await this.#viewers.remotes.open(secret, ref.key, this.#signal)(context);
    return getOrSet(this.#views, cluster, () => new WatchedCluster(cluster, this.#signal, this.#viewers.announce).own);
  }

  appsIn(view: ClusterView): AppList {
    return getOrSet(this.#lists, view, () => {
      const list = new AppList(view, this.options.namespace);
      this.#viewers.onChange(this.#signal, (objects) => list.noteChange(objects));
      return list;
    });
  }

  onChange(signal: AbortSignal, listener: ChangeListener): void {
    this.#viewers.onChange(signal, listener);
  }
}
