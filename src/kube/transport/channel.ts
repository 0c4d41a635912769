import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { TrueupError } from '../../base/errors.ts';

export interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly body?: string | undefined;
}

export interface HttpResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
}

/** A request under way. */
export interface Exchange {
  readonly response: Promise<HttpResponse>;
  /** May take a moment, during which more of the body can arrive. Use it instead of destroying the body. */
  cancel(reason: Error): void;
}

/** Carries requests under one client certificate: an HTTP/2 session, or a pool of HTTP/1.1 connections. */
export interface Channel {
  readonly state: 'open' | 'full' | 'closed';
  send(request: HttpRequest): Exchange;
  /** Takes no more requests, and closes when those under way are done. */
  retire(): void;
  destroy(): void;
}

export function pastLimit(bytes: number): TrueupError {
  return new TrueupError({
    code: 'LimitExceeded',
    message: `the cluster's answer is larger than the limit of ${bytes / 2 ** 20} MiB`,
  });
}

/** Resolves when the body has ended. Past `maxBytes`, or if `onChunk` throws, it rejects, and the caller cancels. */
export function readChunks(body: Readable, onChunk: (chunk: Buffer) => void, maxBytes = Infinity): Promise<void> {
  return new Promise((resolve, reject) => {
    let [size, ended] = [0, false];
    const onData = (chunk: Buffer): void => {
      try {
        if ((size += chunk.length) > maxBytes) throw pastLimit(maxBytes);
        onChunk(chunk);
      } catch (error) {
        body.off('data', onData);
        reject(error);
      }
    };
    if (body.destroyed) reject(new Error('the connection was lost'));
    body
      .on('data', onData)
      .on('end', () => {
        ended = true;
        resolve();
      })
      .on('error', reject)
      .on('close', () => ended || reject(new Error('the connection was lost')));
  });
}

/** `progress` is called for each chunk. */
export async function readBody({ body }: HttpResponse, progress?: () => void, maxBytes?: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await readChunks(
    body,
    (chunk) => {
      chunks.push(chunk);
      progress?.();
    },
    maxBytes,
  );
  return Buffer.concat(chunks);
}
