// Members that the inventory has, but that the label search did not find.

import { plural } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { controllerOf, kindKey, parseRefKey } from '../../objects/identity.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import { crdKeyOf, servedVersionsOf } from '../desired/unserved-kinds.ts';
import { isApplySetMember } from '../guards/ownership.ts';
import type { App } from '../model/app.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Inventory } from '../model/inventory.ts';
import type { LiveObject } from '../model/live-object.ts';
import type { ApplySetParent } from '../record/parent.ts';
import { SERVES_NO_VERSION, type HiddenKind } from './hidden-kinds.ts';
import type { LabelSearch } from './label-search.ts';

/** A kind that cannot be listed, and the inventory's entries for the undeclared members that this hides. */
export interface UnlistedMembers extends HiddenKind {
  readonly namespaces: readonly string[];
  readonly entries: Inventory;
}

export function unlistedMembers(
  parent: ApplySetParent | undefined,
  desired: ReadonlyMap<string, DesiredObject>,
  search: LabelSearch,
): UnlistedMembers[] {
  return search.failures.flatMap(({ namespace, ...failure }) => {
    if (!parent?.scope.kinds.includes(failure.kind)) return [];
    const isOfKind = (key: string): boolean => key.startsWith(`${failure.kind}/`);
    const recorded = [...(parent.inventory ?? [])].filter(([key]) => isOfKind(key));
    const hidden = recorded.filter(
      ([key]) => !desired.has(key) && (!namespace || key.startsWith(`${failure.kind}/${namespace}/`)),
    );
    // After a successful run the inventory is complete, so it proves that the list would have found nothing. A kind
    // that is recorded with no entry is the exception: it could not be listed when that inventory was made either.
    const isComplete = parent.state === 'succeeded' && recorded.length > 0;
    // A declared kind stays recorded in any case, and its objects report that it is not served.
    const isAwaited = (failure.crd ?? failure.mayBeGone) && [...desired.keys()].some(isOfKind);
    if (hidden.length === 0 && (isComplete || isAwaited)) return [];
    return { ...failure, namespaces: namespace ? [namespace] : parent.scope.namespaces, entries: new Map(hidden) };
  });
}

export function unlistedWarning({ kind, entries, reason }: UnlistedMembers): Problem {
  const what = entries.size > 0 ? plural(entries.size, 'object') : 'any objects';
  return {
    code: 'KindNotListed',
    message: `${kind} cannot be listed, so ${what} of that kind must wait for a later run: ${reason}`,
  };
}

/** Leaves out the members whose CRD this run changes to serve no version, since it prunes only after it has written. */
export function stillServed(
  members: readonly LiveObject[],
  desired: ReadonlyMap<string, DesiredObject>,
  search: LabelSearch,
): LiveObject[] {
  return members.filter(({ resource }) => {
    const crd = desired.get(crdKeyOf(resource));
    if (!crd || servedVersionsOf(crd.object).length > 0) return true;
    search.noteFailure({ kind: kindKey(resource), namespace: '', reason: SERVES_NO_VERSION, crd: crd.key });
    return false;
  });
}

/** An object leaves an app when it loses the label or gains a controller. It is left alone, but not in silence. */
export async function departureWarnings(
  client: Client,
  discovery: Discovery,
  inventory: Inventory,
  desired: ReadonlyMap<string, DesiredObject>,
  search: LabelSearch,
): Promise<Problem[]> {
  const mayHaveLeft = (key: string): boolean => {
    const found = search.found.get(key);
    return !found || controllerOf(found.object.metadata) !== undefined;
  };
  const lost = [...inventory.keys()].filter(
    (key) => !desired.has(key) && !inventory.get(key)?.shared && mayHaveLeft(key),
  );
  const warnings = lost.map(async (key) => {
    const ref = parseRefKey(key);
    const [resource] = search.failureAt(kindKey(ref), ref.namespace) ? [] : discovery.versionsOf(kindKey(ref));
    const live = resource && (await client.get(resource, ref, { metadataOnly: true }));
    if (!live || live.metadata.uid !== inventory.get(key)?.uid) return [];
    const controller = controllerOf(live.metadata);
    if (!controller && live.metadata.labels?.[PART_OF_LABEL]) return [];
    const why = controller
      ? `is now controlled by ${controller.kind} ${controller.name}`
      : "no longer has the app's label";
    return [{ code: 'MemberLeft', object: ref, message: `${why}, so it is left alone` }];
  });
  return (await Promise.all(warnings)).flat();
}

/** For an app with no parent. The app's own Namespace is created before the parent, so it proves nothing. */
export function lostParentWarnings(found: Iterable<LiveObject>, app: App): Problem[] {
  const isMember = ({ resource, object }: LiveObject): boolean =>
    resource.kind !== 'Namespace' && isApplySetMember(object.metadata, app, undefined);
  const message = 'the app has objects in the cluster, but its parent Secret is gone';
  const hint = "a sweep also finds the app's objects of kinds that the source no longer declares";
  return [...found].some(isMember) ? [{ code: 'ParentLost', message, hint }] : [];
}
