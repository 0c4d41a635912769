import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { PeerCertificate } from 'node:tls';

/**
 * Why a certificate is not for a host, by the rules of Go's VerifyHostname: the common name never counts, and a
 * wildcard is the whole first label.
 */
export function nameMismatch(host: string, certificate: PeerCertificate): string | undefined {
  // Node escapes a comma within a name, so splitting is safe.
  const entries = certificate.subjectaltname?.toLowerCase().split(', ') ?? [];
  const name = host.toLowerCase().replace(/\.$/, '');
  const matches = isIP(host)
    ? hasAddress(certificate, host)
    : [name, name.replace(/^[^.]+\./, '*.')].some((pattern) => entries.includes(`dns:${pattern}`));
  if (matches) return undefined;
  return certificate.subjectaltname
    ? `it is for ${certificate.subjectaltname}`
    : 'it has no subject alternative names, and its common name does not count';
}

function hasAddress({ raw }: PeerCertificate, address: string): boolean {
  return new X509Certificate(raw).checkIP(address) !== undefined;
}
