// One sync of one parent, in the order that Metacontroller's hooks count on.

import { byText } from '../../base/collections.ts';
import { describeProblem, TrueupError, type Problem } from '../../base/errors.ts';
import { ConflictError } from '../../engine/model/rejections.ts';
import { AFTER_CONFLICT, type ObservedChild, type OwnerScope } from '../../engine/resource/children/types.ts';
import { store, withFinalizer } from '../../engine/resource/edit.ts';
import { formatPath } from '../../objects/data/path.ts';
import { equal, isMap, own, type Fields } from '../../objects/data/values.ts';
import { isBuiltInGroup, objectKey } from '../../objects/identity.ts';
import type { Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isSwitchedOn, PAUSE_ACKNOWLEDGED_ANNOTATION, PAUSED_ANNOTATION } from '../../objects/well-known.ts';
import { finalizerOf, matchesParentRule, type ObjectGroup, type ParentRule, type ResolvedRule } from '../definition.ts';
import { redactedProblems, scrubberOf } from '../hooks/redact.ts';
import type { HookEvent } from '../hooks/response.ts';
import { ThrottledError } from '../hooks/webhook.ts';
import { reconcileChildren, type ChildrenResult } from './children.ts';
import { attachmentsIn, claimChildren } from './claim.ts';
import type { ParentState, ReconcileContext } from './context.ts';
import { selectorOf } from './desired.ts';
import { HotLoopDetector } from './hot-loops.ts';
import { withCondition, withoutSyncError, withSyncError } from './status.ts';
import { callSyncHook, type SyncDecision } from './sync-hook.ts';

export interface ParentResult extends ChildrenResult {
  /** Undefined if the hook gave no answer. */
  readonly events: readonly HookEvent[] | undefined;
  /** It stopped early, and so says nothing of how the parent stands. */
  readonly hadConflict: boolean;
}

const PROBLEMS_IN_STATUS = 5;

export class ParentReconciler {
  readonly #context: ReconcileContext;
  readonly #rule: ResolvedRule<ParentRule>;
  readonly #state: ParentState;
  readonly #errors: unknown[] = [];
  #parent: KubeObject;
  #observed = new Map<string, ObservedChild>();
  #related: readonly ObjectGroup[] = [];
  #decision: SyncDecision | undefined;
  #reconciled: ChildrenResult | undefined;
  #loopGuard: HotLoopDetector | undefined;
  #hadConflict = false;

  constructor(context: ReconcileContext, rule: ResolvedRule<ParentRule>, parent: KubeObject, state: ParentState) {
    this.#context = context;
    this.#rule = rule;
    this.#parent = parent;
    this.#state = state;
  }

  /** Throws only when the hook asks for patience, or the controller stops. What it gives holds no Secret's value. */
  async run(): Promise<ParentResult> {
    const { generation } = this.#parent.metadata;
    await this.#attempt(() => this.#sync());
    if (!this.#hadConflict && (this.#decision || this.#errors.length > 0))
      await this.#attempt(() => this.#writeStatus(generation));
    this.#hotLoops.forgetQuiet();
    const { writes = [], warnings = [], nameConflicts = [], requeueAfter = Infinity } = this.#reconciled ?? {};
    const resyncIn = (this.#decision?.resyncAfterSeconds ?? Infinity) * 1000;
    return {
      writes,
      warnings,
      nameConflicts,
      problems: this.#problems(),
      events: this.#decision?.events.map((event) => ({ ...event, message: this.#scrubber()(event.message) })),
      requeueAfter: Math.min(
        requeueAfter,
        resyncIn,
        this.#hotLoops.wait,
        this.#hadConflict ? AFTER_CONFLICT : Infinity,
      ),
      hadConflict: this.#hadConflict,
    };
  }

  get #family(): OwnerScope {
    return {
      client: this.#context.client,
      cache: this.#context.cache,
      owner: this.#parent,
      verdicts: this.#state.verdicts,
    };
  }

  get #hotLoops(): HotLoopDetector {
    const inputs = {
      parent: this.#parent,
      observed: this.#observed,
      related: this.#related,
      response: this.#decision,
    };
    return (this.#loopGuard ??= new HotLoopDetector(this.#state.loops, this.#context.client.clock.now(), inputs));
  }

  get #isComposite(): boolean {
    return this.#context.definition.kind === 'CompositeController';
  }

