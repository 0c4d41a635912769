import { constants } from 'node:buffer';
import type { Clock } from '../../base/clock.ts';
import type { Environment } from '../../base/programs.ts';
import type { Timings } from '../../base/timings.ts';
import { authorityOf } from '../auth/authority.ts';
import { CredentialCache, type Credentials } from '../auth/credentials.ts';
import type { OnSlowPlugin } from '../auth/exec-plugin.ts';
import { invalidKubeconfig, type RestConfig } from '../auth/kubeconfig.ts';
import type { Exchange, HttpRequest } from './channel.ts';
import { HttpClient } from './http-client.ts';
import { basicLogin, hostOf, isLoopback, proxyFor } from './proxy.ts';

/** Authenticated HTTP to one API server. It knows nothing of Kubernetes objects. */
export class Transport {
  /** The server's URL, without any user name or password. */
  readonly server: string;
  readonly credentials: CredentialCache;
  readonly timings: Timings;
  /** Whether to ask for gzip. On loopback it costs both ends more than it saves. */
  readonly compresses: boolean;
  readonly maxAnswerBytes: number;
  /** By path: the answers that are kept by their ETags. */
  readonly cachedAnswers = new Map<string, { readonly etag: string; readonly body: unknown }>();

  readonly #http: HttpClient;
  readonly #url: URL;
  readonly #pathPrefix: string;

  constructor(config: RestConfig, env: Environment, clock: Clock, timings: Timings, onSlowPlugin?: OnSlowPlugin) {
    this.timings = timings;
    this.maxAnswerBytes = config.maxAnswerBytes ?? constants.MAX_LENGTH;
    const { cluster, checkAddress } = config;
    const server = (this.#url = serverUrl(config));
    const roots = authorityOf(cluster['certificate-authority-data'], cluster['certificate-authority']);
    const insecure = cluster['insecure-skip-tls-verify'] === true;
    if (insecure && roots())
      throw invalidKubeconfig('the kubeconfig sets both a certificate authority and insecure-skip-tls-verify');
    const proxyUrl = cluster['proxy-url'];
    const serverName = cluster['tls-server-name'] || undefined;
    const { pingAfter } = timings;
    this.#http = new HttpClient({ roots, insecure, serverName, proxyUrl, env, pingAfter, checkAddress });
    this.#pathPrefix = server.pathname.replace(/\/+$/, '');
    this.server = server.origin + this.#pathPrefix;
    const isDistant = proxyFor(server, proxyUrl, env) !== undefined || !isLoopback(hostOf(server));
    this.compresses = isDistant && !cluster['disable-compression'];
    // Like kubectl, never send the user's credentials in the clear.
    this.credentials = new CredentialCache(server.protocol === 'https:' ? config : { ...config, user: {} }, clock, {
      env,
      signal: this.#http.signal,
      timeout: timings.pluginTimeout,
      onSlow: onSlowPlugin,
    });
  }

  /** Until a server has been reached, a failure to connect is more likely a wrong address than a restart. */
  get everConnected(): boolean {
    return this.#http.everConnected;
  }

  send(request: HttpRequest, credentials: Credentials, isStillWanted: () => void): Promise<Exchange> {
    // As in kubectl, a login in the server's URL takes the place of the user's.
    const authorization = basicLogin(this.#url) ?? credentials.authorization;
    const headers = { ...request.headers, ...(authorization && { authorization }) };
    const path = this.#pathPrefix + request.path;
    return this.#http.send(this.#url, { ...request, path, headers }, credentials, isStillWanted);
  }

  close(): void {
    this.#http.close();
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
