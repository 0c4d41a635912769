import type { IncomingMessage, RequestListener } from 'node:http';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { withTimeout } from '../base/async.ts';
import { onAbort, systemClock } from '../base/clock.ts';
import { getOrSet, listSome } from '../base/collections.ts';
import { messageOf } from '../base/errors.ts';
import { ApiError, hasStatus } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { InformerCache, InformerPool } from '../kube/informer-cache.ts';
import { NAMESPACES } from '../kube/resource.ts';
import type { EventHandler, SharedInformer } from '../kube/shared-informer.ts';
import { kindKey } from '../objects/identity.ts';
import { holdsSecrets } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Log } from './log.ts';
import { ReportedError, WorkQueue, type WorkQueueOptions } from './work-queue.ts';

export type MetricLabels = Readonly<Record<string, string>>;

interface Site {
  readonly handle: RequestListener;
  /** Whether the request came by the site's public address, at which the metrics are not shown. */
  readonly isPublic: (request: IncomingMessage) => boolean;
}

const DURATION_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120];
/** Well within the five seconds that an installed liveness probe allows. */
const ANSWER_TIMEOUT = 2000;
const MAX_SEEN = 64;

/** What the services of one process share: the log, the metrics, the informers and the health checks. */
export class Runtime {
  readonly log: Log;
  readonly registry: Registry;
  readonly informerPool: InformerPool;
  /** By path, what a service answers besides the probes and the metrics. */
  readonly routes = new Map<string, RequestListener>();
  /** Answers every other path. */
  site: Site | undefined;
  readonly #monitoredInformers = new Set<SharedInformer>();
  readonly #monitoredServers = new Set<Client>();
  readonly #collectors: Map<string, Set<() => Iterable<readonly [MetricLabels, number]>>>;
  readonly #readinessChecks = new Set<() => string[]>();
  #seen: KubeObject[] = [];

