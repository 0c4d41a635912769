// HTTP to the forges and receivers that tenants name. It follows no redirect. No error quotes an answer or a URL, since
// a receiver's URL is a secret, and an answer may come from a service that the tenant could not reach by itself.

import type { IncomingHttpHeaders } from 'node:http';
import { withTimeout } from '../../base/async.ts';
import { describeDuration, onAbort, type Clock } from '../../base/clock.ts';
import { codeOf, problemsOf, TrueupError } from '../../base/errors.ts';
import { readAtMost } from '../../base/streams.ts';
import { DEFAULT_TIMINGS } from '../../base/timings.ts';
import { VERSION } from '../../base/version.ts';
import { ConnectionPool } from '../../kube/transport/connection-pool.ts';
import { basicLogin, proxyFor } from '../../kube/transport/proxy.ts';
import { TlsClient } from '../../kube/transport/tls/client.ts';
import { checkHost } from '../hosts.ts';
import type { ServerOptions } from '../options.ts';

export interface OutboundRequest {
  /** Names the other end in errors. */
  readonly peer: string;
  readonly method: string;
  readonly url: URL;
  readonly headers?: Readonly<Record<string, string>>;
  /** JSON. */
  readonly body?: string | undefined;
}

interface OutboundResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

const TIMEOUT = 30_000;
const MAX_BODY_BYTES = 8 << 20;

export function deliveryFailure(message: string, hint?: string): TrueupError {
  return new TrueupError({ code: 'DeliveryFailed', message, ...(hint && { hint }) });
}

export function checkStatus({ peer }: OutboundRequest, { status }: OutboundResponse): void {
  if (status >= 200 && status < 300) return;
  const hint =
    status >= 300 && status < 400
      ? 'redirects are not followed, so give the address that the redirect leads to'
      : undefined;
  throw deliveryFailure(`${peer} answers with HTTP ${status}`, hint);
}

/** `what` names the text in an error, which does not quote it. */
export function httpUrlOf(text: string, what: string): URL {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw deliveryFailure(`${what} is not an http or https URL`);
}

export class OutboundClient {
  readonly #options: ServerOptions;
  readonly #clock: Clock;
  readonly #tls: TlsClient;

  constructor(options: ServerOptions, clock: Clock) {
    this.#options = options;
    this.#clock = clock;
    this.#tls = new TlsClient({ env: options.variables, roots: () => undefined });
  }

  /** Gives the answer, whatever its status. */
  async send(request: OutboundRequest, signal: AbortSignal): Promise<OutboundResponse> {
    const { peer, url } = request;
    checkHost(this.#options.allowedHosts, 'notification', url);
    const response = await withTimeout(this.#clock, TIMEOUT, signal, (stop) => this.#exchange(request, stop)).catch(
      (error: unknown) => {
        signal.throwIfAborted();
        const code = codeOf(error) ?? problemsOf(error)[0]?.code;
        if (code === 'DeliveryFailed') throw error;
        throw deliveryFailure(`${peer} cannot be reached${code === 'Unexpected' ? '' : `: ${code}`}`);
      },
    );
    if (!response) throw deliveryFailure(`${peer} did not answer in ${describeDuration(TIMEOUT)}`);
    return response;
  }

  /** Each request has a connection to itself, so that nothing stays open for the hosts that tenants have named. */
  async #exchange(request: OutboundRequest, closing: AbortSignal): Promise<OutboundResponse> {
    const { peer, method, url: server, body } = request;
    const [proxy, { pingAfter }] = [proxyFor(server, undefined, this.#options.variables), DEFAULT_TIMINGS];
    const pool = new ConnectionPool({ server, proxy, tls: this.#tls, protocols: ['http/1.1'], pingAfter, closing });
    onAbort(closing, () => pool.destroy());
    const authorization = basicLogin(server);
    const headers = {
      'user-agent': `trueup/${VERSION}`,
      ...(authorization && { authorization }),
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...request.headers,
    };
    const exchange = await pool.send({ method, path: server.pathname + server.search, headers, body }, {}, () => {});
    const response = await exchange.response;
    const answer = await readAtMost(response.body, MAX_BODY_BYTES);
    if (!answer) throw deliveryFailure(`${peer} answers with more than the limit of ${MAX_BODY_BYTES >> 20} MiB`);
    return { status: response.status, headers: response.headers, body: answer };
  }
}
