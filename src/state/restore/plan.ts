// Plans the restore of a checkpoint. It reads the destination, and writes nothing.

import { groupBy, listSome, plural, sortedUnique } from '../../base/collections.ts';
import { describeRef, failOn, problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Change } from '../../engine/index.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import { NAMESPACES, type Resource } from '../../kube/resource.ts';
import { namespaceUid } from '../../kube/uids.ts';
import { formatPath, valuesAt } from '../../objects/data/path.ts';
import { equal } from '../../objects/data/values.ts';
import { diffObjects } from '../../objects/diff.ts';
import { isTokenSecret } from '../../objects/exported.ts';
import { joinApiVersion, keyFor, kindKey, kindKeyOf, parseRefKey, refOf, refTo } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import {
  entryKeyOf,
  isClusterWide,
  isRestoredFrom,
  keyIn,
  ownerKeyOf,
  problemWith,
  RESTORING_ANNOTATION,
  type Checkpoint,
  type CheckpointEntry,
} from '../checkpoint.ts';
import { compileStateRule, type StateRule } from '../policy/rules.ts';
import { savedContentOf } from '../save/entry.ts';
import { readNamespace } from '../save/reader.ts';
import { missingReferenceProblems } from '../save/save.ts';
import { TextPool } from '../text-pool.ts';
import { managerFor, protectionProblems, uploadLimiter } from '../writes.ts';
import { findOrphans, type Orphan } from './orphans.ts';
import { checkRelocatable, newOwnerUids, relocated, unmetFields, withNewUids, withoutStatus } from './relocate.ts';

export interface RestoreItem {
  /**
   * - `finish`: the object exists, and has yet to be given its state or to be resumed.
   * - `overwrite`: the object is the paused original, to which an abort hands newer state back.
   */
  readonly action: 'create' | 'finish' | 'overwrite' | 'unchanged';
  readonly key: string;
  readonly resource: Resource;
  readonly rule: StateRule;
  readonly entry: CheckpointEntry;
  readonly object: KubeObject;
  readonly live: KubeObject | undefined;
  /** The live object's spec stays as it is, and only the status is restored. */
  readonly keepsSpec?: boolean;
}

export interface RestorePlan {
  readonly purpose: RestorePurpose;
  readonly checkpoint: Checkpoint;
  readonly namespace: string;
  /** The namespace that is listed. It is empty for the whole cluster. */
  readonly scope: string;
  /** The namespaces that are needed, and are neither in the destination nor in the checkpoint. */
  readonly newNamespaces: readonly string[];
  readonly items: readonly RestoreItem[];
  readonly orphans: readonly Orphan[];
  /** The UIDs of owners that are not in the checkpoint, but are in the destination. By key. */
  readonly externalOwners: ReadonlyMap<string, string>;
  readonly changes: readonly Change[];
  readonly warnings: readonly Problem[];
}

/**
 * - `restore`: an object that exists and differs is an error.
 * - `move`: so is one that exists and is not paused, since it would be active on both sides.
 * - `hand-back`: an abort overwrites the objects that differ.
 */
type RestorePurpose = 'restore' | 'move' | 'hand-back';

export interface RestorePlanOptions {
  readonly purpose: RestorePurpose;
  readonly namespace: string;
  readonly allowIncomplete?: boolean | undefined;
  /** Every new object gets a dry run, and not only one of each kind. */
  readonly dryRunsAll?: boolean | undefined;
}

const INCOMPLETE: Problem = {
  code: 'IncompleteCheckpoint',
  message: 'the checkpoint is incomplete',
  hint: '`trueup state list` shows its other revisions',
};

