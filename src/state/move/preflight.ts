// Checks that a move, or its abort, would neither lose state nor leave both sides active. Pure.

import { groupBy } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { equal, mapAt, omit } from '../../objects/data/values.ts';
import { isBuiltInGroup, splitApiVersion } from '../../objects/identity.ts';
import { describeScope, problemWith, type Checkpoint, type CheckpointEntry } from '../checkpoint.ts';
import type { ResolvedKindPolicy } from '../policy/schema.ts';
import { isSelectedBy } from '../save/merge.ts';
import type { Snapshot, SnapshotItem } from '../save/snapshot.ts';
import type { ResourceObject } from '../writes.ts';
import { isReconciled, moveNameOf, restoreNameOf } from './pause.ts';
import type { MarkedObject } from './removal.ts';

/** A misspelt status field in the policy would move the object with no state, and its operator would start afresh. */
export function statusNotCarried({ objects }: Snapshot): Problem[] {
  return [...objects.values()]
    .filter(
      ({ rule, object, entry }) =>
        rule.policy.status?.length &&
        Object.keys(mapAt(object, 'status')).length > 0 &&
        entry.object.status === undefined,
    )
    .map((item) => problemWith(item, 'StatusNotCarried', "has a status, and none of the policy's fields is in it"));
}

/** Another tool may have lifted the pause, and the operator may then have changed something. */
export function activeAtSource({ objects }: Snapshot, { entries }: Checkpoint): Problem[] {
  return [...objects].flatMap(([key, item]) => {
    const [saved, { pause }] = [entries.get(key), item.rule];
    if (!saved || !(saved.isSelected || pause)) return [];
    if (!pause)
      return equal(saved.object, item.entry.object)
        ? []
        : problemWith(item, 'ActiveOnBothSides', 'has changed at the source since it was saved');
    if (pause.isOn(item.object) && saved.uid === item.entry.uid) return [];
    const hint = 'pause it again, or both sides may be active';
    return problemWith(item, 'ActiveOnBothSides', 'is no longer paused at the source', hint);
  });
}

/** The `roots`, and the items of a snapshot all of whose owners are among those, directly or through other items. */
export function withOwnedItems(all: readonly SnapshotItem[], roots: readonly SnapshotItem[]): SnapshotItem[] {
  const owned = groupBy(
    all.flatMap((item) => (item.entry.owners ?? []).map(({ uid }) => ({ uid, item }))),
    ({ uid }) => uid,
  );
  const found = new Map(roots.map((item) => [item.entry.uid, item]));
  // The loop also visits the items that are added to the map.
  for (const owner of found.keys())
    for (const { item } of owned.get(owner) ?? [])
      if (item.entry.owners?.every(({ uid }) => found.has(uid))) found.set(item.entry.uid, item);
  return [...found.values()];
}

/** The object without the parts that may change while its operator is paused: metadata, conditions, and a built-in kind's status. */
function comparableContentOf({ object }: CheckpointEntry): unknown {
  const isBuiltIn = isBuiltInGroup(splitApiVersion(object.apiVersion).group);
  const status = isBuiltIn ? {} : omit(mapAt(object, 'status'), ['conditions', 'observedGeneration']);
  return { ...omit(object, ['metadata']), status };
}

const isAlike = (item: CheckpointEntry, other: CheckpointEntry | undefined): boolean =>
  other !== undefined && equal(comparableContentOf(item), comparableContentOf(other));

/** Removing the source would lose whatever has changed there since the move saved it. */
export function changedAtSource(going: readonly SnapshotItem[], { entries }: Checkpoint): Problem[] {
  return going.flatMap((item) => {
    const saved = entries.get(item.key);
    const message = `has ${saved ? 'changed' : 'appeared'} at the source since the move saved it`;
    return isAlike(item.entry, saved) ? [] : problemWith(item, 'ChangedAtSource', message);
  });
}

/** A problem for each of the saved objects that the destination no longer has. */
export function goneFromDestination(
  saved: readonly (Pick<ResourceObject, 'object'> & { readonly key: string })[],
  atDestination: readonly MarkedObject[],
): Problem[] {
  const keys = new Set(atDestination.flatMap(({ key, object }) => (object.metadata.deletionTimestamp ? [] : key)));
  const hint = 'unless it was deleted there on purpose, `trueup state restore` brings it back';
  return saved
    .filter(({ key }) => !keys.has(key))
    .map((item) => problemWith(item, 'GoneFromDestination', 'is no longer at the destination', hint));
}

