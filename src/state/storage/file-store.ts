// One checkpoint in one file, which `age -d | gunzip` turns into lines of JSON.

import { createHash } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { Checkpoint } from '../checkpoint.ts';
import {
  checkFormat,
  checkpointFrom,
  checksumOf,
  compress,
  damaged,
  encrypt,
  isEncrypted,
  jsonLineOf,
  manifestOf,
  decryptAndDecompress,
  parseJsonLines,
  type AgeKeys,
} from './encoding.ts';
import {
  checkpointSummaryOf,
  type PreviousCheckpoint,
  type SaveResult,
  type CheckpointSummary,
  type CheckpointStore,
} from './checkpoint-store.ts';

/** Each run of lines is a gzip member of its own, so that they are compressed side by side. */
const MEMBER_LENGTH = 2_000_000;

const GZIP_MARK = 0x1f;

export class FileCheckpointStore implements CheckpointStore {
  readonly description: string;
  readonly keepsRevisions = false;
  readonly #keys: AgeKeys;
  /** What this process last wrote, which it may have no identity to read. */
  #written: { readonly version: string | undefined; readonly checkpoint: Checkpoint } | undefined;

  constructor(file: string, keys: AgeKeys) {
    this.description = file;
    this.#keys = keys;
  }

  async list(): Promise<CheckpointSummary[]> {
    const bytes = await this.#bytes();
    if (!bytes) throw new TrueupError({ file: this.description, message: 'does not exist' });
    return [
      {
        ...checkpointSummaryOf(await this.#open(bytes)),
        revision: undefined,
        bytes: bytes.length,
        isEncrypted: isEncrypted(bytes),
      },
    ];
  }

  async read(name: string, revision?: number): Promise<Checkpoint | undefined> {
    if (revision !== undefined) throw new TrueupError('a file holds one revision');
    const bytes = await this.#bytes();
    return bytes && this.#open(bytes, name);
  }

  async previous(
    name: string,
  ): Promise<PreviousCheckpoint & { version: string | undefined; known: Checkpoint | undefined }> {
    const version = await this.#version();
    const known = version && this.#written?.version === version ? this.#written.checkpoint : undefined;
    const bytes = known ? undefined : await this.#bytes();
    if (bytes?.length && !isEncrypted(bytes) && bytes.readUint8() !== GZIP_MARK)
      throw new TrueupError({ file: this.description, message: 'exists, and is not a checkpoint' });
    return {
      version,
      known,
      exists: Boolean(known ?? bytes?.length),
      isEncrypted: bytes ? isEncrypted(bytes) : this.#keys.recipients.length > 0,
      open: async () => known ?? (bytes?.length ? this.#open(bytes, name) : undefined),
    };
  }

  async update(name: string, next: (previous: PreviousCheckpoint) => Promise<Checkpoint>): Promise<SaveResult> {
    for (;;) {
      const { version, known, ...previous } = await this.previous(name);
      const checkpoint = await next(previous);
      // A file does not say whom it is encrypted to, so only what this process wrote is known to be right as it is.
      if (checkpoint === known) return { checkpoint, revision: undefined, bytesWritten: 0 };
      // Somebody else may have written the file meanwhile.
      const isStillWanted = async (): Promise<boolean> => (await this.#version()) === version;
      const sealed = await encrypt(await encodeFile(checkpoint), this.#keys);
      if (!(await replaceFile(this.description, sealed, { mode: 0o600, isStillWanted }))) continue;
      this.#written = { version: await this.#version(), checkpoint };
      return { checkpoint, revision: undefined, bytesWritten: sealed.length };
    }
  }

  #version(): Promise<string | undefined> {
    return stat(this.description).then(
      ({ ino, mtimeMs, size }) => `${ino} ${mtimeMs} ${size}`,
      () => undefined,
    );
  }

  #bytes(): Promise<Buffer | undefined> {
    return readFile(this.description).catch((error: unknown) => {
      if (codeOf(error) === 'ENOENT') return undefined;
      throw new TrueupError({ file: this.description, message: `cannot be read: ${messageOf(error)}` });
    });
  }

  async #open(bytes: Buffer, name?: string): Promise<Checkpoint> {
    const plain = await decryptAndDecompress(bytes, this.#keys);
    const values = parseJsonLines(plain);
    checkFormat((values[0] as { format?: unknown } | undefined)?.format);
    const body = plain.subarray(0, plain.lastIndexOf('\n', -2) + 1);
    if (stringAt(values.pop(), 'sha256') !== checksumOf(body)) throw damaged('its checksum is wrong');
    const checkpoint = checkpointFrom(values);
    if (name !== undefined && checkpoint.name !== name)
      throw new TrueupError({ file: this.description, message: `holds the checkpoint "${checkpoint.name}"` });
    return checkpoint;
  }
}

async function encodeFile(checkpoint: Checkpoint): Promise<Buffer> {
  const [checksum, members] = [createHash('sha256'), [] as Promise<Buffer>[]];
  let text = '';
  for (const value of [manifestOf(checkpoint), ...checkpoint.entries.values()]) {
    const line = jsonLineOf(value);
    checksum.update(line);
    text += line;
    if (text.length < MEMBER_LENGTH) continue;
    members.push(compress(text));
    text = '';
  }
  members.push(compress(text + jsonLineOf({ sha256: checksum.digest('hex') })));
  return Buffer.concat(await Promise.all(members));
}
