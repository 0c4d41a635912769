// What restoring a checkpoint would do. It reads the destination, and writes nothing.

import { groupBy, listSome, plural } from '../../base/collections.ts';
import { describeRef, problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Change } from '../../engine/model/changes.ts';

import { plant } from '../../engine/resource/verbatim.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import { NAMESPACES, type Resource } from '../../kube/resource.ts';
import { namespaceUid } from '../../kube/uids.ts';
import { diffObjects } from '../../objects/diff.ts';
import { joinApiVersion, kindKeyOf, parseRefKey, refOf, refTo } from '../../objects/identity.ts';
import { formatPath, valuesAt } from '../../objects/data/path.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import {
  localKeyOf,
  localKey,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
  type Checkpoint,
  type CheckpointEntry,
} from '../checkpoint.ts';
import { compileStateRule, type StateRule } from '../policy/rules.ts';
import { readNamespace } from '../save/snapshot.ts';
import { savedContentOf } from '../save/entry.ts';
import { missingReferenceProblems } from '../save/save.ts';
import { relocated, unmetFields, withNewUids, withoutStatus } from './relocate.ts';

export interface RestoreItem {
  /**
   * - `finish`: an earlier run has created it, or it is waiting for its state.
   * - `overwrite`: it is the paused original, to which newer state is being handed back.
   */
  readonly action: 'create' | 'finish' | 'overwrite' | 'unchanged';
  readonly key: string;
  readonly resource: Resource;
  readonly rule: StateRule;
  readonly entry: CheckpointEntry;
  readonly object: KubeObject;
  readonly live: KubeObject | undefined;
  /** Its spec is the destination's own, and only the status is restored. */
  readonly keepsSpec?: boolean;
}

export interface RestorePlan {
  readonly checkpoint: Checkpoint;
  readonly namespace: string;
  readonly createsNamespace: boolean;
  readonly items: readonly RestoreItem[];
  /** The UIDs of owners that are not in the checkpoint, but are in the destination. By key. */
  readonly externalOwners: ReadonlyMap<string, string>;
  readonly changes: readonly Change[];
  readonly warnings: readonly Problem[];
}

export interface RestoreOptions {
  readonly namespace: string;
  readonly allowIncomplete?: boolean | undefined;
  /** Every new object gets a dry run, and not only one of each kind. */
  readonly dryRunsAll?: boolean | undefined;
  /** What differs is replaced. */
  readonly overwrites?: boolean;
  /** An object that is there and is not paused would be active on both sides. */
  readonly isMove?: boolean;
}

export async function planRestore(
  client: Client,
  checkpoint: Checkpoint,
  options: RestoreOptions,
): Promise<RestorePlan> {
  const { namespace } = options;
  const missing = missingReferenceProblems(checkpoint);
  if (missing.length > 0 && !options.allowIncomplete)
    throw new TrueupError([
      ...missing,
      {
        message: 'the checkpoint is incomplete',
        hint: '`trueup state list` shows its other revisions; --allow-incomplete restores it as it is',
      },
    ]);
  const [discovery, home] = await Promise.all([discover(client), readNamespace(client, namespace)]);
  const createsNamespace = home === 'missing';

  const kinds = await readKinds(client, discovery, checkpoint, createsNamespace ? undefined : namespace);
  const liveAt = (key: string): KubeObject | undefined => kinds.find(({ live }) => live.has(key))?.live.get(key);
  const problems: Problem[] = [];
  const items = kinds.flatMap(({ resource, rule, entries, live: all }) =>
    entries.flatMap((entry): RestoreItem[] => {
      const key = localKeyOf(entry.object);
      const owners = (entry.owners ?? []).flatMap((owner) => [
        [owner.uid, liveAt(localKey(owner, owner.name))?.metadata.uid ?? owner.uid] as const,
      ]);
      const candidate = {
        key,
        resource,
        rule,
        entry,
        object: relocated(entry, rule, checkpoint.namespace, namespace),
        live: all.get(key),
      };
      const decision = decideAction(candidate, new Map(owners), checkpoint, options);
      if ('action' in decision) return [{ ...candidate, ...decision }];
      problems.push({ object: refOf(candidate.object), ...decision });
      return [];
    }),
  );
  if (problems.length === 0 && !createsNamespace)
    problems.push(...(await dryRun(client, items, options.dryRunsAll ?? false)));
  if (problems.length > 0) throw new TrueupError([...problems, { message: 'nothing was written' }]);

  const { externalOwners, warnings } = await findExternalOwners(client, discovery, checkpoint, items, namespace);
  const unpaused = kinds.filter(
    ({ rule }) =>
      !rule.pause &&
      !rule.policy.isIncidental &&
      items.some((item) => item.rule === rule && item.action !== 'unchanged' && item.object.status !== undefined),
  );
  for (const { rule } of unpaused)
    warnings.push({
      message: `${rule.policy.kind} has no pause, so a controller may see an object before its state`,
      hint: 'stop the operator first, or give the kind a pause in --policy',
    });
  const isBesideOriginal =
    !options.isMove &&
    !options.overwrites &&
    namespace !== checkpoint.namespace &&
    checkpoint.namespaceUid !== undefined &&
    checkpoint.namespaceUid === (await namespaceUid(client, checkpoint.namespace));
  if (isBesideOriginal)
    warnings.push({
      message: `the namespace that was saved is still in this cluster, so each copy and its original stand for the same thing outside it`,
      hint: "deleting either sets off the operator's clean-up of that; `trueup state move` leaves only one active",
    });
  const changes = items.map(changeOf);
  if (createsNamespace)
    changes.unshift({ action: 'create', object: refTo(NAMESPACES, { name: namespace }), fields: [], notes: [] });
  return {
    checkpoint,
    namespace,
    createsNamespace,
    items,
    externalOwners,
    changes,
    warnings: [...missing, ...warnings],
  };
}

