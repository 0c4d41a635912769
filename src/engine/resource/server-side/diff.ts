// The slow path: reads one object and asks the server what applying it would do.

import { backoff } from '../../../base/clock.ts';
import { listSome } from '../../../base/collections.ts';
import { TrueupError } from '../../../base/errors.ts';
import { ApiError, ConnectionError, rejectionOf } from '../../../kube/api-error.ts';
import type { Discovery } from '../../../kube/discovery.ts';
import type { Resource } from '../../../kube/resource.ts';
import { NEVER_STORED, type Writer } from '../../../kube/writer.ts';
import { withoutAllocations } from '../../../objects/allocations.ts';
import { formatPath } from '../../../objects/data/path.ts';
import { at } from '../../../objects/data/values.ts';
import type { Difference } from '../../../objects/diff.ts';
import {
  difference,
  extractFields,
  fieldsOf,
  ourEntry,
  pathOf,
  stepsOf,
  type FieldPath,
} from '../../../objects/fields.ts';
import { revertsEdits } from '../../../objects/foreign-marks.ts';
import { hasGeneratedName } from '../../../objects/generated-name.ts';
import { isBuiltInGroup } from '../../../objects/identity.ts';
import { terminationBlockers } from '../../../objects/readiness/readiness.ts';
import { scrubberFor } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { isShared } from '../../../objects/well-known.ts';
import { AlreadyOwnedError, isOurs, otherOwnerOf, withOwnerMetadata } from '../../guards/ownership.ts';
import type { App } from '../../model/app.ts';
import { controlsOf, problemAt, updatePolicyOf, type DesiredObject } from '../../model/desired-object.ts';
import type { Inventory, InventoryEntry } from '../../model/inventory.ts';
import type { SkipReason } from '../../model/live-object.ts';
import type { Policy } from '../../model/policy.ts';
import type { Progress } from '../../model/progress.ts';
import { rejectedError, saysImmutable, validationCauses } from '../../model/rejections.ts';
import { skippedStep, type Deferral, type Step } from '../../model/steps.ts';
import { describeDifferences, differencesOf, isOwnerMetadataPath } from '../field-changes.ts';
import type { StrategyContext } from '../strategy.ts';
import { sendApply } from './apply-request.ts';
import { REPLICAS, type Autoscalers } from './autoscalers.ts';
import { entryFor } from './drift.ts';
import { dryRunApply, guessResult } from './dry-run.ts';
import { hashFields } from './field-hashes.ts';
import { aliasesOfDropped, creatorsFields, inheritedFields, kubectlEdits, stuckFields } from './field-takeover.ts';
import { ignoredFields, ignoredPaths, leavingIgnored } from './ignored-fields.ts';
import { fieldsLeftToManagers, fieldsOfIgnoredManagers } from './ignored-managers.ts';
import { additionNotes, adoptionNote, autoscalerNote, bookkeepingNote, leftoverNotes } from './notes.ts';
import { SAME_WHEN_EMPTY } from './nulls.ts';
import { inOneVersion, renamedFields } from './other-versions.ts';
import { checkReplacement, proveValid, staysHeadless } from './replacement.ts';
import { sharedAdoption, sharedStep } from './shared.ts';

/** What server-side apply needs to know about the app whose objects it writes. */
export interface ServerSideApplyOptions {
  readonly app: App;
  readonly policy: Pick<Policy, 'adopt' | 'replace' | 'revertEdits'>;
  /** Consulted only for an object whose own version is not served yet. */
  readonly discovery?: Discovery | undefined;
  readonly inventory: Inventory;
  /** Keys the hashes in the inventory's entries. */
  readonly digestKey: Buffer;
  readonly autoscalers: Autoscalers;
  /** Why a rejected dry run may yet succeed by the time that the object is written, if it may. */
  readonly deferValidation: (desired: DesiredObject, rejection: ApiError) => Deferral | undefined;
  readonly progress: Progress;
  readonly isRollback?: boolean | undefined;
}

export type DiffContext = ServerSideApplyOptions & StrategyContext;

export interface DiffInput {
  readonly desired: DesiredObject;
  /** No list has shown it, so one dry-run create may settle the matter with no read. */
  readonly isLikelyNew?: boolean;
  /** A read of the whole object that is already under way. */
  readonly reading?: Promise<KubeObject | undefined> | undefined;
}

const MOST_ATTEMPTS = 10;
/** The fields of a Service that the server allocates. */
const ALLOCATED = /^spec\.(clusterIP|ports.*nodePort|healthCheckNodePort)/;

export function creationOf({ object, digest }: Pick<DesiredObject, 'object' | 'digest'>, app: App): KubeObject {
  const marked = withOwnerMetadata(object, app, digest);
  marked.metadata.resourceVersion = NEVER_STORED;
  return marked;
}

