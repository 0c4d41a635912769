// Records how far a move has come, in the source's namespace, so that an abort needs no destination. See docs/formats.md.

import { SecretStore, type SecretType } from '../../engine/record/secret-store.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { STATE_FORMAT } from '../storage/format.ts';
import type { MoveJournal } from '../storage/schemas.ts';

const JOURNAL: SecretType = { type: 'trueup.dev/move', description: 'the record of a move' };

/** The move's Lease has the same name. */
export function journalName(name: string, namespace: string): Required<NamespacedName> {
  return { namespace, name: `trueup.${name}.move` };
}

/** The journal's Secret. It is written only under the move's Lease. */
export class JournalStore {
  readonly #secrets: SecretStore;
  readonly #name: Required<NamespacedName>;
  #live: ObjectMeta | undefined;

  constructor(client: Client, name: Required<NamespacedName>) {
    this.#secrets = new SecretStore(client, JOURNAL);
    this.#name = name;
  }

  async read(): Promise<MoveJournal | undefined> {
    const secret = await this.#secrets.get(this.#name);
    this.#live = secret?.metadata;
    if (!secret) return undefined;
    const { journalSchema, jsonOrUndefined, parseStored } = await import('../storage/schemas.ts');
    const journal = jsonOrUndefined(() => bytesIn(secret, 'journal'));
    return parseStored(journalSchema, journal, `the move's journal, the Secret ${this.#name.name},`);
  }

  async write(journal: MoveJournal): Promise<void> {
    const data = { journal: Buffer.from(JSON.stringify({ format: STATE_FORMAT, ...journal })) };
    this.#live = await this.#secrets.write({ ...this.#name, data }, this.#live, { verb: 'patch' });
  }

  async delete(): Promise<void> {
    if (this.#live) await this.#secrets.delete(this.#live);
  }
}