  get #hasFinalizer(): boolean {
    return this.#parent.metadata.finalizers?.includes(finalizerOf(this.#context.definition)) ?? false;
  }

  /** While the garbage collector is at work on the children, they are left to it. */
  get #managesChildren(): boolean {
    const { deletionTimestamp, finalizers = [] } = this.#parent.metadata;
    return (
      !deletionTimestamp ||
      (this.#hasFinalizer && !finalizers.includes('foregroundDeletion') && !finalizers.includes('orphan'))
    );
  }

  async #attempt(task: () => Promise<void>): Promise<void> {
    try {
      await task();
    } catch (error) {
      this.#context.signal.throwIfAborted();
      if (error instanceof ThrottledError) throw error;
      if (error instanceof ConflictError) this.#hadConflict = true;
      else this.#errors.push(error);
    }
  }

  async #sync(): Promise<void> {
    const { hooks, related } = this.#context;
    if (isSwitchedOn(this.#parent.metadata.annotations?.[PAUSED_ANNOTATION])) return this.#acknowledgePause();
    const isActive = matchesParentRule(this.#rule, this.#parent) && !this.#parent.metadata.deletionTimestamp;
    if (hooks.finalize ? isActive && !this.#hasFinalizer : this.#hasFinalizer)
      await this.#storeParent(this.#parent, hooks.finalize !== undefined);
    const finalizing = hooks.finalize !== undefined && !isActive;
    const hook = finalizing ? hooks.finalize : hooks.sync;
    if (!hook || !(this.#hasFinalizer || matchesParentRule(this.#rule, this.#parent))) return;

    this.#related = (await related?.of(objectKey(this.#parent), withoutSyncError(this.#parent))) ?? [];
    await this.#observe();
    const managesChildren = this.#managesChildren;
    const question = {
      hook,
      family: this.#family,
      resource: this.#rule.resource,
      observed: this.#observed,
      related: this.#related,
      finalizing,
      managesChildren,
    };
    const decision = (this.#decision = await callSyncHook(this.#context, question));

    const isFinalized = finalizing && decision.finalized && this.#hasFinalizer;
    if (!this.#isComposite) await this.#decorate(decision, isFinalized);
    else if (isFinalized) await this.#storeParent(this.#parent, false);
    if (this.#isComposite ? this.#managesChildren : managesChildren) await this.#reconcileChildren(decision);
  }

  /** A parent has one sync at a time, so none is under way. It has one owner too, which alone answers. */
  async #acknowledgePause(): Promise<void> {
    const { metadata } = this.#parent;
    const pause = metadata.annotations?.[PAUSED_ANNOTATION] ?? '';
    if (!this.#isComposite || metadata.annotations?.[PAUSE_ACKNOWLEDGED_ANNOTATION] === pause) return;
    const annotations = { ...metadata.annotations, [PAUSE_ACKNOWLEDGED_ANNOTATION]: pause };
    await this.#storeParent({ ...this.#parent, metadata: { ...metadata, annotations } }, this.#hasFinalizer);
  }

  async #observe(): Promise<void> {
    const { definition, children } = this.#context;
    const informers = [...new Set(children.map(({ informer }) => informer))];
    const selector = selectorOf(definition, this.#parent);
    const observed = selector
      ? await claimChildren(this.#family, this.#rule.resource, informers, selector)
      : attachmentsIn(informers, this.#parent, definition.name);
    const keyed = observed.map((child) => [objectKey(child.object), child] as const);
    this.#observed = new Map(keyed.sort(byText(([key]) => key)));
    const uids = new Set(observed.map(({ object }) => object.metadata.uid));
    for (const uid of this.#state.verdicts.keys()) if (!uids.has(uid)) this.#state.verdicts.delete(uid);
  }

  async #decorate(decision: SyncDecision, isFinalized: boolean): Promise<void> {
    if (decision.status) this.#parent = await this.#storeStatus(decision.status);
    const metadata = { ...this.#parent.metadata };
    const fields = (['labels', 'annotations'] as const).flatMap((name) => {
      const changed = Object.entries(decision[name]).filter(
        ([key, value]) => (own(metadata[name], key) ?? null) !== value,
      );
      const entries = Object.entries({ ...metadata[name], ...decision[name] });
      metadata[name] = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
      return changed.map(([key]) => formatPath(['metadata', name, key]));
    });
    if (isFinalized || (fields.length > 0 && this.#hotLoops.permitsParent('metadata', fields)))
      await this.#storeParent({ ...this.#parent, metadata }, this.#hasFinalizer && !isFinalized);
  }

  async #reconcileChildren({ desired, unownable }: SyncDecision): Promise<void> {
    const [observed, guard] = [this.#observed, this.#hotLoops];
    const drops = [...observed].some(([key, { object }]) => !desired.has(key) && !object.metadata.deletionTimestamp);
    if (
      drops &&
      [...desired.keys()].some((key) => !observed.has(key)) &&
      unownable.length === 0 &&
      !guard.permitsSwap()
    )
      return;
    const { strategy } = this.#context;
    this.#reconciled = await reconcileChildren({
      family: this.#family,
      strategy,
      observed,
      desired,
      mayDelete: unownable.length === 0,
      permit: (write) => guard.permitsChild(write),
    });
  }

  /** The status of a built-in kind is its own controller's, unless the hook insists. */
  async #writeStatus(observedGeneration: number | undefined): Promise<void> {
    const { resource } = this.#rule;
    const [parent, decision] = [this.#parent, this.#decision];
    const isOurs = !isBuiltInGroup(resource.group);
    if (!this.#isComposite || !resource.hasStatus || !(isOurs || decision?.status)) return;
    const previous = withoutSyncError(parent).status;
    let status: Fields | undefined = decision
      ? { ...decision.status, ...(isOurs && { observedGeneration }) }
      : isMap(previous)
        ? previous
        : undefined;
    if (decision?.updated) status = withCondition(status, decision.updated);

    const message = this.#problems().slice(0, PROBLEMS_IN_STATUS).map(describeProblem).join('\n');
    if (isOurs && message && Array.isArray(status?.conditions ?? [])) {
      const shown = withSyncError(status, parent.status, message, this.#context.client.clock.now());
      // A schema may refuse our condition, and then the Event has to do.
      if (await this.#storeStatus(shown).catch(() => undefined)) return;
    }
    if (status && (decision || !equal(status, parent.status))) await this.#storeStatus(status);
  }

  #storeStatus(status: Fields): Promise<KubeObject> {
    const permit = (fields: string[]): boolean => this.#hotLoops.permitsParent('status', fields);
    // A decorator shares the status with others, so it must not write over what it has not seen.
    return this.#state.status.write(this.#family, this.#rule.resource, status, { permit, insists: this.#isComposite });
  }

  async #storeParent(parent: KubeObject, hasFinalizer: boolean): Promise<void> {
    const next =
      hasFinalizer === this.#hasFinalizer
        ? parent
        : withFinalizer(parent, finalizerOf(this.#context.definition), hasFinalizer);
    this.#parent = await store(this.#family, this.#rule.resource, next);
  }

  #problems(): Problem[] {
    const found = [
      ...(this.#decision?.unownable ?? []),
      ...(this.#reconciled?.problems ?? []),
      ...this.#hotLoops.problems,
    ];
    const errors = [
      ...this.#errors,
      ...(found.length > 0 ? [new TrueupError(found.sort(byText(describeProblem)))] : []),
    ];
    return errors.flatMap((error) => redactedProblems(error, this.#scrubber()));
  }

  #scrubber(): Scrub {
    const children = [...this.#observed.values(), ...(this.#decision?.desired.values() ?? [])];
    return scrubberOf([
      this.#parent,
      ...children.map(({ object }) => object),
      ...this.#related.flatMap(({ objects }) => objects),
    ]);
  }
}
