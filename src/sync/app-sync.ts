// Keeps one app in one cluster in step with its source. `AppReconciler` applies the whole app, `DriftController` repairs
// single objects, and this file routes watch events to the two.

import { deferred, untilAborted } from '../base/async.ts';
import { describeProblem, describeRef, problemsOf, TrueupError, type Problem } from '../base/errors.ts';
import {
  APP_LABEL,
  contentVersionOf,
  openSyncRecord,
  SYNC_RECORDS,
  syncRecordName,
  writeSyncControl,
  type DesiredObject,
  type PlanData,
  type SyncRecord,
} from '../engine/index.ts';
import { ApiError } from '../kube/api-error.ts';
import { SECRETS } from '../kube/resource.ts';
import type { InformerOptions, SharedInformer } from '../kube/shared-informer.ts';
import { withoutManagedFields } from '../objects/metadata.ts';
import { kindKeyOf, objectKey, refOf } from '../objects/identity.ts';
import { ROLLING_KINDS } from '../objects/pods.ts';
import type { StatusReader } from '../objects/readiness/rules.ts';
import type { KubeObject } from '../objects/types.ts';
import { describeWatch } from '../runtime/index.ts';
import { AppReconciler } from './app-reconciler.ts';
import type { SyncContext } from './context.ts';
import { DriftController } from './drift/drift-controller.ts';
import { DriftReconciler } from './drift/drift-reconciler.ts';
import { ExternalRunDetector } from './drift/external-runs.ts';
import { LiveObjects } from './drift/live-objects.ts';
import { ProtectedNamespaces } from './drift/protected-namespaces.ts';
import { UndeclaredObjects } from './drift/undeclared-objects.ts';
import type { Supervisor, SyncTarget } from './options.ts';
import type { ObjectState, SyncReport } from './service.ts';
import type { RenderedSource, SourceHandler } from './source/watcher.ts';
import { PodFailures } from './status/pod-failures.ts';
import { SyncRecorder } from './status/recorder.ts';

/** Undeclared objects tend to appear several at once, and one plan can prune them all. */
const DEBOUNCE = 200;

export class AppSync implements SourceHandler {
  /** Resolves once the client's signal has been aborted, the records are written and the app's Lease is free. */
  readonly stopped: Promise<void>;
  readonly #context: SyncContext;
  readonly #driftReconciler: DriftReconciler;
  readonly #liveObjects: LiveObjects;
  readonly #driftController: DriftController;
  readonly #appReconciler: AppReconciler;
  readonly #undeclared: UndeclaredObjects;
  readonly #externalRuns: ExternalRunDetector;
  /** Only for a supervisor, whose status must say by itself why an app is not ready. */
  readonly #podFailures: PodFailures | undefined;
  readonly #namespaces: ProtectedNamespaces;
  /** Resolves when the sync record has been read. Nothing may be applied earlier, since the app may be paused. */
  readonly #controlsKnown = deferred();
  /** The informers on the ApplySet's parent and on the sync record. */
  readonly #records: SharedInformer[] = [];
  #controls: SyncRecord | undefined;
  #hasRecord = false;
  #hasStarted = false;
  #parent: KubeObject | undefined;
  #statusReader: StatusReader | undefined;

