import { childController } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import { readBody, type Exchange, type HttpRequest, type HttpResponse } from './channel.ts';
import { ConnectionPool } from './connection-pool.ts';
import { proxyFor } from './proxy.ts';
import { nextHop, type Hop } from './redirects.ts';
import { TlsClient, type ClientCertificate, type TlsOptions } from './tls/client.ts';

export interface HttpClientOptions extends TlsOptions {
  /** The proxy for every request, in place of those that the environment names. */
  readonly proxyUrl?: string | undefined;
  readonly pingAfter: number;
  /** Is asked before the first connection to each server and proxy, and throws to refuse it. */
  readonly checkAddress?: ((url: URL) => void) | undefined;
}

/** HTTP as Go's client speaks it, with its proxies, its trust and its redirects. */
export class HttpClient {
  readonly #options: HttpClientOptions;
  readonly #tls: TlsClient;
  readonly #pools = new Map<string, ConnectionPool>();
  readonly #closing = childController();

  constructor(options: HttpClientOptions) {
    this.#options = options;
    this.#tls = new TlsClient(options);
  }

  /** Aborted by `close`. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  get everConnected(): boolean {
    return [...this.#pools.values()].some((pool) => pool.everConnected);
  }

  /** Sends a request to the origin of `url`. `isStillWanted` is called before each hop, and throws to stop it. */
  async send(
    url: URL,
    request: HttpRequest,
    certificate: ClientCertificate = {},
    isStillWanted = (): void => {},
  ): Promise<Exchange> {
    let hop: Hop = { url, request: { ...request, headers: { 'user-agent': `trueup/${VERSION}`, ...request.headers } } };
    let cancellation: Error | undefined;
    const start = (): Promise<Exchange> =>
      this.#poolFor(hop.url).send(hop.request, certificate, () => {
        if (cancellation) throw cancellation;
        isStillWanted();
      });
    let exchange = await start();

    const follow = async (): Promise<HttpResponse> => {
      const response = await exchange.response;
      const next = nextHop(hop, response);
      if (!next) return response;
      // Reading a redirect to its end frees its connection for the next request.
      await readBody(response);
      hop = next;
      exchange = await start();
      return follow();
    };
    return { response: follow(), cancel: (reason) => exchange.cancel((cancellation = reason)) };
  }

  close(): void {
    this.#closing.abort(
      new TrueupError({ code: 'Cancelled', message: 'the connection to the cluster has been closed' }),
    );
    for (const pool of this.#pools.values()) pool.destroy();
  }

  #poolFor(server: URL): ConnectionPool {
    return getOrSet(this.#pools, server.origin, () => {
      const { proxyUrl, env, pingAfter, checkAddress } = this.#options;
      const proxy = proxyFor(server, proxyUrl, env);
      for (const address of proxy ? [server, proxy] : [server]) checkAddress?.(address);
      const protocols = env.DISABLE_HTTP2 ? ['http/1.1'] : ['h2', 'http/1.1'];
      return new ConnectionPool({ server, proxy, tls: this.#tls, protocols, pingAfter, closing: this.signal });
    });
  }
}
