// Gives control back to the source, with whatever the destination has done since.

import { allOrProblems, withTimeout } from '../../base/async.ts';
import { listSome } from '../../base/collections.ts';
import { describeRef, failOn, TrueupError } from '../../base/errors.ts';
import { amend } from '../../engine/resource/verbatim.ts';
import { refOf } from '../../objects/identity.ts';
import { annotating } from '../../objects/merging/merge-patch.ts';
import { localKeyOf, RESTORED_ANNOTATION } from '../checkpoint.ts';
import { planRestore } from '../restore/plan.ts';
import { Restorer } from '../restore/restorer.ts';
import { takeSnapshot, type NamespaceSnapshot, type NamespaceReader } from '../save/snapshot.ts';
import { checkpointOf } from '../save/merge.ts';
import type { Move } from './move.ts';
import {
  divergentPairs,
  movedOnProblems,
  isMovedOn,
  keptAtSource,
  unmovedItems,
  handBackProblems,
  withOwnedItems,
} from './preflight.ts';
import { isReconciled, moveNameOf, pauseAll, resumeAll } from './pause.ts';
import type { MarkedObject } from './removal.ts';

const GONE_AFTER = 5000;

export async function abortMove(move: Move, isDestinationGone: boolean): Promise<void> {
  const { name, source, onWarning } = move.options;
  if (!move.journal) throw new TrueupError(`no move "${name}" of the namespace "${source.namespace}" is under way`);
  if (isDestinationGone) {
    await checkDestinationIsGone(move);
  } else if (!move.is('pausing', 'releasing')) {
    await move.checkDestination();
    if (move.is('restoring')) await move.enter('withdrawing');
    if (!move.is('withdrawing')) await handBack(move);
    await withdraw(move);
  }
  if (!move.is('releasing')) await move.enter('releasing');
  for (const warning of await resumeAll(await move.readerWithoutSelectors(source), name, move.journal.lost ?? []))
    onWarning(warning);
  await move.journals.delete();
}

async function handBack(move: Move): Promise<void> {
  const { name, source, destination, allowIncomplete, onWarning } = move.options;
  const [sourceReader, destinationReader] = await Promise.all([
    move.readerWithoutSelectors(source),
    move.readerWithoutSelectors(destination),
  ]);

  const isUnderWay = move.is('returning');
  const check = async (atDestination: NamespaceSnapshot): Promise<ReadonlySet<string>> => {
    const atSource = await takeSnapshot(sourceReader);
    const pairs = divergentPairs(atSource, atDestination);
    // It only tells which side has changed. It may have been saved over, or need an identity.
    const moved = pairs.length > 0 ? await move.checkpoint().catch(() => undefined) : undefined;
    const { kept, conflicts } = keptAtSource(pairs, moved);
    failOn([
      ...handBackProblems(atSource, atDestination, name, isUnderWay),
      ...movedOnProblems(atDestination, move.is('returning') ? name : undefined),
      ...(allowIncomplete ? [] : conflicts),
    ]);
    return kept;
  };
  // Before the destination is paused, or neither side might be able to go on.
  await check(restoredIn(move, await takeSnapshot(destinationReader)));
  if (!isUnderWay) await move.enter('returning');

  const there = await pauseDestination(move, destinationReader);
  const atDestination = restoredIn(move, there);
  const kept = await check(atDestination);
  const staying = unmovedItems(there).map(({ object }) => describeRef(refOf(object)));
  if (staying.length > 0)
    onWarning({ message: `not part of the move, and so left at the destination: ${listSome(staying)}` });
  const plan = await planRestore(source.client, checkpointOf(atDestination, name, source.client.clock.now()), {
    namespace: source.namespace,
    allowIncomplete: true,
    overwrites: true,
  });
  await new Restorer(source.client, {
    ...plan,
    items: plan.items.filter(({ key }) => !kept.has(key)),
  }).write();

  const lost = [...(await takeSnapshot(sourceReader)).objects].filter(
    ([key, item]) => moveNameOf(item) === name && !atDestination.objects.has(key),
  );
  for (const [, { object }] of lost)
    onWarning({ object: refOf(object), message: 'was deleted at the destination, so it is left paused' });
  await move.enter('withdrawing', { lost: lost.map(([key]) => key) });
}

/** What the restored objects have brought forth is marked as one of them, so that it is paused and withdrawn too. */
async function pauseDestination(move: Move, destinationReader: NamespaceReader): Promise<NamespaceSnapshot> {
  const mark = annotating({ [RESTORED_ANNOTATION]: move.journal?.checkpoint ?? null });
  for (;;) {
    const there = await pauseAll(destinationReader, move.options.name, move.options, (item) => move.isRestored(item));
    const unmarkedDependents = [...restoredIn(move, there).objects.values()].filter(
      (item) => isReconciled(item) && !move.isRestored(item),
    );
    if (unmarkedDependents.length === 0) return there;
    await allOrProblems(unmarkedDependents.map((item) => amend(destinationReader.client, item, mark)));
  }
}

/** The destination's namespace may have objects of its own, of the same kinds. */
function restoredIn(move: Move, snapshot: NamespaceSnapshot): NamespaceSnapshot {
  const all = [...snapshot.objects.values()];
  const atSource = new Set(
    withOwnedItems(
      all,
      all.filter((item) => move.isRestored(item)),
    ),
  );
  const objects = new Map([...snapshot.objects].filter(([, item]) => atSource.has(item) || !isReconciled(item)));
  const { entries } = checkpointOf({ ...snapshot, objects }, '', 0);
  return { ...snapshot, objects: new Map([...objects].filter(([key]) => entries.has(key))) };
}

async function withdraw(move: Move): Promise<void> {
  const { destination, onWarning } = move.options;
  const arrived = await move.listMarked(destination, (item) => move.isRestored(item));
  if (arrived.length === 0) return;
  const { objects } = await takeSnapshot(await move.readerWithoutSelectors(destination));
  const needed = new Set(
    [...objects.values()].flatMap((item) => (move.isRestored(item) ? [] : (item.entry.references ?? []))),
  );
  const stays = ({ object, pause }: MarkedObject): boolean =>
    !pause && !object.metadata.ownerReferences?.length && needed.has(localKeyOf(object));
  for (const { object } of arrived.filter(stays))
    onWarning({
      object: refOf(object),
      message: 'is left at the destination, where one of its own objects refers to it',
    });
  await move.remove(
    destination,
    arrived.filter((item) => !stays(item)),
    () => false,
  );
}

async function checkDestinationIsGone(move: Move): Promise<void> {
  const { destination, onWaiting } = move.options;
  if (move.is('pausing', 'restoring', 'withdrawing', 'releasing')) return;
  if (move.journal?.isSourceRemoved)
    throw new TrueupError({
      message: 'the source has been removed, so there is nothing to resume',
      hint: '`trueup state restore` brings its checkpoint back',
    });
  await move.checkDestination(true);
  onWaiting(`for an answer from ${destination.context}`);
  const arrived = await withTimeout(destination.client.clock, GONE_AFTER, destination.client.signal, (signal) =>
    move
      .listMarked({ ...destination, client: destination.client.with({ signal, retryTimeout: 0 }) }, (item) =>
        move.isRestored(item),
      )
      .catch(() => []),
  );
  const active =
    arrived?.filter((item) => item.pause?.isOn(item.object) === false || (!move.is('returning') && isMovedOn(item))) ??
    [];
  failOn(
    active.map(({ object }) => ({
      object: refOf(object),
      message: 'is in use at the destination, which still answers',
      hint: 'leave out --destination-gone',
    })),
  );
}
