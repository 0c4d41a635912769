// The ways in which an operator could come to allocate, a second time, what a moved object stands for. Pure.

import { groupBy, sortedUnique } from '../../base/collections.ts';
import { messageOf, type Problem } from '../../base/errors.ts';
import { hasStatus } from '../../kube/api-error.ts';
import { isBuiltInGroup, isKindCalled } from '../../objects/identity.ts';
import { APP_ANNOTATION } from '../../objects/well-known.ts';
import { ownerKeyOf, problemWith, type SavedOwner } from '../checkpoint.ts';
import { isNamed } from '../policy/rules.ts';
import type { Snapshot, SnapshotItem } from '../save/snapshot.ts';

/** The custom resources that are moved because they are owned, and that an operator seems to keep something for. */
function statefulDependents({ objects }: Snapshot): SnapshotItem[] {
  return [...objects.values()].filter(
    ({ isSelected, resource, object, entry }) =>
      !isSelected &&
      !isBuiltInGroup(resource.group) &&
      entry.owners?.some((owner) => objects.has(ownerKeyOf(owner))) &&
      (entry.object.status !== undefined || object.metadata.finalizers?.length),
  );
}

function ownersThatStay({ objects }: Snapshot, { entry }: SnapshotItem): SavedOwner[] {
  return entry.owners?.filter((owner) => !objects.has(ownerKeyOf(owner))) ?? [];
}

/** The dangers that the user cannot have known of, since the policy does not speak of these objects. */
export function duplicationProblems(snapshot: Snapshot): Problem[] {
  const dependents = statefulDependents(snapshot);
  const listed = snapshot.rules.flatMap(({ policy }) => policy.owned ?? []);
  const unpausable = dependents.filter(
    ({ resource, rule }) =>
      !rule.pause && !isNamed(rule.policy) && !listed.some((text) => isKindCalled(resource, text)),
  );
  const withoutPause = [...groupBy(unpausable, ({ rule }) => rule.policy.kind)].map(([kind, [item]]) => {
    const message = `is owned by a moved object, and ${kind} has no pause, so its operator could allocate its state again`;
    const hint =
      'in the policy, give that kind a pause, with `select: false`; or list it under its owner, as `recreated` to leave it, or as `owned` if you stop its operator';
    return problemWith(item as SnapshotItem, 'OwnedWithoutPause', message, hint);
  });
  // Cluster API gives a cluster's own objects further owners, such as a ClusterResourceSet, which do without them.
  const shared = dependents.flatMap((item) => {
    const [owner] = item.rule.policy.preset === 'cluster-api' ? [] : ownersThatStay(snapshot, item);
    if (!owner) return [];
    const message = `is also owned by ${owner.kind} ${owner.name}, which is not moved, so both sides would need it`;
    return problemWith(item, 'OwnerNotMoved', message, 'move that owner too');
  });
  const unknown = [...snapshot.unlisted]
    .filter(([, error]) => !hasStatus(error, 403))
    .map(([kind, error]) => ({
      code: 'OwnedUnknown',
      message: `the objects may own some ${kind}, which cannot be listed: ${messageOf(error)}`,
    }));
  return [...withoutPause, ...shared, ...unknown];
}

/** The dangers that follow from what the user has asked for. */
export function duplicationWarnings(snapshot: Snapshot): Problem[] {
  const items = [...snapshot.objects.values()];
  const owned = new Set(statefulDependents(snapshot).map(({ rule }) => rule));
  const unpaused = snapshot.rules.filter((rule) => !rule.pause && (!rule.policy.isIncidental || owned.has(rule)));
  const apps = sortedUnique(items.flatMap(({ object }) => object.metadata.annotations?.[APP_ANNOTATION] ?? []));
  const controllers = sortedUnique(
    items
      .flatMap((item) => (item.isSelected ? ownersThatStay(snapshot, item) : []))
      .flatMap(({ controller, kind, name }) => (controller ? `${kind} ${name}` : [])),
  );
  return [
    ...unpaused.map(({ policy }) => ({
      code: 'NoPause',
      message: `${policy.kind} has no pause, so an operator that runs on both sides is active on both`,
      hint: 'stop the operator in both clusters first, or give the kind a pause in the policy',
    })),
    ...apps.map((app) => ({
      code: 'ManagedByApp',
      message: `some of the objects belong to the app ${app}, which would create them again once they are removed from the source`,
      hint: 'stop applying the app at the source, and apply it to the destination, where it adopts the objects',
    })),
    ...controllers.map((owner) => ({
      code: 'OwnerNotMoved',
      message: `some of the objects belong to ${owner}, which is not moved, and may create them again once they are removed from the source`,
      hint: 'move that owner too',
    })),
  ];
}
