// Removes the objects from the side that has given up control, without letting an operator clean up after them.

import { allOrProblems } from '../../base/async.ts';
import { groupBy, listSome } from '../../base/collections.ts';
import { describeRef, failOn, type Problem } from '../../base/errors.ts';
import { candidateOf, type DeletionCandidate, type UnlistedKind } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import type { JsonObject } from '../../objects/data/values.ts';
import { isBuiltInGroup, isContainer, kindKey, refOf } from '../../objects/identity.ts';
import { joinPatches } from '../../objects/merging/merge-patch.ts';
import type { KubeObject } from '../../objects/types.ts';
import { problemWith } from '../checkpoint.ts';
import type { PauseProtocol } from '../policy/pause.ts';
import { orphaningPatch } from '../restore/orphans.ts';
import { managerFor, UNVALIDATED, type ResourceObject } from '../writes.ts';

/** An object that has a move's or a restore's annotation. */
export interface MarkedObject extends ResourceObject {
  readonly key: string;
  readonly pause?: PauseProtocol | undefined;
}

interface RemovalOptions {
  readonly allowDataLoss: boolean;
  /** Whether the other side has a copy of the object. */
  readonly isCarried: (object: KubeObject) => boolean;
}

interface RemovalPlan extends RemovalOptions {
  /** Deleted without their finalizers: the marked objects, and those of their dependents that are carried. */
  readonly deleted: readonly Omit<MarkedObject, 'key'>[];
  /** Dependents that are left to the garbage collector. */
  readonly collected: readonly ResourceObject[];
  /** Dependents that stay, and lose all their owners. */
  readonly orphaned: readonly ResourceObject[];
  /** Dependents that stay because they have another owner. */
  readonly shared: readonly ResourceObject[];
  /** Why a guard keeps an object, by UID. */
  readonly kept: ReadonlyMap<string | undefined, Problem>;
  /** The kinds whose objects may have been missed. */
  readonly unlisted: readonly UnlistedKind[];
}

/** Kubernetes holds a claim back with this for as long as a Pod uses it. It cleans nothing up, so it stays on. */
const CLAIM_PROTECTION = 'kubernetes.io/pvc-protection';

const uidOf = ({ object }: ResourceObject): string | undefined => object.metadata.uid;
const candidate = ({ resource, object }: ResourceObject): DeletionCandidate => candidateOf(resource, object);

/** Decides what becomes of the marked objects, and of everything that the engine's guards find would go with them. */
export async function planRemoval(
  client: Client,
  marked: readonly MarkedObject[],
  { allowDataLoss, isCarried }: RemovalOptions,
): Promise<RemovalPlan> {
  const manager = managerFor(client, { allowDataLoss });
  const kept = new Map<string | undefined, Problem>();
  const isKept = async (item: ResourceObject): Promise<boolean> => {
    if (isContainer(kindKey(item.resource))) {
      kept.set(uidOf(item), problemWith(item, 'Kept', 'is kept, since it may hold what has not been moved'));
      return true;
    }
    const reason = await manager.whyKeepItself(candidate(item));
    if (!reason) return false;
    const message =
      reason.code === 'DataLoss' ? `is kept, since ${reason.message}` : 'is marked to be kept, so it is not deleted';
    kept.set(uidOf(item), problemWith(item, reason.code, message));
    return true;
  };

  const deleted: Omit<MarkedObject, 'key'>[] = [];
  const undecided = new Map<string | undefined, ResourceObject>();
  let unlisted: RemovalPlan['unlisted'] = [];
  // Asked for together, the walks share their lists.
  const walks = marked.map(async (root) =>
    (await isKept(root)) ? [] : [{ root, dependents: await manager.dependentsOf(candidate(root)) }],
  );
  for (const { root, dependents } of (await Promise.all(walks)).flat()) {
    if (dependents.unlisted.length > 0) unlisted = dependents.unlisted;
    const owned = ownedBy(root, dependents.objects);
    // Any other dependent is saved by taking its owner reference off, but a protected one may not be changed.
    const reasons = await Promise.all(owned.map(({ object }) => manager.whyProtected(refOf(object), object.metadata)));
    const guarded = owned.find((_, index) => reasons[index]);
    if (guarded) {
      const message = `is kept, since ${describeRef(refOf(guarded.object))} would be deleted with it`;
      kept.set(uidOf(root), problemWith(root, 'Kept', message));
      continue;
    }
    deleted.push(root);
    for (const dependent of owned) undecided.set(uidOf(dependent), dependent);
  }

  const going = new Set(deleted.map(uidOf));
  for (const uid of going) undecided.delete(uid);
  const ownersGo = ({ object }: ResourceObject): boolean[] =>
    (object.metadata.ownerReferences ?? []).map(({ uid }) => going.has(uid));
  const [collected, orphaned]: [ResourceObject[], ResourceObject[]] = [[], []];
  // As with the garbage collector, a dependent's turn comes once all of its owners are going.
  for (let due; (due = [...undecided.values()].filter((item) => !ownersGo(item).includes(false))).length > 0;) {
    for (const item of due) {
      undecided.delete(uidOf(item));
      if ((isIrreplaceable(item) && !isCarried(item.object)) || (await isKept(item))) {
        orphaned.push(item);
      } else {
        going.add(uidOf(item));
        (isCarried(item.object) ? deleted : collected).push(item);
      }
    }
  }
  const shared = [...undecided.values()].filter((item) => ownersGo(item).includes(true));
  return { allowDataLoss, isCarried, deleted, collected, orphaned, shared, kept, unlisted };
}

