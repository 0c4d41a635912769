// Looks for a chain as Go's crypto/x509 does. Clusters have chains that Go accepts, and OpenSSL does not:
// OpenSSL tries one issuer of each name, takes a certificate that has its issuer's name for self-signed, and heeds a
// server's key usage and Netscape type. Whatever needs more than the checks here, such as name constraints, is refused.

import { X509Certificate } from 'node:crypto';
import { attempt } from '../../../base/errors.ts';
import { BASIC_CONSTRAINTS, fieldsOf, type CertificateFields } from './certificate.ts';

/** RSA and ECDSA with SHA-256, SHA-384 or SHA-512, and Ed25519. */
const STRONG_SIGNATURE = /^(2a864886f70d01010[bcd]|2a8648ce3d04030[234]|2b6570)$/;
const MIN_RSA_BITS = 1024;
/** With key usage, subject alternative names and extended key usage. */
const UNDERSTOOD_EXTENSIONS = [BASIC_CONSTRAINTS, '551d0f', '551d11', '551d25'];
/** Name constraints and policy constraints bind even where they are not marked as critical. */
const CONSTRAINING_EXTENSIONS = ['551d1e', '551d24'];
/** The extended key usages "TLS server" and "any". */
const SERVER_USAGES = ['1.3.6.1.5.5.7.3.1', '2.5.29.37.0'];
/** Go's limit on the work that a server can cause by what it sends. */
const MAX_SIGNATURE_CHECKS = 100;

interface Link extends CertificateFields {
  readonly certificate: X509Certificate;
}

/** Whether a server's certificate leads to a root, through those that were sent with it. Its names are not checked. */
export function leadsToRoot(presented: X509Certificate, rootPems: readonly string[]): boolean {
  const sent: X509Certificate[] = [];
  for (
    let next = presented.issuerCertificate;
    next && sent.length < MAX_SIGNATURE_CHECKS;
    next = next.issuerCertificate
  )
    sent.push(next);
  const roots = rootPems.flatMap((pem) => attempt(() => new X509Certificate(pem)) ?? []).flatMap(usableLink);
  const issuers = [...roots, ...sent.flatMap(usableLink)];
  let checks = 0;

  const completes = (link: Link, below: readonly Link[]): boolean => {
    if (roots.some(({ certificate }) => certificate.raw.equals(link.certificate.raw))) return true;
    if (!STRONG_SIGNATURE.test(link.signatureAlgorithm)) return false;
    const chain = [...below, link];
    return issuers.some(
      (issuer) =>
        issuer.subject.equals(link.issuer) &&
        issuer.certificate.ca &&
        issuer.maxPathLength >= below.length &&
        !chain.includes(issuer) &&
        ++checks <= MAX_SIGNATURE_CHECKS &&
        link.certificate.verify(issuer.certificate.publicKey) &&
        completes(issuer, chain),
    );
  };
  return usableLink(presented).some((link) => completes(link, []));
}

/** Nothing, unless the certificate may be part of a server's chain today. */
function usableLink(certificate: X509Certificate): Link[] {
  const [fields, key] = [attempt(() => fieldsOf(certificate)), attempt(() => certificate.publicKey)];
  if (!fields || !key) return [];
  // Node's `keyUsage` is the extended key usage, and undefined if there is none.
  const usages = certificate.keyUsage as string[] | undefined;
  const isUsable =
    fields.extensions.every(({ id, isCritical }) =>
      isCritical ? UNDERSTOOD_EXTENSIONS.includes(id) : !CONSTRAINING_EXTENSIONS.includes(id),
    ) &&
    (key.asymmetricKeyDetails?.modulusLength ?? Infinity) >= MIN_RSA_BITS &&
    Date.parse(certificate.validFrom) <= Date.now() &&
    Date.parse(certificate.validTo) >= Date.now() &&
    (usages?.some((usage) => SERVER_USAGES.includes(usage)) ?? true);
  return isUsable ? [{ ...fields, certificate }] : [];
}
