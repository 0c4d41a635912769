// Tells receivers about Apps. `status.notified` records what each was told, so that no restart or replica repeats it.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { problemsOf } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { KubeObject } from '../../objects/types.ts';
import { FairLimiter, type WorkQueue } from '../../runtime/index.ts';
import { APPS, keyOf, nameOf, type AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { patchStatus } from '../status.ts';
import { asTenant, readSecret } from '../tenant.ts';
import type { ReportFailure } from './failures.ts';

/** Entries of `status.notified`. Null removes one. */
type Marks = Readonly<Record<string, string | null>>;

export interface Notice {
  /** Stored in the status once the notice is sent. They must make the receiver's `notice` the next one, or undefined. */
  readonly marks: Marks;
  /** Undefined if the receiver has not asked for this event, which is then only recorded. */
  readonly send: ((secret: KubeObject, signal: AbortSignal) => Promise<void>) | undefined;
}

export interface Receiver {
  /** Unique within its App. Its entries in `status.notified` are this, or begin with this and a slash. */
  readonly id: string;
  readonly secretRef: { readonly name: string };
  /** The first thing that it has yet to be told. */
  readonly notice: Notice | undefined;
}

const GRACE = 3000;
const BACKOFF = { firstBackoff: 1000, longestBackoff: 300_000 };

export class Notifier {
  readonly #context: ServerContext;
  readonly #receiversOf: (app: AppObject) => Receiver[];
  /** Its keys are `APP RECEIVER`, so that each receiver has a backoff of its own. */
  readonly #queue: WorkQueue;
  readonly #limiter: FairLimiter;
  /** What was sent, while writing it to the status fails. */
  readonly #unrecorded = new Map<string, { uid: string | undefined; marks: Marks }>();

  constructor(context: ServerContext, receiversOf: (app: AppObject) => Receiver[], reportFailure: ReportFailure) {
    const { runtime, signal } = context;
    const { clock } = context.client;
    this.#context = context;
    this.#receiversOf = receiversOf;
    this.#limiter = new FairLimiter({ clock, slots: 16, patience: 1000 });
    this.#queue = runtime.queue('notifications', {
      ...BACKOFF,
      workers: Infinity,
      clock,
      signal,
      handle: (key) => this.#handle(key),
      onError: (key, error) => {
        const [appKey = ''] = key.split(' ');
        if (context.shards.clientFor(appKey)) reportFailure(appKey, 'NotificationFailed', problemsOf(error));
      },
    });
  }

  start(): void {
    const { apps, shards } = this.#context;
    const enqueueAll = (): void => apps.list().forEach((app) => this.#enqueue(app as AppObject));
    apps.addEventHandler({ onChange: (app) => app && this.#enqueue(app as AppObject) });
    shards.onAcquired(enqueueAll);
    enqueueAll();
  }

  #enqueue(app: AppObject): void {
    const key = keyOf(app.metadata);
    for (const { id, notice } of this.#receiversOf(app))
      if (notice && this.#context.shards.clientFor(key)) this.#queue.add(`${key} ${id}`);
  }

  async #handle(key: string): Promise<void> {
    const [appKey = ''] = key.split(' ');
    const { shards, signal: running } = this.#context;
    const owned = shards.clientFor(appKey);
    if (!owned) return void this.#unrecorded.delete(key);
    await this.#limiter.run(nameOf(appKey).namespace, owned.signal ?? running, () => {
      const delivery = withGrace(owned, (client, signal) => this.#deliver(key, client, signal));
      shards.keepUntil(appKey, delivery);
      return delivery;
    });
  }

  async #deliver(key: string, client: Client, signal: AbortSignal): Promise<void> {
    const [appKey = '', id] = key.split(' ');
    // The cache may lack what this replica, or the App's last one, has just recorded.
    let app = (await client.get(APPS, nameOf(appKey))) as AppObject | undefined;
    const earlier = this.#unrecorded.get(key);
    if (app && earlier && earlier.uid === app.metadata.uid) app = await this.#record(client, key, app, earlier.marks);
    this.#unrecorded.delete(key);
    while (app && this.#context.shards.clientFor(appKey)) {
      const receiver = this.#receiversOf(app).find((one) => one.id === id);
      if (!receiver?.notice) return;
      const { send, marks } = receiver.notice;
      await send?.(await readSecret(asTenant(client, app), app, receiver.secretRef), signal);
      app = await this.#record(client, key, app, marks);
    }
  }

  /** Also removes the entries of receivers that the App no longer has. Undefined if the App is gone. */
  async #record(client: Client, key: string, app: AppObject, marks: Marks): Promise<AppObject | undefined> {
    this.#unrecorded.set(key, { uid: app.metadata.uid, marks });
    const ids = this.#receiversOf(app).map(({ id }) => id);
    const obsolete = Object.keys(app.status?.notified ?? {})
      .filter((entry) => !ids.some((id) => `${entry}/`.startsWith(`${id}/`)))
      .map((entry) => [entry, null] as const);
    const notified = { ...Object.fromEntries(obsolete), ...marks };
    const patched = await patchStatus(client, APPS, app, { notified }).catch(tolerate(404));
    this.#unrecorded.delete(key);
    return patched as AppObject | undefined;
  }
}

/** The task outlives the client's signal by a moment, so that a replica that stops can record what it has just sent. */
function withGrace(client: Client, task: (client: Client, signal: AbortSignal) => Promise<void>): Promise<void> {
  const stop = childController();
  const abort = (): void => stop.abort();
  const forget = onAbort(client.signal, () => void client.clock.sleep(GRACE, stop.signal).then(abort, abort));
  return task(client.detached().with({ signal: stop.signal }), stop.signal).finally(() => {
    forget();
    abort();
  });
}