/** Those that the garbage collector would reach. The others are in a Namespace or of a CRD, which a removal keeps. */
function ownedBy(root: ResourceObject, dependents: readonly ResourceObject[]): ResourceObject[] {
  const byOwner = groupBy(
    dependents.flatMap((item) => (item.object.metadata.ownerReferences ?? []).map(({ uid }) => ({ uid, item }))),
    ({ uid }): string | undefined => uid,
  );
  const found = new Set([root]);
  // The loop also visits the items that are added to the set.
  for (const owner of found) for (const { item } of byOwner.get(uidOf(owner)) ?? []) found.add(item);
  return [...found].slice(1);
}

/** A finalizer would run, and a custom resource may hold what nobody can make again. */
function isIrreplaceable({ resource, object }: ResourceObject): boolean {
  return !isBuiltInGroup(resource.group) || (object.kind !== 'Pod' && Boolean(object.metadata.finalizers?.length));
}

/** An unseen dependent would be deleted by the garbage collector, and its operator would clean up after it. */
export function checkAllListed({ unlisted }: RemovalPlan): void {
  failOn(unlisted.flatMap(({ error }) => error.problems));
}

/** For a move's plan: the dependents that its checkpoint would lack. */
export function unsavedDependentWarnings({ collected, orphaned, isCarried }: RemovalPlan): Problem[] {
  const warning = (items: readonly ResourceObject[], fate: string): Problem[] => {
    const names = items.flatMap(({ object }) => (isCarried(object) ? [] : `${object.kind} ${object.metadata.name}`));
    const message = `owned by moved objects, but not saved, and ${fate} when the source is removed: ${listSome(names.sort(), 5)}`;
    const hint = 'unless the operator makes these again, list their kinds as `owned` in the policy';
    return names.length > 0 ? [{ code: 'NotSaved', message, hint }] : [];
  };
  return [...warning(collected, 'deleted'), ...warning(orphaned, 'left without an owner')];
}

/** Returns a warning for each object that stays. */
export async function executeRemoval(client: Client, plan: RemovalPlan): Promise<Problem[]> {
  const { allowDataLoss, isCarried, deleted, collected, orphaned, shared, kept } = plan;
  // The plan's manager still has lists from before these patches, in which the dependents have their owners.
  const manager = managerFor(client, { allowDataLoss });
  const going = new Set([...deleted, ...collected].map(uidOf));
  await allOrProblems(
    [...orphaned, ...shared].map(async ({ resource, object }) => {
      // The plan's copy lacks long annotations.
      const live = await client.get(resource, object.metadata, { metadataOnly: true });
      if (live) await manager.patch(resource, live, orphaningPatch(live, going), UNVALIDATED);
    }),
  );

  // Dependents lose their finalizers before any owner is deleted, or the garbage collector would set those off.
  const dependents = deleted.filter(
    ({ object: { metadata } }) => metadata.finalizers?.length && metadata.ownerReferences?.length,
  );
  await allOrProblems(
    dependents.map(({ resource, object }) => {
      const patch = joinPatches(withoutFinalizers(object), { metadata: { ownerReferences: null } });
      return manager.patch(resource, object, patch, UNVALIDATED);
    }),
  );
  const refusals = await allOrProblems(
    deleted.map(async (item) => {
      const patchFirst = joinPatches(item.pause?.beforeDeletion ?? {}, withoutFinalizers(item.object));
      const deletion = await manager.delete(candidate(item), { patchFirst });
      if (deletion.state !== 'kept') return [];
      return [problemWith(item, deletion.reason.code, `is kept, since ${deletion.reason.message}`)];
    }),
  );

  const unsaved = orphaned
    .filter((item) => !isCarried(item.object) && !kept.has(uidOf(item)))
    .map((item) => problemWith(item, 'NotSaved', 'was not saved, so it is left without its owner'));
  return [...kept.values(), ...refusals.flat(), ...unsaved];
}

function withoutFinalizers({ metadata }: KubeObject): JsonObject {
  return { metadata: { finalizers: metadata.finalizers?.includes(CLAIM_PROTECTION) ? [CLAIM_PROTECTION] : null } };
}