export async function planRestore(
  client: Client,
  checkpoint: Checkpoint,
  options: RestorePlanOptions,
): Promise<RestorePlan> {
  const { purpose, namespace } = options;
  const missing = missingReferenceProblems(checkpoint);
  if (missing.length > 0 && !options.allowIncomplete) throw new TrueupError([...missing, INCOMPLETE]);
  checkRelocatable(checkpoint, checkpoint.namespace, namespace);
  const scope = isClusterWide(checkpoint) ? '' : namespace;
  const [discovery, absent] = await Promise.all([discover(client), absentNamespaces(client, checkpoint, namespace)]);
  const served = servedKinds(discovery, checkpoint);

  const isEmpty = absent.has(scope);
  const keys = new Set(checkpoint.entries.keys());
  const pool = new TextPool(checkpoint.entries);
  const [lists, { orphans, warnings: leftOrphans }] = await Promise.all([
    Promise.all(served.map(async ({ resource }) => (isEmpty ? [] : pool.list(client, resource, { scope, namespace })))),
    isEmpty ? { orphans: [], warnings: [] } : findOrphans(client, { discovery, namespace, scope, keys }),
  ]);
  const liveByKey = new Map(lists.flat().map((object) => [keyIn(namespace, object), object]));
  const orphansByKey = new Map(orphans.map((orphan) => [orphan.key, orphan]));
  const kinds = await Promise.all(served.map(async (kind) => ({ ...kind, rule: await compileStateRule(kind.policy) })));
  const problems: Problem[] = [];
  const items = kinds.flatMap(({ resource, rule, entries }) =>
    entries.flatMap((entry): RestoreItem[] => {
      const key = entryKeyOf(entry);
      const object = relocated(entry, rule, checkpoint.namespace, namespace);
      const candidate = { key, resource, rule, entry, object, live: liveByKey.get(key) };
      const uids = newOwnerUids(entry, (owner) => liveByKey.get(owner)?.metadata.uid);
      // An orphan's labels may still hold the UID that its owner had here.
      for (const former of orphansByKey.get(key)?.owners ?? [])
        for (const owner of entry.owners?.filter((saved) => ownerKeyOf(saved) === former.key) ?? [])
          uids.set(former.reference.uid, uids.get(owner.uid) ?? owner.uid);
      const decision = decideAction(candidate, uids, checkpoint, purpose);
      if ('action' in decision) return [{ ...candidate, ...decision }];
      problems.push({ object: refOf(object), ...decision });
      return [];
    }),
  );
  // A restore may always finish what it has created.
  const changed = items.flatMap(({ action, live }) =>
    live && action !== 'unchanged' && !isRestoredFrom(live, checkpoint.id) ? { object: live } : [],
  );
  problems.push(...(await protectionProblems(client, changed)));
  const checkable = items.filter(({ object }) => !absent.has(object.metadata.namespace ?? ''));
  if (problems.length === 0) problems.push(...(await dryRun(client, checkable, options.dryRunsAll ?? false)));
  if (problems.length > 0) throw new TrueupError([...problems, { code: 'Unfinished', message: 'nothing was written' }]);

  const { externalOwners, warnings: unowned } = await findExternalOwners(
    client,
    discovery,
    checkpoint,
    items,
    namespace,
  );
  const warnings = [...missing, ...unowned, ...leftOrphans, ...reissueWarnings(items)];
  // A move gives its own warning of a kind with no pause.
  if (purpose === 'restore')
    warnings.push(...noPauseWarnings(items), ...(await originalWarnings(client, checkpoint, namespace)));
  const newNamespaces = [...absent].filter((name) => !keys.has(keyFor('Namespace', '', name)));
  const changes = [
    ...newNamespaces.map((name): Change => ({
      action: 'create',
      object: refTo(NAMESPACES, { name }),
      fields: [],
      notes: [],
    })),
    ...items.filter(({ key }) => !orphansByKey.has(key)).map(changeOf),
    ...orphans.map(adoptionOf),
  ];
  return { purpose, checkpoint, namespace, scope, newNamespaces, items, orphans, externalOwners, changes, warnings };
}

