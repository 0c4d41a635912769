// From the flags of `trueup state` to a policy, a vault and a client.

import { limiter } from '../../../base/async.ts';
import { TrueupError } from '../../../base/errors.ts';
import type { Client } from '../../../kube/client.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { checkName } from '../../../objects/identity.ts';
import type { Checkpoint } from '../../../state/checkpoint.ts';
import type { KindPolicy } from '../../../state/policy/schema.ts';
import { ClusterCheckpointStore, STORE_NAMESPACE } from '../../../state/storage/cluster-store.ts';
import { loadAgeKeys } from '../../../state/storage/encoding.ts';
import { FileCheckpointStore } from '../../../state/storage/file-store.ts';
import type { CheckpointStore } from '../../../state/storage/checkpoint-store.ts';
import type { ClusterFlags } from '../../definitions/flags.ts';
import type { Session } from '../../session.ts';

export interface StoreFlags extends ClusterFlags {
  store?: string | undefined;
  storeNamespace?: string;
  file?: string;
  identity?: string[];
  revision?: number;
}

export interface SaveFlags extends StoreFlags {
  kind?: string[];
  policy?: string;
  recipient?: string[];
  plaintext?: boolean;
  startOver?: boolean;
}

const REQUESTS_AT_ONCE = 32;

export function clientOf({ signal }: Session, { client }: Cluster): Client {
  return client.with({ signal, limit: limiter(REQUESTS_AT_ONCE) });
}

export async function policiesFrom({ kind = [], policy }: SaveFlags): Promise<KindPolicy[]> {
  if (policy) return (await import('../../../state/policy/schema.ts')).readStatePolicy(policy);
  return kind.map((text) => ({ kind: text }));
}

/** Gives a way to open the vault, with each write to a store going through `guard`. */
export async function storeOpener(
  session: Session,
  flags: SaveFlags,
  writes: boolean,
): Promise<(guard?: (client: Client) => Client) => CheckpointStore> {
  const { store, storeNamespace = STORE_NAMESPACE, file, recipient = [], identity = [], plaintext } = flags;
  if (writes && file && recipient.length === 0 && !plaintext)
    throw new TrueupError({
      message: 'a checkpoint holds Secrets, so a file must be encrypted',
      hint: 'pass --recipient with an age public key, or --plaintext',
    });
  const keys = await loadAgeKeys(recipient, identity);
  if (file) return () => new FileCheckpointStore(file, keys);
  if (!store)
    throw new TrueupError({
      message: 'no place for the checkpoint is named',
      hint: 'pass --store CONTEXT or --file PATH',
    });
  const client = clientOf(session, await session.open({ ...flags, context: store }));
  return (guard = (same) => same) =>
    new ClusterCheckpointStore(guard(client), store, checkName(storeNamespace, 'a namespace'), keys);
}

export async function readCheckpoint(session: Session, flags: StoreFlags, name: string): Promise<Checkpoint> {
  const store = (await storeOpener(session, flags, false))();
  const checkpoint = await store.read(checkName(name, 'a checkpoint'), flags.revision);
  if (!checkpoint)
    throw new TrueupError(
      flags.file
        ? { file: flags.file, message: 'does not exist' }
        : {
            message: `${store.description} has no checkpoint "${name}"`,
            hint: '`trueup state list` shows those that it has',
          },
    );
  const { id, time, namespace, missing } = checkpoint;
  session.report({ checkpoint: { name, id, time, namespace, complete: missing.length === 0 } });
  return checkpoint;
}

export function describeBytes(bytes: number): string {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
