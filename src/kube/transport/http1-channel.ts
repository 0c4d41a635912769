import { Agent, request } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Channel, Exchange, HttpRequest, HttpResponse } from './channel.ts';

/** For servers behind a proxy or load balancer that does not speak HTTP/2. */
export class Http1Channel implements Channel {
  state: Channel['state'] = 'open';
  readonly #agent = new Agent({ keepAlive: true });
  readonly #host: string;

  /** `first` is the connection on which the server chose HTTP/1.1. */
  constructor(server: URL, first: Socket, dial: () => Promise<Socket>) {
    this.#host = server.host;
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
      path,
      headers: { ...headers, ...length, host: this.#host },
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
