// The app's parent Secret, as the ApplySet specification and docs/formats.md describe it.

import { randomBytes } from 'node:crypto';
import { timestampOf } from '../../base/clock.ts';
import { sortedUnique } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { FORMAT_ANNOTATION, refuseNewer } from '../../base/formats.ts';
import { VERSION } from '../../base/version.ts';
import { hasStatus, tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { mapAt, type Fields } from '../../objects/data/values.ts';
import { refOf } from '../../objects/identity.ts';
import type { ReadinessRule } from '../../objects/readiness/rules.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { APP_LABEL, type App } from '../model/app.ts';
import type { RunState } from '../model/changes.ts';
import { redactedError } from '../model/rejections.ts';
import type { Scope } from '../model/scope.ts';
import { deletePieces, readPieces, splitIntoPieces, writePiece } from './chunks.ts';
import { decodeIndex, encodeIndex, revisionName, type StoredRevision } from './history.ts';
import { decodeInventory, encodeInventory, type DocumentCache, type Inventory } from './inventory.ts';

const FORMAT = 1;
const ID_LABEL = 'applyset.kubernetes.io/id';
const TOOLING = 'applyset.kubernetes.io/tooling';
const KINDS = 'applyset.kubernetes.io/contains-group-kinds';
const NAMESPACES = 'applyset.kubernetes.io/additional-namespaces';
const STATE = 'trueup.dev/state';
/** Differs for each run, so that each one's first write changes the parent. */
const RUN = 'trueup.dev/run';
/** That of the latest revision, which a wait can fail after the run has ended. */
const REVISION_STATE = 'trueup.dev/revision-state';
const OBJECT_COUNT = 'trueup.dev/objects';
const UPDATED = 'trueup.dev/updated';
const HISTORY_LIMIT = 'trueup.dev/history-limit';
const PIECES = 'trueup.dev/inventory-pieces';

export interface ApplySetParent {
  readonly metadata: ObjectMeta;
  readonly scope: Scope;
  readonly state: RunState;
  /** Keys the digests of Secrets. */
  readonly key: Buffer | undefined;
  readonly inventory: Inventory | undefined;
  readonly documents: DocumentCache;
  readonly history: readonly StoredRevision[];
  readonly historyLimit: number | undefined;
  readonly readiness: readonly ReadinessRule[];
}

/** What a run leaves in the parent. */
export interface Closing extends Omit<ApplySetParent, 'metadata' | 'key'> {
  readonly inventory: Inventory;
}

export function newDigestKey(): Buffer {
  return randomBytes(32);
}

/** The ID of the latest run. */
export function runOf(parent: ObjectMeta | undefined): string | undefined {
  return parent && (parent.annotations?.[RUN] ?? parent.uid);
}

export function summaryOf({ annotations = {} }: ObjectMeta): {
  state: RunState;
  objects: number;
  updated: string | undefined;
} {
  const state = annotations[STATE];
  return {
    state: state === 'succeeded' || state === 'failed' ? state : 'running',
    objects: Number(annotations[OBJECT_COUNT]) || 0,
    updated: annotations[UPDATED],
  };
}

/** For people, to whom a run whose wait failed has failed. */
export function lastRunOf(parent: ObjectMeta): RunState {
  const { state } = summaryOf(parent);
  return state === 'succeeded' && parent.annotations?.[REVISION_STATE] === 'failed' ? 'failed' : state;
}

/** `onScope` is called before the inventory is decoded, so that the server can start listing meanwhile. */
export async function readApplySetParent(
  client: Client,
  app: App,
  onScope?: (scope: Scope) => Promise<void>,
): Promise<ApplySetParent | undefined> {
  const secret = await client.get(SECRETS, { namespace: app.namespace, name: app.parent });
  if (!secret) return undefined;
  checkIsOurs(secret, app);
  const { metadata } = secret;
  const listed = (key: string): string[] => metadata.annotations?.[key]?.split(',').filter(Boolean) ?? [];
  const [key, first, history, readiness] = ['key', 'inventory', 'history', 'readiness'].map((name) =>
    bytesIn(secret, name),
  );
  const scope = { kinds: sortedUnique(listed(KINDS)), namespaces: sortedUnique(listed(NAMESPACES), [app.namespace]) };
  await onScope?.(scope);
  const rest = await readPieces(client, app, 'inventory', extraPieces(metadata));
  const limit = metadata.annotations?.[HISTORY_LIMIT] ?? '';
  const decoded = first && rest && decodeInventory(Buffer.concat([first, ...rest]));
  return {
    metadata,
    scope,
    state: summaryOf(metadata).state,
    key: key?.length ? key : undefined,
    inventory: decoded?.inventory,
    documents: decoded?.fragments ?? new Map(),
    history: decodeIndex(history),
    historyLimit: /^\d+$/.test(limit) ? Number(limit) : undefined,
    readiness: readiness ? (JSON.parse(readiness.toString()) as ReadinessRule[]) : [],
  };
}

/** Stores newer entries for members that were repaired outside a run. The caller holds the Lease. */
export async function amendInventory(client: Client, app: App, entries: Inventory): Promise<void> {
  const parent = await readApplySetParent(client, app);
  if (!parent?.key || !parent.inventory) return;
  const inventory = new Map(parent.inventory);
  for (const [key, entry] of entries) if (inventory.get(key)?.digest === entry.digest) inventory.set(key, entry);
  await new ApplySetWriter(app, parent, parent.key).finish(client, { ...parent, inventory });
}

function extraPieces(metadata: ObjectMeta | undefined): number {
  return Math.min(Math.max(Number(metadata?.annotations?.[PIECES]) || 1, 1), 1000) - 1;
}

function checkIsOurs(secret: KubeObject, app: App): void {
  const { labels, annotations = {} } = secret.metadata;
  const tool = annotations[TOOLING]?.split('/')[0];
  if (tool !== 'trueup' || labels?.[ID_LABEL] !== app.id) {
    const message =
      tool && tool !== 'trueup'
        ? `is the parent of an ApplySet that ${tool} manages`
        : "has the name of the app's parent, but trueup did not make it for this app";
    throw new TrueupError({ object: refOf(secret), message, hint: 'choose another name for the app' });
  }
  refuseNewer("the app's parent Secret", annotations[FORMAT_ANNOTATION] ?? FORMAT, FORMAT);
}

function holdsAll(current: KubeObject | undefined, path: string, wanted: KubeObject): boolean {
  return Object.entries(mapAt(wanted, path)).every(([key, value]) => mapAt(current, path)[key] === value);
}

/** Writes the parent for one run, which holds the app's Lease. */
export class ApplySetWriter {
  readonly #app: App;
  readonly #key: Buffer;
  /** The last run ended well, so it left no piece that the parent does not list. */
  readonly #wasTidy: boolean;
  readonly #revisions: ApplySetParent['history'];
  #metadata: ObjectMeta | undefined;

  constructor(app: App, parent: ApplySetParent | undefined, key: Buffer) {
    this.#app = app;
    this.#key = key;
    this.#metadata = parent?.metadata;
    this.#wasTidy = parent?.state === 'succeeded';
    this.#revisions = parent?.history ?? [];
  }

  /** Before the first write, so that wherever the run is killed, the next knows where to look. */
  begin(client: Client, scope: Scope, runner?: string): Promise<void> {
    const run = (runner ? `${runner}-` : '') + randomBytes(8).toString('hex');
    return this.#write(client, scope, { [STATE]: 'running', [RUN]: run }, {}, 'merged');
  }

  async finish(
    client: Client,
    { state, scope, inventory, documents: fragments, history, historyLimit, readiness }: Closing,
  ): Promise<void> {
    const [first, ...rest] = splitIntoPieces(encodeInventory(inventory, fragments));
    await Promise.all(rest.map((piece, index) => writePiece(client, this.#app, 'inventory', index + 1, piece)));

    const annotations = {
      [STATE]: state,
      [REVISION_STATE]: history.at(-1)?.state ?? state,
      [OBJECT_COUNT]: String(inventory.size),
      ...(historyLimit !== undefined && { [HISTORY_LIMIT]: String(historyLimit) }),
      [PIECES]: String(rest.length + 1),
      [UPDATED]: timestampOf(client.clock.now()),
    };
    const rules = readiness.length > 0 ? Buffer.from(JSON.stringify(readiness)).toString('base64') : null;
    const data = {
      inventory: first?.toString('base64'),
      history: encodeIndex(history),
      ...(rules && { readiness: rules }),
    };
    const hadPieces = extraPieces(this.#metadata);
    await this.#write(client, scope, annotations, data, 'whole');
    if (
      this.#wasTidy &&
      hadPieces <= rest.length &&
      this.#revisions.every(({ number }) => history.some((kept) => kept.number === number))
    )
      return;
    // Only now, so that the parent never lists a piece that is gone. This also clears away a killed run's.
    const wanted = new Map([
      ['inventory', rest.length],
      ...history.map(({ number, pieces }) => [revisionName(number), pieces] as const),
    ]);
    await deletePieces(client, this.#app, ({ of, number }) => number > (wanted.get(of) ?? 0));
  }

  /** After the Lease has been freed. If another run has started meanwhile, the history is left to it. */
  async restateHistory(client: Client, history: readonly StoredRevision[]): Promise<void> {
    if (!this.#metadata) return;
    const patch = {
      metadata: {
        resourceVersion: this.#metadata.resourceVersion,
        annotations: { [REVISION_STATE]: history.at(-1)?.state },
      },
      data: { history: encodeIndex(history) },
    };
    await new Writer(client).patch(SECRETS, this.#metadata, patch, { metadataOnly: true }).catch(tolerate(404, 409));
  }

  /** The parent goes last, so that a run killed here can be repeated. */
  async remove(client: Client): Promise<void> {
    await deletePieces(client, this.#app, () => true);
    if (this.#metadata) await new Writer(client).delete(SECRETS, { ...this.#metadata, resourceVersion: undefined });
  }

  /** The server takes four times as long to merge a large Secret as to replace it. */
  async #write(
    client: Client,
    scope: Scope,
    annotations: Record<string, string>,
    data: Fields,
    how: 'whole' | 'merged',
  ): Promise<void> {
    const { name, namespace, parent, id } = this.#app;
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'trueup.dev/app',
      metadata: {
        name: parent,
        namespace,
        labels: { [ID_LABEL]: id, [APP_LABEL]: name },
        annotations: {
          [TOOLING]: `trueup/v${VERSION}`,
          [KINDS]: scope.kinds.join(','),
          [NAMESPACES]: scope.namespaces.filter((other) => other !== namespace).join(','),
          [FORMAT_ANNOTATION]: String(FORMAT),
          ...annotations,
        },
      },
      data: { key: this.#key.toString('base64'), ...data },
    };
    for (let attempt = 0; ; attempt++) {
      // The version keeps a write that was delayed on its way from landing after the next run's.
      const old = this.#metadata;
      const { labels, annotations: ours } = secret.metadata;
      const metadata = {
        ...old,
        ...secret.metadata,
        managedFields: undefined,
        labels: { ...old?.labels, ...labels },
        annotations: { ...old?.annotations, ...ours },
      };
      const [body, options] = [{ ...secret, metadata }, { metadataOnly: true }];
      try {
        const replace = (): ReturnType<Writer['update']> =>
          old ? new Writer(client).update(SECRETS, body, options) : new Writer(client).create(SECRETS, body, options);
        this.#metadata = (
          await (old && how === 'merged' ? new Writer(client).patch(SECRETS, metadata, body, options) : replace())
        ).body.metadata;
        return;
      } catch (error) {
        if (!hasStatus(error, 404, 409) || attempt >= 5) throw redactedError(error, secret);
        const current = await client.get(SECRETS, secret.metadata);
        if (current) checkIsOurs(current, this.#app);
        this.#metadata = current?.metadata;
        // Our own write may have landed, and its answer been lost.
        if (holdsAll(current, 'metadata.annotations', secret) && holdsAll(current, 'data', secret)) return;
      }
    }
  }
}
