import { TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { checkName } from '../../objects/identity.ts';
import type { CheckpointStore } from './checkpoint-store.ts';
import { ClusterCheckpointStore } from './cluster-store.ts';
import { loadAgeKeys } from './encoding.ts';
import { FileCheckpointStore } from './file-store.ts';

export type StoreLocation =
  | { readonly file: string }
  | { readonly client: Client; readonly context: string; readonly namespace?: string | undefined };

export interface StoreOptions {
  readonly recipients: readonly string[];
  readonly identityFiles: readonly string[];
  readonly allowsPlaintext: boolean;
  /** The caller is going to save to the store, and not only read it. */
  readonly writes: boolean;
}

export async function openCheckpointStore(
  location: StoreLocation,
  { recipients, identityFiles, allowsPlaintext, writes }: StoreOptions,
): Promise<CheckpointStore> {
  if ('file' in location && writes && recipients.length === 0 && !allowsPlaintext)
    throw new TrueupError({
      code: 'RecipientRequired',
      message: 'a checkpoint holds Secrets, so a file must be encrypted',
      hint: 'give an age public key as its recipient, or allow plain text',
    });
  const encryption = { ...(await loadAgeKeys(recipients, identityFiles)), allowsPlaintext };
  if ('file' in location) return new FileCheckpointStore(location.file, encryption);
  const { client, context, namespace = 'trueup-state' } = location;
  return new ClusterCheckpointStore(client, context, checkName(namespace, 'a namespace'), encryption);
}
