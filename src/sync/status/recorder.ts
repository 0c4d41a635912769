// Everything that a sync has to say, and where: the log, Events, metrics, and its status in the cluster.

import { describeDuration } from '../../base/clock.ts';
import { listSome, plural, sortedUnique } from '../../base/collections.ts';
import { describeProblem, describeRef, type ObjectRef, type Problem } from '../../base/errors.ts';
import type { App } from '../../engine/model/app.ts';
import { isWrite, type Change } from '../../engine/model/changes.ts';
import type { ApplyEvent, ApplyResult } from '../../engine/run/events.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import type { SyncRecord } from '../../engine/record/sync-record.ts';
import type { HeldPrune, SyncStatus } from '../../engine/record/sync-status.ts';
import type { Client } from '../../kube/client.ts';
import { parseRefKey, refKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import { EventRecorder, type EventType } from '../../runtime/events.ts';
import type { Log } from '../../runtime/log.ts';
import type { FieldConflict } from '../../runtime/conflict-backoff.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { SyncMetrics } from './metrics.ts';
import { StatusWriter } from './status-writer.ts';
import type { SyncOptions } from '../context.ts';
import type { RenderedSource } from '../source/watcher.ts';

export interface ObjectState {
  readonly object: ObjectRef;
  readonly state: string;
  readonly message?: string;
}

interface ObjectCondition {
  readonly state: 'drifted' | 'failing' | 'contested' | 'protected' | 'terminating';
  readonly message: string;
}

export interface SyncRecorderOptions {
  readonly runtime: Runtime;
  readonly client: Client;
  readonly app: App;
  readonly options: SyncOptions;
  readonly cluster: string | undefined;
  /** What Events about the whole app are attached to. */
  readonly parent: () => KubeObject | undefined;
  readonly states: () => readonly ObjectState[];
}

const MAX_PROBLEMS = 20;
const IDLE = 'nothing is enforced, since the history has no revision';

export class SyncRecorder {
  heldPrune: HeldPrune | undefined;
  refusal: SyncStatus['refused'];
  readonly #options: SyncRecorderOptions;
  readonly #log: Log;
  readonly #events: EventRecorder | undefined;
  readonly #metrics: SyncMetrics;
  readonly #statusWriter: StatusWriter;
  readonly #conditions = new Map<string, ObjectCondition>();
  #commit: string | undefined;
  #paused: string | undefined;
  #failure: readonly Problem[] = [];
  #warnings = new Set<string>();
  #changes = new Map<string, Change>();
  /** Undefined until a source or the history has been looked at. */
  #isEnforcing: boolean | undefined;
  #hasSeenRecord = false;
  #mayPublish = false;

  constructor(options: SyncRecorderOptions) {
    const { runtime, client, app, cluster, states } = options;
    this.#options = options;
    this.#log = runtime.log.with({ app: app.name, ...(cluster && { cluster }) });
    this.#events = options.options.reportOnly ? undefined : new EventRecorder(client, this.#log, 'trueup');
    this.#statusWriter = new StatusWriter(client, app, this.#log, () =>
      this.#mayPublish ? this.#status() : undefined,
    );
    const gauges = () => ({
      states: states(),
      isRefused: Boolean(this.refusal),
      isPaused: Boolean(this.#paused),
      held: this.heldPrune?.count ?? 0,
    });
    this.#metrics = new SyncMetrics(runtime, app, cluster, gauges, client.signal);
  }

  /** What stands between the app as a whole and its source. */
  unready(): string[] {
    return [
      ...(this.refusal?.problems ?? []).map((problem) => `the source is refused: ${describeProblem(problem)}`),
      ...(this.#isEnforcing === false && this.refusal ? [IDLE] : []),
      ...this.#failure.map((problem) => `the last run failed: ${describeProblem(problem)}`),
      ...(this.heldPrune ? [`a prune of ${plural(this.heldPrune.count, 'object')} is held back`] : []),
      ...[...this.#changes.values()].flatMap(({ action, object }) =>
        action === 'delete' ? `${describeRef(object)}: it has yet to be pruned` : [],
      ),
    ];
  }

  conditionOf(key: string): ObjectCondition | undefined {
    return this.#conditions.get(key);
  }

  recordSeen({ status, paused }: SyncRecord, exists: boolean): void {
    if (!this.#hasSeenRecord) [this.heldPrune, this.#commit] = [status?.heldPrune, status?.commit];
    this.#hasSeenRecord = true;
    this.#mayPublish = !this.#options.options.reportOnly && (exists || paused === undefined);
    if (exists) return;
    this.#statusWriter.forget();
    this.#statusWriter.schedule();
  }

  lockedOut(problems: readonly Problem[]): void {
    this.#mayPublish = false;
    this.runFailed(problems);
  }

  setPaused(paused: string | undefined): void {
    const [since, reason] = paused?.split(/: (.*)/s) ?? [];
    this.#log.write(paused ? 'warn' : 'info', paused ? 'paused' : 'resumed', { since, reason });
    this.#paused = paused;
    this.#statusWriter.schedule();
  }

  accepted({ commit, objects }: RenderedSource): void {
    this.#log.write('info', 'source accepted', { commit, objects: objects.length });
    [this.refusal, this.#commit, this.#isEnforcing] = [undefined, commit, true];
    this.#statusWriter.schedule();
  }

  refused(problems: readonly Problem[], commit: string | undefined): void {
    const refusal = { commit, problems: problems.slice(0, MAX_PROBLEMS) };
    if (equal(refusal, this.refusal)) return;
    this.refusal = refusal;
    this.#log.write('error', 'source refused', {
      commit,
      enforced: this.#isEnforcing ? this.#commit : undefined,
      problems,
    });
    // A renderer's error may quote its input, and Events are not secret.
    this.#aboutApp(
      'Warning',
      'SourceRefused',
      `${commit ? `Commit ${commit}` : 'The source'} is refused; \`trueup status\` says why`,
    );
    this.#statusWriter.schedule();
  }

  /** With no source, the history has no revision to offer. */
  fellBack(source: RenderedSource | undefined): void {
    if (source) this.#log.write('info', 'enforcing a revision from the history', { commit: source.commit });
    else if (this.refusal && this.#isEnforcing !== false) this.#log.write('warn', IDLE);
    [this.#commit, this.#isEnforcing] = [source?.commit, source !== undefined];
    this.#statusWriter.schedule();
  }

  async holdPrune(held: HeldPrune | undefined): Promise<void> {
    if (held && held.id !== this.heldPrune?.id) {
      const objects = listSome(held.objects.map(describeRef), 10);
      this.#log.write('warn', 'prune held back', {
        count: held.count,
        objects,
        hint: '`trueup allow-prune` lets it go ahead',
      });
      this.#aboutApp(
        'Warning',
        'PruneHeld',
        `A prune of ${plural(held.count, 'object')} waits for \`trueup allow-prune\``,
      );
    }
    this.heldPrune = held;
    if (held) await this.#statusWriter.write();
    else this.#statusWriter.schedule();
  }

  planned({ changes, warnings }: Plan): void {
    const earlier = this.#changes;
    const notable = changes.filter(({ action }) => action !== 'unchanged');
    this.#changes = new Map(notable.map((change) => [refKey(change.object), change]));
    for (const [key, change] of this.#changes) {
      if (change.action === 'keep' && !this.heldPrune && !equal(change.notes, earlier.get(key)?.notes))
        this.#log.write('warn', 'kept', fieldsOf(change));
    }
    const known = this.#warnings;
    this.#warnings = new Set(warnings.map(describeProblem));
    for (const warning of warnings) if (!known.has(describeProblem(warning))) this.warn(warning);
  }

  /** For a plan that will not be carried out. */
  observed({ changes }: Plan): void {
    this.#failure = [];
    for (const change of changes) if (isWrite(change.action)) this.drifted(change);
  }

  warn(warning: Problem): void {
    this.#log.write('warn', 'warning', { problems: [warning] });
  }

  event(event: ApplyEvent): void {
    if (event.type === 'warning') this.warn(event.warning);
    if (event.type === 'replanned') this.planned(event.plan);
    if (event.type === 'locked') this.#log.write('info', "waiting for the app's Lease", { holder: event.holder });
    if (event.type === 'waiting')
      this.#log.write('info', 'waiting', { object: describeRef(event.object), for: event.message });
    if (event.type !== 'outcome') return;
    const { object, action, state, reason = '' } = event;
    const key = refKey(object);
    if (state !== 'done' && action !== 'delete') this.#setCondition(key, { state: 'failing', message: reason });
    if (state !== 'done') return;
    const planned = this.#changes.get(key) ?? { object, fields: [], notes: [] };
    this.#log.write(
      'info',
      action === 'delete' ? 'pruned' : action === 'keep' ? 'kept' : 'applied',
      fieldsOf({ ...planned, action }),
    );
    this.#metrics.wrote(action);
    this.#changes.delete(key);
    this.inSync(key);
  }

  finished({ state, counts, problems }: ApplyResult): void {
    this.#metrics.ran(state);
    if (state === 'aborted') return;
    if (state === 'failed') return this.runFailed(problems);
    const changed = Object.entries(counts).filter(([, count]) => count > 0);
    this.#failure = [];
    this.#log.write('info', this.heldPrune ? 'in step, but for a held prune' : 'in step', {
      commit: this.#commit,
      ...Object.fromEntries(changed),
    });
    const written = changed
      .filter(([action]) => action !== 'unchanged' && action !== 'keep')
      .map(([action, count]) => `${action} ${count}`);
    if (written.length > 0)
      this.#aboutApp(
        'Normal',
        'Applied',
        `${this.#commit ? `Commit ${this.#commit}` : 'The source'} is applied: ${written.join(', ')}`,
      );
    this.#statusWriter.schedule();
  }

  runFailed(problems: readonly Problem[]): void {
    const failure = problems.slice(0, MAX_PROBLEMS);
    if (equal(failure, this.#failure)) return;
    this.#failure = failure;
    this.#log.write('error', 'run failed, and will be repeated', { problems });
    this.#aboutApp('Warning', 'ApplyFailed', 'Some of the source is not applied; `trueup status` says why');
    this.#statusWriter.schedule();
  }

  externalRunConflict(pause: number): void {
    this.#log.write('warn', 'another process keeps applying this app', { backoff: describeDuration(pause) });
  }

  /** Forgets the troubles of objects that are no longer declared. */
  retain(isDeclared: (key: string) => boolean): void {
    for (const key of this.#conditions.keys()) if (!isDeclared(key)) this.inSync(key);
  }

  inSync(key: string): void {
    if (this.#conditions.delete(key)) this.#statusWriter.schedule();
  }

  drifted(change: Change): void {
    // Somebody has put the right value back by hand, and so only its manager differs.
    if (change.action === 'update' && change.fields.length === 0) return this.inSync(refKey(change.object));
    if (!this.#setCondition(refKey(change.object), { state: 'drifted', message: describeDrift(change) })) return;
    this.#log.write('warn', 'drift found', fieldsOf(change));
    this.#metrics.found(change.object.kind);
  }

  leftProtected(change: Change): void {
    if (this.#setCondition(refKey(change.object), { state: 'protected', message: describeDrift(change) }))
      this.#log.write('info', 'drift left in place', fieldsOf(change));
  }

  terminating(key: string): void {
    this.#setCondition(key, { state: 'terminating', message: 'it will be created again once it is gone' });
  }

  failing(key: string, problems: readonly Problem[], live: KubeObject | undefined): void {
    const object = parseRefKey(key);
    this.#metrics.failed(object.kind);
    if (!this.#setCondition(key, { state: 'failing', message: problems.map(({ message }) => message).join('; ') }))
      return;
    this.#log.write('error', 'repair failed, and will be repeated', { object: describeRef(object), problems });
    this.#about(
      live,
      'Warning',
      'RepairFailed',
      `${describeRef(object)} cannot be repaired; \`trueup status\` says why`,
    );
  }

  repaired(change: Change, live: KubeObject | undefined, took: number, conflict: FieldConflict | undefined): void {
    const { object } = change;
    this.#log.write('info', 'drift repaired', { ...fieldsOf(change), milliseconds: Math.round(took) });
    this.#metrics.repaired(object.kind, took);
    if (!conflict) {
      this.inSync(refKey(object));
      return this.#about(
        live,
        'Normal',
        'DriftRepaired',
        `${describeRef(object)} is repaired: ${describeDrift(change)}`,
      );
    }
    const [field, rival] = [listSome(conflict.fields), managersOf(change).join(', ') || 'another controller'];
    const message = `${rival} keeps changing ${field}`;
    const hint = 'stop it, or leave the field to it with the annotation trueup.dev/ignore';
    this.#setCondition(refKey(object), { state: 'contested', message });
    this.#log.write('warn', 'backing off from a contested field', {
      object: describeRef(object),
      field,
      rival,
      backoff: describeDuration(conflict.pause),
      hint,
    });
    this.#about(live, 'Warning', 'FieldContested', `${describeRef(object)}: ${message}`);
  }

  close(): Promise<void> {
    return this.#statusWriter.close();
  }

  /** Whether it is news. */
  #setCondition(key: string, condition: ObjectCondition): boolean {
    if (equal(condition, this.#conditions.get(key))) return false;
    this.#conditions.set(key, condition);
    this.#statusWriter.schedule();
    return true;
  }

  #aboutApp(type: EventType, reason: string, message: string): void {
    this.#about(undefined, type, reason, message);
  }

  /** An Event about a cluster-scoped object would need rights in the namespace `default`, so it goes to the parent. */
  #about(object: KubeObject | undefined, type: EventType, reason: string, message: string): void {
    const subject = object?.metadata.namespace ? object : this.#options.parent();
    if (subject) this.#events?.record(subject, type, reason, message);
  }

  #status(): SyncStatus {
    const { sourceName, protectable } = this.#options.options;
    const failed = new Set(this.#failure.flatMap(({ object }) => (object ? refKey(object) : [])));
    const conditions = [...this.#conditions].flatMap(([key, { state, message }]) =>
      (state === 'failing' || state === 'contested') && !failed.has(key) ? { object: parseRefKey(key), message } : [],
    );
    return {
      state: this.#paused ? 'paused' : 'running',
      source: sourceName,
      commit: this.#commit,
      refused: this.refusal,
      heldPrune: this.heldPrune,
      problems: [...this.#failure, ...conditions].slice(0, MAX_PROBLEMS),
      protectable,
    };
  }
}

function managersOf({ fields }: Change): string[] {
  return sortedUnique(fields.flatMap(({ takenFrom = [] }) => takenFrom));
}

function fieldsOf(change: Change): object {
  const { object, action, fields, notes } = change;
  const manager = managersOf(change).join(', ');
  return {
    object: describeRef(object),
    action,
    ...(manager && { manager }),
    ...(notes.length > 0 && { note: notes.join('; ') }),
    ...(fields.length > 0 && { fields }),
  };
}

/** Paths and managers, and never a value. */
function describeDrift(change: Change): string {
  if (change.action === 'create') return 'it was missing';
  if (change.action === 'delete') return 'it is not declared';
  const [paths, managers] = [listSome(change.fields.map(({ path }) => path)), managersOf(change).join(', ')];
  return paths ? `${paths} differed${managers && `, set by ${managers}`}` : change.notes.join('; ');
}
