// Fetches each source once for all that name it with the same credentials. See docs/reference/server-sources.md.

import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { childController, inBackground, scoped, untilAborted } from '../../base/async.ts';
import { describeDuration, systemClock } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';
import { problemsOf, TrueupError, withTexts, type Problem } from '../../base/errors.ts';
import { TlsClient } from '../../kube/transport/tls/client.ts';
import type { Scrub } from '../../objects/redact.ts';
import { FairLimiter, type Runtime } from '../../runtime/index.ts';
import type { SourceLimits } from '../../sources/index.ts';
import type { SourceSpec } from '../api/types.ts';
import { checkHost } from '../hosts.ts';
import type { ServerOptions } from '../options.ts';
import { chartServerOf, openCharts } from './chart.ts';
import { credentialsIn } from './credentials.ts';
import { DiskMonitor, toEvict } from './disk-limit.ts';
import { gitServerOf, openGit } from './git.ts';
import { openArtifacts, registryOf } from './oci.ts';
import type { RemoteOptions, SourceRemote } from './remote.ts';
import { repositoryIdOf } from './repository-id.ts';
import { createRootFolder, type RootFolder } from './root-folder.ts';
import { SharedSource } from './shared-source.ts';
import type { SnapshotHandler, SourceLocator, Sources, SourceSnapshot, SourceSubscription } from './types.ts';

interface CacheLimits extends SourceLimits {
  readonly measureInterval: number;
  /** How long a source that was evicted while in use is not fetched. */
  readonly evictionTime: number;
}

const LIMITS: CacheLimits = {
  measureInterval: 5000,
  evictionTime: 10 * 60_000,
  timeout: 2 * 60_000,
  repositoryBytes: 512 * 2 ** 20,
  treeBytes: 512 * 2 ** 20,
  treeEntries: 100_000,
};
/** A source that nobody uses is kept a little, since an App that is edited subscribes again. */
const [IDLE_TIME, MOST_IDLE] = [5 * 60_000, 16];
const LONGEST_MESSAGE = 2000;

interface Address {
  readonly kind: 'git' | 'oci' | 'chart';
  readonly url: string;
  readonly server: URL;
  readonly ref: string;
  readonly open: (options: RemoteOptions) => Promise<SourceRemote>;
}

export class SourceCache implements Sources {
  /** Resolves once the signal has been aborted and the temporary folder removed. */
  readonly stopped: Promise<void>;
  readonly #runtime: Runtime;
  readonly #options: ServerOptions;
  readonly #signal: AbortSignal;
  readonly #limits: CacheLimits;
  readonly #systemTls: TlsClient;
  readonly #limiter = new FairLimiter({ clock: systemClock, slots: 8, patience: 500 });
  /** By `repositoryIdOf`, and then by the kind, the exact URL and the credentials. */
  readonly #sources = new Map<string, Map<string, SharedSource>>();
  readonly #running = new Set<Promise<void>>();
  /** What drops each source that nobody uses, oldest first. */
  readonly #idle = new Map<SharedSource, { readonly timer: NodeJS.Timeout; readonly drop: () => void }>();
  /** The sources, by their folders. */
  readonly #folders = new Map<string, SharedSource>();
  #root: Promise<RootFolder> | undefined;
  #disk: DiskMonitor | undefined;

