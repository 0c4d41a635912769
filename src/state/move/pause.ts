// Pauses one side of a move, waits for its operators, and resumes it.

import { allOrProblems } from '../../base/async.ts';
import { describeDuration } from '../../base/clock.ts';
import { describeRef, failOn, TrueupError, type Problem } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { equal } from '../../objects/data/values.ts';
import { refOf } from '../../objects/identity.ts';
import { annotating, joinPatches } from '../../objects/merging/merge-patch.ts';
import type { KubeObject } from '../../objects/types.ts';
import { MOVING_ANNOTATION, PAUSED_BEFORE, problemWith, RESTORING_ANNOTATION } from '../checkpoint.ts';
import { isPausedByUs } from '../save/entry.ts';
import type { StateReader } from '../save/reader.ts';
import { takeSnapshot, type Snapshot, type SnapshotItem } from '../save/snapshot.ts';
import { managerFor, UNVALIDATED, type ResourceObject } from '../writes.ts';

export interface OperatorWaitOptions {
  readonly timeout: number;
  readonly onWaiting: (message: string) => void;
}

const POLL_INTERVAL = 250;
/** If an operator never acknowledges a pause, nothing may have changed for this long. */
const QUIET_PERIOD = 2000;

export function moveNameOf({ object }: ResourceObject): string | undefined {
  return object.metadata.annotations?.[MOVING_ANNOTATION]?.replace(PAUSED_BEFORE, '');
}

export function restoreNameOf({ object }: ResourceObject): string | undefined {
  return object.metadata.annotations?.[RESTORING_ANNOTATION]?.replace(PAUSED_BEFORE, '');
}

/** Whether an operator acts on the object. A move marks only those, since a Secret may be shared with what stays. */
export function isReconciled({ rule, isSelected }: SnapshotItem): boolean {
  return isSelected || rule.pause !== undefined;
}

export function checkMovable(name: string, { objects }: Snapshot): void {
  const problems = [...objects.values()].filter(isReconciled).flatMap((item) => {
    if (item.object.metadata.deletionTimestamp)
      return problemWith(item, 'Terminating', 'is being deleted', 'wait until it has gone');
    const moveName = moveNameOf(item) ?? name;
    return moveName === name ? [] : problemWith(item, 'OtherMove', `is part of the move "${moveName}"`);
  });
  failOn(problems);
}

/** An object that is being waited for, and why. */
interface Pending {
  readonly object: KubeObject;
  readonly reason: string;
}

export function pendingOf(
  items: readonly SnapshotItem[],
  reasonFor: (item: SnapshotItem) => string | undefined,
): Pending[] {
  return items.flatMap((item) => {
    const reason = reasonFor(item);
    return reason === undefined ? [] : { object: item.object, reason };
  });
}

/** Takes snapshots until `pendingIn` finds nothing to wait for, and returns the last. */
export async function waitForOperators(
  reader: StateReader,
  { timeout, onWaiting }: OperatorWaitOptions,
  pendingIn: (items: readonly SnapshotItem[]) => Pending[] | Promise<Pending[]>,
): Promise<Snapshot> {
  const { client } = reader;
  let pending: Pending[] = [];
  let lastMessage = '';
  const deadline = client.clock.now() + timeout;
  const settled = await pollUntil(client, { interval: POLL_INTERVAL, deadline }, async () => {
    const snapshot = await takeSnapshot(reader);
    pending = await pendingIn([...snapshot.objects.values()]);
    const [first] = pending;
    if (!first) return snapshot;
    const more = pending.length > 1 ? `; and ${pending.length - 1} more` : '';
    const message = `${describeRef(refOf(first.object))}: ${first.reason}${more}`;
    if (message !== lastMessage) onWaiting((lastMessage = message));
    return undefined;
  });
  if (settled) return settled;
  const after = `after ${describeDuration(timeout)}`;
  throw new TrueupError(pending.map((item) => problemWith(item, 'Timeout', `${after}, ${item.reason}`)));
}

