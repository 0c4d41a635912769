// Data that may outgrow one Secret is stored as chunks, in the Secrets `PREFIX.1`, `PREFIX.2` and so on.

import type { Client } from '../../kube/client.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { RECORD_OF_LABEL, type App } from '../model/app.ts';
import { SecretStore, type SecretType, type SecretWriteOptions } from './secret-store.ts';

/** A Secret holds 1 MiB. */
const CHUNK_BYTES = 900 * 1024;

/** How the chunks of one app, or of one checkpoint, are stored. */
export interface ChunkLayout extends SecretType, Pick<SecretWriteOptions, 'verb'> {
  readonly namespace: string;
  /** The label that finds all of these chunks, and no others. */
  readonly label: readonly [key: string, value: string];
  /** The key of a Secret's data that holds the chunk. */
  readonly key: string;
}

/** A chunk's Secret, with its name taken apart. */
export interface StoredChunk {
  readonly prefix: string;
  /** Zero for a Secret that has the label and no number, as an app's sync record does. */
  readonly number: number;
  readonly metadata: ObjectMeta;
}

export function splitIntoChunks(bytes: Buffer): Buffer[] {
  return Array.from({ length: Math.ceil(bytes.length / CHUNK_BYTES) }, (_, index) =>
    bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES),
  );
}

export class ChunkStore {
  readonly #secrets: SecretStore;
  readonly #layout: ChunkLayout;

  constructor(client: Client, layout: ChunkLayout) {
    this.#secrets = new SecretStore(client, layout);
    this.#layout = layout;
  }

  /** The first `count` chunks, joined, and their Secrets' metadata. Undefined if one is missing. */
  async read(prefix: string, count: number): Promise<{ bytes: Buffer; secrets: ObjectMeta[] } | undefined> {
    const { namespace, key } = this.#layout;
    const secrets = await Promise.all(
      Array.from({ length: count }, (_, index) => this.#secrets.get({ namespace, name: `${prefix}.${index + 1}` })),
    );
    const chunks = secrets.flatMap((secret) => bytesIn(secret, key) ?? []);
    if (chunks.length < count) return undefined;
    return { bytes: Buffer.concat(chunks), secrets: secrets.flatMap((secret) => secret?.metadata ?? []) };
  }

  /** `live` is the metadata that `read` gave, if these chunks replace earlier ones. */
  async write(prefix: string, chunks: readonly Buffer[], live: readonly ObjectMeta[] = []): Promise<void> {
    const { namespace, label, key, verb } = this.#layout;
    const labels = Object.fromEntries([label]);
    await Promise.all(
      chunks.map((chunk, index) => {
        const content = { namespace, name: `${prefix}.${index + 1}`, labels, data: { [key]: chunk } };
        return this.#secrets.write(content, live[index], { verb });
      }),
    );
  }

  async list(): Promise<StoredChunk[]> {
    const { namespace, label } = this.#layout;
    const secrets = await this.#secrets.list({ namespace, labelSelector: label.join('='), metadataOnly: true });
    return secrets.map(({ metadata }) => {
      const [, prefix = metadata.name, number = 0] = /^(.*)\.(\d+)$/.exec(metadata.name) ?? [];
      return { prefix, number: Number(number), metadata };
    });
  }

  async delete(chunks: readonly StoredChunk[]): Promise<void> {
    await Promise.all(chunks.map(({ metadata }) => this.#secrets.delete(metadata)));
  }
}

/** The chunks of an app's inventory and revisions, which are beside its ApplySet parent. */
export function appChunks(client: Client, { namespace, id }: App): ChunkStore {
  return new ChunkStore(client, {
    type: 'trueup.dev/piece',
    description: "part of the app's record",
    namespace,
    label: [RECORD_OF_LABEL, id],
    key: 'piece',
    verb: 'apply',
  });
}
