// Keeps one app in one cluster in step with the sources that it is offered. This file only joins the parts.

import { deferred, untilAborted } from '../base/async.ts';
import { describeRef, problemsOf, type Problem } from '../base/errors.ts';
import type { App } from '../engine/model/app.ts';
import type { DesiredObject } from '../engine/model/desired-object.ts';
import { contentVersionOf } from '../engine/model/live-object.ts';
import type { PlanData } from '../engine/plan/plan-data.ts';
import { openSyncRecord, syncRecordName, writeSyncControl, type SyncRecord } from '../engine/record/sync-record.ts';
import type { Client } from '../kube/client.ts';
import { fieldIs, SECRETS } from '../kube/resource.ts';
import { objectKey, refOf } from '../objects/identity.ts';
import type { StatusReader } from '../objects/readiness/rules.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { AppReconciler } from './app-reconciler.ts';
import type { SyncContext, SyncOptions } from './context.ts';
import { DriftReconciler } from './drift-reconciler.ts';
import { DriftController } from './drift/drift-controller.ts';
import { ExternalRunDetector } from './drift/external-runs.ts';
import { LiveObjects } from './drift/live-objects.ts';
import { ProtectedNamespaces } from './drift/protected-namespaces.ts';
import { UndeclaredObjects } from './drift/undeclared-objects.ts';
import type { RenderedSource, SourceHandler } from './source/watcher.ts';
import { SyncRecorder, type ObjectState } from './status/recorder.ts';

/** Orphans tend to come several at once. */
const DEBOUNCE = 200;

export class AppSync implements SourceHandler {
  /** Resolves once the client's signal has been aborted, and everything is left tidy. */
  readonly stopped: Promise<void>;
  readonly #context: SyncContext;
  readonly #driftReconciler: DriftReconciler;
  readonly #liveObjects: LiveObjects;
  readonly #driftController: DriftController;
  readonly #appReconciler: AppReconciler;
  readonly #undeclared: UndeclaredObjects;
  readonly #externalRuns: ExternalRunDetector;
  readonly #namespaces: ProtectedNamespaces;
  /** Nothing is done before it is known whether the app is paused. */
  readonly #controlsKnown = deferred();
  #controls: SyncRecord | undefined;
  #hasRecord = false;
  #parent: KubeObject | undefined;
  #statusReader: StatusReader | undefined;