  constructor(runtime: Runtime, options: ServerOptions, signal: AbortSignal, limits: Partial<CacheLimits> = {}) {
    this.#runtime = runtime;
    this.#options = options;
    this.#signal = childController(signal).signal;
    this.#limits = { ...LIMITS, ...limits };
    this.#systemTls = new TlsClient({ env: options.variables, roots: () => undefined });
    this.stopped = untilAborted(signal).then(async () => {
      for (const { timer } of this.#idle.values()) clearTimeout(timer);
      await Promise.all(this.#running);
      await this.#root?.then((root) => root.remove()).catch(() => {});
    });
  }

  subscribe(
    locator: SourceLocator,
    interval: number,
    handler: SnapshotHandler,
    signal: AbortSignal,
  ): SourceSubscription {
    if (signal.aborted || this.#signal.aborted) return { refresh: async () => {} };
    try {
      const address = addressOf(locator.source);
      checkHost(this.#options.allowedHosts, 'source', address.server);
      return this.#sourceFor(address, locator).subscribe(address.ref, { locator, interval, handler, signal });
    } catch (error) {
      const told = Promise.resolve().then(() => (signal.aborted ? undefined : handler.onError(problemsOf(error))));
      return { refresh: () => told };
    }
  }

  refreshRepository(id: string): void {
    for (const source of this.#sources.get(id)?.values() ?? []) source.refreshAll();
  }

  withSnapshot<Result>(
    locator: SourceLocator,
    signal: AbortSignal,
    task: (snapshot: SourceSnapshot) => Promise<Result>,
  ): Promise<Result> {
    return scoped(signal, async (scope) => {
      const heard: { snapshot?: SourceSnapshot; problems?: readonly Problem[] } = {};
      const handler: SnapshotHandler = {
        onSnapshot: (snapshot) => (heard.snapshot = snapshot),
        onError: (problems) => (heard.problems = problems),
      };
      await this.subscribe(locator, Infinity, handler, scope).refresh();
      scope.throwIfAborted();
      this.#signal.throwIfAborted();
      if (!heard.snapshot) throw new TrueupError(heard.problems ?? []);
      return task(heard.snapshot);
    });
  }

  #sourceFor({ kind, url, open }: Address, locator: SourceLocator): SharedSource {
    const credentials = credentialsIn(locator.credentials);
    const [id, key] = [repositoryIdOf(url), `${kind} ${credentials.fingerprint} ${url}`];
    const siblings = getOrSet(this.#sources, id, () => new Map<string, SharedSource>());
    const existing = siblings.get(key);
    if (existing) return existing;

    const [{ variables, allowedHosts }, limits] = [this.#options, this.#limits];
    const checkUrl = (other: URL): void => checkHost(allowedHosts, 'source', other);
    const help = 'Times that a source was polled for changes.';
    const fetches = this.#runtime.counter('trueup_source_fetches_total', help, ['kind', 'result']);
    const folder = inBackground(this.#newFolder());
    const source: SharedSource = new SharedSource({
      folder,
      open: (own) => open({ ...own, url, credentials, variables, systemTls: this.#systemTls, limits, checkUrl }),
      limiter: this.#limiter,
      log: this.#runtime.log,
      signal: this.#signal,
      problemsOf: (error) => problemsOf(error).map((problem) => presentable(problem, credentials.scrub)),
      onFetch: (result) => fetches.inc({ kind, result }),
      onWrite: () => this.#disk?.onWrite(),
      onIdle: () =>
        this.#dropLater(source, () => {
          siblings.delete(key);
          if (siblings.size === 0) this.#sources.delete(id);
        }),
    });
    siblings.set(key, source);
    void inBackground(
      folder.then(async (path) => {
        this.#folders.set(path, source);
        await source.stopped;
        this.#folders.delete(path);
      }),
    );
    this.#running.add(source.stopped);
    void source.stopped.then(() => this.#running.delete(source.stopped));
    return source;
  }

  async #newFolder(): Promise<string> {
    const { path: root } = await (this.#root ??= createRootFolder(this.#options.variables.TMPDIR || tmpdir()));
    this.#disk ??= new DiskMonitor(root, {
      interval: this.#limits.measureInterval,
      env: this.#options.variables,
      log: this.#runtime.log,
      signal: this.#signal,
      onSizes: (sizes) => this.#keepWithinDisk(sizes),
    });
    return mkdtemp(join(root, 'source-'));
  }

  #keepWithinDisk(sizes: ReadonlyMap<string, number>): void {
    const { maxSourceDisk } = this.#options;
    const users = [...this.#folders]
      .filter(([, source]) => !source.isBeingEvicted)
      .map(([folder, source]) => ({ source, namespaces: source.namespaces, bytes: sizes.get(folder) ?? 0 }));
    for (const { source, namespaces, bytes } of toEvict(users, maxSourceDisk)) {
      const duration = namespaces.size > 0 ? this.#limits.evictionTime : 0;
      const message = `the server's disk for sources is full, and this source is the largest of the namespace that takes the most`;
      const hint = `it is fetched again after ${describeDuration(duration)}; make it smaller, or ask whoever runs the server`;
      source.evict(new TrueupError({ code: 'LimitExceeded', message, hint }), duration);
      if (duration > 0)
        this.#runtime.log.write('warn', 'source evicted', { namespaces: [...namespaces].join(), bytes });
    }
  }

  #dropLater(source: SharedSource, forget: () => void): void {
    if (this.#signal.aborted) return;
    const cancel = (): void => {
      clearTimeout(this.#idle.get(source)?.timer);
      this.#idle.delete(source);
    };
    const drop = (): void => {
      cancel();
      if (!source.isIdle) return;
      forget();
      source.close();
    };
    cancel();
    this.#idle.set(source, { timer: setTimeout(drop, IDLE_TIME), drop });
    const [oldest] = this.#idle.values();
    if (this.#idle.size > MOST_IDLE) oldest?.drop();
  }
}

function addressOf({ git, oci, chart }: SourceSpec): Address {
  if (git) return { kind: 'git', url: git.url, server: gitServerOf(git.url), ref: git.ref ?? 'HEAD', open: openGit };
  if (oci)
    return { kind: 'oci', url: oci.url, server: registryOf(oci.url), ref: oci.ref ?? 'latest', open: openArtifacts };
  if (chart) {
    const [url, ref] = [chart.repository, JSON.stringify([chart.name, chart.version ?? '*'])];
    return { kind: 'chart', url, server: chartServerOf(url), ref, open: openCharts };
  }
  throw new TrueupError({ code: 'InvalidSource', message: 'a source needs one of git, oci and chart' });
}

/** A remote's answer may repeat the login, and be of any length. Git and the system name the server's folders. */
function presentable(problem: Problem, scrub: Scrub): Problem {
  const clean = (text: string): string =>
    scrub(text)
      .replace(/(?<![^\s'"])[^\s'"]*\/trueup-sources-\w+(\/source-\w+)?(\/tree-\d+\/checkout)?/g, '.')
      .slice(0, LONGEST_MESSAGE);
  return withTexts(problem, clean);
}
