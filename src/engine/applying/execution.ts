// One apply from end to end: the Lease, the parent, the writes, the deletions and the wait.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { listSome } from '../../base/collections.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { refKey } from '../../objects/identity.ts';
import { isDestructive, type RolloutMark } from '../changes.ts';
import type { ApplyResult } from '../events.ts';
import { Plan, planOf } from '../plan.ts';
import { namespaceKey } from '../planning/dependencies.ts';
import { draftPlan, endsApp, type Draft } from '../planning/draft.ts';
import { isTerminating } from '../planning/namespaces.ts';
import { fragmentsOf } from '../planning/recall.ts';
import type { Removal } from '../planning/steps.ts';
import type { StoredRevision } from '../record/history.ts';
import { ParentWriter } from '../record/parent.ts';
import { joinScopes, type Scope } from '../record/scope.ts';
import { readSyncRecord } from '../record/sync-record.ts';
import { AppLease, type Hold } from './app-lease.ts';
import { makeHome } from './home.ts';
import { Ledger } from './ledger.ts';
import { Pruning } from './pruning.ts';
import { Reviser } from './revision.ts';
import type { Run } from './run.ts';
import { Waiter } from './wait.ts';
import type { Written } from './write.ts';
import { Writing } from './writing.ts';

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
  readonly #run: Run;
  readonly #options: ExecutionOptions;
  readonly #waiter: Waiter;
  #plan!: Plan;
  #draft!: Draft;
  #ledger!: Ledger;
  #writing!: Writing;
  #pruning!: Pruning;
  #reviser!: Reviser;
  #writer!: ParentWriter;
  #history!: readonly StoredRevision[];
  readonly #unfenced: Run;
  #lease: Hold | undefined;

  constructor(run: Run, plan: Plan, options: ExecutionOptions) {
    this.#run = { ...run, client: run.client.fencedBy(async (signal) => this.#lease?.confirm(signal)) };
    this.#unfenced = run;
    this.#options = options;
    const { app, judge } = Plan.draftOf(plan).intent;
    this.#waiter = new Waiter(run, app, judge);
    this.#adopt(plan);
  }

  async execute(): Promise<ApplyResult> {
    const { signal } = this.#run.client;
    try {
      if (this.#needsWrites()) await this.#underLease();
      // The Lease is free by now: a fix for a rollout that hangs must not have to wait for it.
      if (this.#isGoingWell() && (this.#options.wait || endsApp(this.#draft.intent))) {
        await this.#waitAndRecord();
      }
    } catch (error) {
      if (!signal?.aborted && !(error instanceof TrueupError)) throw error;
      if (!signal?.aborted) this.#ledger.fail(error);
    } finally {
      this.#waiter.close();
    }
    return this.#ledger.result(signal?.aborted ? 'aborted' : this.#isGoingWell() ? 'succeeded' : 'failed');
  }

  #adopt(plan: Plan): void {
    this.#plan = plan;
    this.#draft = Plan.draftOf(plan);
    this.#ledger = new Ledger(this.#draft, plan.changes, this.#run.emit, this.#options.host?.onWritten);
    this.#writing = new Writing(this.#run, this.#draft, this.#ledger, this.#waiter);
    this.#pruning = new Pruning(this.#run, this.#draft, this.#ledger);
    const { intent, parent, digestKey } = this.#draft;
    this.#reviser = new Reviser(this.#draft, this.#options.history, this.#options.rollout);
    this.#writer = new ParentWriter(intent.app, parent, digestKey);
    this.#history = parent?.history ?? [];
  }

  /** A revision counts as good only once it is ready, if the run waits for that at all. */
  async #waitAndRecord(): Promise<void> {
    const latest = this.#history.at(-1);
    const isOurs = latest && (latest !== this.#draft.parent?.history.at(-1) || latest === this.#reviser.repeated);
    const restate = async (state: 'succeeded' | 'failed'): Promise<void> => {
      if (!isOurs || latest.state === 'succeeded' || latest.state === state || this.#run.client.signal?.aborted) return;
      await this.#writer.restateHistory(this.#run.client, [...this.#history.slice(0, -1), { ...latest, state }]);
    };
    try {
      await Promise.all([
        this.#waiter.untilReady(this.#writing.awaited(this.#draft.steps.keys())),
        this.#pruning.untilAllGone(),
      ]);
    } catch (error) {
      await restate('failed');
      throw error;
    }
    await restate(this.#isGoingWell() ? 'succeeded' : 'failed');
  }

  #isGoingWell(): boolean {
    return this.#ledger.problems.length === 0 && !this.#run.client.signal?.aborted;
  }

  #needsWrites(): boolean {
    const { parent, intent } = this.#draft;
    if (!endsApp(intent) && (this.#options.history ?? parent?.historyLimit) !== parent?.historyLimit) return true;
    if (this.#draft.isSettled) return false;
    if (this.#plan.hasChanges) return true;
    if (!endsApp(intent)) return !this.#ledger.isRecorded();
    return (
      parent !== undefined &&
      !(this.#hasMembersLeft() && this.#draft.unseen.scope.kinds.length === 0 && this.#ledger.isRecorded())
    );
  }

  #hasMembersLeft(): boolean {
    return this.#ledger.scope().kinds.length > 0;
  }

  async #underLease(): Promise<void> {
    const { home, intent } = this.#draft;
    // With its namespace gone or going, an app has nowhere to keep a Lease or a record.
    if (endsApp(intent) && (home === 'missing' || isTerminating(home))) return this.#prune(() => true);
    if (!(await this.#makeHome())) return;
    const isForeign = this.#draft.parent && !this.#options.host;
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
    const { home, intent, steps } = this.#draft;
    const name = intent.app.namespace;
    const declared = steps.get(namespaceKey(name));
    if (declared?.action === 'create') return this.#writing.writeOne(declared);
    if (home === 'missing') {
      await makeHome(this.#run.client, intent.app);
      this.#ledger.record({ group: '', kind: 'Namespace', namespace: '', name }, 'create', 'done');
    }
    return true;
  }

  #acquireLease(): Promise<Hold> {
    const { parent, intent } = this.#draft;
    const { app } = intent;
    // If we are killed after deleting the parent, no later run will come to clear the Lease away.
    const owners =
      parent && endsApp(intent)
        ? [{ apiVersion: 'v1', kind: 'Secret', name: app.parent, uid: parent.metadata.uid ?? '' }]
        : [];
    return (this.#options.host?.lease ?? new AppLease(app)).hold(this.#unfenced, owners);
  }

  async #warnOfSync(): Promise<void> {
    const { client, emit } = this.#run;
    const record = await readSyncRecord(client, this.#draft.intent.app).catch(() => undefined);
    if (record?.status?.state !== 'running' || record.paused) return;
    const message = `a sync keeps this app in step with ${record.status.source}, and undoes whatever differs from that`;
    emit({ type: 'warning', warning: { message, hint: '`trueup pause` holds it' } });
  }

  /** Every run changes the parent before it writes anything else, and marks it as running until it has finished. */
  async #replanIfOutdated(): Promise<void> {
    const { client, emit } = this.#run;
    const { parent, intent } = this.#draft;
    const current = await client.get(
      SECRETS,
      { namespace: intent.app.namespace, name: intent.app.parent },
      { metadataOnly: true },
    );
    if (current?.metadata.resourceVersion === parent?.metadata.resourceVersion && parent?.state !== 'running') return;

    const destructive = ({ changes }: Plan): string[] =>
      changes.flatMap(({ action, object }) => (isDestructive(action) ? `${action} ${refKey(object)}` : []));
    const approved = new Set(destructive(this.#plan));
    const plan = planOf(await draftPlan(client, intent));
    this.#adopt(plan);
    this.#options.host?.onReplanned(plan);
    emit({ type: 'replanned', plan });
    if (destructive(plan).every((change) => approved.has(change)) || (await this.#options.approve(plan))) return;
    throw new TrueupError('the app changed after the plan was made, and the new plan was not approved');
  }

  async #writeAndRecord(): Promise<void> {
    const { client } = this.#run;
    const { parent, intent } = this.#draft;
    const { app } = intent;
    const ledger = this.#ledger;
    const writer = this.#writer;
    const isHome = ({ key }: Removal): boolean => key === namespaceKey(app.namespace);
    const widest = joinScopes(parent?.scope, ledger.scope());
    await writer.begin(client, widest, this.#options.host?.runner);
    try {
      this.#reviser.start(client);
      await this.#writing.writeAll();
      await this.#prune((removal) => !isHome(removal));
      const unseen = this.#draft.unseen.scope.kinds;
      if (endsApp(intent) && unseen.length > 0)
        throw new TrueupError(`the app is not gone, since ${listSome(unseen)} cannot be listed`);
      if (endsApp(intent) && this.#isGoingWell()) {
        await this.#pruning.untilAllGone();
        if (this.#isGoingWell()) await this.#pruning.removeContainers(isHome);
      }
    } catch (error) {
      if (!(error instanceof TrueupError) && !client.signal?.aborted) throw error;
      if (!client.signal?.aborted) ledger.fail(error);
    }

    // The record goes with the namespace.
    if (
      this.#draft.removals.some(
        (removal) => isHome(removal) && removal.action === 'delete' && ledger.hasDeparted(removal.key),
      )
    ) {
      const warning = { message: 'what was kept has outlived the app', hint: '`trueup delete --sweep` finds it again' };
      if (this.#hasMembersLeft()) this.#run.emit({ type: 'warning', warning });
      return;
    }
    await this.#despiteAbort((closing) =>
      endsApp(intent) && this.#isGoingWell() && !this.#hasMembersLeft()
        ? writer.remove(closing)
        : this.#record(closing, widest),
    );
  }

  /** The scope narrows only if everything went well. */
  async #record(client: Client, widest: Scope): Promise<void> {
    const { parent, intent } = this.#draft;
    const ledger = this.#ledger;
    const outcome = !this.#isGoingWell() ? 'failed' : this.#options.wait ? 'waiting' : 'succeeded';
    this.#history = await this.#reviser.finish(outcome, ledger.counts(), client.clock.now()).catch((error: unknown) => {
      if (!this.#run.client.signal?.aborted)
        ledger.fail(new TrueupError(`the revision could not be stored: ${messageOf(error)}`));
      return this.#history;
    });
    const inventory = ledger.inventory();
    await this.#writer.finish(client, {
      state: this.#isGoingWell() ? 'succeeded' : 'failed',
      scope: this.#isGoingWell() ? ledger.scope() : widest,
      inventory,
      fragments: fragmentsOf(this.#draft, inventory),
      history: this.#history,
      historyLimit: this.#reviser.limit,
      readiness: (endsApp(intent) ? parent?.readiness : intent.readiness) ?? [],
    });
  }

  async #prune(isDue: (container: Removal) => boolean): Promise<void> {
    if (this.#isGoingWell()) await this.#pruning.removeContents();
    if (this.#isGoingWell()) await this.#pruning.removeContainers(isDue);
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
      await task(client.with({ signal: closing.signal }));
    } finally {
      forget();
      closing.abort();
    }
  }
}
