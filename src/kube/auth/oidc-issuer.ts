// Asks an OpenID Connect issuer for new tokens, with the requests that kubectl sends.

import { describeDuration, onAbort } from '../../base/clock.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { DEFAULT_TIMINGS } from '../../base/timings.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { stringAt } from '../../objects/data/values.ts';
import { readBody } from '../transport/channel.ts';
import { HttpClient } from '../transport/http-client.ts';
import { authorityOf } from './authority.ts';
import type { PluginContext } from './exec-plugin.ts';
import { invalidKubeconfig } from './kubeconfig.ts';

/** An auth-provider's `config`. */
export type ProviderConfig = Readonly<Record<string, string>>;

/** After an abort, an issuer that may have spent the refresh token gets this long to hand over the next one. */
const REDEEM_GRACE = 10_000;

interface Answer {
  readonly status: number;
  readonly body: unknown;
}

/** Resolves to the `id-token`, and to the `refresh-token` if the issuer has replaced it. */
export async function refreshTokens(
  config: ProviderConfig,
  { env, signal, timeout }: PluginContext,
): Promise<ProviderConfig> {
  const issuer = httpUrl(config['idp-issuer-url']);
  if (!issuer || !config['client-id'])
    throw invalidKubeconfig("the kubeconfig's oidc auth-provider needs an idp-issuer-url and a client-id");
  const roots = authorityOf(config['idp-certificate-authority-data'], config['idp-certificate-authority']);
  const http = new HttpClient({ roots, env, pingAfter: DEFAULT_TIMINGS.pingAfter });
  const timers = [setTimeout(() => http.close(), timeout)];
  let grace = 0;
  const forget = onAbort(signal, () => timers.push(setTimeout(() => http.close(), grace)));
  try {
    const endpoint = await tokenEndpoint(http, issuer);
    signal.throwIfAborted();
    grace = REDEEM_GRACE;
    return await redeem(http, endpoint, config);
  } catch (error) {
    signal.throwIfAborted();
    const cause = http.signal.aborted ? `it did not answer in ${describeDuration(timeout)}` : messageOf(error);
    throw new TrueupError({
      code: 'TokenRefreshFailed',
      message: `the ID token cannot be refreshed at ${issuer.origin}: ${cause}`,
      hint: "log in again, or check the kubeconfig's idp-issuer-url and idp-certificate-authority",
    });
  } finally {
    forget();
    timers.forEach(clearTimeout);
    http.close();
  }
}

async function tokenEndpoint(http: HttpClient, issuer: URL): Promise<URL> {
  const url = new URL(`${issuer.href.replace(/\/$/, '')}/.well-known/openid-configuration`);
  const { status, body } = await ask(http, url);
  if (status !== 200) throw new Error(`its discovery document answers with HTTP ${status}`);
  const endpoint = httpUrl(stringAt(body, 'token_endpoint'));
  if (!endpoint) throw new Error('its discovery document has no token_endpoint');
  return endpoint;
}

async function redeem(http: HttpClient, endpoint: URL, config: ProviderConfig): Promise<ProviderConfig> {
  const { 'client-id': id = '', 'client-secret': secret, 'refresh-token': spent = '' } = config;
  const grant = { grant_type: 'refresh_token', refresh_token: spent };
  // Nothing says how an issuer wants a client to identify itself, so Go tries a header, and then the form.
  const login = `Basic ${btoa([id, secret ?? ''].map(formEncoded).join(':'))}`;
  let { status, body } = await ask(http, endpoint, grant, { authorization: login });
  if (status >= 300)
    ({ status, body } = await ask(http, endpoint, {
      client_id: id,
      ...(secret && { client_secret: secret }),
      ...grant,
    }));

  const [idToken, refreshToken, error] = ['id_token', 'refresh_token', 'error'].map((field) => stringAt(body, field));
  // Only a standard error's name is shown, since a description may quote the token.
  if (status >= 300 || error)
    throw new Error(`it answers with ${/^[a-z]+(_[a-z]+)+$/.exec(error ?? '')?.[0] ?? `HTTP ${status}`}`);
  if (!idToken) throw new Error('its answer has no id_token; the login may have lacked the scope "openid"');
  return { 'id-token': idToken, ...(refreshToken && { 'refresh-token': refreshToken }) };
}

/** A GET, or with a form a POST. */
async function ask(http: HttpClient, url: URL, form?: Record<string, string>, headers = {}): Promise<Answer> {
  const exchange = await http.send(url, {
    method: form ? 'POST' : 'GET',
    path: url.pathname + url.search,
    headers: { ...headers, ...(form && { 'content-type': 'application/x-www-form-urlencoded' }) },
    body: form && new URLSearchParams(form).toString(),
  });
  const response = await exchange.response;
  return { status: response.status, body: tryParseJson((await readBody(response)).toString()) };
}

function formEncoded(text: string): string {
  return new URLSearchParams({ '': text }).toString().slice('='.length);
}

function httpUrl(text = ''): URL | undefined {
  return /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}
