// Records what happens to the app as a whole, in the log, Events, metrics and the status in the sync record.

import { describeDuration } from '../../base/clock.ts';
import { listSome, plural } from '../../base/collections.ts';
import { describeProblem, describeRef, type Problem } from '../../base/errors.ts';
import {
  addsRevision,
  describeWait,
  isWrite,
  revisionDigestOf,
  wasRolledBackByHand,
  wasSourceRolledBack,
  type ExecutionEvent,
  type ApplyResult,
  type Change,
  type HeldPrune,
  type PendingPlan,
  type Plan,
  type SyncRecord,
  type SyncStatus,
  type WaitingSource,
} from '../../engine/index.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { equal } from '../../objects/data/values.ts';
import { refKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { EventRecorder, type EventType, type Log } from '../../runtime/index.ts';
import { pendingPlanOf } from '../approval.ts';
import type { SyncConfig, SyncTarget } from '../options.ts';
import type { RenderedSource } from '../source/watcher.ts';
import { SyncHeartbeat } from './heartbeat.ts';
import { registerMetrics, type Gauges, type SyncMetrics } from './metrics.ts';
import { logFieldsOf, ObjectRecorder } from './object-recorder.ts';
import { StatusWriter } from './status-writer.ts';

export interface SyncRecorderOptions {
  /** The ApplySet's parent Secret, to which Events about the whole app are attached. */
  readonly parent: () => KubeObject | undefined;
  readonly states: () => Gauges['states'];
  /** The server's refusals to show a kind, whose drift therefore goes unnoticed. */
  readonly watchProblems: () => Problem[];
}

const MAX_PROBLEMS = 20;
const WATCH_RECHECK = 1000;
const NOTHING_ENFORCED = 'nothing is enforced, since the history has no revision';
const ROLLED_BACK: Problem = {
  code: 'RolledBack',
  message: 'these objects failed when they were applied, and were rolled back',
  hint: 'the source is applied again once it renders different objects',
};

export class SyncRecorder {
  readonly objects: ObjectRecorder;
  /** Whether the sync has made a plan, or found that it cannot. */
  hasVerdict = false;
  /** Whether any of its plans has had a new revision to write. */
  hasChangedApp = false;
  /** What the run that is under way waits for. */
  activity: string | undefined;
  readonly #config: SyncConfig;
  readonly #parent: SyncRecorderOptions['parent'];
  readonly #watchProblems: SyncRecorderOptions['watchProblems'];
  readonly #log: Log;
  readonly #events: EventRecorder | undefined;
  readonly #metrics: SyncMetrics;
  readonly #statusWriter: StatusWriter;
  readonly #heartbeat: SyncHeartbeat;
  #commit: string | undefined;
  #digest: string | undefined;
  #paused: string | undefined;
  #pausedPlan: PendingPlan | undefined;
  #refused: SyncStatus['refused'];
  #waiting: WaitingSource | undefined;
  #heldPrune: HeldPrune | undefined;
  /** The problems of the last run. */
  #failure: readonly Problem[] = [];
  /** The last plan's warnings, and those of its changes that are still to be made. */
  #warnings = new Set<string>();
  #changes = new Map<string, Change>();
  /** Undefined until a source has been accepted, or the history has been read. */
  #isEnforcing: boolean | undefined;
  #hasAccepted = false;
  #hasSeenRecord = false;
  #isUnreadable = false;
  #mayWriteStatus = false;

  constructor(target: SyncTarget, { parent, states, watchProblems }: SyncRecorderOptions) {
    const { runtime, client, app, cluster, config } = target;
    const log = (this.#log = runtime.log.with({ app: app.name, ...(cluster && { cluster }) }));
    [this.#config, this.#parent, this.#watchProblems] = [config, parent, watchProblems];
    this.#events = config.reportOnly ? undefined : new EventRecorder(client, log, 'trueup');
    this.#statusWriter = new StatusWriter(
      client,
      app,
      log,
      () => this.#statusToWrite(),
      () => config.supervisor?.onChange(),
    );
    this.#heartbeat = new SyncHeartbeat(target, log, () => this.#publish());
    this.#metrics = registerMetrics(target, () => ({
      states: states(),
      isRefused: Boolean(this.#refused),
      isPaused: Boolean(this.#paused),
      heldPrunes: this.#heldPrune?.count ?? 0,
    }));
    this.objects = new ObjectRecorder({
      log,
      metrics: this.#metrics,
      recordEvent: (...event) => this.#recordEvent(...event),
      onConditionChange: () => this.#publish(),
    });
  }

  get heldPrune(): HeldPrune | undefined {
    return this.#heldPrune;
  }

  get pendingPlan(): PendingPlan | undefined {
    return this.#waiting?.plan;
  }

  get hasWritesLeft(): boolean {
    return [...this.#changes.values()].some(({ action }) => isWrite(action));
  }

  /** Why the app as a whole differs from its source, for `/readyz`. */
  unready(): string[] {
    return [
      ...(this.#refused?.problems ?? []).map((problem) => `the source is refused: ${describeProblem(problem)}`),
      ...(this.#waiting ? [describeWait(this.#waiting)] : []),
      ...(this.#isEnforcing === false && this.#refused ? [NOTHING_ENFORCED] : []),
      ...this.#failure.map((problem) => `the last run failed: ${describeProblem(problem)}`),
      ...(this.#heldPrune ? [`a prune of ${plural(this.#heldPrune.count, 'object')} is held back`] : []),
      ...[...this.#changes.values()].flatMap(({ action, object }) =>
        action === 'delete' ? `${describeRef(object)}: it has not been pruned yet` : [],
      ),
    ];
  }

  /** The first record seen restores the state that must outlast a restart. */
  recordSeen({ status, paused }: SyncRecord, secret: KubeObject | undefined): void {
    const exists = secret !== undefined;
    if (!this.#hasSeenRecord) this.#restore(status);
    this.#hasSeenRecord = true;
    const wasUnreadable = this.#isUnreadable;
    if (wasUnreadable)
      [this.#failure, this.#isUnreadable, this.hasVerdict] = [[], false, this.#isEnforcing !== undefined];
    // Writing the status would recreate the record of an app that was paused and then deleted.
    this.#mayWriteStatus = !this.#config.reportOnly && (exists || paused === undefined);
    this.#heartbeat.setRecord(secret);
    // The process that this one has replaced may stop later than this one has started.
    const isDisowned = this.#config.supervisor && !status?.owner;
    if (!exists || status?.state === 'stopped' || wasUnreadable || isDisowned) this.#statusWriter.rewrite(!exists);
  }

  #restore(status: SyncStatus | undefined): void {
    [this.#heldPrune, this.#commit, this.#digest] = [status?.heldPrune, status?.commit, status?.digest];
    const { supervisor } = this.#config;
    if (!supervisor || status?.owner?.uid !== supervisor.owner.uid) return;
    this.#hasAccepted ||= status.owner.hasAccepted ?? false;
    // A server that restarts says nothing that it has said before.
    this.#refused ??= status.refused;
    this.#waiting = status.waiting;
    this.#statusWriter.assume(status);
  }

  /** Whether the sync record is behind. If so, it is written at once. */
  flush(): boolean {
    return this.#statusWriter.flush();
  }

  watchFailed(): void {
    this.#publish();
  }

  /** A record in a newer format must not be overwritten, and nor must another App's. */
  recordUnreadable(problems: readonly Problem[]): void {
    [this.#mayWriteStatus, this.#isUnreadable] = [false, true];
    this.#heartbeat.setRecord(undefined);
    this.runFailed(problems);
  }

  /** `paused` is the value of the record's annotation: `TIME` or `TIME: REASON`. */
  setPaused(paused: string | undefined): void {
    const [since, reason] = paused?.split(/: (.*)/s) ?? [];
    this.#log.write(paused ? 'warn' : 'info', paused ? 'paused' : 'resumed', { since, reason });
    this.#paused = paused;
    this.#publish();
  }

  accepted({ commit, objects }: RenderedSource): void {
    this.#log.write('info', 'source accepted', { commit, objects: objects.length });
    [this.#refused, this.#waiting, this.#commit, this.#isEnforcing] = [undefined, undefined, commit, true];
    this.#hasAccepted = true;
    this.#publish();
  }

  waiting(waiting: WaitingSource): void {
    const { commit, reason, message, plan } = waiting;
    const before = this.#waiting;
    [this.#refused, this.#waiting] = [undefined, waiting];
    if (!equal([commit, message, plan?.id], [before?.commit, before?.message, before?.plan?.id]))
      this.#log.write('info', 'source waits', { commit, reason, plan: plan?.id });
    this.#publish();
  }

  refused(problems: readonly Problem[], commit: string | undefined): void {
    const refused = { commit, problems: problems.slice(0, MAX_PROBLEMS) };
    if (stringifyJson(refused) === stringifyJson(this.#refused ?? null)) return;
    [this.#refused, this.#waiting] = [refused, undefined];
    if (wasRolledBackByHand({ refused })) {
      this.#log.write('warn', 'rolled back by hand, until the source changes', { commit });
      return this.#publish();
    }
    const enforced = this.#isEnforcing ? this.#commit : undefined;
    this.#log.write('error', 'source refused', { commit, enforced, problems });
    // The Event gives no detail: a renderer's error may quote its input, and Events are not secret.
    const verdict = wasSourceRolledBack({ refused }) ? 'has failed, and is rolled back' : 'is refused';
    this.#recordEvent('Warning', 'SourceRefused', `${describeSource(commit)} ${verdict}; \`trueup status\` says why`);
    this.#publish();
  }

  /** `cause` is empty if an earlier process made the rollback. What that has recorded then stands. */
  rolledBack(cause: readonly Problem[], commit: string | undefined): void {
    const earlier = this.#refused?.problems ?? [];
    if (cause.length === 0 && earlier.at(-1)?.code === ROLLED_BACK.code) return this.refused(earlier, commit);
    this.refused([...cause.slice(0, MAX_PROBLEMS - 1), ROLLED_BACK], commit);
  }

  /** A stored revision is enforced in place of the source. `revision` is undefined if the history has none. */
  fellBack(revision: RenderedSource | undefined): void {
    if (revision) this.#log.write('info', 'enforcing a revision from the history', { commit: revision.commit });
    else if (this.#refused && this.#isEnforcing !== false) this.#log.write('warn', NOTHING_ENFORCED);
    [this.#commit, this.#isEnforcing] = [revision?.commit, revision !== undefined];
    this.hasVerdict ||= !revision;
    this.#publish();
  }

  /** Resolves once a hold is stored in the cluster. Undefined ends the hold. */
  async holdPrune(held: HeldPrune | undefined): Promise<void> {
    if (held && held.id !== this.#heldPrune?.id) {
      const { count } = held;
      this.hasVerdict = true;
      const objects = listSome(held.objects.map(describeRef), 10);
      this.#log.write('warn', 'prune held back', { count, objects, hint: '`trueup allow-prune` lets it go ahead' });
      const message = `A prune of ${plural(count, 'object')} waits for \`trueup allow-prune\``;
      this.#recordEvent('Warning', 'PruneHeld', message);
    }
    this.#heldPrune = held;
    if (held) await this.#statusWriter.write();
    else this.#publish();
  }

  /** Logs the kept objects and the warnings that the previous plan did not have. */
  planned(plan: Plan): void {
    const { changes, warnings } = plan;
    this.hasChangedApp ||= plan.hasChanges && addsRevision(plan);
    [this.#digest, this.hasVerdict] = [revisionDigestOf(plan), true];
    const isHeldByPause = this.#paused && plan.hasChanges && addsRevision(plan);
    this.#pausedPlan = isHeldByPause ? pendingPlanOf(plan, this.#pausedPlan) : undefined;
    this.#publish();
    const [earlierChanges, earlierWarnings] = [this.#changes, this.#warnings];
    const notable = changes.filter(({ action }) => action !== 'unchanged');
    this.#changes = new Map(notable.map((change) => [refKey(change.object), change]));
    this.#warnings = new Set(warnings.map(describeProblem));
    for (const [key, change] of this.#changes) {
      if (change.action === 'keep' && !this.#heldPrune && !equal(change.notes, earlierChanges.get(key)?.notes))
        this.#log.write('warn', 'kept', logFieldsOf(change));
    }
    for (const warning of warnings) if (!earlierWarnings.has(describeProblem(warning))) this.warn(warning);
  }

  /** Reports the writes of a plan that will not be applied as drift. */
  observed({ changes }: Plan): void {
    this.#failure = [];
    for (const change of changes) {
      const key = refKey(change.object);
      if (isWrite(change.action)) this.objects.drifted(change);
      else if (this.objects.conditionOf(key)?.state === 'drifted') this.objects.inSync(key);
    }
  }

  warn(warning: Problem): void {
    this.#log.write('warn', 'warning', { problems: [warning] });
  }

  applyEvent(event: ExecutionEvent): void {
    if (event.type === 'warning') this.warn(event.warning);
    if (event.type === 'replanned') this.planned(event.plan);
    if (event.type === 'locked') this.#log.write('info', "waiting for the app's Lease", { holder: event.holder });
    if (event.type === 'waiting') {
      this.#log.write('info', 'waiting', { object: describeRef(event.object), for: event.message });
      this.activity = `${describeRef(event.object)}: ${event.message}`;
      this.#config.supervisor?.onChange();
    }
    if (event.type === 'finished') this.activity = undefined;
    if (event.type === 'hook')
      this.#log.write('info', `hook ${event.state}`, {
        object: describeRef(event.object),
        event: event.event,
        log: event.log,
      });
    if (event.type !== 'outcome') return;
    const { object, action, state, reason = '' } = event;
    const key = refKey(object);
    if (state !== 'done' && action !== 'delete') this.objects.applyFailed(key, reason);
    if (state !== 'done') return;
    const planned = this.#changes.get(key) ?? { object, fields: [], notes: [] };
    const message = action === 'delete' ? 'pruned' : action === 'keep' ? 'kept' : 'applied';
    this.#log.write('info', message, logFieldsOf({ ...planned, action }));
    this.#metrics.countChange(action);
    this.#changes.delete(key);
    this.objects.inSync(key);
  }

  runFinished({ state, counts, problems }: ApplyResult): void {
    this.#metrics.countRun(state);
    if (state === 'aborted') return;
    if (state === 'failed') return this.runFailed(problems);
    const changed = Object.entries(counts).filter(([, count]) => count > 0);
    this.#failure = [];
    const message = this.#heldPrune ? 'in step, but for a held prune' : 'in step';
    this.#log.write('info', message, { commit: this.#commit, ...Object.fromEntries(changed) });
    const written = changed
      .filter(([action]) => action !== 'unchanged' && action !== 'keep')
      .map(([action, count]) => `${action} ${count}`);
    // An App has a status of its own to say that.
    if (written.length > 0 && !this.#config.supervisor)
      this.#recordEvent('Normal', 'Applied', `${describeSource(this.#commit)} is applied: ${written.join(', ')}`);
    this.#publish();
  }

  runFailed(problems: readonly Problem[]): void {
    const failure = problems.slice(0, MAX_PROBLEMS);
    if (equal(failure, this.#failure)) return;
    [this.#failure, this.hasVerdict] = [failure, true];
    this.#log.write('error', 'run failed, and will be repeated', { problems });
    this.#recordEvent('Warning', 'ApplyFailed', 'Some of the source is not applied; `trueup status` says why');
    this.#publish();
  }

  externalRunConflict(backoff: number): void {
    this.#log.write('warn', 'another process keeps applying this app', { backoff: describeDuration(backoff) });
  }

  async close(): Promise<void> {
    await Promise.all([
      this.#statusWriter.close(this.#config.supervisor?.willResume() ?? false),
      this.#heartbeat.untilStopped(),
    ]);
  }

  /** An Event about a cluster-scoped object would need rights in the namespace `default`, so it goes to the parent. */
  #recordEvent(type: EventType, reason: string, message: string, object?: KubeObject): void {
    const involved = object?.metadata.namespace ? object : this.#parent();
    if (involved) this.#events?.record(involved, type, reason, message);
  }

  #publish(): void {
    this.#statusWriter.schedule();
    this.#config.supervisor?.onChange();
  }

  /** Under a supervisor the stored status stands until there is a plan, so that a restart writes nothing. */
  #statusToWrite(): SyncStatus | undefined {
    return this.#mayWriteStatus && (this.hasVerdict || !this.#config.supervisor) ? this.status() : undefined;
  }

  status(): SyncStatus {
    const { sourceName, policy, supervisor } = this.#config;
    const failed = new Set(this.#failure.map(({ object }) => object && refKey(object)));
    const others = this.objects.problems().filter(({ object }) => !failed.has(object && refKey(object)));
    const watchProblems = this.#watchProblems();
    // An informer does not announce that its watch is open again.
    if (watchProblems.length > 0) this.#statusWriter.schedule(WATCH_RECHECK);
    const pending = this.#paused ? this.objects.driftedObjects() : [];
    return {
      state: this.#paused ? 'paused' : 'running',
      source: sourceName,
      commit: this.#commit,
      refused: this.#refused,
      waiting: this.#waiting,
      heldPrune: this.#heldPrune,
      problems: [...this.#failure, ...others, ...watchProblems].slice(0, MAX_PROBLEMS),
      protectable: policy.protectable,
      pending: pending.length > 0 ? { count: pending.length, objects: pending.slice(0, MAX_PROBLEMS) } : undefined,
      // Two plans might not fit in the record.
      pausedPlan: this.#paused && !this.#waiting?.plan ? this.#pausedPlan : undefined,
      owner: supervisor && { ...supervisor.owner, hasAccepted: this.#hasAccepted },
      digest: this.#digest,
      renewsLease: this.#heartbeat.isAllowed,
    };
  }
}

function describeSource(commit: string | undefined): string {
  return commit ? `Commit ${commit}` : 'The source';
}
