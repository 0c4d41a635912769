// Values that a browser keeps, and can neither read nor change. Whoever has the key can open them, so no store is needed.

import { createCipheriv, createDecipheriv, createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { attempt, TrueupError } from '../../base/errors.ts';

const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];
/** A browser drops a cookie of over 4 kB, and Node refuses a request with over 16 kB of headers. */
const [PIECE_LENGTH, MOST_PIECES] = [3800, 3];

export interface Expiring {
  /** In milliseconds since the epoch. */
  readonly expires: number;
}

export function derive(key: Buffer, purpose: string): Buffer {
  return createHmac('sha256', key).update(purpose).digest();
}

export function isSameSecret(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

export class SealedCookie<Value extends Expiring> {
  readonly #key: Buffer;
  readonly #names: readonly string[];
  readonly #attributes: string;

  constructor(key: Buffer, name: string, { isSecure, sameSite }: { isSecure: boolean; sameSite: 'Strict' | 'Lax' }) {
    this.#key = derive(key, `cookie ${name}`);
    // The prefix keeps other hosts of the same domain from setting it.
    this.#names = Array.from({ length: MOST_PIECES }, (_, index) => `${isSecure ? '__Host-' : ''}${name}.${index}`);
    this.#attributes = `Path=/; HttpOnly; SameSite=${sameSite}${isSecure ? '; Secure' : ''}`;
  }

  /** Undefined if it is missing, changed, sealed with another key, or expired. */
  read({ headers }: IncomingMessage): Value | undefined {
    const cookies = new Map(headers.cookie?.split(';').map((pair) => pair.trim().split('=') as [string, string]));
    const sealed = Buffer.from(this.#names.map((name) => cookies.get(name) ?? '').join(''), 'base64url');
    const value = attempt(() => {
      const decipher = createDecipheriv(CIPHER, this.#key, sealed.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
      const plain = Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return JSON.parse(inflateRawSync(plain).toString()) as Value;
    });
    return value && Date.now() < value.expires ? value : undefined;
  }

  write(response: ServerResponse, value: Value): void {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce);
    const encrypted = [cipher.update(deflateRawSync(JSON.stringify(value))), cipher.final()];
    const sealed = Buffer.concat([nonce, ...encrypted, cipher.getAuthTag()]).toString('base64url');
    if (sealed.length > PIECE_LENGTH * MOST_PIECES)
      throw new TrueupError({
        code: 'SignInFailed',
        message: 'you are in more groups than a session can hold',
        hint: 'have the provider send only the groups that this cluster uses',
      });
    this.#set(response, sealed, Math.ceil((value.expires - Date.now()) / 1000));
  }

  clear(response: ServerResponse): void {
    this.#set(response, '', 0);
  }

  #set(response: ServerResponse, text: string, seconds: number): void {
    for (const [index, name] of this.#names.entries()) {
      const piece = text.slice(index * PIECE_LENGTH, (index + 1) * PIECE_LENGTH);
      response.appendHeader('set-cookie', `${name}=${piece}; Max-Age=${piece ? seconds : 0}; ${this.#attributes}`);
    }
  }
}
