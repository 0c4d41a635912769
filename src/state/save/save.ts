// Saves a checkpoint: opens the previous one, merges a snapshot into it, and writes the result.

import type { Clock } from '../../base/clock.ts';
import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { parseRefKey } from '../../objects/identity.ts';
import { DamagedCheckpointError, describeScope, refIn, type Checkpoint } from '../checkpoint.ts';
import { checkNamesKinds } from '../policy/rules.ts';
import type { ResolvedKindPolicy } from '../policy/schema.ts';
import type { CheckpointStore, PreviousCheckpoint, SaveResult } from '../storage/checkpoint-store.ts';
import { EncryptedCheckpointError } from '../storage/encoding.ts';
import { TextPool } from '../text-pool.ts';
import { nextCheckpoint, transitOf, unexpectedSource, type MergeOptions } from './merge.ts';
import { directReader } from './reader.ts';
import { takeSnapshot, type Snapshot } from './snapshot.ts';

export interface SaveOptions {
  readonly name: string;
  readonly namespace: string;
  readonly policies: readonly ResolvedKindPolicy[];
  readonly store: CheckpointStore;
  /** Nothing of the previous checkpoint is kept, and nothing is compared with it. */
  readonly startOver?: boolean | undefined;
}

export interface SaveReport extends SaveResult {
  readonly warnings: readonly Problem[];
}

const REPLACED_WHOLE: Problem = {
  code: 'CheckpointReplaced',
  message: 'the last checkpoint cannot be read, so it is replaced whole, whatever it held',
  hint: 'give an identity, so that a save can decrypt the last checkpoint and merge into it',
};
const UNENCRYPTED_REVISIONS: Problem = {
  code: 'UnencryptedRevisions',
  message: 'the earlier revisions stay unencrypted, until newer ones have replaced them',
};

export async function saveCheckpoint(client: Client, options: SaveOptions): Promise<SaveReport> {
  checkNamesKinds(options.policies);
  const reader = await directReader(client, options.namespace, options.policies);
  return saveSnapshot(client.clock, options, async () => ({ snapshot: await takeSnapshot(reader) }));
}

/** `take` is called after the previous checkpoint has been found, so that an older snapshot never replaces a newer. */
export async function saveSnapshot(
  clock: Clock,
  options: SaveOptions,
  take: () => Promise<{ snapshot: Snapshot } & Pick<MergeOptions, 'mayDrop'>>,
): Promise<SaveReport> {
  const { name, store, startOver } = options;
  let warnings: Problem[] = [];
  const saved = await store.update(name, async (previous) => {
    checkEncryption(previous, store);
    const { snapshot, mayDrop } = await take();
    const last = await openPrevious(previous, snapshot, options);
    if (!last && !startOver && snapshot.objects.size === 0)
      throw unexpectedSource(`${describeScope(snapshot.namespace)} has no such objects`);
    warnings = [...snapshot.warnings];
    if (previous.exists && !last && !startOver) warnings.push(REPLACED_WHOLE);
    else if (previous.exists && !previous.isEncrypted && store.encryption.recipients.length > 0 && store.keepsRevisions)
      warnings.push(UNENCRYPTED_REVISIONS);
    return nextCheckpoint(last, snapshot, { name, now: clock.now(), mayDrop });
  });
  return { ...saved, warnings: [...warnings, ...missingReferenceProblems(saved.checkpoint)] };
}

export function checkEncryption({ exists, isEncrypted }: PreviousCheckpoint, { encryption }: CheckpointStore): void {
  if (exists && isEncrypted && encryption.recipients.length === 0 && !encryption.allowsPlaintext)
    throw new TrueupError({
      code: 'EncryptionDowngrade',
      message: 'the checkpoint is encrypted, and this one would not be',
      hint: 'give a recipient, or allow plain text',
    });
}

/** A writer with only a public key may skip the previous checkpoint, if the snapshot needs no entry from it. */
async function openPrevious(
  previous: PreviousCheckpoint,
  { objects, missing }: Snapshot,
  { startOver }: SaveOptions,
): Promise<Checkpoint | undefined> {
  try {
    const last = await previous.open(new TextPool(objects));
    return startOver ? undefined : last;
  } catch (error) {
    if (startOver && (error instanceof DamagedCheckpointError || error instanceof EncryptedCheckpointError))
      return undefined;
    if (error instanceof DamagedCheckpointError)
      throw new TrueupError({
        code: 'DamagedCheckpoint',
        message: error.message,
        hint: 'start over to replace the checkpoint',
      });
    const isWhole = objects.size > 0 && missing.length === 0 && [...objects.values()].every((item) => !transitOf(item));
    if (error instanceof EncryptedCheckpointError && isWhole) return undefined;
    throw error;
  }
}

export function missingReferenceProblems(checkpoint: Checkpoint): Problem[] {
  const { missing, entries } = checkpoint;
  return missing.map(({ from, to }) => ({
    code: 'MissingReference',
    object: refIn(checkpoint, from),
    message: `refers to ${describeRef(parseRefKey(to))}, which is missing${entries.has(to) ? '; its last copy is kept' : ''}`,
  }));
}
