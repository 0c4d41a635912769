import { problemsOf, type ObjectRef, type Problem } from '../../base/errors.ts';
import { equal } from '../../objects/data/values.ts';
import { refKey } from '../../objects/identity.ts';
import { countActions, isWrite, type Action, type Change, type Counts } from '../model/changes.ts';
import { isSameEntry, type Inventory, type InventoryEntry } from '../model/inventory.ts';
import { joinScopes, sameScope, scopeOf, type Scope } from '../model/scope.ts';
import type { PlanData } from '../plan/plan-data.ts';
import { Plan } from '../plan/plan.ts';
import { isSettledIn } from '../plan/release-plan.ts';
import type { UnlistedMembers } from '../plan/unlisted-members.ts';
import type { MemberFiles } from '../record/inventory.ts';
import type { ResourceManager } from '../resource/manager.ts';
import { entryFor } from '../resource/server-side/drift.ts';
import type { Written } from '../resource/server-side/strategy.ts';
import type { ExecutionEvent, ApplyResult, Outcome } from './events.ts';

interface RunListener {
  readonly signal: AbortSignal | undefined;
  readonly emit: (event: ExecutionEvent) => void;
  readonly onWritten: ((written: Written) => void) | undefined;
}

/** What a run has done so far, and so what the ApplySet parent should say if it ended now. */
export class RunRecorder {
  readonly written = new Map<string, Omit<Written, 'object'> & { generation: number | undefined }>();
  /** The keys of the members that have been deleted or released, or have left by themselves. */
  readonly departed = new Set<string>();
  /** The kinds that were served when the plan was made, but not when their members were to be removed. */
  readonly unserved: UnlistedMembers[] = [];
  readonly problems: Problem[] = [];
  readonly #data: PlanData;
  readonly #changes: readonly Change[];
  readonly #listener: RunListener;
  readonly #outcomes = new Map<string, Outcome>();

  constructor(plan: Plan, listener: RunListener) {
    this.#data = Plan.dataOf(plan);
    this.#changes = plan.changes;
    this.#listener = listener;
  }

  /** `key` is the plan's. It differs from the object's if the plan had to guess the scope of its kind. */
  wrote(written: Written, key: string): void {
    const { action, desired, entry, object } = written;
    this.written.set(key, { action, desired, entry, generation: object?.metadata.generation });
    this.#listener.onWritten?.(written);
  }

  record(
    object: ObjectRef,
    action: Action,
    state: Outcome['state'],
    why?: { code?: string | undefined; message: string },
  ): void {
    const outcome = {
      object,
      action,
      state,
      ...(why && { reason: why.message }),
      ...(why?.code && { code: why.code }),
    };
    this.#outcomes.set(refKey(object), outcome);
    this.#listener.emit({ type: 'outcome', ...outcome });
  }

