// Hands objects from one cluster to another, so that the two are never active at once.

import { failOn, TrueupError } from '../../base/errors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { describeScope, isClusterWide, problemWith, refIn, type Checkpoint } from '../checkpoint.ts';
import { checkNamesKinds } from '../policy/rules.ts';
import { planRestore, type RestorePlan } from '../restore/plan.ts';
import { checkRelocatable } from '../restore/relocate.ts';
import { Restorer } from '../restore/restorer.ts';
import { checkpointOf } from '../save/merge.ts';
import { directReader } from '../save/reader.ts';
import { checkEncryption, missingReferenceProblems } from '../save/save.ts';
import { takeSnapshot, type Snapshot, type SnapshotItem } from '../save/snapshot.ts';
import type { MoveJournal, MovePhase } from '../storage/schemas.ts';
import { TextPool } from '../text-pool.ts';
import { protectionProblems } from '../writes.ts';
import { duplicationProblems, duplicationWarnings } from './duplicates.ts';
import { checkUnprotected, clusterIdOf, withMoveLease, type Move, type MoveOptions } from './move.ts';
import { checkMovable, isReconciled, moveNameOf, pauseAll, pendingOf, waitForOperators } from './pause.ts';
import {
  activeAtSource,
  changedAtSource,
  checkReplaceable,
  goneFromDestination,
  statusNotCarried,
  unmovedItems,
} from './preflight.ts';
import { checkAllListed, executeRemoval, planRemoval, unsavedDependentWarnings, type MarkedObject } from './removal.ts';

/** Checks both sides, and plans a new move's writes to the destination. It writes nothing. */
export async function planMove(
  options: MoveOptions,
  pool = new TextPool(),
): Promise<{ plan: RestorePlan; journal: MoveJournal }> {
  const { name, source, destination, policies, allowIncomplete, allowDataLoss, deletesSource } = options;
  checkCanResume(options);
  checkNamesKinds(policies);
  const [uid, ownUid] = await Promise.all([clusterIdOf(destination), clusterIdOf(source)]);
  if (uid === ownUid && destination.namespace === source.namespace)
    throw new TrueupError({ code: 'InvalidArgument', message: 'the destination is the source itself' });
  const snapshot = await takeSnapshot(await directReader(source.client, source.namespace, policies, pool));
  if (snapshot.objects.size === 0)
    throw new TrueupError({ code: 'NotFound', message: `${describeScope(snapshot.namespace)} has no such objects` });
  checkMovable(name, snapshot);
  await checkUnprotected(source);
  const reconciled = [...snapshot.objects.values()].filter(isReconciled);
  failOn(await protectionProblems(source.client, reconciled));
  if (!allowIncomplete) failOn([...statusNotCarried(snapshot), ...duplicationProblems(snapshot)]);
  const checkpoint = checkpointOf(snapshot, name, 0);
  checkRelocatable(checkpoint, source.namespace, destination.namespace);
  const plan = await planRestore(destination.client, checkpoint, {
    namespace: checkpoint.namespace && destination.namespace,
    allowIncomplete,
    purpose: 'move',
    dryRunsAll: true,
  });
  const uids = new Set([...snapshot.objects.values()].map(({ entry }) => entry.uid));
  const isCarried = ({ metadata }: KubeObject): boolean => uids.has(metadata.uid ?? '');
  const removal = await planRemoval(source.client, reconciled, { allowDataLoss, isCarried });
  if (deletesSource) checkAllListed(removal);
  const warnings = [
    ...snapshot.warnings,
    ...duplicationWarnings(snapshot),
    ...unsavedDependentWarnings(removal),
    ...(deletesSource ? removal.kept.values() : []),
    ...plan.warnings,
  ];
  const journal = {
    phase: 'pausing',
    destination: { context: destination.context, uid, namespace: destination.namespace },
    kinds: snapshot.rules.map(({ policy }) => policy),
  } as const;
  return { plan: { ...plan, warnings }, journal };
}

/** Starts the move, or goes on from wherever an earlier run stopped. Returns the phase in which it ends. */
export async function runMove(options: MoveOptions): Promise<MovePhase> {
  checkCanResume(options);
  const hint = 'running the command again resumes it, and an abort gives control back to the source';
  return withMoveLease(options, { code: 'MoveUnfinished', message: 'the move is not finished', hint }, runPhases);
}

