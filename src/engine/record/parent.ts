// An app's ApplySet parent Secret, as the ApplySet specification and docs/reference/formats.md describe it.

import { randomBytes } from 'node:crypto';
import { inBackground } from '../../base/async.ts';
import { timestampOf } from '../../base/clock.ts';
import { sortedUnique } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { refOf } from '../../objects/identity.ts';
import type { ReadinessRule } from '../../objects/readiness/rules.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { APP_LABEL, type App } from '../model/app.ts';
import type { RunState } from '../model/changes.ts';
import { withOutcome, type Inventory, type InventoryEntry } from '../model/inventory.ts';
import type { Scope } from '../model/scope.ts';
import { appChunks, splitIntoChunks, type StoredChunk } from './chunks.ts';
import { decodeIndex, encodeIndex, revisionPrefix, type StoredRevision } from './history.ts';
import { decodeInventory, encodeInventory, type DocumentCache, type MemberFiles } from './inventory.ts';
import {
  attachmentPrefix,
  attachmentsOf,
  decodeReleases,
  encodeReleases,
  isEmptyIndex,
  type ReleaseIndex,
} from './release-index.ts';
import {
  checkSecret,
  SecretStore,
  type SecretContent,
  type SecretType,
  type SecretWriteOptions,
} from './secret-store.ts';

const ID_LABEL = 'applyset.kubernetes.io/id';
const TOOLING = 'applyset.kubernetes.io/tooling';
const KINDS = 'applyset.kubernetes.io/contains-group-kinds';
const NAMESPACES = 'applyset.kubernetes.io/additional-namespaces';
const STATE = 'trueup.dev/state';
/** A new ID for each run, so that every run's first write changes the parent. */
const RUN = 'trueup.dev/run';
/** The latest revision's state, which a wait can change after the run has ended. */
const REVISION_STATE = 'trueup.dev/revision-state';
const OBJECT_COUNT = 'trueup.dev/objects';
const UPDATED = 'trueup.dev/updated';
const HISTORY_LIMIT = 'trueup.dev/history-limit';
/** How many chunks the inventory has. The first is in the parent itself. */
const INVENTORY_CHUNKS = 'trueup.dev/inventory-pieces';

export interface ApplySetParent {
  readonly metadata: ObjectMeta;
  readonly scope: Scope;
  readonly state: RunState;
  /** Keys the digests of Secrets. */
  readonly key: Buffer | undefined;
  readonly inventory: Inventory | undefined;
  /** The Secrets that hold the rest of an inventory that is too large for the parent. */
  readonly inventorySecrets: readonly ObjectMeta[];
  readonly documents: DocumentCache;
  readonly files: MemberFiles;
  readonly inputs: readonly string[];
  readonly history: readonly StoredRevision[];
  readonly historyLimit: number | undefined;
  readonly readiness: readonly ReadinessRule[];
  readonly releases: ReleaseIndex;
}

/** What a run leaves in the parent. */
export interface RunRecord extends Omit<ApplySetParent, 'metadata' | 'key' | 'inventorySecrets'> {
  readonly inventory: Inventory;
}

export function newDigestKey(): Buffer {
  return randomBytes(32);
}

/** The ID of the latest run. */
export function runOf(parent: ObjectMeta | undefined): string | undefined {
  return parent && (parent.annotations?.[RUN] ?? parent.uid);
}

export function summaryOf({ annotations = {} }: ObjectMeta): { state: RunState; objects: number; updated?: string } {
  const state = annotations[STATE];
  return {
    state: state === 'succeeded' || state === 'failed' ? state : 'running',
    objects: Number(annotations[OBJECT_COUNT]) || 0,
    updated: annotations[UPDATED],
  };
}

/** The state to show: a run that succeeded counts as failed if its wait then failed. */
export function lastRunOf(parent: ObjectMeta): RunState {
  const { state } = summaryOf(parent);
  return state === 'succeeded' && parent.annotations?.[REVISION_STATE] === 'failed' ? 'failed' : state;
}

export function parentName({ namespace, parent }: App): Required<NamespacedName> {
  return { namespace, name: parent };
}

export function parentStore(client: Client, app: App): SecretStore {
  return new SecretStore(client, parentType(app));
}

