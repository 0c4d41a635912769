// Signing in on one's own machine: whoever can read the command's output may use the kubeconfig.

import { randomBytes } from 'node:crypto';
import { notSignedIn } from '../http/errors.ts';
import { isSameSecret, SealedCookie } from './cookies.ts';
import { newSession, randomToken, type Login } from './login.ts';

/** A session ends with the process anyway, which alone has its key. */
const LIFETIME = 30 * 24 * 3_600_000;

/** `onToken` is given the first token, and another whenever one has been used. */
export function tokenLogin(port: number, onToken: (token: string) => void): Login {
  const key = randomBytes(32);
  let token = randomToken();
  onToken(token);
  return {
    mode: 'local',
    key,
    // A browser keeps one set of cookies for all the ports of a host.
    cookie: new SealedCookie(key, `trueup-${port}`, { isSecure: false, sameSite: 'Strict' }),
    redeem: (given) => {
      if (!isSameSecret(given, token))
        throw notSignedIn('this address has been used already, or is from an earlier start; open the last one printed');
      onToken((token = randomToken()));
      return newSession(LIFETIME);
    },
  };
}
