import { limiter, scoped } from '../base/async.ts';
import { byText, listSome, sortedUnique } from '../base/collections.ts';
import { describeRef, type ObjectRef, type Problem } from '../base/errors.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client } from '../kube/client.ts';
import { discover, type Discovery } from '../kube/discovery.ts';
import { formatPath } from '../objects/data/path.ts';
import { numberAt } from '../objects/data/values.ts';
import { fieldFrom, fieldsOf, isOurEntry, ourEntry, pathOf, stepsOf } from '../objects/fields.ts';
import {
  controllerOf,
  isBuiltInGroup,
  joinApiVersion,
  kindKey,
  kindKeyOf,
  parseRefKey,
  refKey,
  refOf,
} from '../objects/identity.ts';
import { podTemplatePath } from '../objects/pods.ts';
import { hidingFieldsBelow } from '../objects/readiness/hiding.ts';
import { podFailureOf } from '../objects/readiness/pod-failure.ts';
import { statusReaderFor, type StatusReader } from '../objects/readiness/rules.ts';
import { childFinder, type ChildFinder } from '../objects/readiness/workload.ts';
import type { Scrub } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { applySetOwner, isPrunable } from './guards/ownership.ts';
import { checkProtectable, Protection } from './guards/protection.ts';
import { appNotFound, AppNotFoundError, type App } from './model/app.ts';
import type { Revision, RunState } from './model/changes.ts';
import { describeGoneJob, type InventoryEntry } from './model/inventory.ts';
import type { LiveObject } from './model/live-object.ts';
import type { Policy } from './model/policy.ts';
import { findDrift, type RecordedMember } from './plan/fast-path.ts';
import { LabelSearch } from './plan/label-search.ts';
import { DEFAULT_CONCURRENCY } from './plan/planner.ts';
import { lateBindingClasses } from './plan/volume-binding.ts';
import { ControllerLeases } from './record/controller-lease.ts';
import { releaseIn } from './record/fleet-release.ts';
import { undoneRevision } from './record/history.ts';
import { lastRunOf, readApplySetParent, type ApplySetParent } from './record/parent.ts';
import { readSyncRecord } from './record/sync-record.ts';
import type { SyncStatus } from './record/sync-status.ts';
import { Autoscalers, REPLICAS } from './resource/server-side/autoscalers.ts';
import type { Drift } from './resource/server-side/drift.ts';
import { checkSyncStatus } from './sync-report.ts';

/** One object's readiness and drift. */
export interface ObjectStatus {
  readonly object: ObjectRef;
  /** `unknown`: it could not be read. */
  readonly state: 'ready' | 'progressing' | 'failed' | 'terminating' | 'missing' | 'unknown';
  readonly message: string;
  /** It counts as ready only because it is at rest on purpose, such as a paused Deployment. */
  readonly suspended?: true;
  /** How a member differs from what was last applied. */
  readonly drift?: string;
  /** A member that is no longer declared, and was not pruned. */
  readonly kept?: true;
  /** Why it is neither updated nor pruned. Its drift does not count as the app's. */
  readonly protected?: string;
  /** The objects that controllers made for it, down to its Pods. */
  readonly children: readonly ObjectStatus[];
}

/** An app's readiness and drift. */
export interface AppStatus {
  readonly app: string;
  readonly namespace: string;
  readonly lastRun: RunState;
  /** The latest in the history. */
  readonly revision?: Pick<Revision, 'number' | 'release' | 'ready' | 'description' | 'rollout'>;
  /** The revision that the latest one has rolled back automatically. */
  readonly rolledBack?: Pick<Revision, 'number' | 'description'>;
  /** If `trueup sync` has ever run for the app. */
  readonly sync?: SyncStatus & { readonly paused?: string };
  /** Whether every declared member is ready. */
  readonly ready: boolean;
  readonly drifted: boolean;
  readonly objects: readonly ObjectStatus[];
  readonly warnings: readonly Problem[];
}

const NO_INVENTORY = {
  code: 'NoInventory',
  message: 'the app has no inventory, so drift cannot be seen',
  hint: 'the next apply writes one',
};
const WORKLOAD_KINDS = ['Pod', 'ReplicaSet.apps', 'Job.batch'];
/** The kinds that an operator commonly makes for a custom resource. */
const OPERAND_KINDS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'CronJob.batch'];

