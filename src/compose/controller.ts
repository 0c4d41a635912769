// One running controller: its informers, its work queue, and what it reports about each parent.

import { childController, inBackground, limiter } from '../base/async.ts';
import { getOrSet, listSome } from '../base/collections.ts';
import { describeProblem, describeRef, messageOf } from '../base/errors.ts';
import { ensureCrd } from '../engine/index.ts';
import { ApiError } from '../kube/api-error.ts';
import type { NamespacedName } from '../kube/client.ts';
import type { KindRule, ResolveKind } from '../kube/kind-resolver.ts';
import { isNewVersion, type InformerOptions } from '../kube/shared-informer.ts';
import { equal } from '../objects/data/values.ts';
import { isBuiltInGroup, kindKey, objectKey, parseRefKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  describeWatch,
  ReportedError,
  type EventRecorder,
  type Log,
  type Rate,
  type Runtime,
  type WorkQueue,
} from '../runtime/index.ts';
import { invalidController, keepsRevisions, type ControllerDefinition, type HookContext } from './definition.ts';
import { EventMapper } from './event-mapper.ts';
import { credentialReader } from './hooks/credentials.ts';
import { ThrottledError } from './hooks/errors.ts';
import { hookMetrics } from './hooks/metrics.ts';
import { syncedInformer } from './informers.ts';
import { CONTROLLER_REVISIONS, METACONTROLLER_API } from './metacontroller/api.ts';
import { NamespaceWatch } from './namespaces.ts';
import { ParentState, ParentSync, type ReconcileContext, type WatchedRule } from './reconcile/context.ts';
import { reconcileParent, type ParentReport } from './reconcile/parent.ts';
import { RelatedObjects } from './related.ts';

export interface ControllerSettings {
  /** If set, nothing outside this namespace is read or written. */
  readonly namespace?: string | undefined;
  /** For each controller. */
  readonly workers?: number | undefined;
  /** Milliseconds between two syncs of every parent. */
  readonly resyncInterval?: number | undefined;
  /** The longest pause, in milliseconds, between two attempts to start a controller. */
  readonly retryInterval?: number | undefined;
  readonly eventRate: Partial<Rate>;
  readonly hosts: HookContext['hosts'];
}

/** What all the controllers of a process share. */
export interface ManagerContext
  extends ControllerSettings, Pick<ReconcileContext, 'client' | 'strategy' | 'dependents' | 'revisionNamespace'> {
  readonly runtime: Runtime;
  readonly informerOptions: InformerOptions;
  readonly resolve: ResolveKind;
  readonly events: EventRecorder;
  /** The leader's Lease, under an election. */
  readonly lease?: NamespacedName | undefined;
}

/** Metacontroller's default. Most webhooks are small servers that can queue only a few connections. */
const DEFAULT_PARENTS_IN_HOOKS = 5;
/** With those whose hook has answered, and that only wait for their writes. */
const DEFAULT_PARENTS_IN_PROGRESS = 32;
const DEFAULT_RESYNC_INTERVAL = 30 * 60_000;
const MAX_WARNINGS = 100;
const MAX_CONCURRENT_REQUESTS = 64;
/** The queue retries a failed sync, so a failing request need not hold its worker for long. */
const REQUEST_RETRY_TIMEOUT = 3000;
/** A sync that is due again later than this waits behind those that a change has asked for. */
const URGENT_REQUEUE = 1000;

export class ParentController {
  /** The error message of each parent whose last sync failed, by key. */
  readonly failures = new Map<string, string>();
  readonly #manager: ManagerContext;
  readonly #definition: ControllerDefinition;
  readonly #log: Log;
  readonly #onFailuresChanged: () => void;
  readonly #stop: AbortController;
  readonly #mapper: EventMapper;
  readonly #parents = new Map<string, ParentState>();
  readonly #warned = new Set<string>();
  #context: ReconcileContext | undefined;
  #queue: WorkQueue | undefined;

  constructor(manager: ManagerContext, definition: ControllerDefinition, onFailuresChanged: () => void) {
    this.#definition = definition;
    this.#manager = manager;
    this.#log = manager.runtime.log.with({ controller: definition.name });
    this.#onFailuresChanged = onFailuresChanged;
    this.#stop = childController(manager.client.signal);
    this.#mapper = new EventMapper(definition);
  }

