// One running controller: its watches, its queue, and the account of its parents.

import { childController, limiter } from '../base/async.ts';
import { getOrSet, listSome } from '../base/collections.ts';
import { describeProblem, describeRef, messageOf, TrueupError } from '../base/errors.ts';
import type { ChildStrategy } from '../engine/resource/children/types.ts';
import { ensureCrd } from '../engine/resource/ensure.ts';
import type { Client } from '../kube/client.ts';
import type { ResolveKind } from '../kube/kind-resolver.ts';
import { equal } from '../objects/data/values.ts';
import { isBuiltInGroup, kindKey, parseRefKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import type { EventRecorder } from '../runtime/events.ts';
import type { Log } from '../runtime/log.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { ReportedError, type WorkQueue } from '../runtime/work-queue.ts';
import type { Caches, OnChange } from './caches.ts';
import { keepsRevisions, type ControllerDefinition, type HookContext, type KindRule } from './definition.ts';
import type { HookEvent } from './hooks/response.ts';
import { credentialReader } from './hooks/credentials.ts';
import { hookMetrics } from './hooks/metrics.ts';
import { ThrottledError } from './hooks/webhook.ts';
import { METACONTROLLER_API, CONTROLLER_REVISIONS } from './metacontroller/api.ts';
import { ParentReconciler, type ReconcileResult } from './reconcile/parent.ts';
import { ParentState, type WatchedRule, type ReconcileContext } from './reconcile/context.ts';
import { RelatedObjects } from './related.ts';
import { EventMapper } from './event-mapper.ts';

export interface ControllerSettings {
  /** Nothing outside it is read or written. */
  readonly namespace: string | undefined;
  /** Where a cluster-scoped parent's revisions are made. */
  readonly revisionNamespace: string;
  readonly strategy: ChildStrategy;
  readonly workers: number | undefined;
  readonly resyncInterval: number;
  readonly hosts: HookContext['hosts'];
}

/** What all the controllers of a process share. */
export interface ManagerContext extends ControllerSettings {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly caches: Caches;
  readonly resolve: ResolveKind;
  readonly events: EventRecorder;
}

/** Most webhooks are small servers that take one connection at a time, and keep only a few waiting. */
const WORKERS = 5;
const MAX_WARNINGS = 100;
const MAX_CONCURRENT_REQUESTS = 64;
/** The queue tries again, so a request need not hold its worker for long. */
const REQUEST_RETRY_TIMEOUT = 3000;

interface TrackedParent {
  readonly uid: string | undefined;
  readonly state: ParentState;
  events: readonly HookEvent[];
}

export class ParentController {
  readonly definition: ControllerDefinition;
  /** Why each failing parent fails, by key. */
  readonly failures = new Map<string, string>();
  readonly #manager: ManagerContext;
  readonly #log: Log;
  readonly #onFailuresChanged: () => void;
  readonly #stop: AbortController;
  readonly #mapper: EventMapper;
  readonly #parents = new Map<string, TrackedParent>();
  readonly #warned = new Set<string>();
  #context: ReconcileContext | undefined;
  #queue: WorkQueue | undefined;

  constructor(manager: ManagerContext, definition: ControllerDefinition, onFailuresChanged: () => void) {
    this.definition = definition;
    this.#manager = manager;
    this.#log = manager.runtime.log.with({ controller: definition.name });
    this.#onFailuresChanged = onFailuresChanged;
    this.#stop = childController(manager.client.signal);
    this.#mapper = new EventMapper(definition);
  }

  /** Opens its watches, and syncs nothing yet. Whether or not it succeeds, `stop` must be called. */
  async prepare(): Promise<void> {
    const { definition } = this;
    const { runtime, caches, resolve, strategy, revisionNamespace: homeNamespace, hosts } = this.#manager;
    const { signal } = this.#stop;
    const client = this.#manager.client.with({
      signal,
      retryTimeout: REQUEST_RETRY_TIMEOUT,
      limit: limiter(MAX_CONCURRENT_REQUESTS),
    });
    for (const crd of definition.crds) {
      if (
        await ensureCrd(
          client,
          crd,
          crd.metadata.name.endsWith(CONTROLLER_REVISIONS.group) ? 'if missing' : 'if changed',
        )
      )
        this.#log.write('info', 'CRD applied', { object: crd.metadata.name });
    }
    const watch = async <Rule extends KindRule>(
      rule: Rule,
      concerned: (...change: Parameters<OnChange>) => string[],
    ): Promise<WatchedRule<Rule>> => {
      const resource = await resolve(rule);
      const collection = await caches.open(
        resource,
        (now, before) => concerned(now, before).forEach((key) => this.#queue?.add(key)),
        signal,
      );
      return { ...rule, resource, collection };
    };
    const watchChildren = <Rule extends KindRule>(rule: Rule) =>
      watch(rule, (now, before) => this.#mapper.forChildEvent(now, before));
    const [parents, children, revisions] = await Promise.all([
      Promise.all(
        definition.parents.map((rule) => watch(rule, (now, before) => this.#mapper.forParentEvent(now, before))),
      ),
      Promise.all(definition.children.map(watchChildren)),
      keepsRevisions(definition)
        ? watchChildren({ apiVersion: METACONTROLLER_API, resource: CONTROLLER_REVISIONS.plural })
        : undefined,
    ]);
    for (const rule of parents) {
      const { resource } = rule;
      if (definition.kind === 'CompositeController' && !resource.hasStatus && !isBuiltInGroup(resource.group))
        throw new TrueupError({
          message: `${kindKey(resource)} has no status subresource`,
          hint: 'add `subresources: {status: {}}` to its CRD',
        });
      this.#mapper.rules.set(kindKey(resource), rule);
    }

    const credential = credentialReader(client, () => this.#queue?.retryFailed());
    const hooks = definition.hooks({ signal, credential, hosts, observe: hookMetrics(runtime, definition, signal) });
    const related =
      hooks.customize &&
      new RelatedObjects({
        hook: hooks.customize,
        caches,
        resolve,
        signal,
        now: () => client.clock.now(),
        onChange: (key) => this.#queue?.add(key),
      });
    this.#context = {
      definition,
      hooks,
      client,
      signal,
      caches,
      strategy,
      children,
      related,
      revisions: revisions && { ...revisions, namespace: homeNamespace },
    };
  }

  start(): void {
    const { kind, name, workers = WORKERS, resyncPeriodSeconds } = this.definition;
    const { runtime, client, resyncInterval } = this.#manager;
    const { signal } = this.#stop;
    const queue = (this.#queue = runtime.queue(`${kind}-${name}`, {
      workers: this.#manager.workers ?? workers,
      clock: client.clock,
      signal,
      firstBackoff: 5,
      longestBackoff: 1_000_000,
      handle: (key) => this.#reconcile(key),
      onError: (key, error) =>
        this.#log.write('error', 'sync failed', { object: describeRef(parseRefKey(key)), error: messageOf(error) }),
    }));
    runtime.gauge(
      'trueup_controller_failing_parents',
      'Parents whose last sync failed.',
      ['controller_name', 'controller_type'],
      () => [[{ controller_name: name, controller_type: kind }, this.failures.size]],
      signal,
    );
    const period = Math.min(
      resyncInterval,
      resyncPeriodSeconds === undefined ? Infinity : Math.max(resyncPeriodSeconds, 1) * 1000,
    );
    const resync = async (): Promise<never> => {
      for (; ; await client.clock.sleep(period, signal)) for (const key of this.#mapper.all()) queue.add(key, 'resync');
    };
    void resync().catch(() => {}); // it ends only by being stopped
  }

  /** Children and finalizers are left as they are. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#queue?.untilIdle();
  }

  async #reconcile(key: string): Promise<void> {
    const context = this.#context as ReconcileContext;
    const ref = parseRefKey(key);
    const rule = this.#mapper.rules.get(kindKey(ref));
    const parent = rule?.collection.informer.get(ref);
    const isOurs = rule && parent && this.#mapper.isManaged(rule, parent);
    if (!isOurs || this.#parents.get(key)?.uid !== parent.metadata.uid) this.#forget(key);
    if (!isOurs) return;

    const tracked = getOrSet(this.#parents, key, () => ({
      uid: parent.metadata.uid,
      state: new ParentState(),
      events: [],
    }));
    let synced: ReconcileResult;
    try {
      synced = await new ParentReconciler(context, rule, parent, tracked.state).run();
    } catch (error) {
      if (!(error instanceof ThrottledError)) throw error;
      return this.#queue?.addAfter(key, error.delay);
    }
    this.#mapper.synced(key, parent, synced.nameConflicts);
    // An object that held a name may have gone while the sync was under way.
    const isFreed = (nameConflict: string): boolean =>
      !context.children.some(
        ({ resource, collection }) =>
          kindKey(resource) === kindKey(parseRefKey(nameConflict)) &&
          collection.informer.get(parseRefKey(nameConflict)),
      );
    const requeueAfter = synced.nameConflicts.some(isFreed) ? 0 : synced.requeueAfter;
    if (requeueAfter < Infinity) this.#queue?.addAfter(key, requeueAfter, requeueAfter > 1000 ? 'resync' : 'change');
    this.#report(key, parent, tracked, synced);
    if (synced.problems.length > 0) throw new ReportedError();
  }

  #forget(key: string): void {
    if (!this.#parents.delete(key)) return;
    const { related, hooks } = this.#context as ReconcileContext;
    related?.forget(key);
    for (const hook of [hooks.sync, hooks.finalize, hooks.customize]) hook?.forget?.(key);
    this.#queue?.forget(key);
    if (this.failures.delete(key)) this.#onFailuresChanged();
  }

  #report(
    key: string,
    parent: KubeObject,
    tracked: TrackedParent,
    { writes, warnings, problems, events, hadConflict }: ReconcileResult,
  ): void {
    const { events: recorder } = this.#manager;
    const about = { parent: describeRef(parseRefKey(key)) };
    for (const { action, object, fields } of writes)
      this.#log.write('info', `child ${action}d`, {
        object: describeRef(object),
        ...about,
        paths: fields.length > 0 ? listSome(fields, 10) : undefined,
      });
    for (const warning of warnings) {
      if (this.#warned.size < MAX_WARNINGS && this.#warned.size < this.#warned.add(warning.message).size)
        this.#log.write('warn', 'warning', { ...about, problems: [warning] });
    }
    // A hook says the same at every sync, and a parent at rest must cost no request.
    for (const event of events ?? [])
      if (!tracked.events.some((earlier) => equal(earlier, event)))
        recorder.record(parent, event.type ?? 'Normal', event.reason, event.message);
    tracked.events = events ?? tracked.events;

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