interface StatusOptions extends Pick<Policy, 'protectable'> {
  readonly signal?: AbortSignal | undefined;
  /** With `skip`, a Job that is gone is taken to have run. */
  readonly missingJobs?: Policy['missingJobs'];
}

interface StatusAndParent {
  readonly status: AppStatus;
  readonly parent: ApplySetParent;
}

/** @internal An app's readiness and drift, from the cluster alone. Writes nothing. */
export function readStatus(client: Client, app: App, options: StatusOptions): Promise<StatusAndParent> {
  return scoped(options.signal, (signal) =>
    computeStatus(client.with({ signal, limit: limiter(DEFAULT_CONCURRENCY) }), app, options),
  );
}

async function computeStatus(
  client: Client,
  app: App,
  { protectable, missingJobs }: StatusOptions,
): Promise<StatusAndParent> {
  checkProtectable(protectable);
  const [discovery, parent, record] = await Promise.all([
    discover(client),
    readApplySetParent(client, app),
    readSyncRecord(client, app).catch(tolerate(403)),
  ]);
  if (!parent) throw new AppNotFoundError([...appNotFound(app).problems, ...(record?.status?.refused?.problems ?? [])]);
  const protection = new Protection(client, protectable ?? record?.status?.protectable, applySetOwner(app));
  const { covers } = await statusReaderFor(parent.readiness);
  const search = new LabelSearch(client, discovery, app, covers);
  await search.cover(parent.scope);
  await search.explainUnserved(parent.scope.kinds);
  const inventory = parent.inventory ?? new Map<string, InventoryEntry>();
  const members = [...search.found.values()].filter(
    ({ key, object }) => inventory.has(key) || isPrunable(object.metadata, app, undefined),
  );
  const claims = members.flatMap(({ object }) => (kindKeyOf(object) === 'PersistentVolumeClaim' ? object : []));
  const statusReader = await statusReaderFor(parent.readiness, await lateBindingClasses(client, claims));
  const [childrenOf, compared, sync] = await Promise.all([
    descendantsOf(client, discovery, members),
    findDrift(search, recordedMembers(members, parent, discovery, statusReader), parent.key ?? Buffer.alloc(0)),
    checkSyncStatus(client, app, record, parent.history),
  ]);
  const drifts = new Map(compared.map(({ member, ...rest }) => [member.key, rest]));
  const unproven = compared.filter(
    ({ drift }) => drift.lost.length === 0 && !['same', 'changed'].includes(drift.values),
  );
  const [autoscalers, leases] = [new Autoscalers(), new ControllerLeases(client)];

  const present = members.map(async ({ key, object }): Promise<ObjectStatus> => {
    const entry = inventory.get(key);
    const found = drifts.get(key);
    const drift = entry?.held
      ? 'a declared change was not written while it was protected'
      : found && (await describeDrift(client, autoscalers, found.drift, found.live));
    const protectedBy = await protection.reasonFor(refOf(object), object.metadata);
    const tree = treeOf(object, childrenOf, statusReader);
    if (entry?.finished && tree.state === 'terminating')
      return { ...tree, state: 'ready', message: describeGoneJob(entry) };
    const stale = tree.state === 'ready' ? await leases.check(object) : undefined;
    return {
      ...tree,
      // A Lease that may not be read is only mentioned, or a rollout on narrow rights would never end.
      ...(stale?.state === 'failed' ? stale : stale && { message: stale.message }),
      ...(drift && { drift }),
      ...(entry?.retired && { kept: true }),
      ...(protectedBy && { protected: protectedBy.message }),
    };
  });
  const unlisted = [...inventory].filter(([key, { retired }]) => !retired && !search.found.has(key));
  const absent = unlisted.map(async ([key, entry]): Promise<ObjectStatus> => {
    const object = parseRefKey(key);
    const failure = search.failureAt(kindKey(object), object.namespace);
    if (failure) return { object, state: 'unknown', message: failure.reason, children: [] };
    const [resource] = discovery.versionsOf(kindKey(object));
    const live = resource && (await client.get(resource, object));
    if (live && entry.shared) return treeOf(live, childrenOf, statusReader);
    if (live) return { ...treeOf(live, childrenOf, statusReader), drift: "it no longer has the app's label" };
    if (entry.finished ?? (missingJobs === 'skip' && kindKey(object) === 'Job.batch'))
      return { object, state: 'ready', message: describeGoneJob(entry), children: [] };
    return { object, state: 'missing', message: '', drift: 'it has been deleted', children: [] };
  });

  const objects = (await Promise.all([...present, ...absent])).sort(
    byText(({ object }) => `${object.namespace} ${refKey(object)}`),
  );
  const [latest, rolledBack] = [parent.history.at(-1), undoneRevision(parent.history)];
  const lastRun = lastRunOf(parent.metadata);
  const unfinished = Object.entries(parent.releases.components).filter(([, { isFinished }]) => !isFinished);
  const summary = {
    app: app.name,
    namespace: app.namespace,
    // A run of other components may have succeeded since a hook has failed.
    lastRun: lastRun === 'succeeded' && unfinished.length > 0 ? 'failed' : lastRun,
    ...(latest && {
      revision: {
        number: latest.number,
        release: releaseIn(latest).id,
        ...(latest.ready !== undefined && { ready: latest.ready }),
        ...(latest.description && { description: latest.description }),
        ...(latest.rollout && { rollout: latest.rollout }),
      },
    }),
    ...(rolledBack && { rolledBack }),
    ...(sync && { sync }),
    ready: objects.every(({ state, kept }) => kept ?? state === 'ready'),
    drifted: objects.some((member) => member.drift !== undefined && !member.protected),
    objects,
    warnings: [
      ...(parent.inventory ? unprovenWarnings(unproven.map(({ live }) => refOf(live))) : [NO_INVENTORY]),
      ...unfinished.map(([component, { action }]) => ({
        code: 'HooksUnfinished',
        message: `the ${action}${component && ` of ${component}`} has not finished, so some of its hooks may not have run`,
        hint: 'running the same command again resumes it',
      })),
    ],
  };
  return { status: summary, parent };
}