  /** It runs until the client's signal is aborted. `cluster` tells it from the app's syncs in other clusters. */
  constructor(runtime: Runtime, client: Client, app: App, options: SyncOptions, cluster?: string) {
    const signal = client.signal ?? new AbortController().signal;
    const name = [cluster, app.namespace, app.name].filter(Boolean).join('/');
    const mayWrite = (): boolean =>
      !options.reportOnly && this.#controls !== undefined && this.#controls.paused === undefined;
    const recorder = new SyncRecorder({
      runtime,
      client,
      app,
      options,
      cluster,
      parent: () => this.#parent,
      states: () => this.#states(),
    });
    const context = (this.#context = { runtime, client, signal, app, name, options, recorder, mayWrite });

    const driftReconciler = (this.#driftReconciler = new DriftReconciler(client, app, {
      mayWrite,
      onSeen: (key, object) => this.#onObserved(key, object),
      onAdopted: (data, statusReader) => this.#onPlanAdopted(data, statusReader),
      onWarning: (warning) => recorder.warn(warning),
    }));
    const liveObjects = (this.#liveObjects = new LiveObjects({
      ...context,
      needsAllOwners: options.revertEdits ?? false,
      onChange: (key, now) => this.#onObjectChange(key, now),
      onListed: () => this.#driftController.enqueueAll(),
    }));
    this.#undeclared = new UndeclaredObjects(app);
    this.#externalRuns = new ExternalRunDetector(context, driftReconciler, (delay) =>
      this.#appReconciler.enqueue(delay),
    );
    this.#namespaces = new ProtectedNamespaces(client, (namespace) => this.#onProtectionLifted(namespace));
    this.#driftController = new DriftController(context, {
      driftReconciler,
      liveObjects,
      onOutdated: () => this.#externalRuns.requestReapply(),
      onProtectedBy: (namespace) => this.#namespaces.watch(namespace),
    });
    this.#appReconciler = new AppReconciler(context, {
      driftReconciler,
      allowedPrune: () => this.#controls?.allowedPrune,
      isContested: (key) => this.#driftController.isContested(key),
      onRunEnded: () => this.#onRunEnded(),
    });

    this.#watchSecret(app.parent, true, (parent) => this.#onParent(parent));
    this.#watchSecret(syncRecordName(app).name, false, (record) => this.#onSyncRecord(record));
    this.stopped = untilAborted(signal).then(() => this.#close());
  }

  onSource(source: RenderedSource): void {
    void this.#controlsKnown.promise.then(() => this.#appReconciler.setSource(source));
  }

  onError(problems: readonly Problem[], commit?: string): void {
    this.#context.recorder.refused(problems, commit);
    void this.#controlsKnown.promise.then(() => this.#appReconciler.clearSource());
  }

  /** For while the source is held back. */
  fallBackToHistory(): void {
    void this.#controlsKnown.promise.then(() => this.#appReconciler.fallBackToHistory());
  }

  /** A line for each thing that is not applied, or not ready. */
  unready(): string[] {
    const objects = this.#states().flatMap(({ object, state, message }) =>
      state === 'ready' ? [] : [describeRef(object), state, message].filter(Boolean).join(': '),
    );
    const reasons = [...this.#context.recorder.unready(), ...objects];
    const isStarting = this.#driftReconciler.desired.size === 0 || this.#appReconciler.isBusy;
    return reasons.length === 0 && isStarting ? ['the source has yet to be applied'] : reasons;
  }

  #states(): ObjectState[] {
    return [...this.#driftReconciler.desired.values()].map((desired) => ({
      object: desired.ref,
      ...this.#stateOf(desired),
    }));
  }

  #stateOf({ key, ref, resource }: DesiredObject): { state: string; message?: string } {
    const condition = this.#context.recorder.conditionOf(key);
    if (condition && condition.state !== 'protected') return condition;
    const live = this.#liveObjects.get(ref);
    const isSound = this.#driftReconciler.isSound(key, live?.metadata);
    if (this.#driftReconciler.isPending(key) && !isSound)
      return { state: 'pending', message: 'it has yet to be applied' };
    if (!resource.verbs.includes('watch')) return { state: 'ready' };
    if (!this.#liveObjects.hasSynced(ref)) return { state: 'pending', message: 'its kind has yet to be listed' };
    if (!condition && !isSound) return { state: live ? 'drifted' : 'missing' };
    return this.#liveObjects.readinessOf(ref) ?? { state: 'ready' };
  }

  #watchSecret(name: string, metadataOnly: boolean, onNews: (secret: KubeObject | undefined) => void): void {
    const { runtime, client, app } = this.#context;
    const { namespace } = app;
    const informer = runtime.watch(client, SECRETS, {
      namespace,
      fieldSelector: fieldIs('metadata.name', name),
      metadataOnly,
    });
    informer.subscribe({ changed: onNews, listed: () => onNews(informer.get({ namespace, name })) });
  }

  #onParent(parent: KubeObject | undefined): void {
    const { client, app, recorder, options } = this.#context;
    const isNew = parent !== undefined && parent.metadata.uid !== this.#parent?.metadata.uid;
    this.#parent = parent;
    this.#externalRuns.observe(parent?.metadata);
    // A pause that outlived its record is written down again with the app, where `status` and `resume` find it.
    const paused = this.#hasRecord ? undefined : this.#controls?.paused;
    if (isNew && paused !== undefined && !options.reportOnly)
      writeSyncControl(client, app, 'paused', paused).catch((error: unknown) => recorder.runFailed(problemsOf(error)));
  }

  #onSyncRecord(secret: KubeObject | undefined): void {
    const { recorder, options } = this.#context;
    const before = this.#controls;
    this.#hasRecord = secret !== undefined;
    try {
      // Deleting a paused app removes the record. That must not bring the app back.
      this.#controls = secret ? openSyncRecord(secret) : { status: undefined, paused: before?.paused };
    } catch (error) {
      this.#controls = undefined;
      void this.#appReconciler.interrupt();
      return recorder.lockedOut(problemsOf(error));
    }
    const { paused, allowedPrune } = this.#controls;
    recorder.recordSeen(this.#controls, secret !== undefined);
    this.#controlsKnown.resolve();
    if (allowedPrune !== undefined && allowedPrune !== before?.allowedPrune) this.#appReconciler.enqueue();
    if ((paused === undefined) === (before?.paused === undefined) || options.reportOnly) return;
    if (paused === undefined) {
      recorder.setPaused(undefined);
      return this.#appReconciler.enqueue();
    }
    // `trueup pause` waits to hear this, so it is said only once nothing is being written.
    void Promise.all([this.#appReconciler.interrupt(), this.#driftReconciler.untilQuiet()]).then(() =>
      recorder.setPaused(this.#controls?.paused),
    );
  }

  #onPlanAdopted(data: PlanData, statusReader: StatusReader): void {
    const { recorder, mayWrite } = this.#context;
    this.#statusReader = statusReader;
    this.#undeclared.planned(data);
    for (const { ref, code } of data.removals) if (code === 'NamespaceProtected') this.#namespaces.watch(ref.namespace);
    recorder.retain((key) => data.steps.has(key));
    this.#updateWatches();
    this.#driftController.invalidate();
    if (mayWrite()) return;
    for (const [key, { action, live }] of data.steps)
      if (action !== 'unchanged') this.#driftController.markReconciled(key, contentVersionOf(live?.metadata));
  }

  #updateWatches(): void {
    const served = [...this.#driftReconciler.desired.values()].filter((desired) => desired.served);
    if (this.#statusReader)
      this.#liveObjects.watchOnly([...served, ...this.#undeclared.kept.values()], this.#statusReader);
  }

  #onObserved(key: string, object: KubeObject): void {
    if (!this.#liveObjects.isWatched(refOf(object))) this.#updateWatches();
    this.#liveObjects.assume(object);
    this.#driftController.enqueue(key);
  }

  #onObjectChange(key: string, now: KubeObject | undefined): void {
    if (this.#driftReconciler.desired.has(key)) this.#driftController.enqueue(key);
    else if (this.#undeclared.needsPlan(key, now?.metadata)) this.#appReconciler.enqueue(DEBOUNCE);
  }

  #onProtectionLifted(namespace: string): void {
    this.#driftController.invalidate(({ ref }) => ref.namespace === namespace);
    if ([...this.#undeclared.kept.values()].some(({ ref }) => ref.namespace === namespace))
      this.#appReconciler.enqueue(DEBOUNCE);
  }

  #onRunEnded(): void {
    this.#liveObjects.retryNow();
    this.#driftController.enqueueAll();
    this.#externalRuns.observe(this.#parent?.metadata);
    for (const object of this.#liveObjects.list()) this.#onObjectChange(objectKey(object), object);
  }

  async #close(): Promise<void> {
    await Promise.all([this.#appReconciler.untilIdle(), this.#driftController.untilIdle()]);
    await Promise.all([this.#driftReconciler.untilClosed(), this.#context.recorder.close()]);
  }
}
