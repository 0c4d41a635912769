// One apply from end to end: the Lease, the parent, the writes, the deletions, the wait and the last hooks.

import { childController, inBackground } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { listSome, sortedUnique } from '../../base/collections.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { refKey } from '../../objects/identity.ts';
import { namespaceKey } from '../desired/dependencies.ts';
import { documentCacheOf } from '../desired/document-cache.ts';
import { isDestructive } from '../model/changes.ts';
import { joinScopes, type Scope } from '../model/scope.ts';
import type { Removal } from '../model/steps.ts';
import { isTerminating } from '../plan/namespaces.ts';
import type { PlanData } from '../plan/plan-data.ts';
import { Plan } from '../plan/plan.ts';
import { managerForPlan } from '../plan/removals.ts';
import type { RevisionMetadata, StoredRevision } from '../record/history.ts';
import { ApplySetWriter, readApplySetParent } from '../record/parent.ts';
import { readSyncRecord } from '../record/sync-record.ts';
import { ensureNamespace } from '../resource/ensure.ts';
import type { Written } from '../resource/server-side/strategy.ts';
import { AppLease, type LeaseHandle } from './app-lease.ts';
import { ApplyPhase } from './apply-phase.ts';
import type { PhaseContext, RunContext } from './context.ts';
import { isPrunedLast } from './deletion-order.ts';
import type { ApplyResult } from './events.ts';
import { HookPhase } from './hooks/phase.ts';
import { LatePrune } from './late-prune.ts';
import { PrunePhase } from './prune-phase.ts';
import { RevisionWriter } from './revision-writer.ts';
import { RunRecorder } from './run-recorder.ts';
import { ShortLivedJobs, unseenJobWarnings } from './short-lived-jobs.ts';
import { Waiter } from './waiter.ts';

export interface ExecutionOptions {
  readonly wait: boolean;
  readonly history: number | undefined;
  readonly approve: (plan: Plan) => boolean | Promise<boolean>;
  /** The hooks for a failure get time of their own, since the failure may have been a timeout. */
  readonly restartTimeout: () => void;
  readonly host?: Host | undefined;
  readonly revision?: RevisionMetadata | undefined;
}

/** A long-running front end, which goes on repairing members beside the run. */
export interface Host {
  readonly lease: AppLease;
  /** Starts the run's ID, so that the host knows its own runs. */
  readonly runner: string;
  readonly onReplanned: (plan: Plan) => void;
  readonly onWritten: (written: Written) => void;
  readonly onRecorded: (history: readonly StoredRevision[]) => void;
}

/** After an abort, how long saving the inventory may take. */
const RECORD_GRACE = 3000;

export class Execution {
  readonly #run: RunContext;
  readonly #options: ExecutionOptions;
  readonly #waiter: Waiter;
  readonly #jobs: ShortLivedJobs;
  #plan!: Plan;
  #data!: PlanData;
  #recorder!: RunRecorder;
  #phase!: PhaseContext;
  #applyPhase!: ApplyPhase;
  #prunePhase!: PrunePhase;
  #hookPhase!: HookPhase;
  #revisionWriter!: RevisionWriter;
  #writer!: ApplySetWriter;
  #history!: readonly StoredRevision[];
  readonly #unfenced: RunContext;
  #lease: LeaseHandle | undefined;
  /** The parent still says that the run is under way, since hooks are to follow its wait. */
  #isOpen = false;
  /** The result of the wait, if there was one. */
  #isReady: boolean | undefined;

  constructor(run: RunContext, plan: Plan, options: ExecutionOptions) {
    this.#run = { ...run, client: run.client.fencedBy(async (signal) => this.#lease?.confirm(signal)) };
    this.#unfenced = run;
    this.#options = options;
    this.#waiter = new Waiter(run, Plan.dataOf(plan).app, Plan.contextOf(plan).statusReader);
    this.#jobs = new ShortLivedJobs(this.#waiter);
    this.#usePlan(plan);
  }

