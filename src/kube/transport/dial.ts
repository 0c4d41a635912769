import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { childController } from '../../base/async.ts';
import { TrueupError } from '../../base/errors.ts';
import { hostOf, isForwarding, portOf } from './proxy.ts';
import {
  UndecidedChainError,
  UntrustedCertificateError,
  type ClientCertificate,
  type TlsClient,
} from './tls/client.ts';

/** How to reach a server, and how to verify its certificate. */
export interface DialOptions {
  readonly server: URL;
  readonly proxy: URL | undefined;
  readonly tls: TlsClient;
}

const DIAL_TIMEOUT = 10_000;
/** Node gives up an address of a name that has several after 250 ms, which is less than a distant server needs. */
const ADDRESS_TIMEOUT = 1000;

/** Connects, through the proxy if there is one, and offers `protocols` if the server speaks TLS. */
export function dial(...request: Parameters<typeof dialOnce>): Promise<Socket> {
  return dialOnce(...request).catch((error: unknown) =>
    error instanceof UndecidedChainError ? dialOnce(...request) : Promise.reject(error),
  );
}

async function dialOnce(
  { server, proxy, tls }: DialOptions,
  { cert, key }: ClientCertificate,
  protocols: string[],
  closing: AbortSignal,
): Promise<Socket> {
  const attempt = childController(closing);
  const { signal } = attempt;
  const timer = setTimeout(() => attempt.abort(new Error('the connection timed out')), DIAL_TIMEOUT);
  const firstHop = proxy ?? server;
  const tcp = connect({
    host: hostOf(firstHop),
    port: portOf(firstHop),
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 15_000,
    autoSelectFamilyAttemptTimeout: ADDRESS_TIMEOUT,
  });
  // The TLS or HTTP layer above the socket reports its errors.
  tcp.on('error', () => {});
  // Go has one TLS configuration for both hops: the proxy gets the cluster's roots, server name and client certificate.
  const secure = async (socket: Socket, peer: URL, offered: string[]): Promise<Socket> =>
    peer.protocol === 'https:'
      ? tls
          .handshake(socket, { host: hostOf(peer), protocols: offered, cert, key, signal, canRedial: true })
          .catch((error: unknown) => Promise.reject(explained(error, peer === proxy ? proxy : undefined)))
      : socket;
  try {
    await once(tcp, 'connect', { signal });
    const socket = proxy ? await secure(tcp, proxy, ['http/1.1']) : tcp;
    if (proxy && !isForwarding(proxy, server))
      await (await import('./tunnel.ts')).openTunnel(socket, proxy, server, signal);
    return await secure(socket, server, protocols);
  } catch (error) {
    tcp.destroy();
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
    attempt.abort();
  }
}

function explained(error: unknown, proxy: URL | undefined): unknown {
  if (!(error instanceof UntrustedCertificateError)) return error;
  return new TrueupError({
    code: 'UntrustedCertificate',
    message: proxy ? `the certificate of the proxy ${proxy.host} is not trusted: ${error.reason}` : error.message,
    hint: `check the kubeconfig's certificate-authority and tls-server-name${proxy ? ', which apply to the proxy too' : ''}`,
  });
}
