// One sync of one parent, in the order that Metacontroller's hooks count on: add or remove the finalizer, claim the
// children, call the hook, finalize, write the children, and write the status.

import { byText } from '../../base/collections.ts';
import { describeProblem, TrueupError, type Problem } from '../../base/errors.ts';
import { ConflictError, isSyncRecord, ResourceManager } from '../../engine/index.ts';
import { formatPath } from '../../objects/data/path.ts';
import { equal, isMap, listAt, numberAt, own } from '../../objects/data/values.ts';
import { isBuiltInGroup, objectKey, refOf } from '../../objects/identity.ts';
import { withAnnotations, withFinalizer } from '../../objects/metadata.ts';
import { scrubberFor, type Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isSwitchedOn, PAUSE_ACKNOWLEDGED_ANNOTATION, PAUSED_ANNOTATION } from '../../objects/well-known.ts';
import { finalizerOf, hasFinalizer, matchesParentRule } from '../definition.ts';
import { ThrottledError } from '../hooks/errors.ts';
import { redactedEvent, redactedProblem, redactedProblems, redactedStatus } from '../hooks/redact.ts';
import type { HookEvent } from '../hooks/response.ts';
import { ChildReconciler, REQUEUE_AFTER_CONFLICT } from './children.ts';
import { claimChildren } from './claim.ts';
import type { ParentSync } from './context.ts';
import type { SyncDecision } from './desired.ts';
import { keepsSyncError, syncErrorFor, withCondition, withoutSyncError, writeStatus } from './status.ts';
import { callSyncHook } from './sync-hook.ts';

/** What a sync has to say about its parent. It holds no value of a Secret. */
export interface ParentReport {
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
  /** Undefined if the hook gave no response. */
  readonly events: readonly HookEvent[] | undefined;
}

const MAX_PROBLEMS_IN_STATUS = 5;

/** Calls `onDecided` once only writes are left. Throws only a `ThrottledError`, or because the controller stops. */
export async function reconcileParent(sync: ParentSync, onDecided: () => void): Promise<ParentReport> {
  const { generation } = sync.parent.metadata;
  const errors: unknown[] = [];
  const onError = (error: unknown): void => {
    sync.context.signal.throwIfAborted();
    if (error instanceof ThrottledError) throw error;
    if (!(error instanceof ConflictError)) return void errors.push(error);
    sync.hadConflict = true;
    sync.requeueAfter(REQUEUE_AFTER_CONFLICT);
  };
  await runHook(sync, onDecided).catch(onError);
  const { decision } = sync;
  const scrub = scrubberOf(sync);
  if (!sync.hadConflict && (decision || errors.length > 0))
    await reportStatus(sync, generation, problemsToShow(sync, errors, scrub), scrub).catch(onError);
  sync.hotLoops.forgetQuiet();
  sync.requeueAfter((decision?.resyncAfterSeconds ?? Infinity) * 1000);
  return {
    problems: problemsToShow(sync, errors, scrub),
    warnings: sync.rawWarnings.map((warning) => redactedProblem(warning, scrub)),
    events: decision?.events.map((event) => redactedEvent(event, scrub)),
  };
}

async function runHook(sync: ParentSync, onDecided: () => void): Promise<void> {
  const { definition, hooks, related } = sync.context;
  if (isSwitchedOn(sync.parent.metadata.annotations?.[PAUSED_ANNOTATION])) return acknowledgePause(sync);
  const isHeld = () => hasFinalizer(definition, sync.parent);
  const setFinalizer = (isWanted: boolean) =>
    updateParent(sync, withFinalizer(sync.parent, finalizerOf(definition), isWanted));
  const isActive = matchesParentRule(sync.rule, sync.parent) && !sync.parent.metadata.deletionTimestamp;
  if (hooks.finalize ? isActive && !isHeld() : isHeld()) await setFinalizer(hooks.finalize !== undefined);
  const finalizing = hooks.finalize !== undefined && !isActive;
  const hook = finalizing ? hooks.finalize : hooks.sync;
  if (!hook || !(isHeld() || matchesParentRule(sync.rule, sync.parent))) return;

  sync.related = (await related?.of(objectKey(sync.parent), withoutSyncError(sync.parent))) ?? [];
  await observeChildren(sync);
  const managedChildren = managesChildren(sync);
  const decision = (sync.decision = await callSyncHook(sync, hook, { finalizing, rolls: managedChildren }));
  onDecided();

  const isFinalized = finalizing && decision.finalized && isHeld();
  if (!isComposite(sync)) await decorate(sync, decision, isFinalized);
  else if (isFinalized) await setFinalizer(false);
  // As in Metacontroller, only a decorator writes children in the sync that removes its finalizer.
  if (isComposite(sync) ? managesChildren(sync) : managedChildren)
    await new ChildReconciler(sync, decision.desired).run({ mayDelete: decision.unownable.length === 0 });
}

function isComposite({ context }: ParentSync): boolean {
  return context.definition.kind === 'CompositeController';
}

/** False while the garbage collector is deleting or orphaning the children. */
function managesChildren({ context, parent }: ParentSync): boolean {
  const { deletionTimestamp, finalizers = [] } = parent.metadata;
  const isCollecting = finalizers.includes('foregroundDeletion') || finalizers.includes('orphan');
  return !deletionTimestamp || (hasFinalizer(context.definition, parent) && !isCollecting);
}

/**
 * Confirms that no hook is running for the parent, which holds because a parent has one sync at a time. Decorators
 * leave this to the parent's own controller.
 */
