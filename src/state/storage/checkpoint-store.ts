import type { Client } from '../../kube/client.ts';
import type { Checkpoint } from '../checkpoint.ts';
import type { TextPool } from '../text-pool.ts';
import type { AgeKeys } from './encoding.ts';

/** What a store shows of a checkpoint without decrypting it. */
export interface CheckpointSummary {
  readonly name: string;
  readonly revision: number | undefined;
  readonly time: string;
  readonly namespace: string;
  readonly objects: number;
  readonly bytes: number;
  readonly isComplete: boolean;
  readonly isEncrypted: boolean;
}

/** The checkpoint that a save would replace. Only `open` needs an identity. */
export interface PreviousCheckpoint {
  readonly exists: boolean;
  readonly isEncrypted: boolean;
  /** Throws an `EncryptedCheckpointError` or a `DamagedCheckpointError` if it cannot be read. */
  readonly open: (pool?: TextPool) => Promise<Checkpoint | undefined>;
}

export interface SaveResult {
  readonly checkpoint: Checkpoint;
  readonly revision: number | undefined;
  /** Zero if nothing had changed. */
  readonly bytesWritten: number;
}

export interface Encryption extends AgeKeys {
  /** Consent to write a file unencrypted, or to replace an encrypted checkpoint with one that is not. */
  readonly allowsPlaintext: boolean;
}

/** Where checkpoints are kept: a cluster, or a file. */
export interface CheckpointStore {
  readonly description: string;
  readonly keepsRevisions: boolean;
  readonly encryption: Encryption;
  /** The same store, sending its requests through a client that `wrap` derives from its own. */
  through(wrap: (client: Client) => Client): CheckpointStore;
  list(): Promise<CheckpointSummary[]>;
  /** Throws if there is no such checkpoint or revision. */
  read(name: string, revision?: number, pool?: TextPool): Promise<Checkpoint>;
  previous(name: string): Promise<PreviousCheckpoint>;
  /**
   * Saves the checkpoint that `next` returns, and calls it again if somebody else saves meanwhile. To skip the write,
   * return the previous checkpoint unchanged.
   */
  update(name: string, next: (previous: PreviousCheckpoint) => Promise<Checkpoint>): Promise<SaveResult>;
}

export function checkpointSummaryOf({ name, time, namespace, entries, missing }: Checkpoint) {
  return { name, time, namespace, objects: entries.size, isComplete: missing.length === 0 };
}
