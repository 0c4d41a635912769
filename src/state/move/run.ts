// Hands objects from one cluster to another, so that the two are never active at once.

import { failOn, TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import { refOf } from '../../objects/identity.ts';
import { localKeyOf, type Checkpoint } from '../checkpoint.ts';
import { planRestore, type RestorePlan } from '../restore/plan.ts';
import { Restorer } from '../restore/restorer.ts';
import { takeSnapshot, type NamespaceSnapshot, type SnapshotItem } from '../save/snapshot.ts';
import { checkpointOf } from '../save/merge.ts';
import { checkWritable, missingReferenceProblems } from '../save/save.ts';
import { clusterIdOf, readerOf, type Move, type MoveOptions } from './move.ts';
import {
  changedAtSource,
  checkReplaceable,
  removedWithSource,
  goneFromDestination,
  unmovedItems,
  moveWarnings,
  activeAtSource,
  statusNotCarried,
} from './preflight.ts';
import type { MoveJournal, MovePhase } from './journal.ts';
import { checkMovable, isReconciled, moveNameOf, pauseAll, waitForOperators } from './pause.ts';
import { unsavedDependentWarnings, type MarkedObject } from './removal.ts';

/** What a new move would do to the destination. It writes nothing. */
export async function planMove(options: MoveOptions): Promise<{ plan: RestorePlan; journal: MoveJournal }> {
  const { name, source, destination, policies, allowIncomplete, deletesSource } = options;
  if (policies.length === 0) throw new TrueupError({ message: 'no kind is named', hint: 'pass --kind or --policy' });
  const [uid, ownUid] = await Promise.all([clusterIdOf(destination), clusterIdOf(source)]);
  if (uid === ownUid && destination.namespace === source.namespace)
    throw new TrueupError('the destination is the source itself');
  const snapshot = await takeSnapshot(await readerOf(source, policies));
  if (snapshot.objects.size === 0) throw new TrueupError(`the namespace "${source.namespace}" has no such objects`);
  checkMovable(name, snapshot);
  if (!allowIncomplete) failOn(statusNotCarried(snapshot));
  const plan = await planRestore(destination.client, checkpointOf(snapshot, name, 0), {
    namespace: destination.namespace,
    allowIncomplete,
    isMove: true,
    dryRunsAll: true,
  });
  const driven = [...snapshot.objects.values()].filter(isReconciled);
  const uids = new Set([...snapshot.objects.values()].map(({ entry }) => entry.uid));
  const losses = await unsavedDependentWarnings(source.client, source.namespace, driven, ({ metadata }) =>
    uids.has(metadata.uid ?? ''),
  ).catch(deletesSource ? undefined : tolerate(403));
  const warnings = [
    ...snapshot.warnings,
    ...moveWarnings(snapshot),
    ...(losses ?? []),
    ...plan.warnings.filter(({ message }) => !message.includes('has no pause')),
  ];
  const journal = {
    phase: 'pausing',
    destination: { context: destination.context, uid, namespace: destination.namespace },
    kinds: snapshot.rules.map(({ policy }) => policy),
  } as const;
  return { plan: { ...plan, warnings }, journal };
}

/** Goes on from wherever an earlier run stopped. */
export async function runMove(move: Move): Promise<MovePhase> {
  // Whatever the source has now has come back since, or was never part of that move.
  if (
    move.is('moved', 'deleted') &&
    (await listPausedAtSource(move)).length === 0 &&
    (await listUnmoved(move)).length > 0
  )
    move.journal = undefined;
  if (move.is('returning', 'withdrawing', 'releasing'))
    throw new TrueupError({ message: 'the move is being aborted', hint: 'finish that with --abort' });
  await (move.journal ? move.checkDestination() : begin(move));

  if (!move.is('deleted')) {
    const checkpoint = await (move.is('pausing') ? pauseAndSave(move) : move.checkpoint());
    // Anything may have happened since the earlier run looked.
    if (move.is('resuming', 'moved')) await checkStillPaused(move, checkpoint);
    if (move.is('restoring', 'resuming')) await restoreAndResume(move, checkpoint);
    if (move.options.deletesSource || move.is('deleting')) await removeSource(move, checkpoint);
  }
  const hint = move.is('deleted') ? 'run the command again' : 'after --delete-source, run the command again';
  failOn(
    (await listUnmoved(move)).map(({ object }) => ({
      object: refOf(object),
      message: 'is not part of this move, and is still active at the source',
      hint,
    })),
  );
  return move.journal?.phase as MovePhase;
}

async function begin(move: Move): Promise<void> {
  const { name, source, destination, approve } = move.options;
  const { plan, journal } = await planMove(move.options);
  await approve(plan);
  // A store that would refuse must do so before anything is paused.
  checkReplaceable(await checkWritable(move.store, name, move.options), journal.kinds, [
    source.namespace,
    destination.namespace,
  ]);
  await move.enter('pausing', journal);
}

async function pauseAndSave(move: Move): Promise<Checkpoint> {
  const { name, source, allowIncomplete } = move.options;
  const snapshot = await pauseAll(await move.reader(source), name, move.options);
  checkMovable(name, snapshot);
  const checkpoint = checkpointOf(snapshot, name, source.client.clock.now());
  if (checkpoint.missing.length > 0 && !allowIncomplete) throw new TrueupError(missingReferenceProblems(checkpoint));
  await move.store.update(name, async () => checkpoint);
  await move.enter('restoring', { checkpoint: checkpoint.id, kinds: checkpoint.kinds });
  return checkpoint;
}

async function restoreAndResume(move: Move, checkpoint: Checkpoint): Promise<void> {
  const { destination } = move.options;
  const plan = await planRestore(destination.client, checkpoint, {
    namespace: destination.namespace,
    allowIncomplete: true,
    isMove: true,
  });
  // Once anything has been resumed, an object that is not there has been deleted on purpose.
  const items = plan.items.filter(({ action }) => action !== 'create' || move.is('restoring'));
  const restorer = new Restorer(destination.client, { ...plan, items });
  if (move.is('restoring')) {
    await restorer.write();
    await checkStillPaused(move, checkpoint);
    await move.enter('resuming');
  }
  await restorer.resume();
  await waitForOperators(await move.reader(destination), move.options, async ({ objects }) =>
    [...objects.values()].flatMap((item) =>
      [(move.isRestored(item) ? item.rule.pause?.pendingAfterRelease?.(item.object) : undefined) ?? []]
        .flat()
        .map((why) => [item, why] as const),
    ),
  );
  await move.enter('moved');
}

async function removeSource(move: Move, checkpoint: Checkpoint): Promise<void> {
  const { name, source, destination, allowIncomplete } = move.options;
  if (move.is('moved')) {
    const going = removedWithSource(await checkStillPaused(move, checkpoint), name);
    if (!allowIncomplete) {
      const arrived = await move.listMarked(destination, ({ object }) => !object.metadata.deletionTimestamp);
      const saved = going.filter(({ object }) => checkpoint.entries.has(localKeyOf(object)));
      failOn([...changedAtSource(going, checkpoint), ...goneFromDestination(saved, arrived)]);
    }
    await move.enter('deleting', { isSourceRemoved: true });
  }
  await move.remove(
    source,
    await listPausedAtSource(move),
    (object) => checkpoint.entries.get(localKeyOf(object))?.uid === object.metadata.uid,
  );
  await move.enter('deleted');
}

async function checkStillPaused(move: Move, checkpoint: Checkpoint): Promise<NamespaceSnapshot> {
  const snapshot = await takeSnapshot(await move.readerWithoutSelectors(move.options.source));
  failOn(activeAtSource(snapshot, checkpoint));
  return snapshot;
}

async function listUnmoved(move: Move): Promise<SnapshotItem[]> {
  const { source, policies } = move.options;
  return unmovedItems(
    await takeSnapshot(await (policies.length > 0 ? readerOf(source, policies) : move.reader(source))),
  );
}

/** What the move has paused at the source. What that owns goes with it, and what it only refers to stays. */
function listPausedAtSource(move: Move): Promise<MarkedObject[]> {
  return move.listMarked(move.options.source, (item) => moveNameOf(item) === move.options.name);
}
