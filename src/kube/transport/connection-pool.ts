import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Channel, Exchange, HttpRequest } from './channel.ts';
import { dial, type DialOptions } from './dial.ts';
import { Http2Channel } from './http2-channel.ts';
import type { ClientCertificate } from './tls/client.ts';

export interface PoolOptions extends DialOptions {
  /** What to offer in the TLS handshake. */
  readonly protocols: string[];
  readonly pingAfter: number;
  readonly closing: AbortSignal;
}

/** Carries requests to one origin, on as few connections as will do. */
export class ConnectionPool {
  everConnected = false;

  readonly #options: PoolOptions;
  #channels: Channel[] = [];
  #retired: Channel[] = [];
  #certificate: string | undefined;
  #opening: Promise<void> | undefined;

  constructor(options: PoolOptions) {
    this.#options = options;
  }

  async send(request: HttpRequest, certificate: ClientCertificate, isStillWanted: () => void): Promise<Exchange> {
    for (let dials = 0; ; dials++) {
      this.#options.closing.throwIfAborted();
      isStillWanted();
      if (certificate.cert !== this.#certificate) this.#changeCertificate(certificate.cert);
      const channel = this.#channels.find(({ state }) => state === 'open');
      if (channel) return channel.send(request);
      if (dials > 0 && this.#channels.every(({ state }) => state === 'closed'))
        throw new Error('the connection was lost');
      await (this.#opening ??= this.#open(certificate).finally(() => (this.#opening = undefined)));
    }
  }

  destroy(): void {
    for (const channel of [...this.#channels, ...this.#retired]) channel.destroy();
  }

  /** A client certificate belongs to a connection, so a new one needs new connections. */
  #changeCertificate(certificate: string | undefined): void {
    for (const channel of this.#channels) channel.retire();
    this.#retired = this.#channels;
    this.#channels = [];
    this.#certificate = certificate;
  }

  async #open(certificate: ClientCertificate): Promise<void> {
    const { server, proxy, protocols, pingAfter, closing } = this.#options;
    const connect = (offered: string[]): Promise<Socket> => dial(this.#options, certificate, offered, closing);
    const socket = await connect(protocols);
    this.everConnected = true;
    const channel =
      (socket as TLSSocket).alpnProtocol === 'h2'
        ? new Http2Channel(server, socket, pingAfter)
        : new (await import('./http1-channel.ts')).Http1Channel(server, proxy, socket, () => connect(['http/1.1']));
    this.#channels = [...this.#channels.filter(({ state }) => state !== 'closed'), channel];
  }
}
