// What would make a move, or its abort, lose something or leave both sides active. Pure.

import { groupBy, sortedUnique } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { ResourceObject } from '../../engine/resource/verbatim.ts';
import { equal, mapAt, omit } from '../../objects/data/values.ts';
import { isBuiltInGroup, refOf, splitApiVersion } from '../../objects/identity.ts';
import { APP_ANNOTATION } from '../../objects/well-known.ts';
import { localKeyOf, type Checkpoint, type CheckpointEntry } from '../checkpoint.ts';
import type { ResolvedKindPolicy } from '../policy/rules.ts';
import type { NamespaceSnapshot, SnapshotItem } from '../save/snapshot.ts';
import { isSelectedBy } from '../save/merge.ts';
import { isReconciled, moveNameOf, restoreNameOf } from './pause.ts';

const about = ({ object }: ResourceObject, message: string, hint?: string): Problem => ({
  object: refOf(object),
  message,
  ...(hint && { hint }),
});

/** What to know before a move begins. */
export function moveWarnings({ rules, objects }: NamespaceSnapshot): Problem[] {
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
export function statusNotCarried({ objects }: NamespaceSnapshot): Problem[] {
  return [...objects.values()]
    .filter(
      ({ rule, object, entry }) =>
        rule.policy.status?.length &&
        Object.keys(mapAt(object, 'status')).length > 0 &&
        entry.object.status === undefined,
    )
    .map((item) =>
      about(item, "has a status, and none of the policy's fields is in it", '--allow-incomplete moves it without'),
    );
}

/** Another tool may have lifted the pause, and the operator may then have changed something. */
export function activeAtSource({ objects }: NamespaceSnapshot, { entries }: Checkpoint): Problem[] {
  return [...objects].flatMap(([key, item]) => {
    const [saved, { pause }] = [entries.get(key), item.rule];
    if (!saved || !(saved.isSelected || pause)) return [];
    if (pause)
      return pause.isOn(item.object) && saved.uid === item.entry.uid
        ? []
        : about(item, 'is no longer paused at the source', 'pause it again, or both sides may be active');
    return equal(saved.object, item.entry.object) ? [] : about(item, 'has changed at the source since it was saved');
  });
}

/** The `roots`, with what they alone own, however indirectly. */
export function withOwnedItems(all: readonly SnapshotItem[], roots: readonly SnapshotItem[]): SnapshotItem[] {
  const owned = groupBy(
    all.flatMap((item) => (item.entry.owners ?? []).map(({ uid }) => ({ uid, item }))),
    ({ uid }) => uid,
  );
  const found = new Map(roots.map((item) => [item.entry.uid, item]));
  // The loop goes on to what is added to the map.
  for (const owner of found.keys())
    for (const { item } of owned.get(owner) ?? [])
      if (item.entry.owners?.every(({ uid }) => found.has(uid))) found.set(item.entry.uid, item);
  return [...found.values()];
}

/** What removing the source would take. An object of a selected kind goes only if the move has paused it. */
export function removedWithSource({ objects }: NamespaceSnapshot, name: string): SnapshotItem[] {
  const all = [...objects.values()];
  return withOwnedItems(
    all.filter(({ isSelected }) => !isSelected),
    all.filter((item) => moveNameOf(item) === name),
  );
}

/** Without what goes on changing while an operator is paused: metadata, conditions, and a built-in kind's status. */
function comparableContentOf({ object }: CheckpointEntry): unknown {
  const isBuiltIn = isBuiltInGroup(splitApiVersion(object.apiVersion).group);
  const status = isBuiltIn ? {} : omit(mapAt(object, 'status'), ['conditions', 'observedGeneration']);
  return { ...omit(object, ['metadata']), status };
}

const isAlike = (item: CheckpointEntry, other: CheckpointEntry | undefined): boolean =>
  other !== undefined && equal(comparableContentOf(item), comparableContentOf(other));

/** What only the source has. */
export function changedAtSource(going: readonly SnapshotItem[], { entries }: Checkpoint): Problem[] {
  return going.flatMap((item) => {
    const saved = entries.get(localKeyOf(item.object));
    const message = `has ${saved ? 'changed' : 'appeared'} at the source since the move saved it`;
    return isAlike(item.entry, saved) ? [] : about(item, message, '--allow-incomplete goes on all the same');
  });
}

/** The source has the last copy of these. */
export function goneFromDestination(
  leftovers: readonly ResourceObject[],
  arrived: readonly ResourceObject[],
): Problem[] {
  const keys = new Set(arrived.map(({ object }) => localKeyOf(object)));
  return leftovers
    .filter(({ object }) => !keys.has(localKeyOf(object)))
    .map((item) =>
      about(item, 'is no longer at the destination', 'if it was deleted there on purpose, pass --allow-incomplete'),
    );
}

/** Selected, and yet not part of the move. */
export function unmovedItems({ objects }: NamespaceSnapshot): SnapshotItem[] {
  return [...objects.values()].filter((item) => item.isSelected && moveNameOf(item) === undefined);
}

/** An object that is still being restored may have the mark of an earlier move, which it is coming back from. */
export function isMovedOn(item: ResourceObject): boolean {
  return moveNameOf(item) !== undefined && restoreNameOf(item) === undefined;
}

/** Such an object is paused because it is active in a third place. `own` is the mark that an abort has made. */
export function movedOnProblems(destination: NamespaceSnapshot, own: string | undefined): Problem[] {
  return [...destination.objects.values()]
    .filter((item) => isMovedOn(item) && moveNameOf(item) !== own)
    .map((item) =>
      about(item, `has been moved on from the destination, by the move "${moveNameOf(item)}"`, 'abort that one first'),
    );
}

type Pair = readonly [atSource: SnapshotItem, atDestination: SnapshotItem];

/** What is not paused, such as a Secret, may have changed on either side. */
export function divergentPairs(source: NamespaceSnapshot, destination: NamespaceSnapshot): Pair[] {
  return [...destination.objects].flatMap(([key, atDestination]): Pair[] => {
    const atSource = source.objects.get(key);
    return atSource && !isReconciled(atDestination) && !isAlike(atSource.entry, atDestination.entry)
      ? [[atSource, atDestination]]
      : [];
  });
}

/** `moved` is what both sides had at first. Without it, what is owned follows its owner. */
export function keptAtSource(
  pairs: readonly Pair[],
  moved: Checkpoint | undefined,
): { kept: Set<string>; conflicts: Problem[] } {
  const [kept, conflicts] = [new Set<string>(), [] as Problem[]];
  for (const [atSource, atDestination] of pairs) {
    const key = localKeyOf(atSource.object);
    const first = moved?.entries.get(key);
    if (isAlike(atSource.entry, first)) continue;
    if (isAlike(atDestination.entry, first)) kept.add(key);
    else if (moved || !atSource.entry.owners)
      conflicts.push(
        about(
          atSource,
          'differs at the destination, and either may be the newer',
          "make the two the same, or take the destination's with --allow-incomplete",
        ),
      );
  }
  return { kept, conflicts };
}

/** Why the destination's state must not be handed back. An abort that `isUnderWay` may have re-created some objects. */
export function handBackProblems(
  source: NamespaceSnapshot,
  destination: NamespaceSnapshot,
  name: string,
  isUnderWay: boolean,
): Problem[] {
  return [...destination.objects].flatMap(([key, atDestination]) => {
    const item = source.objects.get(key);
    if (!item || !isReconciled(atDestination)) return [];
    if (item.object.metadata.deletionTimestamp)
      return about(
        item,
        'is being deleted at the source',
        '--delete-source removes it without its clean-up, and --abort then brings it back',
      );
    const isMarked = moveNameOf(item) === name || (isUnderWay && (!item.rule.pause || restoreNameOf(item) === name));
    const isHeld = isMarked && (item.rule.pause?.isOn(item.object) ?? true);
    return isHeld
      ? []
      : about(item, 'is no longer held by this move at the source, so its state there may be the newer');
  });
}

/** A store's last checkpoint of that name may be all that there is of something else. */
export function checkReplaceable(
  last: Checkpoint | undefined,
  kinds: readonly ResolvedKindPolicy[],
  namespaces: readonly string[],
): void {
  const isCovered = (entry: CheckpointEntry): boolean => !entry.isSelected || isSelectedBy(kinds, entry);
  if (!last || (namespaces.includes(last.namespace) && [...last.entries.values()].every(isCovered))) return;
  throw new TrueupError({
    message: `the checkpoint "${last.name}" exists, and is of other objects, in the namespace ${last.namespace}`,
    hint: 'give the move another name',
  });
}