async function readKinds(client: Client, discovery: Discovery, checkpoint: Checkpoint, namespace: string | undefined) {
  const groups = [
    ...groupBy(checkpoint.entries.values(), ({ object }) => `${object.apiVersion} ${object.kind}`).values(),
  ].map((entries) => {
    const { apiVersion, kind } = (entries[0] as CheckpointEntry).object;
    const key = kindKeyOf({ apiVersion, kind });
    return {
      key,
      apiVersion,
      entries,
      resource: discovery.versionsOf(key).find((item) => joinApiVersion(item) === apiVersion && item.namespaced),
    };
  });
  const unserved = groups.filter(({ resource }) => !resource);
  if (unserved.length > 0)
    throw new TrueupError(
      unserved.map(({ key, apiVersion }) => ({
        message: `the cluster does not serve ${key} in ${apiVersion}`,
        hint: 'install its CRD first',
      })),
    );
  return Promise.all(
    groups.map(async ({ key, entries, resource }) => {
      const rule = await compileStateRule(
        checkpoint.kinds.find(({ kind }) => kind === key) ?? { kind: key, isIncidental: true },
      );
      const { items = [] } = namespace && resource ? await client.list(resource, { namespace }) : {};
      return {
        resource: resource as Resource,
        rule,
        entries,
        live: new Map(items.map((object) => [localKeyOf(object), object])),
      };
    }),
  );
}

function decideAction(
  { object, live, rule, entry }: Omit<RestoreItem, 'action'>,
  uids: ReadonlyMap<string, string>,
  checkpoint: Checkpoint,
  { overwrites, isMove }: RestoreOptions,
): Pick<RestoreItem, 'action' | 'keepsSpec'> | Pick<Problem, 'message' | 'hint'> {
  if (!live) return { action: 'create' };
  if (live.metadata.deletionTimestamp) return { message: 'exists, and is being deleted' };
  const { annotations = {} } = live.metadata;
  // Once it has been resumed, it is its operator's to change.
  if (annotations[RESTORED_ANNOTATION] === checkpoint.id)
    return { action: annotations[RESTORING_ANNOTATION] === undefined ? 'unchanged' : 'finish' };

  const { pause, purpose } = rule;
  const there = relocated({ ...entry, object: savedContentOf(live, rule) }, rule, '', live.metadata.namespace ?? '');
  const wanted = withNewUids(object, uids);
  const isBlank = there.status === undefined && wanted.status !== undefined;
  const isPaused = pause?.isOn(live) ?? false;
  if (isBlank && isPaused && purpose && equal(valuesAt(live, purpose), valuesAt(wanted, purpose)))
    return { action: 'finish', keepsSpec: true };
  if (overwrites) return { action: diffObjects(there, wanted).length > 0 ? 'overwrite' : 'unchanged' };
  const differences = unmetFields(isBlank ? withoutStatus(wanted) : wanted, there);
  if (differences.length > 0)
    return {
      message: `exists, and differs in ${listSome(differences.map(({ path }) => formatPath(path)))}`,
      hint: 'remove it, or restore to another namespace',
    };
  if (isMove && pause && !isPaused)
    return { message: 'exists, and is not paused, so it would be active on both sides' };
  return { action: isBlank || (isMove && isPaused) ? 'finish' : 'unchanged' };
}

async function dryRun(client: Client, items: readonly RestoreItem[], isThorough: boolean): Promise<Problem[]> {
  const fresh = groupBy(
    items.filter(({ action }) => action === 'create'),
    ({ resource }) => resource,
  );
  const tried = [...fresh.values()].flatMap((some) => (isThorough ? some : some.slice(0, 1)));
  const refusals = tried.map(({ resource, object }) =>
    plant(client, { resource, object }, () => false, true).then(() => [], problemsOf),
  );
  return (await Promise.all(refusals)).flat();
}

/** An old UID must never be written: the garbage collector would delete the object for want of that owner. */
async function findExternalOwners(
  client: Client,
  discovery: Discovery,
  { entries }: Checkpoint,
  items: readonly RestoreItem[],
  namespace: string,
) {
  const owned = items.flatMap(({ entry, action }) => (action === 'unchanged' ? [] : (entry.owners ?? [])));
  const [externalOwners, warnings] = [new Map<string, string>(), [] as Problem[]];
  const byKey = [...groupBy(owned, (owner) => localKey(owner, owner.name))].filter(([key]) => !entries.has(key));
  await Promise.all(
    byKey.map(async ([key, references]) => {
      const [resource] = discovery.versionsOf(key.split('/', 1)[0] ?? '');
      const owner =
        resource &&
        (await client
          .get(resource, { namespace, name: parseRefKey(key).name }, { metadataOnly: true })
          .catch(tolerate(403)));
      if (owner?.metadata.uid && !owner.metadata.deletionTimestamp) externalOwners.set(key, owner.metadata.uid);
      else
        warnings.push({
          message: `${describeRef(parseRefKey(key))} owned ${plural(references.length, 'object')}, and is neither in the checkpoint nor here, so it owns nothing now`,
        });
    }),
  );
  return { externalOwners, warnings };
}

function changeOf({ action, object }: RestoreItem): Change {
  const note =
    action === 'finish'
      ? 'it is waiting for its state'
      : action === 'create' && object.status !== undefined && 'with its status';
  return {
    action: action === 'finish' || action === 'overwrite' ? 'update' : action,
    object: refOf(object),
    fields: [],
    notes: note ? [note] : [],
  };
}
