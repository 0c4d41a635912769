// Loading the TypeScript compiler takes longer than an unchanged apply, so compiled modules are kept in the user's cache.
// A module may have a password in it. Each entry is therefore encrypted with a hash of the source that it was made of.

import { createCipheriv, createDecipheriv, hash, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { readCache, writeCache } from '../../base/cache.ts';
import { attempt } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import type { LineTree } from './module-transform.ts';

export interface CompiledModule {
  readonly code: string;
  /** The file that each import was replaced with. The code is good only while those answers hold. */
  readonly aliases: ReadonlyMap<string, string | undefined>;
  readonly literals: readonly LineTree[];
}

/** Raised when the same source would be compiled to other code. */
const EDITION = 1;
const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/** The one entry of the file at `path`. `input` is its source, with all else that the compiler is told. */
export class ModuleCacheEntry {
  readonly #path: string;
  readonly #key: Buffer;

  constructor(folder: string, path: string, input: string) {
    // So short a name bounds the number of entries, and nothing has to be pruned.
    this.#path = join(folder, hash('sha256', path).slice(0, 4));
    this.#key = hash('sha256', `${VERSION} ${EDITION} ${input}`, 'buffer');
  }

  read(): CompiledModule | undefined {
    const bytes = readCache(this.#path, CIPHER);
    return attempt(() => {
      if (!bytes) return undefined;
      const decipher = createDecipheriv(CIPHER, this.#key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
      return deserialize(Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]));
    });
  }

  write(compiled: CompiledModule): void {
    writeCache(this.#path, CIPHER, () => {
      const nonce = randomBytes(NONCE_BYTES);
      const cipher = createCipheriv(CIPHER, this.#key, nonce);
      return Buffer.concat([nonce, cipher.update(serialize(compiled)), cipher.final(), cipher.getAuthTag()]);
    });
  }
}
