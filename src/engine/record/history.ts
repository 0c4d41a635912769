// Revisions: an index in the parent, and each one's objects in chunks beside it. See docs/reference/formats.md.

import { hash } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { TrueupError } from '../../base/errors.ts';
import { refuseNewer } from '../../base/formats.ts';
import type { Client } from '../../kube/client.ts';
import type { Commit } from '../../objects/commit.ts';
import { parseJson, tryParseJson } from '../../objects/data/json.ts';
import type { ReadinessRule } from '../../objects/readiness/rules.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { App } from '../model/app.ts';
import type { Revision, RolloutMark } from '../model/changes.ts';
import { appChunks, splitIntoChunks } from './chunks.ts';
import type { Attachment } from './release-index.ts';

const VERSION = 1;
const HEADER = `{"version":${VERSION}}`;

/** What one rendering gives a whole fleet. Every revision that it makes, in any cluster, has a copy. */
export interface Release {
  /** For people. It is not derived from any Secret's content. */
  readonly id: string;
  /** Equal only for equal content, Secrets included. It is compared, and never shown. */
  readonly fingerprint: string;
  /** When a run last set out to apply it. */
  readonly time: string;
  /** For each cluster that gets objects, a digest of them. Like the fingerprint, these are never shown. */
  readonly clusters: Readonly<Record<string, string>>;
  /** Whether replicas or objects were shared out, so that the release is whole only with all its clusters. */
  readonly divided?: boolean;
  /** Only some components were applied. The digests are still those of the whole source. */
  readonly partial?: boolean;
  /** The order of its rollout, for whoever lacks the project. `soak` is in milliseconds. */
  readonly waves?: readonly {
    readonly clusters: readonly string[];
    readonly soak: number;
    readonly maxParallel?: number;
  }[];
}

/** Is called only if a run adds a revision, since the answer may take a program to find. */
export type CommitFinder = () => Promise<Commit | undefined>;

/** What the caller of a run records on the revision, if the run adds one. */
export interface RevisionMetadata {
  readonly rollout?: RolloutMark | undefined;
  readonly release?: Release | undefined;
  /** False from a caller that does not wait, but watches the objects and will call `markRevisionReady`. */
  readonly ready?: boolean | undefined;
  /** For an automatic rollback: the digest of the objects whose run it undoes. */
  readonly undoes?: string | undefined;
  readonly findCommit?: CommitFinder | undefined;
}

export interface StoredRevision
  extends Omit<Revision, 'rolledBack' | keyof RevisionMetadata>, Omit<RevisionMetadata, 'findCommit'> {
  /** A hash of its objects' digests, so that equal revisions are recognised without being read. */
  readonly digest: string;
  /** How many chunks hold its objects. */
  readonly pieces: number;
  /** The components that it holds, if those are not all of the app's. */
  readonly only?: readonly string[];
  /** Its run succeeded, but left alone a component whose own last run had not. */
  readonly carriesFailure?: boolean;
  readonly readiness?: readonly ReadinessRule[];
  /** For a rollback by hand of an App: the digest of the source, which is not applied again until it changes. */
  readonly holdsAgainst?: string | undefined;
  /** The chart renders that its objects came from, by key. */
  readonly renders?: Readonly<Record<string, Attachment>>;
}

/** Whether a rollback may choose it by itself. A revision whose readiness nobody checked is taken to be good. */
export function isGood({ state, ready, carriesFailure }: StoredRevision): boolean {
  return state === 'succeeded' && ready !== false && !carriesFailure;
}

/** Release 0.1 has only the hash, which a sync keeps at the start of the description. */
export function recordedCommit({ commit, description = '' }: StoredRevision): Commit | undefined {
  const id = /^commit ([0-9a-f]+)\b/.exec(description)?.[1];
  return commit ?? (id ? { id } : undefined);
}

/** The hash of the commit that the revision is, unless its source had changes on top of that. */
export function commitOf(revision: StoredRevision): string | undefined {
  const commit = recordedCommit(revision);
  return commit?.dirty ? undefined : commit?.id;
}