/** The inventory's entry for a whole object that is known to be as declared. */
export function entryOf(
  { object }: DesiredObject,
  stored: KubeObject,
  digestKey: Buffer,
  autoscaled = false,
): InventoryEntry {
  const mayIgnore = updatePolicyOf(object) === 'on-delete' || ignoredPaths(object, autoscaled).length > 0;
  const ours = (): Set<FieldPath> => fieldsOf(ourEntry(stored.metadata));
  const ignoredAmong = (fields: Iterable<FieldPath>): FieldPath[] => ignoredFields(fields, object, stored, autoscaled);
  // These are recorded so that it shows if a manager that is not ignored takes one over.
  const left = fieldsLeftToManagers(object, stored);
  const theirs = left.length > 0 ? difference(left, new Set([...ours(), ...ignoredAmong(left)])) : [];
  const entry = entryFor(stored.metadata, [...(mayIgnore ? ignoredAmong(ours()) : []), ...theirs], autoscaled);
  const { resourceVersion, generation } = stored.metadata;
  const runsOnce = object.kind === 'Job' && hasGeneratedName(object) && ({ finished: true, unwatched: true } as const);
  const shared = isShared(object.metadata) && ({ shared: true } as const);
  return {
    ...entry,
    hashes: hashFields(stored, entry, digestKey),
    resourceVersion,
    generation,
    ...runsOnce,
    ...shared,
  };
}

export function reportWarnings(
  { emit }: Progress,
  desired: DesiredObject,
  warnings: readonly string[],
  live?: KubeObject,
): void {
  if (warnings.length === 0) return;
  const messages = warnings.map(scrubberFor([desired.object, live], desired.origin));
  for (const message of messages) emit({ type: 'warning', warning: problemAt(desired, [], 'ServerWarning', message) });
}

/** If the object cannot be applied, the error that is thrown holds no value of a Secret. */
export async function diff(context: DiffContext, { desired, isLikelyNew, reading }: DiffInput): Promise<Step> {
  const { writer, discovery } = context;
  const readable = desired.served ? desired.resource : discovery?.versionsOf(desired.kind)[0];
  if (!readable) return { action: 'create', desired, unchecked: 'its kind is not served yet' };

  let live: KubeObject | undefined;
  for (let attempt = 0; ; attempt++) {
    try {
      // For a new object, one dry run both validates it and shows that it is new.
      const creation =
        isLikelyNew && attempt === 0 ? await diffCreation(context, desired).catch(rejectionOf) : undefined;
      if (creation && !(creation instanceof ApiError) && !creation.unchecked) return creation;
      live = await ((attempt === 0 && reading) || writer.get(readable, desired.object.metadata));
      if (!live && creation instanceof ApiError) throw creation;
      if (!live) return (creation as Step | undefined) ?? (await diffCreation(context, desired));
      if (live.metadata.deletionTimestamp) return afterTermination(desired, live);
      const [protectedBy, owned] = await Promise.all([
        context.protection.reasonFor(desired.ref, live.metadata),
        withManagedFields(writer, readable, live),
      ]);
      if (protectedBy) return await diffProtected(context, desired, owned, protectedBy);
      const step = await diffExisting(context, desired, owned, attempt >= 2);
      if (step) return step;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401) throw error;
      if (error.status !== 409 || attempt >= MOST_ATTEMPTS) throw rejectedError(error, desired, live);
      await writer.clock.sleep(backoff(attempt, 10, 500), writer.signal);
    }
  }
}

/** After `managedFields` is wiped, the next apply makes the server rebuild it. A diff needs it now, for the lists' keys. */
async function withManagedFields(writer: Writer, resource: Resource, live: KubeObject): Promise<KubeObject> {
  if (live.metadata.managedFields?.length) return live;
  const { name, namespace, uid } = live.metadata;
  const nothing = { apiVersion: live.apiVersion, kind: live.kind, metadata: { name, namespace, uid } };
  const answer = await writer
    .apply(resource, nothing, { dryRun: true, metadataOnly: true, isFinal: (error) => error instanceof ApiError })
    .catch(rejectionOf);
  return answer instanceof ApiError
    ? live
    : { ...live, metadata: { ...live.metadata, managedFields: answer.body.metadata.managedFields } };
}

function deferralOf({ deferValidation }: DiffContext, desired: DesiredObject, error: unknown): Deferral | undefined {
  return error instanceof ApiError && error.status !== 409 ? deferValidation(desired, error) : undefined;
}

