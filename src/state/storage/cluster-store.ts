// Checkpoints in a cluster. The pieces are written first, and one write of the head, under its version, commits them.

import { gunzipSync, gzipSync } from 'node:zlib';
import { limiter } from '../../base/async.ts';
import { backoff } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { SecretStore, type SecretType } from '../../engine/record/secret-store.ts';
import { ensureNamespace } from '../../engine/resource/ensure.ts';
import type { Client } from '../../kube/client.ts';
import { fieldIs } from '../../kube/resource.ts';
import { equal } from '../../objects/data/values.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Checkpoint, CheckpointEntry } from '../checkpoint.ts';
import {
  checkpointSummaryOf,
  type CheckpointStore,
  type CheckpointSummary,
  type PreviousCheckpoint,
  type SaveResult,
} from './checkpoint-store.ts';
import {
  checkFormat,
  checkpointFrom,
  checksumOf,
  compress,
  damaged,
  DamagedCheckpointError,
  decryptAndDecompress,
  encrypt,
  groupIntoSegments,
  jsonLineOf,
  manifestOf,
  parseJsonLines,
  STATE_FORMAT,
  type AgeKeys,
} from './encoding.ts';
import { SegmentStore, type Segment } from './segments.ts';

interface HeadRevision extends Omit<CheckpointSummary, 'bytes' | 'isEncrypted'> {
  readonly revision: number;
  readonly recipients: readonly string[];
  /** The first is the manifest. */
  readonly pieces: readonly Segment[];
}

interface Head {
  readonly secret: KubeObject | undefined;
  /** The newest comes last. */
  readonly revisions: readonly HeadRevision[];
}

export const STORE_NAMESPACE = 'trueup-state';
const HEAD: SecretType = { type: 'trueup.dev/checkpoint', description: 'a checkpoint', ensureNamespace };
const REVISIONS_KEPT = 5;
const SEGMENTS_AT_ONCE = 8;

export class ClusterCheckpointStore implements CheckpointStore {
  readonly description: string;
  readonly keepsRevisions = true;
  readonly #client: Client;
  readonly #heads: SecretStore;
  readonly #namespace: string;
  readonly #keys: AgeKeys;
  /** The checksum of each piece's plain text, by its ID. It is never stored: it would let a reader test guesses. */
  readonly #contents = new Map<string, string>();
  readonly #lines = new WeakMap<CheckpointEntry, { readonly size: number; readonly checksum: string }>();
  /** Pieces that have been read. Only a writer needs their checksums. */
  #unsummed: [id: string, CheckpointEntry[]][] = [];
  /** By the ID of its manifest's piece. This process may have written it with no identity to read it. */
  #latest: { readonly id: string | undefined; readonly checkpoint: Checkpoint } | undefined;

  constructor(client: Client, context: string, namespace: string, keys: AgeKeys) {
    this.description = `${context}/${namespace}`;
    this.#client = client;
    this.#heads = new SecretStore(client, HEAD);
    this.#namespace = namespace;
    this.#keys = keys;
  }

  async list(): Promise<CheckpointSummary[]> {
    const heads = await this.#heads.list({ namespace: this.#namespace, fieldSelector: fieldIs('type', HEAD.type) });
    return heads.flatMap(revisionsIn).map(({ pieces, recipients, ...summary }) => ({
      ...summary,
      bytes: pieces.reduce((sum, { bytes }) => sum + bytes, 0),
      isEncrypted: recipients.length > 0,
    }));
  }

