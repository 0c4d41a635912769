// Gives control back to the source, with whatever the destination has done since.

import { allOrProblems, withTimeout } from '../../base/async.ts';
import { listSome } from '../../base/collections.ts';
import { describeRef, failOn, TrueupError } from '../../base/errors.ts';
import { isBuiltInGroup, refOf } from '../../objects/identity.ts';
import { annotating } from '../../objects/merging/merge-patch.ts';
import { problemWith, RESTORED_ANNOTATION } from '../checkpoint.ts';
import { planRestore, servedKinds } from '../restore/plan.ts';
import { Restorer } from '../restore/restorer.ts';
import { checkpointOf } from '../save/merge.ts';
import type { StateReader } from '../save/reader.ts';
import { takeSnapshot, type Snapshot, type SnapshotItem } from '../save/snapshot.ts';
import { managerFor, protectionProblems, UNVALIDATED } from '../writes.ts';
import { checkUnprotected, withMoveLease, type Move, type MoveOptions } from './move.ts';
import { isReconciled, moveNameOf, pauseAll, resumeAll } from './pause.ts';
import {
  divergentPairs,
  handBackProblems,
  isMovedOn,
  keptAtSource,
  movedOnProblems,
  unmovedItems,
  withOwnedItems,
} from './preflight.ts';
import { checkAllListed, executeRemoval, planRemoval, type MarkedObject } from './removal.ts';

/** A destination that has not answered after this long counts as gone. */
const GONE_AFTER = 5000;

/** With `isDestinationGone`, the source is resumed as it was, and the destination is left alone. */
export function abortMove(options: MoveOptions, isDestinationGone: boolean): Promise<void> {
  const unfinished = {
    code: 'Unfinished',
    message: 'the abort is not finished',
    hint: 'running the command again resumes it',
  };
  return withMoveLease(options, unfinished, (move) => runAbortPhases(move, isDestinationGone));
}

async function runAbortPhases(move: Move, isDestinationGone: boolean): Promise<void> {
  const { name, source, destination, onWarning } = move.options;
  if (!move.journal)
    throw new TrueupError({
      code: 'NotFound',
      message: `no move "${name}" of the namespace "${source.namespace}" is under way`,
    });
  await checkUnprotected(source);
  if (isDestinationGone) {
    await checkDestinationIsGone(move);
  } else if (!move.is('pausing', 'releasing')) {
    await move.checkDestination();
    await checkUnprotected(destination);
    if (move.is('restoring')) await move.enter('withdrawing');
    if (!move.is('withdrawing')) await handBack(move);
    await withdraw(move);
  }
  if (!move.is('releasing')) await move.enter('releasing');
  for (const warning of await resumeAll(await move.readerWithoutSelectors(source), name, move.journal.lost ?? []))
    onWarning(warning);
  await move.deleteJournal();
}

/** Pauses the destination, and writes its state over the paused source. */
async function handBack(move: Move): Promise<void> {
  const { name, source, destination, allowIncomplete, onWarning } = move.options;
  const [sourceReader, destinationReader] = await Promise.all([
    move.readerWithoutSelectors(source),
    move.readerWithoutSelectors(destination),
  ]);

  const isUnderWay = move.is('returning');
  /** Returns the keys of the objects whose copy at the source is the newer. */
  const check = async (atDestination: Snapshot): Promise<ReadonlySet<string>> => {
    servedKinds(sourceReader.rules.discovery, checkpointOf(atDestination, name, 0));
    const atSource = await takeSnapshot(sourceReader);
    const pairs = divergentPairs(atSource, atDestination);
    // The checkpoint only tells which side has changed, so an abort does without it if it is gone or encrypted.
    const moved = pairs.length > 0 ? await move.checkpoint().catch(() => undefined) : undefined;
    const { kept, conflicts } = keptAtSource(pairs, moved);
    const overwritten = pairs.map(([item]) => item).filter(({ key }) => !kept.has(key));
    const held = [...atSource.objects.values()].filter((item) => moveNameOf(item) === name);
    failOn([
      ...(await protectionProblems(source.client, [...held, ...overwritten])),
      ...(await protectionProblems(destination.client, [...atDestination.objects.values()].filter(isReconciled))),
      ...handBackProblems(atSource, atDestination, name, isUnderWay),
      ...movedOnProblems(atDestination, move.is('returning') ? name : undefined),
      ...(allowIncomplete ? [] : conflicts),
    ]);
    return kept;
  };
  // The first check comes before the destination is paused: a refusal after that leaves both sides paused.
  await check(restoredIn(move, await takeSnapshot(destinationReader)));
  if (!isUnderWay) await move.enter('returning');

  const paused = await pauseDestination(move, destinationReader);
  const atDestination = restoredIn(move, paused);
  const kept = await check(atDestination);
  const staying = unmovedItems(paused).map(({ object }) => describeRef(refOf(object)));
  if (staying.length > 0)
    onWarning({
      code: 'NotMoved',
      message: `not part of the move, and so left at the destination: ${listSome(staying)}`,
    });
  const plan = await planRestore(source.client, checkpointOf(atDestination, name, source.client.clock.now()), {
    namespace: sourceReader.namespace,
    allowIncomplete: true,
    purpose: 'hand-back',
  });
  for (const warning of plan.warnings.filter(({ code }) => code !== 'MissingReference')) onWarning(warning);
  await new Restorer(source.client, { ...plan, items: plan.items.filter(({ key }) => !kept.has(key)) }).write();

  const lost = [...(await takeSnapshot(sourceReader)).objects].filter(
    ([key, item]) => moveNameOf(item) === name && !atDestination.objects.has(key),
  );
  for (const [, item] of lost)
    onWarning(problemWith(item, 'Kept', 'was deleted at the destination, so it is left paused'));
  // The objects may have come to own further kinds, which must be removed from the destination too.
  const known = move.journal?.kinds ?? [];
  const further = paused.rules.flatMap(({ policy }) => (known.some(({ kind }) => kind === policy.kind) ? [] : policy));
  await move.enter('withdrawing', { lost: lost.map(([key]) => key), kinds: [...known, ...further] });
}