/** The parts of a step that say why it is unchecked. Throws the rejection if the run cannot cure it. */
async function deferred(
  context: DiffContext,
  desired: DesiredObject,
  rejection: ApiError,
  live?: KubeObject,
): Promise<Pick<Step, 'unchecked' | 'blocked'>> {
  const { reason, obstacles } = deferralOf(context, desired, rejection) ?? {};
  if (!reason) throw rejection;
  if (!obstacles) return { unchecked: reason };
  // The holder of a port, or the default class, must not be pruned for a successor that is invalid.
  const { object, resource, kind } = desired;
  const unopposed =
    kind === 'Service'
      ? withoutAllocations(object)
      : object.globalDefault === true && { ...object, globalDefault: false };
  if (unopposed && !rejection.isDenial && rejection.message.includes('already'))
    await proveValid(context.writer, resource, unopposed, live ?? object);
  return { unchecked: reason, blocked: { obstacles, problems: rejectedError(rejection, desired, live).problems } };
}

async function diffCreation(context: DiffContext, desired: DesiredObject): Promise<Step> {
  const isFinal = (error: unknown): boolean => deferralOf(context, desired, error) !== undefined;
  const options = { dryRun: true, metadataOnly: true, isFinal };
  const answer = await sendApply(context.writer, desired.resource, creationOf(desired, context.app), options).catch(
    rejectionOf,
  );
  if (answer instanceof ApiError) return { action: 'create', desired, ...(await deferred(context, desired, answer)) };
  reportWarnings(context.progress, desired, answer.warnings);
  return { action: 'create', desired };
}

function afterTermination(desired: DesiredObject, live: KubeObject): Step {
  const notes = [`it is terminating (${terminationBlockers(live)}), and will be created again once it is gone`];
  return { action: 'create', desired, live, notes, unchecked: 'it is still terminating' };
}

/** What would have changed is still worth showing, but a rejection of that change is no failure. */
async function diffProtected(
  context: DiffContext,
  desired: DesiredObject,
  live: KubeObject,
  protectedBy: SkipReason,
): Promise<Step> {
  const step = await diffExisting(context, desired, live, true).catch((error: unknown) => {
    if (!(error instanceof TrueupError) || error instanceof ConnectionError) throw error;
    return undefined;
  });
  return step?.action === 'unchanged'
    ? step
    : { ...skippedStep({ desired, live }), protectedBy, fields: step?.fields ?? [] };
}