/** @internal The members that count as drifted, for a caller with many apps. It looks at no Pod, as a status must. */
export async function readDrift(
  client: Client,
  discovery: Discovery,
  app: App,
  parent: ApplySetParent,
): Promise<{ object: ObjectRef; drift: string }[]> {
  const statusReader = await statusReaderFor(parent.readiness);
  const search = new LabelSearch(client, discovery, app, statusReader.covers);
  await search.cover(parent.scope);
  const members = recordedMembers([...search.found.values()], parent, discovery, statusReader);
  const suspects = (await findDrift(search, members, parent.key ?? Buffer.alloc(0))).filter(
    ({ drift }) => drift.lost.length > 0 || drift.values === 'changed',
  );
  const missing = [...(parent.inventory ?? [])].flatMap(([key, { retired, shared, finished }]) => {
    if (search.found.has(key) || retired || shared || finished) return [];
    const object = parseRefKey(key);
    const isInDoubt = kindKey(object) === 'Job.batch' || search.failureAt(kindKey(object), object.namespace);
    return isInDoubt ? [] : { object, drift: "it has been deleted, or has lost the app's label" };
  });
  if (suspects.length === 0) return missing;

  const record = await readSyncRecord(client, app).catch(tolerate(403));
  const protection = new Protection(client, record?.status?.protectable, applySetOwner(app));
  const autoscalers = new Autoscalers();
  const changed = suspects.map(async ({ live, drift: found }) => {
    const [object, drift] = [refOf(live), await describeDrift(client, autoscalers, found, live)];
    return drift && !(await protection.reasonFor(object, live.metadata)) ? [{ object, drift }] : [];
  });
  return [...(await Promise.all(changed)).flat(), ...missing].sort(byText(({ object }) => refKey(object)));
}

async function descendantsOf(
  client: Client,
  discovery: Discovery,
  members: readonly LiveObject[],
): Promise<ChildFinder> {
  const isCustom = (object: KubeObject): boolean => !isBuiltInGroup(refOf(object).group);
  const objects = members.map(({ object }) => object);
  const owners = objects.filter((object) => isCustom(object) || podTemplatePath(kindKeyOf(object)));
  const list = async (kind: string, namespace: string): Promise<readonly KubeObject[]> => {
    const [resource] = discovery.versionsOf(kind);
    return (resource && (await client.list(resource, { namespace }).catch(tolerate(403))))?.items ?? [];
  };
  const lists = sortedUnique(owners.flatMap(({ metadata }) => metadata.namespace ?? [])).map(async (namespace) => {
    const hasOperands = owners.some(
      (owner) => isCustom(owner) && (owner.metadata.namespace ?? namespace) === namespace,
    );
    const kinds = [...WORKLOAD_KINDS, ...(hasOperands ? OPERAND_KINDS : [])];
    const found = (await Promise.all(kinds.map((kind) => list(kind, namespace)))).flat();
    return found.some(mayQuoteRevision) ? [...found, ...(await list('ControllerRevision.apps', namespace))] : found;
  });
  return childFinder((await Promise.all(lists)).flat());
}