/** Objects that the restored ones have come to own are marked as restored, so that they are paused and removed too. */
async function pauseDestination(move: Move, destinationReader: StateReader): Promise<Snapshot> {
  const mark = annotating({ [RESTORED_ANNOTATION]: move.journal?.checkpoint ?? null });
  const manager = managerFor(destinationReader.client);
  for (;;) {
    const snapshot = await pauseAll(destinationReader, move.options.name, move.options, move.isRestored);
    const unmarkedDependents = itemsOfMove(move, snapshot).filter(
      (item) => (isReconciled(item) || !isBuiltInGroup(item.resource.group)) && !move.isRestored(item),
    );
    if (unmarkedDependents.length === 0) return snapshot;
    await allOrProblems(
      unmarkedDependents.map(({ resource, object }) => manager.patch(resource, object, mark, UNVALIDATED)),
    );
  }
}

function itemsOfMove(move: Move, { objects }: Snapshot): SnapshotItem[] {
  const all = [...objects.values()];
  return withOwnedItems(all, all.filter(move.isRestored));
}

/** The snapshot without the destination's own objects, which may be of the same kinds as the restored ones. */
function restoredIn(move: Move, snapshot: Snapshot): Snapshot {
  const ofMove = new Set(itemsOfMove(move, snapshot));
  const objects = new Map([...snapshot.objects].filter(([, item]) => ofMove.has(item) || !isReconciled(item)));
  const { entries } = checkpointOf({ ...snapshot, objects }, '', 0);
  return { ...snapshot, objects: new Map([...objects].filter(([key]) => entries.has(key))) };
}

/** Removes the restored objects from the destination. */
async function withdraw(move: Move): Promise<void> {
  const { destination, allowDataLoss, onWarning } = move.options;
  const restored = await move.listMarked(destination, move.isRestored);
  if (restored.length === 0) return;
  const { objects } = await takeSnapshot(await move.readerWithoutSelectors(destination));
  const needed = new Set(
    [...objects.values()].flatMap((item) => (move.isRestored(item) ? [] : (item.entry.references ?? []))),
  );
  const stays = ({ key, object, pause }: MarkedObject): boolean =>
    !pause && !object.metadata.ownerReferences?.length && needed.has(key);
  for (const item of restored.filter(stays))
    onWarning(problemWith(item, 'Kept', 'is left at the destination, where one of its own objects refers to it'));
  const going = restored.filter((item) => !stays(item));
  const removal = await planRemoval(destination.client, going, { allowDataLoss, isCarried: () => false });
  checkAllListed(removal);
  const hint = 'an abort cannot be repeated, so delete the claim yourself if it is not needed';
  for (const warning of await executeRemoval(destination.client, removal))
    onWarning(warning.code === 'DataLoss' ? { ...warning, hint } : warning);
}

async function checkDestinationIsGone(move: Move): Promise<void> {
  const { destination, onWaiting } = move.options;
  if (move.is('pausing', 'restoring', 'withdrawing', 'releasing')) return;
  if (move.journal?.isSourceRemoved)
    throw new TrueupError({
      code: 'SourceRemoved',
      message: 'the source has been removed, so there is nothing to resume',
      hint: '`trueup state restore` brings its checkpoint back',
    });
  await move.checkDestination(true);
  onWaiting(`for an answer from ${destination.context}`);
  const { client } = destination;
  const restored = await withTimeout(client.clock, GONE_AFTER, client.signal, (signal) =>
    move
      .listMarked({ ...destination, client: client.with({ signal, retryTimeout: 0 }) }, move.isRestored)
      .catch(() => []),
  );
  const active = (restored ?? []).filter(
    (item) => item.pause?.isOn(item.object) === false || (!move.is('returning') && isMovedOn(item)),
  );
  const message = 'is in use at the destination, which still answers';
  failOn(
    active.map((item) =>
      problemWith(item, 'DestinationActive', message, 'run a normal abort, which also pauses the destination'),
    ),
  );
}
