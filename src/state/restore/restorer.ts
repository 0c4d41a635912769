// Carries out a restore. Every step can be repeated, and no object is resumed until all of them are verified.

import { allOrProblems } from '../../base/async.ts';
import { groupBy, listSome } from '../../base/collections.ts';
import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import { ConflictError, ensureNamespace, type ResourceManager } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import { formatPath } from '../../objects/data/path.ts';
import type { JsonObject } from '../../objects/data/values.ts';
import { diffValues, type Difference } from '../../objects/diff.ts';
import { isTokenSecret } from '../../objects/exported.ts';
import { isBuiltInGroup, kindKey } from '../../objects/identity.ts';
import { annotating, joinPatches, mergePatch } from '../../objects/merging/merge-patch.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import {
  isRestoredFrom,
  keyIn,
  MOVING_ANNOTATION,
  ownerKeyOf,
  PAUSED_BEFORE,
  problemWith,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
  type Checkpoint,
} from '../checkpoint.ts';
import { isPausedByUs, unsavedPartsOf, withoutAssignedFields } from '../save/entry.ts';
import { TextPool } from '../text-pool.ts';
import { managerFor, UNVALIDATED, uploadLimiter } from '../writes.ts';
import { adoptOrphan } from './orphans.ts';
import { planRestore, type RestoreItem, type RestorePlan } from './plan.ts';
import { ownersPatch, unmetFields, withNewUids, withoutStatus } from './relocate.ts';
import { waitForAccount, waitForToken } from './tokens.ts';

export interface RestoreOptions {
  readonly namespace: string;
  readonly allowIncomplete: boolean;
  /** Stops after the plan, for which every new object then gets a dry run. */
  readonly dryRun: boolean;
  /** Called before the first write. */
  readonly onPlan: (plan: RestorePlan) => Promise<void>;
}

/** Creates the checkpoint's objects paused, gives them their state, verifies them, and resumes them. */
export async function restoreCheckpoint(
  client: Client,
  checkpoint: Checkpoint,
  { dryRun, onPlan, ...options }: RestoreOptions,
): Promise<void> {
  const plan = await planRestore(client, checkpoint, { ...options, purpose: 'restore', dryRunsAll: dryRun });
  await onPlan(plan);
  if (dryRun) return;
  try {
    const restorer = new Restorer(client, plan);
    await restorer.write();
    await restorer.resume();
  } catch (error) {
    throw new TrueupError([
      ...problemsOf(error),
      { code: 'Unfinished', message: 'the restore is not finished', hint: 'running the command again resumes it' },
    ]);
  }
}

export class Restorer {
  readonly #client: Client;
  readonly #plan: RestorePlan;
  readonly #manager: ResourceManager;
  /** Honours no protection: giving a new object its state is part of creating it, and it may have been saved protected. */
  readonly #creator: ResourceManager;
  /** By key: each object's metadata, as it was last seen. */
  readonly #live = new Map<string, KubeObject>();

  constructor(client: Client, plan: RestorePlan) {
    this.#client = client;
    this.#plan = plan;
    this.#manager = managerFor(client);
    this.#creator = managerFor(client, { protectable: [] });
    for (const { key, live } of plan.items) if (live) this.#live.set(key, live);
  }

