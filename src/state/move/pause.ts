// Pausing one side of a move, and letting it go again.

import { allOrProblems } from '../../base/async.ts';
import { describeDuration } from '../../base/clock.ts';
import { describeRef, failOn, TrueupError, type Problem } from '../../base/errors.ts';
import { amend, type ResourceObject } from '../../engine/resource/verbatim.ts';
import { refOf } from '../../objects/identity.ts';
import { annotating, joinPatches } from '../../objects/merging/merge-patch.ts';
import { equal } from '../../objects/data/values.ts';
import { MOVING_ANNOTATION, PAUSED_BEFORE, RESTORING_ANNOTATION } from '../checkpoint.ts';
import { takeSnapshot, type NamespaceSnapshot, type SnapshotItem, type NamespaceReader } from '../save/snapshot.ts';
import { isPausedByUs } from '../save/entry.ts';

export interface OperatorWaitOptions {
  readonly timeout: number;
  readonly onWaiting: (message: string) => void;
}

const POLL_INTERVAL = 250;
/** Where an operator gives no answer, its objects must have stood still for this long. */
const QUIET_PERIOD = 2000;

export function moveNameOf({ object }: ResourceObject): string | undefined {
  return object.metadata.annotations?.[MOVING_ANNOTATION]?.replace(PAUSED_BEFORE, '');
}

export function restoreNameOf({ object }: ResourceObject): string | undefined {
  return object.metadata.annotations?.[RESTORING_ANNOTATION]?.replace(PAUSED_BEFORE, '');
}

/** Only what an operator acts on is marked. A Secret may well be shared with something that stays. */
export function isReconciled({ rule, isSelected }: SnapshotItem): boolean {
  return isSelected || rule.pause !== undefined;
}

export function checkMovable(name: string, { objects }: NamespaceSnapshot): void {
  const problems = [...objects.values()].filter(isReconciled).flatMap((item) => {
    const [object, moveName] = [refOf(item.object), moveNameOf(item) ?? name];
    if (item.object.metadata.deletionTimestamp)
      return { object, message: 'is being deleted', hint: 'wait until it has gone' };
    return moveName === name ? [] : { object, message: `is part of the move "${moveName}"` };
  });
  failOn(problems);
}

/** Looks until `awaitedOf` has nothing to say of any object, and gives what it then saw. */
export async function waitForOperators(
  reader: NamespaceReader,
  { timeout, onWaiting }: OperatorWaitOptions,
  pendingIn: (snapshot: NamespaceSnapshot) => Promise<(readonly [SnapshotItem, string])[]>,
): Promise<NamespaceSnapshot> {
  const { clock, signal } = reader.client;
  const end = clock.now() + timeout;
  for (let said = ''; ; await clock.sleep(POLL_INTERVAL, signal)) {
    const snapshot = await takeSnapshot(reader);
    const pending = await pendingIn(snapshot);
    const [first] = pending;
    if (!first) return snapshot;
    if (clock.now() >= end)
      throw new TrueupError(
        pending.map(([{ object }, why]) => ({
          object: refOf(object),
          message: `after ${describeDuration(timeout)}, ${why}`,
        })),
      );
    const message = `${describeRef(refOf(first[0].object))}: ${first[1]}${pending.length > 1 ? `; and ${pending.length - 1} more` : ''}`;
    if (message !== said) onWaiting((said = message));
  }
}

/** Gives a capture in which everything is paused and has said so. Objects that appear meanwhile are paused too. */
export function pauseAll(
  reader: NamespaceReader,
  name: string,
  waitOptions: OperatorWaitOptions,
  isOurs: (item: SnapshotItem) => boolean = () => true,
): Promise<NamespaceSnapshot> {
  const { client } = reader;
  let still: { entries: unknown; since: number } | undefined;
  return waitForOperators(reader, waitOptions, async (snapshot) => {
    const now = client.clock.now();
    const reconciled = [...snapshot.objects.values()].filter((item) => isReconciled(item) && isOurs(item));
    const unpaused = reconciled.filter(
      (item) => moveNameOf(item) !== name || item.rule.pause?.isOn(item.object) === false,
    );
    await allOrProblems(
      unpaused.map(({ rule: { pause }, ...item }) => {
        const isOn = pause?.isOn(item.object) ?? false;
        const mark = isOn && !isPausedByUs(item.object) && !pause?.isInTransit ? name + PAUSED_BEFORE : name;
        return amend(
          client,
          item,
          joinPatches((isOn ? undefined : pause?.request(now)) ?? {}, annotating({ [MOVING_ANNOTATION]: mark })),
          // A field that the CRD lacks would be dropped in silence.
          { fieldValidation: 'Strict' },
        );
      }),
    );
    if (unpaused.length > 0) return unpaused.map((item) => [item, 'it is being paused']);
    const pending = reconciled.flatMap((item) =>
      [item.rule.pause?.pendingAfterRequest?.(item.object) ?? []].flat().map((why) => [item, why] as const),
    );
    if (pending.length > 0) return pending;

    // The lists are taken in turn, with the selected kinds first, so the rest are from after the acknowledgements.
    const unacknowledged = reconciled.filter(({ rule }) => rule.pause && !rule.pause.pendingAfterRequest);
    const entries = [...snapshot.objects.values()].map(({ entry }) => entry);
    if (!still || !equal(still.entries, entries)) still = { entries, since: now };
    return now - still.since >= QUIET_PERIOD ? [] : unacknowledged.map((item) => [item, 'it has yet to stand still']);
  });
}

/**
 * Resumes what the move paused, and what an abort has restored. Returns a warning for each that it must not.
 * The `lost` only lose their marks, so that a later move takes their pause for somebody's wish.
 */
export async function resumeAll(reader: NamespaceReader, name: string, lost: readonly string[]): Promise<Problem[]> {
  const { client } = reader;
  const { objects } = await takeSnapshot(reader);
  const held = [...objects].filter(([, item]) => moveNameOf(item) === name || restoreNameOf(item) === name);
  // Its operator would clean up what the destination may be using.
  const terminating = held.flatMap(([, item]) => (item.object.metadata.deletionTimestamp ? item : []));
  const unmarked = annotating({ [MOVING_ANNOTATION]: null, [RESTORING_ANNOTATION]: null });
  await allOrProblems(
    held
      .filter(([, item]) => !terminating.includes(item))
      .map(([key, item]) =>
        amend(
          client,
          item,
          joinPatches(
            (isPausedByUs(item.object) && !lost.includes(key)
              ? item.rule.pause?.release(client.clock.now())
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
