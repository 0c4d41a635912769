// Members that the inventory has, but that the label search did not find.

import { plural } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { controllerOf, kindKey, parseRefKey } from '../../objects/identity.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';
import { isApplySetMember } from '../guards/ownership.ts';
import type { App } from '../model/app.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Inventory, InventoryEntry } from '../model/inventory.ts';
import type { LiveObject } from '../model/live-object.ts';
import { joinScopes, type Scope } from '../model/scope.ts';
import type { ApplySetParent } from '../record/parent.ts';
import type { LabelSearch } from './label-search.ts';

/** The kinds and namespaces that could not be listed, and the inventory's entries for the members there. */
export interface UnlistedMembers {
  readonly scope: Scope;
  readonly entries: Inventory;
}

export function unlistedMembers(
  parent: ApplySetParent | undefined,
  desired: ReadonlyMap<string, DesiredObject>,
  search: LabelSearch,
): UnlistedMembers & { warnings: Problem[] } {
  const entries = new Map<string, InventoryEntry>();
  const warnings: Problem[] = [];
  const failures = search.failures.filter((failure) => {
    if (!parent?.scope.kinds.includes(failure.kind)) return false;
    const prefix = failure.namespace ? `${failure.kind}/${failure.namespace}/` : `${failure.kind}/`;
    const hidden = [...(parent.inventory ?? [])].filter(([key]) => !desired.has(key) && key.startsWith(prefix));
    // After a successful run the inventory is complete, so it proves that the list would have found nothing.
    if (hidden.length === 0 && parent.inventory && parent.state === 'succeeded') return false;
    for (const [key, entry] of hidden) entries.set(key, entry);
    const what = hidden.length > 0 ? plural(hidden.length, 'object') : 'any objects';
    warnings.push({
      code: 'KindNotListed',
      message: `${failure.kind} cannot be listed, so ${what} of that kind must wait for a later run: ${failure.reason}`,
    });
    return true;
  });
  const namespaces = failures.flatMap(({ namespace }) => (namespace ? [namespace] : (parent?.scope.namespaces ?? [])));
  return { scope: joinScopes({ kinds: failures.map(({ kind }) => kind), namespaces }), entries, warnings };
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
  const lost = [...inventory.keys()].filter((key) => !desired.has(key) && mayHaveLeft(key));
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
  const message = 'the app has members, but its parent Secret is gone';
  const hint = 'a sweep finds members of kinds that are no longer declared';
  return [...found].some(isMember) ? [{ code: 'ParentLost', message, hint }] : [];
}
