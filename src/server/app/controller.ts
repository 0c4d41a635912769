// Keeps a task for each App of this replica's shards, and gives each new generation a new one.

import { groupBy } from '../../base/collections.ts';
import { messageOf } from '../../base/errors.ts';
import { ConflictError } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { conditionOf } from '../../objects/conditions.ts';
import type { KubeObject } from '../../objects/types.ts';
import { FairLimiter, type WorkQueue } from '../../runtime/index.ts';
import { keyOf, nameOf, type AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { AppDeletion } from './deletion.ts';
import { dependenciesOf, dependencyCycle } from './dependencies.ts';
import { deletesObjects, hasFinalizer, setFinalizer } from './finalizer.ts';
import { AppStatusWriter } from './status.ts';
import type { AppTask, TaskContext } from './task.ts';
import type { Verdict } from './verdict.ts';
import { AppWorker } from './worker.ts';

/** How many Apps are rendered and applied at once. More would only take memory, since one thread plans them all. */
const TURNS = { slots: 12, patience: 2000 };

interface Running {
  readonly task: AppTask;
  readonly generation: string;
  readonly client: Client;
}

export class AppController {
  readonly #context: TaskContext;
  readonly #queue: WorkQueue;
  readonly #statuses: AppStatusWriter;
  readonly #running = new Map<string, Running>();

  constructor(context: ServerContext) {
    const { runtime, client, signal, apps, shards } = context;
    this.#statuses = new AppStatusWriter(context, (app) => this.#verdictOn(app));
    this.#context = {
      ...context,
      findApp: (key) => apps.get(nameOf(key)) as AppObject | undefined,
      turns: new FairLimiter({ clock: client.clock, ...TURNS }),
      onChange: (key) => this.#statuses.enqueue(key),
      onUntouched: (key) => this.#statuses.enqueueUntouched(key),
    };
    this.#queue = runtime.queue('apps', {
      workers: 64,
      clock: client.clock,
      signal,
      firstBackoff: 100,
      longestBackoff: 30_000,
      handle: (key) => this.#reconcile(key),
      onError: (key, error) =>
        error instanceof ConflictError ||
        runtime.log.write('warn', 'cannot reconcile', { app: key, error: messageOf(error) }),
    });
    apps.addEventHandler({ onChange: (app, old) => this.#onApp((app ?? old) as KubeObject) });
    shards.onAcquired(() => this.#enqueueNewcomers());
    this.#enqueueNewcomers();
    runtime.gauge(
      'trueup_server_apps',
      "This replica's Apps, by the reason of their Ready condition.",
      ['reason'],
      () => this.#countByReason(),
      signal,
    );
  }

  /** The paths that the App's last rendering read, if this replica runs it. */
  inputsOf({ metadata }: AppObject): readonly string[] | undefined {
    const task = this.#running.get(keyOf(metadata))?.task;
    return task instanceof AppWorker ? task.inputs : undefined;
  }

  #enqueueNewcomers(): void {
    for (const { metadata } of this.#context.apps.list()) {
      const key = keyOf(metadata);
      if (this.#context.shards.clientFor(key) !== this.#running.get(key)?.client) this.#queue.add(key, 'resync');
    }
  }

  #onApp({ metadata }: KubeObject): void {
    const key = keyOf(metadata);
    this.#queue.add(key);
    // If an App is deleted or suspended while it has no sync, its name stays in the sync record. So the Apps that are in
    // conflict with it see no change there, and must be restarted.
    const app = this.#context.findApp(key);
    for (const rival of !app || app.spec.suspend ? this.#context.apps.byIndex(contestedName, metadata.name) : []) {
      const task = this.#running.get(keyOf(rival.metadata))?.task;
      if (task instanceof AppWorker) task.restart();
    }
    for (const dependent of this.#context.apps.byIndex(dependenciesOf, key)) {
      const task = this.#running.get(keyOf(dependent.metadata))?.task;
      if (task instanceof AppWorker) task.onDependencyChange();
      if (task) this.#statuses.enqueue(keyOf(dependent.metadata));
    }
  }

  async #reconcile(key: string): Promise<void> {
    const { findApp, shards } = this.#context;
    await this.#stopIfOutdated(key);
    const [app, client] = [findApp(key), shards.clientFor(key)];
    if (!app || !client) return;
    this.#statuses.enqueue(key);
    const { deletionTimestamp } = app.metadata;
    // The finalizer comes first, so that no object is made that deleting the App would miss.
    if (!deletionTimestamp || !deletesObjects(app)) await setFinalizer(this.#context, client, app, deletesObjects(app));
    const task = this.#running.get(key)?.task;
    if (task instanceof AppWorker) task.update(app);
    if (task || client.signal?.aborted) return;
    if (isToBeSynced(app)) this.#start(key, app, client, AppWorker);
    else if (deletionTimestamp && deletesObjects(app) && hasFinalizer(app)) this.#start(key, app, client, AppDeletion);
  }

  async #stopIfOutdated(key: string): Promise<void> {
    const [running, app] = [this.#running.get(key), this.#context.findApp(key)];
    if (!running || (app && generationOf(app) === running.generation && !running.client.signal?.aborted)) return;
    running.task.stop(app !== undefined && isToBeSynced(app));
    await running.task.stopped;
    this.#running.delete(key);
  }

  #start(key: string, app: AppObject, client: Client, Task: typeof AppWorker | typeof AppDeletion): void {
    const task = new Task(this.#context, app, client);
    this.#running.set(key, { task, generation: generationOf(app), client });
    this.#context.shards.keepUntil(key, task.stopped);
    // If the task has stopped because its shard went to another replica, this reconcile forgets the task.
    void task.stopped.then(() => this.#queue.add(key, 'resync'));
  }

  #verdictOn(app: AppObject): Verdict | undefined {
    if (app.spec.suspend)
      return { reason: 'Suspended', message: 'the App is suspended, so nothing is fetched, applied or repaired' };
    const running = this.#running.get(keyOf(app.metadata));
    if (running?.generation !== generationOf(app)) return undefined;
    const verdict = running.task.verdict(app);
    const cycle = running.task instanceof AppWorker && dependencyCycle(app, this.#context.findApp);
    return cycle
      ? { ...verdict, reason: 'DependencyCycle', message: `the Apps depend on each other: ${cycle}` }
      : verdict;
  }

  #countByReason(): (readonly [{ reason: string }, number])[] {
    const { apps, shards } = this.#context;
    const own = apps.list().filter(({ metadata }) => shards.clientFor(keyOf(metadata)));
    const byReason = groupBy(own, (app) => conditionOf(app, 'Ready')?.reason ?? 'Progressing');
    return [...byReason].map(([reason, { length }]) => [{ reason }, length]);
  }
}

/** An informer's index. For an App in the state `Conflict`, it gives the name of the app that another App runs. */
function contestedName(app: KubeObject): string[] {
  return conditionOf(app, 'Ready')?.reason === 'Conflict' ? [app.metadata.name] : [];
}

function isToBeSynced({ metadata, spec }: AppObject): boolean {
  return !metadata.deletionTimestamp && !spec.suspend;
}

function generationOf({ metadata: { uid, generation, deletionTimestamp } }: AppObject): string {
  return `${uid} ${generation} ${deletionTimestamp}`;
}
