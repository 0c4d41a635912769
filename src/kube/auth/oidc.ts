// kubectl's `oidc` auth-provider: an ID token in the kubeconfig, which a refresh token renews.

import type { Clock } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { equal, numberAt } from '../../objects/data/values.ts';
import type { PluginContext } from './exec-plugin.ts';
import { invalidKubeconfig, type RestConfig, type UserSource } from './kubeconfig.ts';
import { refreshTokens, type ProviderConfig } from './oidc-issuer.ts';
import { readProviderConfig, storeProviderConfig, whileRefreshing } from './provider-store.ts';

/** A token is renewed this long before it expires, since the server's clock may be ahead. */
const EXPIRY_MARGIN = 10_000;

export class OidcProvider {
  readonly #source: UserSource | undefined;
  readonly #clock: Clock;
  readonly #context: PluginContext;
  #config: ProviderConfig;
  /** What the file held when it was last read. It is older than `#config` if the file cannot be written. */
  #inFile: ProviderConfig;

  constructor({ user, userSource }: RestConfig, clock: Clock, context: PluginContext) {
    const { name, config } = user['auth-provider'] ?? {};
    if (name !== 'oidc') {
      const hint = 'use its exec plugin, such as kubelogin or gke-gcloud-auth-plugin';
      throw invalidKubeconfig(`the kubeconfig's auth-provider "${name}" is not supported`, { hint });
    }
    this.#source = userSource;
    this.#clock = clock;
    this.#context = context;
    // Whoever can write a hub member's Secret must not get to read the hub's files.
    this.#config = this.#inFile = userSource ? { ...config } : { ...config, 'idp-certificate-authority': '' };
  }

  async idToken(): Promise<{ token: string; expiresAt: number }> {
    if (this.#needsRefresh()) {
      const { signal } = this.#context;
      // An issuer may accept each refresh token once, and the clusters of a fleet often share a user.
      await (this.#source
        ? whileRefreshing(this.#source, signal, async () => this.#needsRefresh() && this.#refresh())
        : this.#refresh());
    }
    const token = this.#config['id-token'];
    if (!token)
      throw new TrueupError({
        code: 'Unauthorized',
        message: "the kubeconfig's oidc auth-provider has neither an id-token nor a refresh-token",
        hint: 'log in again',
      });
    // A token that cannot be renewed is used until the server refuses it.
    return { token, expiresAt: this.#config['refresh-token'] ? renewalTimeOf(token) : Infinity };
  }

  /** First takes up what kubectl, a login or another run has stored meanwhile. */
  #needsRefresh(): boolean {
    const inFile = this.#source && readProviderConfig(this.#source, this.#config);
    if (inFile && !equal(inFile, this.#inFile)) this.#config = this.#inFile = inFile;
    const { 'id-token': token, 'refresh-token': refreshToken } = this.#config;
    return Boolean(refreshToken) && (!token || renewalTimeOf(token) <= this.#clock.now());
  }

  async #refresh(): Promise<void> {
    const tokens = await refreshTokens(this.#config, this.#context);
    this.#config = { ...this.#config, ...tokens };
    if (this.#source) await storeProviderConfig(this.#source, this.#config, tokens);
  }
}

function renewalTimeOf(idToken: string): number {
  const claims = tryParseJson(Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString());
  return (numberAt(claims, 'exp') ?? 0) * 1000 - EXPIRY_MARGIN;
}