  constructor(target: SyncTarget) {
    const { client, app, cluster, config } = target;
    const signal = client.signal ?? new AbortController().signal;
    // A histogram for each of thousands of queues would be most of a server's metrics.
    const name = config.supervisor ? 'apps' : [cluster, app.namespace, app.name].filter(Boolean).join('/');
    const mayWrite = (): boolean =>
      !config.reportOnly && this.#controls !== undefined && this.#controls.paused === undefined;
    const recorder = new SyncRecorder(target, {
      parent: () => this.#parent,
      states: () => this.#states(),
      watchProblems: () => this.#watchProblems(),
    });
    const context = (this.#context = { ...target, signal, name, recorder, mayWrite });

    const driftReconciler = (this.#driftReconciler = new DriftReconciler(context, {
      onObserved: (key, object) => this.#onObserved(key, object),
      onPlan: (data, statusReader) => this.#onPlan(data, statusReader),
    }));
    const liveObjects = (this.#liveObjects = new LiveObjects(context, {
      onChange: (key, object) => {
        this.#onObjectChange(key, object);
        if (object) this.#pruneAfterRollout(object);
        this.#onReadinessChange();
      },
      onSync: () => {
        this.#driftController.enqueueAll();
        this.#onReadinessChange();
      },
      onError: () => recorder.watchFailed(),
    }));
    this.#podFailures = config.supervisor && new PodFailures(context, liveObjects);
    this.#undeclared = new UndeclaredObjects(app);
    this.#externalRuns = new ExternalRunDetector(context, driftReconciler, (delay) =>
      this.#appReconciler.enqueue(delay),
    );
    this.#namespaces = new ProtectedNamespaces(context, (namespace) => this.#onProtectionLifted(namespace));
    this.#driftController = new DriftController(context, {
      driftReconciler,
      liveObjects,
      onOutdated: () => this.#externalRuns.requestReapply(),
      onProtectedBy: (namespace) => this.#namespaces.watch(namespace),
    });
    this.#appReconciler = new AppReconciler(context, {
      driftReconciler,
      controls: () => this.#controls,
      isContested: (key) => this.#driftController.isContested(key),
      isReady: () => [...driftReconciler.desired.values()].every((desired) => this.#isReady(desired)),
      onRunEnded: () => this.#onRunEnded(),
    });

    this.#watchSecret({ name: app.parent, metadataOnly: true, within: { labelSelector: APP_LABEL } }, (parent) =>
      this.#onParent(parent),
    );
    this.#watchSecret({ name: syncRecordName(app).name, within: { fieldSelector: SYNC_RECORDS } }, (record) =>
      this.#onSyncRecord(record),
    );
    this.stopped = untilAborted(signal).then(() => this.#close());
  }

  onSource(source: RenderedSource): void {
    void this.#controlsKnown.promise.then(() => this.#appReconciler.setSource(source));
  }

  onError(problems: readonly Problem[], commit?: string): void {
    this.#context.recorder.refused(problems, commit);
    void this.#controlsKnown.promise.then(() => this.#appReconciler.clearSource());
  }

  /** Enforces the latest revision until a source is accepted, as in a cluster that waits for its wave. */
  fallBackToHistory(): void {
    void this.#controlsKnown.promise.then(() => this.#appReconciler.fallBackToHistory());
  }

  recheck(): void {
    this.#appReconciler.recheck();
  }

  async untilIdle(): Promise<void> {
    await this.#controlsKnown.promise;
    await this.#appReconciler.untilIdle();
  }

  report(): SyncReport {
    const { recorder } = this.#context;
    const { isBusy, isWorking, hasNewSource } = this.#appReconciler;
    const { hasChangedApp, activity } = recorder;
    const status = recorder.status();
    const isListed = this.#liveObjects.informers().every(({ hasSynced, error }) => hasSynced || error);
    this.#hasStarted ||= recorder.hasVerdict && isListed && (!isWorking || recorder.hasWritesLeft);
    // Whoever acts on the report, as by approving its plan, must find the same in the sync record.
    const isProvisional = (!this.#hasStarted && status.problems.length === 0) || (!hasNewSource && recorder.flush());
    const [objects, drifted] = [this.#states(), recorder.objects.driftedObjects()];
    return { status, isProvisional, hasNewSource, isBusy, hasChangedApp, activity, objects, drifted };
  }

  /** A line for each reason why the app is not applied or not ready. Empty when it is both. */
  unready(): string[] {
    const objects = this.#states().flatMap(({ object, state, message }) =>
      state === 'ready' ? [] : [describeRef(object), state, message].filter(Boolean).join(': '),
    );
    const reasons = [...this.#context.recorder.unready(), ...this.#watchProblems().map(describeProblem), ...objects];
    const isStarting = this.#driftReconciler.desired.size === 0 || this.#appReconciler.isBusy;
    return reasons.length === 0 && isStarting ? ['the source has yet to be applied'] : reasons;
  }

  /** A kind that is not served is left out: its objects are missing, and are reported as that. */
  #watchProblems(): Problem[] {
    // Without its records the sync does not start, and nothing else would say why.
    const records = this.#controls ? [] : this.#records.slice(-1);
    return [...records, ...this.#liveObjects.informers()].flatMap((informer) => {
      const { error, isServed } = informer;
      if (!(error instanceof (records.includes(informer) ? TrueupError : ApiError)) || !isServed) return [];
      const message = `${describeWatch(informer)} cannot be watched: ${error.message}`;
      const hint = "bind that user to a role that covers the app's objects, and the Secrets of its namespace";
      return { code: 'WatchFailed', message, ...(error instanceof ApiError && error.status === 403 && { hint }) };
    });
  }

  #states(): ObjectState[] {
    const all = [...this.#driftReconciler.desired.values()];
    return all.map((desired) => ({ object: desired.ref, ...this.#stateOf(desired) }));
  }

  #stateOf({ key, ref, resource }: DesiredObject): { state: string; message?: string } {
    const condition = this.#context.recorder.objects.conditionOf(key);
    if (condition && condition.state !== 'protected') return condition;
    const live = this.#liveObjects.get(ref);
    const isInSync = this.#driftReconciler.isInSync(key, live?.metadata);
    if (this.#driftReconciler.isPending(key) && !isInSync)
      return { state: 'pending', message: 'it has not been applied yet' };
    if (!resource.verbs.includes('watch')) return { state: 'ready' };
    if (!this.#liveObjects.hasSynced(ref)) return { state: 'pending', message: 'its kind has not been listed yet' };
    if (!condition && !isInSync) return { state: live ? 'drifted' : 'missing' };
    return this.#podFailures?.readinessOf(key) ?? this.#liveObjects.readinessOf(ref) ?? { state: 'ready' };
  }

  /** Unlike `#stateOf`, disregards drift. An object that is missing counts only if it is a Job that has finished. */
  #isReady({ key, ref, resource }: DesiredObject): boolean {
    if (!resource.verbs.includes('watch')) return true;
    if (!this.#liveObjects.get(ref)) return this.#driftReconciler.isInSync(key, undefined);
    return (this.#liveObjects.readinessOf(ref)?.state ?? 'ready') === 'ready';
  }

  /** Calls `handle` with the Secret as first listed, and after each change. */
  #watchSecret(options: InformerOptions & { name: string }, handle: (secret: KubeObject | undefined) => void): void {
    const { runtime, client, app, recorder } = this.#context;
    const where = { namespace: app.namespace, name: options.name };
    const onSync = (informer: SharedInformer): void => handle(informer.get(where));
    const cache = runtime.informerCache(client, { onChange: handle, onSync, onError: () => recorder.watchFailed() });
    this.#records.push(cache.informerFor(SECRETS, { ...options, ...where, transform: withoutManagedFields }));
  }

  #onReadinessChange(): void {
    this.#appReconciler.checkReadiness();
    if (!this.#appReconciler.hasNewSource) this.#context.config.supervisor?.onChange();
  }

  #onParent(parent: KubeObject | undefined): void {
    const { client, app, recorder, config } = this.#context;
    const isNew = parent !== undefined && parent.metadata.uid !== this.#parent?.metadata.uid;
    this.#parent = parent;
    this.#externalRuns.observe(parent?.metadata);
    // A paused app was deleted and has been applied again. Store the pause again, for `status` and `resume` to find.
    const paused = this.#hasRecord ? undefined : this.#controls?.paused;
    if (isNew && paused !== undefined && !config.reportOnly)
      writeSyncControl(client, app, 'paused', paused).catch((error: unknown) => recorder.runFailed(problemsOf(error)));
  }

  #onSyncRecord(secret: KubeObject | undefined): void {
    const { recorder, config } = this.#context;
    const before = this.#controls;
    this.#hasRecord = secret !== undefined;
    try {
      // Deleting an app deletes its sync record. The pause must survive that, or the sync would recreate the app.
      this.#controls = secret ? openSyncRecord(secret) : { status: undefined, paused: before?.paused };
      checkOwner(this.#controls, config.supervisor);
    } catch (error) {
      this.#controls = undefined;
      void this.#appReconciler.interrupt();
      return recorder.recordUnreadable(problemsOf(error));
    }
    const { paused, allowedPrune, approvedPlan } = this.#controls;
    recorder.recordSeen(this.#controls, secret);
    this.#controlsKnown.resolve();
    if (approvedPlan !== before?.approvedPlan) this.#appReconciler.recheck();
    const isUsableAgain = !before && this.#driftReconciler.desired.size > 0;
    if (isUsableAgain || (allowedPrune !== undefined && allowedPrune !== before?.allowedPrune))
      this.#appReconciler.enqueue();
    if ((paused === undefined) === (before?.paused === undefined) || config.reportOnly) return;
    if (paused === undefined) {
      recorder.setPaused(undefined);
      if (config.supervisor) this.#appReconciler.recheck();
      return this.#appReconciler.enqueue();
    }
    // `trueup pause` returns when the status says "paused", so the status must wait until every write has ended.
    void Promise.all([this.#appReconciler.interrupt(), this.#driftReconciler.batcher.untilIdle()]).then(() =>
      recorder.setPaused(this.#controls?.paused),
    );
  }

  #onPlan(data: PlanData, statusReader: StatusReader): void {
    const { recorder, mayWrite } = this.#context;
    this.#statusReader = statusReader;
    this.#undeclared.planned(data);
    for (const { ref, code } of data.removals) if (code === 'NamespaceProtected') this.#namespaces.watch(ref.namespace);
    recorder.objects.retain((key) => data.steps.has(key));
    this.#updateWatches();
    this.#driftController.invalidate();
    if (mayWrite()) return;
    // The plan has reported these objects' drift, so they need no second check until they change.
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

  #onObjectChange(key: string, object: KubeObject | undefined): void {
    this.#podFailures?.observe(key, this.#driftReconciler.desired.get(key));
    if (this.#driftReconciler.desired.has(key)) this.#driftController.enqueue(key);
    else if (this.#undeclared.needsPlan(key, object?.metadata)) this.#appReconciler.enqueue(DEBOUNCE);
  }

  /** A workload that has become ready has let its old Pods go. */
  #pruneAfterRollout(object: KubeObject): void {
    if (!this.#undeclared.isAnyInUse || !ROLLING_KINDS.includes(kindKeyOf(object))) return;
    if (this.#liveObjects.readinessOf(refOf(object))?.state === 'ready') this.#appReconciler.enqueue(DEBOUNCE);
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
    await Promise.all([this.#driftReconciler.batcher.untilClosed(), this.#context.recorder.close()]);
  }
}

/** Two Apps that name one app would undo each other's work, so the one that came second stands back. */
function checkOwner({ status }: SyncRecord, supervisor: Supervisor | undefined): void {
  const other = status?.state === 'stopped' ? undefined : status?.owner;
  if (!other || other.uid === supervisor?.owner.uid || !supervisor?.isRunning(other)) return;
  throw new TrueupError({
    code: 'AppConflict',
    message: `the App ${other.namespace}/${other.name} runs this app already`,
  });
}
