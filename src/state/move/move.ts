// Hands objects from one cluster to another, so that the two are never active at once.

import { failOn, TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import { refOf } from '../../objects/identity.ts';
import { localKeyOf, type Checkpoint } from '../checkpoint.ts';
import { planRestore, type RestorePlan } from '../restore/plan.ts';
import { Restoration } from '../restore/restore.ts';
import { capture, type Capture, type Captured } from '../save/capture.ts';
import { checkpointOf } from '../save/merge.ts';
import { checkWritable, gapsOf } from '../save/save.ts';
import { identityOf, readerOf, type Handover, type MoveOptions } from './handover.ts';
import {
  changedAtSource,
  checkReplaceable,
  goingWith,
  goneFromDestination,
  latecomers,
  moveWarnings,
  stirredAtSource,
  strippedOfState,
} from './hazards.ts';
import type { Journal, Phase } from './journal.ts';
import { checkMovable, isDriven, moverOf, quiesce, until } from './quiesce.ts';
import { lossesIn, type Doomed } from './removal.ts';

/** What a new move would do to the destination. It writes nothing. */
export async function checkMove(options: MoveOptions): Promise<{ plan: RestorePlan; journal: Journal }> {
  const { name, source, destination, policies, allowIncomplete, deletesSource } = options;
  if (policies.length === 0) throw new TrueupError({ message: 'no kind is named', hint: 'pass --kind or --policy' });
  const [uid, ownUid] = await Promise.all([identityOf(destination), identityOf(source)]);
  if (uid === ownUid && destination.namespace === source.namespace)
    throw new TrueupError('the destination is the source itself');
  const taken = await capture(await readerOf(source, policies));
  if (taken.objects.size === 0) throw new TrueupError(`the namespace "${source.namespace}" has no such objects`);
  checkMovable(name, taken);
  if (!allowIncomplete) failOn(strippedOfState(taken));
  const plan = await planRestore(destination.client, checkpointOf(taken, name, 0), {
    namespace: destination.namespace,
    allowIncomplete,
    isMove: true,
    isThorough: true,
  });
  const driven = [...taken.objects.values()].filter(isDriven);
  const uids = new Set([...taken.objects.values()].map(({ entry }) => entry.uid));
  const losses = await lossesIn(source.client, source.namespace, driven, ({ metadata }) =>
    uids.has(metadata.uid ?? ''),
  ).catch(deletesSource ? undefined : tolerate(403));
  const warnings = [
    ...taken.warnings,
    ...moveWarnings(taken),
    ...(losses ?? []),
    ...plan.warnings.filter(({ message }) => !message.includes('has no pause')),
  ];
  const journal = {
    phase: 'pausing',
    destination: { context: destination.context, uid, namespace: destination.namespace },
    kinds: taken.rules.map(({ policy }) => policy),
  } as const;
  return { plan: { ...plan, warnings }, journal };
}

/** Goes on from wherever an earlier run stopped. */
export async function runMove(move: Handover): Promise<Phase> {
  // Whatever the source has now has come back since, or was never part of that move.
  if (move.is('moved', 'deleted') && (await leftoversOf(move)).length === 0 && (await latecomersTo(move)).length > 0)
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
    (await latecomersTo(move)).map(({ object }) => ({
      object: refOf(object),
      message: 'is not part of this move, and is still active at the source',
      hint,
    })),
  );
  return move.journal?.phase as Phase;
}

async function begin(move: Handover): Promise<void> {
  const { name, source, destination, approve } = move.options;
  const { plan, journal } = await checkMove(move.options);
  await approve(plan);
  // A store that would refuse must do so before anything is paused.
  checkReplaceable(await checkWritable(move.vault, name, move.options), journal.kinds, [
    source.namespace,
    destination.namespace,
  ]);
  await move.enter('pausing', journal);
}

async function pauseAndSave(move: Handover): Promise<Checkpoint> {
  const { name, source, allowIncomplete } = move.options;
  const taken = await quiesce(await move.reader(source), name, move.options);
  checkMovable(name, taken);
  const checkpoint = checkpointOf(taken, name, source.client.clock.now());
  if (checkpoint.missing.length > 0 && !allowIncomplete) throw new TrueupError(gapsOf(checkpoint));
  await move.vault.update(name, async () => checkpoint);
  await move.enter('restoring', { checkpoint: checkpoint.id, kinds: checkpoint.kinds });
  return checkpoint;
}

async function restoreAndResume(move: Handover, checkpoint: Checkpoint): Promise<void> {
  const { destination } = move.options;
  const plan = await planRestore(destination.client, checkpoint, {
    namespace: destination.namespace,
    allowIncomplete: true,
    isMove: true,
  });
  // Once anything has been resumed, an object that is not there has been deleted on purpose.
  const arrivals = plan.arrivals.filter(({ action }) => action !== 'create' || move.is('restoring'));
  const restoration = new Restoration(destination.client, { ...plan, arrivals });
  if (move.is('restoring')) {
    await restoration.write();
    await checkStillPaused(move, checkpoint);
    await move.enter('resuming');
  }
  await restoration.resume();
  await until(await move.reader(destination), move.options, async ({ objects }) =>
    [...objects.values()].flatMap((one) =>
      [(move.isRestored(one) ? one.rule.pause?.awaitedAfterRelease?.(one.object) : undefined) ?? []]
        .flat()
        .map((why) => [one, why] as const),
    ),
  );
  await move.enter('moved');
}

async function removeSource(move: Handover, checkpoint: Checkpoint): Promise<void> {
  const { name, source, destination, allowIncomplete } = move.options;
  if (move.is('moved')) {
    const going = goingWith(await checkStillPaused(move, checkpoint), name);
    if (!allowIncomplete) {
      const arrived = await move.marked(destination, ({ object }) => !object.metadata.deletionTimestamp);
      const saved = going.filter(({ object }) => checkpoint.entries.has(localKeyOf(object)));
      failOn([...changedAtSource(going, checkpoint), ...goneFromDestination(saved, arrived)]);
    }
    await move.enter('deleting', { isSourceRemoved: true });
  }
  await move.remove(
    source,
    await leftoversOf(move),
    (object) => checkpoint.entries.get(localKeyOf(object))?.uid === object.metadata.uid,
  );
  await move.enter('deleted');
}

async function checkStillPaused(move: Handover, checkpoint: Checkpoint): Promise<Capture> {
  const taken = await capture(await move.wideReader(move.options.source));
  failOn(stirredAtSource(taken, checkpoint));
  return taken;
}

async function latecomersTo(move: Handover): Promise<Captured[]> {
  const { source, policies } = move.options;
  return latecomers(await capture(await (policies.length > 0 ? readerOf(source, policies) : move.reader(source))));
}

/** What the move has paused at the source. What that owns goes with it, and what it only refers to stays. */
function leftoversOf(move: Handover): Promise<Doomed[]> {
  return move.marked(move.options.source, (placed) => moverOf(placed) === move.options.name);
}
