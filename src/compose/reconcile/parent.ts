// One sync of one parent, in the order that Metacontroller's hooks count on: add or remove the finalizer, claim the
// children, call the hook, finalize, write the children, and write the status.

import { byText } from '../../base/collections.ts';
import { describeProblem, TrueupError, type Problem } from '../../base/errors.ts';
import type { LiveObject } from '../../engine/model/live-object.ts';
import { ConflictError } from '../../engine/model/rejections.ts';
import { ResourceManager } from '../../engine/resource/manager.ts';
import { formatPath } from '../../objects/data/path.ts';
import { equal, isMap, own, type Fields } from '../../objects/data/values.ts';
import { isBuiltInGroup, objectKey, refOf } from '../../objects/identity.ts';
import { withFinalizer } from '../../objects/metadata.ts';
import type { Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isSwitchedOn, PAUSE_ACKNOWLEDGED_ANNOTATION, PAUSED_ANNOTATION } from '../../objects/well-known.ts';
import {
  finalizerOf,
  hasFinalizer,
  matchesParentRule,
  type ObjectGroup,
  type ParentRule,
  type ResolvedRule,
} from '../definition.ts';
import { ThrottledError } from '../hooks/errors.ts';
import { redactedProblems, secretScrubber } from '../hooks/redact.ts';
import type { HookEvent } from '../hooks/response.ts';
import { bookkeeperFor, type ParentScope } from './bookkeeping.ts';
import { ChildReconciler, REQUEUE_AFTER_CONFLICT, type ChildrenResult } from './children.ts';
import { attachmentsIn, claimChildren } from './claim.ts';
import type { ParentState, ReconcileContext } from './context.ts';
import { selectorOf } from './desired.ts';
import { HotLoopDetector } from './hot-loops.ts';
import { withCondition, withoutSyncError, withSyncError } from './status.ts';
import { callSyncHook, type SyncDecision } from './sync-hook.ts';

export interface ParentResult extends ChildrenResult {
  /** Undefined if the hook gave no response. */
  readonly events: readonly HookEvent[] | undefined;
  /** The sync stopped early, so having no problems does not mean that the parent has recovered. */
  readonly hadConflict: boolean;
}

const MAX_PROBLEMS_IN_STATUS = 5;

