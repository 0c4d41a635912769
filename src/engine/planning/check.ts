// The slow path: reads one object and asks the server what applying it would do.

import { backoff } from '../../base/clock.ts';
import { listSome } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { ApiError, ConnectionError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import type { Difference } from '../../objects/diff.ts';
import { difference, extractFields, fieldsOf, ourEntry, pathOf, type Field } from '../../objects/fields.ts';
import { formatPath } from '../../objects/data/path.ts';
import { whatHolds } from '../../objects/readiness/readiness.ts';
import { scrubberFor } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { at, omit } from '../../objects/data/values.ts';
import type { App } from '../app.ts';
import { REPLICAS, type Autoscalers } from '../rules/autoscalers.ts';
import { isOurs, NameTaken, refusalToAdopt, rivalFor, withMarks } from '../rules/ownership.ts';
import type { Protection } from '../rules/protection.ts';
import { entryFor } from '../record/drift.ts';
import type { Entry, Inventory } from '../record/inventory.ts';
import { immutableCauses, refusalOf } from '../refusals.ts';
import { cededAmong, cededPaths, leaveAlone } from './ceded.ts';
import { aliasesOfDropped, creatorsFields, handEdits, inheritedFields, stuckFields } from './claims.ts';
import { controlsOf, problemAt, updatePolicyOf, type Declared } from './declared.ts';
import { describeDifferences, differencesOf, isMarkPath } from './field-changes.ts';
import { adoptionNote, autoscalerNote, bookkeepingNote, leftoverNotes } from './notes.ts';
import { applyDroppingNulls } from './nulls.ts';
import { Previewer, type Preview } from './preview.ts';
import { checkReplacement } from './replacement.ts';
import { leftAlone, type Step } from './steps.ts';

export interface Checking {
  readonly client: Client;
  readonly app: App;
  readonly discovery: Discovery;
  readonly inventory: Inventory;
  readonly autoscalers: Autoscalers;
  readonly protection: Protection;
  readonly consent: { readonly adopt: boolean; readonly replace: boolean; readonly revertEdits: boolean };
  /** Even an object that nobody else claims is adopted only with consent. */
  readonly isWary?: boolean;
  /** Why a refusal may not hold by the time that the object is written. */
  readonly excuse: (declared: Declared, refusal: ApiError) => string | undefined;
  readonly warn: (warning: Problem) => void;
}

/** No stored object has this version, so an apply that carries it can only create. */
export const NEVER_STORED = '1';
const MOST_ATTEMPTS = 10;

export function creationOf({ object, digest }: Pick<Declared, 'object' | 'digest'>, app: App): KubeObject {
  const marked = withMarks(object, app, digest);
  marked.metadata.resourceVersion = NEVER_STORED;
  return marked;
}

/** The inventory's entry for an object that is known to be as declared. */
export function entryOf({ object }: Declared, stored: KubeObject, autoscaled = false): Entry {
  const mayCede = updatePolicyOf(object) === 'on-delete' || cededPaths(object, autoscaled).length > 0;
  return entryFor(
    stored.metadata,
    mayCede ? cededAmong(fieldsOf(ourEntry(stored.metadata)), object, stored, autoscaled) : [],
    autoscaled,
  );
}

export function serverWarnings(
  { object, origin }: Declared,
  warnings: readonly string[],
  live?: KubeObject,
): Problem[] {
  return warnings.map((warning) => problemAt({ object, origin }, [], scrubberFor([object, live])(warning)));
}

/** Throws a `TrueupError` that is fit to show if the object cannot be applied. */
export async function check(checking: Checking, declared: Declared, isLikelyNew: boolean): Promise<Step> {
  const { client, discovery } = checking;
  const readable = declared.served ? declared.resource : discovery.versionsOf(declared.kind)[0];
  if (!readable) return { action: 'create', declared, unchecked: 'its kind is not served yet' };

  let live: KubeObject | undefined;
  for (let attempt = 0; ; attempt++) {
    try {
      // For a new object, one dry run both validates it and shows that it is new.
      const creation =
        isLikelyNew && attempt === 0 ? await checkCreation(checking, declared).catch(keepRefusal) : undefined;
      if (creation && !(creation instanceof ApiError) && !creation.unchecked) return creation;
      live = await client.get(readable, declared.object.metadata);
      if (!live && creation instanceof ApiError) throw creation;
      if (!live) return (creation as Step | undefined) ?? (await checkCreation(checking, declared));
      if (live.metadata.deletionTimestamp) return afterTermination(declared, live);
      const [protectedBy, owned] = await Promise.all([
        checking.protection.reasonFor(declared.ref, live.metadata),
        withOwners(client, readable, live),
      ]);
      if (protectedBy) return await checkProtected(checking, declared, owned, protectedBy);
      const step = await checkExisting(checking, declared, owned, attempt >= 2);
      if (step) return step;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401) throw error;
      if (error.status !== 409 || attempt >= MOST_ATTEMPTS) throw refusalOf(error, declared, live);
      await client.clock.sleep(backoff(attempt, 10, 500), client.signal);
    }
  }
}

