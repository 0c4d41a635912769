// What would make a move, or its abort, lose something or leave both sides active. Pure.

import { groupBy, sortedUnique } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Placed } from '../../engine/resource/verbatim.ts';
import { equal, mapAt, omit } from '../../objects/data/values.ts';
import { isBuiltInGroup, refOf, splitApiVersion } from '../../objects/identity.ts';
import { APP_ANNOTATION } from '../../objects/well-known.ts';
import { localKeyOf, type Checkpoint, type Entry } from '../checkpoint.ts';
import type { SettledPolicy } from '../policy/rules.ts';
import type { Capture, Captured } from '../save/capture.ts';
import { isSelectedBy } from '../save/merge.ts';
import { isDriven, moverOf, restorerOf } from './quiesce.ts';

const about = ({ object }: Placed, message: string, hint?: string): Problem => ({
  object: refOf(object),
  message,
  ...(hint && { hint }),
});

/** What to know before a move begins. */
export function moveWarnings({ rules, objects }: Capture): Problem[] {
  const unpaused = rules.filter(({ pause, policy }) => !pause && !policy.isIncidental);
  const apps = sortedUnique(
    [...objects.values()].flatMap(({ object }) => object.metadata.annotations?.[APP_ANNOTATION] ?? []),
  );
  return [
    ...unpaused.map(({ policy }) => ({
      message: `${policy.kind} has no pause, so an operator that runs on both sides is active on both`,
      hint: 'stop it on both first, or give the kind a pause in --policy',
    })),
    ...apps.map((app) => ({
      message: `some of the objects belong to the app ${app}, which would create them anew once they are removed from the source`,
      hint: 'stop applying it there, and apply it to the destination, which adopts them',
    })),
  ];
}

/** A misspelt field would have the operator start afresh. */
export function strippedOfState({ objects }: Capture): Problem[] {
  return [...objects.values()]
    .filter(
      ({ rule, object, entry }) =>
        rule.policy.status?.length &&
        Object.keys(mapAt(object, 'status')).length > 0 &&
        entry.object.status === undefined,
    )
    .map((one) =>
      about(one, "has a status, and none of the policy's fields is in it", '--allow-incomplete moves it without'),
    );
}

/** Another tool may have lifted the pause, and the operator may then have changed something. */
export function stirredAtSource({ objects }: Capture, { entries }: Checkpoint): Problem[] {
  return [...objects].flatMap(([key, one]) => {
    const [saved, { pause }] = [entries.get(key), one.rule];
    if (!saved || !(saved.isSelected || pause)) return [];
    if (pause)
      return pause.isOn(one.object) && saved.uid === one.entry.uid
        ? []
        : about(one, 'is no longer paused at the source', 'pause it again, or both sides may be active');
    return equal(saved.object, one.entry.object) ? [] : about(one, 'has changed at the source since it was saved');
  });
}

/** The `roots`, with what they alone own, however indirectly. */
export function withOwned(all: readonly Captured[], roots: readonly Captured[]): Captured[] {
  const owned = groupBy(
    all.flatMap((one) => (one.entry.owners ?? []).map(({ uid }) => ({ uid, one }))),
    ({ uid }) => uid,
  );
  const found = new Map(roots.map((one) => [one.entry.uid, one]));
  // The loop goes on to what is added to the map.
  for (const owner of found.keys())
    for (const { one } of owned.get(owner) ?? [])
      if (one.entry.owners?.every(({ uid }) => found.has(uid))) found.set(one.entry.uid, one);
  return [...found.values()];
}

/** What removing the source would take. An object of a selected kind goes only if the move has paused it. */
export function goingWith({ objects }: Capture, name: string): Captured[] {
  const all = [...objects.values()];
  return withOwned(
    all.filter(({ isSelected }) => !isSelected),
    all.filter((one) => moverOf(one) === name),
  );
}

/** Without what goes on changing while an operator is paused: metadata, conditions, and a built-in kind's status. */
function substanceOf({ object }: Entry): unknown {
  const isBuiltIn = isBuiltInGroup(splitApiVersion(object.apiVersion).group);
  const status = isBuiltIn ? {} : omit(mapAt(object, 'status'), ['conditions', 'observedGeneration']);
  return { ...omit(object, ['metadata']), status };
}

const isAlike = (one: Entry, other: Entry | undefined): boolean =>
  other !== undefined && equal(substanceOf(one), substanceOf(other));