export class ParentReconciler {
  readonly #context: ReconcileContext;
  readonly #rule: ResolvedRule<ParentRule>;
  readonly #state: ParentState;
  readonly #bookkeeper: ResourceManager;
  readonly #errors: unknown[] = [];
  readonly #result: ChildrenResult = {
    writes: [],
    problems: [],
    warnings: [],
    nameConflicts: [],
    requeueAfter: Infinity,
  };
  #parent: KubeObject;
  #observed = new Map<string, LiveObject>();
  #related: readonly ObjectGroup[] = [];
  #decision: SyncDecision | undefined;

  #hotLoopDetector: HotLoopDetector | undefined;
  #hadConflict = false;

  constructor(context: ReconcileContext, rule: ResolvedRule<ParentRule>, parent: KubeObject, state: ParentState) {
    this.#context = context;
    this.#rule = rule;
    this.#parent = parent;
    this.#state = state;
    this.#bookkeeper = bookkeeperFor(context.client, context.cache);
  }

  /** Throws only a `ThrottledError`, or because the controller stops. The result holds no value of a Secret. */
  async run(): Promise<ParentResult> {
    const { generation } = this.#parent.metadata;
    await this.#attempt(() => this.#sync());
    if (!this.#hadConflict && (this.#decision || this.#errors.length > 0))
      await this.#attempt(() => this.#reportStatus(generation));
    this.#hotLoops.forgetQuiet();

    const resyncAfter = (this.#decision?.resyncAfterSeconds ?? Infinity) * 1000;
    return {
      ...this.#result,
      problems: this.#problems(),
      events: this.#decision?.events.map((event) => ({ ...event, message: this.#scrubber()(event.message) })),
      requeueAfter: Math.min(this.#result.requeueAfter, resyncAfter, this.#hotLoops.requeueAfter),
      hadConflict: this.#hadConflict,
    };
  }

  get #scope(): ParentScope {
    return { parent: this.#parent, resource: this.#rule.resource, bookkeeper: this.#bookkeeper };
  }

  /** Made on first use, which is after the hook has been called. */
  get #hotLoops(): HotLoopDetector {
    return (this.#hotLoopDetector ??= new HotLoopDetector(this.#state.writes, this.#context.client.clock, {
      parent: this.#parent,
      observed: this.#observed,
      related: this.#related,
      response: this.#decision,
    }));
  }

  get #isComposite(): boolean {
    return this.#context.definition.kind === 'CompositeController';
  }

  get #hasFinalizer(): boolean {
    return hasFinalizer(this.#context.definition, this.#parent);
  }

  /** False while the garbage collector is deleting or orphaning the children. */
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
      if (!(error instanceof ConflictError)) return void this.#errors.push(error);
      this.#hadConflict = true;
      this.#result.requeueAfter = REQUEUE_AFTER_CONFLICT;
    }
  }

  async #sync(): Promise<void> {
    const { hooks, related } = this.#context;
    if (isSwitchedOn(this.#parent.metadata.annotations?.[PAUSED_ANNOTATION])) return this.#acknowledgePause();
    const isActive = matchesParentRule(this.#rule, this.#parent) && !this.#parent.metadata.deletionTimestamp;
    if (hooks.finalize ? isActive && !this.#hasFinalizer : this.#hasFinalizer)
      await this.#updateParent(this.#withFinalizer(hooks.finalize !== undefined));
    const finalizing = hooks.finalize !== undefined && !isActive;
    const hook = finalizing ? hooks.finalize : hooks.sync;
    if (!hook || !(this.#hasFinalizer || matchesParentRule(this.#rule, this.#parent))) return;

    this.#related = (await related?.of(objectKey(this.#parent), withoutSyncError(this.#parent))) ?? [];
    await this.#observeChildren();
    const managedChildren = this.#managesChildren;
    const decision = (this.#decision = await callSyncHook(this.#context, {
      hook,
      scope: this.#scope,
      observed: this.#observed,
      related: this.#related,
      finalizing,
      managesChildren: managedChildren,
      dryRuns: this.#state.dryRuns,
    }));

    const isFinalized = finalizing && decision.finalized && this.#hasFinalizer;
    if (!this.#isComposite) await this.#decorate(decision, isFinalized);
    else if (isFinalized) await this.#updateParent(this.#withFinalizer(false));
    // As in Metacontroller, only a decorator writes children in the sync that removes its finalizer.
    if (this.#isComposite ? this.#managesChildren : managedChildren) await this.#reconcileChildren(decision);
  }

  /**
   * Confirms that no hook is running for the parent, which holds because a parent has one sync at a time. Decorators
   * leave this to the parent's own controller.
   */
  async #acknowledgePause(): Promise<void> {
    const { metadata } = this.#parent;
    const pause = metadata.annotations?.[PAUSED_ANNOTATION] ?? '';
    if (!this.#isComposite || metadata.annotations?.[PAUSE_ACKNOWLEDGED_ANNOTATION] === pause) return;
    const annotations = { ...metadata.annotations, [PAUSE_ACKNOWLEDGED_ANNOTATION]: pause };
    await this.#updateParent({ ...this.#parent, metadata: { ...metadata, annotations } });
  }

  async #observeChildren(): Promise<void> {
    const { definition, children } = this.#context;
    const informers = [...new Set(children.map(({ informer }) => informer))];
    const selector = selectorOf(definition, this.#parent);
    const observed = selector
      ? await claimChildren(this.#scope, informers, selector)
      : attachmentsIn(informers, this.#parent, definition.name);
    this.#observed = new Map(observed.sort(byText(({ key }) => key)).map((child) => [child.key, child]));
    const uids = new Set(observed.map(({ object }) => object.metadata.uid));
    this.#state.dryRuns.retain(uids);
    this.#state.kept.retain(uids);
  }

  /** Writes a decorator's status, and then its labels, its annotations and the removal of its finalizer. */
  async #decorate(decision: SyncDecision, isFinalized: boolean): Promise<void> {
    if (decision.status) this.#parent = await this.#writeStatus(decision.status);
    const plain = isFinalized ? this.#withFinalizer(false) : this.#parent;
    const metadata = { ...plain.metadata };
    const fields = (['labels', 'annotations'] as const).flatMap((name) => {
      const changed = Object.entries(decision[name]).filter(
        ([key, value]) => (own(metadata[name], key) ?? null) !== value,
      );
      const entries = Object.entries({ ...metadata[name], ...decision[name] });
      metadata[name] = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
      return changed.map(([key]) => formatPath(['metadata', name, key]));
    });
    const decorates = fields.length > 0 && !(await this.#isParentProtected());
    if (isFinalized) return this.#updateParent(decorates ? { ...plain, metadata } : plain);
    const written = decorates && this.#hotLoops.permitParent('metadata', fields);
    if (written) await this.#updateParent({ ...plain, metadata }).then(written);
  }

  /** A decorator's labels and annotations are changes to somebody else's object, and so are not bookkeeping. */
  async #isParentProtected(): Promise<boolean> {
    const { client, namespaces } = this.#context;
    const { pollInterval } = namespaces;
    const options = { policy: { allowDataLoss: false }, namespaces: namespaces.of([this.#parent]) };
    const reason = await new ResourceManager(client, options).whyProtected(refOf(this.#parent), this.#parent.metadata);
    if (reason) this.#result.requeueAfter = pollInterval;
    return reason !== undefined;
  }

  async #reconcileChildren({ desired, unownable }: SyncDecision): Promise<void> {
    const [observed, hotLoops] = [this.#observed, this.#hotLoops];
    const mayDelete = unownable.length === 0;
    const swaps =
      mayDelete &&
      [...observed.values()].some(({ key, object }) => !desired.has(key) && !object.metadata.deletionTimestamp) &&
      [...desired.keys()].some((key) => !observed.has(key));
    const swapped = swaps ? hotLoops.permitSwap() : undefined;
    if (swaps && !swapped) return;
    const request = { parent: this.#parent, state: this.#state, observed, desired, hotLoops };
    const children = new ChildReconciler(this.#context, request, this.#result);
    if (mayDelete) await children.deleteUnwanted();
    await children.writeDesired();
    if (this.#result.writes.some(({ action }) => action === 'create')) swapped?.();
  }

  /** A composite's status. That of a built-in kind belongs to Kubernetes, unless the hook returns one. */
  async #reportStatus(observedGeneration: number | undefined): Promise<void> {
    const { resource } = this.#rule;
    const [parent, decision] = [this.#parent, this.#decision];
    const isCustom = !isBuiltInGroup(resource.group);
    if (!this.#isComposite || !resource.hasStatus || !(isCustom || decision?.status)) return;
    const previous = withoutSyncError(parent).status;
    let status = isMap(previous) ? previous : undefined;
    if (decision) status = { ...decision.status, ...(isCustom && { observedGeneration }) };
    if (decision?.updated) status = withCondition(status, decision.updated);

    const message = this.#problems().slice(0, MAX_PROBLEMS_IN_STATUS).map(describeProblem).join('\n');
    if (isCustom && message && Array.isArray(status?.conditions ?? [])) {
      const withError = withSyncError(status, parent.status, message, this.#context.client.clock.now());
      // If the parent's schema rejects the condition, the status goes without it, and only the Event has the error.
      if (await this.#writeStatus(withError).catch(() => undefined)) return;
    }
    if (status && (decision || !equal(status, parent.status))) await this.#writeStatus(status);
  }

  #writeStatus(status: Fields): Promise<KubeObject> {
    return this.#state.status.write(this.#scope, status, {
      permit: (fields) => this.#hotLoops.permitParent('status', fields),
      // A decorator shares the status with other controllers, so it must not write over what it has not seen.
      overwrite: this.#isComposite,
    });
  }

  #withFinalizer(isWanted: boolean): KubeObject {
    return withFinalizer(this.#parent, finalizerOf(this.#context.definition), isWanted);
  }

  async #updateParent(changed: KubeObject): Promise<void> {
    this.#parent = await this.#bookkeeper.update(this.#rule.resource, this.#parent, changed);
  }

  /** Sorted, so that the same failures always make the same status. */
  #problems(): Problem[] {
    const found = [this.#decision?.unownable ?? [], this.#result.problems, this.#hotLoops.problems].flat();
    const errors = [...this.#errors];
    if (found.length > 0) errors.push(new TrueupError(found.sort(byText(describeProblem))));
    return errors.flatMap((error) => redactedProblems(error, this.#scrubber()));
  }

  #scrubber(): Scrub {
    const children = [...this.#observed.values(), ...(this.#decision?.desired.values() ?? [])];
    return secretScrubber([
      this.#parent,
      ...children.map(({ object }) => object),
      ...this.#related.flatMap(({ objects }) => objects),
    ]);
  }
}