function parentType(app: App): SecretType {
  return {
    type: 'trueup.dev/app',
    description: "the app's parent Secret",
    format: 1,
    check: (secret) => checkIsOurs(secret, app),
  };
}

/** `onScope` is called before the inventory is decoded, so that the server can start listing meanwhile. */
export async function readApplySetParent(
  client: Client,
  app: App,
  onScope?: (scope: Scope) => Promise<void>,
): Promise<ApplySetParent | undefined> {
  const secret = await parentStore(client, app).get(parentName(app));
  return secret && openApplySetParent(client, app, secret, onScope);
}

/** A client with a cache gives the very same Secret until it changes, so that is decoded once. */
const opened = new WeakMap<KubeObject, ApplySetParent>();

/** For a parent Secret that the caller has read, whole. */
export async function openApplySetParent(
  client: Client,
  app: App,
  secret: KubeObject,
  onScope?: (scope: Scope) => Promise<void>,
): Promise<ApplySetParent> {
  checkSecret(parentType(app), secret);
  if (!client.policy.cache || onScope) return decodeParent(client, app, secret, onScope);
  const parent = opened.get(secret) ?? (await decodeParent(client, app, secret));
  opened.set(secret, parent);
  return parent;
}

async function decodeParent(
  client: Client,
  app: App,
  secret: KubeObject,
  onScope?: (scope: Scope) => Promise<void>,
): Promise<ApplySetParent> {
  const { metadata } = secret;
  const listed = (key: string): string[] => metadata.annotations?.[key]?.split(',').filter(Boolean) ?? [];
  const [key, first, history, readiness, jobs] = ['key', 'inventory', 'history', 'readiness', 'jobs'].map((name) =>
    bytesIn(secret, name),
  );
  const scope = { kinds: sortedUnique(listed(KINDS)), namespaces: sortedUnique(listed(NAMESPACES), [app.namespace]) };
  await onScope?.(scope);
  const rest = await appChunks(client, app).read(inventoryPrefix(app), extraChunks(metadata));
  const limit = metadata.annotations?.[HISTORY_LIMIT] ?? '';
  const decoded = first && rest && decodeInventory(Buffer.concat([first, rest.bytes]));
  return {
    metadata,
    scope,
    state: summaryOf(metadata).state,
    key: key?.length ? key : undefined,
    inventory: decoded && withJobOutcomes(decoded.inventory, jobs ? (JSON.parse(jobs.toString()) as JobOutcomes) : {}),
    inventorySecrets: rest?.secrets ?? [],
    documents: decoded?.documents ?? new Map(),
    files: decoded?.files ?? new Map(),
    inputs: decoded?.inputs ?? [],
    history: decodeIndex(history),
    historyLimit: /^\d+$/.test(limit) ? Number(limit) : undefined,
    readiness: readiness ? (JSON.parse(readiness.toString()) as ReadinessRule[]) : [],
    releases: decodeReleases(bytesIn(secret, 'releases')),
  };
}

/** By UID: whether each Job that a wait saw end has completed. */
export type JobOutcomes = Readonly<Record<string, boolean>>;

export function withJobOutcomes(inventory: Inventory, outcomes: JobOutcomes): Inventory {
  if (Object.keys(outcomes).length === 0) return inventory;
  const updated = (entry: InventoryEntry): InventoryEntry =>
    entry.uid in outcomes ? withOutcome(entry, outcomes[entry.uid] === true) : entry;
  return new Map([...inventory].map(([key, entry]) => [key, updated(entry)]));
}

/** Stores newer entries for members that were repaired outside a run. The caller holds the Lease. */
export async function amendInventory(client: Client, app: App, entries: Inventory): Promise<void> {
  const parent = await readApplySetParent(client, app);
  if (!parent?.key || !parent.inventory) return;
  const inventory = new Map(parent.inventory);
  for (const [key, entry] of entries) if (inventory.get(key)?.digest === entry.digest) inventory.set(key, entry);
  const { first, annotations } = await storeInventory(client, app, { ...parent, inventory }, parent);
  // A patch leaves the history alone, which a wait may be changing without the Lease.
  const content = { ...parentName(app), annotations, data: { inventory: first } };
  await parentStore(client, app).write(content, parent.metadata, { verb: 'patch', shouldYield: (current) => !current });
}

