// Merges a snapshot into the previous checkpoint. An entry is dropped only if its object has surely been deleted. Pure.

import { timestampOf } from '../../base/clock.ts';
import { byText, groupBy } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import { valuesAt } from '../../objects/data/path.ts';
import { equal } from '../../objects/data/values.ts';
import { kindKey, kindKeyOf, parseRefKey } from '../../objects/identity.ts';
import { matches } from '../../objects/selectors.ts';
import {
  describeScope,
  MOVING_ANNOTATION,
  ownerKeyOf,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
  type Checkpoint,
  type CheckpointEntry,
} from '../checkpoint.ts';
import { isNamed } from '../policy/rules.ts';
import type { ResolvedKindPolicy } from '../policy/schema.ts';
import type { Snapshot, SnapshotItem } from './snapshot.ts';

export interface MergeOptions {
  readonly name: string;
  readonly now: number;
  /** False keeps the entries of objects that have gone. The default is true. */
  readonly mayDrop?: boolean;
}

/** Refuses a save whose source does not look like the one that was meant. */
export function unexpectedSource(message: string): TrueupError {
  return new TrueupError({ code: 'UnexpectedSource', message, hint: 'if this is intended, start the checkpoint over' });
}

/**
 * Why the live object's state must not replace its `last` entry, if it must not.
 *
 * - `migrating`: it is being moved away, so its entry must outlast it.
 * - `waiting`: it is terminating, or has yet to be given its state.
 */
export function transitOf(
  { object, rule, entry }: SnapshotItem,
  last?: CheckpointEntry,
): 'migrating' | 'waiting' | undefined {
  const { annotations = {}, deletionTimestamp } = object.metadata;
  const hasState = entry.object.status !== undefined;
  if (annotations[MOVING_ANNOTATION] !== undefined) return 'migrating';
  if (rule.pause?.isInTransit?.(object)) return rule.pause.isOn(object) && hasState ? 'migrating' : 'waiting';
  // The object has been created anew, as in a rebuilt cluster, and has no status yet.
  const isBlank = !hasState && last?.object.status !== undefined && last.uid !== entry.uid;
  return deletionTimestamp || annotations[RESTORING_ANNOTATION] !== undefined || isBlank ? 'waiting' : undefined;
}

export function isSelectedBy(kinds: readonly ResolvedKindPolicy[], { object }: CheckpointEntry): boolean {
  return kinds.some(
    ({ kind, isIncidental, selector }) =>
      !isIncidental &&
      kind === kindKeyOf(object) &&
      !object.metadata.namespace &&
      matches(selector, object.metadata.labels),
  );
}

function checkContinues(previous: Checkpoint, { namespace, namespaceUid, objects, rules }: Snapshot): void {
  const refuse = (message: string): never => {
    throw unexpectedSource(`${message}, so the checkpoint is left as it is`);
  };
  if (previous.namespace !== namespace) refuse(`the checkpoint is of ${describeScope(previous.namespace)}`);
  const live = [...objects.values()].filter(({ isSelected }) => isSelected);
  const policies = rules.map(({ policy }) => policy);
  if (![...previous.entries.values()].some((entry) => isSelectedBy(policies, entry))) return;
  if (live.length === 0) refuse('the source has none of the objects any more');
  const isElsewhere = namespaceUid && previous.namespaceUid && namespaceUid !== previous.namespaceUid;
  if (isElsewhere && !live.some(({ object }) => object.metadata.annotations?.[RESTORED_ANNOTATION]))
    refuse(
      `this is not the ${namespace ? 'namespace' : 'cluster'} that the checkpoint was saved from, and the checkpoint has not been restored here`,
    );
}

