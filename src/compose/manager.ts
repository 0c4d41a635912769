// Starts, restarts and stops controllers as their objects, or their files, come and go.

import { untilAborted } from '../base/async.ts';
import { describeProblem, messageOf, problemsOf } from '../base/errors.ts';
import { storeStatus } from '../engine/resource/edit.ts';
import type { Client } from '../kube/client.ts';
import type { KubeObject } from '../objects/types.ts';
import { equal, omit } from '../objects/data/values.ts';
import { EventRecorder, type EventType } from '../runtime/events.ts';
import type { Informer } from '../kube/informer.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Rate } from '../runtime/token-bucket.ts';
import { WorkQueue } from '../runtime/work-queue.ts';
import { Caches } from './caches.ts';
import { controllerStatus } from './controller-status.ts';
import { Controller, type ControllerSettings, type Host } from './controller.ts';
import type { Definition } from './definition.ts';
import { definitionOf } from './from-object.ts';
import { kindResolver } from '../kube/kinds.ts';
import { COMPOSITES, DECORATORS } from './metacontroller-api.ts';

export interface ManagerSettings extends ControllerSettings {
  /** The longest that a controller waits for another try at starting. */
  readonly retryInterval: number;
  readonly eventRate: Partial<Rate>;
}

interface Entry {
  /** Differs whenever the controller has to be started again. */
  version: unknown;
  define: () => Definition;
  object?: KubeObject;
  running?: { readonly version: unknown; readonly controller: Controller } | undefined;
  obstacle?: string | undefined;
  published?: string;
  isGone?: boolean;
}

const STATUS_GATHERING = 200;

export class Manager {
  /** Resolves once the client's signal has been aborted, and every sync has ended. */
  readonly stopped: Promise<void>;
  readonly #host: Host;
  readonly #refreshKinds: () => void;
  /** By kind and name. */
  readonly #entries = new Map<string, Entry>();
  readonly #changes: WorkQueue;
  readonly #statuses: WorkQueue;
  readonly #informers: Informer[] = [];

