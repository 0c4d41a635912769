// One apply from end to end: the Lease, the parent, the writes, the deletions and the wait.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { listSome } from '../../base/collections.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { refKey } from '../../objects/identity.ts';
import { isDestructive, type RolloutMark } from '../model/changes.ts';
import type { ApplyResult } from './events.ts';
import { Plan, planOf } from '../plan/plan.ts';
import { namespaceKey } from '../desired/dependencies.ts';
import { computePlan, removesApp, type PlanData } from '../plan/compute.ts';
import { isTerminating } from '../plan/namespaces.ts';
import { documentCacheOf } from '../desired/document-cache.ts';
import type { Removal } from '../model/steps.ts';
import type { StoredRevision } from '../record/history.ts';
import { ApplySetWriter } from '../record/parent.ts';
import { joinScopes, type Scope } from '../model/scope.ts';
import { readSyncRecord } from '../record/sync-record.ts';
import { AppLease, type LeaseHandle } from './app-lease.ts';
import { ensureNamespace } from './home.ts';
import { RunRecorder } from './run-recorder.ts';
import { PrunePhase } from './prune-phase.ts';
import { RevisionWriter } from './revision-writer.ts';
import type { RunContext } from './context.ts';
import { Waiter } from './wait.ts';
import type { Written } from '../resource/server-side/write.ts';
import { ApplyPhase } from './apply-phase.ts';

export interface ExecutionOptions {
  readonly wait: boolean;
  readonly history: number | undefined;
  readonly approve: (plan: Plan) => boolean | Promise<boolean>;
  readonly host?: Host | undefined;
  readonly rollout?: RolloutMark | undefined;
}

/** A long-running front end, which goes on repairing members beside the run. */
export interface Host {
  readonly lease: AppLease;
  /** Starts the run's ID, so that the host knows its own runs. */
  readonly runner: string;
  readonly onReplanned: (plan: Plan) => void;
  readonly onWritten: (written: Written) => void;
}

/** After an abort, how long saving the inventory may take. */
const CLEAN_UP = 3000;

export class Execution {
  readonly #run: RunContext;
  readonly #options: ExecutionOptions;
  readonly #waiter: Waiter;
  #plan!: Plan;
  #data!: PlanData;
  #recorder!: RunRecorder;
  #applyPhase!: ApplyPhase;
  #prunePhase!: PrunePhase;
  #revisionWriter!: RevisionWriter;
  #writer!: ApplySetWriter;
  #history!: readonly StoredRevision[];
  readonly #unfenced: RunContext;
  #lease: LeaseHandle | undefined;

  constructor(run: RunContext, plan: Plan, options: ExecutionOptions) {
    this.#run = { ...run, client: run.client.fencedBy(async (signal) => this.#lease?.confirm(signal)) };
    this.#unfenced = run;
    this.#options = options;
    const { app, statusReader } = Plan.dataOf(plan).request;
    this.#waiter = new Waiter(run, app, statusReader);
    this.#adopt(plan);
  }

  async execute(): Promise<ApplyResult> {
    const { signal } = this.#run.client;
    try {
      if (this.#needsWrites()) await this.#underLease();
      // The Lease is free by now: a fix for a rollout that hangs must not have to wait for it.
      if (this.#isGoingWell() && (this.#options.wait || removesApp(this.#data.request))) {
        await this.#waitAndRecord();
      }
    } catch (error) {
      if (!signal?.aborted && !(error instanceof TrueupError)) throw error;
      if (!signal?.aborted) this.#recorder.fail(error);
    } finally {
      this.#waiter.close();
    }
    return this.#recorder.result(signal?.aborted ? 'aborted' : this.#isGoingWell() ? 'succeeded' : 'failed');
  }

  #adopt(plan: Plan): void {
    this.#plan = plan;
    this.#data = Plan.dataOf(plan);
    this.#recorder = new RunRecorder(this.#data, plan.changes, this.#run.emit, this.#options.host?.onWritten);
    this.#applyPhase = new ApplyPhase(this.#run, this.#data, this.#recorder, this.#waiter);
    this.#prunePhase = new PrunePhase(this.#run, this.#data, this.#recorder);
    const { request, parent, digestKey } = this.#data;
    this.#revisionWriter = new RevisionWriter(this.#data, this.#options.history, this.#options.rollout);
    this.#writer = new ApplySetWriter(request.app, parent, digestKey);
    this.#history = parent?.history ?? [];
  }