  /** After an abort, an error is only the abort's consequence. */
  fail(error: unknown): void {
    for (const problem of this.#listener.signal?.aborted ? [] : problemsOf(error))
      if (!this.problems.some((known) => equal(known, problem))) this.problems.push(problem);
  }

  /** Records the failure of one object's task, and returns whether it succeeded. */
  async attempt(
    manager: ResourceManager,
    { ref, action }: { ref: ObjectRef; action: Action },
    task: (manager: ResourceManager) => Promise<void>,
  ): Promise<boolean> {
    // Whether a write was sent decides what an aborted run can say about the object.
    let wasSent = false;
    try {
      await task(manager.using(manager.client.fencedBy(async () => void (wasSent = true))));
      return true;
    } catch (error) {
      this.fail(error);
      if (!this.#listener.signal?.aborted) this.record(ref, action, 'failed', problemsOf(error)[0]);
      else if (wasSent) this.record(ref, action, this.written.has(refKey(ref)) ? 'done' : 'unknown');
      return false;
    }
  }

  inventory(): Inventory {
    const { steps, removals, unselected, parent, components } = this.#data;
    const inventory = new Map<string, InventoryEntry>(this.unlisted().flatMap(({ entries }) => [...entries]));
    // A Job of another component that has run and gone is in no list, and would run again if it were forgotten.
    const jobs = components ? [...(parent?.inventory?.keys() ?? [])].filter((key) => key.startsWith('Job.batch/')) : [];
    for (const key of [...unselected.keys(), ...jobs.filter((job) => !this.departed.has(job))]) {
      const entry = parent?.inventory?.get(key);
      if (entry) inventory.set(key, entry);
    }
    for (const [key, step] of steps) {
      // An object that was not written keeps its old entry, which is still true of the old write.
      const written = this.written.get(key);
      const entry = written?.entry ?? step.entry ?? parent?.inventory?.get(key);
      if (!entry) continue;
      // A protected object is not written, though it may have been declared again or differently.
      const held = (entry.digest !== step.desired.digest && !entry.shared) || undefined;
      inventory.set(written?.desired.key ?? key, step.protectedBy ? { ...entry, retired: undefined, held } : entry);
    }
    for (const { key, metadata, isHelmRecord } of removals) {
      if (this.departed.has(key) || isHelmRecord || metadata.deletionTimestamp) continue;
      const old = parent?.inventory?.get(key);
      inventory.set(key, old?.retired && old.uid === metadata.uid ? old : { ...entryFor(metadata), retired: true });
    }
    return inventory;
  }

  files(): MemberFiles {
    return new Map([...this.#data.files].map(([key, file]) => [this.written.get(key)?.desired.key ?? key, file]));
  }

  /** Every kind and namespace where a member may be. It narrows only as members are seen to be gone. */
  scope(): Scope {
    const { steps, removals, unselected } = this.#data;
    const remaining = removals.filter(({ key, action }) => !this.departed.has(key) && action !== 'terminating');
    const refs = [
      ...[...steps].map(([key, step]) => (this.written.get(key) ?? step).desired.ref),
      ...[...remaining, ...unselected.values()].map(({ ref }) => ref),
    ];
    return joinScopes(scopeOf(refs), ...this.unlisted().map(({ kind, namespaces }) => ({ kinds: [kind], namespaces })));
  }

  /** The kinds whose members must wait for a later run. Deleting a CRD deletes those of its kind. */
  unlisted(): UnlistedMembers[] {
    const isDeleted = (key: string): boolean => this.departed.has(key) && this.#data.policy.prune === 'delete';
    return [...this.#data.unlisted, ...this.unserved].filter(({ crd }) => !crd || !isDeleted(crd));
  }

  /** Whether the parent already says all that this run would write in it. */
  isRecorded(): boolean {
    const { app, operation, readiness, parent, files, inputs } = this.#data;
    if (parent?.state !== 'succeeded' || !parent.key || !sameScope(parent.scope, this.scope(), app.namespace))
      return false;
    if (operation === 'apply' && !equal(parent.readiness, readiness)) return false;
    if (!equal(parent.inputs, inputs) || !isSettledIn(parent, this.#data.releases)) return false;
    const inventory = this.inventory();
    if (inventory.size !== parent.inventory?.size) return false;
    for (const [key, entry] of inventory)
      if (!isSameEntry(entry, parent.inventory.get(key)) || files.get(key) !== parent.files.get(key)) return false;
    return true;
  }

  /** Counts the changes made so far. */
  counts(): Counts {
    return countActions([...this.#outcomes.values()].flatMap(({ state, action }) => (state === 'done' ? action : [])));
  }

  result(state: ApplyResult['state']): ApplyResult {
    const outcomes = this.#changes.map(({ object, action, notes, code }): Outcome => {
      const known = this.#outcomes.size > 0 ? this.#outcomes.get(refKey(object)) : undefined;
      if (known) return known;
      if (isWrite(action)) return { object, action, state: 'skipped' };
      return action === 'keep' && notes[0]
        ? { object, action, state: 'done', reason: notes[0], ...(code && { code }) }
        : { object, action, state: 'done' };
    });
    const counts = countActions(outcomes.flatMap((outcome) => (outcome.state === 'done' ? outcome.action : [])));
    return { state, outcomes, counts, problems: this.problems };
  }
}
