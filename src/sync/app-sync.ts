// Keeps one app in one cluster in step with the sources that it is offered. This file only joins the parts.

import { deferred, untilAborted } from '../base/async.ts';
import { describeRef, problemsOf, type Problem } from '../base/errors.ts';
import type { App } from '../engine/model/app.ts';
import type { DesiredObject } from '../engine/model/desired-object.ts';
import type { PlanData } from '../engine/plan/compute.ts';
import { contentVersionOf } from '../engine/plan/saved-plan-filter.ts';
import { BY_NAMESPACE } from '../engine/guards/protection.ts';
import { openSyncRecord, syncRecordName, writeSyncControl, type SyncRecord } from '../engine/record/sync-record.ts';
import { DriftReconciler } from './drift-reconciler.ts';
import type { Client } from '../kube/client.ts';
import { fieldIs, SECRETS } from '../kube/resource.ts';
import { objectKey, refOf } from '../objects/identity.ts';
import type { StatusReader } from '../objects/readiness/rules.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { Members } from './members.ts';
import { OtherRuns } from './other-runs.ts';
import { Passes } from './passes.ts';
import { ProtectedNamespaces } from './protected-namespaces.ts';
import { Repairs } from './repairs.ts';
import { Report, type MemberState } from './reporting/report.ts';
import type { Shared, SyncOptions } from './shared.ts';
import type { Receiver, Source } from './feeds/source.ts';
import { Undeclared } from './undeclared.ts';

/** Orphans tend to come several at once. */
const GATHERING = 200;

export class AppSync implements Receiver {
  /** Resolves once the client's signal has been aborted, and everything is left tidy. */
  readonly stopped: Promise<void>;
  readonly #shared: Shared;
  readonly #driftReconciler: DriftReconciler;
  readonly #members: Members;
  readonly #repairs: Repairs;
  readonly #passes: Passes;
  readonly #undeclared: Undeclared;
  readonly #otherRuns: OtherRuns;
  readonly #namespaces: ProtectedNamespaces;
  /** Nothing is done before it is known whether the app is paused. */
  readonly #hasOrders = deferred();
  #orders: SyncRecord | undefined;
  #hasRecord = false;
  #parent: KubeObject | undefined;
  #statusReader: StatusReader | undefined;

