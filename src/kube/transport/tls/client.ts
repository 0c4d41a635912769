import { constants } from 'node:crypto';
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { connect, createSecureContext, type SecureContext, type TLSSocket } from 'node:tls';
import { messageOf, TrueupError } from '../../../base/errors.ts';
import type { Environment } from '../../../base/programs.ts';
import { equal } from '../../../objects/data/values.ts';
import { leadsToRoot } from './chain.ts';
import { nameMismatch } from './names.ts';
import type { RootSource } from './roots.ts';

export interface TlsOptions {
  readonly roots: RootSource;
  /** Where `SSL_CERT_FILE` and `SSL_CERT_DIR` are read. */
  readonly env: Environment;
  /** The name to ask for and to check, in place of the host's. */
  readonly serverName?: string | undefined;
  readonly insecure?: boolean;
}

export interface ClientCertificate {
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

export interface Handshake extends ClientCertificate {
  readonly host: string;
  readonly protocols: string[];
  readonly signal: AbortSignal;
  /** The caller connects again after an `UndecidedChainError`. */
  readonly canRedial?: boolean;
}

export class UntrustedCertificateError extends Error {
  /** The name that was checked. */
  readonly host: string;
  readonly reason: string;

  constructor(host: string, reason: string) {
    super(`the certificate of ${host} is not trusted: ${reason}`);
    this.host = host;
    this.reason = reason;
  }
}

/** The server's chain has to be checked by OpenSSL, which the next handshake does. */
export class UndecidedChainError extends Error {}

const REASONS: Readonly<Record<string, string>> = {
  CERT_HAS_EXPIRED: 'it has expired, or its authority has',
  CERT_NOT_YET_VALID: 'it is not valid yet, or its authority is not',
  CERT_SIGNATURE_FAILURE: 'it is signed by an unknown authority that has the name of a known one',
  DEPTH_ZERO_SELF_SIGNED_CERT: 'it is a self-signed certificate that is not among the roots',
  INVALID_PURPOSE: 'it is not meant for a server, or its issuer is not an authority',
  SELF_SIGNED_CERT_IN_CHAIN: 'it is signed by an unknown authority',
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: 'it is signed by an unknown authority',
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: 'it is signed by an unknown authority',
};

/**
 * Opens TLS connections, and trusts a server where Go's crypto/tls would. To give OpenSSL any root, Node first parses
 * all of its own, which is a fifth of a short command. So OpenSSL gets a kubeconfig's roots only once `leadsToRoot`,
 * which knows just the usual chains, has found none.
 */
export class TlsClient {
  readonly #options: TlsOptions;
  #systemRoots: readonly string[] | undefined;
  #needsOpenSsl = false;
  #last: { inputs: unknown; context: SecureContext } | undefined;

  constructor(options: TlsOptions) {
    this.#options = options;
  }

  /** Resolves once the server is trusted. If it rejects, the caller destroys `socket`. */
  async handshake(socket: Socket, { host, protocols, signal, cert, key, canRedial }: Handshake): Promise<TLSSocket> {
    const { serverName: name = host, insecure } = this.#options;
    const given = insecure ? [] : this.#options.roots();
    const roots = given ?? (await this.#readSystemRoots());
    const asksOpenSsl = !given || !canRedial || this.#needsOpenSsl;
    const tls = connect({
      socket,
      secureContext: this.#contextFor(asksOpenSsl ? roots : [], { cert, key }),
      ALPNProtocols: protocols,
      // SNI allows neither an IP address nor a final dot.
      ...(!isIP(name) && { servername: name.replace(/\.$/, '') }),
      // `#check` decides, before anything is sent.
      rejectUnauthorized: false,
      checkServerIdentity: () => undefined,
    });
    tls.on('error', () => {});
    await once(tls, 'secureConnect', { signal });
    if (!insecure) this.#check(tls, name, roots, asksOpenSsl);
    signal.throwIfAborted();
    if (tls.destroyed) throw new Error('the connection was lost');
    return tls;
  }

  #check(tls: TLSSocket, name: string, roots: readonly string[], hasAskedOpenSsl: boolean): void {
    // This comes first, since Node 20 forgets a connection's certificates in `getPeerX509Certificate`.
    const certificate = tls.getPeerCertificate();
    const presented = tls.authorized ? undefined : tls.getPeerX509Certificate();
    if (!tls.authorized && !(presented && leadsToRoot(presented, roots))) {
      this.#needsOpenSsl = true;
      if (!hasAskedOpenSsl) throw new UndecidedChainError();
      const code = String(tls.authorizationError);
      throw new UntrustedCertificateError(name, REASONS[code] ?? `its chain is not valid (${code})`);
    }
    const mismatch = nameMismatch(name, certificate);
    if (mismatch) throw new UntrustedCertificateError(name, mismatch);
  }

  async #readSystemRoots(): Promise<readonly string[]> {
    return (this.#systemRoots ??= (await import('./system-roots.ts')).systemRoots(this.#options.env));
  }

  /** The last context is kept, since parsing the system's roots takes longer than a handshake. */
  #contextFor(roots: readonly string[], certificate: ClientCertificate): SecureContext {
    const inputs = [roots, certificate];
    if (this.#last && equal(this.#last.inputs, inputs)) return this.#last.context;
    try {
      const context = createSecureContext({
        ...certificate,
        ca: [...roots],
        // Any certificate among the roots ends a chain, self-signed or not.
        allowPartialTrustChain: roots.length > 0,
        minVersion: 'TLSv1.2',
        // Go never renegotiates, and so does not ask that a server can do it safely.
        secureOptions: constants.SSL_OP_NO_RENEGOTIATION | constants.SSL_OP_LEGACY_SERVER_CONNECT,
      });
      this.#last = { inputs, context };
      return context;
    } catch (error) {
      const message = `the client certificate or its key cannot be used: ${messageOf(error)}`;
      throw new TrueupError({ code: 'InvalidKubeconfig', message });
    }
  }
}