  /** Writes and verifies every object, and leaves it paused. */
  async write(): Promise<void> {
    const { purpose, newNamespaces, items, orphans } = this.#plan;
    await Promise.all(newNamespaces.map((namespace) => ensureNamespace(this.#client, { namespace })));
    const due = items.filter(({ action }) => action !== 'unchanged');
    const upload = uploadLimiter();
    for (const stage of inStages(due, items))
      await allOrProblems(stage.map((item) => upload(item.object, () => this.#put(item))));
    const restored = items.filter(
      ({ action, live }) => action !== 'unchanged' || live?.metadata.annotations?.[RESTORED_ANNOTATION] !== undefined,
    );
    // Once an earlier run has resumed an object, its operator may have changed the others that were restored.
    const isUntouched = !items.some(({ action, entry }) => action === 'unchanged' && entry.isSelected);
    const uidAt = (key: string): string | undefined => this.#live.get(key)?.metadata.uid;
    await allOrProblems(
      orphans.map(async (orphan) => this.#live.set(orphan.key, await adoptOrphan(this.#manager, orphan, uidAt))),
    );
    // An abort also hands back the owners that an object has gained at the destination.
    await allOrProblems((purpose === 'hand-back' ? items : restored).map((item) => this.#linkOwners(item)));
    await allOrProblems(restored.map(({ object }) => waitForToken(this.#client, object)));
    await this.#verify(isUntouched ? restored : due);
  }

  async resume(): Promise<void> {
    const now = this.#client.clock.now();
    const resuming = this.#plan.items.map(async (item) => {
      const object = this.#live.get(item.key);
      if (object?.metadata.annotations?.[RESTORING_ANNOTATION] === undefined) return;
      const release = isPausedByUs(object) ? item.rule.pause?.release(now) : undefined;
      // The object may be the paused original of an earlier move, and then has that move's mark too.
      const unmarked = annotating({ [RESTORING_ANNOTATION]: null, [MOVING_ANNOTATION]: null });
      await this.#managerOf(item).patch(item.resource, object, joinPatches(release ?? {}, unmarked), UNVALIDATED);
    });
    await allOrProblems(resuming);
  }

  #managerOf({ live }: RestoreItem): ResourceManager {
    return !live || isRestoredFrom(live, this.#plan.checkpoint.id) ? this.#creator : this.#manager;
  }

  #ownersOf({ entry }: RestoreItem): { references: OwnerReference[]; uids: Map<string, string> } {
    const uids = new Map<string, string>();
    const references = (entry.owners ?? []).flatMap((owner) => {
      const key = ownerKeyOf(owner);
      const uid = this.#live.get(key)?.metadata.uid ?? this.#plan.externalOwners.get(key);
      if (uid) uids.set(owner.uid, uid);
      const { namespace: _, ...reference } = owner;
      return uid ? { ...reference, uid } : [];
    });
    return { references, uids };
  }

  /** A merge patch that marks the object as restored, and pauses it. One that was saved paused will not be resumed. */
  #marksFor({ object, rule: { pause }, resource }: RestoreItem): JsonObject {
    const restored = annotating({ [RESTORED_ANNOTATION]: this.#plan.checkpoint.id });
    if (!pause && !(object.status !== undefined && resource.hasStatus)) return restored;
    const wasPaused = pause?.isOn(object) ?? false;
    const mark = this.#plan.checkpoint.name + (wasPaused ? PAUSED_BEFORE : '');
    const pausing = wasPaused ? undefined : pause?.atCreation(this.#client.clock.now());
    return joinPatches(restored, annotating({ [RESTORING_ANNOTATION]: mark }), pausing ?? {});
  }

  async #put(item: RestoreItem): Promise<void> {
    const { key, action, resource, rule, live } = item;
    const manager = this.#managerOf(item);
    const { references, uids } = this.#ownersOf(item);
    const wanted = withNewUids(item.object, uids);
    const content = mergePatch(resource.hasStatus ? withoutStatus(wanted) : wanted, {
      metadata: { ownerReferences: references.length > 0 ? references : null },
    });
    let object: KubeObject;
    if (!live) {
      await waitForAccount(this.#client, wanted);
      object = await this.#create(resource, mergePatch(content, this.#marksFor(item)) as KubeObject);
    } else if (action === 'overwrite') {
      const pause = rule.pause?.isOn(live) ? rule.pause.atCreation(this.#client.clock.now()) : {};
      const changed = mergePatch(content, joinPatches(pause, unsavedPartsOf(live))) as KubeObject;
      object = await manager.update(resource, live, changed, UNVALIDATED);
    } else {
      const isMarked = isRestoredFrom(live, this.#plan.checkpoint.id);
      object = isMarked ? live : await manager.patch(resource, live, this.#marksFor(item), UNVALIDATED);
    }
    this.#live.set(key, object);
    if (wanted.status === undefined || (!resource.hasStatus && action !== 'finish')) return;

    // The status fields that the policy does not save keep the destination's values.
    const status = rule.status ? mergePatch(live?.status, wanted.status) : wanted.status;
    // Unlike an update, this patch does not conflict with an operator that is adding its finalizer.
    const stored = await manager.patch(resource, object, [{ op: 'add', path: '/status', value: status }], {
      fieldValidation: 'Ignore',
      subresource: resource.hasStatus ? 'status' : undefined,
    });
    const lost = diffValues(stored.status, wanted.status, ['status']).filter(
      ({ after }) => after !== undefined && after !== null,
    );
    if (lost.length > 0) throw new TrueupError(notKept(item, lost));
  }

  async #create(resource: Resource, object: KubeObject): Promise<KubeObject> {
    try {
      return await this.#creator.create(resource, object, UNVALIDATED);
    } catch (error) {
      // The name may be taken by our own request, which was repeated because its answer was lost.
      const live =
        error instanceof ConflictError && (await this.#client.get(resource, object.metadata, { metadataOnly: true }));
      if (live && isRestoredFrom(live, this.#plan.checkpoint.id)) return live;
      throw error;
    }
  }

  /** Adds the references to owners that were created after the object. */
  async #linkOwners(item: RestoreItem): Promise<void> {
    const object = this.#live.get(item.key) as KubeObject;
    const { references, uids } = this.#ownersOf(item);
    const patch = ownersPatch(object, references, uids);
    if (patch.metadata) await this.#managerOf(item).patch(item.resource, object, patch, UNVALIDATED);
  }

  /** A webhook, or another version of a CRD, may have changed or dropped something. */
  async #verify(items: readonly RestoreItem[]): Promise<void> {
    const pool = new TextPool(this.#plan.checkpoint.entries);
    const checks = [...groupBy(items, ({ resource }) => resource)].map(async ([resource, some]) => {
      const list = await pool.list(this.#client, resource, this.#plan);
      const stored = new Map(list.map((object) => [keyIn(this.#plan.namespace, object), object]));
      return some.flatMap((item): Problem[] => {
        const live = stored.get(item.key);
        if (!live || live.metadata.deletionTimestamp)
          return [problemWith(item, 'VerificationFailed', 'has been deleted since it was restored')];
        const wanted = withoutStatus(withNewUids(item.object, this.#ownersOf(item).uids));
        const { pause } = item.rule;
        if (pause && item.action !== 'unchanged' && !pause.isOn(live))
          return [problemWith(item, 'VerificationFailed', 'has not stayed paused')];
        const unpaused = pause && isPausedByUs(live) ? (mergePatch(wanted, pause.cleanup, true) as KubeObject) : wanted;
        const lost = item.keepsSpec
          ? []
          : unmetFields(unpaused, isTokenSecret(live) ? withoutAssignedFields(live) : live);
        return lost.length > 0 ? [notKept(item, lost)] : [];
      });
    });
    const problems = (await Promise.all(checks)).flat();
    if (problems.length > 0)
      throw new TrueupError([...problems, { code: 'Unfinished', message: 'nothing has been resumed' }]);
  }
}

/** Other objects need these to exist. */
const FIRST_KINDS = ['Namespace', 'ServiceAccount'];

/**
 * First the objects that are referred to, then the selected ones, and then their dependents, which thus get their
 * owners' UIDs without a second write. If an owner has no pause, its dependents must be there before it is.
 */
function inStages(due: readonly RestoreItem[], all: readonly RestoreItem[]): RestoreItem[][] {
  const referenced = new Set(all.flatMap(({ entry }) => entry.references ?? []));
  const pauses = new Map(all.map(({ key, rule }) => [key, rule.pause !== undefined]));
  const stages = groupBy(due, ({ key, resource, entry: { owners = [], isSelected } }) => {
    if (FIRST_KINDS.includes(kindKey(resource))) return kindKey(resource);
    if (referenced.has(key) || !(isSelected || owners.every((owner) => pauses.get(ownerKeyOf(owner)) ?? true)))
      return isBuiltInGroup(resource.group) ? 'early built-in' : 'early custom';
    return isSelected ? 'selected' : 'late';
  });
  return [...FIRST_KINDS, 'early built-in', 'early custom', 'selected', 'late'].map((stage) => stages.get(stage) ?? []);
}

function notKept(item: RestoreItem, lost: readonly Difference[]): Problem {
  const message = `the cluster has not kept ${listSome(lost.map(({ path }) => formatPath(path)))}`;
  return problemWith(item, 'VerificationFailed', message, 'check that its CRD is the same version');
}