/** Those of the objects' namespaces that the destination lacks. Throws if one is being deleted. */
async function absentNamespaces(client: Client, { entries }: Checkpoint, namespace: string): Promise<Set<string>> {
  const names = sortedUnique(
    [...entries.values()].map(({ object }) => object.metadata.namespace ?? ''),
    [namespace],
  ).filter(Boolean);
  const found = await Promise.all(names.map((name) => readNamespace(client, name)));
  return new Set(names.filter((_, index) => found[index] === 'missing'));
}

function reissueWarnings(items: readonly RestoreItem[]): Problem[] {
  const message = 'gets a new token from this cluster, so anything that has a copy of the old token needs the new one';
  return items
    .filter(({ action, object }) => action === 'create' && isTokenSecret(object))
    .map((item) => problemWith(item, 'Reissued', message));
}

function noPauseWarnings(items: readonly RestoreItem[]): Problem[] {
  const withState = items.filter(({ action, object }) => action !== 'unchanged' && object.status !== undefined);
  return [...new Set(withState.map(({ rule }) => rule))]
    .filter(({ pause }) => !pause)
    .map(({ policy }) => ({
      code: 'NoPause',
      message: `${policy.kind} has no pause, so a controller may see an object before its state`,
      hint: 'stop the operator first, or give the kind a pause in the policy',
    }));
}

/** Warns if the checkpoint is restored beside the namespace that it was taken of. */
async function originalWarnings(client: Client, saved: Checkpoint, namespace: string): Promise<Problem[]> {
  if (namespace === saved.namespace || saved.namespaceUid === undefined) return [];
  if (saved.namespaceUid !== (await namespaceUid(client, saved.namespace))) return [];
  return [
    {
      code: 'ActiveOnBothSides',
      message: `the namespace that was saved is still in this cluster, so each copy and its original manage the same external resource`,
      hint: 'deleting either one makes the operator clean up that external resource; `trueup state move` leaves only one active',
    },
  ];
}

/** The checkpoint's entries by kind. Throws unless the cluster serves each kind as it was saved. */
export function servedKinds(discovery: Discovery, checkpoint: Checkpoint) {
  const byVersion = groupBy(checkpoint.entries.values(), ({ object }) => `${object.apiVersion} ${object.kind}`);
  const unserved: Problem[] = [];
  const served = [...byVersion.values()].flatMap((entries) => {
    const { object } = entries[0] as CheckpointEntry;
    const kind = kindKeyOf(object);
    const policy = checkpoint.kinds.find((saved) => saved.kind === kind) ?? { kind, isIncidental: true };
    const resource = discovery.versionsOf(kind).find((version) => joinApiVersion(version) === object.apiVersion);
    if (resource?.namespaced === !policy.isClusterScoped) return { policy, entries, resource };
    const message = `the cluster does not serve ${kind} in ${object.apiVersion}${resource ? ' with the scope that it had' : ''}`;
    unserved.push({ code: 'UnknownKind', message, hint: 'install its CRD first' });
    return [];
  });
  failOn(unserved);
  return served;
}

