// Keeps the Apps of every AppSet that this replica has. A deleted AppSet leaves its Apps, so it needs no finalizer.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import { trueCondition } from '../../objects/conditions.ts';
import { equal } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import { EventRecorder, FairLimiter, ReportedError, type WorkQueue } from '../../runtime/index.ts';
import { APP_SETS, keyOf, nameOf } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { SERVER_NAME } from '../options.ts';
import { patchStatus } from '../status.ts';
import { asTenant } from '../tenant.ts';
import { startGenerators } from './generators.ts';
import { reconcileAppSet, type AppSetRun } from './reconcile.ts';
import { statusOf, type AppSetVerdict } from './status.ts';
import { APP_SET_LABEL, type AppSetObject } from './types.ts';

/** Gathers a burst of events into one reconcile, and slows a fight with whatever else edits the Apps. */
const DEBOUNCE = 250;

interface Running extends AppSetRun {
  /** The parts of the AppSet that its generators were started from. */
  readonly inputs: unknown;
  readonly stop: AbortController;
}

/** Runs until the context's signal is aborted. */
export function startAppSetController(context: ServerContext): void {
  new AppSetController(context).start();
}

class AppSetController {
  readonly #context: ServerContext;
  readonly #queue: WorkQueue;
  readonly #events: EventRecorder;
  readonly #appSets: SharedInformer;
  readonly #running = new Map<string, Running>();

  constructor(context: ServerContext) {
    const { runtime, signal } = context;
    const client = context.client.with({ signal });
    const limiter = new FairLimiter({ clock: client.clock, slots: 4, patience: 2000 });
    this.#context = context;
    this.#events = new EventRecorder(client, runtime.log, SERVER_NAME);
    this.#queue = runtime.queue('appsets', {
      // The limiter decides whose turn it is.
      workers: Infinity,
      clock: client.clock,
      signal,
      firstBackoff: 1000,
      longestBackoff: 60_000,
      handle: (key) => limiter.run(nameOf(key).namespace, signal, () => this.#reconcile(key)),
      onError: (key, error) =>
        runtime.log.write('warn', 'appset not reconciled', { appset: key, error: messageOf(error) }),
    });
    this.#appSets = runtime
      .informerCache(client, {
        onSync: () => this.#addAll(),
        onChange: (object, old) => {
          for (const { metadata } of edited(object, old)) this.#queue.add(keyOf(metadata));
        },
      })
      .informerFor(APP_SETS);
  }

  start(): void {
    const { apps, shards, signal } = this.#context;
    shards.onAcquired(() => this.#addAll());
    // The server's own view of the Apps is only a cue. The AppSet's ServiceAccount then reads them.
    const onChange = (object: KubeObject | undefined, old: KubeObject | undefined): void => {
      for (const { metadata } of edited(object, old)) {
        const name = metadata.labels?.[APP_SET_LABEL];
        const key = name && keyOf({ ...metadata, name });
        if (key && this.#running.has(key)) this.#queue.addAfter(key, DEBOUNCE);
      }
    };
    onAbort(signal, apps.addEventHandler({ onChange }));
  }

  #addAll(): void {
    for (const { metadata } of this.#appSets.list()) this.#queue.add(keyOf(metadata));
  }

  async #reconcile(key: string): Promise<void> {
    let appSet = this.#appSets.get(nameOf(key)) as AppSetObject | undefined;
    const client = this.#context.shards.clientFor(key);
    if (!appSet || !client || appSet.metadata.deletionTimestamp) {
      this.#running.get(key)?.stop.abort();
      return this.#queue.forget(key);
    }
    const report = async (verdict: AppSetVerdict): Promise<void> => {
      appSet = await this.#store(client, appSet as AppSetObject, verdict);
    };
    const reconciling = reconcileAppSet(appSet, this.#runOf(key, appSet, client), report);
    this.#context.shards.keepUntil(key, reconciling);
    if (await reconciling) throw new ReportedError();
  }

  /** A change of only the template keeps the generators, and so fetches nothing. */
  #runOf(key: string, appSet: AppSetObject, client: Client): AppSetRun {
    const { generators, serviceAccountName, interval } = appSet.spec;
    const inputs = [appSet.metadata.uid, generators, serviceAccountName, interval];
    const earlier = this.#running.get(key);
    if (earlier && equal(earlier.inputs, inputs)) return earlier;
    earlier?.stop.abort();

    const stop = childController(this.#context.signal, client.signal);
    const { signal } = stop;
    const tenant = asTenant(client.with({ signal }), appSet);
    const onChange = (): void => this.#queue.addAfter(key, DEBOUNCE);
    const generate = startGenerators({ ...this.#context, appSet, tenant, signal, onChange });
    const running = { tenant, generate, inputs, stop };
    this.#running.set(key, running);
    onAbort(signal, () => this.#running.delete(key));
    return running;
  }

  /** Returns the given AppSet with its new status. A newer spec is not taken up, since the status is about this one. */
  async #store(client: Client, appSet: AppSetObject, verdict: AppSetVerdict): Promise<AppSetObject> {
    const status = statusOf(appSet, verdict, client.clock.now());
    if (equal(status, appSet.status)) return appSet;
    this.#appSets.assume(await patchStatus(client, APP_SETS, appSet, { heldPrune: null, refresh: null, ...status }));
    const [stored, { reason }, { message = '' }] = [{ ...appSet, status }, verdict, status];
    if (message !== appSet.status?.message) {
      const isStalled = trueCondition(stored, 'Stalled') !== undefined;
      const fields = { appset: keyOf(appSet.metadata), reason, detail: message };
      this.#context.runtime.log.write(isStalled ? 'warn' : 'info', 'appset status', fields);
      if (isStalled) this.#events.record(appSet, 'Warning', reason, message);
    }
    return stored;
  }
}

/** The object before and after a change, or nothing if only its status has changed. */
function edited(object: KubeObject | undefined, old: KubeObject | undefined): KubeObject[] {
  const declared = ({ metadata: { uid, generation, labels, annotations } }: KubeObject): unknown => [
    uid,
    generation,
    labels,
    annotations,
  ];
  if (object && old && equal(declared(object), declared(old))) return [];
  return [object, old].filter((version) => version !== undefined);
}