  async read(name: string, number?: number): Promise<Checkpoint | undefined> {
    for (;;) {
      const { revisions, secret } = await this.#head(name);
      const revision = number === undefined ? revisions.at(-1) : revisions.find((item) => item.revision === number);
      if (!revision && secret)
        throw new TrueupError(
          `the checkpoint has only the revisions ${revisions.map((item) => item.revision).join(', ')}`,
        );
      try {
        return revision && (await this.#open(revision));
      } catch (error) {
        // Writers may have gone past this revision while it was being read.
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
      open: async () => last && this.#open(last),
    };
  }

  async update(name: string, next: (previous: PreviousCheckpoint) => Promise<Checkpoint>): Promise<SaveResult> {
    const { clock, signal } = this.#client;
    const { recipients } = this.#keys;
    const pieces = new SegmentStore(this.#client, this.#namespace, name);
    const uploaded: Segment[] = [];
    for (let conflicts = 0; ; await clock.sleep(backoff(conflicts++, 20, 1000), signal)) {
      const { head, ...previous } = await this.previous(name);
      const last = head.revisions.at(-1);
      let opened: Checkpoint | undefined;
      const checkpoint = await next({ ...previous, open: async () => (opened = await previous.open()) });
      const isAlike = equal(last?.recipients, recipients);
      let { revisions } = head;
      if (checkpoint !== opened || !isAlike) {
        const own = await this.#upload(
          checkpoint,
          pieces,
          [...((opened && isAlike && last?.pieces) || []), ...uploaded],
          uploaded,
        );
        revisions = [
          ...revisions,
          { ...checkpointSummaryOf(checkpoint), revision: (last?.revision ?? 0) + 1, recipients, pieces: own },
        ];
        // The last complete one outlasts any number of incomplete ones.
        const good = revisions.findLast(({ isComplete }) => isComplete);
        revisions = revisions.filter(
          (revision, index, { length }) => index >= length - REVISIONS_KEPT || revision === good,
        );
        if (!(await this.#commit(name, head, revisions))) continue;
        this.#latest = { id: own[0]?.id, checkpoint };
      }
      const kept = revisions.flatMap((revision) => revision.pieces);
      // What is left now is swept up by a later save.
      if (uploaded.length > 0)
        await pieces
          .sweep(kept, [...head.revisions.flatMap((revision) => revision.pieces), ...uploaded])
          .catch(() => {});
      const ids = new Set(revisions.at(-1)?.pieces.map(({ id }) => id));
      for (const id of this.#contents.keys()) if (!ids.has(id)) this.#contents.delete(id);
      return {
        checkpoint,
        revision: revisions.at(-1)?.revision,
        bytesWritten: uploaded.reduce((sum, { bytes }) => sum + bytes, 0),
      };
    }
  }

  async #head(name: string): Promise<Head> {
    const secret = await this.#heads.get({ namespace: this.#namespace, name });
    return { secret, revisions: secret ? revisionsIn(secret) : [] };
  }

  async #open({ name, pieces: all }: HeadRevision): Promise<Checkpoint> {
    if (this.#latest && this.#latest.id === all[0]?.id) return this.#latest.checkpoint;
    const [pieces, limit] = [new SegmentStore(this.#client, this.#namespace, name), limiter(SEGMENTS_AT_ONCE)];
    const groups = await Promise.all(
      all.map((segment) =>
        limit(async () => parseJsonLines(await decryptAndDecompress(await pieces.get(segment), this.#keys))),
      ),
    );
    const checkpoint = checkpointFrom(groups.flat());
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

  /** Gives all of the checkpoint's pieces, and adds those that it had to write to `uploaded`. */
  #upload(
    checkpoint: Checkpoint,
    pieces: SegmentStore,
    reusable: readonly Segment[],
    uploaded: Segment[],
  ): Promise<Segment[]> {
    for (const [id, group] of this.#unsummed.splice(0)) this.#contents.set(id, this.#contentOf(group));
    const byContent = new Map(reusable.map((segment) => [this.#contents.get(segment.id), segment]));
    const limit = limiter(SEGMENTS_AT_ONCE);
    const put = (values: readonly unknown[], content = ''): Promise<Segment> =>
      limit(async () => {
        const segment = await pieces.put(await encrypt(await compress(values.map(jsonLineOf).join('')), this.#keys));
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
    const data = { head: gzipSync(JSON.stringify({ format: STATE_FORMAT, revisions })) };
    const content = { namespace: this.#namespace, name, data };
    return (await this.#heads.write(content, secret?.metadata, { shouldYield: () => true })) !== undefined;
  }
}

function revisionsIn(secret: KubeObject): HeadRevision[] {
  let head: { format: unknown; revisions: HeadRevision[] };
  try {
    head = JSON.parse(gunzipSync(bytesIn(secret, 'head') ?? '').toString()) as typeof head;
  } catch {
    throw damaged(`its head, the Secret ${secret.metadata.name}, cannot be read`);
  }
  checkFormat(head.format);
  return head.revisions;
}
