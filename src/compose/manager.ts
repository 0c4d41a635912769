// Starts, restarts and stops controllers as their objects, or their files, come and go.

import { untilAborted } from '../base/async.ts';
import { describeProblem, messageOf, problemsOf } from '../base/errors.ts';
import { bookkeepingManager, DependentsCache } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { InformerCache } from '../kube/informer-cache.ts';
import { kindResolver } from '../kube/kind-resolver.ts';
import { equal, omit } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import { EventRecorder, WorkQueue, type EventType, type Runtime } from '../runtime/index.ts';
import { ParentController, type ControllerSettings, type ManagerContext } from './controller.ts';
import type { ControllerDefinition } from './definition.ts';
import { controllerInformerOptions } from './informers.ts';
import { COMPOSITES, DECORATORS } from './metacontroller/api.ts';
import { definitionFromObject } from './metacontroller/definition.ts';
import { controllerStatus, isMarkedStopped, type ControllerState } from './metacontroller/status.ts';
import { overwriteStatus } from './reconcile/status.ts';

interface ControllerEntry {
  /** Changes whenever the controller has to be restarted. */
  version: unknown;
  /** A controller comes either from a file, or from the cluster. */
  definition?: ControllerDefinition;
  object?: KubeObject;
  running?: { readonly version: unknown; readonly controller: ParentController } | undefined;
  startError?: string | undefined;
  /** The status that was last written, without its times. */
  published?: string | undefined;
  isGone?: boolean;
}

const DEFAULT_RETRY_INTERVAL = 30_000;
/** When many parents fail at once, the controller's status is written once for all of them. */
const STATUS_DEBOUNCE = 200;
/** An informer does not announce that its watch is open again. */
const WATCH_RECHECK = 1000;
/** How long a process that stops may spend on saying so. */
const LAST_WRITE_TIMEOUT = 2000;
const PARENTS_FAIL = "Some parents fail to sync; see their Events, or this object's status";
const TRANSITION_LEVELS = { Starting: 'debug', Started: 'info', Stopping: 'debug', Stopped: 'info' } as const;

export class ControllerManager {
  /** Resolves once the client's signal has been aborted, and every sync has ended. */
  readonly stopped: Promise<void>;
  readonly #context: ManagerContext;
  readonly #refreshKinds: () => void;
  /** By kind and name. */
  readonly #entries = new Map<string, ControllerEntry>();
  readonly #changes: WorkQueue;
  readonly #statuses: WorkQueue;
  /** The informers of CompositeControllers and DecoratorControllers. */
  readonly #cache: InformerCache;

