// HTTP to a chart's repository. It follows redirects itself, since Go's rules would take a login to a subdomain or to
// another port. No message has a query or a response's body, which may hold a signature or repeat the login.

import type { IncomingHttpHeaders } from 'node:http';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { childController } from '../../base/async.ts';
import { onAbort, systemClock } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';
import { codeOf, messageOf, TrueupError } from '../../base/errors.ts';
import { DEFAULT_TIMINGS } from '../../base/timings.ts';
import { VERSION } from '../../base/version.ts';
import { readBody } from '../../kube/transport/channel.ts';
import { ConnectionPool } from '../../kube/transport/connection-pool.ts';
import { hostOf, isLoopback, proxyFor } from '../../kube/transport/proxy.ts';
import { TlsClient } from '../../kube/transport/tls/client.ts';
import { systemRoots } from '../../kube/transport/tls/system-roots.ts';
import { LIMITS } from '../../objects/data/limits.ts';
import type { ProgramContext } from '../context.ts';
import type { RepositoryLogin } from './logins.ts';

export interface DownloadRequest {
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent only to the origin that is asked first. */
  readonly authorization?: string | undefined;
  /** Makes it a POST, which is never redirected. */
  readonly form?: URLSearchParams;
  /** Makes it a HEAD. */
  readonly headersOnly?: boolean;
  /** A limit on the body, also once it is decompressed, that is below the usual one. */
  readonly mostBytes?: number | undefined;
}

export interface Download {
  /** Where the redirects ended. */
  readonly url: URL;
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 10;
const TRANSIENT = [429, 500, 502, 503, 504];
const RETRY_WAITS = [200, 1000];
const SILENCE_TIMEOUT = 60_000;

export class Downloader {
  readonly #address: string;
  readonly #home: URL;
  readonly #login: RepositoryLogin;
  readonly #context: ProgramContext;
  readonly #closing: AbortController;
  readonly #pools = new Map<string, ConnectionPool>();

  /** `address` names the chart in problems. The TLS settings of `login` are for the origin of `home`. */
  constructor(address: string, home: URL, login: RepositoryLogin, context: ProgramContext) {
    this.#address = address;
    this.#home = home;
    this.#login = login;
    this.#context = context;
    this.#closing = childController(context.signal);
  }

  /** Gives the last answer, whatever its status. `link` may be relative to `base`. */
  async get(link: string, base: URL, request: DownloadRequest = {}): Promise<Download> {
    const first = this.#follow(link, base);
    for (let [url, count] = [first, 0]; count < MOST_REDIRECTS; count++) {
      this.#context.access?.connect?.(url);
      const authorization = url.origin === first.origin ? request.authorization : undefined;
      const answer = await this.#retrying(url, { ...request, authorization });
      const { location } = answer.headers;
      if (!location || request.form || !REDIRECTS.includes(answer.status)) return answer;
      url = this.#follow(location, url);
    }
    throw this.failure(`${first.origin} redirects a request ${MOST_REDIRECTS} times`);
  }