function checkCanResume({ store: { encryption } }: MoveOptions): void {
  if (encryption.recipients.length > 0 && encryption.identities.length === 0)
    throw new TrueupError({
      code: 'MoveNeedsIdentity',
      message: 'a move reads its checkpoint again when it is resumed, so encrypting it needs an identity',
    });
}

async function runPhases(move: Move): Promise<MovePhase> {
  const { name, source, deletesSource, allowDataLoss } = move.options;
  // If the source has nothing of a finished move, and has other objects to move, this is a new move of the same name.
  const hasNothingLeft = async (): Promise<boolean> =>
    (await move.listMarked(source, (item) => moveNameOf(item) === name)).length === 0;
  if (move.is('moved', 'deleted') && (await hasNothingLeft()) && (await listUnmoved(move)).length > 0)
    move.journal = undefined;
  if (move.is('returning', 'withdrawing', 'releasing'))
    throw new TrueupError({ code: 'AbortUnderWay', message: 'the move is being aborted', hint: 'finish the abort' });
  await (move.journal ? move.checkDestination() : begin(move));

  // A removal that kept claims is repeated once it may delete them.
  if (!move.is('deleted') || (deletesSource && allowDataLoss)) {
    const checkpoint = await (move.is('pausing') ? pauseAndSave(move) : move.checkpoint());
    // Somebody may have resumed the source since the earlier run stopped.
    if (move.is('resuming', 'moved')) await checkStillPaused(move, checkpoint);
    if (move.is('restoring', 'resuming')) await restoreAndResume(move, checkpoint);
    else if (move.is('moved') && !deletesSource) await checkStillRestored(move, checkpoint);
    if (deletesSource || move.is('deleting')) await removeSource(move, checkpoint);
  }
  const [code, hint] = move.is('deleted')
    ? ['NotMoved', 'run the command again']
    : ['NotMovedYet', 'remove the source, and then run the command again'];
  const message = 'is not part of this move, and is still active at the source';
  failOn((await listUnmoved(move)).map((item) => problemWith(item, code, message, hint)));
  return move.journal?.phase as MovePhase;
}

async function begin(move: Move): Promise<void> {
  const { name, store, approve } = move.options;
  const { plan, journal } = await planMove(move.options, move.pool);
  if (isClusterWide(plan.checkpoint)) await checkNotBegunElsewhere(move, journal);
  await approve(plan);
  // If the store would refuse the checkpoint, that must be known before anything is paused.
  const previous = await store.previous(name);
  checkEncryption(previous, store);
  checkReplaceable(await previous.open(move.pool), journal.kinds, [plan.checkpoint.namespace, plan.namespace]);
  await move.enter('pausing', journal);
}

/** A mark holds only the move's name, so two moves of one name and kind would take each other's objects for their own. */
async function checkNotBegunElsewhere(
  { options: { name, source }, pool }: Move,
  { kinds }: MoveJournal,
): Promise<void> {
  const unselective = kinds.map((policy) => ({ ...policy, selector: undefined }));
  const { objects } = await takeSnapshot(await directReader(source.client, source.namespace, unselective, pool));
  const message = `is part of a move "${name}" whose record is not in the namespace ${source.namespace}`;
  const hint = 'resume that move from the namespace that it was started in, or give this move another name';
  const held = [...objects.values()].find((item) => moveNameOf(item) === name);
  if (held) throw new TrueupError(problemWith(held, 'OtherMove', message, hint));
}

async function pauseAndSave(move: Move): Promise<Checkpoint> {
  const { name, source, allowIncomplete } = move.options;
  const snapshot = await pauseAll(await move.reader(source), name, move.options);
  checkMovable(name, snapshot);
  if (!allowIncomplete) failOn(duplicationProblems(snapshot));
  const checkpoint = checkpointOf(snapshot, name, source.client.clock.now());
  if (checkpoint.missing.length > 0 && !allowIncomplete) throw new TrueupError(missingReferenceProblems(checkpoint));
  await move.options.store.update(name, async () => checkpoint);
  await move.enter('restoring', { checkpoint: checkpoint.id, kinds: checkpoint.kinds });
  return checkpoint;
}