  /** A runtime with a `parent` shares its metrics and informers, but does not count in its health: it is one tenant's. */
  constructor(log: Log, parent?: Runtime) {
    this.log = log;
    this.registry = parent?.registry ?? new Registry();
    this.informerPool = parent?.informerPool ?? new InformerPool();
    this.#collectors = parent ? parent.#collectors : new Map();
    if (parent) return;
    this.gauge('process_resident_memory_bytes', 'Resident memory.', [], () => [[{}, process.memoryUsage.rss()]]);
    this.gauge('trueup_stale_watches', 'Watches that have lost contact with their API server.', [], () => [
      [{}, this.#staleWatches().length],
    ]);
  }

  /** A cache on the process's shared informers, each of which is monitored. It lasts as long as the client's signal. */
  informerCache(client: Client, handler: EventHandler = {}): InformerCache {
    const onAcquire = (informer: SharedInformer): void => this.monitorInformer(informer);
    return new InformerCache(client, { ...handler, onAcquire }, this.informerPool);
  }

  /** Logs the informer's failures, and counts it in the process's readiness, until it stops. */
  monitorInformer(informer: SharedInformer): void {
    if (this.#monitoredInformers.has(informer)) return;
    this.#monitoredInformers.add(informer);
    onAbort(informer.stopped, () => this.#monitoredInformers.delete(informer));
    let lastFailure: string | undefined;
    informer.addEventHandler({
      onSync: () => (lastFailure = undefined),
      onError: (error) => {
        if (lastFailure === messageOf(error)) return;
        lastFailure = messageOf(error);
        const fields = { watch: describeWatch(informer), error: lastFailure };
        this.log.write(hasStatus(error, 404) ? 'info' : 'warn', 'cannot watch', fields);
      },
    });
  }

  /** Keeps the latest Secrets that came to the process by some other way than an informer, for `cachedObjects`. */
  noteSeen(objects: readonly (KubeObject | undefined)[]): void {
    const secrets = objects.filter((object): object is KubeObject => object !== undefined && holdsSecrets(object));
    if (secrets.length > 0) this.#seen = [...this.#seen, ...secrets].slice(-MAX_SEEN);
  }

  /** Every object in the monitored informers, and those of `noteSeen`. */
  cachedObjects(): KubeObject[] {
    return [...[...this.#monitoredInformers].flatMap((informer) => informer.list()), ...this.#seen];
  }

  #staleWatches(informers: Iterable<SharedInformer> = this.#monitoredInformers): string[] {
    return [...informers]
      .filter((informer) => informer.isStale)
      .map(
        (informer) =>
          `the watch on ${describeWatch(informer)} is stale${informer.error ? `: ${messageOf(informer.error)}` : ''}`,
      );
  }

  /** Counts the client's API server in the process's health, until the client's signal is aborted. */
  monitorServer(client: Client): void {
    this.#monitoredServers.add(client);
    onAbort(client.signal, () => this.#monitoredServers.delete(client));
  }

  /**
   * The stale watches, but only if no server answers this process at all. A restart reads the credentials again and
   * makes new connections. It cures neither a refusal of one kind, nor one cluster of a fleet.
   */
  async livenessFailures(): Promise<string[]> {
    if (this.#staleWatches().length === 0) return [];
    const answers = [...this.#monitoredServers].map(async (client) => (await isAnswering(client)) || Promise.reject());
    return Promise.any(answers).then(
      () => [],
      () => this.#staleWatches(),
    );
  }

  /** Until `signal` is aborted, the process is unready whenever `check` returns a reason. */
  addReadinessCheck(check: () => string[], signal: AbortSignal | undefined): void {
    this.#readinessChecks.add(check);
    onAbort(signal, () => this.#readinessChecks.delete(check));
  }

  readinessFailures(informers?: Iterable<SharedInformer>): string[] {
    return [...this.#staleWatches(informers), ...[...this.#readinessChecks].flatMap((check) => check())];
  }

  /** Logs when the readiness checks begin and cease to fail, since a silent server causes no other entry. */
  async logOutages(signal: AbortSignal): Promise<never> {
    for (let wasOut = false; ; await systemClock.sleep(1000, signal)) {
      // A watch that is forbidden has been logged as that, and is no outage.
      const signs = this.readinessFailures([...this.#monitoredInformers].filter(({ error }) => !hasStatus(error, 403)));
      if (signs.length > 0 && !wasOut) this.log.write('warn', 'out of touch', { signs: listSome(signs, 3) });
      if (signs.length === 0 && wasOut) this.log.write('info', 'in touch again');
      wasOut = signs.length > 0;
    }
  }

  queue(name: string, options: WorkQueueOptions): WorkQueue {
    const retries = this.counter('workqueue_retries_total', 'Failures of work, each of which is tried again.', [
      'name',
    ]);
    const durations = this.histogram('workqueue_work_duration_seconds', 'How long work on one key took.', ['name']);
    const queue = new WorkQueue({
      ...options,
      handle: (key, queuedAt) => {
        const end = durations.startTimer({ name });
        return options.handle(key, queuedAt).finally(end);
      },
      onError: (key, error) => {
        retries.inc({ name });
        if (!(error instanceof ReportedError)) options.onError(key, error);
      },
    });
    const depth = () => [[{ name }, queue.depth] as const];
    this.gauge('workqueue_depth', 'Keys that are waiting for a worker.', ['name'], depth, options.signal);
    return queue;
  }

  counter(name: string, help: string, labelNames: readonly string[]): Counter {
    return (
      (this.registry.getSingleMetric(name) as Counter | undefined) ??
      new Counter({ name, help, labelNames, registers: [this.registry] })
    );
  }

  histogram(name: string, help: string, labelNames: readonly string[]): Histogram {
    return (
      (this.registry.getSingleMetric(name) as Histogram | undefined) ??
      new Histogram({ name, help, labelNames, buckets: DURATION_BUCKETS, registers: [this.registry] })
    );
  }

  /** `read` is called at each scrape, until `signal` is aborted. Several callers' values for the same labels add up. */
  gauge(
    name: string,
    help: string,
    labelNames: readonly string[],
    read: () => Iterable<readonly [MetricLabels, number]>,
    signal?: AbortSignal,
  ): void {
    const collectors = getOrSet(this.#collectors, name, () => {
      const all = new Set<typeof read>();
      const collect = (): void => {
        gauge.reset();
        for (const reading of all) for (const [labels, value] of reading()) gauge.inc(labels, value);
      };
      const gauge = new Gauge({ name, help, labelNames, collect, registers: [this.registry] });
      return all;
    });
    collectors.add(read);
    onAbort(signal, () => collectors.delete(read));
  }
}

/** Any answer counts, even a refusal, unless it is the credentials that are refused. */
async function isAnswering(client: Client): Promise<boolean | undefined> {
  const ask = async (signal: AbortSignal): Promise<boolean> => {
    await client
      .unlimited()
      .with({ signal, retryTimeout: 0 })
      .get(NAMESPACES, { name: 'default' }, { metadataOnly: true });
    return true;
  };
  return withTimeout(client.clock, ANSWER_TIMEOUT, client.signal, ask).catch(
    (error: unknown) => error instanceof ApiError && error.status !== 401,
  );
}

export function describeWatch({ resource, options: { namespace } }: SharedInformer): string {
  return kindKey(resource) + (namespace ? ` in ${namespace}` : '');
}
