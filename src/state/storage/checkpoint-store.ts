import type { Checkpoint } from '../checkpoint.ts';

/** What can be said of a checkpoint without opening it. */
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

export interface PreviousCheckpoint {
  /** Known without an identity. */
  readonly exists: boolean;
  readonly isEncrypted: boolean;
  /** Throws `Locked` or `Damaged` if it cannot be read. */
  readonly open: () => Promise<Checkpoint | undefined>;
}

export interface SaveResult {
  readonly checkpoint: Checkpoint;
  readonly revision: number | undefined;
  /** Zero if nothing had changed. */
  readonly bytesWritten: number;
}

/** Where checkpoints are kept: a cluster, or a file. */
export interface CheckpointStore {
  readonly description: string;
  readonly keepsRevisions: boolean;
  list(): Promise<CheckpointSummary[]>;
  /** Undefined if there is none of that name. */
  read(name: string, revision?: number): Promise<Checkpoint | undefined>;
  previous(name: string): Promise<PreviousCheckpoint>;
  /** `next` is called again if somebody else saves meanwhile. It gives what it opened to have nothing written. */
  update(name: string, next: (previous: PreviousCheckpoint) => Promise<Checkpoint>): Promise<SaveResult>;
}

export function checkpointSummaryOf({
  name,
  time,
  namespace,
  entries,
  missing,
}: Checkpoint): Omit<CheckpointSummary, 'revision' | 'bytes' | 'isEncrypted'> {
  return { name, time, namespace, objects: entries.size, isComplete: missing.length === 0 };
}
