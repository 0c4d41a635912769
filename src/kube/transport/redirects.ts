// Which redirects to follow, and with what, by the rules of Go's net/http.

import { isIP } from 'node:net';
import { TrueupError } from '../../base/errors.ts';
import { omit } from '../../objects/data/values.ts';
import type { HttpRequest, HttpResponse } from './channel.ts';

/** A request, and where it goes. */
export interface Hop {
  /** Only the origin counts. The path is the request's. */
  readonly url: URL;
  readonly request: HttpRequest;
  /** The hop that was redirected to this one. */
  readonly previous?: Hop;
}

const REDIRECTS = [301, 302, 303, 307, 308];
const KEEPING_METHOD = [307, 308];
const MAX_REQUESTS = 10;

/** Where a response leads, or undefined if it is the answer. Throws if it leads nowhere that can be followed. */
export function nextHop(hop: Hop, { status, headers: { location } }: HttpResponse): Hop | undefined {
  const isRedirect = location !== undefined && REDIRECTS.includes(status);
  if (!isRedirect && !hop.previous) return undefined;
  const { request } = hop;
  const hops = hopsUpTo(hop);
  const [first = hop] = hops;
  // Only origins are named, since a path or a query may hold a signature.
  const refusal = (
    what: string,
    hint = "set the kubeconfig's server to the address that the redirect leads to",
  ): TrueupError => new TrueupError({ code: 'Unreachable', message: `${first.url.origin} redirects ${what}`, hint });

  if (!isRedirect) {
    // Callers would take these for facts about the user's rights or the cluster's objects.
    if ([401, 403, 404].includes(status) && first.request.headers.authorization && !request.headers.authorization)
      throw refusal(`to ${hop.url.origin}, which the credentials are not for, and which answers with HTTP ${status}`);
    return undefined;
  }
  const base = hop.url.origin + request.path;
  const url = URL.canParse(location, base) ? new URL(location, base) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw refusal('to something other than an http or https URL');
  if (url.protocol === 'http:' && hop.url.protocol === 'https:') throw refusal(`to ${url.origin}, which has no TLS`);
  // Go would send a GET in its place, and the write would seem to have happened.
  if (request.method !== 'GET' && !KEEPING_METHOD.includes(status))
    throw refusal(`a ${request.method} to ${url.origin} with HTTP ${status}, which would turn it into a GET`);
  if (hops.length === MAX_REQUESTS) throw refusal(`a request ${MAX_REQUESTS} times`, 'check the gateway for a loop');

  const headers = isWithin(url.hostname, first.url.hostname)
    ? request.headers
    : omit(request.headers, ['authorization']);
  return { url, request: { ...request, path: url.pathname + url.search, headers }, previous: hop };
}

function hopsUpTo(hop: Hop): Hop[] {
  return hop.previous ? [...hopsUpTo(hop.previous), hop] : [hop];
}

function isWithin(host: string, domain: string): boolean {
  return host === domain || (!isIP(domain) && host.endsWith(`.${domain}`));
}
