// What a request must pass before anything is done for it.

import type { IncomingMessage } from 'node:http';
import { attempt, TrueupError } from '../../base/errors.ts';
import { readAtMost } from '../../base/streams.ts';

const MAX_BODY_BYTES = 16 * 1024;
const LOOPBACK_NAMES = ['127.0.0.1', 'localhost', '[::1]'];

function isLoopback({ hostname }: URL): boolean {
  return LOOPBACK_NAMES.includes(hostname);
}

/**
 * The origin by which the browser knows the site: the public one, or else the loopback address that it listens on.
 * Any other Host may be a name that somebody has pointed at this address, to read the answers from their own page.
 */
export function siteOriginOf({ headers: { host = '' }, socket }: IncomingMessage, publicUrl: URL | undefined): string {
  const given = /^[\w.:[\]-]+$/.test(host)
    ? attempt(() => new URL(`${publicUrl?.protocol ?? 'http:'}//${host}`))
    : undefined;
  if (
    given &&
    (publicUrl ? given.host === publicUrl.host : isLoopback(given) && Number(given.port || 80) === socket.localPort)
  )
    return given.origin;
  const message = `this site is served only at ${publicUrl?.origin ?? `http://127.0.0.1:${socket.localPort}`}`;
  throw new TrueupError({ code: 'WrongHost', message });
}

/** Another port of the same host is the same site to a cookie, so only the same origin will do. */
export function checkSameOrigin({ headers }: IncomingMessage, origin: string): void {
  const isOwn = (headers.origin ?? origin) === origin;
  if (!isOwn || !['same-origin', 'none'].includes(headers['sec-fetch-site'] ?? 'none'))
    throw new TrueupError({ code: 'CrossSiteRequest', message: `the API answers only pages of ${origin}` });
}

export async function readJson(request: IncomingMessage): Promise<unknown> {
  const invalid = (message: string): TrueupError => new TrueupError({ code: 'InvalidArgument', message });
  // A form on another site cannot send this type.
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? ''))
    throw invalid('the body must have the type application/json');
  const bytes = await readAtMost(request.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES);
  if (!bytes)
    throw new TrueupError({ code: 'RequestTooLarge', message: `a body may have ${MAX_BODY_BYTES} bytes at most` });
  const body = attempt((): unknown => JSON.parse(bytes.toString()));
  if (body === undefined) throw invalid('the body is not JSON');
  return body;
}