  async execute(): Promise<ApplyResult> {
    const { signal } = this.#run.client;
    const attempt = (task: () => Promise<void>): Promise<void> =>
      task().catch((error: unknown) => {
        if (!signal?.aborted && !(error instanceof TrueupError)) throw error;
        this.#recorder.fail(error);
      });
    try {
      await attempt(async () => {
        await this.#jobs.watch(this.#data, this.#options.wait);
        if (this.#needsWrites()) await this.#underLease();
        // The Lease is free by now: a fix for a rollout that hangs must not have to wait for it.
        if (this.#isSucceeding() && (this.#options.wait || this.#removesApp)) await this.#waitAndRecord();
      });
      await attempt(() => this.#runLastHooks());
      if (this.#isSucceeding()) await attempt(() => this.#pruneAfterWait());
    } finally {
      this.#waiter.close();
    }
    this.#recorder.problems.push(...this.#hookPhase.reported);
    const state = signal?.aborted ? 'aborted' : this.#isSucceeding() ? 'succeeded' : 'failed';
    const hasChanged = state === 'succeeded' && (this.#plan.hasChanges || this.#data.parent?.state !== 'succeeded');
    return { ...this.#recorder.result(state), ...this.#hookPhase.results(hasChanged) };
  }

  #usePlan(plan: Plan): void {
    this.#plan = plan;
    this.#data = Plan.dataOf(plan);
    const { client, emit } = this.#run;
    const { app, parent, digestKey } = this.#data;
    this.#recorder = new RunRecorder(plan, { signal: client.signal, emit, onWritten: this.#options.host?.onWritten });
    const manager = managerForPlan(client, this.#data);
    this.#phase = { ...this.#run, data: this.#data, recorder: this.#recorder, manager };
    this.#writer = new ApplySetWriter(app, parent, digestKey);
    this.#hookPhase = new HookPhase(this.#phase, this.#waiter, this.#writer);
    this.#prunePhase = new PrunePhase(this.#phase, this.#hookPhase);
    this.#applyPhase = new ApplyPhase(this.#phase, this.#waiter, this.#prunePhase, this.#hookPhase);
    this.#revisionWriter = new RevisionWriter(this.#data, this.#options.history, this.#options.revision);
    this.#history = parent?.history ?? [];
  }

  /** A revision counts as good only once it is ready, if the run waits for that at all. */
  async #waitAndRecord(): Promise<void> {
    const record = async (isReady: boolean): Promise<void> => {
      this.#isReady = isReady;
      const history = this.#isOpen ? undefined : this.#revisionWriter.afterWait(this.#history, isReady);
      this.#history = history ?? this.#history;
      const jobs = this.#jobs.unrecorded(this.#recorder.inventory(), !isReady);
      if ((history ?? jobs) && !this.#run.client.signal?.aborted)
        await this.#writer.recordWait(this.#run.client, this.#history, jobs);
    };
    for (const warning of unseenJobWarnings(this.#data)) this.#run.emit({ type: 'warning', warning });
    try {
      await Promise.all([
        this.#waiter.untilReady(this.#applyPhase.waitTargets(this.#data.steps.keys())),
        this.#prunePhase.untilAllGone(),
      ]);
    } catch (error) {
      await record(false);
      throw error;
    }
    await record(this.#isSucceeding());
  }

  /** The hooks that follow an apply, and those for its failure. Like the wait, what they wait for holds no Lease. */
  async #runLastHooks(): Promise<void> {
    const [hooks, { client }] = [this.#hookPhase, this.#run];
    const late = this.#isOpen && this.#isSucceeding() ? hooks.late : [];
    await Promise.all(late.map((group) => this.#applyPhase.isReadyFor(group, false)));
    if (client.signal?.aborted || (!this.#isOpen && (this.#isSucceeding() || hooks.onFailure.length === 0))) return;
    if (!this.#isSucceeding()) this.#options.restartTimeout();
    await this.#withLease(async () => {
      const parent = await readApplySetParent(client, this.#data.app);
      if (!this.#writer.isLatestRun(parent?.metadata)) return hooks.checkFinishedIn(parent);
      if (this.#isSucceeding()) await Promise.all(late.map((group) => hooks.run(group)));
      if (!this.#isSucceeding()) this.#options.restartTimeout();
      if (!this.#isSucceeding()) await Promise.all(hooks.onFailure.map((group) => hooks.run(group)));
      await hooks.close();
      if (!this.#isOpen) return;
      if (this.#isSucceeding()) hooks.settle();
      const state = this.#isSucceeding() ? 'succeeded' : 'failed';
      const history = this.#revisionWriter.afterHooks(this.#history, state, this.#isReady);
      await this.#evenIfAborted((closing) => this.#writer.recordReleases(closing, hooks.index, { state, history }));
    });
  }

  async #pruneAfterWait(): Promise<void> {
    const late = new LatePrune(this.#phase, this.#prunePhase);
    if (!late.isDue) return;
    if (!this.#options.wait)
      return late.keepAll('Pods still use it, and this run did not wait for them to be replaced');
    await this.#withLease(async () => {
      const finish = await late.prune(this.#writer, this.#options.host?.runner);
      if (finish) await this.#evenIfAborted(finish);
    });
    await this.#prunePhase.untilAllGone();
  }

  async #withLease(task: () => Promise<void>, alongside?: Promise<unknown>): Promise<void> {
    [this.#lease] = await Promise.all([this.#acquireLease(), alongside]);
    try {
      await task();
    } finally {
      await this.#lease.release();
      this.#lease = undefined;
    }
  }

  get #removesApp(): boolean {
    return this.#data.operation === 'delete';
  }

  #isSucceeding(): boolean {
    return this.#recorder.problems.length === 0 && !this.#run.client.signal?.aborted;
  }

  #needsWrites(): boolean {
    const { parent } = this.#data;
    if (!this.#removesApp && (this.#options.history ?? parent?.historyLimit) !== parent?.historyLimit) return true;
    if (this.#data.isNoOp) return false;
    if (this.#plan.hasChanges) return true;
    if (!this.#removesApp) return !this.#recorder.isRecorded();
    return (
      parent !== undefined &&
      !(this.#hasMembersLeft() && this.#data.unlisted.length === 0 && this.#recorder.isRecorded())
    );
  }

  #hasMembersLeft(): boolean {
    return this.#recorder.scope().kinds.length > 0;
  }

  async #underLease(): Promise<void> {
    const { appNamespace } = this.#data;
    // With its namespace gone or going, an app has nowhere to keep a Lease or a record.
    if (this.#removesApp && (appNamespace === 'missing' || isTerminating(appNamespace))) return this.#prune(() => true);
    if (!(await this.#ensureAppNamespace())) return;
    const isForeign = this.#data.parent && !this.#options.host;
    const meetingSync = isForeign ? this.#meetSync() : undefined;
    const write = async (): Promise<void> => {
      const isHeld = (await meetingSync) === 'holds';
      // Every run changes the parent before it writes anything else, and marks it as running until it has finished.
      if (this.#data.parent?.state !== 'running' && (await this.#writeAndRecord({ isHeld, mayYield: true }))) return;
      await this.#replan();
      if (this.#needsWrites()) await this.#writeAndRecord({ isHeld, mayYield: false });
    };
    await this.#withLease(write, meetingSync);
  }

  /** The Lease and the parent need the app's namespace, so it alone is written before them. */
  async #ensureAppNamespace(): Promise<boolean> {
    const { app, appNamespace, steps } = this.#data;
    const name = app.namespace;
    const desired = steps.get(namespaceKey(name));
    if (desired?.action === 'create') return this.#applyPhase.writeOne(desired);
    if (appNamespace === 'missing') await this.#createNamespace(name);
    return true;
  }

  async #createNamespace(name: string): Promise<void> {
    await ensureNamespace(this.#run.client, { namespace: name });
    this.#recorder.record({ group: '', kind: 'Namespace', namespace: '', name }, 'create', 'done');
  }

  #acquireLease(): Promise<LeaseHandle> {
    const { app, parent } = this.#data;
    // If we are killed after deleting the parent, no later run will come to clear the Lease away.
    const owners =
      parent && this.#removesApp
        ? [{ apiVersion: 'v1', kind: 'Secret', name: app.parent, uid: parent.metadata.uid ?? '' }]
        : [];
    const onHeld = (holder: string): void => this.#run.emit({ type: 'locked', holder });
    return (this.#options.host?.lease ?? new AppLease(app)).hold({ ...this.#unfenced, onHeld }, owners);
  }

  /** A sync undoes another process's run, which is worth a warning. But an App's sync lets a rollback hold. */
  async #meetSync(): Promise<'holds' | undefined> {
    const { client, emit } = this.#run;
    const record = await readSyncRecord(client, this.#data.app).catch(() => undefined);
    if (record?.status?.owner && this.#data.restoredRenders && !this.#options.revision?.undoes) return 'holds';
    if (record?.status?.state !== 'running' || record.paused) return undefined;
    const message = `a sync keeps this app matching ${record.status.source}, and undoes any change that differs from that source`;
    emit({
      type: 'warning',
      warning: {
        code: 'SyncRunning',
        message,
        hint: '`trueup pause` pauses the sync, and `trueup status` shows whether the sync is still running',
      },
    });
    return undefined;
  }

  async #replan(): Promise<void> {
    const { client, emit } = this.#run;
    const destructive = ({ changes }: Plan): string[] =>
      changes.flatMap(({ action, object }) => (isDestructive(action) ? `${action} ${refKey(object)}` : []));
    const approved = new Set(destructive(this.#plan));
    const plan = await Plan.contextOf(this.#plan).replan(client);
    this.#usePlan(plan);
    this.#options.host?.onReplanned(plan);
    emit({ type: 'replanned', plan });
    if (destructive(plan).every((change) => approved.has(change)) || (await this.#options.approve(plan))) return;
    throw new TrueupError({
      code: 'NotApproved',
      message: 'the app changed after the plan was made, and the new plan was not approved',
    });
  }

  /** False, with nothing written, if `mayYield` and another run has come first. */
  async #writeAndRecord({ isHeld, mayYield }: { isHeld: boolean; mayYield: boolean }): Promise<boolean> {
    const { client } = this.#run;
    const widest = joinScopes(this.#data.parent?.scope, this.#recorder.scope());
    const beginning = this.#writer.begin(client, widest, this.#options.host?.runner, mayYield);
    // Until the parent is written, these only read.
    this.#applyPhase.readProtection();
    this.#revisionWriter.start(client, beginning, isHeld);
    if (!(await beginning)) return false;
    await this.#writeMembersAndRecord(widest);
    return true;
  }

  async #writeMembersAndRecord(widest: Scope): Promise<void> {
    const { client, emit } = this.#run;
    const { app } = this.#data;
    const recorder = this.#recorder;
    const writer = this.#writer;
    const isAppNamespace = ({ key }: Removal): boolean => key === namespaceKey(app.namespace);
    try {
      for (const name of this.#data.newNamespaces) await this.#createNamespace(name);
      await this.#hookPhase.begin();
      await this.#applyPhase.writeAll(this.#options.wait);
      await this.#prune((removal) => !isAppNamespace(removal));
      if (this.#isSucceeding()) await this.#prunePhase.removeHelmRecords();
      this.#isOpen = this.#isSucceeding() && this.#hookPhase.late.length > 0;
      if (!this.#isOpen) await this.#hookPhase.close();
      const unlisted = sortedUnique(recorder.unlisted().map(({ kind }) => kind));
      if (this.#removesApp && unlisted.length > 0)
        throw new TrueupError({
          code: 'KindNotListed',
          message: `the app is not gone, since ${listSome(unlisted)} cannot be listed`,
        });
      if (this.#removesApp && this.#isSucceeding()) {
        await this.#prunePhase.untilAllGone();
        if (this.#isSucceeding()) await this.#prunePhase.removeContainers(isAppNamespace);
      }
    } catch (error) {
      if (!(error instanceof TrueupError) && !client.signal?.aborted) throw error;
      recorder.fail(error);
    }

    // The record goes with the namespace.
    const appNamespace = this.#data.removals.find(isAppNamespace);
    if (appNamespace?.action === 'delete' && recorder.departed.has(appNamespace.key)) {
      const [message, hint] = [
        'the app is deleted, but the objects that were kept are still in the cluster',
        'a delete with a sweep finds these objects again by their label',
      ];
      if (this.#hasMembersLeft()) emit({ type: 'warning', warning: { code: 'MembersOrphaned', message, hint } });
      return;
    }
    await this.#evenIfAborted((closing) =>
      this.#removesApp && this.#isSucceeding() && !this.#hasMembersLeft()
        ? writer.remove(closing)
        : this.#record(closing, widest),
    );
  }

  /** The scope narrows only if everything went well. */
  async #record(client: Client, widest: Scope): Promise<void> {
    const { parent, readiness, inputs } = this.#data;
    const recorder = this.#recorder;
    const outcome = !this.#isSucceeding() ? 'failed' : this.#options.wait || this.#isOpen ? 'waiting' : 'succeeded';
    this.#history = await this.#revisionWriter
      .finish(outcome, recorder.counts(), client.clock.now(), this.#hookPhase.index)
      .catch((error: unknown) => {
        const message = `the revision could not be stored: ${messageOf(error)}`;
        recorder.fail(new TrueupError({ code: 'RevisionNotStored', message }));
        return this.#history;
      });
    this.#hookPhase.markWritten();
    if (this.#isSucceeding()) this.#hookPhase.settle();
    const inventory = this.#jobs.recordIn(recorder.inventory());
    await this.#writer.finish(client, {
      state: !this.#isSucceeding() ? 'failed' : this.#isOpen ? 'running' : 'succeeded',
      releases: this.#hookPhase.index,
      scope: this.#isSucceeding() ? recorder.scope() : widest,
      inventory,
      documents: documentCacheOf(this.#data, inventory),
      files: recorder.files(),
      inputs,
      history: this.#history,
      historyLimit: this.#revisionWriter.limit,
      readiness: (this.#removesApp ? parent?.readiness : readiness) ?? [],
      isNewApp: !parent && [...this.#data.steps.values()].every(({ action }) => action === 'create'),
    });
    this.#options.host?.onRecorded(this.#history);
  }

  async #prune(isDue: (container: Removal) => boolean): Promise<void> {
    const { removals, steps } = this.#data;
    if (this.#isSucceeding()) await this.#prunePhase.inherit();
    if (this.#isSucceeding() && removals.some((removal) => removal.action === 'delete' && isPrunedLast(removal)))
      await this.#waiter.untilReady(this.#applyPhase.waitTargets(steps.keys()));
    if (this.#isSucceeding()) await this.#prunePhase.removeContents();
    if (this.#isSucceeding()) await this.#prunePhase.removeContainers(isDue);
  }

  async #evenIfAborted(task: (client: Client) => Promise<unknown>): Promise<void> {
    const { client } = this.#run;
    const closing = childController();
    const forget = onAbort(client.signal, (reason) => {
      void inBackground(client.clock.sleep(RECORD_GRACE, closing.signal).then(() => closing.abort(reason)));
    });
    try {
      await task(client.detached().with({ signal: closing.signal }));
    } finally {
      forget();
      closing.abort();
    }
  }
}
