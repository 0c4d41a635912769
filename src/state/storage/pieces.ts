// The immutable Secrets that hold a store's bytes.

import { redactedError } from '../../engine/model/rejections.ts';
import { ensureNamespace } from '../../engine/run/home.ts';
import { hasStatus, tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { checksumOf, damaged } from './encoding.ts';

export interface Piece {
  readonly id: string;
  /** How many Secrets it takes. */
  readonly parts: number;
  readonly bytes: number;
  readonly sha256: string;
}

const PIECE_LABEL = 'trueup.dev/piece-of';
const PART_BYTES = 900 * 1024;
/** No writer takes this long between its first piece and its commit. */
const ABANDONED_AFTER = 3_600_000;

export class Pieces {
  readonly #client: Client;
  readonly #namespace: string;
  readonly #name: string;

  constructor(client: Client, namespace: string, name: string) {
    this.#client = client;
    this.#namespace = namespace;
    this.#name = name;
  }

  async put(bytes: Buffer): Promise<Piece> {
    const piece = {
      id: crypto.randomUUID().slice(-12),
      parts: Math.ceil(bytes.length / PART_BYTES),
      bytes: bytes.length,
      sha256: checksumOf(bytes),
    };
    for (const [index, name] of this.#namesOf(piece).entries()) {
      const secret = {
        apiVersion: 'v1',
        kind: 'Secret',
        type: 'trueup.dev/checkpoint-piece',
        immutable: true,
        metadata: { namespace: this.#namespace, name, labels: { [PIECE_LABEL]: this.#name } },
        data: { part: bytes.toString('base64', index * PART_BYTES, (index + 1) * PART_BYTES) },
      };
      // The name is ours alone, so a conflict is our own first attempt.
      await createSecret(this.#client, secret).catch(tolerate(409));
    }
    return piece;
  }

  async get(piece: Piece): Promise<Buffer> {
    const parts: Buffer[] = [];
    for (const name of this.#namesOf(piece)) {
      const secret = await this.#client.get(SECRETS, { namespace: this.#namespace, name });
      if (!secret) throw damaged(`the Secret ${name} is missing`);
      parts.push(bytesIn(secret, 'part') ?? Buffer.alloc(0));
    }
    const bytes = Buffer.concat(parts);
    if (checksumOf(bytes) !== piece.sha256) throw damaged(`the checksum of the piece ${piece.id} is wrong`);
    return bytes;
  }

  /** Deletes those of `doomed` that are not `kept`, and whatever a killed writer left long ago. */
  async sweep(kept: readonly Piece[], doomed: readonly Piece[]): Promise<void> {
    const [keep, drop] = [kept, doomed].map((pieces) => new Set(pieces.flatMap((piece) => this.#namesOf(piece))));
    const { items } = await this.#client.list(SECRETS, {
      namespace: this.#namespace,
      labelSelector: `${PIECE_LABEL}=${this.#name}`,
      metadataOnly: true,
    });
    // By the server's clock, which has just stamped the newest of them.
    const timeOf = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp ?? '');
    const now = items.reduce((latest, item) => Math.max(latest, timeOf(item)), 0);
    const waste = items.filter(
      (item) =>
        !keep?.has(item.metadata.name) && (drop?.has(item.metadata.name) || now - timeOf(item) > ABANDONED_AFTER),
    );
    await Promise.all(waste.map(({ metadata }) => new Writer(this.#client).delete(SECRETS, metadata)));
  }

  #namesOf({ id, parts }: Piece): string[] {
    return Array.from({ length: parts }, (_, index) => `${this.#name}.${id}.${index + 1}`);
  }
}

/** With its namespace, if need be. */
export async function createSecret(client: Client, secret: KubeObject): Promise<KubeObject> {
  const create = async (): Promise<KubeObject> =>
    (await new Writer(client).create(SECRETS, secret, { metadataOnly: true, fieldValidation: 'Ignore' })).body;
  return create()
    .catch(async (error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
      await ensureNamespace(client, { namespace: secret.metadata.namespace ?? '' });
      return create();
    })
    .catch((error: unknown) => Promise.reject(hasStatus(error, 409) ? error : redactedError(error, secret)));
}
