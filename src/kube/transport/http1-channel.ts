import { Agent, request } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Channel, Exchange, HttpRequest, HttpResponse } from './channel.ts';
import { basicLogin, isForwarding } from './proxy.ts';

/** Node's 16 KiB is less than a gateway's cookies, or a server's warnings, can take. */
const MAX_HEADER_BYTES = 1024 * 1024;

/** For servers behind a proxy or load balancer that does not speak HTTP/2. */
export class Http1Channel implements Channel {
  state: Channel['state'] = 'open';
  readonly #agent = new Agent({ keepAlive: true });
  readonly #pathPrefix: string;
  readonly #headers: HttpRequest['headers'];

  /** `first` is the connection on which the server chose HTTP/1.1. */
  constructor(server: URL, proxy: URL | undefined, first: Socket, dial: () => Promise<Socket>) {
    const isForwarded = proxy && isForwarding(proxy, server);
    const login = isForwarded && basicLogin(proxy);
    this.#pathPrefix = isForwarded ? server.origin : '';
    this.#headers = { host: server.host, ...(login && { 'proxy-authorization': login }) };
    const unused = [first];
    this.#agent.createConnection = (_options, done?: (error: Error | null, socket: Duplex) => void) => {
      if (unused.length > 0) return unused.pop();
      dial().then(
        (socket) => done?.(null, socket),
        (error: Error) => done?.(error, first),
      );
      return undefined;
    };
  }

  send({ method, path, headers, body }: HttpRequest): Exchange {
    const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
    const outgoing = request({
      agent: this.#agent,
      method,
      path: this.#pathPrefix + path,
      headers: { ...headers, ...length, ...this.#headers },
      maxHeaderSize: MAX_HEADER_BYTES,
    });
    const response = new Promise<HttpResponse>((resolve, reject) => {
      outgoing.on('error', reject).on('response', (incoming) => {
        resolve({ status: incoming.statusCode ?? 0, headers: incoming.headers, body: incoming });
      });
    });
    outgoing.end(body);
    return { response, cancel: (reason) => outgoing.destroy(reason) };
  }

  retire(): void {
    this.state = 'closed';
    this.#agent.maxFreeSockets = 0;
  }

  destroy(): void {
    this.state = 'closed';
    this.#agent.destroy();
  }
}
