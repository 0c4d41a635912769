// What would make a move, or its abort, lose something or leave both sides active. Pure.

import { sortedUnique } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import type { Placed } from '../../engine/transplant.ts';
import { equal, mapAt } from '../../objects/data/values.ts';
import { refOf } from '../../objects/identity.ts';
import { APP_ANNOTATION } from '../../objects/marks.ts';
import { localKeyOf, type Checkpoint } from '../checkpoint.ts';
import type { SettledPolicy } from '../policy/rules.ts';
import type { Capture, Captured } from '../saving/capture.ts';
import { isDriven, moverOf } from './quiesce.ts';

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
    if (!saved || !isDriven(one)) return [];
    if (pause)
      return pause.isOn(one.object) && saved.uid === one.entry.uid
        ? []
        : about(one, 'is no longer paused at the source');
    return equal(saved.object, one.entry.object) ? [] : about(one, 'has changed at the source since it was saved');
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

/** Why the destination's state must not be handed back. */
export function obstaclesToReturn(source: Capture, arrived: readonly Placed[], name: string): Problem[] {
  return arrived.flatMap(({ object }) => {
    const one = source.objects.get(localKeyOf(object));
    if (!one || !isDriven(one)) return [];
    if (one.object.metadata.deletionTimestamp)
      return about(
        one,
        'is being deleted at the source',
        '--delete-source removes it without its clean-up, and --abort then brings it back',
      );
    const isHeld = moverOf(one) === name && (one.rule.pause?.isOn(one.object) ?? true);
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
  const isCovered = ({ kind, isIncidental }: SettledPolicy): boolean =>
    isIncidental === true || kinds.some((policy) => policy.kind === kind);
  if (!last || (namespaces.includes(last.namespace) && last.kinds.every(isCovered))) return;
  throw new TrueupError({
    message: `the checkpoint "${last.name}" exists, and is of other objects, in the namespace ${last.namespace}`,
    hint: 'give the move another name',
  });
}