  constructor(runtime: Runtime, client: Client, settings: ManagerSettings) {
    const { clock, signal = new AbortController().signal } = client;
    const { resolve, refresh } = kindResolver(client);
    const events = new EventRecorder(client, runtime.log, 'metacontroller', settings.eventRate);
    this.#host = {
      ...settings,
      runtime,
      client,
      resolve,
      events,
      caches: new Caches(runtime, client, settings.namespace),
    };
    this.#refreshKinds = refresh;
    const pace = { clock, signal, firstBackoff: 100, longestBackoff: settings.retryInterval };
    this.#changes = new WorkQueue({ ...pace, workers: 32, handle: (key) => this.#bringInLine(key), onError: () => {} });
    const onError = (controller: string, error: unknown): void =>
      runtime.log.write('debug', 'cannot publish the status', { controller, error: messageOf(error) });
    this.#statuses = new WorkQueue({ ...pace, workers: 2, handle: (key) => this.#publish(key), onError });
    this.stopped = untilAborted(signal).then(async () => {
      await this.#changes.untilIdle();
      await Promise.all([...this.#entries.values()].map(async ({ running }) => running?.controller.stop()));
    });
  }

  /** Runs the controllers that the cluster's objects describe. */
  followCluster(labelSelector: string | undefined): void {
    const { runtime, client } = this.#host;
    for (const resource of [COMPOSITES, DECORATORS]) {
      const informer = runtime.watch(client, resource, { labelSelector });
      informer.subscribe({
        changed: (now, before) => this.#objectChanged((now ?? before) as KubeObject, now === undefined),
      });
      this.#informers.push(informer);
    }
  }

  /** Runs exactly these. */
  run(definitions: readonly Definition[]): void {
    for (const [key, entry] of this.#entries) this.#set(key, { ...entry, isGone: true });
    for (const definition of definitions)
      this.#set(`${definition.kind}/${definition.name}`, { version: definition, define: () => definition });
  }

  /** A line for each controller that is not running. */
  unready(): string[] {
    const sources = this.#informers.flatMap(({ resource, hasSynced: isListed, isServed, error }) => {
      if (!isServed)
        return `the cluster has no kind ${resource.kind}; \`trueup install controller --crds-only\` prints its CRD`;
      return isListed ? [] : `${resource.kind} has yet to be listed${error ? `: ${messageOf(error)}` : ''}`;
    });
    const idle = [...this.#entries].filter(([, { running, version }]) => running?.version !== version);
    return [...sources, ...idle.map(([key, { obstacle }]) => `${key}: ${obstacle ?? 'starting'}`)];
  }

  #objectChanged(object: KubeObject, isGone: boolean): void {
    const { name, uid, generation, labels, annotations } = object.metadata;
    // Hooks are sent the controller's object, so its labels and annotations count as well as its spec.
    const version = JSON.stringify([uid, generation, labels, annotations]);
    this.#set(`${object.kind}/${name}`, {
      version,
      object,
      isGone,
      define: () => definitionOf(omit(object, ['status']) as KubeObject),
    });
  }

  #set(key: string, { version, define, object, isGone = false }: Entry): void {
    const entry = this.#entries.get(key) ?? { version: undefined, define };
    const isNews = entry.version !== version || entry.isGone !== isGone;
    this.#entries.set(key, Object.assign(entry, { version, define, object, isGone }));
    if (isNews) this.#changes.add(key);
  }

  async #bringInLine(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (!entry || (!entry.isGone && entry.running?.version === entry.version)) return;
    if (entry.isGone) {
      await this.#stop(key, entry);
      if (entry.isGone) this.#entries.delete(key);
      return;
    }
    const { version } = entry;
    let controller: Controller | undefined;
    try {
      if (!entry.obstacle) this.#tell(key, entry, 'Normal', 'Starting');
      this.#refreshKinds();
      controller = new Controller(this.#host, entry.define(), () => this.#statuses.addAfter(key, STATUS_GATHERING));
      // Before the old one stops, so that the watches which they share stay open.
      await controller.prepare();
    } catch (error) {
      await Promise.all([controller?.stop(), this.#stop(key, entry)]);
      this.#obstructed(key, entry, error);
      throw error;
    }
    await this.#stop(key, entry);
    Object.assign(entry, { running: { version, controller }, obstacle: undefined });
    controller.start();
    this.#tell(key, entry, 'Normal', 'Started');
    this.#statuses.add(key);
  }

  async #stop(key: string, entry: Entry): Promise<void> {
    if (!entry.running) return;
    this.#tell(key, entry, 'Normal', 'Stopping');
    await entry.running.controller.stop();
    entry.running = undefined;
    this.#tell(key, entry, 'Normal', 'Stopped');
  }

  #obstructed(key: string, entry: Entry, error: unknown): void {
    const problems = problemsOf(error);
    const obstacle = problems
      .map((problem) => (problem.object?.kind === entry.object?.kind ? problem.message : describeProblem(problem)))
      .join('; ');
    this.#statuses.add(key);
    if (obstacle === entry.obstacle || this.#host.client.signal?.aborted) return;
    entry.obstacle = obstacle;
    this.#host.runtime.log.write('warn', 'controller cannot start yet', { controller: key, problems });
    this.#record(entry, 'Warning', 'CreateError', obstacle);
  }

  #tell(key: string, entry: Entry, type: EventType, reason: string): void {
    this.#host.runtime.log.write(reason.endsWith('ed') ? 'info' : 'debug', `controller ${reason.toLowerCase()}`, {
      controller: key,
    });
    this.#record(entry, type, reason, `${reason} controller: ${key.slice(key.indexOf('/') + 1)}`);
  }

  /** A process that keeps to one namespace may be one of many for the same object, so it leaves that alone. */
  #record({ object }: Entry, type: EventType, reason: string, message: string): void {
    if (object && !this.#host.namespace) this.#host.events.record(object, type, reason, message);
  }

  async #publish(key: string): Promise<void> {
    const { client, caches, namespace } = this.#host;
    const entry = this.#entries.get(key);
    if (!entry?.object || entry.isGone || namespace) return;
    const { object, obstacle, running } = entry;
    const failures = running?.controller.failures ?? new Map<string, string>();
    const status = controllerStatus(object, obstacle, failures, client.clock.now());
    // Metacontroller's own CRD keeps no status, so what was sent is remembered as well.
    const gist = JSON.stringify(controllerStatus({ ...object, status: undefined }, obstacle, failures, 0));
    if (gist === entry.published) return;
    if (!equal(status, object.status))
      await storeStatus(
        { client, cache: caches },
        object.kind === COMPOSITES.kind ? COMPOSITES : DECORATORS,
        object,
        status,
        { insists: true },
      );
    if (failures.size > 0)
      this.#record(
        entry,
        'Warning',
        'SyncError',
        "Some parents fail to sync; see their Events, or this object's status",
      );
    entry.published = gist;
  }
}