/** The commit of the latest revision, or of the one whose objects a rollback has restored. */
export function commitInForce(history: readonly StoredRevision[]): string | undefined {
  const origin = history.findLast((revision) => revision.digest === history.at(-1)?.digest && commitOf(revision));
  return origin && commitOf(origin);
}

/** The revision that the latest one has rolled back automatically, if it has. */
export function undoneRevision(
  history: readonly StoredRevision[],
): Pick<Revision, 'number' | 'description'> | undefined {
  const latest = history.at(-1);
  if (!latest?.undoes) return undefined;
  const description = history.find(({ number }) => number === latest.number - 1)?.description;
  return { number: latest.number - 1, ...(description && { description }) };
}

/** The digest of the objects that the latest revision has rolled back, and that a sync must not apply again. */
export function rolledBackDigest(history: readonly StoredRevision[]): string | undefined {
  const latest = history.at(-1);
  return latest?.undoes ?? latest?.holdsAgainst;
}

/** An object's JSON, by its digest. */
export type RevisionLines = Map<string, string>;

export function revisionPrefix(app: App, number: number): string {
  return `${app.parent}.revision-${number}`;
}

export function digestOfRevision(digests: Iterable<string>): string {
  return hash('sha256', [...digests].sort().join(), 'hex').slice(0, 32);
}

export function encodeIndex(revisions: readonly StoredRevision[]): Buffer {
  return Buffer.from(JSON.stringify({ version: VERSION, revisions }));
}

/** Unlike the inventory, the history is not a cache, so a damaged index is an error. */
export function decodeIndex(bytes: Buffer | undefined): readonly StoredRevision[] {
  if (!bytes) return [];
  const index = tryParseJson(bytes.toString()) as { version?: number; revisions?: StoredRevision[] } | undefined;
  refuseNewer("the app's history", index?.version ?? 0, VERSION);
  if (Array.isArray(index?.revisions)) return index.revisions;
  throw new TrueupError({
    code: 'DamagedData',
    message: "the app's history is damaged",
    hint: 'to continue without it, remove the key "history" from the parent Secret',
  });
}

export function encodeRevision(lines: RevisionLines): Promise<Buffer> {
  let text = HEADER;
  for (const [digest, json] of lines) text += `\n${digest} ${json}`;
  return promisify(gzip)(text, { level: 1, chunkSize: 1024 * 1024 });
}

/** Returns the number of chunks. */
export async function writeRevision(client: Client, app: App, number: number, bytes: Buffer): Promise<number> {
  const chunks = splitIntoChunks(bytes);
  await appChunks(client, app).write(revisionPrefix(app, number), chunks);
  return chunks.length;
}

/** Undefined if a chunk is missing or damaged. */
export async function readRevision(
  client: Client,
  app: App,
  { number, pieces, digest }: StoredRevision,
): Promise<RevisionLines | undefined> {
  const stored = await appChunks(client, app).read(revisionPrefix(app, number), pieces);
  const bytes = stored && (await promisify(gunzip)(stored.bytes, { chunkSize: 1024 * 1024 }).catch(() => undefined));
  const rows = bytes?.toString().split('\n') ?? [];
  if (rows.shift() !== HEADER) return undefined;
  const lines: RevisionLines = new Map();
  for (const row of rows) lines.set(row.slice(0, row.indexOf(' ')), row.slice(row.indexOf(' ') + 1));
  return digestOfRevision(lines.keys()) === digest ? lines : undefined;
}

export async function objectsOf(client: Client, app: App, revision: StoredRevision): Promise<KubeObject[]> {
  const lines = await readRevision(client, app, revision);
  if (lines) return [...lines.values()].map((json) => parseJson(json) as KubeObject);
  throw new TrueupError({
    code: 'DamagedData',
    message: `revision ${revision.number} is damaged, or one of its Secrets is missing`,
    hint: 'choose another',
  });
}