/** What only the source has. */
export function changedAtSource(going: readonly Captured[], { entries }: Checkpoint): Problem[] {
  return going.flatMap((one) => {
    const saved = entries.get(localKeyOf(one.object));
    const message = `has ${saved ? 'changed' : 'appeared'} at the source since the move saved it`;
    return isAlike(one.entry, saved) ? [] : about(one, message, '--allow-incomplete goes on all the same');
  });
}

/** The source has the last copy of these. */
export function goneFromDestination(leftovers: readonly Placed[], arrived: readonly Placed[]): Problem[] {
  const keys = new Set(arrived.map(({ object }) => localKeyOf(object)));
  return leftovers
    .filter(({ object }) => !keys.has(localKeyOf(object)))
    .map((one) =>
      about(one, 'is no longer at the destination', 'if it was deleted there on purpose, pass --allow-incomplete'),
    );
}

/** Selected, and yet not part of the move. */
export function latecomers({ objects }: Capture): Captured[] {
  return [...objects.values()].filter((one) => one.isSelected && moverOf(one) === undefined);
}

/** An object that is still being restored may have the mark of an earlier move, which it is coming back from. */
export function isMovedOn(placed: Placed): boolean {
  return moverOf(placed) !== undefined && restorerOf(placed) === undefined;
}

/** Such an object is paused because it is active in a third place. `own` is the mark that an abort has made. */
export function heldElsewhere(destination: Capture, own: string | undefined): Problem[] {
  return [...destination.objects.values()]
    .filter((one) => isMovedOn(one) && moverOf(one) !== own)
    .map((one) =>
      about(one, `has been moved on from the destination, by the move "${moverOf(one)}"`, 'abort that one first'),
    );
}

type Pair = readonly [ours: Captured, theirs: Captured];

/** What is not paused, such as a Secret, may have changed on either side. */
export function divergent(source: Capture, destination: Capture): Pair[] {
  return [...destination.objects].flatMap(([key, theirs]): Pair[] => {
    const ours = source.objects.get(key);
    return ours && !isDriven(theirs) && !isAlike(ours.entry, theirs.entry) ? [[ours, theirs]] : [];
  });
}

/** `moved` is what both sides had at first. Without it, what is owned follows its owner. */
export function keptAtSource(
  pairs: readonly Pair[],
  moved: Checkpoint | undefined,
): { kept: Set<string>; conflicts: Problem[] } {
  const [kept, conflicts] = [new Set<string>(), [] as Problem[]];
  for (const [ours, theirs] of pairs) {
    const key = localKeyOf(ours.object);
    const first = moved?.entries.get(key);
    if (isAlike(ours.entry, first)) continue;
    if (isAlike(theirs.entry, first)) kept.add(key);
    else if (moved || !ours.entry.owners)
      conflicts.push(
        about(
          ours,
          'differs at the destination, and either may be the newer',
          "make the two the same, or take the destination's with --allow-incomplete",
        ),
      );
  }
  return { kept, conflicts };
}

/** Why the destination's state must not be handed back. An abort that `isUnderWay` may have re-created some objects. */
export function obstaclesToReturn(source: Capture, destination: Capture, name: string, isUnderWay: boolean): Problem[] {
  return [...destination.objects].flatMap(([key, theirs]) => {
    const one = source.objects.get(key);
    if (!one || !isDriven(theirs)) return [];
    if (one.object.metadata.deletionTimestamp)
      return about(
        one,
        'is being deleted at the source',
        '--delete-source removes it without its clean-up, and --abort then brings it back',
      );
    const isMarked = moverOf(one) === name || (isUnderWay && (!one.rule.pause || restorerOf(one) === name));
    const isHeld = isMarked && (one.rule.pause?.isOn(one.object) ?? true);
    return isHeld
      ? []
      : about(one, 'is no longer held by this move at the source, so its state there may be the newer');
  });
}

/** A store's last checkpoint of that name may be all that there is of something else. */
export function checkReplaceable(
  last: Checkpoint | undefined,
  kinds: readonly SettledPolicy[],
  namespaces: readonly string[],
): void {
  const isCovered = (entry: Entry): boolean => !entry.isSelected || isSelectedBy(kinds, entry);
  if (!last || (namespaces.includes(last.namespace) && [...last.entries.values()].every(isCovered))) return;
  throw new TrueupError({
    message: `the checkpoint "${last.name}" exists, and is of other objects, in the namespace ${last.namespace}`,
    hint: 'give the move another name',
  });
}
