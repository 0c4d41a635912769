// From the flags of `server --ui` to its options.

import { attempt, TrueupError } from '../base/errors.ts';
import type { OidcOptions } from '../ui/index.ts';

export interface ServerUiFlags {
  ui?: boolean;
  readOnly?: boolean;
  uiUrl?: string;
  oidcIssuer?: string;
  oidcClientId?: string;
  oidcSecret?: string;
  oidcScope?: string[];
  oidcUsernameClaim?: string;
  oidcUsernamePrefix?: string;
  oidcGroupsClaim?: string;
  oidcGroupsPrefix?: string;
}

/** Undefined without `--ui`. */
export function uiSettingsOf(flags: ServerUiFlags): { publicUrl: URL | undefined; oidc: OidcOptions } | undefined {
  const { uiUrl, oidcIssuer, oidcClientId, oidcUsernamePrefix = '', oidcGroupsPrefix = '' } = flags;
  if (!flags.ui) {
    if (!Object.keys(flags).some((name) => /^(oidc|uiUrl|readOnly)/.test(name))) return undefined;
    throw invalid('--read-only, --ui-url and the --oidc flags need --ui');
  }
  if (!oidcIssuer || !oidcClientId) throw invalid('--ui needs --oidc-issuer and --oidc-client-id');
  if ([oidcUsernamePrefix, oidcGroupsPrefix].some((prefix) => prefix.startsWith('system:')))
    throw invalid('a prefix cannot start with "system:", since such names are never impersonated');
  const publicUrl = uiUrl === undefined ? undefined : parseUrl('--ui-url', uiUrl);
  if (publicUrl && publicUrl.pathname !== '/') throw invalid('--ui-url cannot have a path');
  const oidc = {
    issuer: parseUrl('--oidc-issuer', oidcIssuer),
    clientId: oidcClientId,
    secretName: flags.oidcSecret,
    scopes: flags.oidcScope ?? ['email', 'profile'],
    usernameClaim: flags.oidcUsernameClaim ?? 'email',
    usernamePrefix: oidcUsernamePrefix,
    groupsClaim: flags.oidcGroupsClaim ?? 'groups',
    groupsPrefix: oidcGroupsPrefix,
  };
  return { publicUrl, oidc };
}

function parseUrl(flag: string, text: string): URL {
  const url = attempt(() => new URL(text));
  const isLoopback = ['127.0.0.1', 'localhost', '[::1]'].includes(url?.hostname ?? '');
  if (!url || !(url.protocol === 'https:' || (url.protocol === 'http:' && isLoopback)))
    throw invalid(`${flag} must be an https:// URL, or an http:// one on loopback`);
  if (url.username || url.password || url.search || url.hash)
    throw invalid(`${flag} cannot have a login, a query or a fragment`);
  // The library would then take the document's word for who the issuer is.
  if (url.pathname.includes('/.well-known/')) throw invalid(`${flag} cannot lead to a .well-known document`);
  return url;
}

function invalid(message: string): TrueupError {
  return new TrueupError({ code: 'InvalidArgument', message });
}