  /** The body of a successful answer. `loginHint` says how to log in. */
  bodyOf({ url, status, body }: Download, loginHint: string): Buffer {
    if (status === 200) return body;
    const message = `${url.origin}${url.pathname} answers with HTTP ${status}`;
    if (status === 401 || status === 403)
      throw new TrueupError({ code: 'ChartLoginFailed', file: this.#address, message, hint: loginHint });
    throw status === 404
      ? new TrueupError({ code: 'ChartNotFound', file: this.#address, message })
      : this.failure(message);
  }

  failure(why: string, hint?: string): TrueupError {
    const message = `cannot be downloaded: ${why}`;
    return new TrueupError({ code: 'ChartUnavailable', file: this.#address, message, ...(hint && { hint }) });
  }

  /** Whether a server that is listening lacks TLS. */
  async lacksTls(url: URL): Promise<boolean> {
    this.#context.access?.connect?.(url);
    return this.#send(url, {}).then(
      () => false,
      (error: unknown) => /^(ERR_SSL_(WRONG_VERSION|PACKET_LENGTH)|EPROTO)/.test(codeOf(error) ?? ''),
    );
  }

  close(): void {
    this.#closing.abort();
    for (const pool of this.#pools.values()) pool.destroy();
  }

  #follow(link: string, base: URL): URL {
    const url = URL.canParse(link, base.href) ? new URL(link, base) : undefined;
    if (url?.protocol === 'https:') return url;
    if (url?.protocol !== 'http:') throw this.failure(`${base.origin} leads to something other than an https URL`);
    if (base.protocol === 'http:' && isLoopback(hostOf(url))) return url;
    throw this.failure(`${base.origin} leads to ${url.origin}, which has no TLS`);
  }

  async #retrying(
    url: URL,
    request: DownloadRequest,
    [wait, ...waits]: readonly number[] = RETRY_WAITS,
  ): Promise<Download> {
    const { signal } = this.#context;
    try {
      const answer = await this.#send(url, request);
      if (wait === undefined || !TRANSIENT.includes(answer.status)) return answer;
    } catch (error) {
      signal?.throwIfAborted();
      const isUntrusted = error instanceof TrueupError && error.problems[0]?.code === 'UntrustedCertificate';
      if (isUntrusted)
        throw this.failure(error.message, 'add its CA certificate to SSL_CERT_FILE, or give it to `helm repo add`');
      const isLost = codeOf(error) === 'ECONNRESET' || messageOf(error) === 'the connection was lost';
      if (wait === undefined || !isLost) throw this.failure(`${url.origin}: ${messageOf(error)}`);
    }
    await systemClock.sleep(wait, signal);
    return this.#retrying(url, request, waits);
  }

  async #send(url: URL, { headers, authorization, form, headersOnly, mostBytes }: DownloadRequest): Promise<Download> {
    const limit = mostBytes ?? LIMITS.fileBytes;
    const { cert, key } = url.origin === this.#home.origin ? this.#login : {};
    const request = {
      method: form ? 'POST' : headersOnly ? 'HEAD' : 'GET',
      path: url.pathname + url.search,
      headers: {
        'user-agent': `trueup/${VERSION}`,
        ...headers,
        ...(authorization && { authorization }),
        ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
      },
      body: form?.toString(),
    };
    const exchange = await this.#poolFor(url).send(request, { cert, key }, () => {});
    const stop = childController(this.#closing.signal);
    const forget = onAbort(stop.signal, (reason) => exchange.cancel(reason as Error));
    const silence = setTimeout(() => stop.abort(new Error('it has sent nothing for a minute')), SILENCE_TIMEOUT);
    try {
      const response = await exchange.response;
      const reading = readBody(response);
      let size = 0;
      response.body.on('data', ({ length }: Buffer) => {
        silence.refresh();
        if ((size += length) > limit) stop.abort(excess(limit));
      });
      const bytes = await reading;
      stop.signal.throwIfAborted();
      // Some servers call an archive's own compression an encoding, so only what was asked for is undone.
      const isCompressed = headers?.['accept-encoding'] && response.headers['content-encoding'] === 'gzip';
      const body = isCompressed && bytes.length > 0 ? await decompressed(bytes, mostBytes ?? 4 * limit) : bytes;
      return { url, status: response.status, headers: response.headers, body };
    } catch (error) {
      throw stop.signal.aborted ? stop.signal.reason : error;
    } finally {
      clearTimeout(silence);
      forget();
      stop.abort();
    }
  }

  #poolFor(server: URL): ConnectionPool {
    return getOrSet(this.#pools, server.origin, () => {
      const [{ env, systemTls }, { roots, insecure = false }] = [this.#context, this.#login];
      const tls =
        (roots || insecure ? undefined : systemTls) ??
        new TlsClient(
          server.origin === this.#home.origin
            ? { env, insecure, roots: () => roots }
            : { env, roots: () => roots && [...roots, ...systemRoots(env)] },
        );
      const [proxy, { pingAfter }] = [proxyFor(server, undefined, env), DEFAULT_TIMINGS];
      const closing = this.#closing.signal;
      return new ConnectionPool({ server, proxy, tls, protocols: ['http/1.1'], pingAfter, closing });
    });
  }
}

function decompressed(bytes: Buffer, limit: number): Promise<Buffer> {
  return promisify(gunzip)(bytes, { maxOutputLength: limit }).catch((error: unknown) =>
    Promise.reject(codeOf(error) === 'ERR_BUFFER_TOO_LARGE' ? excess(limit) : error),
  );
}

function excess(limit: number): Error {
  return new Error(`it sends more than the limit of ${limit >> 20} MiB`);
}
