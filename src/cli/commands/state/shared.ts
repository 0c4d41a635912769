// From the flags of `trueup state` to a policy, a checkpoint store and a client.

import { limiter } from '../../../base/async.ts';
import { TrueupError } from '../../../base/errors.ts';
import type { Client } from '../../../kube/client.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { checkName } from '../../../objects/identity.ts';
import {
  loadPolicyReader,
  openCheckpointStore,
  type Checkpoint,
  type CheckpointStore,
  type KindPolicy,
} from '../../../state/index.ts';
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
  if (policy) return (await loadPolicyReader()).readStatePolicy(policy);
  return kind.map((text) => ({ kind: text }));
}

export async function storeFrom(session: Session, flags: SaveFlags, writes: boolean): Promise<CheckpointStore> {
  const { store: context, storeNamespace: namespace, file, recipient = [], identity = [], plaintext = false } = flags;
  const options = { recipients: recipient, identityFiles: identity, allowsPlaintext: plaintext, writes };
  if (file) return openCheckpointStore({ file }, options);
  if (!context)
    throw new TrueupError({
      code: 'InvalidArgument',
      message: 'no place for the checkpoint is named',
      hint: 'pass --store CONTEXT or --file PATH',
    });
  const client = clientOf(session, await session.open({ ...flags, context }));
  return openCheckpointStore({ client, context, namespace }, options);
}

export async function readCheckpoint(session: Session, flags: StoreFlags, name: string): Promise<Checkpoint> {
  const store = await storeFrom(session, flags, false);
  const checkpoint = await store.read(checkName(name, 'a checkpoint'), flags.revision);
  const { id, time, namespace, missing } = checkpoint;
  session.report({ checkpoint: { name, id, time, namespace, complete: missing.length === 0 } });
  return checkpoint;
}

export function describeBytes(bytes: number): string {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
