// Writes responses, with the headers that keep a browser from doing anything else with them.

import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Writable } from 'node:stream';
import { promisify } from 'node:util';
import { constants, createGzip, gzip } from 'node:zlib';
import { stringifyJson } from '../../objects/data/json.ts';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "font-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'self'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
];

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  vary: 'accept-encoding',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
};

const GZIP = { 'content-encoding': 'gzip' };
const WORTH_COMPRESSING = 8192;

export interface ResponseStream {
  /** Resolves once the reader has room for more. It never rejects: what is written after the reader has left is lost. */
  readonly write: (text: string) => Promise<void>;
  readonly end: () => void;
}

export function takesGzip({ headers }: IncomingMessage): boolean {
  return /\bgzip\b(?!;\s*q=0(\.0*)?\s*(,|$))/.test(String(headers['accept-encoding']));
}

export function send(response: ServerResponse, status: number, headers: OutgoingHttpHeaders, body?: Buffer): void {
  response.writeHead(status, { ...HEADERS, ...headers, 'content-length': body?.length ?? 0 }).end(body);
}

export function redirect(response: ServerResponse, location: string): void {
  send(response, 303, { location });
}

export async function sendJson(response: ServerResponse, status: number, document: object): Promise<void> {
  const [body, type] = [Buffer.from(stringifyJson(document)), { 'content-type': 'application/json; charset=utf-8' }];
  if (body.length < WORTH_COMPRESSING || !takesGzip(response.req)) return send(response, status, type, body);
  send(response, status, { ...type, ...GZIP }, await promisify(gzip)(body, { level: 1, chunkSize: 256 * 1024 }));
}

export function openStream(response: ServerResponse, type: string): ResponseStream {
  const isCompressed = takesGzip(response.req);
  const headers = { 'content-type': `${type}; charset=utf-8`, 'x-accel-buffering': 'no', ...(isCompressed && GZIP) };
  response.writeHead(200, { ...HEADERS, ...headers }).flushHeaders();
  const output: Writable = isCompressed ? createGzip({ level: 1, flush: constants.Z_SYNC_FLUSH }) : response;
  if (isCompressed) output.on('error', () => {}).pipe(response);
  const waiting = new Set<() => void>();
  const release = (): void => waiting.forEach((resolve) => waiting.delete(resolve) && resolve());
  output.on('drain', release);
  response.on('close', () => {
    output.destroy();
    release();
  });
  return {
    write: async (text) => {
      if (!response.destroyed && !output.write(text)) await new Promise<void>((resolve) => waiting.add(resolve));
    },
    end: () => {
      if (!response.destroyed) output.end();
    },
  };
}
