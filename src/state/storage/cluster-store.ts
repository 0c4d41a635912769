// Checkpoints in a cluster. A save writes its new segments first, and commits them with one conditional write of the
// head, which is the Secret that lists the checkpoint's revisions.

import { Readable } from 'node:stream';
import { gunzipSync, gzipSync } from 'node:zlib';
import { limiter } from '../../base/async.ts';
import { attempt, TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { ensureNamespace, SecretStore, type SecretType } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { fieldIs } from '../../kube/resource.ts';
import { equal } from '../../objects/data/values.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DamagedCheckpointError, formatOf, type Checkpoint, type CheckpointEntry } from '../checkpoint.ts';
import type { TextPool } from '../text-pool.ts';
import {
  checkpointSummaryOf,
  type CheckpointStore,
  type CheckpointSummary,
  type Encryption,
  type PreviousCheckpoint,
  type SaveResult,
} from './checkpoint-store.ts';
import {
  checkpointFrom,
  checksumOf,
  compress,
  encrypt,
  groupIntoSegments,
  jsonLineOf,
  linesIn,
  manifestOf,
  parseJsonLine,
} from './encoding.ts';
import type { HeadRevision, Segment } from './schemas.ts';
import { SegmentStore } from './segments.ts';

interface Head {
  readonly secret: KubeObject | undefined;
  /** The newest comes last. */
  readonly revisions: readonly HeadRevision[];
}

const HEAD: SecretType = { type: 'trueup.dev/checkpoint', description: 'a checkpoint', ensureNamespace };
const REVISIONS_KEPT = 5;
const SEGMENTS_AT_ONCE = 4;
const CONFLICT_BACKOFF = { first: 20, longest: 1000 };

export class ClusterCheckpointStore implements CheckpointStore {
  readonly description: string;
  readonly keepsRevisions = true;
  readonly encryption: Encryption;
  readonly #client: Client;
  readonly #heads: SecretStore;
  readonly #namespace: string;
  readonly #context: string;
  /** The checksum of each segment's plain text, by ID. It is never stored, since it would let a reader test guesses. */
  readonly #contents = new Map<string, string>();
  readonly #lines = new WeakMap<CheckpointEntry, { readonly size: number; readonly checksum: string }>();
  /** Segments that have been read. Their checksums are computed only if a save follows. */
  #unsummed: [id: string, CheckpointEntry[]][] = [];
  /** The last checkpoint read or written, with its first segment's ID. A writer may have no identity to read it back. */
  #latest: { readonly id: string | undefined; readonly checkpoint: Checkpoint } | undefined;

  constructor(client: Client, context: string, namespace: string, encryption: Encryption) {
    this.description = `${context}/${namespace}`;
    this.#client = client;
    this.#heads = new SecretStore(client, HEAD);
    this.#namespace = namespace;
    this.#context = context;
    this.encryption = encryption;
  }

  through(wrap: (client: Client) => Client): CheckpointStore {
    return new ClusterCheckpointStore(wrap(this.#client), this.#context, this.#namespace, this.encryption);
  }

  async list(): Promise<CheckpointSummary[]> {
    const heads = await this.#heads.list({ namespace: this.#namespace, fieldSelector: fieldIs('type', HEAD.type) });
    return (await Promise.all(heads.map(revisionsIn))).flat().map((stored) => {
      const { name, time, namespace, objects, isComplete, revision, pieces, recipients } = stored;
      const [bytes, isEncrypted] = [bytesOf(pieces), recipients.length > 0];
      return { name, time, namespace, objects, isComplete, revision, bytes, isEncrypted };
    });
  }

  async read(name: string, number?: number, pool?: TextPool): Promise<Checkpoint> {
    for (;;) {
      const { revisions, secret } = await this.#head(name);
      if (!secret)
        throw new TrueupError({
          code: 'NotFound',
          message: `${this.description} has no checkpoint "${name}"`,
          hint: '`trueup state list` shows those that it has',
        });
      const numbers = revisions.map(({ revision }) => revision);
      const revision = number === undefined ? revisions.at(-1) : revisions[numbers.indexOf(number)];
      const message = `the checkpoint has only the revisions ${numbers.join(', ')}`;
      if (!revision) throw new TrueupError({ code: 'NotFound', message });
      try {
        return await this.#open(revision, pool);
      } catch (error) {
        // Newer saves may have deleted this revision's segments while they were being read.
        if (!(error instanceof DamagedCheckpointError) || equal((await this.#head(name)).revisions, revisions))
          throw error;
      }
    }
  }

  async previous(name: string): Promise<PreviousCheckpoint & { head: Head }> {
    const head = await this.#head(name);
    const last = head.revisions.at(-1);
    return {
      head,
      exists: last !== undefined,
      isEncrypted: Boolean(last?.recipients.length),
      open: async (pool) => last && this.#open(last, pool),
    };
  }

  update(name: string, next: (previous: PreviousCheckpoint) => Promise<Checkpoint>): Promise<SaveResult> {
    const { recipients } = this.encryption;
    const segments = new SegmentStore(this.#client, this.#namespace, name);
    const uploaded: Segment[] = [];
    // Each attempt reuses what the earlier ones uploaded. It gives undefined if another writer commits first.
    return pollUntil(this.#client, { interval: CONFLICT_BACKOFF }, async () => {
      const { head, ...previous } = await this.previous(name);
      const last = head.revisions.at(-1);
      let opened: Checkpoint | undefined;
      const checkpoint = await next({ ...previous, open: async (pool) => (opened = await previous.open(pool)) });
      const hasSameRecipients = equal(last?.recipients, recipients);
      let { revisions } = head;
      if (checkpoint !== opened || !hasSameRecipients) {
        const reusable = [...((opened && hasSameRecipients && last?.pieces) || []), ...uploaded];
        const pieces = await this.#upload(checkpoint, segments, reusable, uploaded);
        const revision = (last?.revision ?? 0) + 1;
        revisions = retained([
          ...revisions,
          { ...checkpointSummaryOf(checkpoint), format: formatOf(checkpoint), revision, recipients, pieces },
        ]);
        if (!(await this.#commit(name, head, revisions))) return undefined;
        this.#latest = { id: pieces[0]?.id, checkpoint };
      }
      // If the sweep fails, a later save makes up for it.
      if (uploaded.length > 0)
        await segments.sweep(segmentsOf(revisions), [...segmentsOf(head.revisions), ...uploaded]).catch(() => {});
      const ids = new Set(revisions.at(-1)?.pieces.map(({ id }) => id));
      for (const id of this.#contents.keys()) if (!ids.has(id)) this.#contents.delete(id);
      return { checkpoint, revision: revisions.at(-1)?.revision, bytesWritten: bytesOf(uploaded) };
    });
  }

  async #head(name: string): Promise<Head> {
    const secret = await this.#heads.get({ namespace: this.#namespace, name });
    return { secret, revisions: secret ? await revisionsIn(secret) : [] };
  }

  async #open({ name, pieces: all }: HeadRevision, pool: TextPool | undefined): Promise<Checkpoint> {
    if (this.#latest && this.#latest.id === all[0]?.id) return this.#latest.checkpoint;
    const [segments, limit] = [new SegmentStore(this.#client, this.#namespace, name), limiter(SEGMENTS_AT_ONCE)];
    const groups = await Promise.all(
      all.map((segment) =>
        limit(async () => {
          const [bytes, values] = [await segments.get(segment), [] as unknown[]];
          for await (const line of linesIn(bytes, [bytes], this.encryption)) values.push(parseJsonLine(line, pool));
          return values;
        }),
      ),
    );
    const checkpoint = await checkpointFrom(groups.flat());
    this.#unsummed = all.slice(1).map(({ id }, index) => [id, groups[index + 1] as CheckpointEntry[]]);
    this.#latest = { id: all[0]?.id, checkpoint };
    return checkpoint;
  }

  #lineOf(entry: CheckpointEntry): { size: number; checksum: string } {
    const known = this.#lines.get(entry);
    if (known) return known;
    const line = jsonLineOf(entry);
    const summed = { size: line.length, checksum: checksumOf(line) };
    this.#lines.set(entry, summed);
    return summed;
  }

  #contentOf(group: readonly CheckpointEntry[]): string {
    return checksumOf(group.map((entry) => this.#lineOf(entry).checksum).join());
  }

  /** Returns all of the checkpoint's segments, and adds those that it had to write to `uploaded`. */
  #upload(
    checkpoint: Checkpoint,
    segments: SegmentStore,
    reusable: readonly Segment[],
    uploaded: Segment[],
  ): Promise<Segment[]> {
    for (const [id, group] of this.#unsummed.splice(0)) this.#contents.set(id, this.#contentOf(group));
    const byContent = new Map(reusable.map((segment) => [this.#contents.get(segment.id), segment]));
    const limit = limiter(SEGMENTS_AT_ONCE);
    const put = (values: readonly unknown[], content = ''): Promise<Segment> =>
      limit(async () => {
        const compressed = await compress(values.map(jsonLineOf).join(''));
        const segment = await segments.put(
          Buffer.concat(await Readable.from(encrypt([compressed], this.encryption)).toArray()),
        );
        this.#contents.set(segment.id, content);
        uploaded.push(segment);
        return segment;
      });
    const groups = groupIntoSegments(checkpoint, (entry) => this.#lineOf(entry).size).map(async (group) => {
      const content = this.#contentOf(group);
      return byContent.get(content) ?? put(group, content);
    });
    return Promise.all([put([manifestOf(checkpoint)]), ...groups]);
  }

  /** False if somebody else has committed since the head was read. */
  async #commit(name: string, { secret }: Head, revisions: readonly HeadRevision[]): Promise<boolean> {
    // A writer with only a public key reads nothing but the head, so the head must tell it of a newer format.
    const format = Math.max(...revisions.map((revision) => revision.format ?? 1));
    const data = { head: gzipSync(JSON.stringify({ format, revisions })) };
    const content = { namespace: this.#namespace, name, data };
    return (await this.#heads.write(content, secret?.metadata, { shouldYield: () => true })) !== undefined;
  }
}

async function revisionsIn(secret: KubeObject): Promise<HeadRevision[]> {
  const { headSchema, parseStored } = await import('./schemas.ts');
  const head = attempt((): unknown => JSON.parse(String(gunzipSync(bytesIn(secret, 'head') ?? ''))));
  return parseStored(headSchema, head, `its head, the Secret ${secret.metadata.name},`).revisions;
}

/** The last few revisions, and the last complete one, which outlasts any number of incomplete ones. */
function retained(revisions: readonly HeadRevision[]): HeadRevision[] {
  const complete = revisions.findLast(({ isComplete }) => isComplete);
  return revisions.filter((revision, index) => index >= revisions.length - REVISIONS_KEPT || revision === complete);
}

const segmentsOf = (revisions: readonly HeadRevision[]): Segment[] => revisions.flatMap(({ pieces }) => pieces);
const bytesOf = (segments: readonly Segment[]): number => segments.reduce((sum, { bytes }) => sum + bytes, 0);
