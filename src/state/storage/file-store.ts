// One checkpoint in one file, which `age -d | gunzip` turns into lines of JSON.

import { createHash } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { refuseNewer } from '../../base/formats.ts';
import { numberAt, stringAt } from '../../objects/data/values.ts';
import { damaged, STATE_FORMAT, type Checkpoint } from '../checkpoint.ts';
import {
  checkpointSummaryOf,
  type CheckpointStore,
  type CheckpointSummary,
  type Encryption,
  type PreviousCheckpoint,
  type SaveResult,
} from './checkpoint-store.ts';
import {
  checkpointFrom,
  checksumOf,
  compress,
  decryptAndDecompress,
  encrypt,
  isEncrypted,
  jsonLineOf,
  manifestOf,
  parseJsonLines,
} from './encoding.ts';

/** Lines are gzipped in members of about this length, so that several are compressed in parallel. */
const MEMBER_LENGTH = 2_000_000;

const GZIP_MARK = 0x1f;

export class FileCheckpointStore implements CheckpointStore {
  readonly description: string;
  readonly keepsRevisions = false;
  readonly encryption: Encryption;
  /** The checkpoint that this process last wrote, since it may have no identity with which to read that back. */
  #written: { readonly version: string | undefined; readonly checkpoint: Checkpoint } | undefined;

  constructor(file: string, encryption: Encryption) {
    this.description = file;
    this.encryption = encryption;
  }

  through(): CheckpointStore {
    return new FileCheckpointStore(this.description, this.encryption);
  }

  async list(): Promise<CheckpointSummary[]> {
    const bytes = await this.#existingBytes();
    const summary = checkpointSummaryOf(await this.#open(bytes));
    return [{ ...summary, revision: undefined, bytes: bytes.length, isEncrypted: isEncrypted(bytes) }];
  }

  async read(name: string, revision?: number): Promise<Checkpoint> {
    if (revision !== undefined)
      throw new TrueupError({ code: 'InvalidArgument', message: 'a file holds one revision' });
    return this.#open(await this.#existingBytes(), name);
  }

  async previous(
    name: string,
  ): Promise<PreviousCheckpoint & { version: string | undefined; known: Checkpoint | undefined }> {
    const version = await this.#version();
    const known = version && this.#written?.version === version ? this.#written.checkpoint : undefined;
    const bytes = known ? undefined : await this.#bytes();
    if (bytes?.length && !isEncrypted(bytes) && bytes.readUint8() !== GZIP_MARK)
      throw this.#error('AlreadyOwned', 'exists, and is not a checkpoint');
    return {
      version,
      known,
      exists: Boolean(known ?? bytes?.length),
      isEncrypted: bytes ? isEncrypted(bytes) : this.encryption.recipients.length > 0,
      open: async () => known ?? (bytes?.length ? this.#open(bytes, name) : undefined),
    };
  }

  async update(name: string, next: (previous: PreviousCheckpoint) => Promise<Checkpoint>): Promise<SaveResult> {
    for (;;) {
      const { version, known, ...previous } = await this.previous(name);
      const checkpoint = await next(previous);
      // A file does not name its recipients, so the write is skipped only if this process wrote the file.
      if (checkpoint === known) return { checkpoint, revision: undefined, bytesWritten: 0 };
      // Somebody else may have written the file meanwhile.
      const isStillWanted = async (): Promise<boolean> => (await this.#version()) === version;
      const bytes = await encrypt(await encodeFile(checkpoint), this.encryption);
      if (!(await replaceFile(this.description, bytes, { mode: 0o600, isStillWanted }))) continue;
      this.#written = { version: await this.#version(), checkpoint };
      return { checkpoint, revision: undefined, bytesWritten: bytes.length };
    }
  }

  #version(): Promise<string | undefined> {
    return stat(this.description).then(
      ({ ino, mtimeMs, size }) => `${ino} ${mtimeMs} ${size}`,
      () => undefined,
    );
  }

  async #existingBytes(): Promise<Buffer> {
    const bytes = await this.#bytes();
    if (!bytes) throw this.#error('NotFound', 'does not exist');
    return bytes;
  }

  #bytes(): Promise<Buffer | undefined> {
    return readFile(this.description).catch((error: unknown) => {
      if (codeOf(error) === 'ENOENT') return undefined;
      throw this.#error('FileUnreadable', `cannot be read: ${messageOf(error)}`);
    });
  }

  async #open(bytes: Buffer, name?: string): Promise<Checkpoint> {
    const plain = await decryptAndDecompress(bytes, this.encryption);
    const values = parseJsonLines(plain);
    // A newer format may have another kind of checksum.
    refuseNewer('the checkpoint', numberAt(values[0], 'format') ?? STATE_FORMAT, STATE_FORMAT);
    const body = plain.subarray(0, plain.lastIndexOf('\n', -2) + 1);
    if (stringAt(values.pop(), 'sha256') !== checksumOf(body)) throw damaged('its checksum is wrong');
    const checkpoint = await checkpointFrom(values);
    if (name !== undefined && checkpoint.name !== name)
      throw this.#error('InvalidArgument', `holds the checkpoint "${checkpoint.name}"`);
    return checkpoint;
  }

  #error(code: string, message: string): TrueupError {
    return new TrueupError({ code, file: this.description, message });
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
