// Gives control back to the source, with whatever the destination has done since.

import { allOrProblems, withTimeout } from '../../base/async.ts';
import { listSome } from '../../base/collections.ts';
import { describeRef, failOn, TrueupError } from '../../base/errors.ts';
import { amend } from '../../engine/resource/verbatim.ts';
import { refOf } from '../../objects/identity.ts';
import { annotating } from '../../objects/merging/merge-patch.ts';
import { localKeyOf, RESTORED_ANNOTATION } from '../checkpoint.ts';
import { planRestore } from '../restore/plan.ts';
import { Restoration } from '../restore/restore.ts';
import { capture, type Capture, type Source } from '../save/capture.ts';
import { checkpointOf } from '../save/merge.ts';
import type { Handover } from './handover.ts';
import {
  divergent,
  heldElsewhere,
  isMovedOn,
  keptAtSource,
  latecomers,
  obstaclesToReturn,
  withOwned,
} from './hazards.ts';
import { isDriven, moverOf, quiesce, release } from './quiesce.ts';
import type { Doomed } from './removal.ts';

const GONE_AFTER = 5000;

export async function abortMove(move: Handover, isDestinationGone: boolean): Promise<void> {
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
  for (const warning of await release(await move.wideReader(source), name, move.journal.lost ?? [])) onWarning(warning);
  await move.journals.delete();
}

async function handBack(move: Handover): Promise<void> {
  const { name, source, destination, allowIncomplete, onWarning } = move.options;
  const [home, away] = await Promise.all([move.wideReader(source), move.wideReader(destination)]);

  const isUnderWay = move.is('returning');
  const check = async (theirs: Capture): Promise<ReadonlySet<string>> => {
    const ours = await capture(home);
    const pairs = divergent(ours, theirs);
    // It only tells which side has changed. It may have been saved over, or need an identity.
    const moved = pairs.length > 0 ? await move.checkpoint().catch(() => undefined) : undefined;
    const { kept, conflicts } = keptAtSource(pairs, moved);
    failOn([
      ...obstaclesToReturn(ours, theirs, name, isUnderWay),
      ...heldElsewhere(theirs, move.is('returning') ? name : undefined),
      ...(allowIncomplete ? [] : conflicts),
    ]);
    return kept;
  };
  // Before the destination is paused, or neither side might be able to go on.
  await check(restoredIn(move, await capture(away)));
  if (!isUnderWay) await move.enter('returning');

  const there = await pauseDestination(move, away);
  const theirs = restoredIn(move, there);
  const kept = await check(theirs);
  const staying = latecomers(there).map(({ object }) => describeRef(refOf(object)));
  if (staying.length > 0)
    onWarning({ message: `not part of the move, and so left at the destination: ${listSome(staying)}` });
  const plan = await planRestore(source.client, checkpointOf(theirs, name, source.client.clock.now()), {
    namespace: source.namespace,
    allowIncomplete: true,
    overwrites: true,
  });
  await new Restoration(source.client, {
    ...plan,
    arrivals: plan.arrivals.filter(({ key }) => !kept.has(key)),
  }).write();

  const lost = [...(await capture(home)).objects].filter(
    ([key, one]) => moverOf(one) === name && !theirs.objects.has(key),
  );
  for (const [, { object }] of lost)
    onWarning({ object: refOf(object), message: 'was deleted at the destination, so it is left paused' });
  await move.enter('withdrawing', { lost: lost.map(([key]) => key) });
}

/** What the restored objects have brought forth is marked as one of them, so that it is paused and withdrawn too. */
async function pauseDestination(move: Handover, away: Source): Promise<Capture> {
  const mark = annotating({ [RESTORED_ANNOTATION]: move.journal?.checkpoint ?? null });
  for (;;) {
    const there = await quiesce(away, move.options.name, move.options, (one) => move.isRestored(one));
    const offspring = [...restoredIn(move, there).objects.values()].filter(
      (one) => isDriven(one) && !move.isRestored(one),
    );
    if (offspring.length === 0) return there;
    await allOrProblems(offspring.map((one) => amend(away.client, one, mark)));
  }
}

/** The destination's namespace may have objects of its own, of the same kinds. */
function restoredIn(move: Handover, taken: Capture): Capture {
  const all = [...taken.objects.values()];
  const ours = new Set(
    withOwned(
      all,
      all.filter((one) => move.isRestored(one)),
    ),
  );
  const objects = new Map([...taken.objects].filter(([, one]) => ours.has(one) || !isDriven(one)));
  const { entries } = checkpointOf({ ...taken, objects }, '', 0);
  return { ...taken, objects: new Map([...objects].filter(([key]) => entries.has(key))) };
}

async function withdraw(move: Handover): Promise<void> {
  const { destination, onWarning } = move.options;
  const arrived = await move.marked(destination, (placed) => move.isRestored(placed));
  if (arrived.length === 0) return;
  const { objects } = await capture(await move.wideReader(destination));
  const needed = new Set(
    [...objects.values()].flatMap((one) => (move.isRestored(one) ? [] : (one.entry.references ?? []))),
  );
  const stays = ({ object, pause }: Doomed): boolean =>
    !pause && !object.metadata.ownerReferences?.length && needed.has(localKeyOf(object));
  for (const { object } of arrived.filter(stays))
    onWarning({
      object: refOf(object),
      message: 'is left at the destination, where one of its own objects refers to it',
    });
  await move.remove(
    destination,
    arrived.filter((one) => !stays(one)),
    () => false,
  );
}

async function checkDestinationIsGone(move: Handover): Promise<void> {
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
      .marked({ ...destination, client: destination.client.with({ signal, retryTimeout: 0 }) }, (placed) =>
        move.isRestored(placed),
      )
      .catch(() => []),
  );
  const active =
    arrived?.filter((one) => one.pause?.isOn(one.object) === false || (!move.is('returning') && isMovedOn(one))) ?? [];
  failOn(
    active.map(({ object }) => ({
      object: refOf(object),
      message: 'is in use at the destination, which still answers',
      hint: 'leave out --destination-gone',
    })),
  );
}
