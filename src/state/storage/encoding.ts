// Lines of JSON, gzipped, and perhaps encrypted with age.

import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { refuseNewer } from '../../base/formats.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import { localKeyOf, type Checkpoint, type CheckpointEntry, type CheckpointManifest } from '../checkpoint.ts';

export const STATE_FORMAT = 1;
const AGE_HEADER = 'age-encryption.org/';
const ARMOUR_HEADER = '-----BEGIN AGE ENCRYPTED FILE-----';

export interface AgeKeys {
  readonly recipients: readonly string[];
  readonly identities: readonly string[];
}

export class DamagedCheckpointError extends TrueupError {}
/** It is encrypted, and no identity was given. */
export class EncryptedCheckpointError extends TrueupError {}

export const damaged = (why: string): DamagedCheckpointError =>
  new DamagedCheckpointError(`the checkpoint is damaged: ${why}`);
export const checksumOf = (bytes: Uint8Array | string): string => hash('sha256', bytes, 'hex');

export function checkFormat(version: unknown): void {
  if (typeof version !== 'number') throw damaged('it has no version');
  refuseNewer('the checkpoint', version, STATE_FORMAT);
}

/** Each is checked now, and not after a move has paused anything. */
export async function loadAgeKeys(recipients: readonly string[], identityFiles: readonly string[]): Promise<AgeKeys> {
  if (recipients.length + identityFiles.length === 0) return { recipients, identities: [] };
  const { Decrypter, Encrypter } = await import('age-encryption');
  for (const [index, recipient] of recipients.entries()) {
    try {
      new Encrypter().addRecipient(recipient);
    } catch {
      // It may be a private key, given by mistake.
      throw new TrueupError({
        message: `--recipient number ${index + 1} is not an age public key`,
        hint: '`age-keygen -y FILE` prints one',
      });
    }
  }
  const read = async (file: string): Promise<string[]> => {
    const text = await readFile(file, 'utf8').catch((error: unknown) => {
      throw new TrueupError(
        /^AGE-SECRET/i.test(file)
          ? '--identity takes a file, and not the key itself'
          : { file, message: `cannot be read: ${messageOf(error)}` },
      );
    });
    const identities = text
      .split('\n')
      .map((line) => line.trim())
      .filter((line) => line.startsWith('AGE-SECRET-KEY-'));
    try {
      for (const identity of identities.length > 0 ? identities : ['']) new Decrypter().addIdentity(identity);
    } catch {
      throw new TrueupError({ file, message: 'holds no valid age identity' });
    }
    return identities;
  };
  return { recipients: [...recipients].sort(), identities: (await Promise.all(identityFiles.map(read))).flat() };
}

export function isEncrypted(bytes: Buffer): boolean {
  const start = bytes.toString('latin1', 0, ARMOUR_HEADER.length);
  return start.startsWith(AGE_HEADER) || start === ARMOUR_HEADER;
}

/** Secrets hardly compress, so the fastest level loses little. */
export const compress = (text: string): Promise<Buffer> => promisify(gzip)(text, { level: 1, chunkSize: 256 * 1024 });

export async function encrypt(bytes: Buffer, { recipients }: AgeKeys): Promise<Buffer> {
  if (recipients.length === 0) return bytes;
  const encrypter = new (await import('age-encryption')).Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  const sealed = await encrypter.encrypt(bytes);
  return Buffer.from(sealed.buffer, sealed.byteOffset, sealed.length);
}

export async function decryptAndDecompress(bytes: Buffer, { identities }: AgeKeys): Promise<Buffer> {
  let plain: Uint8Array = bytes;
  if (isEncrypted(bytes)) {
    if (identities.length === 0)
      throw new EncryptedCheckpointError({ message: 'the checkpoint is encrypted', hint: 'pass --identity FILE' });
    const { armor, Decrypter } = await import('age-encryption');
    const decrypter = new Decrypter();
    for (const identity of identities) decrypter.addIdentity(identity);
    try {
      plain = await decrypter.decrypt(
        bytes[0] === ARMOUR_HEADER.charCodeAt(0) ? armor.decode(bytes.toString()) : bytes,
      );
    } catch (error) {
      throw /no identity/.test(messageOf(error))
        ? new TrueupError('the checkpoint is not encrypted to that identity')
        : damaged('it does not decrypt');
    }
  }
  return promisify(gunzip)(plain, { chunkSize: 256 * 1024 }).catch(() =>
    Promise.reject(damaged('it does not decompress')),
  );
}

export function jsonLineOf(value: unknown): string {
  return `${stringifyJson(value)}\n`;
}

/** Line by line, since the whole may be longer than a string can be. */
export function parseJsonLines(bytes: Buffer): unknown[] {
  const values: unknown[] = [];
  for (let start = 0, end = bytes.indexOf('\n'); end >= 0; start = end + 1, end = bytes.indexOf('\n', start)) {
    try {
      values.push(parseJson(bytes.toString('utf8', start, end)));
    } catch {
      throw damaged('it is not JSON');
    }
  }
  return values;
}

export function manifestOf(checkpoint: Checkpoint): object {
  return { format: STATE_FORMAT, ...checkpoint, entries: checkpoint.entries.size };
}

export function checkpointFrom([first, ...rest]: readonly unknown[]): Checkpoint {
  const {
    format,
    entries: count,
    ...manifest
  } = (first ?? {}) as CheckpointManifest & { format: unknown; entries: number };
  checkFormat(format);
  if (count !== rest.length) throw damaged(`it has ${rest.length} of its ${count} objects`);
  return {
    ...manifest,
    entries: new Map((rest as CheckpointEntry[]).map((entry) => [localKeyOf(entry.object), entry])),
  };
}

const MOST_BYTES = 512 * 1024;
const ENTRIES_A_GROUP = 128;

/** Where a group ends depends on the keys near it and on little else, so that one change alters one group. */
export function groupIntoSegments(
  { entries }: Checkpoint,
  sizeOf: (entry: CheckpointEntry) => number,
): CheckpointEntry[][] {
  const groups: CheckpointEntry[][] = [[]];
  let bytes = 0;
  for (const key of [...entries.keys()].sort()) {
    const entry = entries.get(key) as CheckpointEntry;
    const size = sizeOf(entry);
    groups.at(-1)?.push(entry);
    bytes += size;
    // The larger an entry, the likelier it is to end a group. Its size counts only by its power of two.
    const odds = Math.max(1 / ENTRIES_A_GROUP, 2 ** Math.ceil(Math.log2(size)) / MOST_BYTES);
    if (hash('sha1', key, 'buffer').readUInt32BE() / 2 ** 32 >= odds && bytes < 4 * MOST_BYTES) continue;
    groups.push([]);
    bytes = 0;
  }
  return groups.filter(({ length }) => length > 0);
}