  /** Why the server refuses to show some parents or children, whose changes therefore go unnoticed. */
  get watchError(): string | undefined {
    const refused = this.#context?.cache.informers().find(({ error }) => error instanceof ApiError);
    return refused && `${describeWatch(refused)} cannot be watched: ${messageOf(refused.error)}`;
  }

  /** Starts the informers, and syncs nothing yet. `stop` must be called even if this fails. */
  async prepare(): Promise<void> {
    const definition = this.#definition;
    const { runtime, informerOptions, resolve, namespace, hosts } = this.#manager;
    const { signal } = this.#stop;
    const watchClient = this.#manager.client.with({ signal });
    const client = watchClient.with({ retryTimeout: REQUEST_RETRY_TIMEOUT, limit: limiter(MAX_CONCURRENT_REQUESTS) });
    const enqueue = (key: string): void => this.#queue?.add(key);
    for (const crd of definition.crds) {
      // The CRD of ControllerRevisions may be Metacontroller's own, which must not be overwritten.
      const when = crd.metadata.name.endsWith(CONTROLLER_REVISIONS.group) ? 'if missing' : 'if changed';
      if (await ensureCrd(client, crd, when)) this.#log.write('info', 'CRD applied', { object: crd.metadata.name });
    }

    const namespaces = new NamespaceWatch(watchClient, runtime.informerPool, namespace, (name) =>
      this.#mapper.forNamespace(name).forEach(enqueue),
    );
    const cache = runtime.informerCache(watchClient, {
      onChange: (object, old, informer) =>
        isNewVersion(object, old) && this.#mapper.forEvent(object, old, informer).forEach(enqueue),
      onError: () => this.#context && this.#onFailuresChanged(),
    });
    const watch = async <Rule extends KindRule>(rule: Rule): Promise<WatchedRule<Rule>> => {
      const resource = await resolve(rule);
      return { ...rule, resource, informer: await syncedInformer(cache, resource, informerOptions) };
    };
    const [parents, children, revisions] = await Promise.all([
      Promise.all(definition.parents.map(watch)),
      Promise.all(definition.children.map(watch)),
      keepsRevisions(definition)
        ? watch({ apiVersion: METACONTROLLER_API, resource: CONTROLLER_REVISIONS.plural })
        : undefined,
    ]);
    for (const rule of parents) {
      const { resource } = rule;
      if (definition.kind === 'CompositeController' && !resource.hasStatus && !isBuiltInGroup(resource.group))
        throw invalidController(`${kindKey(resource)} has no status subresource`, {
          hint: 'add `subresources: {status: {}}` to its CRD',
        });
      this.#mapper.rules.set(kindKey(resource), rule);
    }
    for (const { informer } of revisions ? [...children, revisions] : children) this.#mapper.owned.add(informer);

    const credentialSources = new Map<string, KubeObject>();
    const credential = credentialReader(client, runtime.informerPool, {
      onRotated: () => this.#queue?.retryFailed(),
      onRead: (source) => credentialSources.set(objectKey(source), source),
    });
    const hooks = definition.hooks({ signal, credential, hosts, observe: hookMetrics(runtime, definition, signal) });
    const { customize: hook } = hooks;
    const related = hook && new RelatedObjects({ ...this.#manager, client: watchClient, signal, hook, enqueue });
    const watches = { cache, namespaces, children, related, revisions: revisions?.informer };
    const credentialSecrets = () => credentialSources.values();
    this.#context = { ...this.#manager, ...watches, definition, hooks, credentialSecrets, client, signal };
  }

  start(): void {
    const { kind, name, resyncPeriodSeconds } = this.#definition;
    const { runtime, client, resyncInterval = DEFAULT_RESYNC_INTERVAL } = this.#manager;
    const workers = this.#manager.workers ?? this.#definition.workers;
    const { signal } = this.#stop;
    const queue = (this.#queue = runtime.queue(`${kind}-${name}`, {
      workers: workers ?? DEFAULT_PARENTS_IN_HOOKS,
      mostInProgress: workers ?? DEFAULT_PARENTS_IN_PROGRESS,
      clock: client.clock,
      signal,
      firstBackoff: 5,
      longestBackoff: 1_000_000,
      handle: (key, queuedAt) => this.#reconcile(key, queuedAt),
      onError: (key, error) =>
        this.#log.write('error', 'sync failed', { object: describeRef(parseRefKey(key)), error: messageOf(error) }),
    }));
    const labels = { controller_name: name, controller_type: kind };
    const read = () => [[labels, this.failures.size] as const];
    runtime.gauge(
      'trueup_controller_failing_parents',
      'Parents whose last sync failed.',
      Object.keys(labels),
      read,
      signal,
    );
    const period = Math.min(resyncInterval, Math.max(resyncPeriodSeconds ?? Infinity, 1) * 1000);
    const resyncForever = async (): Promise<never> => {
      for (; ; await client.clock.sleep(period, signal))
        for (const key of this.#mapper.managedParents()) queue.add(key, 'resync');
    };
    void inBackground(resyncForever());
  }

  /** Waits for the syncs in progress. Children and finalizers stay in the cluster. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#queue?.untilIdle();
  }

  async #reconcile(key: string, queuedAt: number): Promise<void> {
    const context = this.#context as ReconcileContext;
    const ref = parseRefKey(key);
    const rule = this.#mapper.rules.get(kindKey(ref));
    const parent = rule?.informer.get(ref);
    const isManaged = rule && parent && this.#mapper.isManaged(rule, parent);
    if (!isManaged || this.#parents.get(key)?.uid !== parent.metadata.uid) this.#forget(key);
    if (!isManaged) return;

    const state = getOrSet(this.#parents, key, () => new ParentState(parent.metadata.uid));
    const sync = new ParentSync(context, rule, parent, state, queuedAt);
    let report: ParentReport;
    try {
      report = await reconcileParent(sync, () => this.#queue?.freeWorker(key));
    } catch (error) {
      if (!(error instanceof ThrottledError)) throw error;
      return this.#queue?.addAfter(key, error.delay);
    }
    this.#mapper.recordSync(key, parent, sync.nameConflicts);
    // An object that held a child's name may have gone during the sync, when its event could not yet be mapped.
    const isNameFreed = sync.nameConflicts.map(parseRefKey).some((child) => !context.cache.get(child, child));
    const delay = isNameFreed ? 0 : sync.requeueDelay;
    if (delay < Infinity) this.#queue?.addAfter(key, delay, delay > URGENT_REQUEUE ? 'resync' : 'change');
    this.#report(key, sync, report);
    if (report.problems.length > 0) throw new ReportedError();
  }

  #forget(key: string): void {
    if (!this.#parents.delete(key)) return;
    const { related, hooks } = this.#context as ReconcileContext;
    related?.forget(key);
    for (const hook of [hooks.sync, hooks.finalize, hooks.customize]) hook?.forget?.(key);
    this.#queue?.forget(key);
    if (this.failures.delete(key)) this.#onFailuresChanged();
  }

  #report(key: string, sync: ParentSync, { problems, warnings, events }: ParentReport): void {
    const { parent, state, writes, hadConflict } = sync;
    const { events: recorder } = this.#manager;
    const about = { parent: describeRef(parseRefKey(key)) };
    for (const { action, object, fields } of writes)
      this.#log.write('info', `child ${action}d`, {
        object: describeRef(object),
        ...about,
        paths: fields.length > 0 ? listSome(fields, 10) : undefined,
      });
    for (const warning of warnings)
      if (this.#warned.size < MAX_WARNINGS && this.#warned.size < this.#warned.add(warning.message).size)
        this.#log.write('warn', 'warning', { ...about, problems: [warning] });
    // A hook returns the same events at every sync. Only new ones are recorded, so a parent at rest costs no request.
    for (const event of events ?? [])
      if (!state.events.some((earlier) => equal(earlier, event)))
        recorder.record(parent, event.type ?? 'Normal', event.reason, event.message);
    state.events = events ?? state.events;

    const failure = problems.length > 0 ? listSome(problems.map(describeProblem), 5) : undefined;
    if (failure) recorder.record(parent, 'Warning', 'SyncError', failure);
    if (failure === this.failures.get(key) || (hadConflict && !failure)) return;
    if (failure) this.failures.set(key, failure);
    else this.failures.delete(key);
    this.#log.write(failure ? 'error' : 'info', failure ? 'sync failed' : 'sync recovered', {
      object: about.parent,
      problems: failure && problems.slice(0, 20),
    });
    this.#onFailuresChanged();
  }
}