  constructor(
    runtime: Runtime,
    client: Client,
    settings: ControllerSettings & Pick<ManagerContext, 'strategy' | 'revisionNamespace' | 'lease'>,
  ) {
    const { clock, signal = new AbortController().signal } = client;
    const { resolve, refresh } = kindResolver(client);
    const events = new EventRecorder(client, runtime.log, 'metacontroller', settings.eventRate);
    const [informerOptions, dependents] = [controllerInformerOptions(settings.namespace), new DependentsCache()];
    this.#context = { ...settings, runtime, client, resolve, events, informerOptions, dependents };
    this.#refreshKinds = refresh;
    this.#cache = runtime.informerCache(client, {
      onSync: (informer) => informer.list().forEach((object) => this.#objectChanged(object, false)),
      onChange: (object, old) => this.#objectChanged((object ?? old) as KubeObject, object === undefined),
    });
    const pace = { clock, signal, firstBackoff: 100, longestBackoff: settings.retryInterval ?? DEFAULT_RETRY_INTERVAL };
    this.#changes = new WorkQueue({ ...pace, workers: 32, handle: (key) => this.#reconcile(key), onError: () => {} });
    const onError = (controller: string, error: unknown): void =>
      runtime.log.write('debug', 'cannot publish the status', { controller, error: messageOf(error) });
    this.#statuses = new WorkQueue({ ...pace, workers: 2, handle: (key) => this.#updateStatus(key), onError });
    this.stopped = untilAborted(signal).then(async () => {
      await Promise.all([this.#changes.untilIdle(), this.#statuses.untilIdle()]);
      const stop = async (entry: ControllerEntry) =>
        Promise.all([entry.running?.controller.stop(), this.#publishStopped(entry)]);
      await Promise.all([...this.#entries.values()].map(stop));
    });
  }

  /** Runs the controllers that the cluster's objects describe. */
  watchCluster(labelSelector: string | undefined): void {
    for (const resource of [COMPOSITES, DECORATORS]) this.#cache.informerFor(resource, { labelSelector });
  }

  /** Runs these controllers, and stops every other. */
  run(definitions: readonly ControllerDefinition[]): void {
    for (const [key, entry] of this.#entries) this.#set(key, { ...entry, isGone: true });
    for (const definition of definitions)
      this.#set(`${definition.kind}/${definition.name}`, { version: definition, definition });
  }

  /** A line for each controller that is not running. */
  unready(): string[] {
    const sources = this.#cache.informers().flatMap(({ resource, hasSynced, isServed, error }) => {
      if (!isServed) return `the cluster has no kind ${resource.kind}; \`trueup install controller\` prints its CRD`;
      return hasSynced ? [] : `${resource.kind} has yet to be listed${error ? `: ${messageOf(error)}` : ''}`;
    });
    const idle = [...this.#entries].filter(([, { running, version }]) => running?.version !== version);
    return [...sources, ...idle.map(([key, { startError }]) => `${key}: ${startError ?? 'starting'}`)];
  }

  #objectChanged(object: KubeObject, isGone: boolean): void {
    const { name, uid, generation, labels, annotations } = object.metadata;
    // Hooks are sent the controller's object, so its labels and annotations count as well as its spec.
    const version = JSON.stringify([uid, generation, labels, annotations]);
    const key = `${object.kind}/${name}`;
    this.#set(key, { version, object, isGone });
    // The process that this one has replaced may stop later than this one has started.
    const entry = this.#entries.get(key);
    if (!entry?.published || !isMarkedStopped(object)) return;
    entry.published = undefined;
    this.#statuses.add(key);
  }

  #set(key: string, { version, definition, object, isGone = false }: ControllerEntry): void {
    const entry = this.#entries.get(key) ?? { version: undefined };
    const hasChanged = entry.version !== version || entry.isGone !== isGone;
    this.#entries.set(key, Object.assign(entry, { version, definition, object, isGone }));
    if (hasChanged) this.#changes.add(key);
  }

  async #reconcile(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (!entry || (!entry.isGone && entry.running?.version === entry.version)) return;
    if (entry.isGone) {
      await this.#stop(key, entry);
      // The object may still exist, with labels that this process does not select.
      await this.#publishStopped(entry);
      if (entry.isGone) this.#entries.delete(key);
      return;
    }
    const { version } = entry;
    let controller: ParentController | undefined;
    try {
      if (!entry.startError) this.#reportTransition(key, entry, 'Starting');
      this.#refreshKinds();
      const definition = entry.definition ?? definitionFromObject(omit({ ...entry.object }, ['status']) as KubeObject);
      controller = new ParentController(this.#context, definition, () => this.#statuses.addAfter(key, STATUS_DEBOUNCE));
      // The old controller is still running, so the informers that both use need no new list.
      await controller.prepare();
    } catch (error) {
      await Promise.all([controller?.stop(), this.#stop(key, entry)]);
      this.#reportStartError(key, entry, error);
      throw error;
    }
    await this.#stop(key, entry);
    Object.assign(entry, { running: { version, controller }, startError: undefined });
    controller.start();
    this.#reportTransition(key, entry, 'Started');
    this.#statuses.add(key);
  }

  async #stop(key: string, entry: ControllerEntry): Promise<void> {
    if (!entry.running) return;
    this.#reportTransition(key, entry, 'Stopping');
    await entry.running.controller.stop();
    entry.running = undefined;
    this.#reportTransition(key, entry, 'Stopped');
  }

  #reportStartError(key: string, entry: ControllerEntry, error: unknown): void {
    const problems = problemsOf(error);
    const startError = problems
      .map((problem) => (problem.object?.kind === entry.object?.kind ? problem.message : describeProblem(problem)))
      .join('; ');
    this.#statuses.add(key);
    if (startError === entry.startError || this.#context.client.signal?.aborted) return;
    entry.startError = startError;
    this.#context.runtime.log.write('warn', 'controller cannot start yet', { controller: key, problems });
    this.#record(entry, 'Warning', 'CreateError', startError);
  }

  #reportTransition(key: string, entry: ControllerEntry, reason: keyof typeof TRANSITION_LEVELS): void {
    this.#context.runtime.log.write(TRANSITION_LEVELS[reason], `controller ${reason.toLowerCase()}`, {
      controller: key,
    });
    this.#record(entry, 'Normal', reason, `${reason} controller: ${key.slice(key.indexOf('/') + 1)}`);
  }

  /** Many processes, each limited to a namespace, may run the same controller, so none of them reports on its object. */
  #record({ object }: ControllerEntry, type: EventType, reason: string, message: string): void {
    if (object && !this.#context.namespace) this.#context.events.record(object, type, reason, message);
  }

  async #updateStatus(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (!entry || entry.isGone || !(entry.running ?? entry.startError)) return;
    const { failures, watchError } = entry.running?.controller ?? {};
    if (watchError) this.#statuses.addAfter(key, WATCH_RECHECK);
    const state = { startError: entry.startError, watchError, failures, lease: this.#context.lease };
    if ((await this.#publish(this.#context.client, entry, state)) && failures?.size)
      this.#record(entry, 'Warning', 'SyncError', PARENTS_FAIL);
  }

  /** Only an attempt. The client of a leader that has lost its Lease refuses, since the status is then its successor's. */
  async #publishStopped(entry: ControllerEntry): Promise<void> {
    const client = this.#context.client.detached().with({ signal: AbortSignal.timeout(LAST_WRITE_TIMEOUT) });
    await this.#publish(client, entry, { isStopped: true }).catch(() => {});
  }

  /** Returns whether the state is news. */
  async #publish(client: Client, entry: ControllerEntry, state: ControllerState): Promise<boolean> {
    const { object } = entry;
    if (!object || this.#context.namespace) return false;
    const status = controllerStatus(object, state, client.clock.now());
    // Metacontroller's own CRD drops the status, so comparing with the stored one is not enough.
    const timeless = JSON.stringify(controllerStatus({ ...object, status: undefined }, state, 0));
    if (timeless === entry.published) return false;
    const resource = object.kind === COMPOSITES.kind ? COMPOSITES : DECORATORS;
    if (!equal(status, object.status))
      await overwriteStatus(bookkeepingManager(client, { cache: this.#cache }), resource, object, status);
    entry.published = timeless;
    return true;
  }
}
