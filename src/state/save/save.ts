import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import { parseRefKey } from '../../objects/identity.ts';
import type { Checkpoint } from '../checkpoint.ts';
import { Damaged, Locked } from '../storage/encoding.ts';
import type { Previous, Saved, Vault } from '../storage/vault.ts';
import type { Capture } from './capture.ts';
import { nextCheckpoint, START_OVER, transitOf, type Merging } from './merge.ts';

export interface Saving extends Merging {
  readonly vault: Vault;
  readonly encrypts: boolean;
  /** Consent to replace an encrypted checkpoint with one that is not. */
  readonly plaintext?: boolean | undefined;
  /** Nothing of the last checkpoint is kept, and nothing is compared with it. */
  readonly startOver?: boolean | undefined;
}

/** `take` is called after the last checkpoint has been found, so that an older capture never replaces a newer. */
export async function save(saving: Saving, take: () => Promise<Capture>): Promise<Saved & { warnings: Problem[] }> {
  let warnings: Problem[] = [];
  const saved = await saving.vault.update(saving.name, async (previous) => {
    checkEncryption(previous, saving);
    const capture = await take();
    const last = await lastOf(previous, capture, saving);
    if (!last && !saving.startOver && capture.objects.size === 0)
      throw new TrueupError({ message: `the namespace "${capture.namespace}" has no such objects`, hint: START_OVER });
    warnings = [...capture.warnings, ...doubtsAbout(previous, last, saving)];
    return nextCheckpoint(last, capture, saving);
  });
  return { ...saved, warnings: [...warnings, ...gapsOf(saved.checkpoint)] };
}

function doubtsAbout(
  { exists, isEncrypted }: Previous,
  last: Checkpoint | undefined,
  { encrypts, startOver, vault }: Saving,
): Problem[] {
  if (exists && !last && !startOver)
    return [
      {
        message: 'the last checkpoint cannot be read, so it is replaced whole, whatever it held',
        hint: 'with --identity, a save compares and merges',
      },
    ];
  return exists && encrypts && !isEncrypted && vault.keepsRevisions
    ? [{ message: 'the earlier revisions stay unencrypted, until newer ones have replaced them' }]
    : [];
}

function checkEncryption(
  { exists, isEncrypted }: Previous,
  { encrypts, plaintext }: Pick<Saving, 'encrypts' | 'plaintext'>,
): void {
  if (exists && isEncrypted && !encrypts && !plaintext)
    throw new TrueupError({
      message: 'the checkpoint is encrypted, and this one would not be',
      hint: 'pass --recipient, or --plaintext',
    });
}

/** Goes as far as a save does before its first write, and gives the last checkpoint. */
export async function checkWritable(
  vault: Vault,
  name: string,
  saving: Pick<Saving, 'encrypts' | 'plaintext'>,
): Promise<Checkpoint | undefined> {
  const previous = await vault.previous(name);
  checkEncryption(previous, saving);
  return previous.open();
}

/** A writer that holds only a public key can do without the last checkpoint, for as long as it needs nothing from it. */
async function lastOf(previous: Previous, capture: Capture, { startOver }: Saving): Promise<Checkpoint | undefined> {
  try {
    const last = await previous.open();
    return startOver ? undefined : last;
  } catch (error) {
    if (startOver && (error instanceof Locked || error instanceof Damaged)) return undefined;
    if (error instanceof Damaged) throw new TrueupError({ message: error.message, hint: '--start-over replaces it' });
    const live = [...capture.objects.values()];
    const isWhole = live.length > 0 && capture.missing.length === 0 && live.every((one) => !transitOf(one));
    if (!(error instanceof Locked) || !isWhole) throw error;
    return undefined;
  }
}

export function gapsOf({ missing, entries, namespace }: Checkpoint): Problem[] {
  return missing.map(({ from, to }) => ({
    object: { ...parseRefKey(from), namespace },
    message: `refers to ${describeRef(parseRefKey(to))}, which is missing${entries.has(to) ? '; its last copy is kept' : ''}`,
  }));
}