/** Undefined if the object changed during the dry run. The last attempt ignores that, since some statuses never rest. */
async function diffExisting(
  context: DiffContext,
  desired: DesiredObject,
  live: KubeObject,
  isLastAttempt: boolean,
  repairsManagedFields = false,
): Promise<Step | undefined> {
  const { writer, app, policy } = context;
  const ours = isOurs(live.metadata, app, context.inventory.get(desired.key)?.uid);
  const otherOwner = ours ? undefined : otherOwnerOf(live.metadata, app);
  const shared = isShared(desired.object.metadata);
  const settled = shared && sharedStep(context, desired, live, ours);
  if (settled) return settled;
  if (!ours && !shared && (policy.adopt === 'never' || (otherOwner && policy.adopt === 'unowned'))) {
    const message = `already exists, and ${otherOwner ? `belongs to ${otherOwner}` : 'is not managed'}`;
    const hint = policy.adopt === 'unowned' ? 'allow adoption to take it over' : undefined;
    throw new AlreadyOwnedError(problemAt(desired, [], 'AlreadyOwned', message, hint));
  }

  const isFrozen = updatePolicyOf(desired.object) === 'on-delete';
  const autoscaler = isFrozen ? undefined : await autoscalerOf(context, desired, live);
  const autoscaled = autoscaler !== undefined;
  const object = isFrozen ? frozen(desired.object, live) : leavingIgnored(desired, live, autoscaled);
  const body = withOwnerMetadata(object, app, desired.digest);
  const theirs = fieldsOfIgnoredManagers(desired.object.metadata, live.metadata);
  const notIgnored = (fields: Iterable<FieldPath>, stored: KubeObject): FieldPath[] =>
    difference(fields, new Set([...ignoredFields(fields, desired.object, stored, autoscaled), ...theirs]));
  const isFinal = (error: unknown): boolean => deferralOf(context, desired, error) !== undefined;
  const dryRun = { writer, resource: desired.resource, live, body, isFinal, repairsManagedFields };
  const inherited = ours ? [] : inheritedFields(live);
  const takeover = notIgnored(
    [
      ...inherited,
      ...(await renamedFields(dryRun, inherited)),
      ...stuckFields(live, body, ours ? context.inventory.get(desired.key)?.fields : undefined),
      ...aliasesOfDropped(live, body, inherited),
      ...(revertsEdits(desired.object.metadata, policy) ? kubectlEdits(live.metadata) : []),
    ],
    live,
  );
  const notes = [
    ...(ours ? [] : [adoptionNote(live, otherOwner)]),
    ...(autoscaler ? [autoscalerNote(autoscaler)] : []),
  ];
  const step = { action: ours ? 'update' : 'adopt', desired, live, body, takeover, autoscaled, notes } as const;

  const changesTo = (after: KubeObject): Difference[] => differencesOf(live, after, desired.resource.hasStatus);
  const shown = (differences: Difference[]): Difference[] =>
    differences.filter(({ path }) => !isOwnerMetadataPath(path));
  const preview = await dryRunApply(dryRun, takeover).catch(rejectionOf);
  if (preview instanceof ApiError) {
    if (preview.isVersionGone && !repairsManagedFields)
      return diffExisting(context, desired, inOneVersion(live), isLastAttempt, true);
    const guess = guessResult(dryRun, takeover);
    const differences = shown(changesTo(guess));
    const guessed = { ...step, repairsManagedFields, fields: describeDifferences(differences, live, guess) };
    const causes = validationCauses(preview);
    const mayBeImmutable = saysImmutable(preview) || (causes.length > 0 && !isFinal(preview));
    return mayBeImmutable
      ? checkReplacement(context, guessed, causes, differences)
      : { ...guessed, ...(await deferred(context, desired, preview, live)) };
  }
  const { after } = preview;
  if (after.metadata.resourceVersion !== live.metadata.resourceVersion && !isLastAttempt) return undefined;
  reportWarnings(context.progress, desired, preview.warnings, live);

  const differences = changesTo(after);
  if (staysHeadless(live, body, takeover)) {
    const removal = { path: ['spec', 'clusterIP'], before: 'None', after: undefined };
    const fields = describeDifferences([removal, ...shown(differences)], live, after);
    return checkReplacement(context, { ...step, fields }, [{ field: 'spec.clusterIP', message: '' }], []);
  }
  // Leaving an ignored field out can empty its map, and owning that is no reason to write.
  const ownedIn = (state: KubeObject): FieldPath[] =>
    notIgnored(fieldsOf(ourEntry(state.metadata)), state).filter(
      (field) => !SAME_WHEN_EMPTY.test(stepsOf(field).at(-1) ?? '') || !isBuiltInGroup(desired.ref.group),
    );
  const [owned, willOwn] = [ownedIn(live), ownedIn(after)];
  const [gained, dropped] = [difference(willOwn, new Set(owned)), difference(owned, new Set(willOwn))];
  // Equal values are not enough: drift in a field shows only if the field is ours.
  if (ours && differences.length + gained.length + dropped.length === 0) {
    return { action: 'unchanged', desired, live, notes, entry: entryOf(desired, live, context.digestKey, autoscaled) };
  }
  const fields = describeDifferences(shown(differences), live, after);
  const blockers = listSome(preview.blockers.map((field) => formatPath(pathOf(field))));
  if (blockers) notes.push(`${blockers} must go, to make room for what is declared`);
  if (desired.kind === 'Service' && fields.some(({ path, type }) => type === 'add' && ALLOCATED.test(path)))
    notes.push('undeclared addresses and ports shown here are examples; the API server assigns the real ones on apply');
  notes.push(...additionNotes(live, differences, gained));
  if (ours && fields.length === 0) notes.push(bookkeepingNote(live, differences, gained));
  if (!ours && !isFrozen) notes.push(...(await leftoverNotes(dryRun, preview, notIgnored(creatorsFields(live), live))));
  const checked = { ...step, takeover: preview.takeover, whole: preview.whole, repairsManagedFields, fields };
  return shared && otherOwner ? sharedAdoption(context, checked, otherOwner) : checked;
}

/** The autoscaler is looked up only if the replicas would otherwise change hands or value. */
async function autoscalerOf(
  { writer, autoscalers }: DiffContext,
  desired: DesiredObject,
  live: KubeObject,
): Promise<string | undefined> {
  const replicas = at(live, 'spec.replicas');
  if (replicas === undefined) return undefined;
  const isSettled = replicas === at(desired.object, 'spec.replicas') && fieldsOf(ourEntry(live.metadata)).has(REPLICAS);
  return isSettled ? undefined : autoscalers.of(writer, desired.ref);
}

/** For `trueup.dev/update: on-delete`: our fields with their live values, and the declared `trueup.dev/` annotations. */
function frozen(desired: KubeObject, live: KubeObject): KubeObject {
  const tree = ourEntry(live.metadata)?.fieldsV1;
  const current = (tree ? extractFields(live, tree) : {}) as Partial<KubeObject>;
  const controls = controlsOf(desired);
  const others = Object.entries(current.metadata?.annotations ?? {}).filter(([key]) => !key.startsWith('trueup.dev/'));
  const annotations = { ...Object.fromEntries(others), ...controls.metadata.annotations };
  return { ...current, ...controls, metadata: { ...current.metadata, ...controls.metadata, annotations } };
}
