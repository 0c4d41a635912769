// Sends POSTs to one URL over HTTP/1.1, each with a deadline and a limit on the size of the response. It is built on
// node:http because `fetch` and undici take more CPU for each call, and cannot time a call's DNS and TLS stages.

import { once } from 'node:events';
import { Agent as PlainAgent, request as plainRequest, type IncomingHttpHeaders } from 'node:http';
import { Agent as SecureAgent, request as secureRequest } from 'node:https';
import { connect, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { codeOf } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import { hostOf, portOf } from '../../kube/transport/proxy.ts';
import { TlsClient, type ClientCertificate } from '../../kube/transport/tls/client.ts';
import { equal } from '../../objects/data/values.ts';
import type { HookAddress, HookObserver } from '../definition.ts';
import type { WebhookEndpoint } from './endpoint.ts';

export interface WebhookTls extends ClientCertificate {
  /** Undefined stands for the system's. */
  readonly roots: readonly string[] | undefined;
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
  readonly #address: HookAddress;
  readonly #observer: HookObserver | undefined;
  readonly #closing = childController();
  #pool: { tls: WebhookTls; agent: PlainAgent } | undefined;

  /** `address` changes only where the connection goes. The Host header and the certificate's name stay the URL's. */
  constructor(endpoint: WebhookEndpoint, address: HookAddress | undefined, observer: HookObserver | undefined) {
    this.#endpoint = endpoint;
    this.#address = address ?? { host: hostOf(endpoint.url), port: portOf(endpoint.url) };
    this.#observer = observer;
  }

  close(): void {
    this.#closing.abort();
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
      request.on('error', fail).on('response', (response) => {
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
    const isSecure = this.#endpoint.url.protocol === 'https:';
    const agent = new (isSecure ? SecureAgent : PlainAgent)({ keepAlive: true, timeout: IDLE_SOCKET_TIMEOUT });
    const client = isSecure ? new TlsClient({ roots: () => tls.roots, env: process.env }) : undefined;
    agent.createConnection = (_options, done?: (error: Error | null, socket: Duplex) => void) => {
      const socket = connect({ ...this.#address, noDelay: true }).on('error', () => {});
      this.#establish(socket, client, tls).then(
        (ready) => done?.(null, ready),
        (error: Error) => done?.(error, socket.destroy()),
      );
      return undefined;
    };
    this.#pool = { tls, agent };
    return agent;
  }

  async #establish(socket: Socket, client: TlsClient | undefined, { cert, key }: WebhookTls): Promise<Socket> {
    const { url, timeout } = this.#endpoint;
    const started = performance.now();
    const reached = (stage: 'dns' | 'tls'): void =>
      this.#observer?.stageEnded(stage, (performance.now() - started) / 1000);
    const attempt = childController(this.#closing.signal);
    const { signal } = attempt;
    // The request's own deadline comes first, and reports the failure. This one only frees the socket.
    const timer = setTimeout(() => attempt.abort(), Math.min(timeout + 1000, MAX_TIMER));
    try {
      await once(
        socket.once('lookup', () => reached('dns')),
        'connect',
        { signal },
      );
      if (!client) return socket;
      const secure = await client.handshake(socket, { host: hostOf(url), protocols: ['http/1.1'], cert, key, signal });
      reached('tls');
      return secure;
    } finally {
      clearTimeout(timer);
      attempt.abort();
    }
  }
}
