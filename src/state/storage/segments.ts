// A segment is a group of a checkpoint's entries, compressed and encrypted by itself, and stored in immutable chunks.
// Revisions share the segments that have not changed. The stored names call a segment a piece.

import { ChunkStore, ensureNamespace, splitIntoChunks, type StoredChunk } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { damaged } from '../checkpoint.ts';
import { checksumOf } from './encoding.ts';
import type { Segment } from './schemas.ts';

/** No writer takes this long between its first segment and its commit. */
const ABANDONED_AFTER = 3_600_000;

export class SegmentStore {
  readonly #chunks: ChunkStore;
  readonly #name: string;

  constructor(client: Client, namespace: string, name: string) {
    this.#name = name;
    this.#chunks = new ChunkStore(client, {
      type: 'trueup.dev/checkpoint-piece',
      description: 'part of a checkpoint',
      immutable: true,
      ensureNamespace,
      namespace,
      label: ['trueup.dev/piece-of', name],
      key: 'part',
    });
  }

  async put(bytes: Buffer): Promise<Segment> {
    const chunks = splitIntoChunks(bytes);
    const segment = {
      id: crypto.randomUUID().slice(-12),
      parts: chunks.length,
      bytes: bytes.length,
      sha256: checksumOf(bytes),
    };
    await this.#chunks.write(this.#prefixOf(segment), chunks);
    return segment;
  }

  async get(segment: Segment): Promise<Buffer> {
    const stored = await this.#chunks.read(this.#prefixOf(segment), segment.parts);
    if (!stored) throw damaged(`the Secret ${this.#prefixOf(segment)}.${segment.parts > 1 ? 'N' : 1} is missing`);
    if (checksumOf(stored.bytes) !== segment.sha256) throw damaged(`the checksum of the piece ${segment.id} is wrong`);
    return stored.bytes;
  }

  /** Deletes the `candidates` that are not `kept`, and any segment that a killed writer left long ago. */
  async sweep(kept: readonly Segment[], candidates: readonly Segment[]): Promise<void> {
    const prefixesOf = (pieces: readonly Segment[]): Set<string> =>
      new Set(pieces.map((segment) => this.#prefixOf(segment)));
    const [keep, drop] = [prefixesOf(kept), prefixesOf(candidates)];
    const chunks = await this.#chunks.list();
    // Ages are measured on the server's clock, which has just stamped the newest chunk.
    const timeOf = ({ metadata }: StoredChunk): number => Date.parse(metadata.creationTimestamp ?? '');
    const now = chunks.reduce((latest, chunk) => Math.max(latest, timeOf(chunk)), 0);
    await this.#chunks.delete(
      chunks.filter(
        (chunk) => !keep.has(chunk.prefix) && (drop.has(chunk.prefix) || now - timeOf(chunk) > ABANDONED_AFTER),
      ),
    );
  }

  #prefixOf({ id }: Segment): string {
    return `${this.#name}.${id}`;
  }
}