/** The server gives an object's fields owners again at its next apply. Previews need them now, to know its lists' keys. */
async function withOwners(client: Client, resource: Resource, live: KubeObject): Promise<KubeObject> {
  if (live.metadata.managedFields?.length) return live;
  const { name, namespace, uid } = live.metadata;
  const nothing = { apiVersion: live.apiVersion, kind: live.kind, metadata: { name, namespace, uid } };
  const answer = await client
    .apply(resource, nothing, { dryRun: true, metadataOnly: true, isFinal: (error) => error instanceof ApiError })
    .catch(keepRefusal);
  return answer instanceof ApiError
    ? live
    : { ...live, metadata: { ...live.metadata, managedFields: answer.body.metadata.managedFields } };
}

function keepRefusal(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  throw error;
}

function excuseFor({ excuse }: Checking, declared: Declared, error: unknown): string | undefined {
  return error instanceof ApiError && error.status !== 409 ? excuse(declared, error) : undefined;
}

async function checkCreation(checking: Checking, declared: Declared): Promise<Step> {
  const isFinal = (error: unknown): boolean => excuseFor(checking, declared, error) !== undefined;
  try {
    const { warnings } = await applyDroppingNulls(
      checking.client,
      declared.resource,
      creationOf(declared, checking.app),
      {
        dryRun: true,
        metadataOnly: true,
        isFinal,
      },
    );
    serverWarnings(declared, warnings).forEach(checking.warn);
    return { action: 'create', declared };
  } catch (error) {
    if (!isFinal(error)) throw error;
    return { action: 'create', declared, unchecked: excuseFor(checking, declared, error) };
  }
}

function afterTermination(declared: Declared, live: KubeObject): Step {
  const notes = [`it is terminating (${whatHolds(live)}), and will be created again once it is gone`];
  return { action: 'create', declared, live, notes, unchecked: 'it is still terminating' };
}

/** What would have changed is still worth showing, but a refusal of it is no failure. */
async function checkProtected(
  checking: Checking,
  declared: Declared,
  live: KubeObject,
  protectedBy: string,
): Promise<Step> {
  const step = await checkExisting(checking, declared, live, true).catch((error: unknown) => {
    if (!(error instanceof TrueupError) || error instanceof ConnectionError) throw error;
    return undefined;
  });
  return step?.action === 'unchanged'
    ? step
    : { ...leftAlone({ declared, live }), protectedBy, fields: step?.fields ?? [] };
}

