// The serving certificate, its rotation, and the Secret in which replicas share it. See docs/reference/formats.md.
//
// A rotation has three steps, and each waits until the one before has been in force for a while: the next certificate
// joins the bundle, it is served, and the previous one leaves the bundle. So whatever any replica serves, every API
// server trusts.

import { createPrivateKey, X509Certificate } from 'node:crypto';
import { attempt } from '../../base/errors.ts';
import type { Timings } from '../../base/timings.ts';
import type { SecretType } from '../../engine/index.ts';
import { bytesIn } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';

/** As PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Certificates {
  readonly current: KeyPair;
  /** Trusted, and not served yet. */
  readonly next?: KeyPair | undefined;
  /** Trusted, for a replica that has yet to hear that it is no longer to be served. */
  readonly previous?: string | undefined;
}

export interface Rotation extends Pick<Timings, 'certificateLifetime'> {
  readonly now: number;
  /** Whether the Secret and the configurations have held these certificates long enough for everybody to know. */
  readonly isSettled: boolean;
  /** The key may have leaked, or somebody wants a new one. */
  readonly isForced: boolean;
  readonly issue: () => Promise<KeyPair>;
}

export const CERTIFICATE_SECRET: SecretType = {
  type: 'trueup.dev/webhook-certificate',
  description: "the webhooks' certificate",
  format: 1,
};

export function secretNameFor(service: { readonly name: string }): string {
  return `${service.name}-webhook-certificate`;
}

export function expiryOf({ cert }: KeyPair): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

export function renewalOf(pair: KeyPair, certificateLifetime: number): number {
  return expiryOf(pair) - certificateLifetime / 3;
}

/** The certificates after the step that is due. With none due, the very same object. */
export async function rotated(certificates: Certificates | undefined, rotation: Rotation): Promise<Certificates> {
  const { now, isSettled, isForced, certificateLifetime, issue } = rotation;
  const isValid = (pair: KeyPair | undefined): pair is KeyPair => pair !== undefined && now < expiryOf(pair);
  // Nothing works with an expired certificate, so there is no reason to wait.
  if (!certificates || !isValid(certificates.current))
    return { current: isValid(certificates?.next) ? certificates.next : await issue() };
  const { current, next, previous } = certificates;
  if (isValid(next)) return isSettled ? { current: next, previous: current.cert } : certificates;
  if (isForced || now >= renewalOf(current, certificateLifetime)) return { current, previous, next: await issue() };
  if (next) return { current, previous };
  return previous && isSettled ? { current } : certificates;
}

export function bundleOf({ current, next, previous }: Certificates): string {
  return [previous, current.cert, next?.cert].join('');
}

export function secretDataOf({ current, next, previous }: Certificates): Record<string, Buffer> {
  const texts = {
    'tls.crt': current.cert,
    'tls.key': current.key,
    'next.crt': next?.cert,
    'next.key': next?.key,
    'previous.crt': previous,
  };
  return Object.fromEntries(Object.entries(texts).flatMap(([key, text]) => (text ? [[key, Buffer.from(text)]] : [])));
}

/** What can be used of a Secret: undefined unless it has a certificate for `host`, with its key. */
export function certificatesIn(secret: KubeObject, host: string): Certificates | undefined {
  const certificateAt = (key: string): X509Certificate | undefined => {
    const certificate = attempt(() => new X509Certificate(bytesIn(secret, key) ?? ''));
    const isForHost = certificate?.checkHost(host, { subject: 'never' });
    return isForHost ? certificate : undefined;
  };
  const pairAt = (name: string): KeyPair | undefined => {
    const [certificate, key] = [certificateAt(`${name}.crt`), bytesIn(secret, `${name}.key`)?.toString() ?? ''];
    const fits = certificate && attempt(() => certificate.checkPrivateKey(createPrivateKey(key)));
    return fits ? { cert: certificate.toString(), key } : undefined;
  };
  const current = pairAt('tls');
  return current && { current, next: pairAt('next'), previous: certificateAt('previous.crt')?.toString() };
}
