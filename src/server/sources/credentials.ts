// What a source's Secret holds. The keys are Flux's.

import { hash } from 'node:crypto';
import { TrueupError } from '../../base/errors.ts';
import { certificatesIn } from '../../kube/transport/tls/roots.ts';
import { decodeText } from '../../objects/data/text.ts';
import { bytesIn, scrubberForValues, type Scrub } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';

export interface SourceCredentials {
  /** The value of the HTTP header. */
  readonly authorization: string | undefined;
  readonly identity: string | undefined;
  readonly knownHosts: string | undefined;
  readonly ca: string | undefined;
  /** Differs whenever any of the others does. */
  readonly fingerprint: string;
  readonly scrub: Scrub;
}

export const LOGIN_HINT = 'check the login in the Secret that source.secretRef names';

/** The URL is not quoted, since it may hold a password. */
export function loginInUrl(): TrueupError {
  const hint = 'put the credentials in a Secret, and name the Secret in source.secretRef';
  return new TrueupError({ code: 'LoginInUrl', message: "the source's URL contains credentials", hint });
}

export function credentialsIn(secret: KubeObject | undefined): SourceCredentials {
  const refusal = (why: string): TrueupError =>
    new TrueupError({ code: 'InvalidCredentials', message: `the Secret ${secret?.metadata.name} ${why}` });
  // A value that came from a file or from `echo` ends in a line break, and one from Windows may be UTF-16.
  const read = (key: string): string | undefined => {
    const bytes = bytesIn(secret, key);
    return (
      (bytes &&
        decodeText(bytes, key)
          .replaceAll('\r\n', '\n')
          .replace(/(?<!\n)\n+$/, '')) ||
      undefined
    );
  };
  const [username, password, token] = ['username', 'password', 'bearerToken'].map(read);
  const [identity, knownHosts, ca] = ['identity', 'known_hosts', 'ca.crt'].map(read);
  if (secret && !(username ?? password ?? token ?? identity ?? ca))
    throw refusal('has none of the keys username, password, bearerToken, identity and ca.crt');
  if (token && !/^[!-~]+$/.test(token))
    throw refusal('has a bearerToken with a space or a character that is not ASCII');
  if (ca && certificatesIn(ca).length === 0) throw refusal('has a ca.crt with no certificate in PEM');

  const basic = (username ?? password) && Buffer.from(`${username ?? ''}:${password ?? ''}`).toString('base64');
  const fields = { authorization: token ? `Bearer ${token}` : basic && `Basic ${basic}`, identity, knownHosts, ca };
  return {
    ...fields,
    fingerprint: hash('sha256', JSON.stringify(fields), 'hex'),
    // With no password, the name is the token.
    scrub: scrubberForValues([password ?? username, token, basic, identity]),
  };
}
