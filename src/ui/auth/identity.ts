// From a provider's claims to the user whom the server impersonates, as an API server's OIDC flags would have it. Pure.

import { sortedUnique } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import type { Impersonation } from '../../kube/auth/impersonation.ts';
import { own } from '../../objects/data/values.ts';
import type { OidcOptions } from '../options.ts';

type ClaimOptions = Pick<OidcOptions, 'usernameClaim' | 'usernamePrefix' | 'groupsClaim' | 'groupsPrefix'>;

export function signInFailed(message: string): TrueupError {
  return new TrueupError({ code: 'SignInFailed', message });
}

/** A group that cannot be impersonated is left out. Kubernetes has no rule that denies, so that only takes rights away. */
export function identityOf(claims: object, options: ClaimOptions): Impersonation {
  const { usernameClaim, usernamePrefix, groupsClaim, groupsPrefix } = options;
  const [name, isVerified = true] = [own(claims, usernameClaim), own(claims, 'email_verified')];
  if (typeof name !== 'string' || !name) throw signInFailed(`the provider sent no claim "${usernameClaim}"`);
  if (usernameClaim === 'email' && isVerified !== true && isVerified !== 'true')
    throw signInFailed('the provider has not verified your email address');
  const user = usernamePrefix + name;
  if (!isOrdinary(user)) throw signInFailed(`nobody may sign in as ${JSON.stringify(user)}`);
  const groups = [own(claims, groupsClaim)]
    .flat()
    .flatMap((group) => (typeof group === 'string' && group ? groupsPrefix + group : []));
  return { user, groups: sortedUnique(groups.filter(isOrdinary)) };
}

/** `system:` is Kubernetes' own. A header loses the spaces around its value, which would make it another name. */
function isOrdinary(name: string): boolean {
  return !name.startsWith('system:') && name === name.trim() && !/\p{Cc}/u.test(name);
}
