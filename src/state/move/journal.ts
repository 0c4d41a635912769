// How far a move has come. It is kept in the source, so that an abort knows without the destination. See docs/formats.md.

import { TrueupError } from '../../base/errors.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { SettledPolicy } from '../policy/rules.ts';
import { checkFormat, FORMAT } from '../storage/encoding.ts';

/**
 * Each is recorded before its first write.
 * - `pausing`: the source is being paused and saved. The destination has nothing.
 * - `restoring`: the destination is being written, and is paused.
 * - `resuming`, `moved`, `deleting`, `deleted`: the destination may be active.
 * - `returning`: an abort is pausing the destination, and handing its state back.
 * - `withdrawing`: an abort is removing what the destination has.
 * - `releasing`: an abort is resuming the source.
 */
export type Phase =
  | 'pausing'
  | 'restoring'
  | 'resuming'
  | 'moved'
  | 'deleting'
  | 'deleted'
  | 'returning'
  | 'withdrawing'
  | 'releasing';

export interface Journal {
  readonly phase: Phase;
  readonly destination: { readonly context: string; readonly uid: string; readonly namespace: string };
  readonly kinds: readonly SettledPolicy[];
  /** The ID of the checkpoint that is being restored. */
  readonly checkpoint?: string | undefined;
  /** The source's removal has begun, so that it cannot be resumed as it was. */
  readonly isSourceRemoved?: true;
  /** The keys of objects that were deleted at the destination, and so must not come back to life at the source. */
  readonly lost?: readonly string[] | undefined;
}

const TYPE = 'trueup.dev/move';

/** Its Lease has the same name. */
export function journalName(name: string, namespace: string): Required<NamespacedName> {
  return { namespace, name: `trueup.${name}.move` };
}

export async function readJournal(client: Client, where: NamespacedName): Promise<Journal | undefined> {
  const secret = await client.get(SECRETS, where);
  if (!secret) return undefined;
  if (secret.type !== TYPE) throw new TrueupError(`the Secret ${where.name} exists, and is not the record of a move`);
  const { format, ...journal } = JSON.parse(bytesIn(secret, 'journal')?.toString() ?? '{}') as Journal & {
    format: unknown;
  };
  checkFormat(format);
  return journal;
}

/** Only under the move's Lease. */
export async function writeJournal(client: Client, where: NamespacedName, journal: Journal): Promise<void> {
  const data = { journal: Buffer.from(JSON.stringify({ format: FORMAT, ...journal })).toString('base64') };
  await new Writer(client).apply(
    SECRETS,
    { apiVersion: 'v1', kind: 'Secret', type: TYPE, metadata: { ...where }, data },
    { metadataOnly: true },
  );
}

export async function dropJournal(client: Client, where: NamespacedName): Promise<void> {
  const secret = await client.get(SECRETS, where, { metadataOnly: true });
  if (secret) await new Writer(client).delete(SECRETS, secret.metadata);
}