/** The objects that the policy selects and no move has paused, such as one that was created after the save. */
export function unmovedItems({ objects }: Snapshot): SnapshotItem[] {
  return [...objects.values()].filter((item) => item.isSelected && moveNameOf(item) === undefined);
}

/** Whether a move has paused the object. One that is being restored may still have an earlier move's mark. */
export function isMovedOn(item: ResourceObject): boolean {
  return moveNameOf(item) !== undefined && restoreNameOf(item) === undefined;
}

/** An object that another move has paused at the destination is active in a third place. `own` is this abort's mark. */
export function movedOnProblems(destination: Snapshot, own: string | undefined): Problem[] {
  return [...destination.objects.values()]
    .filter((item) => isMovedOn(item) && moveNameOf(item) !== own)
    .map((item) => {
      const message = `has been moved on from the destination, by the move "${moveNameOf(item)}"`;
      return problemWith(item, 'OtherMove', message, 'abort that move first');
    });
}

type Pair = readonly [atSource: SnapshotItem, atDestination: SnapshotItem];

/** The objects that differ between the sides, among those that no pause covers, such as Secrets. */
export function divergentPairs(source: Snapshot, destination: Snapshot): Pair[] {
  return [...destination.objects].flatMap(([key, atDestination]): Pair[] => {
    const atSource = source.objects.get(key);
    return atSource && !isReconciled(atDestination) && !isAlike(atSource.entry, atDestination.entry)
      ? [[atSource, atDestination]]
      : [];
  });
}

/**
 * A three-way merge against `moved`, the move's checkpoint: `kept` has the keys of the objects that changed only at the
 * source. Without the checkpoint, an owned object is taken from the destination, and any other is a conflict.
 */
export function keptAtSource(
  pairs: readonly Pair[],
  moved: Checkpoint | undefined,
): { kept: Set<string>; conflicts: Problem[] } {
  const [kept, conflicts] = [new Set<string>(), [] as Problem[]];
  for (const [atSource, atDestination] of pairs) {
    const { key } = atSource;
    const first = moved?.entries.get(key);
    if (isAlike(atSource.entry, first)) continue;
    const message = 'differs at the destination, and either may be the newer';
    if (isAlike(atDestination.entry, first)) kept.add(key);
    else if (moved || !atSource.entry.owners)
      conflicts.push(problemWith(atSource, 'ChangedOnBothSides', message, 'make the two copies identical'));
  }
  return { kept, conflicts };
}

/** Why the destination's state must not be handed back. An abort that `isUnderWay` may have re-created some objects. */
export function handBackProblems(
  source: Snapshot,
  destination: Snapshot,
  name: string,
  isUnderWay: boolean,
): Problem[] {
  return [...destination.objects].flatMap(([key, atDestination]) => {
    const item = source.objects.get(key);
    if (!item || !isReconciled(atDestination)) return [];
    if (item.object.metadata.deletionTimestamp) {
      const hint =
        'removing the source deletes the object without running its finalizers, and an abort then restores it';
      return problemWith(item, 'TerminatingAtSource', 'is being deleted at the source', hint);
    }
    const isMarked = moveNameOf(item) === name || (isUnderWay && (!item.rule.pause || restoreNameOf(item) === name));
    if (isMarked && (item.rule.pause?.isOn(item.object) ?? true)) return [];
    const message = 'is no longer held by this move at the source, so its state there may be the newer';
    return problemWith(item, 'ActiveOnBothSides', message);
  });
}

/** Refuses to save over a checkpoint of other objects, which may be their only copy. */
export function checkReplaceable(
  last: Checkpoint | undefined,
  kinds: readonly ResolvedKindPolicy[],
  namespaces: readonly string[],
): void {
  const isCovered = (entry: CheckpointEntry): boolean => !entry.isSelected || isSelectedBy(kinds, entry);
  if (!last || (namespaces.includes(last.namespace) && [...last.entries.values()].every(isCovered))) return;
  throw new TrueupError({
    code: 'AlreadyExists',
    message: `the checkpoint "${last.name}" already exists and holds other objects, from ${describeScope(last.namespace)}`,
    hint: 'give the move another name',
  });
}
