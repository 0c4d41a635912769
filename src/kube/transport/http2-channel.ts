import { connect, constants, type ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import type { Channel, Exchange, HttpRequest, HttpResponse } from './channel.ts';

/** The default of 64 KiB would cost a round trip for every 64 KiB of a list. */
const WINDOW_BYTES = 16 * 1024 * 1024;
/** The API server's default limit on concurrent streams, used until it announces its own. */
const STREAM_LIMIT = 100;

/**
 * Node runs event handlers, and the promise callbacks that they settle, while nghttp2 is still parsing. Closing a stream
 * or a session from there enters nghttp2 again, which can corrupt the heap or loop until memory runs out. A caller
 * cannot tell where it runs, so every close waits for the event loop's next turn.
 */
const outsideParser = (close: () => void): void => void setImmediate(close);

export class Http2Channel implements Channel {
  readonly #session: ClientHttp2Session;
  readonly #socket: Socket;
  /** Node's own would add the port 443, which a gateway's routes do not expect, and drop an IPv6 address's brackets. */
  readonly #authority: string;
  #streams = 0;
  #streamLimit = STREAM_LIMIT;
  #isClosing = false;

  constructor(server: URL, socket: Socket, pingAfter: number) {
    this.#socket = socket;
    this.#authority = server.host;
    this.#session = connect(server.origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
      // Bodies waiting to be sent count against this, and the default of 10 MB refuses streams.
      maxSessionMemory: 1000,
      // Each warning is a header, and the default of 128 refuses an answer that has more.
      maxHeaderListPairs: 10_000,
    });
    this.#session
      .on('error', () => {}) // each stream gets the error too
      .on('connect', () => this.#session.destroyed || this.#session.setLocalWindowSize(WINDOW_BYTES))
      .on('remoteSettings', ({ maxConcurrentStreams = STREAM_LIMIT }) => (this.#streamLimit = maxConcurrentStreams));
    this.#watchForSilence(pingAfter);
  }

  get state(): Channel['state'] {
    if (this.#isClosing || this.#session.closed || this.#session.destroyed) return 'closed';
    return this.#streams < this.#streamLimit ? 'open' : 'full';
  }

  send({ method, path, headers, body }: HttpRequest): Exchange {
    const stream = this.#session.request(
      { ':method': method, ':authority': this.#authority, ':path': path, ...headers },
      { endStream: body === undefined },
    );
    // An idle connection must not keep a program from ending.
    if (this.#streams++ === 0) this.#session.ref();
    const response = new Promise<HttpResponse>((resolve, reject) => {
      let answered = false;
      stream.on('error', reject);
      stream.on('response', (received) => {
        answered = true;
        resolve({ status: received[':status'] ?? 0, headers: received, body: stream });
      });
      stream.on('close', () => {
        if (--this.#streams === 0 && !this.#session.destroyed) this.#session.unref();
        if (!answered) reject(new Error('the connection was lost'));
      });
    });
    if (body !== undefined) stream.end(body);
    const cancel = (reason: Error): void =>
      outsideParser(() => {
        stream.close(constants.NGHTTP2_CANCEL);
        stream.destroy(reason);
      });
    return { response, cancel };
  }

  retire(): void {
    this.#isClosing = true;
    outsideParser(() => this.#session.close());
  }

  destroy(reason?: Error): void {
    this.#isClosing = true;
    outsideParser(() => {
      this.#session.destroy(reason);
      this.#socket.destroy();
    });
  }

  /** A connection that a firewall has dropped raises no error; only an unanswered ping reveals it. */
  #watchForSilence(pingAfter: number): void {
    let heard = -1;
    let pinged = false;
    const check = (): void => {
      if (this.#session.destroyed) return clearInterval(timer);
      const quiet = this.#streams > 0 && this.#socket.bytesRead === heard;
      heard = this.#socket.bytesRead;
      if (quiet && pinged) return this.destroy(new Error('the connection went silent'));
      pinged = quiet;
      // After a GOAWAY, Node sends no ping. It still sends settings, which a server must also acknowledge.
      if (quiet && this.#session.closed) this.#session.settings({ enablePush: false });
      else if (quiet) this.#session.ping(() => {});
    };
    const timer = setInterval(check, pingAfter).unref();
  }
}