/** Whether it is a failing Pod whose template, with the fields to hide, may be only in a ControllerRevision. */
function mayQuoteRevision(object: KubeObject): boolean {
  const hasRevision = ['StatefulSet', 'DaemonSet'].includes(controllerOf(object.metadata)?.kind ?? '');
  return hasRevision && podFailureOf(object) !== undefined;
}

function treeOf(
  object: KubeObject,
  childrenOf: ChildFinder,
  statusReader: StatusReader,
  depth = 0,
  scrub: Scrub = hidingFieldsBelow(object, childrenOf),
): ObjectStatus {
  const { state, message, suspended } = statusReader.readinessOf(object);
  const failure = object.kind === 'Pod' && state !== 'terminating' ? podFailureOf(object) : undefined;
  // A Deployment keeps its old ReplicaSets, empty.
  const isHistory = (child: KubeObject): boolean =>
    child.kind === 'ControllerRevision' ||
    (child.kind === 'ReplicaSet' && numberAt(child, 'spec.replicas') === 0 && childrenOf(child).length === 0);
  const children = depth < 5 ? childrenOf(object).filter((child) => !isHistory(child)) : [];
  return {
    object: refOf(object),
    state: failure && !failure.mayClear ? 'failed' : state,
    message: scrub(failure?.message ?? message),
    ...(suspended && { suspended }),
    children: children
      .map((child) => treeOf(child, childrenOf, statusReader, depth + 1, scrub))
      .sort(byText((child) => refKey(child.object))),
  };
}

function recordedMembers(
  members: readonly LiveObject[],
  { inventory, key: digestKey }: ApplySetParent,
  discovery: Discovery,
  statusReader: StatusReader,
): RecordedMember[] {
  return members.flatMap(({ key, resource: listed, object: live }) => {
    const entry = inventory?.get(key);
    if (!entry || entry.retired) return [];
    const applied = ourEntry(live.metadata)?.apiVersion;
    const resource = discovery.versionsOf(kindKey(listed)).find((served) => joinApiVersion(served) === applied);
    // The hashes are of one version's fields, under the parent's key.
    if (!resource || !digestKey) return { key, entry: { ...entry, hashes: undefined }, resource: listed, live };
    return { key, entry, resource, live, isWhole: resource === listed && statusReader.covers(listed) };
  });
}

function unprovenWarnings(refs: readonly ObjectRef[]): Problem[] {
  if (refs.length === 0) return [];
  const message = `some drift cannot be seen, since the values of ${listSome(refs.map(describeRef))} cannot be compared`;
  return [
    { code: 'NoInventory', message, hint: '`trueup diff` compares these values, and the next apply records them' },
  ];
}

async function describeDrift(
  client: Client,
  autoscalers: Autoscalers,
  { lost, values }: Drift,
  object: KubeObject,
): Promise<string | undefined> {
  const { metadata } = object;
  if (lost === 'recreated') return 'it was deleted and created again';
  if (lost === 'rewritten') return 'it was overwritten by something other than an apply';
  const isScaled = lost.includes(REPLICAS) && (await autoscalers.of(client, refOf(object)));
  const fields = lost.filter((field) => !(isScaled && field === REPLICAS));
  if (fields.length === 0)
    return values === 'changed' ? 'a declared value, or the order of a list, has changed' : undefined;
  const isLost = new Set(fields);
  const editors = (metadata.managedFields ?? []).filter(
    (other) => !isOurEntry(other) && [...fieldsOf(other)].some((field) => isLost.has(field)),
  );
  const outermost = fields.filter(
    (field) => !stepsOf(field).some((_, length, steps) => isLost.has(fieldFrom(steps.slice(0, length)))),
  );
  const paths = listSome(outermost.map((field) => formatPath(pathOf(field))));
  return editors.length > 0
    ? `${paths} changed by ${sortedUnique(editors.map(({ manager = '' }) => manager)).join(', ')}`
    : `${paths} removed`;
}
