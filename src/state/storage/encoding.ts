// Encodes a checkpoint as lines of JSON, gzipped, and perhaps encrypted with age.

import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { text as textOf } from 'node:stream/consumers';
import { ReadableStream } from 'node:stream/web';
import { promisify } from 'node:util';
import { createGunzip, gzip } from 'node:zlib';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { stringifyJson, tryParseJson } from '../../objects/data/json.ts';
import { stringAt } from '../../objects/data/values.ts';
import { isTokenSecret } from '../../objects/exported.ts';
import { damaged, entryKeyOf, formatOf, type Checkpoint, type CheckpointEntry } from '../checkpoint.ts';
import { withoutAssignedFields } from '../save/entry.ts';
import type { TextPool } from '../text-pool.ts';

const AGE_HEADER = 'age-encryption.org/';
const ARMOUR_HEADER = '-----BEGIN AGE ENCRYPTED FILE-----';
const LINE_BREAK = 0x0a;
const ZLIB_CHUNK = 128 * 1024;

export interface AgeKeys {
  readonly recipients: readonly string[];
  readonly identities: readonly string[];
}

/** The checkpoint is encrypted, and no identity was given. */
export class EncryptedCheckpointError extends TrueupError {}

export const checksumOf = (bytes: Uint8Array | string): string => hash('sha256', bytes, 'hex');

