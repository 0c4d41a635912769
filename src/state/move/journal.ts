// How far a move has come. It is kept in the source, so that an abort knows without the destination. See docs/formats.md.

import { SecretStore, type SecretType } from '../../engine/record/secret-store.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { ResolvedKindPolicy } from '../policy/rules.ts';
import { checkFormat, STATE_FORMAT } from '../storage/encoding.ts';

/**
 * Each is recorded before its first write.
 * - `pausing`: the source is being paused and saved. The destination has nothing.
 * - `restoring`: the destination is being written, and is paused.
 * - `resuming`, `moved`, `deleting`, `deleted`: the destination may be active.
 * - `returning`: an abort is pausing the destination, and handing its state back.
 * - `withdrawing`: an abort is removing what the destination has.
 * - `releasing`: an abort is resuming the source.
 */
export type MovePhase =
  | 'pausing'
  | 'restoring'
  | 'resuming'
  | 'moved'
  | 'deleting'
  | 'deleted'
  | 'returning'
  | 'withdrawing'
  | 'releasing';

export interface MoveJournal {
  readonly phase: MovePhase;
  readonly destination: { readonly context: string; readonly uid: string; readonly namespace: string };
  readonly kinds: readonly ResolvedKindPolicy[];
  /** The ID of the checkpoint that is being restored. */
  readonly checkpoint?: string | undefined;
  /** The source's removal has begun, so that it cannot be resumed as it was. */
  readonly isSourceRemoved?: true;
  /** The keys of objects that were deleted at the destination, and so must not come back to life at the source. */
  readonly lost?: readonly string[] | undefined;
}

const JOURNAL: SecretType = { type: 'trueup.dev/move', description: 'the record of a move' };

/** Its Lease has the same name. */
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
    return secret && decodeJournal(secret);
  }

  async write(journal: MoveJournal): Promise<void> {
    const data = { journal: Buffer.from(JSON.stringify({ format: STATE_FORMAT, ...journal })) };
    this.#live = await this.#secrets.write({ ...this.#name, data }, this.#live, { verb: 'patch' });
  }

  async delete(): Promise<void> {
    if (this.#live) await this.#secrets.delete(this.#live);
  }
}

function decodeJournal(secret: KubeObject): MoveJournal {
  const { format, ...journal } = JSON.parse(bytesIn(secret, 'journal')?.toString() ?? '{}') as MoveJournal & {
    format: unknown;
  };
  checkFormat(format);
  return journal;
}