/** Writes every chunk of the inventory but the first, and returns what belongs in the parent. */
async function storeInventory(
  client: Client,
  app: App,
  record: RunRecord,
  previous: ApplySetParent | undefined,
): Promise<{ first: Buffer; extra: number; annotations: Record<string, string> }> {
  const [first = Buffer.alloc(0), ...rest] = splitIntoChunks(encodeInventory(record));
  await appChunks(client, app).write(inventoryPrefix(app), rest, previous?.inventorySecrets);
  const annotations = {
    [OBJECT_COUNT]: String(record.inventory.size),
    [INVENTORY_CHUNKS]: String(rest.length + 1),
    [UPDATED]: timestampOf(client.clock.now()),
  };
  return { first, extra: rest.length, annotations };
}

function inventoryPrefix(app: App): string {
  return `${app.parent}.inventory`;
}

function extraChunks(metadata: ObjectMeta | undefined): number {
  return Math.min(Math.max(Number(metadata?.annotations?.[INVENTORY_CHUNKS]) || 1, 1), 1000) - 1;
}

/** How many chunks the parent lists, by their prefix. */
function chunkCounts(
  app: App,
  ofInventory: number,
  { history, releases }: Pick<RunRecord, 'history' | 'releases'>,
): Map<string, number> {
  const attachments = [...attachmentsOf(releases), ...history.flatMap(({ renders = {} }) => Object.values(renders))];
  return new Map([
    [inventoryPrefix(app), ofInventory],
    ...history.map(({ number, pieces }) => [revisionPrefix(app, number), pieces] as const),
    ...attachments.map(({ id, pieces }) => [attachmentPrefix(app, id), pieces] as const),
  ]);
}

function checkIsOurs(secret: KubeObject, app: App): void {
  const { labels, annotations = {} } = secret.metadata;
  const tool = annotations[TOOLING]?.split('/')[0];
  if (tool === 'trueup' && labels?.[ID_LABEL] === app.id) return;
  throw new TrueupError({
    code: 'AlreadyOwned',
    object: refOf(secret),
    message:
      tool && tool !== 'trueup'
        ? `is the parent of an ApplySet that ${tool} manages`
        : "has the name of the app's parent Secret, but trueup did not make it for this app",
    hint: 'choose another name for the app',
  });
}

/** Writes the parent for one run, which holds the app's Lease. */
export class ApplySetWriter {
  readonly #app: App;
  readonly #key: Buffer;
  /** The parent as it was before the run. */
  readonly #previous: ApplySetParent | undefined;
  #metadata: ObjectMeta | undefined;

  constructor(app: App, parent: ApplySetParent | undefined, key: Buffer) {
    this.#app = app;
    this.#key = key;
    this.#previous = parent;
    this.#metadata = parent?.metadata;
  }

  /**
   * Records the scope before any member is written, so that a run that is killed leaks nothing. False, with nothing
   * written, if `mayYield` and the parent has changed since it was read.
   */
  begin(client: Client, scope: Scope, runner: string | undefined, mayYield: boolean): Promise<boolean> {
    const run = (runner ? `${runner}-` : '') + randomBytes(8).toString('hex');
    const annotations = { [STATE]: 'running', [RUN]: run };
    return this.#write(client, scope, { annotations }, { verb: 'patch', shouldYield: () => mayYield });
  }