/** Every key is checked at once, so that a move does not fail on a bad one after it has paused the source. */
export async function loadAgeKeys(recipients: readonly string[], identityFiles: readonly string[]): Promise<AgeKeys> {
  if (recipients.length + identityFiles.length === 0) return { recipients, identities: [] };
  const { Decrypter, Encrypter } = await import('age-encryption');
  for (const [index, recipient] of recipients.entries()) {
    try {
      new Encrypter().addRecipient(recipient);
    } catch {
      // The text is not shown, since it may be a private key that was given by mistake.
      throw new TrueupError({
        code: 'InvalidRecipient',
        message: `recipient number ${index + 1} is not an age public key`,
        hint: '`age-keygen -y FILE` prints one',
      });
    }
  }
  const read = async (file: string): Promise<string[]> => {
    const text = await readFile(file, 'utf8').catch((error: unknown) => {
      throw new TrueupError(
        /^AGE-SECRET/i.test(file)
          ? { code: 'IdentityNotAFile', message: 'an identity is given as a file, and not as the key itself' }
          : { code: 'FileUnreadable', file, message: `cannot be read: ${messageOf(error)}` },
      );
    });
    const identities = text
      .split('\n')
      .map((line) => line.trim())
      .filter((line) => line.startsWith('AGE-SECRET-KEY-'));
    try {
      for (const identity of identities.length > 0 ? identities : ['']) new Decrypter().addIdentity(identity);
    } catch {
      throw new TrueupError({ code: 'InvalidIdentity', file, message: 'holds no valid age identity' });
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
export const compress = (text: string): Promise<Buffer> => promisify(gzip)(text, { level: 1, chunkSize: ZLIB_CHUNK });

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export async function* encrypt(chunks: Chunks, { recipients }: AgeKeys): AsyncGenerator<Uint8Array> {
  if (recipients.length === 0) return yield* chunks;
  const encrypter = new (await import('age-encryption')).Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  yield* await encrypter.encrypt(ReadableStream.from(chunks));
}

/** `start` is the first bytes of `chunks`. */
async function* decrypt(start: Buffer, chunks: Chunks, { identities }: AgeKeys): AsyncGenerator<Uint8Array> {
  if (!isEncrypted(start)) return yield* chunks;
  if (identities.length === 0)
    throw new EncryptedCheckpointError({
      code: 'IdentityRequired',
      message: 'the checkpoint is encrypted',
      hint: 'give an age identity that opens it',
    });
  const { armor, Decrypter } = await import('age-encryption');
  const decrypter = new Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  try {
    const isArmoured = start[0] === ARMOUR_HEADER.charCodeAt(0);
    yield* await decrypter.decrypt(
      ReadableStream.from(isArmoured ? [armor.decode(await textOf(Readable.from(chunks)))] : chunks),
    );
  } catch (error) {
    if (error instanceof TrueupError) throw error;
    throw /no identity/.test(messageOf(error))
      ? new TrueupError({ code: 'InvalidIdentity', message: 'the checkpoint is not encrypted to that identity' })
      : damaged('it does not decrypt');
  }
}

/**
 * Decrypts and decompresses `chunks`, whose first bytes are `start`, and yields each line with its line break. Only a
 * little is in memory at a time, so damage may be found after some lines have been yielded.
 */
export async function* linesIn(start: Buffer, chunks: Chunks, keys: AgeKeys): AsyncGenerator<Buffer> {
  let partial: Buffer[] = [];
  try {
    const plain = pipeline(decrypt(start, chunks, keys), createGunzip({ chunkSize: ZLIB_CHUNK }), () => {});
    for await (const chunk of plain as AsyncIterable<Buffer>) {
      let from = 0;
      for (let end; (end = chunk.indexOf(LINE_BREAK, from) + 1) > 0; from = end) {
        const last = chunk.subarray(from, end);
        yield partial.length > 0 ? Buffer.concat([...partial, last]) : last;
        partial = [];
      }
      if (from < chunk.length) partial.push(chunk.subarray(from));
    }
  } catch (error) {
    throw error instanceof TrueupError ? error : damaged('it does not decompress');
  }
  if (partial.length > 0) yield Buffer.concat(partial);
}

export function jsonLineOf(value: unknown): string {
  return `${stringifyJson(value)}\n`;
}

/** If the line is an entry, it shares its text with the pool's copy of its object. */
export function parseJsonLine(line: Buffer, pool: TextPool | undefined): unknown {
  const value = tryParseJson(line.toString());
  if (value === undefined) throw damaged('it is not JSON');
  if (pool && ['apiVersion', 'kind', 'metadata.name'].every((field) => stringAt(value, `object.${field}`)))
    pool.share(entryKeyOf(value as CheckpointEntry), (value as CheckpointEntry).object);
  return value;
}

export function manifestOf(checkpoint: Checkpoint): object {
  return { format: formatOf(checkpoint), ...checkpoint, entries: checkpoint.entries.size };
}

export async function checkpointFrom([first, ...rest]: readonly unknown[]): Promise<Checkpoint> {
  const { manifestSchema, parseStored } = await import('./schemas.ts');
  const { entries: count, ...manifest } = parseStored(manifestSchema, first, 'its manifest');
  if (count !== rest.length) throw damaged(`it has ${rest.length} of its ${count} objects`);
  const entries = new Map((rest as CheckpointEntry[]).map((entry) => [entryKeyOf(entry), withoutToken(entry)]));
  return { ...manifest, entries };
}

/** Earlier releases saved a ServiceAccount's token, which Kubernetes deletes if it is restored. */
function withoutToken(entry: CheckpointEntry): CheckpointEntry {
  return isTokenSecret(entry.object) ? { ...entry, object: withoutAssignedFields(entry.object) } : entry;
}

/** A segment has about this many bytes or this many entries, whichever is reached first. */
const SEGMENT_BYTES = 512 * 1024;
const SEGMENT_ENTRIES = 128;

/** Content-defined chunking: a hash of an entry's key decides whether it ends a segment, so one change alters one. */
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
    // The larger an entry, the likelier it is to end a segment. Its size is rounded, so that edits rarely matter.
    const odds = Math.max(1 / SEGMENT_ENTRIES, 2 ** Math.ceil(Math.log2(size)) / SEGMENT_BYTES);
    if (hash('sha1', key, 'buffer').readUInt32BE() / 2 ** 32 >= odds && bytes < 4 * SEGMENT_BYTES) continue;
    groups.push([]);
    bytes = 0;
  }
  return groups.filter(({ length }) => length > 0);
}