  /** It runs until the client's signal is aborted. `cluster` tells it from the app's syncs in other clusters. */
  constructor(runtime: Runtime, client: Client, app: App, options: SyncOptions, cluster?: string) {
    const signal = client.signal ?? new AbortController().signal;
    const name = [cluster, app.namespace, app.name].filter(Boolean).join('/');
    const mayWrite = (): boolean =>
      !options.reportOnly && this.#orders !== undefined && this.#orders.paused === undefined;
    const report = new Report({
      runtime,
      client,
      app,
      options,
      cluster,
      parent: () => this.#parent,
      states: () => this.#states(),
    });
    const shared = (this.#shared = { runtime, client, signal, app, name, options, report, mayWrite });

    const driftReconciler = (this.#driftReconciler = new DriftReconciler(client, app, {
      mayWrite,
      onSeen: (key, object) => this.#seen(key, object),
      onAdopted: (data) => this.#adopted(data),
      onWarning: (warning) => report.warn(warning),
    }));
    const members = (this.#members = new Members({
      ...shared,
      needsAllOwners: options.revertEdits ?? false,
      onChange: (key, now) => this.#notice(key, now),
      onListed: () => this.#repairs.noticeAll(),
    }));
    this.#undeclared = new Undeclared(app);
    this.#otherRuns = new OtherRuns(shared, driftReconciler, (delay) => this.#passes.request(delay));
    this.#namespaces = new ProtectedNamespaces(client, (namespace) => this.#protectionLifted(namespace));
    this.#repairs = new Repairs(shared, {
      driftReconciler,
      members,
      onOutdated: () => this.#otherRuns.answer(),
      onProtectedBy: (namespace) => this.#namespaces.watch(namespace),
    });
    this.#passes = new Passes(shared, {
      driftReconciler,
      allowedPrune: () => this.#orders?.allowedPrune,
      isContested: (key) => this.#repairs.isContested(key),
      onEnded: () => this.#passEnded(),
    });

    this.#watchSecret(app.parent, true, (parent) => this.#takeParent(parent));
    this.#watchSecret(syncRecordName(app).name, false, (record) => this.#takeOrders(record));
    this.stopped = untilAborted(signal).then(() => this.#close());
  }

  offer(source: Source): void {
    void this.#hasOrders.promise.then(() => this.#passes.offer(source));
  }

  refuse(problems: readonly Problem[], commit?: string): void {
    this.#shared.report.refused(problems, commit);
    void this.#hasOrders.promise.then(() => this.#passes.withdraw());
  }

  /** For while the source is held back. */
  keepStored(): void {
    void this.#hasOrders.promise.then(() => this.#passes.fallBack());
  }

  /** A line for each thing that is not applied, or not ready. */
  unready(): string[] {
    const objects = this.#states().flatMap(({ object, state, message }) =>
      state === 'ready' ? [] : [describeRef(object), state, message].filter(Boolean).join(': '),
    );
    const reasons = [...this.#shared.report.obstacles(), ...objects];
    const isStarting = this.#driftReconciler.desired.size === 0 || this.#passes.isBusy;
    return reasons.length === 0 && isStarting ? ['the source has yet to be applied'] : reasons;
  }

  #states(): MemberState[] {
    return [...this.#driftReconciler.desired.values()].map((desired) => ({
      object: desired.ref,
      ...this.#stateOf(desired),
    }));
  }

  #stateOf({ key, ref, resource }: DesiredObject): { state: string; message?: string } {
    const trouble = this.#shared.report.troubleOf(key);
    if (trouble && trouble.state !== 'protected') return trouble;
    const live = this.#members.get(ref);
    const isSound = this.#driftReconciler.isSound(key, live?.metadata);
    if (this.#driftReconciler.isPending(key) && !isSound)
      return { state: 'pending', message: 'it has yet to be applied' };
    if (!resource.verbs.includes('watch')) return { state: 'ready' };
    if (!this.#members.isKnown(ref)) return { state: 'pending', message: 'its kind has yet to be listed' };
    if (!trouble && !isSound) return { state: live ? 'drifted' : 'missing' };
    return this.#members.readinessOf(ref) ?? { state: 'ready' };
  }

  #watchSecret(name: string, metadataOnly: boolean, onNews: (secret: KubeObject | undefined) => void): void {
    const { runtime, client, app } = this.#shared;
    const { namespace } = app;
    const informer = runtime.watch(client, SECRETS, {
      namespace,
      fieldSelector: fieldIs('metadata.name', name),
      metadataOnly,
    });
    informer.subscribe({ changed: onNews, listed: () => onNews(informer.get({ namespace, name })) });
  }

  #takeParent(parent: KubeObject | undefined): void {
    const { client, app, report, options } = this.#shared;
    const isNew = parent !== undefined && parent.metadata.uid !== this.#parent?.metadata.uid;
    this.#parent = parent;
    this.#otherRuns.notice(parent?.metadata);
    // A pause that outlived its record is written down again with the app, where `status` and `resume` find it.
    const paused = this.#hasRecord ? undefined : this.#orders?.paused;
    if (isNew && paused !== undefined && !options.reportOnly)
      writeSyncControl(client, app, 'paused', paused).catch((error: unknown) => report.passFailed(problemsOf(error)));
  }

  #takeOrders(secret: KubeObject | undefined): void {
    const { report, options } = this.#shared;
    const before = this.#orders;
    this.#hasRecord = secret !== undefined;
    try {
      // Deleting a paused app removes the record. That must not bring the app back.
      this.#orders = secret ? openSyncRecord(secret) : { status: undefined, paused: before?.paused };
    } catch (error) {
      this.#orders = undefined;
      void this.#passes.interrupt();
      return report.lockedOut(problemsOf(error));
    }
    const { paused, allowedPrune } = this.#orders;
    report.recordSeen(this.#orders, secret !== undefined);
    this.#hasOrders.resolve();
    if (allowedPrune !== undefined && allowedPrune !== before?.allowedPrune) this.#passes.request();
    if ((paused === undefined) === (before?.paused === undefined) || options.reportOnly) return;
    if (paused === undefined) {
      report.setPaused(undefined);
      return this.#passes.request();
    }
    // `trueup pause` waits to hear this, so it is said only once nothing is being written.
    void Promise.all([this.#passes.interrupt(), this.#driftReconciler.untilQuiet()]).then(() =>
      report.setPaused(this.#orders?.paused),
    );
  }

  #adopted(data: PlanData): void {
    const { report, mayWrite } = this.#shared;
    this.#statusReader = data.request.statusReader;
    this.#undeclared.planned(data);
    for (const { ref, reason } of data.removals) if (reason === BY_NAMESPACE) this.#namespaces.watch(ref.namespace);
    report.retain((key) => data.steps.has(key));
    this.#cover();
    this.#repairs.reconsider();
    if (mayWrite()) return;
    for (const [key, { action, live }] of data.steps)
      if (action !== 'unchanged') this.#repairs.markLooked(key, contentVersionOf(live?.metadata));
  }

  #cover(): void {
    const served = [...this.#driftReconciler.desired.values()].filter((desired) => desired.served);
    if (this.#statusReader) this.#members.cover([...served, ...this.#undeclared.kept.values()], this.#statusReader);
  }

  #seen(key: string, object: KubeObject): void {
    if (!this.#members.isWatched(refOf(object))) this.#cover();
    this.#members.absorb(object);
    this.#repairs.notice(key);
  }

  #notice(key: string, now: KubeObject | undefined): void {
    if (this.#driftReconciler.desired.has(key)) this.#repairs.notice(key);
    else if (this.#undeclared.needsPlan(key, now?.metadata)) this.#passes.request(GATHERING);
  }

  #protectionLifted(namespace: string): void {
    this.#repairs.reconsider(({ ref }) => ref.namespace === namespace);
    if ([...this.#undeclared.kept.values()].some(({ ref }) => ref.namespace === namespace))
      this.#passes.request(GATHERING);
  }

  #passEnded(): void {
    this.#members.nudge();
    this.#repairs.noticeAll();
    this.#otherRuns.notice(this.#parent?.metadata);
    for (const object of this.#members.all()) this.#notice(objectKey(object), object);
  }

  async #close(): Promise<void> {
    await Promise.all([this.#passes.untilIdle(), this.#repairs.untilIdle()]);
    await Promise.all([this.#driftReconciler.untilClosed(), this.#shared.report.close()]);
  }
}
