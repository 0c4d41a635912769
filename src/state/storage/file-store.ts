// One checkpoint in one file, which `age -d | gunzip` turns into lines of JSON.

import { createHash } from 'node:crypto';
import { open, stat } from 'node:fs/promises';
import { codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { refuseNewer } from '../../base/formats.ts';
import { numberAt, stringAt } from '../../objects/data/values.ts';
import { damaged, STATE_FORMAT, type Checkpoint } from '../checkpoint.ts';
import type { TextPool } from '../text-pool.ts';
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
  compress,
  encrypt,
  isEncrypted,
  jsonLineOf,
  linesIn,
  manifestOf,
  parseJsonLine,
} from './encoding.ts';

/** Lines are gzipped in members of about this length, so that several are compressed in parallel. */
const MEMBER_LENGTH = 500_000;
const MEMBERS_AT_ONCE = 4;

const READ_BYTES = 256 * 1024;
/** Enough to tell how a file is encrypted. */
const HEADER_BYTES = 64;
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
    const { checkpoint, ...file } = await this.#open();
    return [{ ...checkpointSummaryOf(checkpoint), revision: undefined, ...file }];
  }

  async read(name: string, revision?: number, pool?: TextPool): Promise<Checkpoint> {
    if (revision !== undefined)
      throw new TrueupError({ code: 'InvalidArgument', message: 'a file holds one revision' });
    const { checkpoint } = await this.#open(pool);
    if (checkpoint.name !== name) throw this.#error('InvalidArgument', `holds the checkpoint "${checkpoint.name}"`);
    return checkpoint;
  }

  async previous(
    name: string,
  ): Promise<PreviousCheckpoint & { version: string | undefined; known: Checkpoint | undefined }> {
    const version = await this.#version();
    const known = version && this.#written?.version === version ? this.#written.checkpoint : undefined;
    const start = known ? undefined : await this.#reading(async (first) => first);
    if (start?.length && !isEncrypted(start) && start.readUint8() !== GZIP_MARK)
      throw this.#error('AlreadyOwned', 'exists, and is not a checkpoint');
    return {
      version,
      known,
      exists: Boolean(known ?? start?.length),
      isEncrypted: start ? isEncrypted(start) : this.encryption.recipients.length > 0,
      open: async (pool) => known ?? (start?.length ? this.read(name, undefined, pool) : undefined),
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
      const content = counted(encrypt(encodeFile(checkpoint), this.encryption));
      if (!(await replaceFile(this.description, content, { mode: 0o600, isStillWanted }))) continue;
      this.#written = { version: await this.#version(), checkpoint };
      return { checkpoint, revision: undefined, bytesWritten: content.bytes };
    }
  }

  #version(): Promise<string | undefined> {
    return stat(this.description).then(
      ({ ino, mtimeMs, size }) => `${ino} ${mtimeMs} ${size}`,
      () => undefined,
    );
  }

  /** Gives `read` the file's first bytes, and all of it in chunks. It may be a pipe. Undefined if it does not exist. */
  async #reading<T>(read: (start: Buffer, chunks: AsyncIterable<Uint8Array>) => Promise<T>): Promise<T | undefined> {
    const unreadable = (error: unknown): Promise<never> =>
      Promise.reject(this.#error('FileUnreadable', `cannot be read: ${messageOf(error)}`));
    const file = await open(this.description).catch((error: unknown) =>
      codeOf(error) === 'ENOENT' ? undefined : unreadable(error),
    );
    if (!file) return undefined;
    const next = async (): Promise<Buffer> => {
      const { buffer, bytesRead } = await file.read({ buffer: Buffer.allocUnsafe(READ_BYTES) }).catch(unreadable);
      return buffer.subarray(0, bytesRead);
    };
    async function* from(start: Buffer): AsyncGenerator<Buffer> {
      for (let chunk = start; chunk.length > 0; chunk = await next()) yield chunk;
    }
    try {
      let start = await next();
      for (let more = start; more.length > 0 && start.length < HEADER_BYTES;)
        start = Buffer.concat([start, (more = await next())]);
      return await read(start, from(start));
    } finally {
      await file.close();
    }
  }

  async #open(pool?: TextPool): Promise<{ checkpoint: Checkpoint; bytes: number; isEncrypted: boolean }> {
    const opened = await this.#reading(async (start, chunks) => {
      const content = counted(chunks);
      const checkpoint = await decodeFile(linesIn(start, content, this.encryption), pool);
      return { checkpoint, bytes: content.bytes, isEncrypted: isEncrypted(start) };
    });
    if (!opened) throw this.#error('NotFound', 'does not exist');
    return opened;
  }

  #error(code: string, message: string): TrueupError {
    return new TrueupError({ code, file: this.description, message });
  }
}

/** The same chunks, and how many bytes of them have been read. */
function counted(chunks: AsyncIterable<Uint8Array>) {
  return {
    bytes: 0,
    async *[Symbol.asyncIterator]() {
      for await (const chunk of chunks) {
        this.bytes += chunk.length;
        yield chunk;
      }
    },
  };
}

async function* encodeFile(checkpoint: Checkpoint): AsyncGenerator<Buffer> {
  const [checksum, members] = [createHash('sha256'), [] as Promise<Buffer>[]];
  let text = '';
  for (const value of [manifestOf(checkpoint), ...checkpoint.entries.values()]) {
    const line = jsonLineOf(value);
    checksum.update(line);
    text += line;
    if (text.length < MEMBER_LENGTH) continue;
    members.push(compress(text));
    text = '';
    if (members.length === MEMBERS_AT_ONCE) yield await (members.shift() as Promise<Buffer>);
  }
  members.push(compress(text + jsonLineOf({ sha256: checksum.digest('hex') })));
  for (const member of members) yield await member;
}

async function decodeFile(lines: AsyncIterable<Buffer>, pool: TextPool | undefined): Promise<Checkpoint> {
  const [checksum, values] = [createHash('sha256'), [] as unknown[]];
  // The checksum is of all lines but the last.
  let previous: Buffer | undefined;
  for await (const line of lines) {
    if (previous) checksum.update(previous);
    values.push(parseJsonLine((previous = line), pool));
  }
  // A newer format may have another kind of checksum.
  refuseNewer('the checkpoint', numberAt(values[0], 'format') ?? STATE_FORMAT, STATE_FORMAT);
  if (stringAt(values.pop(), 'sha256') !== checksum.digest('hex')) throw damaged('its checksum is wrong');
  return checkpointFrom(values);
}