  /** A revision counts as good only once it is ready, if the run waits for that at all. */
  async #waitAndRecord(): Promise<void> {
    const latest = this.#history.at(-1);
    const isOurs = latest && (latest !== this.#data.parent?.history.at(-1) || latest === this.#revisionWriter.repeated);
    const restate = async (state: 'succeeded' | 'failed'): Promise<void> => {
      if (!isOurs || latest.state === 'succeeded' || latest.state === state || this.#run.client.signal?.aborted) return;
      await this.#writer.restateHistory(this.#run.client, [...this.#history.slice(0, -1), { ...latest, state }]);
    };
    try {
      await Promise.all([
        this.#waiter.untilReady(this.#applyPhase.awaited(this.#data.steps.keys())),
        this.#prunePhase.untilAllGone(),
      ]);
    } catch (error) {
      await restate('failed');
      throw error;
    }
    await restate(this.#isGoingWell() ? 'succeeded' : 'failed');
  }

  #isGoingWell(): boolean {
    return this.#recorder.problems.length === 0 && !this.#run.client.signal?.aborted;
  }

  #needsWrites(): boolean {
    const { parent, request } = this.#data;
    if (!removesApp(request) && (this.#options.history ?? parent?.historyLimit) !== parent?.historyLimit) return true;
    if (this.#data.isNoOp) return false;
    if (this.#plan.hasChanges) return true;
    if (!removesApp(request)) return !this.#recorder.isRecorded();
    return (
      parent !== undefined &&
      !(this.#hasMembersLeft() && this.#data.unlisted.scope.kinds.length === 0 && this.#recorder.isRecorded())
    );
  }

  #hasMembersLeft(): boolean {
    return this.#recorder.scope().kinds.length > 0;
  }

  async #underLease(): Promise<void> {
    const { appNamespace, request } = this.#data;
    // With its namespace gone or going, an app has nowhere to keep a Lease or a record.
    if (removesApp(request) && (appNamespace === 'missing' || isTerminating(appNamespace)))
      return this.#prune(() => true);
    if (!(await this.#makeHome())) return;
    const isForeign = this.#data.parent && !this.#options.host;
    [this.#lease] = await Promise.all([this.#acquireLease(), isForeign && this.#warnOfSync()]);
    try {
      await this.#replanIfOutdated();
      if (this.#needsWrites()) await this.#writeAndRecord();
    } finally {
      await this.#lease.release();
      this.#lease = undefined;
    }
  }

  /** The Lease and the parent need the app's namespace, so it alone is written before them. */
  async #makeHome(): Promise<boolean> {
    const { appNamespace, request, steps } = this.#data;
    const name = request.app.namespace;
    const desired = steps.get(namespaceKey(name));
    if (desired?.action === 'create') return this.#applyPhase.writeOne(desired);
    if (appNamespace === 'missing') {
      await ensureNamespace(this.#run.client, request.app);
      this.#recorder.record({ group: '', kind: 'Namespace', namespace: '', name }, 'create', 'done');
    }
    return true;
  }

  #acquireLease(): Promise<LeaseHandle> {
    const { parent, request } = this.#data;
    const { app } = request;
    // If we are killed after deleting the parent, no later run will come to clear the Lease away.
    const owners =
      parent && removesApp(request)
        ? [{ apiVersion: 'v1', kind: 'Secret', name: app.parent, uid: parent.metadata.uid ?? '' }]
        : [];
    return (this.#options.host?.lease ?? new AppLease(app)).hold(this.#unfenced, owners);
  }

  async #warnOfSync(): Promise<void> {
    const { client, emit } = this.#run;
    const record = await readSyncRecord(client, this.#data.request.app).catch(() => undefined);
    if (record?.status?.state !== 'running' || record.paused) return;
    const message = `a sync keeps this app in step with ${record.status.source}, and undoes whatever differs from that`;
    emit({ type: 'warning', warning: { message, hint: '`trueup pause` holds it' } });
  }

  /** Every run changes the parent before it writes anything else, and marks it as running until it has finished. */
  async #replanIfOutdated(): Promise<void> {
    const { client, emit } = this.#run;
    const { parent, request } = this.#data;
    const current = await client.get(
      SECRETS,
      { namespace: request.app.namespace, name: request.app.parent },
      { metadataOnly: true },
    );
    if (current?.metadata.resourceVersion === parent?.metadata.resourceVersion && parent?.state !== 'running') return;

    const destructive = ({ changes }: Plan): string[] =>
      changes.flatMap(({ action, object }) => (isDestructive(action) ? `${action} ${refKey(object)}` : []));
    const approved = new Set(destructive(this.#plan));
    const plan = planOf(await computePlan(client, request));
    this.#adopt(plan);
    this.#options.host?.onReplanned(plan);
    emit({ type: 'replanned', plan });
    if (destructive(plan).every((change) => approved.has(change)) || (await this.#options.approve(plan))) return;
    throw new TrueupError('the app changed after the plan was made, and the new plan was not approved');
  }

  async #writeAndRecord(): Promise<void> {
    const { client } = this.#run;
    const { parent, request } = this.#data;
    const { app } = request;
    const recorder = this.#recorder;
    const writer = this.#writer;
    const isAppNamespace = ({ key }: Removal): boolean => key === namespaceKey(app.namespace);
    const widest = joinScopes(parent?.scope, recorder.scope());
    await writer.begin(client, widest, this.#options.host?.runner);
    try {
      this.#revisionWriter.start(client);
      await this.#applyPhase.writeAll();
      await this.#prune((removal) => !isAppNamespace(removal));
      const unlisted = this.#data.unlisted.scope.kinds;
      if (removesApp(request) && unlisted.length > 0)
        throw new TrueupError(`the app is not gone, since ${listSome(unlisted)} cannot be listed`);
      if (removesApp(request) && this.#isGoingWell()) {
        await this.#prunePhase.untilAllGone();
        if (this.#isGoingWell()) await this.#prunePhase.removeContainers(isAppNamespace);
      }
    } catch (error) {
      if (!(error instanceof TrueupError) && !client.signal?.aborted) throw error;
      if (!client.signal?.aborted) recorder.fail(error);
    }

    // The record goes with the namespace.
    if (
      this.#data.removals.some(
        (removal) => isAppNamespace(removal) && removal.action === 'delete' && recorder.hasDeparted(removal.key),
      )
    ) {
      const warning = { message: 'what was kept has outlived the app', hint: '`trueup delete --sweep` finds it again' };
      if (this.#hasMembersLeft()) this.#run.emit({ type: 'warning', warning });
      return;
    }
    await this.#despiteAbort((closing) =>
      removesApp(request) && this.#isGoingWell() && !this.#hasMembersLeft()
        ? writer.remove(closing)
        : this.#record(closing, widest),
    );
  }

  /** The scope narrows only if everything went well. */
  async #record(client: Client, widest: Scope): Promise<void> {
    const { parent, request } = this.#data;
    const recorder = this.#recorder;
    const outcome = !this.#isGoingWell() ? 'failed' : this.#options.wait ? 'waiting' : 'succeeded';
    this.#history = await this.#revisionWriter
      .finish(outcome, recorder.counts(), client.clock.now())
      .catch((error: unknown) => {
        if (!this.#run.client.signal?.aborted)
          recorder.fail(new TrueupError(`the revision could not be stored: ${messageOf(error)}`));
        return this.#history;
      });
    const inventory = recorder.inventory();
    await this.#writer.finish(client, {
      state: this.#isGoingWell() ? 'succeeded' : 'failed',
      scope: this.#isGoingWell() ? recorder.scope() : widest,
      inventory,
      documents: documentCacheOf(this.#data, inventory),
      history: this.#history,
      historyLimit: this.#revisionWriter.limit,
      readiness: (removesApp(request) ? parent?.readiness : request.readiness) ?? [],
    });
  }

  async #prune(isDue: (container: Removal) => boolean): Promise<void> {
    if (this.#isGoingWell()) await this.#prunePhase.removeContents();
    if (this.#isGoingWell()) await this.#prunePhase.removeContainers(isDue);
  }

  async #despiteAbort(task: (client: Client) => Promise<void>): Promise<void> {
    const { client } = this.#run;
    const closing = childController();
    const forget = onAbort(client.signal, (reason) => {
      client.clock.sleep(CLEAN_UP, closing.signal).then(
        () => closing.abort(reason),
        () => {},
      );
    });
    try {
      await task(client.detached().with({ signal: closing.signal }));
    } finally {
      forget();
      closing.abort();
    }
  }
}
