// Pausing one side of a move, and letting it go again.

import { allOrProblems } from '../../base/async.ts';
import { describeDuration } from '../../base/clock.ts';
import { describeRef, failOn, TrueupError, type Problem } from '../../base/errors.ts';
import { amend, type Placed } from '../../engine/resource/verbatim.ts';
import { refOf } from '../../objects/identity.ts';
import { annotating, joinPatches } from '../../objects/merging/merge-patch.ts';
import { equal } from '../../objects/data/values.ts';
import { MOVING_ANNOTATION, PAUSED_BEFORE, RESTORING_ANNOTATION } from '../checkpoint.ts';
import { capture, type Capture, type Captured, type Source } from '../save/capture.ts';
import { isPausedByUs } from '../save/entry.ts';

export interface Patience {
  readonly timeout: number;
  readonly onWaiting: (message: string) => void;
}

const LOOK_EVERY = 250;
/** Where an operator gives no answer, its objects must have stood still for this long. */
const STILL_FOR = 2000;

export function moverOf({ object }: Placed): string | undefined {
  return object.metadata.annotations?.[MOVING_ANNOTATION]?.replace(PAUSED_BEFORE, '');
}

export function restorerOf({ object }: Placed): string | undefined {
  return object.metadata.annotations?.[RESTORING_ANNOTATION]?.replace(PAUSED_BEFORE, '');
}

/** Only what an operator acts on is marked. A Secret may well be shared with something that stays. */
export function isDriven({ rule, isSelected }: Captured): boolean {
  return isSelected || rule.pause !== undefined;
}

export function checkMovable(name: string, { objects }: Capture): void {
  const problems = [...objects.values()].filter(isDriven).flatMap((one) => {
    const [object, mover] = [refOf(one.object), moverOf(one) ?? name];
    if (one.object.metadata.deletionTimestamp)
      return { object, message: 'is being deleted', hint: 'wait until it has gone' };
    return mover === name ? [] : { object, message: `is part of the move "${mover}"` };
  });
  failOn(problems);
}

/** Looks until `awaitedOf` has nothing to say of any object, and gives what it then saw. */
export async function until(
  source: Source,
  { timeout, onWaiting }: Patience,
  awaitedOf: (taken: Capture) => Promise<(readonly [Captured, string])[]>,
): Promise<Capture> {
  const { clock, signal } = source.client;
  const end = clock.now() + timeout;
  for (let said = ''; ; await clock.sleep(LOOK_EVERY, signal)) {
    const taken = await capture(source);
    const awaited = await awaitedOf(taken);
    const [first] = awaited;
    if (!first) return taken;
    if (clock.now() >= end)
      throw new TrueupError(
        awaited.map(([{ object }, why]) => ({
          object: refOf(object),
          message: `after ${describeDuration(timeout)}, ${why}`,
        })),
      );
    const message = `${describeRef(refOf(first[0].object))}: ${first[1]}${awaited.length > 1 ? `; and ${awaited.length - 1} more` : ''}`;
    if (message !== said) onWaiting((said = message));
  }
}

/** Gives a capture in which everything is paused and has said so. Objects that appear meanwhile are paused too. */
export function quiesce(
  source: Source,
  name: string,
  patience: Patience,
  isOurs: (one: Captured) => boolean = () => true,
): Promise<Capture> {
  const { client } = source;
  let still: { entries: unknown; since: number } | undefined;
  return until(source, patience, async (taken) => {
    const now = client.clock.now();
    const driven = [...taken.objects.values()].filter((one) => isDriven(one) && isOurs(one));
    const loose = driven.filter((one) => moverOf(one) !== name || one.rule.pause?.isOn(one.object) === false);
    await allOrProblems(
      loose.map(({ rule: { pause }, ...placed }) => {
        const isOn = pause?.isOn(placed.object) ?? false;
        const mark = isOn && !isPausedByUs(placed.object) && !pause?.isInTransit ? name + PAUSED_BEFORE : name;
        return amend(
          client,
          placed,
          joinPatches((isOn ? undefined : pause?.request(now)) ?? {}, annotating({ [MOVING_ANNOTATION]: mark })),
          // A field that the CRD lacks would be dropped in silence.
          { fieldValidation: 'Strict' },
        );
      }),
    );
    if (loose.length > 0) return loose.map((one) => [one, 'it is being paused']);
    const awaited = driven.flatMap((one) =>
      [one.rule.pause?.awaitedOf?.(one.object) ?? []].flat().map((why) => [one, why] as const),
    );
    if (awaited.length > 0) return awaited;

    // The lists are taken in turn, with the selected kinds first, so the rest are from after the acknowledgements.
    const mute = driven.filter(({ rule }) => rule.pause && !rule.pause.awaitedOf);
    const entries = [...taken.objects.values()].map(({ entry }) => entry);
    if (!still || !equal(still.entries, entries)) still = { entries, since: now };
    return now - still.since >= STILL_FOR ? [] : mute.map((one) => [one, 'it has yet to stand still']);
  });
}

/**
 * Resumes what the move paused, and what an abort has restored. Returns a warning for each that it must not.
 * The `lost` only lose their marks, so that a later move takes their pause for somebody's wish.
 */
export async function release(source: Source, name: string, lost: readonly string[]): Promise<Problem[]> {
  const { client } = source;
  const { objects } = await capture(source);
  const held = [...objects].filter(([, one]) => moverOf(one) === name || restorerOf(one) === name);
  // Its operator would clean up what the destination may be using.
  const terminating = held.flatMap(([, one]) => (one.object.metadata.deletionTimestamp ? one : []));
  const unmarked = annotating({ [MOVING_ANNOTATION]: null, [RESTORING_ANNOTATION]: null });
  await allOrProblems(
    held
      .filter(([, one]) => !terminating.includes(one))
      .map(([key, one]) =>
        amend(
          client,
          one,
          joinPatches(
            (isPausedByUs(one.object) && !lost.includes(key)
              ? one.rule.pause?.release(client.clock.now())
              : undefined) ?? {},
            unmarked,
          ),
        ),
      ),
  );
  return terminating.map(({ object }) => ({
    object: refOf(object),
    message: 'is being deleted, so it is left paused',
    hint: "lifting the pause sets off its operator's clean-up",
  }));
}
