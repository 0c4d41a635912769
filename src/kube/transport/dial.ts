import { once } from 'node:events';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { checkServerIdentity, connect as connectTls, type ConnectionOptions } from 'node:tls';
import { childController } from '../../base/async.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Credentials } from '../auth/credentials.ts';
import { invalidKubeconfig } from '../auth/kubeconfig.ts';
import { hostOf, portOf } from './proxy.ts';

/** How to reach a server, and how to verify its certificate. */
export interface DialOptions {
  readonly server: URL;
  readonly proxy: URL | undefined;
  readonly authority: string | undefined;
  readonly serverName: string | undefined;
  readonly insecure: boolean;
}

const DIAL_TIMEOUT = 10_000;

/** Connects, through the proxy if there is one, and offers `protocols` if the server speaks TLS. */
export async function dial(
  { server, proxy, authority, serverName, insecure }: DialOptions,
  { cert, key }: Credentials,
  protocols: string[],
  closing: AbortSignal,
): Promise<Socket> {
  const attempt = childController(closing);
  const { signal } = attempt;
  const timer = setTimeout(() => attempt.abort(new Error('the connection timed out')), DIAL_TIMEOUT);
  const firstHop = proxy ?? server;
  const tcp = connectTcp({
    host: hostOf(firstHop),
    port: portOf(firstHop),
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 15_000,
  });
  // The TLS or HTTP layer above the socket reports its errors.
  tcp.on('error', () => {});
  try {
    await once(tcp, 'connect', { signal });
    let socket = tcp;
    if (proxy) {
      if (proxy.protocol === 'https:') socket = await secure(socket, hostOf(proxy), {}, signal);
      const { openTunnel } = await import('./tunnel.ts');
      await openTunnel(socket, proxy, server, signal);
    }
    if (server.protocol !== 'https:') return socket;
    const options = { ca: authority, cert, key, rejectUnauthorized: !insecure, ALPNProtocols: protocols };
    return await secure(socket, serverName ?? hostOf(server), options, signal);
  } catch (error) {
    tcp.destroy();
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
    attempt.abort();
  }
}

async function secure(socket: Socket, name: string, options: ConnectionOptions, signal: AbortSignal): Promise<Socket> {
  let tls;
  try {
    tls = connectTls({
      ...options,
      socket,
      // SNI does not allow an IP address, but the certificate must still match it.
      ...(!isIP(name) && { servername: name }),
      checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
    });
  } catch (error) {
    throw invalidKubeconfig(`the kubeconfig's certificate or key cannot be used: ${messageOf(error)}`);
  }
  tls.on('error', () => {});
  try {
    await once(tls, 'secureConnect', { signal });
    return tls;
  } catch (error) {
    if (!tls.authorizationError) throw error;
    throw new TrueupError({
      code: 'UntrustedCertificate',
      message: `the certificate of ${name} is not trusted: ${messageOf(error)}`,
      hint: "check the kubeconfig's certificate-authority and tls-server-name",
    });
  }
}