/** Returns a snapshot in which every pause has taken effect. Objects that appear meanwhile are paused too. */
export function pauseAll(
  reader: StateReader,
  name: string,
  waitOptions: OperatorWaitOptions,
  isOurs: (item: SnapshotItem) => boolean = () => true,
): Promise<Snapshot> {
  const { client } = reader;
  const manager = managerFor(client);
  let unchanged: { entries: unknown; since: number } | undefined;
  return waitForOperators(reader, waitOptions, async (items) => {
    const now = client.clock.now();
    const reconciled = items.filter((item) => isReconciled(item) && isOurs(item));
    const unpaused = reconciled.filter(
      (item) => moveNameOf(item) !== name || item.rule.pause?.isOn(item.object) === false,
    );
    await allOrProblems(
      unpaused.map(({ rule: { pause }, resource, object }) => {
        const isOn = pause?.isOn(object) ?? false;
        const mark = isOn && !isPausedByUs(object) && !pause?.isInTransit ? name + PAUSED_BEFORE : name;
        const request = isOn ? undefined : pause?.request(now);
        const patch = joinPatches(request ?? {}, annotating({ [MOVING_ANNOTATION]: mark }));
        // Without strict validation, a pause field that the CRD lacks would be dropped silently.
        return manager.patch(resource, object, patch, { metadataOnly: true, fieldValidation: 'Strict' });
      }),
    );
    if (unpaused.length > 0) return pendingOf(unpaused, () => 'it is being paused');
    const pending = pendingOf(reconciled, ({ rule, object }) => rule.pause?.pendingAfterRequest?.(object));
    if (pending.length > 0) return pending;

    // A snapshot lists the selected kinds first, so its other objects were read after the acknowledgements.
    const entries = items.map(({ entry }) => entry);
    if (!unchanged || !equal(unchanged.entries, entries)) unchanged = { entries, since: now };
    const unacknowledged = reconciled.filter(({ rule }) => rule.pause && !rule.pause.pendingAfterRequest);
    if (unacknowledged.length > 0 && now - unchanged.since < QUIET_PERIOD)
      return pendingOf(unacknowledged, () => 'it is still changing');
    // An operator's last act may have been to create the first object of a kind.
    const hasGrown = await reader.survey.repeat(reader.rules, reader.scope);
    return hasGrown ? pendingOf(reconciled, () => 'it may own new objects') : [];
  });
}

/**
 * Resumes the objects that the move paused or an abort restored, and returns a warning for each that must stay paused.
 * The `lost` objects lose only their marks, so that a later move sees an ordinary pause and keeps it.
 */
export async function resumeAll(reader: StateReader, name: string, lost: readonly string[]): Promise<Problem[]> {
  const { client } = reader;
  const { objects } = await takeSnapshot(reader);
  const held = [...objects].filter(([, item]) => moveNameOf(item) === name || restoreNameOf(item) === name);
  // Resuming a terminating object would have its operator clean up what the destination may be using.
  const terminating = held.flatMap(([, item]) => (item.object.metadata.deletionTimestamp ? item : []));
  const unmarked = annotating({ [MOVING_ANNOTATION]: null, [RESTORING_ANNOTATION]: null });
  const manager = managerFor(client);
  await allOrProblems(
    held
      .filter(([, item]) => !terminating.includes(item))
      .map(([key, { rule, resource, object }]) => {
        const release = isPausedByUs(object) && !lost.includes(key) ? rule.pause?.release(client.clock.now()) : {};
        return manager.patch(resource, object, joinPatches(release ?? {}, unmarked), UNVALIDATED);
      }),
  );
  const hint = "unpausing it would start its operator's clean-up";
  return terminating.map((item) => problemWith(item, 'Kept', 'is being deleted, so it is left paused', hint));
}
