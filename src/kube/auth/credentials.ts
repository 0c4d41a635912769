import { createSecureContext } from 'node:tls';
import { unlessAborted } from '../../base/async.ts';
import type { Clock } from '../../base/clock.ts';
import type { ClientCertificate } from '../transport/tls/client.ts';
import type { PluginContext } from './exec-plugin.ts';
import { invalidKubeconfig, readPem, readReferencedFile, type RestConfig, type UserEntry } from './kubeconfig.ts';
import type { OidcProvider } from './oidc.ts';

export interface Credentials extends ClientCertificate {
  readonly authorization?: string | undefined;
  /** Milliseconds since the epoch. */
  readonly expiresAt?: number | undefined;
}

/** How often credential files are read again. The kubelet rotates them long before they expire. */
const FILE_LIFETIME = 60_000;
/** A failure that took this long is repeated for as long, so that queued requests do not each wait for it again. */
const SLOW_FAILURE = 1000;

/** Gets credentials once for any number of concurrent requests, and again when they expire or are refused. */
export class CredentialCache {
  /** Whether fetching again could give other credentials, so that a 401 is worth a retry. */
  readonly renewable: boolean;
  readonly #fetch: () => Promise<Credentials>;
  readonly #clock: Clock;
  #current: Credentials | undefined;
  #pending: Promise<Credentials> | undefined;
  #failure: { error: unknown; until: number } | undefined;

  constructor(config: RestConfig, clock: Clock, plugin: PluginContext) {
    const { user } = config;
    this.#clock = clock;
    this.renewable = isInFiles(user) || Boolean(user.exec ?? user['auth-provider']);
    let stored: Credentials | undefined;
    let provider: OidcProvider | undefined;
    this.#fetch = async () => {
      stored = stored ? renewedCredentials(user, stored) : staticCredentials(user);
      const expiresAt = isInFiles(user) ? clock.now() + FILE_LIFETIME : Infinity;
      if (user['auth-provider'] && !stored.authorization) {
        provider ??= new (await import('./oidc.ts')).OidcProvider(config, clock, plugin);
        const issued = await provider.idToken();
        return { ...stored, authorization: bearer(issued.token), expiresAt: Math.min(expiresAt, issued.expiresAt) };
      }
      // As in kubectl, a plugin is not run when the kubeconfig holds credentials itself.
      if (!user.exec || stored.authorization || stored.cert) return { ...stored, expiresAt };
      const { runExecPlugin } = await import('./exec-plugin.ts');
      const { token, ...issued } = await runExecPlugin(user.exec, config.cluster, plugin);
      return { ...issued, authorization: token && bearer(token) };
    };
  }

  /** `signal` ends this caller's wait. The fetch goes on for the others. */
  async get(signal: AbortSignal | undefined): Promise<Credentials> {
    if (this.#current && this.#clock.now() < (this.#current.expiresAt ?? Infinity)) return this.#current;
    if (this.#failure && this.#clock.now() < this.#failure.until) throw this.#failure.error;
    const pending = (this.#pending ??= this.#renew().finally(() => (this.#pending = undefined)));
    return unlessAborted(signal, pending);
  }

  async #renew(): Promise<Credentials> {
    const started = this.#clock.now();
    try {
      return (this.#current = await this.#fetch());
    } catch (error) {
      const now = this.#clock.now();
      if (now - started >= SLOW_FAILURE) this.#failure = { error, until: now + SLOW_FAILURE };
      throw error;
    }
  }

  /** Resolves once no fetch is under way. */
  async settled(): Promise<void> {
    await this.#pending?.catch(() => {});
  }

  /** Discards credentials that got a 401. Requests fail together, so later reports leave the new ones alone. */
  invalidate(credentials: Credentials): void {
    if (this.#current === credentials) this.#current = undefined;
  }
}

function isInFiles(user: UserEntry): boolean {
  return Boolean(user.tokenFile || user['client-certificate']);
}

/** Keeps the previous credentials during a rotation, when a file may be missing, or a certificate not match its key. */
function renewedCredentials(user: UserEntry, previous: Credentials): Credentials {
  try {
    const fresh = staticCredentials(user);
    const { cert, key } = fresh;
    if (cert !== previous.cert || key !== previous.key) createSecureContext({ cert, key });
    // An empty file is one that is still being written.
    return (previous.authorization && !fresh.authorization) || (previous.cert && !(cert && key)) ? previous : fresh;
  } catch {
    return previous;
  }
}

function staticCredentials(user: UserEntry): Credentials {
  const token = tokenOf(user);
  const basic = user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
  return {
    authorization: token ? bearer(token) : basic,
    cert: readPem(user['client-certificate-data'], user['client-certificate']),
    key: readPem(user['client-key-data'], user['client-key']),
  };
}

function tokenOf({ token, tokenFile }: UserEntry): string | undefined {
  if (tokenFile) {
    try {
      return readReferencedFile(tokenFile).trim() || token;
    } catch (error) {
      if (!token) throw error;
    }
  }
  return token;
}

function bearer(token: string): string {
  if (/[^\x20-\x7e]/.test(token.trim()))
    throw invalidKubeconfig('the token contains characters that HTTP cannot carry');
  return `Bearer ${token.trim()}`;
}
