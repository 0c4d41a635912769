// Sends POSTs to one URL over HTTP/1.1, each with a deadline and a limit on the size of the response. It is built on
// node:http because `fetch` and undici take more CPU for each call, and cannot time a call's DNS and TLS stages.

import { Agent as PlainAgent, request as plainRequest, type IncomingHttpHeaders } from 'node:http';
import { Agent as SecureAgent, request as secureRequest } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { onAbort } from '../../base/clock.ts';
import { codeOf } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import { equal } from '../../objects/data/values.ts';
import type { HookAddress, HookObserver } from '../definition.ts';
import type { WebhookEndpoint } from './endpoint.ts';

export interface WebhookTls {
  readonly ca: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
}

export interface WebhookRequest {
  readonly body: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly tls: WebhookTls;
  readonly signal: AbortSignal;
}

export interface WebhookResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
}

const MAX_RESPONSE_BYTES = 32 * 1024 * 1024;
/** `setTimeout` fires at once for a longer delay. */
const MAX_TIMER = 2 ** 31 - 1;
const IDLE_SOCKET_TIMEOUT = 30_000;

export class WebhookTimeoutError extends Error {}

export class WebhookClient {
  readonly #endpoint: WebhookEndpoint;
  readonly #address: HookAddress | undefined;
  readonly #observer: HookObserver | undefined;
  #pool: { tls: WebhookTls; agent: PlainAgent } | undefined;

  /** `address` changes only where the connection goes. The Host header and the certificate's name stay the URL's. */
  constructor(endpoint: WebhookEndpoint, address: HookAddress | undefined, observer: HookObserver | undefined) {
    this.#endpoint = endpoint;
    this.#address = address;
    this.#observer = observer;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async post(post: WebhookRequest): Promise<WebhookResponse> {
    const ended = this.#observer?.started();
    let response: WebhookResponse | undefined;
    try {
      return (response = await this.#attempt(post, performance.now()));
    } finally {
      ended?.(response?.status);
    }
  }

  #attempt(post: WebhookRequest, started: number): Promise<WebhookResponse> {
    const { body, headers, tls, signal } = post;
    const { url, timeout } = this.#endpoint;
    const request = (url.protocol === 'https:' ? secureRequest : plainRequest)(url, {
      method: 'POST',
      agent: this.#agentFor(tls),
      ...(this.#address && { hostname: this.#address.host, port: this.#address.port }),
      headers: {
        ...headers,
        host: url.host,
        'user-agent': `trueup/${VERSION}`,
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(body),
      },
    });
    let timer: NodeJS.Timeout | undefined;
    let forget: (() => void) | undefined;
    let isAnswered = false;
    const replying = new Promise<WebhookResponse>((resolve, reject) => {
      const fail = (error: unknown): void => {
        reject(error);
        request.destroy();
      };
      const timeLeft = Math.min(started + timeout - performance.now(), MAX_TIMER);
      timer = setTimeout(() => fail(new WebhookTimeoutError()), timeLeft);
      request.on('error', fail).on('socket', (socket) => {
        const reached = (stage: 'dns' | 'tls') => () =>
          this.#observer?.stageEnded(stage, (performance.now() - started) / 1000);
        if (!request.reusedSocket) socket.once('lookup', reached('dns')).once('secureConnect', reached('tls'));
      });
      request.on('response', (response) => {
        const chunks: Buffer[] = [];
        let size = 0;
        isAnswered = true;
        response.on('error', fail).on('data', (chunk: Buffer) => {
          if ((size += chunk.length) <= MAX_RESPONSE_BYTES) chunks.push(chunk);
          else fail(new Error(`its answer is larger than the limit of ${MAX_RESPONSE_BYTES >> 20} MiB`));
        });
        const { statusCode: status = 0 } = response;
        response.on('end', () =>
          resolve({ status, headers: response.headers, text: Buffer.concat(chunks).toString() }),
        );
      });
      request.end(body);
      forget = onAbort(signal, fail);
    });
    return replying
      .finally(() => {
        clearTimeout(timer);
        forget?.();
      })
      .catch((error: unknown) => {
        // The server closed an idle connection just as it was reused, so the request never reached the hook.
        if (request.reusedSocket && !isAnswered && /^(ECONNRESET|EPIPE)$/.test(codeOf(error) ?? ''))
          return this.#attempt(post, started);
        throw error;
      });
  }

  /** Rotated certificates need new connections, and so a new agent. */
  #agentFor(tls: WebhookTls): PlainAgent {
    if (this.#pool && equal(this.#pool.tls, tls)) return this.#pool.agent;
    const name = this.#endpoint.url.hostname.replace(/^\[|\]$/g, '');
    const pooling = { keepAlive: true, timeout: IDLE_SOCKET_TIMEOUT };
    const agent =
      this.#endpoint.url.protocol === 'https:'
        ? new SecureAgent({
            ...pooling,
            ...tls,
            minVersion: 'TLSv1.2',
            servername: isIP(name) ? '' : name,
            checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
          })
        : new PlainAgent(pooling);
    this.#pool = { tls, agent };
    return agent;
  }
}