  /** `isNewApp`: there was neither a parent nor a member, so there can be no chunk to clear away. */
  async finish(client: Client, record: RunRecord & { readonly isNewApp?: boolean }): Promise<void> {
    const [app, previous] = [this.#app, this.#previous];
    const { state, scope, history, historyLimit, readiness, releases } = record;
    const inventory = await storeInventory(client, app, record, previous);
    const annotations = {
      ...inventory.annotations,
      [STATE]: state,
      [REVISION_STATE]: history.at(-1)?.state ?? state,
      ...(historyLimit !== undefined && { [HISTORY_LIMIT]: String(historyLimit) }),
    };
    const data = {
      inventory: inventory.first,
      history: encodeIndex(history),
      ...(readiness.length > 0 && { readiness: Buffer.from(JSON.stringify(readiness)) }),
      ...(!isEmptyIndex(releases) && { releases: encodeReleases(releases) }),
    };
    const counts = chunkCounts(app, inventory.extra, record);
    // A run that did not succeed may have left chunks that the parent never listed.
    const needsEveryChunk =
      previous?.state === 'succeeded' &&
      [...chunkCounts(app, extraChunks(previous.metadata), previous)].every(
        ([prefix, count]) => count <= (counts.get(prefix) ?? 0),
      );
    const isTidy = needsEveryChunk || (record.isNewApp && state === 'succeeded');
    const listing = inBackground(isTidy ? Promise.resolve([]) : this.#ownChunks(client));
    await this.#write(client, scope, { annotations, data }, { verb: 'update' });
    // Chunks are deleted last, so that the parent never lists one that is gone.
    const unwanted = (await listing).filter(({ prefix, number }) => number > (counts.get(prefix) ?? 0));
    await appChunks(client, app).delete(unwanted);
  }

  /**
   * Records the result of a wait, after the Lease has been freed. A run that has begun meanwhile owns the parent. The
   * Jobs' outcomes have a key of their own, since the inventory may span Secrets, which only the Lease makes safe to write.
   */
  recordWait(client: Client, history: readonly StoredRevision[], jobs?: JobOutcomes): Promise<boolean> {
    return this.#amend(client, {
      annotations: { [REVISION_STATE]: history.at(-1)?.state ?? null },
      data: { history: encodeIndex(history), ...(jobs && { jobs: Buffer.from(JSON.stringify(jobs)) }) },
    });
  }

  /** Records the progress of the run's hooks, and with `end` how the last of them have ended the run. */
  recordReleases(client: Client, releases: ReleaseIndex, end?: Pick<RunRecord, 'state' | 'history'>): Promise<boolean> {
    return this.#amend(client, {
      annotations: end && { [STATE]: end.state, [REVISION_STATE]: end.history.at(-1)?.state ?? end.state },
      data: { releases: encodeReleases(releases), ...(end && { history: encodeIndex(end.history) }) },
    });
  }

  /** False if another run has begun. */
  async #amend(client: Client, content: Pick<SecretContent, 'annotations' | 'data'>): Promise<boolean> {
    const live = this.#metadata;
    if (!live) return false;
    const written = await parentStore(client, this.#app).write({ ...parentName(this.#app), ...content }, live, {
      verb: 'patch',
      shouldYield: (current) => runOf(current?.metadata) !== runOf(live),
    });
    // A conflict with an equal write of another run also gives metadata, which must not become this run's.
    if (written && runOf(written) === runOf(live)) this.#metadata = written;
    return written !== undefined;
  }

  /** Whether `parent` shows no run since the one that this writer last wrote or read. */
  isLatestRun(parent: ObjectMeta | undefined): boolean {
    return runOf(parent) === runOf(this.#metadata);
  }

  /** The parent goes last, so that a run that is killed here can be repeated. */
  async remove(client: Client): Promise<void> {
    await appChunks(client, this.#app).delete(await this.#ownChunks(client));
    if (this.#metadata) await parentStore(client, this.#app).delete(this.#metadata);
  }

  async #ownChunks(client: Client): Promise<StoredChunk[]> {
    // A copy of a chunk that somebody has made under another name has the label too.
    const isOurs = ({ prefix }: StoredChunk): boolean => prefix.replace(/\.[^.]+$/, '') === this.#app.parent;
    return (await appChunks(client, this.#app).list()).filter(isOurs);
  }

  async #write(
    client: Client,
    scope: Scope,
    { annotations, data }: Pick<SecretContent, 'annotations' | 'data'>,
    options: SecretWriteOptions,
  ): Promise<boolean> {
    const app = this.#app;
    const content = {
      ...parentName(app),
      labels: { [ID_LABEL]: app.id, [APP_LABEL]: app.name },
      annotations: {
        [TOOLING]: `trueup/v${VERSION}`,
        [KINDS]: scope.kinds.join(','),
        [NAMESPACES]: scope.namespaces.filter((namespace) => namespace !== app.namespace).join(','),
        ...annotations,
      },
      data: { key: this.#key, ...data },
    };
    const written = await parentStore(client, app).write(content, this.#metadata, options);
    this.#metadata = written ?? this.#metadata;
    return written !== undefined;
  }
}