function decideAction(
  { object, live, rule, entry }: Omit<RestoreItem, 'action'>,
  uids: ReadonlyMap<string, string>,
  checkpoint: Checkpoint,
  purpose: RestorePurpose,
): Pick<RestoreItem, 'action' | 'keepsSpec'> | Problem {
  if (!live) return { action: 'create' };
  if (live.metadata.deletionTimestamp) return { code: 'Terminating', message: 'exists, and is being deleted' };
  const { annotations = {} } = live.metadata;
  // Once an earlier run has resumed the object, its operator may have changed it.
  if (isRestoredFrom(live, checkpoint.id))
    return { action: annotations[RESTORING_ANNOTATION] === undefined ? 'unchanged' : 'finish' };

  const { pause, discriminator } = rule;
  const isMove = purpose === 'move';
  const { namespace = '' } = live.metadata;
  const content = relocated({ ...entry, object: savedContentOf(live, rule) }, rule, namespace, namespace);
  const [found, wanted] = [withNewUids(content, uids), withNewUids(object, uids)];
  const isBlank = found.status === undefined && wanted.status !== undefined;
  const isPaused = pause?.isOn(live) ?? false;
  if (isBlank && isPaused && discriminator && equal(valuesAt(live, discriminator), valuesAt(wanted, discriminator)))
    return { action: 'finish', keepsSpec: true };
  if (purpose === 'hand-back') return { action: diffObjects(found, wanted).length > 0 ? 'overwrite' : 'unchanged' };
  const differences = unmetFields(isBlank ? withoutStatus(wanted) : wanted, found);
  if (differences.length > 0)
    return {
      code: 'AlreadyExists',
      message: `exists, and differs in ${listSome(differences.map(({ path }) => formatPath(path)))}`,
      hint: isClusterWide(checkpoint) ? 'remove it' : 'remove it, or restore to another namespace',
    };
  if (isMove && pause && !isPaused)
    return { code: 'ActiveOnBothSides', message: 'exists, and is not paused, so it would be active on both sides' };
  return { action: isBlank || (isMove && isPaused) ? 'finish' : 'unchanged' };
}

async function dryRun(client: Client, items: readonly RestoreItem[], triesAll: boolean): Promise<Problem[]> {
  const fresh = groupBy(
    items.filter(({ action }) => action === 'create'),
    ({ resource }) => resource,
  );
  const tried = [...fresh.values()].flatMap((some) => (triesAll ? some : some.slice(0, 1)));
  const [manager, upload] = [managerFor(client), uploadLimiter()];
  const rejections = tried.map(({ resource, object }) =>
    upload(object, () => manager.create(resource, object, { dryRun: true, metadataOnly: true })).then(
      () => [],
      problemsOf,
    ),
  );
  return (await Promise.all(rejections)).flat();
}

/** Looks up, by name, the owners that are not in the checkpoint. Given a stale UID, the garbage collector would delete. */
async function findExternalOwners(
  client: Client,
  discovery: Discovery,
  { entries }: Checkpoint,
  items: readonly RestoreItem[],
  namespace: string,
) {
  const owned = items.flatMap(({ entry, action }) => (action === 'unchanged' ? [] : (entry.owners ?? [])));
  const [externalOwners, warnings] = [new Map<string, string>(), [] as Problem[]];
  const byKey = [...groupBy(owned, (owner) => ownerKeyOf(owner))].filter(([key]) => !entries.has(key));
  await Promise.all(
    byKey.map(async ([key, references]) => {
      const ref = parseRefKey(key);
      const [resource] = discovery.versionsOf(kindKey(ref));
      const owner =
        resource &&
        (await client
          .get(resource, { ...ref, namespace: ref.namespace || namespace }, { metadataOnly: true })
          .catch(tolerate(403)));
      if (owner?.metadata.uid && !owner.metadata.deletionTimestamp) externalOwners.set(key, owner.metadata.uid);
      else
        warnings.push({
          code: 'MissingReference',
          message: `${describeRef(ref)} owned ${plural(references.length, 'object')}, and is neither in the checkpoint nor here, so it owns nothing now`,
        });
    }),
  );
  return { externalOwners, warnings };
}

function adoptionOf({ object, owners }: Orphan): Change {
  const notes = owners.map(({ reference: { kind, name } }) => `gets back its owner, ${kind} ${name}`);
  return { action: 'update', object: refOf(object), fields: [], notes };
}

function changeOf({ action, object }: RestoreItem): Change {
  const note =
    action === 'finish'
      ? 'its state has not been restored yet'
      : action === 'create' && object.status !== undefined && 'with its status';
  return {
    action: action === 'finish' || action === 'overwrite' ? 'update' : action,
    object: refOf(object),
    fields: [],
    notes: note ? [note] : [],
  };
}