/** Undefined if the object changed meanwhile, unless `settleForThis`: some objects' status never rests. */
async function checkExisting(
  checking: Checking,
  declared: Declared,
  live: KubeObject,
  settleForThis: boolean,
): Promise<Step | undefined> {
  const { client, app, consent } = checking;
  const ours = isOurs(live.metadata, app, checking.inventory.get(declared.key)?.uid);
  const rival = ours ? undefined : rivalFor(live.metadata, app);
  if (!ours && checking.isWary && !consent.adopt)
    throw new NameTaken(`already exists, and ${rival ? `belongs to ${rival}` : 'is not managed'}`);
  if (rival && !consent.adopt) {
    const { message, hint } = refusalToAdopt(rival);
    throw new TrueupError(problemAt(declared, [], message, hint));
  }

  const isFrozen = updatePolicyOf(declared.object) === 'on-delete';
  const autoscaler = isFrozen ? undefined : await autoscalerOf(checking, declared, live);
  const autoscaled = autoscaler !== undefined;
  const object = isFrozen
    ? frozen(declared.object, live)
    : leaveAlone(declared.object, live, cededPaths(declared.object, autoscaled));
  const body = withMarks(object, app, declared.digest);
  const notCeded = (fields: Iterable<Field>, stored: KubeObject): Field[] =>
    difference(fields, new Set(cededAmong(fields, declared.object, stored, autoscaled)));
  const inherited = ours ? [] : inheritedFields(live);
  const claims = notCeded(
    [
      ...inherited,
      ...stuckFields(live, body, ours ? checking.inventory.get(declared.key)?.fields : undefined),
      ...aliasesOfDropped(live, body, inherited),
      ...(consent.revertEdits ? handEdits(live.metadata) : []),
    ],
    live,
  );
  const notes = [...(ours ? [] : [adoptionNote(live, rival)]), ...(autoscaler ? [autoscalerNote(autoscaler)] : [])];
  const step = { action: ours ? 'update' : 'adopt', declared, live, body, claims, autoscaled, notes } as const;

  const previewer = new Previewer(
    client,
    declared.resource,
    live,
    body,
    (error) => excuseFor(checking, declared, error) !== undefined,
  );
  const changesTo = (after: KubeObject): Difference[] => differencesOf(live, after, declared.resource.hasStatus);
  const shown = (differences: Difference[]): Difference[] => differences.filter(({ path }) => !isMarkPath(path));
  let preview: Preview;
  try {
    preview = await previewer.preview(claims);
  } catch (error) {
    const immutable = immutableCauses(error);
    const unchecked = immutable.length > 0 ? undefined : excuseFor(checking, declared, error);
    if (immutable.length === 0 && !unchecked) throw error;
    const guess = previewer.guess(claims);
    const differences = shown(changesTo(guess));
    const guessed = { ...step, fields: describeDifferences(differences, live, guess) };
    return unchecked ? { ...guessed, unchecked } : checkReplacement(checking, guessed, immutable, differences);
  }
  const { after } = preview;
  if (after.metadata.resourceVersion !== live.metadata.resourceVersion && !settleForThis) return undefined;
  serverWarnings(declared, preview.warnings, live).forEach(checking.warn);

  const differences = changesTo(after);
  const [owned, willOwn] = [live, after].map((state) => notCeded(fieldsOf(ourEntry(state.metadata)), state)) as [
    Field[],
    Field[],
  ];
  const [gained, dropped] = [difference(willOwn, new Set(owned)), difference(owned, new Set(willOwn))];
  // Equal values are not enough: drift in a field shows only if the field is ours.
  if (ours && differences.length + gained.length + dropped.length === 0) {
    return { action: 'unchanged', declared, live, notes, entry: entryOf(declared, live, autoscaled) };
  }
  const fields = describeDifferences(shown(differences), live, after);
  if (preview.blockers.length > 0)
    notes.push(
      `${listSome(preview.blockers.map((field) => formatPath(pathOf(field))))} must go, to make room for what is declared`,
    );
  if (
    fields.some(
      ({ path, type }) => type === 'add' && /^spec\.(clusterIP|ports.*nodePort|healthCheckNodePort)/.test(path),
    ) &&
    declared.kind === 'Service'
  ) {
    notes.push('an address or port that is not declared is only an example; the real one is chosen at the write');
  }
  if (ours && fields.length === 0) notes.push(bookkeepingNote(live, differences, gained));
  if (!ours && !isFrozen)
    notes.push(...(await leftoverNotes(previewer, preview, notCeded(creatorsFields(live), live), declared)));
  return { ...step, claims: preview.claims, whole: preview.whole, fields };
}

/** The autoscaler is looked up only if the replicas would otherwise change hands or value. */
async function autoscalerOf(
  { client, autoscalers }: Checking,
  declared: Declared,
  live: KubeObject,
): Promise<string | undefined> {
  const replicas = at(live, 'spec.replicas');
  if (replicas === undefined) return undefined;
  const isSettled =
    replicas === at(declared.object, 'spec.replicas') && fieldsOf(ourEntry(live.metadata)).has(REPLICAS);
  return isSettled ? undefined : autoscalers.of(client, declared.ref);
}

/** For `trueup.dev/update: on-delete`: whatever is ours already, as it stands, with the declared annotations of ours. */
function frozen(declared: KubeObject, live: KubeObject): KubeObject {
  const tree = ourEntry(live.metadata)?.fieldsV1;
  const current = (tree ? extractFields(live, tree) : {}) as Partial<KubeObject>;
  const controls = controlsOf(declared);
  const annotations = current.metadata?.annotations ?? {};
  const others = omit(
    annotations,
    Object.keys(annotations).filter((key) => key.startsWith('trueup.dev/')),
  );
  return {
    ...current,
    ...controls,
    metadata: {
      ...current.metadata,
      ...controls.metadata,
      annotations: { ...others, ...controls.metadata.annotations },
    },
  };
}