async function acknowledgePause(sync: ParentSync): Promise<void> {
  const { metadata } = sync.parent;
  const pause = metadata.annotations?.[PAUSED_ANNOTATION] ?? '';
  if (!isComposite(sync) || metadata.annotations?.[PAUSE_ACKNOWLEDGED_ANNOTATION] === pause) return;
  await updateParent(sync, withAnnotations(sync.parent, { [PAUSE_ACKNOWLEDGED_ANNOTATION]: pause }));
}

async function observeChildren(sync: ParentSync): Promise<void> {
  const { dryRuns, kept } = sync.state;
  const observed = await claimChildren(sync);
  sync.observed = new Map(observed.sort(byText(({ key }) => key)).map((child) => [child.key, child]));
  const uids = new Set(observed.map(({ object }) => object.metadata.uid));
  for (const byUid of [dryRuns.byUid, kept]) for (const uid of byUid.keys()) if (!uids.has(uid)) byUid.delete(uid);
}

/** Writes a decorator's status, and then its labels, its annotations and the removal of its finalizer. */
async function decorate(sync: ParentSync, decision: SyncDecision, isFinalized: boolean): Promise<void> {
  // The hook returns other controllers' conditions along with its own, and changing those would start a fight.
  const stored = listAt(sync.parent.status, 'conditions');
  if (decision.status) await writeStatus(sync, redactedStatus(decision.status, scrubberOf(sync), stored));
  const plain = isFinalized ? withFinalizer(sync.parent, finalizerOf(sync.context.definition), false) : sync.parent;
  const metadata = { ...plain.metadata };
  const fields = (['labels', 'annotations'] as const).flatMap((name) => {
    const changed = Object.entries(decision[name]).filter(
      ([key, value]) => (own(metadata[name], key) ?? null) !== value,
    );
    const entries = Object.entries({ ...metadata[name], ...decision[name] });
    metadata[name] = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
    return changed.map(([key]) => formatPath(['metadata', name, key]));
  });
  const decorates = fields.length > 0 && !(await isParentProtected(sync));
  if (isFinalized) return updateParent(sync, decorates ? { ...plain, metadata } : plain);
  const written = decorates && sync.hotLoops.permitParent('metadata', fields);
  if (written) await updateParent(sync, { ...plain, metadata }).then(written);
}

/** A decorator's labels and annotations are changes to somebody else's object, and so are not bookkeeping. */
async function isParentProtected(sync: ParentSync): Promise<boolean> {
  const { client, namespaces } = sync.context;
  const { pollInterval } = namespaces;
  const options = { policy: { allowDataLoss: false }, namespaces: namespaces.of([sync.parent]) };
  const reason = await new ResourceManager(client, options).whyProtected(refOf(sync.parent), sync.parent.metadata);
  if (reason) sync.requeueAfter(pollInterval);
  return reason !== undefined;
}

/** A composite's status. That of a built-in kind belongs to Kubernetes, unless the hook returns one. */
async function reportStatus(
  sync: ParentSync,
  generation: number | undefined,
  problems: Problem[],
  scrub: Scrub,
): Promise<void> {
  const { parent, decision, rule, context } = sync;
  const isCustom = !isBuiltInGroup(rule.resource.group);
  if (!isComposite(sync) || !rule.resource.hasStatus || !(isCustom || decision?.status)) return;
  const previous = withoutSyncError(parent).status;
  let status = isMap(previous) ? previous : undefined;
  if (decision)
    status = { ...redactedStatus(decision.status ?? {}, scrub), ...(isCustom && { observedGeneration: generation }) };
  if (decision?.updated) status = withCondition(status, decision.updated);

  const message = problems.slice(0, MAX_PROBLEMS_IN_STATUS).map(describeProblem).join('\n');
  if (isCustom && message && Array.isArray(status?.conditions ?? [])) {
    try {
      const failing = withCondition(status, syncErrorFor(parent, message, context.client.clock.now()));
      if (await keepsSyncError(sync, failing)) return await writeStatus(sync, failing);
    } catch {
      // If the parent's schema rejects the condition, the status goes without it, and only the Event has the error.
    }
  }
  // With no condition to say that the sync has failed, the new generation must not look done.
  if (isCustom && message && decision)
    status = { ...status, observedGeneration: numberAt(previous, 'observedGeneration') ?? 0 };
  if (status && (decision || !equal(status, parent.status))) await writeStatus(sync, status);
}

async function updateParent(sync: ParentSync, changed: KubeObject): Promise<void> {
  sync.parent = await sync.bookkeeper.update(sync.rule.resource, sync.parent, changed);
}

/** Sorted, so that the same failures always make the same status. */
function problemsToShow(sync: ParentSync, errors: readonly unknown[], scrub: Scrub): Problem[] {
  const found = [...(sync.decision?.unownable ?? []), ...sync.rawProblems].sort(byText(describeProblem));
  const all = found.length > 0 ? [...errors, new TrueupError(found)] : errors;
  return all.flatMap((error) => redactedProblems(error, scrub));
}

/** Hides the values of every Secret that the hook was sent or has returned, and the hook's own credentials. */
function scrubberOf({ parent, observed, related, decision, context }: ParentSync): Scrub {
  return scrubberFor([
    parent,
    ...[...observed.values()].map(({ object }) => object),
    // A sync's record is for showing, and may quote the very refusal that is about to be reported.
    ...related.flatMap((group) => group.objects).filter((object) => !isSyncRecord(object)),
    ...(decision?.children ?? []),
    ...[...(decision?.desired.values() ?? [])].map(({ object }) => object),
    ...context.credentialSecrets(),
  ]);
}
