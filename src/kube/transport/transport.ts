import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { childController } from '../../base/async.ts';
import type { Clock } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import type { Environment } from '../../base/programs.ts';
import type { Timings } from '../../base/timings.ts';
import { VERSION } from '../../base/version.ts';
import { CredentialCache, type Credentials } from '../auth/credentials.ts';
import type { OnSlowPlugin } from '../auth/exec-plugin.ts';
import { invalidKubeconfig, readPem, type RestConfig } from '../auth/kubeconfig.ts';
import type { Channel, Exchange, HttpRequest } from './channel.ts';
import { dial, type DialOptions } from './dial.ts';
import { Http2Channel } from './http2-channel.ts';
import { hostOf, isLoopback, proxyFor } from './proxy.ts';

/** Authenticated HTTP to one API server, on as few connections as will do. It knows nothing of Kubernetes objects. */
export class Transport {
  /** The server's URL, without any user name or password. */
  readonly server: string;
  readonly credentials: CredentialCache;
  readonly timings: Timings;
  /** Whether to ask for gzip. On loopback it costs both ends more than it saves. */
  readonly compresses: boolean;
  /** Until a server has been reached, a failure to connect is more likely a wrong address than a restart. */
  everConnected = false;

  readonly #dialOptions: DialOptions;
  readonly #pathPrefix: string;
  readonly #closing = childController();
  #channels: Channel[] = [];
  #retired: Channel[] = [];
  #certificate: string | undefined;
  #opening: Promise<void> | undefined;

  constructor(config: RestConfig, env: Environment, clock: Clock, timings: Timings, onSlowPlugin?: OnSlowPlugin) {
    this.timings = timings;
    const { cluster } = config;
    const server = serverUrl(config);
    const authority = readPem(cluster['certificate-authority-data'], cluster['certificate-authority']);
    const insecure = cluster['insecure-skip-tls-verify'] === true;
    if (authority && insecure)
      throw invalidKubeconfig('the kubeconfig sets both a certificate authority and insecure-skip-tls-verify');
    const proxy = proxyFor(server, cluster['proxy-url'], env);
    this.#dialOptions = { server, proxy, authority, insecure, serverName: cluster['tls-server-name'] || undefined };
    this.#pathPrefix = server.pathname.replace(/\/+$/, '');
    this.server = server.origin + this.#pathPrefix;
    this.compresses = !cluster['disable-compression'] && (proxy !== undefined || !isLoopback(hostOf(server)));
    // Like kubectl, never send credentials in the clear.
    this.credentials = new CredentialCache(server.protocol === 'https:' ? config : { ...config, user: {} }, clock, {
      env,
      signal: this.#closing.signal,
      timeout: timings.pluginTimeout,
      onSlow: onSlowPlugin,
    });
  }

  async send(request: HttpRequest, credentials: Credentials, isStillWanted: () => void): Promise<Exchange> {
    const { authorization } = credentials;
    const headers = { 'user-agent': `trueup/${VERSION}`, ...request.headers, ...(authorization && { authorization }) };
    for (let dials = 0; ; dials++) {
      this.#closing.signal.throwIfAborted();
      isStillWanted();
      if (credentials.cert !== this.#certificate) this.#changeCertificate(credentials.cert);
      const channel = this.#channels.find(({ state }) => state === 'open');
      if (channel) return channel.send({ ...request, path: this.#pathPrefix + request.path, headers });
      if (dials > 0 && this.#channels.every(({ state }) => state === 'closed'))
        throw new Error('the connection was lost');
      await (this.#opening ??= this.#open(credentials).finally(() => (this.#opening = undefined)));
    }
  }

  close(): void {
    this.#closing.abort(
      new TrueupError({ code: 'Cancelled', message: 'the connection to the cluster has been closed' }),
    );
    for (const channel of [...this.#channels, ...this.#retired]) channel.destroy();
  }

  /** A client certificate belongs to a connection, so a new one needs new connections. */
  #changeCertificate(certificate: string | undefined): void {
    for (const channel of this.#channels) channel.retire();
    this.#retired = this.#channels;
    this.#channels = [];
    this.#certificate = certificate;
  }

  async #open(credentials: Credentials): Promise<void> {
    const { server } = this.#dialOptions;
    const connect = (protocols: string[]): Promise<Socket> =>
      dial(this.#dialOptions, credentials, protocols, this.#closing.signal);
    const socket = await connect(['h2', 'http/1.1']);
    this.everConnected = true;
    const channel =
      (socket as TLSSocket).alpnProtocol === 'h2'
        ? new Http2Channel(server, socket, this.timings.pingAfter)
        : new (await import('./http1-channel.ts')).Http1Channel(server, socket, () => connect(['http/1.1']));
    this.#channels = [...this.#channels.filter(({ state }) => state !== 'closed'), channel];
  }
}

function serverUrl({ cluster, user }: RestConfig): URL {
  const usesTls = [
    cluster['certificate-authority'],
    cluster['certificate-authority-data'],
    cluster['insecure-skip-tls-verify'],
    user['client-certificate'],
    user['client-certificate-data'],
  ].some(Boolean);
  const text = cluster.server.includes('://') ? cluster.server : `${usesTls ? 'https' : 'http'}://${cluster.server}`;
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text))
    throw invalidKubeconfig("the kubeconfig's server is not an http or https URL");
  return new URL(text);
}
