// Deletes the objects of an App whose `deletionPolicy` is `Delete`, as `trueup delete` would with the App's identity.

import { applyApp, connectApp, planApp, resolveApp, type AppEnv } from '../../app/index.ts';
import { allOrProblems, childController, scoped } from '../../base/async.ts';
import { describeRef, failOn, problemsOf } from '../../base/errors.ts';
import { retryForever } from '../../base/retry.ts';
import { readSyncRecord } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { Log } from '../../runtime/index.ts';
import { keyOf, type AppObject } from '../api/types.ts';
import { setFinalizer } from './finalizer.ts';
import { appOf, syncOptionsOf } from './options.ts';
import type { AppTask, TaskContext } from './task.ts';
import { describeProblems, type Verdict } from './verdict.ts';

const WAY_OUT = 'to leave the objects, set spec.deletionPolicy to Orphan';

export class AppDeletion implements AppTask {
  readonly stopped: Promise<void>;
  readonly #context: TaskContext;
  readonly #app: AppObject;
  readonly #log: Log;
  readonly #stop: AbortController;
  #verdict: Verdict = { reason: 'Deleting', message: 'its objects are being deleted' };

  constructor(context: TaskContext, app: AppObject, client: Client) {
    [this.#context, this.#app] = [context, app];
    this.#log = context.runtime.log.with({ namespace: app.metadata.namespace, app: app.metadata.name });
    this.#stop = childController(client.signal);
    const own = client.detached().with({ signal: this.#stop.signal });
    const onError = (error: unknown): void => this.#fail(error);
    this.stopped = retryForever(own, { first: 1000, longest: 60_000, onError }, () => this.#delete(own)).catch(
      () => {},
    );
  }

  stop(): void {
    this.#stop.abort();
  }

  verdict(): Verdict {
    return this.#verdict;
  }

  async #delete(client: Client): Promise<void> {
    const [context, app] = [this.#context, this.#app];
    await scoped(client.signal, async (signal) => {
      const env = await context.envOf(app, { client: client.with({ signal }) });
      // The status knows a fleet's clusters, so a source that is gone cannot keep the App from being deleted.
      const places = app.status?.clusters?.length ? app.status.clusters : [{}];
      await allOrProblems(places.map((place) => this.#deleteIn(env, place)));
    }).catch(async (error: unknown) => {
      if (!(await this.#goesWithNamespace(client))) throw error;
      this.#log.write('warn', 'objects left to the deletion of the namespace', { problems: problemsOf(error) });
    });
    const live = context.findApp(keyOf(app.metadata));
    if (live && live.metadata.uid === app.metadata.uid) await setFinalizer(context, client, live, false);
  }

  /** Whether the app's namespace is being deleted. Its records then go too, so a retry would only block that deletion. */
  async #goesWithNamespace(client: Client): Promise<boolean> {
    const { metadata, spec } = this.#app;
    if (spec.kubeConfig || appOf(this.#app).namespace !== metadata.namespace) return false;
    const namespace = await client.get(NAMESPACES, { name: metadata.namespace });
    return namespace?.metadata.deletionTimestamp !== undefined;
  }

  async #deleteIn(env: AppEnv, place: { context?: string | undefined; namespace?: string }): Promise<void> {
    const { metadata, spec } = this.#app;
    const { context, namespace = appOf(this.#app).namespace } = place;
    const onWarning: AppEnv['onWarning'] = (warning) => this.#log.write('warn', 'warning', { problems: [warning] });
    const connected = await connectApp(
      { ...env, onWarning },
      await resolveApp({ app: metadata.name, namespace, context }, 'inspect'),
    );
    for (const { cluster, app } of connected.connected) {
      const status = (await readSyncRecord(cluster.client.with({ signal: env.signal }), app))?.status;
      // An App that has never had the app must not delete it.
      const isOurs = status
        ? status.owner?.uid === metadata.uid && status.owner?.hasAccepted
        : this.#app.status?.commit !== undefined;
      if (!isOurs)
        return this.#log.write('warn', 'nothing deleted, since this App does not manage the app', { context });
    }
    const { policy, concurrency, timeout } = syncOptionsOf(spec);
    const plan = await planApp(
      connected,
      { type: 'delete', ignoreNotFound: true },
      { policy: { ...policy, prune: 'delete' }, concurrency },
    );
    failOn(plan.problems);
    for await (const event of applyApp(plan, { timeout: () => timeout })) {
      if (event.type === 'warning') onWarning(event.warning);
      if (event.type === 'outcome' && event.state === 'done')
        this.#log.write(event.action === 'keep' ? 'warn' : 'info', event.action === 'keep' ? 'kept' : 'deleted', {
          object: describeRef(event.object),
          reason: event.reason,
        });
    }
  }

  #fail(error: unknown): void {
    const problems = problemsOf(error);
    const message = `its objects cannot be deleted: ${describeProblems(problems)}; ${WAY_OUT}`;
    if (message !== this.#verdict.message)
      this.#log.write('error', 'deletion failed, and will be repeated', { problems });
    this.#verdict = { reason: 'DeletionFailed', message };
    this.#context.onChange(keyOf(this.#app.metadata));
  }
}
