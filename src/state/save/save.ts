import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import { parseRefKey } from '../../objects/identity.ts';
import type { Checkpoint } from '../checkpoint.ts';
import { DamagedCheckpointError, EncryptedCheckpointError } from '../storage/encoding.ts';
import type { PreviousCheckpoint, SaveResult, CheckpointStore } from '../storage/checkpoint-store.ts';
import type { NamespaceSnapshot } from './snapshot.ts';
import { nextCheckpoint, START_OVER, transitOf, type MergeOptions } from './merge.ts';

export interface SaveOptions extends MergeOptions {
  readonly store: CheckpointStore;
  readonly encrypts: boolean;
  /** Consent to replace an encrypted checkpoint with one that is not. */
  readonly plaintext?: boolean | undefined;
  /** Nothing of the last checkpoint is kept, and nothing is compared with it. */
  readonly startOver?: boolean | undefined;
}

/** `take` is called after the last checkpoint has been found, so that an older capture never replaces a newer. */
export async function saveSnapshot(
  options: SaveOptions,
  take: () => Promise<NamespaceSnapshot>,
): Promise<SaveResult & { warnings: Problem[] }> {
  let warnings: Problem[] = [];
  const saved = await options.store.update(options.name, async (previous) => {
    checkEncryption(previous, options);
    const snapshot = await take();
    const last = await openPrevious(previous, snapshot, options);
    if (!last && !options.startOver && snapshot.objects.size === 0)
      throw new TrueupError({ message: `the namespace "${snapshot.namespace}" has no such objects`, hint: START_OVER });
    warnings = [...snapshot.warnings, ...storeWarnings(previous, last, options)];
    return nextCheckpoint(last, snapshot, options);
  });
  return { ...saved, warnings: [...warnings, ...missingReferenceProblems(saved.checkpoint)] };
}

function storeWarnings(
  { exists, isEncrypted }: PreviousCheckpoint,
  last: Checkpoint | undefined,
  { encrypts, startOver, store }: SaveOptions,
): Problem[] {
  if (exists && !last && !startOver)
    return [
      {
        message: 'the last checkpoint cannot be read, so it is replaced whole, whatever it held',
        hint: 'with --identity, a save compares and merges',
      },
    ];
  return exists && encrypts && !isEncrypted && store.keepsRevisions
    ? [{ message: 'the earlier revisions stay unencrypted, until newer ones have replaced them' }]
    : [];
}

function checkEncryption(
  { exists, isEncrypted }: PreviousCheckpoint,
  { encrypts, plaintext }: Pick<SaveOptions, 'encrypts' | 'plaintext'>,
): void {
  if (exists && isEncrypted && !encrypts && !plaintext)
    throw new TrueupError({
      message: 'the checkpoint is encrypted, and this one would not be',
      hint: 'pass --recipient, or --plaintext',
    });
}

/** Goes as far as a save does before its first write, and gives the last checkpoint. */
export async function checkWritable(
  store: CheckpointStore,
  name: string,
  options: Pick<SaveOptions, 'encrypts' | 'plaintext'>,
): Promise<Checkpoint | undefined> {
  const previous = await store.previous(name);
  checkEncryption(previous, options);
  return previous.open();
}

/** A writer that holds only a public key can do without the last checkpoint, for as long as it needs nothing from it. */
async function openPrevious(
  previous: PreviousCheckpoint,
  snapshot: NamespaceSnapshot,
  { startOver }: SaveOptions,
): Promise<Checkpoint | undefined> {
  try {
    const last = await previous.open();
    return startOver ? undefined : last;
  } catch (error) {
    if (startOver && (error instanceof EncryptedCheckpointError || error instanceof DamagedCheckpointError))
      return undefined;
    if (error instanceof DamagedCheckpointError)
      throw new TrueupError({ message: error.message, hint: '--start-over replaces it' });
    const live = [...snapshot.objects.values()];
    const isWhole = live.length > 0 && snapshot.missing.length === 0 && live.every((item) => !transitOf(item));
    if (!(error instanceof EncryptedCheckpointError) || !isWhole) throw error;
    return undefined;
  }
}

export function missingReferenceProblems({ missing, entries, namespace }: Checkpoint): Problem[] {
  return missing.map(({ from, to }) => ({
    object: { ...parseRefKey(from), namespace },
    message: `refers to ${describeRef(parseRefKey(to))}, which is missing${entries.has(to) ? '; its last copy is kept' : ''}`,
  }));
}
