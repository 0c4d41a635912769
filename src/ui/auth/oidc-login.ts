// Signing in with OpenID Connect: the code flow, with PKCE. No token of the provider is kept.

import type { ServerResponse } from 'node:http';
import * as oidc from 'openid-client';
import { messageOf, problemsOf, TrueupError } from '../../base/errors.ts';
import { own, stringAt } from '../../objects/data/values.ts';
import type { Log } from '../../runtime/index.ts';
import { redirect } from '../http/respond.ts';
import type { OidcOptions } from '../options.ts';
import { derive, SealedCookie, type Expiring } from './cookies.ts';
import { identityOf, signInFailed } from './identity.ts';
import { LOGIN_PATH, newSession, randomToken, type Login, type UserSession } from './login.ts';

const CALLBACK_PATH = '/auth/callback';
const SESSION_LIFETIME = 8 * 3_600_000;
const ATTEMPT_LIFETIME = 10 * 60_000;
const DISCOVERY_LASTS = 60_000;
const PROVIDER_TIMEOUT_SECONDS = 10;

/** A sign-in that has begun. It is in a cookie, so that any replica can finish it, and only for the same browser. */
interface Attempt extends Expiring {
  readonly state: string;
  readonly nonce: string;
  readonly verifier: string;
  readonly next: string;
}

interface OidcLoginOptions {
  readonly options: OidcOptions;
  readonly key: Buffer;
  readonly publicUrl: URL | undefined;
  readonly readClientSecret: () => Promise<string | undefined>;
  readonly log: Log;
}

export function oidcLogin({ options, key: stored, publicUrl, readClientSecret, log }: OidcLoginOptions): Login {
  const { issuer, clientId, usernameClaim, usernamePrefix, groupsClaim, groupsPrefix } = options;
  // Sessions end if their names would no longer mean the same.
  const key = derive(
    stored,
    JSON.stringify([issuer, clientId, usernameClaim, usernamePrefix, groupsClaim, groupsPrefix]),
  );
  // The browser comes back from the provider's site, and would leave a Strict cookie behind.
  const attributes = { isSecure: publicUrl?.protocol === 'https:', sameSite: 'Lax' } as const;
  const sessions = new SealedCookie<UserSession>(key, 'trueup-session', attributes);
  const attempts = new SealedCookie<Attempt>(key, 'trueup-login', attributes);
  const provider = providerOf(options, readClientSecret);

  const begin = async (response: ServerResponse, url: URL): Promise<string> => {
    const [state, nonce, verifier] = [randomToken(), randomToken(), randomToken()];
    const address = oidc.buildAuthorizationUrl(await provider(), {
      redirect_uri: url.origin + CALLBACK_PATH,
      scope: [...new Set(['openid', ...options.scopes])].join(' '),
      code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
      code_challenge_method: 'S256',
      state,
      nonce,
    });
    const next = ownPath(url.searchParams.get('next'));
    attempts.write(response, { state, nonce, verifier, next, expires: Date.now() + ATTEMPT_LIFETIME });
    return address.href;
  };

  const finish = async (response: ServerResponse, url: URL): Promise<string> => {
    const attempt = attempts.read(response.req);
    if (!attempt) throw signInFailed('the sign-in took too long, or began in another browser');
    attempts.clear(response);
    const configuration = await provider();
    // This checks the ID token's signature, issuer, audience, expiry and nonce.
    const tokens = await oidc.authorizationCodeGrant(configuration, url, {
      pkceCodeVerifier: attempt.verifier,
      expectedState: attempt.state,
      expectedNonce: attempt.nonce,
    });
    const claims = tokens.claims() as oidc.IDToken;
    // Some providers put little but the subject in the ID token.
    const isThin = own(claims, usernameClaim) === undefined && configuration.serverMetadata().userinfo_endpoint;
    const more = isThin ? await oidc.fetchUserInfo(configuration, tokens.access_token, claims.sub) : {};
    const user = identityOf({ ...more, ...claims }, options);
    sessions.write(response, newSession(SESSION_LIFETIME, user));
    log.write('info', 'signed in', { user: user.user });
    return attempt.next;
  };

  const page = (step: typeof begin) => async (response: ServerResponse, url: URL) => {
    const next = await step(response, url).catch((error: unknown) => {
      const message = describeFailure(error);
      log.write('warn', 'sign-in failed', { error: message });
      return `/?${new URLSearchParams({ login_error: message }).toString()}`;
    });
    redirect(response, next);
  };
  const pages = new Map([
    [LOGIN_PATH, page(begin)],
    [CALLBACK_PATH, page(finish)],
  ]);
  return { mode: 'server', key, cookie: sessions, publicUrl, pages };
}

/** The provider is asked only when somebody signs in, so the server starts and works while it is down. */
function providerOf(
  { issuer, clientId }: OidcOptions,
  readClientSecret: OidcLoginOptions['readClientSecret'],
): () => Promise<oidc.Configuration> {
  const discover = async (): Promise<oidc.Configuration> => {
    const secret = await readClientSecret();
    // The options allow plain HTTP only on loopback.
    // oxlint-disable-next-line typescript/no-deprecated
    const execute = [
      oidc.enableNonRepudiationChecks,
      ...(issuer.protocol === 'http:' ? [oidc.allowInsecureRequests] : []),
    ];
    const authenticate: oidc.ClientAuth = (server, ...rest) => {
      const methods = server.token_endpoint_auth_methods_supported ?? ['client_secret_basic'];
      const method = methods.includes('client_secret_basic') ? oidc.ClientSecretBasic : oidc.ClientSecretPost;
      return (secret === undefined ? oidc.None() : method(secret))(server, ...rest);
    };
    return oidc.discovery(issuer, clientId, undefined, authenticate, { execute, timeout: PROVIDER_TIMEOUT_SECONDS });
  };
  let known: { until: number; configuration: Promise<oidc.Configuration> } | undefined;
  return () => {
    if (!known || Date.now() > known.until) {
      known = { until: Date.now() + DISCOVERY_LASTS, configuration: discover() };
      known.configuration.catch(() => (known = undefined));
    }
    return known.configuration;
  };
}

/** A path on this site. A browser takes `//host` and `/\host` for another. */
export function ownPath(next: string | null): string {
  return next && /^\/(?![/\\]|auth\/)[!-~]{0,2000}$/.test(next) ? next : '/';
}

function describeFailure(error: unknown): string {
  if (error instanceof TrueupError)
    return problemsOf(error)
      .map(({ message }) => message)
      .join('; ');
  const refusal = stringAt({ ...(error as object) }, 'error');
  if (refusal) return `the provider refused: ${refusal.slice(0, 100)}`;
  const { cause } = error as Error;
  return `the provider cannot be used: ${messageOf(error)}${cause instanceof Error ? `: ${messageOf(cause)}` : ''}`;
}
