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

/** `progress` is called for each chunk. Past `maxBytes` it rejects, and the caller must cancel the exchange. */
export function readBody(response: HttpResponse, progress?: () => void, maxBytes = Infinity): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let [size, ended] = [0, false];
    if (response.body.destroyed) reject(new Error('the connection was lost'));
    response.body
      .on('data', (chunk: Buffer) => {
        if ((size += chunk.length) > maxBytes) return reject(pastLimit(maxBytes));
        chunks.push(chunk);
        progress?.();
      })
      .on('end', () => {
        ended = true;
        resolve(Buffer.concat(chunks));
      })
      .on('error', reject)
      .on('close', () => ended || reject(new Error('the connection was lost')));
  });
}