async function restoreAndResume(move: Move, checkpoint: Checkpoint): Promise<void> {
  const { destination, allowIncomplete } = move.options;
  const plan = await planRestore(destination.client, checkpoint, {
    namespace: checkpoint.namespace && destination.namespace,
    allowIncomplete: true,
    purpose: 'move',
  });
  // Once an object may have been resumed, a missing one may have been deleted on purpose, and is not created again.
  const isStillPaused =
    move.is('restoring') ||
    plan.items.every(({ action, entry, rule }) => (rule.pause ? action === 'finish' : !entry.isSelected));
  const restorer = new Restorer(destination.client, plan);
  if (isStillPaused) {
    await restorer.write();
    await checkStillPaused(move, checkpoint);
    if (move.is('restoring')) await move.enter('resuming');
  } else if (!allowIncomplete) {
    failOn(
      goneFromDestination(
        plan.items.filter(({ action }) => action === 'create'),
        [],
      ),
    );
  }
  await restorer.resume();
  await waitForOperators(await move.reader(destination), move.options, (all) =>
    pendingOf(all, (item) => (move.isRestored(item) ? item.rule.pause?.pendingAfterRelease?.(item.object) : undefined)),
  );
  await move.enter('moved');
}

/** A run that has nothing left to do must not report a move that the destination has lost part of. */
async function checkStillRestored(move: Move, checkpoint: Checkpoint): Promise<void> {
  const { destination, allowIncomplete } = move.options;
  if (allowIncomplete) return;
  const namespace = checkpoint.namespace && destination.namespace;
  const saved = [...checkpoint.entries].map(([key, { object }]) => ({
    key,
    object: { ...object, metadata: refIn({ ...checkpoint, namespace }, key) },
  }));
  failOn(goneFromDestination(saved, await move.listMarked(destination, () => true)));
}

async function removeSource(move: Move, checkpoint: Checkpoint): Promise<void> {
  const { name, source, destination, allowIncomplete, allowDataLoss, onWarning } = move.options;
  await checkUnprotected(source);
  const uids = new Set([...checkpoint.entries.values()].map(({ uid }) => uid));
  const isCarried = ({ metadata }: KubeObject): boolean => uids.has(metadata.uid ?? '');
  // In another namespace, a move of the same name may have marked objects of the same kinds.
  const isHeld = (item: MarkedObject): boolean =>
    moveNameOf(item) === name && (isCarried(item.object) || !isClusterWide(checkpoint));
  // An earlier run took the owners off such an object, and then either kept it or was killed before it deleted it.
  const isOrphaned = ({ key, object }: MarkedObject): boolean =>
    isCarried(object) &&
    !object.metadata.ownerReferences?.length &&
    (checkpoint.entries.get(key)?.owners?.every(({ uid }) => uids.has(uid)) ?? false);
  const marked = await move.listMarked(source, (item) => isHeld(item) || (!move.is('moved') && isOrphaned(item)));

  const removal = await planRemoval(source.client, marked, { allowDataLoss, isCarried });
  checkAllListed(removal);
  if (move.is('moved')) {
    const { objects } = await checkStillPaused(move, checkpoint);
    if (!allowIncomplete) {
      const goingUids = new Set([...removal.deleted, ...removal.collected].map(({ object }) => object.metadata.uid));
      const going = [...objects.values()].filter(({ entry }) => goingUids.has(entry.uid));
      const atDestination = await move.listMarked(destination, () => true);
      const saved = going.filter(({ key }) => checkpoint.entries.has(key));
      failOn([...changedAtSource(going, checkpoint), ...goneFromDestination(saved, atDestination)]);
    }
    await move.enter('deleting', { isSourceRemoved: true });
  }
  for (const warning of await executeRemoval(source.client, removal)) onWarning(warning);
  await move.enter('deleted');
}

async function checkStillPaused(move: Move, checkpoint: Checkpoint): Promise<Snapshot> {
  const snapshot = await takeSnapshot(await move.readerWithoutSelectors(move.options.source));
  failOn(activeAtSource(snapshot, checkpoint));
  return snapshot;
}

async function listUnmoved(move: Move): Promise<SnapshotItem[]> {
  const { source, policies } = move.options;
  const reader =
    policies.length > 0 ? directReader(source.client, source.namespace, policies, move.pool) : move.reader(source);
  return unmovedItems(await takeSnapshot(await reader));
}