/** Returns `previous` itself if nothing has changed. */
export function nextCheckpoint(
  previous: Checkpoint | undefined,
  snapshot: Snapshot,
  { name, now, mayDrop = true }: MergeOptions,
): Checkpoint {
  if (previous) checkContinues(previous, snapshot);
  const before: Checkpoint['entries'] = previous?.entries ?? new Map();
  // The round trip drops undefined fields, so that a policy compares equal to its stored copy.
  const policies = snapshot.rules.map(({ policy }) => parseJson(stringifyJson(policy)) as ResolvedKindPolicy);
  const { objects } = snapshot;

  const transitAt = (key: string): ReturnType<typeof transitOf> | 'gone' => {
    const live = objects.get(key);
    return live ? transitOf(live, before.get(key)) : 'gone';
  };
  const isWaiting = (key: string): boolean => before.has(key) && transitAt(key) === 'waiting';
  const entryFor = (key: string): CheckpointEntry | undefined => {
    const [live, known] = [objects.get(key), before.get(key)];
    if (!live) return known;
    // While an owner keeps its last entry, so do its dependents: its status fits the Secrets that it had then.
    if (known && !live.isSelected && live.entry.owners?.some((owner) => isWaiting(ownerKeyOf(owner)))) return known;
    const { discriminator } = live.rule;
    const last =
      known && (!discriminator || equal(valuesAt(known.object, discriminator), valuesAt(live.object, discriminator)))
        ? known
        : undefined;
    const transit = transitOf(live, last);
    const entry = transit
      ? (last ?? (transit === 'migrating' || !live.isSelected ? live.entry : undefined))
      : live.entry;
    const marked = entry && {
      ...entry,
      ...((live.isSelected || (known?.isSelected && !isSelectedBy(policies, known))) && { isSelected: true as const }),
      ...(transit === 'migrating' && { isMigrating: true as const }),
    };
    return equal(marked, known) ? known : marked;
  };
  // Entries that another writer's kinds or selectors chose are kept, so that writers can share a checkpoint.
  const roots = [
    ...[...objects].flatMap(([key, { isSelected }]) => (isSelected ? key : [])),
    ...[...before].flatMap(([key, entry]) =>
      isSelectedBy(policies, entry) ? (entry.isMigrating || !mayDrop ? key : []) : entry.isSelected ? key : [],
    ),
  ];

  const ownedBy = (entries: Iterable<readonly [string, CheckpointEntry]>) =>
    groupBy(
      [...entries].flatMap(([key, { owners = [] }]) => owners.map((owner) => ({ key, owner }))),
      ({ owner }) => ownerKeyOf(owner),
    );
  const [ownedNow, ownedBefore] = [ownedBy([...objects].map(([key, { entry }]) => [key, entry])), ownedBy(before)];
  const isUnlisted = (key: string): boolean => snapshot.unlisted.has(kindKey(parseRefKey(key)));
  const entries = new Map<string, CheckpointEntry>();
  for (const key of roots) {
    const entry = entries.has(key) ? undefined : entryFor(key);
    if (!entry) continue;
    entries.set(key, entry);
    const isCurrent = mayDrop && !transitAt(key);
    const unseen = ownedBefore.get(key)?.filter((item) => !isCurrent || isUnlisted(item.key));
    const owned = [...(ownedNow.get(key) ?? []), ...(unseen ?? [])];
    // The loop also visits the keys that are added here.
    roots.push(...(entry.references ?? []), ...owned.map((item) => item.key));
  }

  const missing = [
    ...snapshot.missing.filter(({ from }) => !transitAt(from)),
    ...(previous?.missing.filter(({ from }) => entries.has(from) && transitAt(from)) ?? []),
  ];
  const kinds = new Map(previous?.kinds.map((policy) => [policy.kind, policy]));
  // What another writer's policy says of a kind is replaced only by a policy that says as much.
  const rankOf = (policy: ResolvedKindPolicy): number => Number(isNamed(policy)) + Number(!policy.isIncidental);
  for (const policy of policies) {
    const stored = kinds.get(policy.kind);
    if (!stored || rankOf(policy) >= rankOf(stored)) kinds.set(policy.kind, policy);
  }
  const { namespace, namespaceUid } = snapshot;
  const content = {
    namespace,
    namespaceUid,
    kinds: [...kinds.values()].sort(byText(({ kind }) => kind)),
    missing: missing.sort(byText(({ from, to }) => `${from} ${to}`)),
  };
  const isSame =
    previous &&
    entries.size === before.size &&
    [...entries].every(([key, entry]) => before.get(key) === entry) &&
    Object.entries(content).every(([field, value]) => equal(value, previous[field as keyof typeof content]));
  return isSame ? previous : { id: crypto.randomUUID(), name, time: timestampOf(now), ...content, entries };
}

/** A checkpoint of exactly this snapshot. A move needs it, since its own marks would make every object seem in transit. */
export function checkpointOf(snapshot: Snapshot, name: string, now: number): Checkpoint {
  const atRest = ({ object, rule, ...rest }: SnapshotItem): SnapshotItem => ({
    ...rest,
    object: { ...object, metadata: { name: object.metadata.name } },
    rule: { ...rule, pause: undefined },
  });
  const objects = new Map([...snapshot.objects].map(([key, item]) => [key, atRest(item)]));
  return nextCheckpoint(undefined, { ...snapshot, objects }, { name, now });
}
